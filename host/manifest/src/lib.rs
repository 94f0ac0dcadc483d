//! A plugin's `plugin.toml`: what it is called, what it takes, and what it may do.
//!
//! The text travels in a custom section of the component ([`section`]), so all of this can be known without
//! running any of the plugin's code. This crate neither finds plugins nor runs them.

mod assets;
pub mod guard;
mod permissions;
pub mod section;
pub mod toml_file;

pub use assets::{Architecture, Asset};
pub use permissions::{PathUse, Permissions, star_matches};
use serde::Deserialize;
use std::collections::HashSet;

/// What a manifest is called in its plugin's folder.
pub const MANIFEST_FILE: &str = "plugin.toml";
/// What [`is_valid_name`] takes, for messages.
pub const NAME_RULE: &str = "up to 64 lower-case letters, digits and dashes, with a letter first";
/// The newest `manifest-version` that this host reads.
pub const MANIFEST_VERSION: u32 = 1;

/// Long options that belong to the host.
const HOST_OPTIONS: [&str; 16] = [
    "serial",
    "target",
    "all-devices",
    "input",
    "output",
    "duration",
    "symfs",
    "kallsyms",
    "force",
    "locked",
    "offline",
    "message-format",
    "color",
    "verbose",
    "quiet",
    "help",
];
const HOST_LETTERS: &str = "siovqh";
/// Long options that the host adds to every plugin that only exports.
pub const EXPORT_OPTIONS: [&str; 7] = ["event", "pid", "tid", "comm", "time", "show-art-frames", "open"];

/// A plugin's manifest.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Manifest {
    /// The version of this format.
    pub manifest_version: u32,
    /// Lower-case letters, digits and dashes.
    pub name: String,
    /// Its own version.
    pub version: semver::Version,
    /// One line.
    pub description: String,
    /// Who made it.
    #[serde(default)]
    pub authors: Vec<String>,
    /// An SPDX expression.
    pub license: Option<String>,
    /// The address of its source.
    pub repository: Option<String>,
    /// What `search` finds it by.
    #[serde(default)]
    pub keywords: Vec<String>,
    /// Where `tracehost build` finds its readme, from the manifest's folder.
    pub readme: Option<String>,
    /// How it is built, if not by cargo.
    pub build: Option<Build>,
    /// Present if it records.
    pub collector: Option<Collector>,
    /// Present if it reads a format of its own.
    pub decoder: Option<Decoder>,
    /// Present if it writes recordings out.
    pub exporter: Option<Exporter>,
    /// Present if it rewrites frames.
    pub transform: Option<Transform>,
    /// Its options.
    #[serde(default)]
    pub options: Vec<OptionSpec>,
    /// Its subcommands.
    #[serde(default)]
    pub subcommands: Vec<Subcommand>,
    /// The files inside it.
    #[serde(default)]
    pub assets: Vec<Asset>,
    /// What it may do to a target.
    #[serde(default)]
    pub permissions: Permissions,
}

/// The `[build]` table.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Build {
    /// A program and its arguments, which are run in the manifest's folder.
    pub command: Vec<String>,
    /// The component or core module that it makes.
    pub component: String,
}

/// The `[collector]` table.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Collector {
    /// Flags that make it answer a question, through the `command` export, instead of recording.
    #[serde(default)]
    pub queries: Vec<String>,
    /// Whether it exports `doctor`.
    #[serde(default)]
    pub doctor: bool,
    /// Whether it exports `each-run`.
    #[serde(default)]
    pub each_run: bool,
}

/// The `[decoder]` table.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Decoder {
    /// The format of a capture's artifacts that it reads.
    pub format: String,
    /// How a raw file of that format starts.
    pub magic: Option<String>,
    /// A raw folder is of that format if it has all the entries of one of these lists.
    #[serde(default)]
    pub folders: Vec<Vec<String>>,
    /// A raw file is of that format if its first JSON object has all the keys of one of these lists.
    #[serde(default)]
    pub json_keys: Vec<Vec<String>>,
    /// Whether it exports `recognizer`.
    #[serde(default)]
    pub probe: bool,
}

/// The `[transform]` table.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Transform {}

/// A kind of data that an input may hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Content {
    /// Samples.
    Samples,
    /// Scheduling, slices or counters.
    Timeline,
    /// Trace events.
    Events,
    /// A hardware instruction trace.
    ProcessorTrace,
}

/// The `[exporter]` table.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Exporter {
    /// The default name of its output. Without one it prints.
    pub output: Option<String>,
    /// Whether the output is a folder.
    #[serde(default)]
    pub folder: bool,
    /// It needs one of these. With none, it takes anything.
    #[serde(default)]
    pub accepts: Vec<Content>,
    /// What `--open` opens: `file`, or an https address in which `{url}` stands for where the output is served.
    pub viewer: Option<String>,
    /// The loopback port that the viewer's site is allowed to fetch from, if only one.
    pub viewer_port: Option<u16>,
    /// Whether it exports `judge`.
    #[serde(default)]
    pub judge: bool,
    /// Whether it exports `series`, in the place of `exporter`.
    #[serde(default)]
    pub series: bool,
    /// Flags with which it needs no input.
    #[serde(default)]
    pub queries: Vec<String>,
}

/// What an option's value is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OptionType {
    /// Text.
    #[default]
    String,
    /// No value.
    Flag,
    /// A whole number that is not negative.
    Integer,
    /// Any finite number.
    Number,
    /// A number with an optional `%`.
    Percent,
    /// Bytes, with an optional K, M or G.
    Size,
    /// A file on the host, which the plugin may upload.
    File,
    /// A folder on the host. In its default, `{temp}` stands for the temporary folder.
    Folder,
}

/// One option.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct OptionSpec {
    /// Its long name, and its key in the plugin's arguments.
    pub name: String,
    /// Its one-letter name.
    pub short: Option<char>,
    /// One line.
    pub help: String,
    /// What its value is.
    #[serde(default, rename = "type")]
    pub kind: OptionType,
    /// What `--help` calls the value.
    pub value_name: Option<String>,
    /// Its value when it is not given, as the user would type it.
    pub default: Option<String>,
    /// For a size: the unit of a number that has none, such as `K`. Without it, bytes.
    pub unit: Option<String>,
    /// The only values allowed.
    #[serde(default)]
    pub choices: Vec<String>,
    /// Whether it may be given several times.
    #[serde(default)]
    pub repeat: bool,
    /// Whether one value may list several, separated by commas.
    #[serde(default)]
    pub commas: bool,
    /// Its value when it is given without one. If there is none, it needs a value.
    pub implied: Option<String>,
    /// Whether it is given without its name.
    #[serde(default)]
    pub positional: bool,
    /// Whether subcommands take it too.
    #[serde(default)]
    pub global: bool,
    /// Whether it picks running processes. With it, a run that names no target and finds no device is on this machine.
    #[serde(default)]
    pub picks_processes: bool,
    /// Whether it makes the collector launch what is recorded. With it, `--repeat` needs no command.
    #[serde(default)]
    pub launches: bool,
    /// Options that cannot be given with it.
    #[serde(default)]
    pub conflicts: Vec<String>,
    /// It must be given unless one of these is. An empty list makes it always required.
    pub required_unless: Option<Vec<String>>,
}

/// One subcommand.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Subcommand {
    /// Its name.
    pub name: String,
    /// One line.
    pub help: String,
    /// Its own options.
    #[serde(default)]
    pub options: Vec<OptionSpec>,
    /// Whether it acts on a target, through the `command` export.
    #[serde(default)]
    pub target: bool,
    /// An option of type `folder`. With `target`, a capture is made there. Either way that folder is then the
    /// input of the `exporter` export, which prints.
    pub capture: Option<String>,
    /// A flag that allows an earlier capture in that folder to be replaced.
    pub replace: Option<String>,
}

/// Whether `name` can name a plugin, an option or a subcommand.
pub fn is_valid_name(name: &str) -> bool {
    name.len() <= 64
        && name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'))
}

impl Manifest {
    /// Parses and checks the text of a `plugin.toml`.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let mut manifest: Self = toml_file::parse_versioned(bytes, "manifest-version", MANIFEST_VERSION)?;
        manifest.permissions.assets = manifest.assets.iter().map(Asset::label).collect();
        manifest.check()?;
        Ok(manifest)
    }

    /// Whether it exports and does not record.
    pub fn only_exports(&self) -> bool {
        self.exporter.is_some() && self.collector.is_none() && self.subcommands.is_empty()
    }

    /// Whether any part of it acts on a target.
    pub fn uses_target(&self) -> bool {
        self.collector.is_some() || self.subcommands.iter().any(|subcommand| subcommand.target)
    }

    /// Its roles, for listing.
    pub fn roles(&self) -> String {
        let roles = [
            ("collector", self.collector.is_some()),
            ("decoder", self.decoder.is_some()),
            ("transform", self.transform.is_some()),
            ("exporter", self.exporter.is_some()),
        ];
        let roles: Vec<&str> = roles.into_iter().filter(|(_, has_role)| *has_role).map(|(name, _)| name).collect();
        if roles.is_empty() { "commands".into() } else { roles.join(", ") }
    }

    fn check(&self) -> Result<(), String> {
        let require = |holds: bool, problem: String| if holds { Ok(()) } else { Err(problem) };
        let mut names = HashSet::new();
        for name in [&self.name].into_iter().chain(self.subcommands.iter().map(|subcommand| &subcommand.name)) {
            require(is_valid_name(name), format!("{name:?} is not a valid name: use {NAME_RULE}"))?;
        }
        let has_role = self.collector.is_some()
            || self.decoder.is_some()
            || self.transform.is_some()
            || self.exporter.is_some()
            || !self.subcommands.is_empty();
        require(
            has_role,
            "it needs a [collector], [decoder], [transform] or [exporter] table, or a subcommand".into(),
        )?;
        self.check_options(&self.options.iter().collect::<Vec<_>>())?;
        let is_flag = |options: &[&OptionSpec], name: &String| {
            options.iter().any(|option| option.name == *name && option.kind == OptionType::Flag)
        };
        let exporters_queries = self.exporter.iter().flat_map(|exporter| &exporter.queries);
        for query in self.collector.iter().flat_map(|collector| &collector.queries).chain(exporters_queries) {
            require(
                is_flag(&self.options.iter().collect::<Vec<_>>(), query),
                format!("the query `{query}` is not a flag"),
            )?;
        }
        for subcommand in &self.subcommands {
            let name = &subcommand.name;
            require(names.insert(name) && name != "help", format!("the subcommand `{name}` is already taken"))?;
            let options: Vec<_> =
                self.options.iter().filter(|option| option.global).chain(&subcommand.options).collect();
            self.check_options(&options)?;
            let is_folder = |name: &String| {
                options.iter().any(|option| option.name == *name && option.kind == OptionType::Folder && !option.repeat)
            };
            require(
                subcommand.capture.as_ref().map_or(subcommand.target, is_folder),
                format!("`{name}` needs `target`, or a `capture` that names a folder option"),
            )?;
            require(
                subcommand.replace.iter().all(|flag| is_flag(&options, flag)),
                format!("the `replace` of `{name}` is not a flag"),
            )?;
        }
        if let Some(exporter) = &self.exporter {
            let is_plain = |name: &String| {
                !name.is_empty()
                    && !name.starts_with(['.', '-'])
                    && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
            };
            require(
                exporter.output.as_ref().map_or(!exporter.folder, is_plain),
                "`output` must be a plain file name, and a folder needs one".into(),
            )?;
            let is_viewer = |viewer: &String| {
                viewer == "file"
                    || (viewer.starts_with("https://")
                        && viewer.contains("{url}")
                        && viewer.chars().all(|c| c.is_ascii_graphic()))
            };
            require(
                exporter.viewer.iter().all(is_viewer),
                "`viewer` must be \"file\", or an https address that holds {url}".into(),
            )?;
        }
        require(
            self.uses_target() || self.permissions == Permissions::default(),
            "exporters and decoders reach no target, so they take no permissions".into(),
        )?;
        require(
            self.keywords.iter().all(|keyword| !keyword.trim().is_empty() && !keyword.contains(',')),
            "a keyword cannot be empty or hold a comma: list each by itself".into(),
        )?;
        require(self.build.iter().all(|build| !build.command.is_empty()), "the `command` of [build] is empty".into())?;
        Asset::check_all(&self.assets)?;
        self.permissions.check()
    }

    fn check_options(&self, options: &[&OptionSpec]) -> Result<(), String> {
        let mut names = HashSet::new();
        let mut letters = HashSet::new();
        let mut list_seen = false;
        let mut optional_seen = false;
        for option in options {
            let name = option.name.as_str();
            let mut others = option.conflicts.iter().chain(option.required_unless.iter().flatten());
            let required = option.required_unless.as_ref().is_some_and(Vec::is_empty);
            let problem = match () {
                () if !is_valid_name(name) => "is not a valid name",
                () if HOST_OPTIONS.contains(&name) || (self.only_exports() && EXPORT_OPTIONS.contains(&name)) => {
                    "belongs to the host"
                }
                () if option.short.is_some_and(|letter| HOST_LETTERS.contains(letter)) => {
                    "has a letter that belongs to the host"
                }
                () if !names.insert(name)
                    || option
                        .short
                        .is_some_and(|letter| !letter.is_ascii_alphanumeric() || !letters.insert(letter)) =>
                {
                    "is declared twice, or its letter is"
                }
                () if option.positional
                    && (list_seen || option.short.is_some() || option.global || option.kind == OptionType::Flag) =>
                {
                    "cannot be positional: it follows a list, has a letter, is global or is a flag"
                }
                () if option.positional && required && optional_seen => "is required but follows an optional one",
                () if option.required_unless.is_some() && (option.default.is_some() || option.global) => {
                    "is required, so it cannot have a default or be global"
                }
                () if option.kind == OptionType::Flag
                    && (option.default.is_some() || option.repeat || option.commas || !option.choices.is_empty()) =>
                {
                    "is a flag, so it takes no value"
                }
                () if option.default.as_ref().is_some_and(|value| option.value(value).is_err()) => {
                    "has a default that is not a value of its type"
                }
                () if others.any(|other| other == name || options.iter().all(|option| option.name != *other)) => {
                    "refers to an option that is not declared"
                }
                () => "",
            };
            if !problem.is_empty() {
                return Err(format!("the option {name:?} {problem}"));
            }
            list_seen |= option.positional && (option.repeat || option.commas);
            optional_seen |= option.positional && !required;
        }
        Ok(())
    }
}

/// A number of bytes, with an optional K, M or G.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let lower = text.trim().to_ascii_lowercase();
    let (digits, unit) = lower.split_at(lower.find(|c: char| !c.is_ascii_digit()).unwrap_or(lower.len()));
    let scale = match unit.trim_start() {
        "" | "b" => Some(1),
        "k" | "kb" | "ki" | "kib" => Some(1 << 10),
        "m" | "mb" | "mi" | "mib" => Some(1 << 20),
        "g" | "gb" | "gi" | "gib" => Some(1 << 30),
        _ => None,
    };
    let size = digits.parse::<u64>().ok().zip(scale).and_then(|(count, scale)| count.checked_mul(scale));
    size.ok_or("expected a size such as 512K or 8M".into())
}

/// What stands before the `*` of a choice such as `label:*`, which allows any text in that place.
fn open_prefix(choice: &str) -> Option<&str> {
    choice.strip_suffix('*').filter(|prefix| prefix.ends_with(':'))
}

fn allows(choice: &str, text: &str) -> bool {
    choice == text
        || open_prefix(choice).and_then(|prefix| text.strip_prefix(prefix)).is_some_and(|rest| !rest.is_empty())
}

impl OptionSpec {
    /// Whether its choices allow more values than can be listed.
    pub fn has_open_choice(&self) -> bool {
        self.choices.iter().any(|choice| open_prefix(choice).is_some())
    }

    /// One value as the user typed it, as the plugin gets it.
    pub fn value(&self, text: &str) -> Result<serde_json::Value, String> {
        if !self.choices.is_empty() && !self.choices.iter().any(|choice| allows(choice, text)) {
            return Err(format!("expected one of {}", self.choices.join(", ")));
        }
        let number =
            |text: &str| text.trim().parse::<f64>().ok().filter(|number| number.is_finite()).ok_or("expected a number");
        Ok(match self.kind {
            OptionType::Integer => text.parse::<u64>().map_err(|_| "expected a whole number")?.into(),
            OptionType::Number => number(text)?.into(),
            OptionType::Percent => Some(number(text.trim_end_matches('%'))?)
                .filter(|n| *n >= 0.0)
                .ok_or("expected a percentage such as 5%")?
                .into(),
            OptionType::Size => match &self.unit {
                Some(unit) if text.bytes().all(|byte| byte.is_ascii_digit()) => parse_size(&format!("{text}{unit}"))?,
                _ => parse_size(text)?,
            }
            .into(),
            OptionType::Folder => text.replace("{temp}", &std::env::temp_dir().to_string_lossy()).into(),
            _ => text.into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn problem(rest: &str) -> String {
        let head = "manifest-version = 1\nname = 'x'\nversion = '1.0.0'\ndescription = ''\n";
        Manifest::parse(format!("{head}{rest}").as_bytes()).unwrap_err()
    }

    #[test]
    fn a_plugin_cannot_take_the_hosts_options() {
        assert!(problem("[collector]\n[[options]]\nname = 'output'\nhelp = ''").contains("belongs to the host"));
        assert!(
            problem("[collector]\n[[options]]\nname = 'size'\nshort = 's'\nhelp = ''").contains("belongs to the host")
        );
    }

    #[test]
    fn a_default_output_cannot_leave_the_current_folder() {
        assert!(problem("[exporter]\noutput = '../x'").contains("plain file name"));
    }

    #[test]
    fn a_typo_gets_its_line_and_a_suggestion() {
        let message = problem("[collector]\n[permisions]\n");
        assert!(message.contains("line 6") && message.contains("did you mean `permissions`?"), "{message}");
    }

    #[test]
    fn a_newer_format_is_told_so_before_its_unknown_keys_are() {
        assert!(Manifest::parse(b"manifest-version = 2\nfuture = 1").unwrap_err().contains("newer tracehost"));
    }
}

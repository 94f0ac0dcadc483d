//! A plugin's manifest as a clap command, and that command's matches as the plugin's arguments.

use crate::{
    options::{duration, with_host_options},
    yielding,
};
use clap::{
    Arg, ArgAction, ArgMatches, Command, ValueHint, builder::PossibleValuesParser, builder::TypedValueParser,
    parser::ValueSource, value_parser,
};
use serde_json::{Map, Value};
use std::time::Duration;
use tracehost_manifest::{Manifest, OptionSpec, OptionType};
use tracehost_view::{Filter, Narrowing, Options, TimeRange};

/// Makes a manifest's text safe for where it is going.
pub type Clean = fn(&str) -> String;

fn argument(spec: &OptionSpec, clean: Clean) -> Arg {
    let argument = Arg::new(spec.name.clone()).help(clean(&spec.help)).conflicts_with_all(spec.conflicts.clone());
    let argument = if spec.positional { argument } else { argument.long(spec.name.clone()).short(spec.short) };
    let argument = match &spec.required_unless {
        Some(others) if !others.is_empty() => argument.required_unless_present_any(others.clone()),
        others => argument.required(others.is_some()),
    };
    if spec.kind == OptionType::Flag {
        return argument.action(ArgAction::SetTrue);
    }
    let is_list = spec.repeat || spec.commas;
    let own = spec.clone();
    let parse = move |text: &str| own.value(text);
    let choices = spec.choices.iter().map(|choice| clean(choice));
    let argument = if spec.choices.is_empty() {
        argument.value_parser(parse)
    } else if spec.has_open_choice() {
        let choices = choices.collect::<Vec<_>>().join(", ");
        argument.value_parser(parse).help(format!("{} [possible values: {choices}]", clean(&spec.help)))
    } else {
        argument.value_parser(PossibleValuesParser::new(choices).try_map(move |text| parse(&text)))
    };
    let (name, hint) = match spec.kind {
        OptionType::File => ("FILE".into(), ValueHint::FilePath),
        OptionType::Folder => ("DIR".into(), ValueHint::DirPath),
        _ => (spec.name.to_uppercase(), ValueHint::Other),
    };
    let argument = argument
        .value_name(clean(spec.value_name.as_ref().unwrap_or(&name)))
        .value_hint(hint)
        .allow_negative_numbers(spec.kind == OptionType::Number);
    let argument = match &spec.implied {
        Some(value) => argument.num_args(0..=1).default_missing_value(value.clone()),
        None => argument,
    };
    let default = spec.default.iter().filter(|default| clean(default) == **default).cloned();
    argument
        .action(if is_list { ArgAction::Append } else { ArgAction::Set })
        .value_delimiter(spec.commas.then_some(','))
        .default_values(default)
}

/// One end of `--time`, in nanoseconds. None: it is open.
fn time_bound(text: &str) -> Result<Option<i64>, String> {
    let text = text.trim().trim_start_matches('@');
    if text.is_empty() {
        return Ok(None);
    }
    let size = i64::try_from(duration(text.trim_start_matches('-'))?.as_nanos()).unwrap_or(i64::MAX);
    Ok(Some(if text.starts_with('-') { -size } else { size }))
}

fn time_range(text: &str) -> Result<TimeRange, String> {
    let (from, to) = text.split_once("..").ok_or("expected FROM..TO, such as 1.5s..2s; either may be left out")?;
    let range = TimeRange { from: time_bound(from)?, to: time_bound(to)?, is_absolute: text.contains('@') };
    let start = range.from.unwrap_or(if range.is_absolute { i64::MIN } else { 0 });
    if start < 0 && !range.is_absolute {
        return Err("only the recording's own times can be negative; write them as @-2ms..1ms".into());
    }
    if start < range.to.unwrap_or(i64::MAX) { Ok(range) } else { Err("it ends before it starts".into()) }
}

fn export_options(has_viewer: bool) -> impl Iterator<Item = Arg> {
    let list = |name: &'static str, help| {
        Arg::new(name).long(name).value_name(name.to_uppercase()).action(ArgAction::Append).help(help)
    };
    let flag = |name: &'static str, help| Arg::new(name).long(name).action(ArgAction::SetTrue).help(help);
    let filters =
        [
            list("event", "Only this event"),
            list("pid", "Only these processes").value_delimiter(',').value_parser(value_parser!(i32)),
            list("tid", "Only these threads").value_delimiter(',').value_parser(value_parser!(i32)),
            list("comm", "Only threads of this name, in which * and ? are wildcards"),
            Arg::new("time").long("time").value_name("FROM..TO").value_parser(time_range).help(
                "Only this stretch: from each input's start, such as 1.5s..2s, or in its own times, as @81.5s..82s",
            ),
            flag("show-art-frames", "Keep the frames of Android's interpreter between Java methods"),
        ];
    filters
        .into_iter()
        .map(|filter| filter.help_heading("Filters"))
        .chain(has_viewer.then(|| flag("open", "Show the result in the browser")))
}

/// The command that parses what follows a plugin's name.
pub fn command(manifest: &Manifest, clean: Clean) -> Command {
    let level = |name: &str, about: &str, options: Vec<&OptionSpec>| {
        let arguments = options.iter().map(|spec| argument(spec, clean));
        with_host_options(Command::new(name.to_string()).about(clean(about)).args_override_self(true).args(arguments))
            .args(yielding::free(yielding::run_options(), manifest))
    };
    let mut command = level(&manifest.name, &manifest.description, manifest.options.iter().collect())
        .subcommand_negates_reqs(true)
        .disable_help_subcommand(true);
    for subcommand in &manifest.subcommands {
        command = command.subcommand(level(
            &subcommand.name,
            &subcommand.help,
            manifest.options.iter().filter(|spec| spec.global).chain(&subcommand.options).collect(),
        ));
    }
    match &manifest.exporter {
        Some(exporter) if manifest.only_exports() => {
            command.args(export_options(exporter.viewer.is_some())).args(yielding::free(yielding::filters(), manifest))
        }
        _ => command,
    }
}

/// Adds the values of `options` to a plugin's arguments. A default does not replace what is there.
pub fn add_arguments<'a>(
    arguments: &mut Map<String, Value>,
    options: impl Iterator<Item = &'a OptionSpec>,
    matches: &ArgMatches,
) {
    for spec in
        options.filter(|spec| !arguments.contains_key(&spec.name) || is_given(matches, spec)).collect::<Vec<_>>()
    {
        let mut values = if spec.kind == OptionType::Flag {
            vec![matches.get_flag(&spec.name).into()]
        } else {
            many::<Value>(matches, &spec.name)
        };
        let value = if spec.repeat || spec.commas { Some(values.into()) } else { values.pop() };
        arguments.extend(value.map(|value| (spec.name.clone(), value)));
    }
}

pub fn is_given(matches: &ArgMatches, spec: &OptionSpec) -> bool {
    matches.value_source(&spec.name) == Some(ValueSource::CommandLine)
}

fn many<T: Clone + Send + Sync + 'static>(matches: &ArgMatches, name: &str) -> Vec<T> {
    matches.get_many(name).into_iter().flatten().cloned().collect()
}

fn filter(matches: &ArgMatches) -> Filter {
    Filter {
        events: many(matches, "event"),
        pids: many(matches, "pid"),
        tids: many(matches, "tid"),
        comms: many(matches, "comm"),
        time: many(matches, "time").pop(),
        slices: yielding::values(matches, "slice"),
        longer_than: yielding::values::<Duration>(matches, "longer-than")
            .pop()
            .map(|time| time.as_nanos().try_into().unwrap_or(u64::MAX)),
        labels: yielding::values(matches, "label"),
        no_idle: yielding::is_set(matches, "no-idle"),
    }
}

/// What a plugin that only exports is to see.
pub fn view_options(matches: &ArgMatches) -> Options {
    Options {
        filter: filter(matches),
        narrowing: narrowing(matches),
        shows_baseline: yielding::values::<String>(matches, "side").pop().is_some_and(|side| side == "baseline"),
        verbatim: matches.get_flag("show-art-frames"),
        with_arguments: yielding::is_set(matches, "with-arguments"),
    }
}

/// The options that leave out rows or change stacks, as the user gave them.
pub fn typed_filters(manifest: &Manifest, matches: &ArgMatches) -> String {
    const NO_FILTERS: [&str; 3] = ["side", "source", "with-arguments"];
    let mut words = Vec::new();
    for option in export_options(false).chain(yielding::free(yielding::filters(), manifest)) {
        let id = option.get_id().as_str();
        let name = option.get_long().unwrap_or_default();
        if NO_FILTERS.contains(&name) || matches.value_source(id) != Some(ValueSource::CommandLine) {
            continue;
        }
        if !option.get_action().takes_values() {
            words.push(format!("--{name}"));
            continue;
        }
        for value in matches.get_raw(id).into_iter().flatten() {
            words.push(format!("--{name} {}", shlex::try_quote(&value.to_string_lossy()).unwrap_or_default()));
        }
    }
    words.join(" ")
}

fn narrowing(matches: &ArgMatches) -> Narrowing {
    Narrowing {
        focus: yielding::values(matches, "focus"),
        ignore: yielding::values(matches, "ignore"),
        hide: yielding::values(matches, "hide"),
        hide_modules: yielding::values(matches, "hide-module"),
        no_inlines: yielding::is_set(matches, "no-inlines"),
        no_kernel: yielding::is_set(matches, "no-kernel"),
        collapse_recursion: yielding::is_set(matches, "collapse-recursion"),
        short_names: yielding::is_set(matches, "short-names"),
    }
}

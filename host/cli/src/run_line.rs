//! The line of `tracehost run`: segments joined by `+`, then `--` and a command.

use crate::{
    App, Consent,
    options::{Common, RunOptions, first_plain_word},
    plugin_command::{add_arguments, command, is_given, typed_filters, view_options},
    yielding,
};
use anyhow::{Result, ensure};
use clap::{ArgMatches, FromArgMatches};
use serde_json::Map;
use std::{ffi::OsString, ops::Range};
use tracehost_model::text::printable;
use tracehost_packages::Catalog;
use tracehost_pipeline::{Command, Run, Segment, Settings, Usage};

fn at_dashes(words: &[OsString]) -> (&[OsString], &[OsString]) {
    words.split_at(words.iter().position(|word| word == "--").unwrap_or(words.len()))
}

/// An alias's words with the user's: options join the last segment, and what follows `--` joins the command.
pub fn joined(alias: Vec<OsString>, user: Vec<OsString>) -> Vec<OsString> {
    let (options, command) = at_dashes(&alias);
    let (more_options, more) = at_dashes(&user);
    [options, more_options, command, more.get(usize::from(!command.is_empty())..).unwrap_or_default()].concat()
}

/// What the host's options of all segments add up to.
#[derive(Default)]
struct Gathered {
    options: RunOptions,
    common: Common,
    command: Command,
    allow_outside_files: bool,
}

impl Gathered {
    /// Gives `-o`, which belongs to the segment.
    fn add(&mut self, matches: &ArgMatches) -> Result<Option<std::path::PathBuf>> {
        let all = &mut self.options;
        let new = RunOptions::from_arg_matches(matches)?;
        let common = Common::from_arg_matches(matches)?;
        all.input.extend(new.input);
        all.symfs.extend(new.symfs);
        all.targets.serial.extend(new.targets.serial);
        all.targets.target.extend(new.targets.target);
        all.duration = new.duration.or(all.duration);
        all.kallsyms = new.kallsyms.or(all.kallsyms.take());
        all.force |= new.force;
        all.targets.all_devices |= new.targets.all_devices;
        self.common.verbose = self.common.verbose.max(common.verbose);
        self.common.quiet |= common.quiet;
        let command = &mut self.command;
        command.repeat = yielding::values(matches, "repeat").pop().or(command.repeat);
        command.warmup = yielding::values(matches, "warmup").pop().unwrap_or(command.warmup);
        command.prepare = yielding::values(matches, "prepare").pop().or(command.prepare.take());
        if let Some(baseline) = yielding::values(matches, "baseline").pop() {
            command.baseline = baseline;
        }
        command.grace = yielding::values(matches, "grace").pop().or(command.grace);
        command.fails_run |= yielding::is_set(matches, "fail-with-command");
        self.allow_outside_files |= yielding::is_set(matches, "allow-outside-files");
        Ok(new.output)
    }
}

fn segment(catalog: &Catalog, words: &[OsString], gathered: &mut Gathered) -> Result<Segment> {
    let at = first_plain_word(words).ok_or_else(|| Usage("a plugin's name is missing beside `+`".into()))?;
    let word = words[at].to_string_lossy();
    let mut segment = Segment::new(catalog.find(&word)?, &word);
    let manifest = segment.package.manifest.clone();
    let parser = command(&manifest, |text| printable(text).into())
        .bin_name(format!("tracehost run {}", manifest.name))
        .no_binary_name(true);
    let matches = parser.try_get_matches_from(words[..at].iter().chain(&words[at + 1..]))?;
    segment.output = gathered.add(&matches)?;
    let mut arguments = Map::new();
    segment.given.extend(manifest.options.iter().filter(|spec| is_given(&matches, spec)).map(|spec| spec.name.clone()));
    match matches.subcommand() {
        Some((name, inner)) => {
            if let Some(stray) = manifest.options.iter().find(|spec| !spec.global && is_given(&matches, spec)) {
                return Err(Usage(format!("--{} cannot stand before the subcommand `{name}`", stray.name)).into());
            }
            let global = || manifest.options.iter().filter(|spec| spec.global);
            let own = manifest.subcommands.iter().filter(|found| found.name == name).flat_map(|found| &found.options);
            add_arguments(&mut arguments, global(), &matches);
            add_arguments(&mut arguments, global().chain(own.clone()), inner);
            segment
                .given
                .extend(global().chain(own).filter(|spec| is_given(inner, spec)).map(|spec| spec.name.clone()));
            segment.output = gathered.add(inner)?.or(segment.output);
            segment.subcommand = Some(name.into());
        }
        None => {
            add_arguments(&mut arguments, manifest.options.iter(), &matches);
            segment.subcommand = manifest
                .collector
                .iter()
                .flat_map(|collector| &collector.queries)
                .find(|flag| matches.get_flag(flag))
                .cloned();
        }
    }
    if manifest.only_exports() {
        segment.view = view_options(&matches);
        let filter = &segment.view.filter;
        ensure!(
            filter.longer_than.is_none() || !filter.slices.is_empty(),
            Usage("--longer-than needs --slice NAME, to say which slices it is about".into())
        );
        segment.filters = typed_filters(&segment.package.manifest, &matches);
        segment.source_folders = yielding::values(&matches, "source");
        segment.open = matches.try_get_one("open").is_ok_and(|open| open == Some(&true));
    }
    segment.arguments = arguments.into();
    Ok(segment)
}

/// Where `-p PID` or `-pPID` stands first.
fn find_pid_option(words: &[OsString]) -> Option<Range<usize>> {
    let at = words.iter().position(|word| word.as_encoded_bytes().starts_with(b"-p"))?;
    let end = if words[at] == "-p" { at + 2 } else { at + 1 };
    (end <= words.len()).then_some(at..end)
}

/// Gives `-p PID` to the collector, where it stands after an exporter that has no such option. It says what to record,
/// as a command at the end of the line does.
fn move_processes_to_collector(catalog: &Catalog, segments: &mut [Vec<OsString>]) {
    if !segments.iter().skip(1).any(|words| find_pid_option(words).is_some()) {
        return;
    }
    let manifest = |words: &Vec<OsString>| {
        let package = catalog.find(&words[first_plain_word(words)?].to_string_lossy()).ok()?;
        Some(package.manifest.clone())
    };
    let manifests: Vec<_> = segments.iter().map(manifest).collect();
    let short_p = |at: usize| manifests[at].as_ref()?.options.iter().find(|spec| spec.short == Some('p'));
    let Some(collector) = (0..segments.len()).find(|at| short_p(*at).is_some_and(|spec| spec.picks_processes)) else {
        return;
    };
    for exporter in (0..segments.len()).filter(|at| short_p(*at).is_none()) {
        while let Some(place) = find_pid_option(&segments[exporter]) {
            let option: Vec<OsString> = segments[exporter].drain(place).collect();
            segments[collector].extend(option);
        }
    }
}

pub fn run(app: &mut App, words: &[OsString]) -> Result<()> {
    let catalog = app.catalog(Consent::Ask)?;
    let (line, command) = at_dashes(words);
    let mut gathered = Gathered::default();
    let mut line: Vec<Vec<OsString>> = line.split(|word| word == "+").map(<[OsString]>::to_vec).collect();
    move_processes_to_collector(&catalog, &mut line);
    let segments: Vec<Segment> =
        line.iter().map(|words| segment(&catalog, words, &mut gathered)).collect::<Result<_>>()?;
    if command.len() == 1 {
        return Err(Usage("a command is missing after `--`".into()).into());
    }
    let command = Command { argv: command.iter().skip(1).cloned().collect(), ..gathered.command };
    if command.argv.is_empty() {
        ensure!(
            command.baseline.is_empty() && command.grace.is_none() && !command.fails_run,
            Usage("--baseline, --grace and --fail-with-command need a command after `--`".into())
        );
        ensure!(
            !command.asks_for_runs() || segments.iter().any(Segment::launches),
            Usage("--repeat, --warmup and --prepare need a command after `--`, or an app with --launch".into())
        );
    }
    app.adopt(Common { verbose: gathered.common.verbose, quiet: gathered.common.quiet, ..app.common.clone() });
    let options = gathered.options;
    let targets = if segments.iter().any(|segment| segment.package.manifest.uses_target()) {
        options.targets.named()?
    } else {
        Vec::new()
    };
    let host = app.host(
        catalog,
        Settings {
            symfs: options.symfs,
            kallsyms: options.kallsyms,
            force: options.force,
            allow_outside_files: gathered.allow_outside_files,
            ..Settings::default()
        },
    )?;
    host.run(&Run { segments, inputs: options.input, targets, command, duration: options.duration })
}

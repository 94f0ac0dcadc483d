//! The options that the host has gained since its first release. Each yields to a plugin's own option of its name.

use crate::options::duration;
use clap::{Arg, ArgAction, ArgMatches, value_parser};
use regex::Regex;
use std::path::PathBuf;
use tracehost_manifest::Manifest;
use tracehost_pipeline::Command;
use tracehost_view::LabelFilter;

/// Sets the ids of these options apart from those of a plugin.
fn id(name: &str) -> String {
    format!("host:{name}")
}

pub fn option(name: &'static str, value_name: &'static str, help: &'static str) -> Arg {
    Arg::new(id(name)).long(name).value_name(value_name).help(help)
}

pub fn flag(name: &'static str, help: &'static str) -> Arg {
    Arg::new(id(name)).long(name).action(ArgAction::SetTrue).help(help)
}

/// Those that hold for a whole run.
pub fn run_options() -> impl Iterator<Item = Arg> {
    let options = [
        option(
            "repeat",
            "N",
            "Run the command, or launch the app, N times into one capture, so that `diff` can measure the noise",
        )
        .value_parser(value_parser!(u32).range(1..=Command::MAX_REPEATS.into())),
        option("baseline", "COMMAND", "Run this too, by turns with the command, for `diff` to compare the two")
            .value_parser(crate::baseline::words),
        option("warmup", "N", "Run the command N times first, unrecorded")
            .value_parser(value_parser!(u32).range(0..=Command::MAX_REPEATS.into())),
        option("prepare", "COMMAND", "Run this shell command before each run, outside its time"),
        flag("fail-with-command", "Exit with status 1 if the command fails"),
        option("grace", "DURATION", "How long a command that outlasts the recording has to end [default: 10s]")
            .value_parser(duration),
        flag("allow-outside-files", "Let an input name files outside its own folder"),
    ];
    options.into_iter().map(|option| option.help_heading("Run options"))
}

fn folder(text: &str) -> Result<PathBuf, String> {
    std::fs::read_dir(text).map(|_| text.into()).map_err(|error| error.to_string())
}

fn label(text: &str) -> Result<LabelFilter, &'static str> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE, such as endpoint=/login")?;
    Ok(LabelFilter { key: key.into(), value: value.into() })
}

/// Those that choose what an exporter sees.
pub fn filters() -> impl Iterator<Item = Arg> {
    let pattern = |name, help| option(name, "REGEX", help).action(ArgAction::Append).value_parser(Regex::new);
    let options = [
        option("slice", "NAME", "Only what happened within the slices of this name").action(ArgAction::Append),
        option("longer-than", "DURATION", "With --slice, only within those slices that last longer, such as 10ms")
            .value_parser(duration),
        option("label", "KEY=VALUE", "Only samples with this label, in whose value * and ? are wildcards")
            .action(ArgAction::Append)
            .value_parser(label),
        option("side", "SIDE", "Whose runs to show, of a capture with a --baseline [default: command]")
            .value_parser(["command", "baseline"]),
        pattern("focus", "Only samples with a matching function on their stack"),
        pattern("ignore", "No samples with a matching function on their stack"),
        pattern("hide", "Remove matching functions from stacks, and give their cost to the caller"),
        pattern("hide-module", "Remove the frames of binaries whose path matches"),
        flag("no-inlines", "Remove inlined functions from stacks"),
        flag("no-kernel", "Remove the kernel's frames from stacks"),
        flag("no-idle", "Leave out the CPUs' idle threads"),
        flag("collapse-recursion", "Show a function that calls itself as one frame"),
        flag("short-names", "Drop return types, parameters, template arguments and symbol versions"),
        option("source", "DIR", "A folder of source files, found by the ends of their paths; may be repeated")
            .action(ArgAction::Append)
            .value_parser(folder),
        flag("with-arguments", "Let the output hold commands' arguments, which may be secret"),
    ];
    options.into_iter().map(|option| option.help_heading("Filters"))
}

/// Those of `options` whose names the plugin leaves free.
pub fn free(options: impl Iterator<Item = Arg>, manifest: &Manifest) -> Vec<Arg> {
    let own = || manifest.options.iter().chain(manifest.subcommands.iter().flat_map(|subcommand| &subcommand.options));
    options.filter(|option| own().all(|spec| option.get_long() != Some(&spec.name))).collect()
}

/// The values that the user gave. There are none if the option has yielded.
pub fn values<T: Clone + Send + Sync + 'static>(matches: &ArgMatches, name: &str) -> Vec<T> {
    matches.try_get_many(&id(name)).ok().flatten().into_iter().flatten().cloned().collect()
}

pub fn is_set(matches: &ArgMatches, name: &str) -> bool {
    values(matches, name).contains(&true)
}

//! What an exporter is told of each input, and which of its texts are command lines.

use super::wit::profile as wit;
use tracehost_model::Source;

/// The keys under which programs write their own command line into a trace. Node's has `exec_args` beside it.
const COMMAND_LINE_KEYS: [&str; 6] = ["argv", "cmdline", "cmd_line", "command_line", "commandLine", "exec_args"];

/// Whether an argument of a slice is a command line, or is JSON that holds one.
pub(super) fn holds_command_line(key: &str, value: &str) -> bool {
    let is_in_json = |known: &str| value.starts_with(['{', '[']) && value.contains(&format!("\"{known}\":"));
    let is_named = |known: &str| key.split(['.', '[']).any(|part| part == known);
    COMMAND_LINE_KEYS.iter().any(|known| is_named(known) || is_in_json(known))
}

/// Whether a fact is a command line: that of the run, or a collector's `PLUGIN.command`.
fn is_command_line(key: &str) -> bool {
    key == "command" || key.ends_with(".command")
}

/// A fact, with a command line cut to its program. That of a capture is the one that was recorded.
fn without_arguments(source: &Source, key: &str, value: &str) -> String {
    match source.get("program") {
        Some(program) if key == "command" => program.into(),
        _ if is_command_line(key) => value.split_whitespace().next().unwrap_or_default().into(),
        _ => value.into(),
    }
}

/// Arguments may hold secrets, so no exporter sees them here unless the user says `with_arguments`.
pub(super) fn describe(source: &Source, with_arguments: bool) -> wit::Source {
    let mut properties = Vec::new();
    let mut add = |key: &str, value: String| properties.push((key.to_string(), value));
    for (key, value) in &source.properties {
        add(key, if with_arguments { value.clone() } else { without_arguments(source, key, value) });
    }
    for (key, value) in source.finding_properties() {
        add(key, value);
    }
    if let Some(times) = source.time_range {
        add("start-ns", times.start.nanos().to_string());
        add("end-ns", times.end.nanos().to_string());
    }
    wit::Source { name: source.name.clone(), properties }
}

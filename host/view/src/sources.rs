//! What an exporter is told of each input, and which of its texts are command lines.

use crate::View;
use tracehost_model::{Source, Value};

/// The keys under which programs write their own command line into a trace. Node's has `exec_args` beside it.
const COMMAND_LINE_KEYS: [&str; 6] = ["argv", "cmdline", "cmd_line", "command_line", "commandLine", "exec_args"];

/// A loss matters to a gate once it is this part of the change that the gate looks for.
const TOLERATED_PART_OF_LIMIT: f64 = 0.1;

/// Whether an argument of a slice is a command line, or is JSON that holds one.
pub(crate) fn holds_command_line(key: &str, value: Value) -> bool {
    let is_in_json = |known: &str| {
        matches!(value, Value::Text([b'{' | b'[', ..])) && value.to_string().contains(&format!("\"{known}\":"))
    };
    let is_named = |known: &str| key.split(['.', '[']).any(|part| part == known);
    COMMAND_LINE_KEYS.iter().any(|known| is_named(known) || is_in_json(known))
}

/// `outer` for the key `outer.inner[2]`.
pub(crate) fn outermost_key(key: &str) -> &str {
    key.split(['.', '[']).next().unwrap_or(key)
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

/// Why a gate cannot pass on an input. `limit` is the smallest change that it looks for, in percent.
fn gate_fault(source: &Source, limit: f64) -> Option<String> {
    let name = &source.name;
    let reasons = source.incompleteness();
    if !reasons.is_empty() {
        return Some(format!("{name} is not complete: {}", reasons.join("; ")));
    }
    let lost = 100.0 * source.lost_share();
    (lost > limit * TOLERATED_PART_OF_LIMIT)
        .then(|| format!("{name} lost {lost:.2}% of its samples or events, too much for a limit of {limit}%"))
}

impl View {
    /// The facts about an input, by key. Arguments may hold secrets, so no exporter sees them here unless the user
    /// says `--with-arguments`. The first input also tells of filters that match nothing.
    pub fn properties(&self, index: usize) -> Vec<(String, String)> {
        let source = &self.profile().sources[index];
        let mut properties = Vec::new();
        let mut add = |key: &str, value: String| properties.push((key.to_string(), value));
        for (key, value) in &source.properties {
            add(key, if self.options.with_arguments { value.clone() } else { without_arguments(source, key, value) });
        }
        for (key, value) in source.finding_properties() {
            add(key, value);
        }
        if let Some(times) = source.time_range {
            add("start-ns", self.time(times.start).to_string());
            add("end-ns", self.time(times.end).to_string());
        }
        if index == 0 {
            for finding in &self.unmatched {
                add("warning", finding.with_remedy_after(finding.message()));
            }
        }
        properties
    }

    /// Why a gate cannot pass on these inputs. `limit` is the smallest change that it looks for, in percent.
    pub fn gate_faults(&self, limit: f64) -> Vec<String> {
        self.profile().sources.iter().filter_map(|source| gate_fault(source, limit)).collect()
    }
}

//! What simpleperf calls events, and what it changes on a device by itself.

use tracehost_sdk::{Result, recorder::script, target};

/// perf's short names, each with the one that simpleperf has too.
const ALIASES: [(&str, &str); 7] = [
    ("cycles", "cpu-cycles"),
    ("branches", "branch-instructions"),
    ("faults", "page-faults"),
    ("cs", "context-switches"),
    ("migrations", "cpu-migrations"),
    ("idle-cycles-frontend", "stalled-cycles-frontend"),
    ("idle-cycles-backend", "stalled-cycles-backend"),
];
/// simpleperf sets these, and does not set them back.
const PROPERTIES: [&str; 4] = [
    "security.perf_harden",
    "debug.perf_event_max_sample_rate",
    "debug.perf_cpu_time_max_percent",
    "debug.perf_event_mlock_kb",
];
/// As root it writes these. The kernel refuses a new rate once the percentage is 0, so the rate is restored first.
const SETTINGS: [&str; 4] = [
    "/proc/sys/kernel/perf_event_max_sample_rate",
    "/proc/sys/kernel/perf_cpu_time_max_percent",
    "/proc/sys/kernel/perf_event_mlock_kb",
    "/proc/sys/kernel/perf_event_paranoid",
];
/// Takes pairs of a file and its value, and writes those that differ.
const RESTORE_SETTINGS: &str =
    r#"while [ $# -gt 0 ]; do [ "$(cat "$1")" = "$2" ] || echo "$2" >"$1" || exit; shift 2; done"#;

/// An event's name, and the rest of it, such as `:u`.
fn split(event: &str) -> (&str, &str) {
    event.split_at(event.find(':').unwrap_or(event.len()))
}

/// What simpleperf calls an event that goes by perf's name.
pub fn event_name(event: &str) -> String {
    let (name, rest) = split(event);
    ALIASES.iter().find(|(short, _)| *short == name).map_or(event.into(), |(_, long)| format!("{long}{rest}"))
}

/// The other way round, for the two events that perf itself prints by their short names.
pub fn usual_name(event: &str) -> String {
    let (name, rest) = split(event);
    ALIASES[..2].iter().find(|(_, long)| *long == name).map_or(event.into(), |(short, _)| format!("{short}{rest}"))
}

/// Journals all that simpleperf changes by itself. The plugin must be permitted to run `sh`, `getprop` and `setprop`,
/// and to read `/proc/sys/kernel/perf_*`.
pub fn protect_device() -> Result {
    if target::property("android").is_some() {
        for name in PROPERTIES {
            target::on_restore(&["setprop", name, target::run(&["getprop", name])?.trim()])?;
        }
    }
    if target::property("root").is_some() {
        let values = target::read_texts(&SETTINGS)?;
        let known = SETTINGS.iter().zip(&values).filter_map(|(path, value)| Some([*path, value.as_ref()?.trim()]));
        target::on_restore(&script(RESTORE_SETTINGS, &known.flatten().collect::<Vec<_>>()))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_translated_and_modifiers_stay() {
        assert_eq!(
            ["cycles:u", "cpu-cycles", "cs"].map(event_name),
            ["cpu-cycles:u", "cpu-cycles", "context-switches"]
        );
        assert_eq!(["cpu-cycles:u", "page-faults"].map(usual_name), ["cycles:u", "page-faults"]);
    }
}

//! Counts as the agent prints them, and the names of events.

use tracehost_sdk::{rows::Unit, runs::Measure};

const MILLION: f64 = 1e6;
/// perf's other spellings.
const ALIASES: [(&str, &str); 5] = [
    ("cs", "context-switches"),
    ("faults", "page-faults"),
    ("migrations", "cpu-migrations"),
    ("cpu-cycles", "cycles"),
    ("branch-instructions", "branches"),
];

/// An event's name without `:u` or `:k`.
pub fn family(name: &str) -> &str {
    name.strip_suffix(":u").or(name.strip_suffix(":k")).unwrap_or(name)
}

/// The name that an event is kept under, whichever spelling the user gave.
pub fn usual_name(name: &str) -> String {
    let usual = ALIASES.iter().find(|(other, _)| *other == family(name));
    usual.map_or(name.into(), |(other, usual)| name.replacen(other, usual, 1))
}

pub fn unit(name: &str) -> Unit {
    match family(name) {
        "task-clock" | "cpu-clock" => Unit::Nanoseconds,
        name if name.ends_with("-bytes") => Unit::Bytes,
        _ => Unit::Count,
    }
}

/// `NAME=VALUE/COVERAGE`, with the coverage in millionths.
pub fn parse(word: &str) -> Option<Measure> {
    let (name, numbers) = word.split_once('=')?;
    let (value, coverage) = numbers.split_once('/')?;
    let measure = Measure::new(name, unit(name), value.parse::<u64>().ok()? as f64);
    Some(Measure { coverage: f64::from(coverage.parse::<u32>().ok()?) / MILLION, ..measure })
}

/// The other way round.
pub fn word(measure: &Measure) -> String {
    format!("{}={:.0}/{:.0}", measure.name, measure.value, measure.coverage * MILLION)
}

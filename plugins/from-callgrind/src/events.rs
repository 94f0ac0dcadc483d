//! What the columns of costs measure.

use super::writer::Writer;
use tracehost_sdk::rows::{self, EventDescription, EventKind, EventRole, Precision, Unit};

/// A column of costs.
#[derive(Clone, Copy, PartialEq)]
pub struct Column {
    pub event: u32,
    /// What to multiply a cost by, to get the event's unit.
    pub scale: f64,
}

/// A file's unit, as so many of one of ours.
struct Scaled {
    unit: Unit,
    scale: f64,
}

fn scaled(word: &str) -> Option<Scaled> {
    let time = |scale| Some(Scaled { unit: Unit::Nanoseconds, scale });
    let memory = |power| Some(Scaled { unit: Unit::Bytes, scale: 1024f64.powi(power) });
    match word {
        "ns" | "nanoseconds" => time(1.0),
        "10ns" => time(10.0),
        "us" | "\u{b5}s" | "\u{3bc}s" | "microseconds" => time(1e3),
        "ms" | "milliseconds" => time(1e6),
        "s" | "seconds" => time(1e9),
        "B" | "bytes" => memory(0),
        "kB" => memory(1),
        "MB" => memory(2),
        "GB" => memory(3),
        _ => None,
    }
}

/// The unit in a name such as `cpu(ms)`, `Time_(10ns)` or `sysTime (elapsed ms)`.
fn in_parentheses(name: &str) -> Option<Scaled> {
    scaled(name.strip_suffix(')')?.rsplit(['(', ' ']).next()?)
}

fn unit(name: &str, long_name: &str, writer: Writer) -> Scaled {
    let stated = match (writer, name) {
        (Writer::Xdebug, "Time") => scaled("us"),
        (Writer::Xdebug, "Memory") => scaled("bytes"),
        (_, "ns") => scaled("ns"),
        _ => in_parentheses(name).or_else(|| in_parentheses(long_name)),
    };
    stated.unwrap_or(Scaled { unit: Unit::Count, scale: 1.0 })
}

/// pprof writes `TYPE(UNIT)`, and gperftools `Hits`. Both convert samples, and all others see every call.
fn precision(name: &str, writer: Writer) -> Precision {
    let is_of_pprof = name == "Hits" || (name.ends_with(')') && writer != Writer::Xdebug);
    if is_of_pprof { Precision::Sampled } else { Precision::Exact }
}

impl Column {
    /// Adds its event. `long_name` is from an `event:` line, or else empty.
    pub fn add(name: &str, long_name: &str, role: EventRole, writer: Writer) -> Self {
        let Scaled { unit, scale } = unit(name, long_name, writer);
        let is_cpu_time = name.starts_with("cpu(") && unit == Unit::Nanoseconds;
        let kind = if is_cpu_time { EventKind::CpuTime } else { EventKind::Other };
        // The weights are no longer in the unit that the name states.
        let bare = name.split('(').next().unwrap_or(name).trim_end_matches('_');
        let shown = if unit == Unit::Count || bare.is_empty() { name } else { bare };
        let mut description = EventDescription::new(shown, unit, kind, precision(name, writer));
        description.role = role.name().into();
        Self { event: rows::add_described_event(&description), scale }
    }
}

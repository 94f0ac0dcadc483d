//! What a profile is of: its thread, and the event that its weights measure.

use super::file::Profile;
use tracehost_sdk::{
    Result,
    decoding::sample_count,
    rows::{self, EventDescription, EventKind, Precision, Taken, Unit},
};

pub struct Subject {
    pub thread: u32,
    pub event: u32,
    pub unit: Unit,
    /// What to multiply a value by, to get the unit.
    pub scale: f64,
}

/// What tracehost's own profiles say in their names: `THREAD TID (EVENT)` or `THREAD TID (EVENT, negative)`.
#[derive(Debug, PartialEq)]
struct OwnName<'a> {
    thread: &'a str,
    tid: i32,
    event: &'a str,
    is_negative: bool,
}

impl<'a> OwnName<'a> {
    fn parse(name: &'a str) -> Option<Self> {
        let name = name.strip_suffix(')')?;
        let without_sign = name.strip_suffix(", negative");
        let name = without_sign.unwrap_or(name);
        name.rmatch_indices(" (").find_map(|(at, bracket)| {
            let task = &name[..at];
            let (thread, tid) = task.rsplit_once(' ').unwrap_or(("", task));
            let event = &name[at + bracket.len()..];
            Some(Self { thread, tid: tid.parse().ok()?, event, is_negative: without_sign.is_some() })
        })
    }
}

impl Subject {
    pub fn of(profile: &Profile, exporter: &str) -> Result<Self> {
        let (unit, scale) = match profile.unit.as_str() {
            "none" | "" => (Unit::Count, 1.0),
            "nanoseconds" => (Unit::Nanoseconds, 1.0),
            "microseconds" => (Unit::Nanoseconds, 1e3),
            "milliseconds" => (Unit::Nanoseconds, 1e6),
            "seconds" => (Unit::Nanoseconds, 1e9),
            "bytes" => (Unit::Bytes, 1.0),
            other => return Err(format!("its profile `{}` has the unknown unit `{other}`", profile.name).into()),
        };
        if exporter == "tracehost"
            && let Some(own) = OwnName::parse(&profile.name)
        {
            let thread = rows::add_thread(-1, own.tid, own.thread);
            let event = rows::add_event(own.event, unit.name());
            return Ok(Self { thread, event, unit, scale: if own.is_negative { -scale } else { scale } });
        }
        // The format says neither which clock it was, nor that every call was seen.
        let name = match unit {
            Unit::Nanoseconds => "time",
            Unit::Bytes => "bytes",
            _ => "samples",
        };
        let event = rows::add_described_event(&EventDescription::new(name, unit, EventKind::Other, Precision::Sampled));
        Ok(Self { thread: rows::add_thread(-1, -1, &profile.name), event, unit, scale })
    }

    /// A value in the event's unit. No time is finer than a nanosecond.
    pub fn weight(&self, value: f64) -> f64 {
        if self.scale.abs() == 1.0 { value * self.scale } else { (value * self.scale).round() }
    }

    /// A weight with no unit is a number of samples.
    pub fn taken(&self, weight: f64) -> Taken {
        let mut taken = Taken::of(self.thread);
        if self.unit == Unit::Count {
            taken.count = sample_count(weight);
        }
        taken
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn our_own_names_come_apart_whatever_brackets_they_hold() {
        let own = |thread, tid, event, is_negative| Some(OwnName { thread, tid, event, is_negative });
        assert_eq!(OwnName::parse("pool 2 (io) 17 (a (b), negative)"), own("pool 2 (io)", 17, "a (b)", true));
        assert_eq!(OwnName::parse("-1 (samples)"), own("", -1, "samples", false));
        assert_eq!(OwnName::parse("main (cpu)"), None);
    }
}

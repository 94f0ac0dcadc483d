//! How often the samplers ran, from the events `jdk.ActiveSetting`.

use super::chunk::{Chunk, Object};

/// What async-profiler takes an interval of 0 for, in nanoseconds.
const DEFAULT_CPU_INTERVAL: u64 = 10_000_000;
const DEFAULT_WALL_INTERVAL: u64 = 50_000_000;

/// The period of one of the JDK's samplers, which another recording in the same JVM may change.
#[derive(Default)]
pub struct Periods {
    /// Each time, with the nanoseconds that held from then on.
    changes: Vec<(i64, Option<u64>)>,
}

impl Periods {
    /// The first setting is written a little after the sampler starts, so it holds before its time too.
    #[inline]
    pub fn at(&self, time: i64) -> Option<u64> {
        let passed = self.changes.partition_point(|(since, _)| *since <= time);
        self.changes.get(passed.saturating_sub(1)).and_then(|(_, period)| *period)
    }
}

/// A span such as `20 ms`. None for a word such as `everyChunk`.
fn nanoseconds(span: &str) -> Option<u64> {
    let (number, unit) = span.split_at(span.find(|letter: char| !letter.is_ascii_digit())?);
    let scale = match unit.trim() {
        "ns" => 1,
        "us" => 1_000,
        "ms" => 1_000_000,
        "s" => 1_000_000_000,
        "m" => 60_000_000_000,
        _ => return None,
    };
    number.parse::<u64>().ok()?.checked_mul(scale).filter(|period| *period > 0)
}

/// What async-profiler's `jdk.ExecutionSample` events are samples of.
pub enum Sampled<'a> {
    CpuTime {
        interval: u64,
    },
    WallTime,
    /// A perf event, or the calls of a method.
    Counter {
        name: &'a str,
        interval: u64,
    },
    /// One of those, at an interval that depends on async-profiler's version.
    Unknown,
}

#[derive(Default)]
pub struct Settings {
    pub java_periods: Periods,
    pub native_periods: Periods,
    /// The rest are async-profiler's `-e`, `-i` and `--wall`.
    event: Option<String>,
    interval: Option<u64>,
    wall: Option<u64>,
}

impl Settings {
    /// None if the chunk has no settings.
    pub fn of(chunk: &Chunk) -> Option<Self> {
        let setting_type =
            chunk.types.named("jdk.ActiveSetting").filter(|known| chunk.counts.contains_key(&known.id))?;
        let mut settings = Self::default();
        for event in chunk.events().filter(|event| event.type_id == setting_type.id) {
            if let Some(setting) = chunk.object(event.type_id, event.body) {
                settings.read(chunk, setting);
            }
        }
        settings.java_periods.changes.sort_by_key(|(since, _)| *since);
        settings.native_periods.changes.sort_by_key(|(since, _)| *since);
        Some(settings)
    }

    fn read(&mut self, chunk: &Chunk, setting: Object) -> Option<()> {
        let subject = chunk.types.get(setting.number("id")?)?.name.as_str();
        let time = chunk.header.time(setting.number("startTime")?);
        let value = setting.text("value")?;
        match (subject, setting.text("name")?.as_str()) {
            ("jdk.ExecutionSample", "period") => self.java_periods.changes.push((time, nanoseconds(&value))),
            ("jdk.NativeMethodSample", "period") => self.native_periods.changes.push((time, nanoseconds(&value))),
            ("jdk.ExecutionSample", "interval") => self.interval = value.parse().ok(),
            ("jdk.ExecutionSample", "wall") => self.wall = value.parse().ok(),
            ("jdk.ActiveRecording", "event") => self.event = Some(value),
            _ => {}
        }
        Some(())
    }

    /// None for the JDK's own sampler, and for async-profiler with no sampler at all.
    pub fn sampled(&self) -> Option<Sampled<'_>> {
        let Some(name) = self.event.as_deref() else { return self.wall.map(|_| Sampled::WallTime) };
        Some(match (name, self.interval) {
            ("wall", _) => Sampled::WallTime,
            ("cpu" | "cpu-clock" | "itimer" | "ctimer", Some(interval)) => {
                Sampled::CpuTime { interval: if interval == 0 { DEFAULT_CPU_INTERVAL } else { interval } }
            }
            (_, Some(interval @ 1..)) => Sampled::Counter { name, interval },
            _ => Sampled::Unknown,
        })
    }

    /// Whether async-profiler sampled wall time beside its main event.
    pub fn has_second_sampler(&self) -> bool {
        self.wall.is_some()
    }

    pub fn wall_interval(&self) -> Option<u64> {
        self.wall.or(self.interval).map(|interval| if interval == 0 { DEFAULT_WALL_INTERVAL } else { interval })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_span_of_time_is_a_period() {
        let spans = ["20 ms", "1s", "500 us", "0 ms", "everyChunk", "300/s", "20", "99999999999999 s"];
        let periods = [Some(20_000_000), Some(1_000_000_000), Some(500_000), None, None, None, None, None];
        assert_eq!(spans.map(nanoseconds), periods);
    }
}

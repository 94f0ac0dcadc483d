//! What the runner's numbers, and a collector's of a launch, say of a run and of the machine.

use crate::stored_runs::{StoredMeasure, StoredRun};
use tracehost_model::{Measure, Unit};
use tracehost_target::Measured;

/// A thread that is preempted gets a CPU back within about this many nanoseconds.
const LONGEST_PREEMPTION: u64 = 10_000_000;
/// Where others use less of the CPUs than this, they do not queue for them.
const SATURATION: f64 = 0.5;

/// Each measure that collectors are offered, with the runner's keys that add up to it.
const USAGE: [(&str, Unit, &[&str]); 8] = [
    ("task-clock", Unit::Nanoseconds, &["user", "system"]),
    ("page-faults", Unit::Count, &["minor-faults", "major-faults"]),
    ("major-faults", Unit::Count, &["major-faults"]),
    ("context-switches", Unit::Count, &["sleeps", "preemptions"]),
    ("read-bytes", Unit::Bytes, &["read-bytes"]),
    ("written-bytes", Unit::Bytes, &["written-bytes"]),
    ("disk-read-bytes", Unit::Bytes, &["disk-read-bytes"]),
    ("disk-written-bytes", Unit::Bytes, &["disk-written-bytes"]),
];

/// None if any key is missing.
fn sum(measured: &Measured, keys: &[&str]) -> Option<u64> {
    keys.iter().try_fold(0, |sum: u64, key| Some(sum.saturating_add(*measured.get(*key)?)))
}

pub(super) fn usage(measured: &Measured) -> Vec<Measure> {
    let measure = |(name, unit, keys): (&str, Unit, &[&str])| {
        Some(Measure { name: name.into(), unit, value: sum(measured, keys)? as f64, coverage: 1.0 })
    };
    USAGE.into_iter().filter_map(measure).collect()
}

/// The kernel says how long only the first thread waited for a CPU. That of the others is judged by the competition.
fn asleep(measured: &Measured) -> Option<u64> {
    let get = |key: &str| measured.get(key).copied().unwrap_or(0);
    let cpu = sum(measured, &["user", "system"])?;
    let competed = cpu.saturating_mul(get("runnable")).min(get("preemptions").saturating_mul(LONGEST_PREEMPTION));
    Some(measured.get("wall")?.saturating_sub(cpu).saturating_sub(competed.max(get("delay"))))
}

/// The run whose first process was `pid`.
pub(super) fn command_run(pid: u32, measured: &Measured, measures: Vec<Measure>) -> StoredRun {
    let get = |key: &str| measured.get(key).copied();
    let clock = |name: &str| Some((name.to_string(), get(name)?));
    StoredRun {
        baseline: false,
        pids: vec![[pid as i32, get("last-pid").unwrap_or(pid.into()) as i32]],
        started: ["monotonic", "boottime"].into_iter().filter_map(clock).collect(),
        wall_ns: get("wall"),
        user_ns: get("user"),
        system_ns: get("system"),
        asleep_ns: asleep(measured),
        max_rss_bytes: get("rss"),
        exit_status: get("status").map(|status| status as i32),
        measures: measures.into_iter().map(StoredMeasure::new).collect(),
    }
}

/// A launch that succeeded, of which only its collectors know anything.
pub(super) fn launch(pids: &[u32], mut measures: Vec<Measure>) -> StoredRun {
    let mut take =
        |name: &str| measures.extract_if(.., |measure| measure.name == name).next().map(|it| it.value as u64);
    StoredRun {
        pids: pids.iter().map(|pid| [*pid as i32; 2]).collect(),
        wall_ns: take("wall"),
        user_ns: take("user"),
        system_ns: take("system"),
        max_rss_bytes: take("rss"),
        exit_status: Some(0),
        measures: measures.into_iter().map(StoredMeasure::new).collect(),
        ..StoredRun::default()
    }
}

/// How busy the machine was with other things than the runs.
#[derive(Default)]
pub(super) struct Load {
    /// The CPU time that there was during the runs, and what others took of it.
    capacity: f64,
    taken: f64,
    /// The sum, over the runs, of the other threads that wanted each CPU.
    queued: f64,
    runs: f64,
}

impl Load {
    pub fn add(&mut self, measured: &Measured) -> Option<()> {
        let get = |keys: &[&str]| sum(measured, keys).map(|value| value as f64);
        let cpus = get(&["cpus"])?.max(1.0);
        self.taken += get(&["busy"])? - get(&["user", "system"])?;
        self.capacity += get(&["wall"])? * cpus;
        self.queued += get(&["runnable"]).unwrap_or(0.0) / cpus;
        self.runs += 1.0;
        Some(())
    }

    /// How many other threads wanted each CPU, on average.
    pub fn per_cpu(&self) -> Option<f64> {
        let share = (self.taken / self.capacity).clamp(0.0, 1.0);
        (self.capacity > 0.0).then(|| if share < SATURATION { share } else { share.max(self.queued / self.runs) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    /// A run of a second, with 200 ms of CPU time, on two CPUs.
    fn run(more: &[(&str, u64)]) -> Measured {
        let usual = [("wall", 1000 * MS), ("user", 150 * MS), ("system", 50 * MS), ("cpus", 2)];
        usual.iter().chain(more).map(|(key, value)| (key.to_string(), *value)).collect()
    }

    #[test]
    fn waiting_for_a_cpu_is_not_sleeping() {
        for (more, expected) in [
            (&[][..], 800),
            (&[("delay", 790 * MS)], 10),
            (&[("runnable", 8), ("preemptions", 90)], 0),
            (&[("runnable", 40), ("preemptions", 2)], 780),
        ] {
            assert_eq!(asleep(&run(more)), Some(expected * MS), "{more:?}");
        }
    }

    #[test]
    fn the_load_is_others_share_of_the_cpus_until_they_queue_for_them() {
        for (busy, runnable, expected) in [(190, 1, 0.0), (600, 2, 0.2), (2000, 6, 3.0)] {
            let mut load = Load::default();
            load.add(&run(&[("busy", busy * MS), ("runnable", runnable)]));
            assert_eq!(load.per_cpu(), Some(expected));
        }
        assert_eq!(Load::default().per_cpu(), None);
    }
}

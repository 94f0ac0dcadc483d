//! The runs of a recorded command, and which of them a process was part of.

use crate::{Time, Unit};

/// The name of the process that starts the user's command, and of each run until its `exec`. It is in no total.
pub const LAUNCHER: &str = "tracehost-run";

/// An amount that was counted, and not sampled.
#[derive(Debug, Clone, PartialEq)]
pub struct Measure {
    /// Such as `instructions:u`.
    pub name: String,
    /// That of its value.
    pub unit: Unit,
    /// How much.
    pub value: f64,
    /// The share of the time for which it was counted. Under 1, the value has been scaled up to the whole.
    pub coverage: f64,
}

/// The process ids from one to another. The kernel gives them out in order, and then starts again.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct PidRange {
    /// The first.
    pub first: i32,
    /// The last.
    pub last: i32,
}

impl PidRange {
    fn contains(self, pid: i32) -> bool {
        let Self { first, last } = self;
        if first <= last { (first..=last).contains(&pid) } else { pid >= first || (0..=last).contains(&pid) }
    }
}

/// One run of a command, or one launch of an app. Times are nanoseconds. What was not measured is none.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct CommandRun {
    /// Whether it is of the command that `--baseline` gave.
    pub is_baseline: bool,
    /// The ids that its processes had.
    pub pids: Vec<PidRange>,
    /// When it began.
    pub start: Option<Time>,
    /// How long it took.
    pub wall: Option<u64>,
    /// Its CPU time in user space, with that of the children that it waited for.
    pub user: Option<u64>,
    /// The same in the kernel.
    pub system: Option<u64>,
    /// The peak of its largest process, in bytes.
    pub max_rss: Option<u64>,
    /// How much of the wall time neither work nor waiting for a CPU explains.
    pub asleep: Option<u64>,
    /// Its exit status, or 128 plus the signal that ended it.
    pub exit_status: Option<i32>,
    /// What collectors counted.
    pub measures: Vec<Measure>,
}

/// The position of the run that a process was part of. Where its id was used again, the time at which it was first
/// seen decides.
pub(crate) fn run_of(runs: &[CommandRun], pid: i32, seen: Time) -> Option<usize> {
    let has_pid = |index: &usize| runs[*index].pids.iter().any(|range| range.contains(pid));
    let mut candidates = (0..runs.len()).filter(has_pid);
    let first = candidates.next()?;
    // A run's process is made a little before it begins, so that is no earlier than the end of the run before.
    let could_be_born = |index: &usize| {
        let before = &runs[index - 1];
        before.start.zip(before.wall).is_some_and(|(start, wall)| start.after(wall) <= seen)
    };
    Some(candidates.take_while(could_be_born).last().unwrap_or(first))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_belongs_to_the_run_that_had_its_id_at_its_time() {
        let run = |(first, last, start)| CommandRun {
            pids: vec![PidRange { first, last }],
            start: Some(Time::from_nanos(start)),
            wall: Some(90),
            ..CommandRun::default()
        };
        let runs = [(300, 400, 100), (32700, 20, 200), (25, 350, 300)].map(run);
        let cases = [(9, 250), (32750, 250), (22, 295), (310, 150), (310, 295), (360, 350), (500, 150)];
        let found = cases.map(|(pid, time)| run_of(&runs, pid, Time::from_nanos(time)));
        assert_eq!(found, [Some(1), Some(1), None, Some(0), Some(2), Some(0), None]);
    }
}

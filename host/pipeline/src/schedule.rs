//! How often the command and its baseline are run, and in what order.

use crate::Command;
use std::{
    hash::{BuildHasher, RandomState},
    time::Duration,
};

/// A `--baseline` with no `--repeat` ends after this many pairs of runs, whatever its judges say.
const MAX_PAIRS: u32 = 300;
/// It also ends after this long, once it has that many. `--duration` replaces both.
const TIME_LIMIT: Duration = Duration::from_secs(120);
const MIN_PAIRS_AT_TIME_LIMIT: u32 = 15;
/// How many it has where no exporter is a judge.
const PAIRS_WITHOUT_JUDGE: u32 = 20;

/// Which of the two commands a run is of. The number is the runner's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    Command = 0,
    Baseline = 1,
}

/// The runs of one round. A pair is in random order, so that no rhythm of the machine falls on one side.
pub(crate) fn round(command: &Command) -> &'static [Side] {
    if command.baseline.is_empty() {
        &[Side::Command]
    } else if RandomState::new().hash_one(0).is_multiple_of(2) {
        &[Side::Baseline, Side::Command]
    } else {
        &[Side::Command, Side::Baseline]
    }
}

/// When no more rounds begin.
pub(crate) struct Limit {
    rounds: u32,
    /// A time, and the rounds that are made however long they take.
    time: Option<(Duration, u32)>,
}

impl Limit {
    pub fn new(command: &Command, duration: Option<Duration>, has_judge: bool) -> Self {
        if !command.is_open_ended() {
            return Self { rounds: command.repeat.unwrap_or(1), time: None };
        }
        match duration {
            Some(duration) => Self { rounds: Command::MAX_REPEATS, time: Some((duration, 1)) },
            None => Self {
                rounds: if has_judge { MAX_PAIRS } else { PAIRS_WITHOUT_JUDGE },
                time: Some((TIME_LIMIT, MIN_PAIRS_AT_TIME_LIMIT)),
            },
        }
    }

    pub fn is_reached(&self, rounds: u32, elapsed: Duration) -> bool {
        rounds >= self.rounds || self.time.is_some_and(|(limit, least)| elapsed >= limit && rounds >= least)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_baseline(repeat: Option<u32>) -> Command {
        Command { baseline: vec!["old".into()], repeat, ..Command::default() }
    }

    #[test]
    fn each_order_of_a_pair_is_as_likely_as_the_other() {
        let first_sides = std::iter::repeat_with(|| round(&with_baseline(None))[0]).take(10_000);
        let baseline_first = first_sides.filter(|side| *side == Side::Baseline).count();
        assert!((4600..5400).contains(&baseline_first), "{baseline_first}");
    }

    #[test]
    fn only_a_baseline_without_a_count_has_a_time_limit() {
        let rounds = |command: &Command, duration: Option<u64>, seconds_a_round: u64| {
            let limit = Limit::new(command, duration.map(Duration::from_secs), true);
            (1..).find(|rounds| limit.is_reached(*rounds, Duration::from_secs(seconds_a_round) * *rounds))
        };
        assert_eq!(rounds(&Command::default(), None, 1), Some(1));
        assert_eq!(rounds(&with_baseline(Some(400)), Some(5), 60), Some(400));
        assert_eq!([0, 2, 60].map(|seconds| rounds(&with_baseline(None), None, seconds)), [300, 60, 15].map(Some));
        assert_eq!([1, 60].map(|seconds| rounds(&with_baseline(None), Some(500), seconds)), [500, 9].map(Some));
    }
}

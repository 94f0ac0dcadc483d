//! Why a stack did not reach a root, and what would help.

use super::scan::Scan;
use tracehost_model::Source;

/// Above this percentage of truncated stacks, the user is warned.
const WARNING_PERCENT: u64 = 1;

/// As a chain's last entry, it marks the chain as truncated. tracehost's own recordings hold these numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Cut {
    /// It went on beyond the copy of the stack.
    BeyondCopy = 1,
    /// Nothing says how to leave its last frame.
    NoCaller = 2,
    MissingBinary = 3,
    /// Its frame pointers end before a root.
    FramePointers = 4,
    /// It has as many frames as the kernel records.
    KernelLimit = 5,
    /// It has more frames than tracehost keeps.
    TooDeep = 6,
    /// Its user part was deferred, and never came.
    NeverJoined = 7,
}

const CUTS: [Cut; 7] = [
    Cut::BeyondCopy,
    Cut::NoCaller,
    Cut::MissingBinary,
    Cut::FramePointers,
    Cut::KernelLimit,
    Cut::TooDeep,
    Cut::NeverJoined,
];

impl Cut {
    /// What a chain's last entry marks it as.
    #[inline]
    pub fn of(callers: &[u64]) -> Option<Self> {
        CUTS.get(usize::try_from(callers.last()?.wrapping_sub(1)).ok()?).copied()
    }
}

/// How a recording was made, as far as advice depends on it.
#[derive(Clone, Copy, Default)]
struct Recorder {
    is_agent: bool,
    was_denied_memory: bool,
    /// Whether the chains were finished when the recording ended, so that a binary found later changes nothing.
    are_chains_final: bool,
}

/// The cause, and the remedy if there is one that is not in use already.
fn explain(cut: Cut, recorder: Recorder) -> &'static str {
    match cut {
        Cut::BeyondCopy if recorder.was_denied_memory => {
            "they are deep, and the kernel did not let the recorder read the rest from the process; \
             record as root, or run `sudo sysctl kernel.yama.ptrace_scope=0`"
        }
        Cut::BeyondCopy if recorder.is_agent => {
            "they are deep, and their outer frames change too briefly or too often to be sure of"
        }
        Cut::BeyondCopy => "they are deeper than was copied; tracehost's own recorder (--tool builtin) reads the rest",
        Cut::NoCaller => "they end in code whose callers cannot be found",
        Cut::MissingBinary if recorder.are_chains_final => {
            "they end in binaries that were not found when the recording ended"
        }
        Cut::MissingBinary => {
            "they end in binaries that were not found; give a folder that holds them with --symfs DIR"
        }
        Cut::FramePointers => "they end in code that keeps no frame pointer; record with --call-graph dwarf",
        Cut::KernelLimit => "they are deeper than kernel.perf_event_max_stack; raise that, or use --call-graph dwarf",
        Cut::TooDeep => "they have more frames than tracehost keeps",
        Cut::NeverJoined => "their user parts are missing",
    }
}

/// How the chains of some samples ended.
#[derive(Default, Clone, Copy)]
pub(super) struct Endings {
    all: u64,
    /// By reason.
    cut: [u64; CUTS.len()],
}

impl Endings {
    #[inline]
    pub fn count(&mut self, callers: &[u64]) {
        self.all += 1;
        if let Some(cut) = Cut::of(callers) {
            self.cut[cut as usize - 1] += 1;
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.all += other.all;
        for (sum, count) in self.cut.iter_mut().zip(other.cut) {
            *sum += count;
        }
    }

    pub fn report(mut self, scan: &Scan, source: &mut Source) {
        let never_joined = std::mem::take(&mut self.cut[Cut::NeverJoined as usize - 1]);
        source.count_dropped("deferred user stacks that never came", never_joined);
        let cut: u64 = self.cut.iter().sum();
        source.count_dropped("outer ends of stacks, which start at [truncated]", cut);
        let Some((_, commonest)) = self.cut.iter().zip(CUTS).max_by_key(|(count, _)| **count) else { return };
        if cut * 100 > self.all * WARNING_PERCENT {
            let recorder = Recorder {
                is_agent: scan.features.is_agent(),
                was_denied_memory: scan.facts.was_denied_memory,
                are_chains_final: scan.facts.are_chains_checked,
            };
            // simpleperf unwinds as it records, and does not say why it stopped.
            let is_explained = !(scan.features.is_simpleperf && scan.features.has_copied_stacks());
            let reason = explain(if is_explained { commonest } else { Cut::NoCaller }, recorder);
            let share = 100.0 * cut as f64 / self.all as f64;
            source.warnings.push(format!("{share:.1}% of the stacks are cut, and start at [truncated]: {reason}"));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn advice_never_names_what_is_in_use() {
        let agent = Recorder { is_agent: true, are_chains_final: true, ..Recorder::default() };
        for cut in [Cut::BeyondCopy, Cut::NoCaller, Cut::MissingBinary] {
            assert!(!explain(cut, agent).contains("--"), "{cut:?}");
        }
        assert!(explain(Cut::BeyondCopy, Recorder::default()).contains("--tool builtin"));
        assert!(explain(Cut::BeyondCopy, Recorder { was_denied_memory: true, ..agent }).contains("ptrace_scope"));
        assert!(!explain(Cut::FramePointers, agent).contains("fp"));
    }
}

//! Why a stack did not reach a root, and what would help.

use super::scan::Scan;
use tracehost_model::{Finding, FindingKind, Source};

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

/// Where such a stack ends.
fn place(cut: Cut) -> &'static str {
    match cut {
        Cut::BeyondCopy => "at the end of the stack copy",
        Cut::NoCaller => "in code whose callers cannot be found",
        Cut::MissingBinary => "in binaries that were not found",
        Cut::FramePointers => "in code without frame pointers",
        Cut::KernelLimit => "at the kernel's limit of frames",
        Cut::TooDeep => "at tracehost's limit of frames",
        Cut::NeverJoined => "where a deferred user stack is missing",
    }
}

/// None: nothing helps that is not in use already.
fn remedy(cut: Cut, recorder: Recorder) -> Option<&'static str> {
    match cut {
        Cut::BeyondCopy if recorder.was_denied_memory => {
            Some("record as root, or run `sudo sysctl kernel.yama.ptrace_scope=0`")
        }
        Cut::BeyondCopy if !recorder.is_agent => Some("`tracehost run perf --tool builtin` records deeper ones"),
        Cut::MissingBinary if !recorder.are_chains_final => Some("give a folder that holds them as --symfs DIR"),
        Cut::FramePointers => Some("record with --call-graph dwarf"),
        Cut::KernelLimit => Some("raise kernel.perf_event_max_stack, or record with --call-graph dwarf"),
        _ => None,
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

    pub fn report(self, scan: &Scan, source: &mut Source) {
        let cut: u64 = self.cut.iter().sum();
        let Some((1.., commonest)) = self.cut.into_iter().zip(CUTS).max_by_key(|(count, _)| *count) else { return };
        let recorder = Recorder {
            is_agent: scan.features.is_agent(),
            was_denied_memory: scan.facts.was_denied_memory,
            are_chains_final: scan.facts.are_chains_checked,
        };
        // simpleperf unwinds as it records, and does not say why it stopped.
        let is_explained = !(scan.features.is_simpleperf && scan.features.has_copied_stacks());
        let reason = if is_explained { commonest } else { Cut::NoCaller };
        let finding =
            Finding::new(FindingKind::TruncatedStacks, place(reason)).with_count(cut).with_share(cut, self.all);
        source.add(Finding { remedy: remedy(reason, recorder).map(String::from), ..finding });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn advice_never_names_what_is_in_use() {
        let agent = Recorder { is_agent: true, are_chains_final: true, ..Recorder::default() };
        for cut in [Cut::BeyondCopy, Cut::NoCaller, Cut::MissingBinary] {
            assert_eq!(remedy(cut, agent), None, "{cut:?}");
        }
        assert!(remedy(Cut::BeyondCopy, Recorder::default()).unwrap().contains("--tool builtin"));
        assert!(
            remedy(Cut::BeyondCopy, Recorder { was_denied_memory: true, ..agent }).unwrap().contains("ptrace_scope")
        );
        assert!(!remedy(Cut::FramePointers, agent).unwrap().contains("fp"));
    }
}

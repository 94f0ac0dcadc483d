//! Why a stack did not reach a root.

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

/// How the chains of some samples ended.
#[derive(Default, Clone, Copy)]
pub(super) struct Endings {
    /// By reason.
    cut: [u64; CUTS.len()],
}

impl Endings {
    #[inline]
    pub fn count(&mut self, callers: &[u64]) {
        if let Some(cut) = Cut::of(callers) {
            self.cut[cut as usize - 1] += 1;
        }
    }

    pub fn add(&mut self, other: &Self) {
        for (sum, count) in self.cut.iter_mut().zip(other.cut) {
            *sum += count;
        }
    }

    pub fn cut_count(&self) -> u64 {
        self.cut.iter().sum()
    }

    /// None if no chain is cut.
    pub fn commonest_cut(&self) -> Option<Cut> {
        let (count, cut) = self.cut.into_iter().zip(CUTS).max_by_key(|(count, _)| *count)?;
        (count > 0).then_some(cut)
    }
}

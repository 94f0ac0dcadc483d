//! Which moment is a run's peak.
//!
//! While a stack's blocks come and go, the highest estimate of what it holds is the one to which chance added most. So
//! a moment is a new peak only if the heap has grown by more than the sampling of replaced blocks explains. With no
//! sampling, or where no stack has replaced a block, any growth does.

use super::{groups::Live, rows::Origin};
use foldhash::HashMap;
use tracehost_model::StackId;

/// In standard errors. A long run has millions of moments.
const SIGNIFICANCE: f64 = 5.0;

/// How some groups differ from what they were at the peak.
#[derive(Default, Clone, Copy)]
pub(super) struct Turnover {
    freed: f64,
    added: f64,
    /// That of the added bytes.
    variance: f64,
}

impl Turnover {
    pub fn of(at_peak: Live, live: Live, dispersion: u64) -> Self {
        let added = live.bytes.saturating_sub(at_peak.bytes) as f64;
        Self { freed: at_peak.bytes.saturating_sub(live.bytes) as f64, added, variance: added * dispersion as f64 }
    }

    /// A part of it goes from `old` to `new`.
    fn change(&mut self, old: Self, new: Self) {
        self.freed += new.freed - old.freed;
        self.added += new.added - old.added;
        self.variance += new.variance - old.variance;
    }

    /// Rounding may leave some variance, of either sign, where no bytes are left.
    fn dispersion(self) -> f64 {
        self.variance.max(0.0) / self.added.max(1.0)
    }

    /// The part in which added bytes stand for freed ones.
    fn replaced(self) -> Self {
        let bytes = self.freed.min(self.added).max(0.0);
        Self { freed: bytes, added: bytes, variance: bytes * self.dispersion() }
    }

    /// How far chance may raise the replaced bytes. The second term is for a count of few samples.
    fn noise(self) -> f64 {
        let Self { freed, variance, .. } = self.replaced();
        SIGNIFICANCE * variance.sqrt() + SIGNIFICANCE * SIGNIFICANCE / 4.0 * self.dispersion().min(freed)
    }
}

/// The highest point of the processes of one run.
#[derive(Default)]
pub(super) struct Peak {
    pub live_bytes: u128,
    highest_bytes: u128,
    turnover: Turnover,
    by_stack: HashMap<StackId, Turnover>,
    /// The sum of what each stack has replaced.
    replaced: Turnover,
    /// The bytes that came and went within the present tick, whose highest point is itself one of many moments.
    pub passing_bytes: u64,
    /// How many bytes it may be off for having been chosen among estimates.
    doubt: f64,
    /// Changes with each new peak.
    pub number: u64,
    /// What the groups that have since gone held there.
    pub gone: Vec<(Origin, Live)>,
}

impl Peak {
    /// A group of this stack has changed.
    pub fn change(&mut self, stack: StackId, old: Turnover, new: Turnover) {
        self.turnover.change(old, new);
        let of_stack = self.by_stack.entry(stack).or_default();
        let replaced = of_stack.replaced();
        of_stack.change(old, new);
        self.replaced.change(replaced, of_stack.replaced());
    }

    /// The groups are as they were at one moment, which may be a new peak.
    pub fn check(&mut self) {
        self.rise_if_above(self.replaced.noise());
    }

    /// The same as a process ends. That is no moment among many, and what leaks must not exceed the peak.
    pub fn check_end(&mut self) {
        self.rise_if_above(0.0);
    }

    fn rise_if_above(&mut self, noise: f64) {
        let passing = std::mem::take(&mut self.passing_bytes) as f64;
        let growth = self.live_bytes.saturating_sub(self.highest_bytes) as f64;
        if growth <= noise {
            self.doubt = self.doubt.max(growth);
            return;
        }
        self.turnover.freed += passing;
        self.doubt = self.turnover.noise().max(self.doubt - growth);
        self.highest_bytes = self.live_bytes;
        self.turnover = Turnover::default();
        self.replaced = Turnover::default();
        self.by_stack.clear();
        self.number += 1;
        self.gone.clear();
    }

    /// What to add to its variance, so that two standard errors cover the doubt.
    pub fn added_variance(&self) -> f64 {
        (self.doubt / 2.0).powi(2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tracehost_model::Id;

    /// Stack 1 has an exact peak of a megabyte, of which `freed` goes. Then a stack adds sampled bytes.
    fn after(freed: u64, stack: usize, added: u64, dispersion: u64) -> Peak {
        let live = |bytes| Live { samples: 1, bytes };
        let mut peak = Peak { live_bytes: 1_000_000, ..Peak::default() };
        peak.check();
        peak.change(StackId::at(1), Turnover::default(), Turnover::of(live(freed), live(0), 0));
        peak.change(StackId::at(stack), Turnover::default(), Turnover::of(live(0), live(added), dispersion));
        peak.live_bytes = (1_000_000 - freed + added).into();
        peak.check();
        peak
    }

    #[test]
    fn growth_is_a_new_peak_unless_the_sampling_of_replaced_blocks_explains_it() {
        for (peak, highest, doubt) in [
            (after(1_000_000, 1, 1_000_001, 0), 1_000_001, 0.0),
            (after(0, 1, 10_000, 10_000), 1_010_000, 0.0),
            (after(1_000_000, 1, 900_000, 10_000), 1_000_000, 0.0),
            (after(1_000_000, 1, 1_400_000, 10_000), 1_000_000, 400_000.0),
            (after(1_000_000, 2, 1_400_000, 10_000), 1_400_000, 562_500.0),
            (after(1_000_000, 1, 2_000_000, 10_000), 2_000_000, 562_500.0),
        ] {
            assert_eq!((peak.highest_bytes, peak.doubt), (highest, doubt));
        }
    }

    #[test]
    fn what_rounding_leaves_is_no_noise() {
        for variance in [-1e-6, 1e-6] {
            assert_eq!(Turnover { freed: 1000.0, added: 0.0, variance }.replaced().noise(), 0.0);
        }
    }

    #[test]
    fn what_is_live_at_the_end_is_never_above_the_peak() {
        let mut peak = after(1_000_000, 1, 1_400_000, 10_000);
        peak.check_end();
        assert_eq!(peak.highest_bytes, 1_400_000);
    }
}

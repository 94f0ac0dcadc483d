//! Which moment is a run's peak.
//!
//! While a heap stays level and its blocks come and go, its highest estimate is the one to which chance added most. So
//! a moment is a new peak only if what has been allocated since the last one exceeds what has been freed by more than
//! sampling explains. With no sampling, or nothing freed, any growth does.

use super::{groups::Live, rows::Origin};

/// In standard errors. A long run has millions of moments.
const SIGNIFICANCE: f64 = 5.0;

/// How some groups differ from what they were at the peak.
#[derive(Default, Clone, Copy)]
struct Turnover {
    freed: f64,
    added: f64,
    /// That of the added bytes.
    variance: f64,
}

impl Turnover {
    fn of(at_peak: Live, live: Live, dispersion: u64) -> Self {
        let added = live.bytes.saturating_sub(at_peak.bytes) as f64;
        Self { freed: at_peak.bytes.saturating_sub(live.bytes) as f64, added, variance: added * dispersion as f64 }
    }

    /// How far the added bytes may exceed the freed ones by chance. The second term is for a count of few samples.
    fn noise(&self) -> f64 {
        let dispersion = (self.variance / self.added).max(0.0);
        let freed = self.freed.max(0.0);
        SIGNIFICANCE * (dispersion * freed).sqrt() + SIGNIFICANCE * SIGNIFICANCE / 4.0 * dispersion.min(freed)
    }
}

/// The highest point of the processes of one run.
#[derive(Default)]
pub(super) struct Peak {
    live_bytes: u128,
    highest_bytes: u128,
    turnover: Turnover,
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
    /// A group that held `at_peak` goes from `old` to `new`.
    pub fn change(&mut self, at_peak: Live, old: Live, new: Live, dispersion: u64) {
        self.live_bytes = self.live_bytes - u128::from(old.bytes) + u128::from(new.bytes);
        let before = Turnover::of(at_peak, old, dispersion);
        let after = Turnover::of(at_peak, new, dispersion);
        self.turnover.freed += after.freed - before.freed;
        self.turnover.added += after.added - before.added;
        self.turnover.variance += after.variance - before.variance;
    }

    /// The groups are as they were at one moment, which may be a new peak.
    pub fn check(&mut self) {
        let passing = std::mem::take(&mut self.passing_bytes) as f64;
        let Some(growth @ 1..) = self.live_bytes.checked_sub(self.highest_bytes) else { return };
        let growth = growth as f64;
        if growth <= self.turnover.noise() {
            self.doubt = self.doubt.max(growth);
            return;
        }
        self.turnover.freed = self.turnover.added.min(self.turnover.freed + passing);
        self.doubt = self.turnover.noise().max(self.doubt - growth);
        self.highest_bytes = self.live_bytes;
        self.turnover = Turnover::default();
        self.number += 1;
        self.gone.clear();
    }

    /// What to add to each of its samples' dispersions, so that two standard errors cover the doubt.
    pub fn added_dispersion(&self) -> u64 {
        ((self.doubt / 2.0).powi(2) / self.highest_bytes as f64) as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// After an exact peak of a megabyte, `freed` of it goes and `added` comes. Gives the peak and its added error.
    fn after(freed: u64, added: u64, dispersion: u64) -> (u128, u64) {
        let live = |bytes| Live { samples: 1, bytes };
        let mut peak = Peak::default();
        peak.change(live(0), live(0), live(1_000_000), 0);
        peak.check();
        peak.change(live(1_000_000), live(1_000_000), live(1_000_000 - freed), 0);
        peak.change(live(0), live(0), live(added), dispersion);
        peak.check();
        (peak.highest_bytes, 2 * (peak.added_dispersion() * peak.highest_bytes as u64).isqrt())
    }

    #[test]
    fn growth_is_a_new_peak_unless_sampling_explains_it() {
        assert_eq!(after(1_000_000, 1_000_001, 0), (1_000_001, 0));
        assert_eq!(after(0, 10_000, 10_000), (1_010_000, 0));
        assert_eq!(after(1_000_000, 900_000, 10_000), (1_000_000, 0));
        assert_eq!(after(1_000_000, 1_400_000, 10_000), (1_000_000, 400_000));
        assert_eq!(after(1_000_000, 2_000_000, 10_000).0, 2_000_000);
    }
}

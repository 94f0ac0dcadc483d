//! How the whole, or one function, changed.

use crate::noise::{Cost, Subject, noise, share_changed};
use serde::{Deserialize, Serialize};

/// What one side has of a function, or in all.
#[derive(Clone, Default, Deserialize)]
pub struct Sum {
    /// How many samples.
    pub samples: u64,
    /// Their period.
    pub period: f64,
    /// The same without signs, of which shares are taken.
    pub magnitude: f64,
    /// The period in each run. It may be empty if there is none in any.
    pub runs: Vec<f64>,
}

impl Sum {
    /// A period as a percentage of this.
    fn percent(&self, period: f64) -> f64 {
        if self.magnitude == 0.0 { 0.0 } else { 100.0 * period / self.magnitude }
    }
}

/// Each pair is before and after.
#[derive(Serialize)]
pub struct Difference {
    /// In percent of each side's whole.
    pub shares: [f64; 2],
    /// Whether those differ by more than chance.
    pub share_is_significant: bool,
    /// In one run.
    pub costs: [Cost; 2],
    /// A difference in cost up to this is noise.
    pub noise: f64,
}

impl Difference {
    /// Of two parts of `totals`. Exact events hold every occurrence, and so have no sampling error.
    pub fn new(sums: &[Sum; 2], totals: &[Sum; 2], subject: Subject, is_exact: bool) -> Self {
        let costs = sums.each_ref().map(|sum| {
            let runs = if sum.runs.is_empty() { &[0.0] } else { &sum.runs[..] };
            Cost::of(runs, (!is_exact).then_some(sum.samples), subject)
        });
        let shares = [0, 1].map(|side| totals[side].percent(sums[side].period));
        let samples = |sums: &[Sum; 2]| sums.each_ref().map(|sum| sum.samples);
        let changes_sign = shares[0] * shares[1] < 0.0;
        let share_is_significant = if is_exact {
            shares[0] != shares[1]
        } else {
            changes_sign || share_changed(samples(sums), samples(totals))
        };
        Self { shares, share_is_significant, noise: noise(costs, subject), costs }
    }

    /// By how many points its share grew.
    pub fn points(&self) -> f64 {
        self.shares[1] - self.shares[0]
    }

    /// By how much its cost in a run grew.
    pub fn growth(&self) -> f64 {
        self.costs[1].mean - self.costs[0].mean
    }

    /// The same in percent. None if it had no cost before.
    pub fn growth_percent(&self) -> Option<f64> {
        (self.costs[0].mean != 0.0).then(|| 100.0 * self.growth() / self.costs[0].mean.abs())
    }

    /// Whether that is more than noise.
    pub fn cost_is_significant(&self) -> bool {
        self.growth().abs() > self.noise
    }

    /// Whether its cost grew by more than `limit` percent, and beyond noise.
    pub fn is_slower(&self, limit: f64) -> bool {
        self.growth() > self.noise && self.growth_percent().is_none_or(|growth| growth > limit)
    }
}

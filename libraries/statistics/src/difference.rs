//! How the whole, or one function, changed.

use crate::noise::{Cost, SHARE_ERRORS, Subject, equal_samples, noise, share_changed};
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
    /// The variance of the period, where the recording gives that. Otherwise the number of samples tells it.
    #[serde(default)]
    pub variance: Option<f64>,
    /// The period in each run. It may be empty if there is none in any.
    pub runs: Vec<f64>,
}

impl Sum {
    /// How many samples of equal weight would be as certain.
    fn equal_samples(&self) -> u64 {
        self.variance.map_or(self.samples, |variance| equal_samples(self.period, variance))
    }

    /// That of the share which a part has of this. None unless this has a variance.
    fn variance_of_share(&self, part: &Self) -> Option<f64> {
        let share = part.period / self.magnitude;
        let own = part.variance.unwrap_or(0.0);
        let rest = self.variance? - own;
        Some((own * (1.0 - share).powi(2) + rest * share.powi(2)) / self.magnitude.powi(2))
    }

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
            Cost::of(runs, (!is_exact).then(|| sum.equal_samples()), subject)
        });
        let shares = [0, 1].map(|side| totals[side].percent(sums[side].period));
        let samples = |sums: &[Sum; 2]| sums.each_ref().map(|sum| sum.samples);
        let changes_sign = shares[0] * shares[1] < 0.0;
        let share_is_significant = if is_exact {
            shares[0] != shares[1]
        } else if let [Some(before), Some(after)] = [0, 1].map(|side| totals[side].variance_of_share(&sums[side])) {
            (shares[1] - shares[0]).abs() / 100.0 > SHARE_ERRORS * (before + after).sqrt()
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

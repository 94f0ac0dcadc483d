//! By how much a metric changed, with a confidence interval.
//!
//! There are two estimates. That of the typical run is the trimmed mean of logarithms, which a busy machine hardly
//! moves. That of the mean run sees what that would miss: a program that is slow only now and then.

use crate::values::{Centre, Values, mean, outliers};
use tracehost_statistics::{MAX_FREEDOM, student_quantile};

/// How sure an interval is.
pub const CONFIDENCE_PERCENT: f64 = 99.0;
/// With fewer runs than this, their spread says next to nothing.
pub const MIN_RUNS_FOR_NOISE: usize = 3;
/// The mean is a second chance to be wrong, so it gets only this part of the risk.
const RISK_OF_MEAN: f64 = 0.2;

/// How the runs of two sides came about.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Design {
    /// Each side was recorded by itself.
    Apart,
    /// In pairs, whose number was set beforehand.
    Paired,
    /// In pairs, until one of up to this many looks at them was enough. The looks share the risk.
    Sequential(usize),
}

/// A change in percent, and the range in which the true one lies. It is infinite if there was nothing before.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Interval {
    /// The estimate.
    pub percent: f64,
    /// The least that it may be.
    pub low: f64,
    /// The most.
    pub high: f64,
}

/// How one metric changed.
#[derive(Debug, Clone, Copy)]
pub struct Change {
    /// In the typical run.
    pub typical: Interval,
    /// In the mean run.
    pub mean: Interval,
    /// The smallest growth of the typical run that would have been told from noise, in percent.
    pub detectable: f64,
    /// What that would be if the runs showed the noise exactly. It falls with the root of their number.
    detectable_at_best: f64,
    runs: usize,
}

/// What differences are taken of.
#[derive(Clone, Copy)]
enum Scale {
    Logarithm,
    /// The values as parts of this.
    Linear(f64),
}

impl Scale {
    fn apply(self, values: &Values) -> Vec<f64> {
        let scaled = |value: &f64| match self {
            Self::Logarithm => value.ln(),
            Self::Linear(0.0) => *value,
            Self::Linear(whole) => value / whole,
        };
        values.each.iter().map(scaled).collect()
    }

    fn percent(self, difference: f64) -> f64 {
        match self {
            Self::Logarithm => 100.0 * difference.exp_m1(),
            Self::Linear(0.0) if difference != 0.0 => f64::INFINITY.copysign(difference),
            Self::Linear(_) => 100.0 * difference,
        }
    }

    fn interval(self, difference: Centre, risk: f64) -> Interval {
        let margin = difference.variance.sqrt() * student_quantile(difference.freedom, risk);
        let Centre { value, .. } = difference;
        Interval { percent: self.percent(value), low: self.percent(value - margin), high: self.percent(value + margin) }
    }
}

/// Raises a variance to what is known from elsewhere. Where that is all there is to go by, it is taken as certain.
fn at_least(centre: Centre, least: f64, runs: usize) -> Centre {
    let freedom = if runs < MIN_RUNS_FOR_NOISE { f64::INFINITY } else { centre.freedom };
    Centre { variance: centre.variance.max(least), freedom, ..centre }
}

/// The difference on a scale: that of pairs, or else by Welch's and Yuen's method.
fn difference(sides: [&Values; 2], scale: Scale, design: Design, cut: fn(usize) -> usize) -> Centre {
    let [before, after] = sides.map(|side| scale.apply(side));
    let least = |side: &Values, scaled: &[f64]| match scale {
        Scale::Logarithm => side.least_variance(),
        Scale::Linear(_) => side.least_variance() * mean(scaled).powi(2),
    };
    let least = [least(sides[0], &before), least(sides[1], &after)];
    if design != Design::Apart && before.len() == after.len() {
        let pairs: Vec<f64> = before.iter().zip(&after).map(|(before, after)| after - before).collect();
        return at_least(Centre::of(&pairs, cut(pairs.len())), least[0] + least[1], pairs.len());
    }
    let centre = |scaled: &[f64], least| at_least(Centre::of(scaled, cut(scaled.len())), least, scaled.len());
    let before = centre(&before, least[0]);
    let after = centre(&after, least[1]);
    let variance = before.variance + after.variance;
    let parts = before.variance.powi(2) / before.freedom + after.variance.powi(2) / after.freedom;
    Centre { value: after.value - before.value, variance, freedom: variance.powi(2) / parts }
}

impl Change {
    /// From one side to the other.
    pub fn between(sides: [&Values; 2], design: Design) -> Self {
        let looks = if let Design::Sequential(looks) = design { looks } else { 1 };
        let risk = (1.0 - CONFIDENCE_PERCENT / 100.0) / 2.0 / looks as f64;
        let linear = Scale::Linear(sides[0].mean().abs());
        let is_positive = sides.iter().flat_map(|side| &side.each).all(|value| *value > 0.0);
        let scale = if is_positive { Scale::Logarithm } else { linear };
        let typical = difference(sides, scale, design, outliers);
        let margin = |freedom| scale.percent(typical.variance.sqrt() * student_quantile(freedom, risk));
        Self {
            typical: scale.interval(typical, risk),
            mean: linear.interval(difference(sides, linear, design, |_| 0), risk * RISK_OF_MEAN),
            detectable: margin(typical.freedom),
            detectable_at_best: margin(MAX_FREEDOM),
            runs: sides[0].each.len().min(sides[1].each.len()),
        }
    }

    /// Allows for what may have added so many percent to the first side, and so many points to the second.
    pub fn allow_for(&mut self, first: f64, second: f64) {
        for interval in [&mut self.typical, &mut self.mean] {
            interval.low = (interval.low - second).max(interval.low.min(-100.0));
            if first > 0.0 {
                interval.high = (100.0 + interval.high) * (1.0 + first / 100.0) - 100.0;
            }
        }
        self.detectable += first.max(second);
    }

    /// How many runs of each side would tell the change of the mean run from none.
    pub fn runs_to_confirm_mean(&self) -> u64 {
        let ratio = (self.mean.percent - self.mean.low) / self.mean.percent;
        ((self.runs as f64 * ratio.powi(2)).ceil() as u64).max(self.runs as u64).saturating_add(4)
    }

    /// How many runs of each side would show a change of so many percent. None if no number would.
    pub fn runs_to_see(&self, percent: f64) -> Option<u64> {
        let ratio = (self.detectable_at_best / 100.0).ln_1p() / (percent / 100.0).ln_1p();
        // Student's t asks for a few more than the normal distribution does.
        let runs = (self.runs as f64 * ratio.powi(2)).ceil() + 4.0;
        runs.is_finite().then(|| (runs as u64).max(self.runs as u64 + 1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Noise;

    fn change(before: &[f64], after: &[f64], noise: Noise, design: Design) -> Change {
        let [before, after] = [before, after].map(|each| Values::new("count", each.into(), noise));
        Change::between([&before, &after], design)
    }

    #[track_caller]
    fn assert_near(interval: Interval, expected: [f64; 3]) {
        let found = [interval.low, interval.percent, interval.high];
        assert!(found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 0.01), "{found:?}");
    }

    /// The expected values are SciPy's: `ttest_ind(equal_var=False, trim=0.1)` and `ttest_rel`, on logarithms.
    #[test]
    fn the_intervals_are_those_of_yuens_test_and_of_the_paired_one() {
        let before = [100.0, 102.0, 99.0, 101.0, 98.0, 100.0, 250.0, 103.0, 97.0, 101.0];
        let after = [110.0, 113.0, 108.0, 112.0, 107.0, 111.0, 109.0, 115.0, 90.0, 112.0];
        assert_near(change(&before, &after, Noise::Timing, Design::Apart).typical, [6.061, 9.696, 13.455]);
        assert_near(change(&before[..6], &after[..6], Noise::Timing, Design::Paired).typical, [8.737, 10.155, 11.592]);
    }

    #[test]
    fn pairs_cancel_a_drift_that_hides_the_change_otherwise_and_early_looks_widen_the_interval() {
        let before = [100.0, 150.0, 210.0, 260.0, 180.0, 120.0];
        let after = [111.0, 164.0, 232.0, 285.0, 199.0, 132.0];
        let [apart, paired, sequential] = [Design::Apart, Design::Paired, Design::Sequential(12)]
            .map(|design| change(&before, &after, Noise::Timing, design).typical.low);
        assert!(apart < 0.0 && 8.0 < sequential && sequential < paired, "{apart} {sequential} {paired}");
    }

    #[test]
    fn a_single_value_is_as_uncertain_as_its_kind() {
        let low = |before, after, noise| change(&[before], &[after], noise, Design::Apart).typical.low;
        assert!((low(100.0, 101.0, Noise::Exact) - 1.0).abs() < 1e-9);
        assert!(low(100.0, 120.0, Noise::Timing) < 0.0 && low(100.0, 140.0, Noise::Timing) > 0.0);
        assert!(low(100.0, 120.0, Noise::Sampling(100)) < 0.0 && low(100.0, 120.0, Noise::Sampling(1000)) > 0.0);
        assert!(low(1e6, 1e8, Noise::Sampling(1)) > 0.0);
        let agreeing = |value| Values::new("bytes", vec![value; 5], Noise::RandomSampling(100));
        assert!(Change::between([&agreeing(100.0), &agreeing(100.0)], Design::Paired).typical.high > 10.0);
        assert_eq!([low(0.0, 5.0, Noise::Exact), low(0.0, 0.0, Noise::Exact)], [f64::INFINITY, 0.0]);
    }

    #[test]
    fn a_program_that_is_slow_now_and_then_shows_in_the_mean() {
        let after: Vec<f64> = (0..200).map(|run| if run % 7 == 0 { 900.0 } else { 100.0 }).collect();
        let change = change(&[100.0; 200], &after, Noise::Timing, Design::Paired);
        assert!(change.typical.high < 1.0 && change.mean.low > 50.0, "{change:?}");
    }
}

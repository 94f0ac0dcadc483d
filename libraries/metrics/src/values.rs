//! A metric's value in each run, and what one run's is like.

use crate::change::MIN_RUNS_FOR_NOISE;

/// How far two runs of one program are taken to differ in time, where there are too few to measure that.
const ASSUMED_SPREAD: f64 = 0.07;

/// What makes one value uncertain, beside the spread between runs.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Noise {
    /// Nothing: every occurrence was counted.
    Exact,
    /// It is a time, or a count of cycles, and so follows the machine's mood.
    Timing,
    /// It is a count that differs from run to run, such as that of page faults.
    Varying,
    /// It is an estimate from this many samples, in all runs together.
    Sampling(u64),
    /// The same, of samples that fall at random, and not at regular intervals.
    RandomSampling(u64),
}

/// One metric of one side.
#[derive(Debug, Clone, PartialEq)]
pub struct Values {
    /// `count`, `nanoseconds` or `bytes`.
    pub unit: String,
    /// One for each run, or one for all where they cannot be told apart. It is never empty.
    pub each: Vec<f64>,
    /// What makes each uncertain.
    pub noise: Noise,
    /// Whether any was scaled up from a part of the time.
    pub is_scaled: bool,
    /// By what part of their value two runs are taken to differ, where there are too few to measure that.
    assumed_spread: f64,
}

/// The middle of some numbers, and how well that is known.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Centre {
    pub value: f64,
    /// The variance of that value.
    pub variance: f64,
    pub freedom: f64,
}

impl Centre {
    /// The mean without the `cut` lowest and highest, with Tukey and McLaughlin's variance of that.
    pub fn of(numbers: &[f64], cut: usize) -> Self {
        let mut sorted = numbers.to_vec();
        sorted.sort_by(f64::total_cmp);
        let kept = &sorted[cut..sorted.len() - cut];
        let clamped = Vec::from_iter(sorted.iter().map(|number| number.max(kept[0]).min(kept[kept.len() - 1])));
        let clamped_mean = mean(&clamped);
        let squares: f64 = clamped.iter().map(|number| (number - clamped_mean).powi(2)).sum();
        let freedom = (kept.len() - 1) as f64;
        let variance = if kept.len() < 2 { 0.0 } else { squares / kept.len() as f64 / freedom };
        Self { value: mean(kept), variance, freedom }
    }
}

/// The arithmetic mean.
pub fn mean(numbers: &[f64]) -> f64 {
    numbers.iter().sum::<f64>() / numbers.len() as f64
}

/// How many of so many runs are set aside at each end: up to a fifth, and none of under ten.
pub(crate) fn outliers(count: usize) -> usize {
    count.saturating_sub(5) / 5
}

impl Values {
    /// From the value in each run.
    pub fn new(unit: &str, each: Vec<f64>, noise: Noise) -> Self {
        let assumed_spread = if noise == Noise::Timing { ASSUMED_SPREAD } else { 0.0 };
        Self { unit: unit.into(), each, noise, is_scaled: false, assumed_spread }
    }

    /// Takes two runs to differ by at least a part of their value, and by at least an amount.
    pub(crate) fn varying_by(mut self, part: f64, amount: f64) -> Self {
        self.assumed_spread = self.assumed_spread.max(part).max((amount / self.mean()).min(1.0));
        self
    }

    /// That of the average run.
    pub fn mean(&self) -> f64 {
        mean(&self.each)
    }

    /// That of the average run but the costliest.
    pub fn mean_without_worst(&self) -> f64 {
        let worst = self.each.iter().copied().fold(f64::MIN, f64::max);
        (self.each.iter().sum::<f64>() - worst) / (self.each.len() - 1) as f64
    }

    /// That of the usual run, which a few that were disturbed do not move.
    pub fn typical(&self) -> f64 {
        Centre::of(&self.each, outliers(self.each.len())).value
    }

    /// The least variance of the mean, as a share of its square. A few runs may agree by luck.
    pub(crate) fn least_variance(&self) -> f64 {
        let runs = self.each.len() as f64;
        match self.noise {
            Noise::Timing | Noise::Varying if self.each.len() < MIN_RUNS_FOR_NOISE => {
                self.assumed_spread.powi(2) / runs
            }
            Noise::Exact | Noise::Timing | Noise::Varying => 0.0,
            Noise::Sampling(samples) if self.each.len() < MIN_RUNS_FOR_NOISE => 1.0 / samples.max(1) as f64,
            Noise::RandomSampling(samples) => 1.0 / samples.max(1) as f64,
            // A whole run's samples are regular, and uncertain only by the last one.
            Noise::Sampling(samples) => runs / (samples.max(1) as f64).powi(2),
        }
    }

    /// The standard error of [`Values::typical`], as far as the recording itself shows it.
    pub fn error(&self) -> f64 {
        let centre = Centre::of(&self.each, outliers(self.each.len()));
        let least =
            if let Noise::Sampling(_) | Noise::RandomSampling(_) = self.noise { self.least_variance() } else { 0.0 };
        centre.variance.max(least * centre.value.powi(2)).sqrt()
    }
}

//! Whether a difference in samples is more than chance.

use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, StudentsT};

/// Beyond this many degrees of freedom, Student's t is within 0.3% of the normal distribution.
pub const MAX_FREEDOM: f64 = 1000.0;
/// How many standard errors a change of share must span. Among a thousand unchanged functions, chance passes it about
/// three times in a hundred comparisons, and then the threshold still has to be met.
pub(crate) const SHARE_ERRORS: f64 = 4.0;

/// What is compared. Functions are many, so each is held to a stricter test.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Subject {
    /// All samples.
    Whole,
    /// Those of one function.
    Function,
}

impl Subject {
    /// How often chance may pass for a change.
    fn significance(self) -> f64 {
        match self {
            Self::Whole => 0.01,
            Self::Function => 0.001,
        }
    }
}

/// The cost of one run, as far as it is known.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Cost {
    /// That of an average run.
    pub mean: f64,
    /// The variance of that mean.
    variance: f64,
    freedom: f64,
}

impl Cost {
    /// From the cost of each run, and the number of samples in all of them. That is none if every occurrence was
    /// recorded, which leaves only the spread between runs.
    pub(crate) fn of(runs: &[f64], samples: Option<u64>, subject: Subject) -> Self {
        let count = runs.len() as f64;
        let mean = runs.iter().sum::<f64>() / count;
        let samples = samples.map_or(f64::INFINITY, |samples| samples.max(1) as f64);
        let sampling = mean * mean / samples;
        if runs.len() < 2 {
            return Self { mean, variance: sampling, freedom: f64::INFINITY };
        }
        let measured = runs.iter().map(|cost| (cost - mean).powi(2)).sum::<f64>() / (count - 1.0) / count;
        // A few runs may agree by luck. A whole run's samples are regular, and uncertain only by the last one.
        let least = if subject == Subject::Whole { sampling * count / samples } else { sampling };
        Self { mean, variance: measured.max(least), freedom: count - 1.0 }
    }

    /// The standard error of the mean.
    pub fn error(&self) -> f64 {
        self.variance.sqrt()
    }
}

/// How many samples of equal weight would make an estimate as certain as its variance says.
pub fn equal_samples(estimate: f64, variance: f64) -> u64 {
    (estimate * estimate / variance) as u64
}

/// The value that Student's t exceeds with this probability.
pub fn student_quantile(freedom: f64, risk: f64) -> f64 {
    // With no variance at all, the degrees of freedom are no number.
    let freedom = if freedom.is_nan() { MAX_FREEDOM } else { freedom.clamp(1.0, MAX_FREEDOM) };
    StudentsT::new(0.0, 1.0, freedom).map_or(0.0, |student| student.inverse_cdf(1.0 - risk))
}

/// The smallest difference between two costs that is not noise, by Welch's test.
pub fn noise([before, after]: [Cost; 2], subject: Subject) -> f64 {
    let variance = before.variance + after.variance;
    let freedom =
        variance.powi(2) / (before.variance.powi(2) / before.freedom + after.variance.powi(2) / after.freedom);
    variance.sqrt() * student_quantile(freedom, subject.significance())
}

/// The two-proportion z-test on sample counts.
pub fn share_changed(counts: [u64; 2], totals: [u64; 2]) -> bool {
    let [a, b] = counts.map(|count| count as f64);
    let [m, n] = totals.map(|total| total as f64);
    let pooled = (a + b) / (m + n);
    (b / n - a / m).abs() > SHARE_ERRORS * (pooled * (1.0 - pooled) * (1.0 / m + 1.0 / n)).sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_same_change_is_noise_among_few_samples_and_real_among_many() {
        assert!(!share_changed([10, 20], [100, 100]));
        assert!(share_changed([1000, 4000], [10_000, 20_000]));
        assert!(!share_changed([100, 300], [100, 300]));
    }

    #[test]
    fn noise_follows_the_spread_between_runs() {
        let between = |before: [u32; 3], after: [u32; 3]| {
            noise(
                [before, after].map(|runs| Cost::of(&runs.map(f64::from), Some(100_000), Subject::Whole)),
                Subject::Whole,
            )
        };
        // Each variance is 100, so the standard error is the root of 200/3. With four degrees of freedom, t is 3.747.
        assert!((between([90, 100, 110], [120, 130, 140]) / (200.0f64 / 3.0).sqrt() - 3.747).abs() < 0.001);
        assert!(between([99, 100, 101], [129, 130, 131]) < 4.0);
        assert_eq!(between([0; 3], [0; 3]), 0.0);
    }
}

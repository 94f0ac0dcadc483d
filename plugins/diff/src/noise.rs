//! Whether a difference is more than chance.

/// How many standard errors a change of share must span. Among a thousand unchanged functions, chance passes it about
/// three times in a hundred comparisons, and then the threshold still has to be met.
const SHARE_ERRORS: f64 = 4.0;

/// Degrees of freedom, and Student's t that chance exceeds once in a hundred and once in a thousand times.
const STUDENT: [(f64, f64, f64); 16] = [
    (1.0, 31.82, 318.3),
    (2.0, 6.965, 22.33),
    (3.0, 4.541, 10.21),
    (4.0, 3.747, 7.173),
    (5.0, 3.365, 5.893),
    (6.0, 3.143, 5.208),
    (7.0, 2.998, 4.785),
    (8.0, 2.896, 4.501),
    (9.0, 2.821, 4.297),
    (10.0, 2.764, 4.144),
    (12.0, 2.681, 3.930),
    (15.0, 2.602, 3.733),
    (20.0, 2.528, 3.552),
    (30.0, 2.457, 3.385),
    (60.0, 2.390, 3.232),
    (1000.0, 2.330, 3.098),
];

/// What is compared. Functions are many, so each is held to a stricter test.
#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    Whole,
    Function,
}

/// The cost of one run, as far as it is known.
#[derive(Debug, Clone, Copy)]
pub struct Cost {
    pub mean: f64,
    /// The variance of that mean.
    variance: f64,
    freedom: f64,
}

impl Cost {
    /// From the cost of each run, and the number of samples in all of them.
    pub fn of(runs: &[u64], samples: u64, subject: Subject) -> Self {
        let count = runs.len() as f64;
        let mean = runs.iter().map(|cost| *cost as f64).sum::<f64>() / count;
        let sampling = mean * mean / samples.max(1) as f64;
        if runs.len() < 2 {
            return Self { mean, variance: sampling, freedom: f64::INFINITY };
        }
        let measured = runs.iter().map(|cost| (*cost as f64 - mean).powi(2)).sum::<f64>() / (count - 1.0) / count;
        // A few runs may agree by luck. A whole run's samples are regular, and uncertain only by the last one.
        let least = if subject == Subject::Whole { sampling * count / samples.max(1) as f64 } else { sampling };
        Self { mean, variance: measured.max(least), freedom: count - 1.0 }
    }

    /// The standard error of the mean.
    pub fn error(&self) -> f64 {
        self.variance.sqrt()
    }
}

/// The smallest difference between two costs that is not noise, by Welch's test.
pub fn noise([before, after]: [Cost; 2], subject: Subject) -> f64 {
    let variance = before.variance + after.variance;
    let freedom =
        variance.powi(2) / (before.variance.powi(2) / before.freedom + after.variance.powi(2) / after.freedom);
    let (_, whole, function) = STUDENT.into_iter().rfind(|row| row.0 <= freedom + 1e-6).unwrap_or(STUDENT[0]);
    variance.sqrt() * if subject == Subject::Whole { whole } else { function }
}

/// The two-proportion z-test on sample counts.
pub fn share_changed(counts: [u64; 2], totals: [u64; 2]) -> bool {
    let ([a, b], [m, n]) = (counts.map(|count| count as f64), totals.map(|total| total as f64));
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
        let between = |before: &[u64], after: &[u64]| {
            noise([before, after].map(|runs| Cost::of(runs, 100_000, Subject::Whole)), Subject::Whole)
        };
        // Each variance is 100, so the standard error is the root of 200/3, with four degrees of freedom.
        assert!((between(&[90, 100, 110], &[120, 130, 140]) - 3.747 * (200.0f64 / 3.0).sqrt()).abs() < 1e-9);
        assert!(between(&[99, 100, 101], &[129, 130, 131]) < 4.0);
        assert_eq!(between(&[0, 0], &[0, 0]), 0.0);
    }
}

//! The error of heapprofd's sampling.

/// An allocation that is smaller than the interval, and is sampled, holds at most this many sampled bytes on
/// average: `1 / (1 - 1/e)`.
const MAX_HITS: f64 = 1.582;

/// The variance of `bytes` divided by `bytes`, where they are the sum of so many samples. It is never 0.
///
/// An allocation of at least `interval` bytes is recorded as it is. In smaller ones each byte is sampled with the
/// probability `1 / interval` and weighs `interval`, so their sum has the variance `interval` times itself. A dump does
/// not say which samples are of small allocations, so as many are taken to be as can be.
pub(super) fn dispersion(interval: u64, bytes: u64, samples: u64) -> u64 {
    if samples == 0 {
        return interval;
    }
    let most_estimated = MAX_HITS * interval as f64 * samples as f64;
    let estimated_share = (most_estimated / bytes as f64).min(1.0);
    (interval as f64 * estimated_share).ceil() as u64
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_small_allocations_have_the_whole_error() {
        for (bytes, samples, expected) in [(40_960, 10, 4096), (40_960, 0, 4096), (1 << 20, 1, 26), (1 << 40, 1, 1)] {
            assert_eq!(super::dispersion(4096, bytes, samples), expected, "{bytes} bytes in {samples}");
        }
    }
}

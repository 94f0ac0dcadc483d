//! Which allocations are sampled, and what each sample stands for.
//!
//! Points fall on a thread's allocated bytes at random, one in each `interval` on average, and an allocation that one
//! falls on is sampled. Its chance is then known, and weighing it by the inverse leaves no bias, whatever the sizes
//! are and however the interval changes. An allocation counts as one byte more than its size, so that empty ones have
//! a chance too.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The first allocations are all recorded, and the interval then grows by a factor of e with each such number of
/// samples. So at any length of a run, a tenth of the bytes has a standard error of `sqrt(5 / 20000)`, or 1.6%.
const SAMPLES_PER_STEP: u64 = 20_000;
/// Beyond this a server's slow growth would go unseen.
const MAX_INTERVAL: u64 = 256 << 10;
/// Shortening goes no further, so that a sudden burst of allocations soon has a long interval again.
const MIN_SHORTENED_INTERVAL: u64 = 512;
/// The CPU time, in nanoseconds, in which shortening undoes one step. A steady program then takes a step's samples in
/// each such time.
const TIME_PER_STEP: f64 = 5e8;
/// The first interval is the mean size so far. A few large buffers must not decide it.
const MAX_COUNTED_SIZE: u64 = 256;

/// How a process is sampled.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rate {
    /// With an interval that grows.
    Adaptive,
    /// With this interval. 0 is every allocation.
    Fixed(u64),
}

/// How far an adaptive rate has come.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Progress {
    samples: u64,
    /// What the samples stand for.
    bytes: u64,
}

/// A process's interval. Threads that race on it may lose a step, which does no harm.
#[repr(C)]
#[derive(Default)]
pub struct Schedule {
    /// 0 for an adaptive rate, or else one more than the interval.
    fixed: AtomicU64,
    samples: AtomicU64,
    bytes: AtomicU64,
}

impl Schedule {
    /// A command's later processes go on from where its earlier ones have come.
    pub fn set(&self, rate: Rate, progress: Progress) {
        let fixed = match rate {
            Rate::Adaptive => 0,
            Rate::Fixed(interval) => interval.saturating_add(1),
        };
        self.fixed.store(fixed, Relaxed);
        self.samples.store(progress.samples, Relaxed);
        self.bytes.store(progress.bytes, Relaxed);
    }

    /// How far it has come.
    pub fn progress(&self) -> Progress {
        Progress { samples: self.samples.load(Relaxed), bytes: self.bytes.load(Relaxed) }
    }

    /// Whether every allocation is recorded, for good.
    pub fn is_exact(&self) -> bool {
        self.fixed.load(Relaxed) == 1
    }

    /// The present interval.
    #[inline]
    pub fn interval(&self) -> u64 {
        match self.fixed.load(Relaxed).checked_sub(1) {
            Some(interval) => interval,
            None if self.samples.load(Relaxed) < SAMPLES_PER_STEP => 0,
            None => (self.bytes.load(Relaxed) / SAMPLES_PER_STEP).clamp(1, MAX_INTERVAL),
        }
    }

    /// Shortens an adaptive interval, for a process that has been on a CPU for this many more nanoseconds.
    pub fn shorten(&self, cpu_time: u64) {
        let interval = self.interval();
        if interval > MIN_SHORTENED_INTERVAL {
            let shorter = interval as f64 * libm::exp(-(cpu_time as f64) / TIME_PER_STEP);
            self.bytes.store((shorter as u64).max(MIN_SHORTENED_INTERVAL) * SAMPLES_PER_STEP, Relaxed);
        }
    }

    /// A sample has been taken that took as long as `cost` usual ones.
    #[inline]
    pub fn count_sample(&self, size: u64, cost: u64) {
        if self.fixed.load(Relaxed) != 0 {
            return;
        }
        let stands_for = match self.interval() {
            0 => size.min(MAX_COUNTED_SIZE) + 1,
            interval => interval,
        };
        let Progress { samples, bytes } = self.progress();
        self.samples.store(samples.saturating_add(cost), Relaxed);
        self.bytes.store(bytes.saturating_add(cost * stands_for), Relaxed);
    }
}

/// The whole bytes before the next point. `random` is uniform.
#[inline]
pub fn gap(interval: u64, random: u64) -> u64 {
    if interval == 0 {
        return 0;
    }
    let uniform = ((random >> 11) + 1) as f64 / (1u64 << 53) as f64;
    (-libm::log(uniform) * interval as f64) as u64
}

/// How many allocations of its size a sample stands for.
#[inline]
pub fn weight(size: u64, interval: u64) -> f64 {
    if interval == 0 { 1.0 } else { -1.0 / libm::expm1(-(size as f64 + 1.0) / interval as f64) }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The estimated count of each size, when they are allocated in turn, and the number of samples.
    fn estimate(sizes: &[u64], rounds: u64, rate: Rate) -> (Vec<f64>, u64) {
        let schedule = Schedule::default();
        schedule.set(rate, Progress::default());
        let mut state = 1u64;
        let mut draw = |interval| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            gap(interval, state)
        };
        let mut counts = vec![0.0; sizes.len()];
        let mut samples = 0;
        let mut interval = schedule.interval();
        let mut left = draw(interval);
        for _ in 0..rounds {
            for (count, &size) in counts.iter_mut().zip(sizes) {
                if size < left {
                    left -= size + 1;
                    continue;
                }
                *count += weight(size, interval);
                samples += 1;
                schedule.count_sample(size, 1);
                interval = schedule.interval();
                left = draw(interval);
            }
        }
        (counts, samples)
    }

    #[test]
    fn no_size_is_favoured_even_where_the_pattern_has_the_intervals_length() {
        let (counts, _) = estimate(&[0, 15, 46, 191], 4_000_000, Rate::Fixed(256));
        assert!(counts.iter().all(|count| (count / 4e6 - 1.0).abs() < 0.025), "{counts:?}");
    }

    #[test]
    fn a_short_run_is_exact_and_a_hundred_times_the_length_adds_under_five_steps_of_samples() {
        assert_eq!(estimate(&[8, 1000], 9_000, Rate::Adaptive), (vec![9_000.0; 2], 18_000));
        let [short, long] = [50_000, 5_000_000].map(|rounds| estimate(&[32, 288], rounds, Rate::Adaptive));
        assert!(long.1 - short.1 < 5 * SAMPLES_PER_STEP, "{short:?} {long:?}");
        assert!(long.0.iter().all(|count| (count / 5e6 - 1.0).abs() < 0.05), "{long:?}");
    }

    #[test]
    fn shortening_has_a_floor_and_leaves_a_fixed_interval_alone() {
        let shortened = |rate, interval: u64, cpu_time| {
            let schedule = Schedule::default();
            schedule.set(rate, Progress { samples: SAMPLES_PER_STEP, bytes: interval * SAMPLES_PER_STEP });
            schedule.shorten(cpu_time);
            schedule.interval()
        };
        assert_eq!(shortened(Rate::Adaptive, 27_183, 500_000_000), 10_000);
        assert_eq!(shortened(Rate::Adaptive, 27_183, 0), 27_183);
        assert_eq!(shortened(Rate::Adaptive, 27_183, u64::MAX), MIN_SHORTENED_INTERVAL);
        assert_eq!(shortened(Rate::Adaptive, 100, 500_000_000), 100);
        assert_eq!(shortened(Rate::Fixed(4096), 27_183, 500_000_000), 4096);
    }
}

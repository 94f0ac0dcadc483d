//! Which sample types are of a heap, and how exactly a heap was sampled.

use tracehost_sdk::rows::{Precision, Unit};

/// The label of a sample whose weight is an estimate: its variance divided by its weight.
pub const DISPERSION: &str = "dispersion";

/// Whether a sample type is of a heap: one of Go's or gperftools', or one that the `pprof` exporter has written.
pub fn is_heap_type(name: &str, unit: Unit) -> bool {
    match unit {
        Unit::Bytes => {
            matches!(
                name,
                "inuse_space" | "alloc_space" | "space" | "peak" | "leaked" | "allocated" | "alloc" | "malloc"
            )
        }
        Unit::Count => matches!(name, "inuse_objects" | "alloc_objects" | "objects" | "allocations" | "short-lived"),
        _ => false,
    }
}

/// How a profile's allocations were chosen.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Sampling {
    /// It is not of allocations, whatever its sample types are called.
    NoHeap,
    /// It does not say.
    Unstated,
    /// All are there.
    Every,
    /// One of `size` bytes was sampled with the probability `1 - exp(-size / rate)`, and weighs for the others.
    Rate(f64),
    /// Its samples have their own labels of [`DISPERSION`].
    Labelled,
}

/// What the sampling of blocks of one size comes to.
#[derive(Debug, Clone, Copy)]
pub struct Estimate {
    size: f64,
    probability: f64,
}

impl Sampling {
    /// `rate` is the mean number of bytes between samples, and 0 if it is not stated.
    pub fn at_rate(rate: i64) -> Self {
        match rate {
            ..=0 => Self::Unstated,
            1 => Self::Every,
            _ => Self::Rate(rate as f64),
        }
    }

    /// That of a heap's event. Where nothing is known, a number of bytes is taken for what was found.
    pub fn precision(self, unit: Unit) -> Precision {
        match self {
            Self::Every => Precision::Exact,
            Self::NoHeap | Self::Unstated if unit == Unit::Bytes => Precision::Exact,
            Self::NoHeap | Self::Unstated | Self::Rate(_) | Self::Labelled => Precision::Sampled,
        }
    }

    /// None unless such blocks were sampled at a known rate.
    pub fn estimate(self, block_size: i64) -> Option<Estimate> {
        let Self::Rate(rate) = self else { return None };
        let size = block_size as f64;
        (block_size > 0).then(|| Estimate { size, probability: -(-size / rate).exp_m1() })
    }
}

impl Estimate {
    /// The value of [`DISPERSION`] for a weight in this unit. It is at least 1, since no label means an unknown error.
    pub fn dispersion(self, unit: Unit) -> i64 {
        let each = if unit == Unit::Bytes { self.size } else { 1.0 };
        let dispersion = each * (1.0 - self.probability) / self.probability;
        (dispersion.round() as i64).max(1)
    }

    /// How many sampled blocks stand for so many bytes.
    pub fn sample_count(self, bytes: f64) -> u64 {
        ((bytes.abs() * self.probability / self.size).round() as u64).max(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_blocks_have_the_rates_dispersion_and_large_ones_none() {
        let estimate = |size| Sampling::at_rate(1000).estimate(size).unwrap();
        assert_eq!([1, 1000, 100_000].map(|size| estimate(size).dispersion(Unit::Bytes)), [1000, 582, 1]);
        assert_eq!(estimate(10).dispersion(Unit::Count), 100);
        // Ten blocks as large as the rate are scaled to this.
        assert_eq!(estimate(1000).sample_count(15_819.0), 10);
        assert!(Sampling::at_rate(1).estimate(10).is_none() && Sampling::at_rate(1000).estimate(0).is_none());
    }
}

//! The kinds of text profile: each one's first line, sample types and numbers. Values are scaled as pprof scales them.

use super::super::{events::SampleType, heap::Sampling};

const fn count(name: &str) -> SampleType<'_> {
    SampleType { name, unit: "count" }
}

const fn bytes(name: &str) -> SampleType<'_> {
    SampleType { name, unit: "bytes" }
}

pub enum Kind {
    Heap(Heap),
    /// Goroutines, threads, or whatever a program counts with `pprof.NewProfile`.
    Count {
        name: String,
        total: i64,
    },
    /// Go's mutex and block profiles.
    Contention(Contention),
}

pub struct Heap {
    totals: HeapNumbers,
    /// The mean number of bytes between samples. Up to 1, every allocation was recorded.
    rate: i64,
    method: Method,
}

/// What a heap profile's numbers are of.
#[derive(Clone, Copy, PartialEq)]
enum Method {
    /// The blocks in use, and in square brackets all that were allocated.
    Totals,
    /// tcmalloc's sample of the blocks in use, which it repeats in the brackets.
    InUse,
    /// The memory that tcmalloc took from the system, or cannot give back.
    Pages,
}

pub struct Contention {
    cycles_per_second: i64,
    period: i64,
}

/// The numbers before a stack.
pub struct Values {
    /// One for each sample type.
    pub scaled: Vec<i64>,
    /// Its part of the first line's total.
    pub counted: i64,
    /// The mean size of its allocations.
    pub block_size: Option<i64>,
}

#[derive(Clone, Copy, PartialEq)]
struct Allocations {
    objects: i64,
    bytes: i64,
}

/// `OBJECTS: BYTES [OBJECTS: BYTES]`.
struct HeapNumbers {
    in_use: Allocations,
    allocated: Allocations,
}

impl Allocations {
    fn parse(text: &str) -> Option<Self> {
        let (objects, bytes) = text.split_once(':')?;
        Some(Self { objects: objects.trim().parse().ok()?, bytes: bytes.trim().parse().ok()? })
    }

    /// An allocation of `size` bytes is sampled with the probability `1 - exp(-size / rate)`.
    fn scaled(self, rate: i64) -> [i64; 2] {
        if rate <= 1 {
            return [self.objects, self.bytes];
        }
        if self.objects == 0 || self.bytes == 0 {
            return [0, 0];
        }
        let size = self.bytes as f64 / self.objects as f64;
        let scale = 1.0 / (1.0 - (-size / rate as f64).exp());
        [self.objects, self.bytes].map(|value| (value as f64 * scale) as i64)
    }
}

impl HeapNumbers {
    fn parse(text: &str) -> Option<Self> {
        let (in_use, allocated) = text.trim().strip_suffix(']')?.split_once('[')?;
        Some(Self { in_use: Allocations::parse(in_use)?, allocated: Allocations::parse(allocated)? })
    }
}

impl Heap {
    /// What follows `heap profile:`.
    fn parse(text: &str) -> Option<Self> {
        let (totals, sampling) = text.split_once('@')?;
        let (method, rate) = sampling.trim().split_once('/').unwrap_or((sampling.trim(), "0"));
        let rate: i64 = rate.parse().ok()?;
        let mut totals = HeapNumbers::parse(totals)?;
        let (method, rate) = match method {
            "heap_v2" | "heapz_v2" => (Method::InUse, rate),
            // Go prints twice its rate.
            "heap" => (Method::Totals, rate / 2),
            "heapprofile" => (Method::Totals, 1),
            "growth" | "growthz" | "fragmentation" | "fragmentationz" => {
                totals.allocated = totals.in_use;
                (Method::Pages, 1)
            }
            _ => return None,
        };
        Some(Self { totals, rate, method })
    }

    /// Whether the numbers in square brackets say more than those before them.
    fn has_allocated(&self) -> bool {
        let HeapNumbers { in_use, allocated } = self.totals;
        ![0, in_use.objects].contains(&allocated.objects) || ![0, in_use.bytes].contains(&allocated.bytes)
    }

    /// Whether they say the same because nothing has been freed.
    fn has_freed_nothing(&self) -> bool {
        self.method == Method::Totals && self.totals.allocated == self.totals.in_use
    }

    fn values(&self, text: &str) -> Option<Values> {
        let HeapNumbers { in_use, allocated } = HeapNumbers::parse(text)?;
        let parts = if self.has_allocated() || self.has_freed_nothing() { &[allocated, in_use][..] } else { &[in_use] };
        if parts.iter().any(|part| part.objects == 0 && part.bytes != 0) {
            return None;
        }
        Some(Values {
            scaled: parts.iter().flat_map(|part| part.scaled(self.rate)).collect(),
            counted: parts[0].objects,
            block_size: parts.iter().rev().find_map(|part| part.bytes.checked_div(part.objects)),
        })
    }
}

impl Contention {
    /// Reads a line such as `sampling period=1`. False if it is none.
    pub fn set(&mut self, line: &str) -> bool {
        let Some((key, value)) = line.split_once('=') else { return false };
        let Ok(value) = value.trim().parse() else { return false };
        match key.trim() {
            "cycles/second" => self.cycles_per_second = value,
            "sampling period" => self.period = value,
            "ms since reset" | "discarded samples" => {}
            _ => return false,
        }
        true
    }

    /// `CYCLES COUNT`.
    fn values(&self, text: &str) -> Option<Values> {
        let (cycles, count) = text.trim().split_once(' ')?;
        let mut delay: i64 = cycles.parse().ok()?;
        let count: i64 = count.trim().parse().ok()?;
        if self.period > 0 && self.cycles_per_second > 0 {
            delay = (delay as f64 * self.period as f64 / (self.cycles_per_second as f64 / 1e9)) as i64;
        }
        Some(Values { scaled: vec![count.saturating_mul(self.period.max(1)), delay], counted: 0, block_size: None })
    }
}

impl Kind {
    /// The kind whose first line this is.
    pub fn parse(line: &str) -> Option<Self> {
        if let Some((name, total)) = line.split_once(" profile: total ").filter(|(name, _)| !name.contains(' ')) {
            return Some(Self::Count { name: name.into(), total: total.parse().ok()? });
        }
        if let Some(rest) = line.strip_prefix("heap profile:") {
            return Heap::parse(rest).map(Self::Heap);
        }
        let is_contention =
            ["--- mutex:", "--- contention:", "--- contentionz "].iter().any(|start| line.starts_with(start));
        is_contention.then_some(Self::Contention(Contention { cycles_per_second: 0, period: 1 }))
    }

    pub fn sample_types(&self) -> Vec<SampleType<'_>> {
        match self {
            Self::Heap(heap) if heap.has_allocated() => {
                vec![count("alloc_objects"), bytes("alloc_space"), count("inuse_objects"), bytes("inuse_space")]
            }
            Self::Heap(heap) if heap.has_freed_nothing() => {
                vec![count("alloc_objects"), bytes("alloc_space"), count("objects"), bytes("space")]
            }
            Self::Heap(_) => vec![count("objects"), bytes("space")],
            Self::Count { name, .. } => vec![count(name)],
            Self::Contention(_) => vec![count("contentions"), SampleType { name: "delay", unit: "nanoseconds" }],
        }
    }

    pub fn sampling(&self) -> Sampling {
        match self {
            Self::Heap(heap) if heap.method != Method::Pages => Sampling::at_rate(heap.rate.max(1)),
            _ => Sampling::NoHeap,
        }
    }

    /// What [`Values::counted`] adds up to in a whole file.
    pub fn total(&self) -> i64 {
        match self {
            Self::Heap(heap) if heap.has_allocated() => heap.totals.allocated.objects,
            Self::Heap(heap) => heap.totals.in_use.objects,
            Self::Count { total, .. } => *total,
            Self::Contention(_) => 0,
        }
    }

    /// Reads the text before a stack's `@`.
    pub fn values(&self, text: &str) -> Option<Values> {
        match self {
            Self::Heap(heap) => heap.values(text),
            Self::Count { .. } => {
                let counted = text.trim().parse().ok()?;
                Some(Values { scaled: vec![counted], counted, block_size: None })
            }
            Self::Contention(contention) => contention.values(text),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_sampled_heap_profiles_are_scaled() {
        // A block as large as the rate is sampled with the probability 1 - 1/e.
        for (sampling, expected) in [
            ("heap_v2/1000", [15, 15_819]),
            ("heap/2000", [15, 15_819]),
            ("heap/2", [10, 10_000]),
            ("heap", [10, 10_000]),
            ("heapprofile", [10, 10_000]),
            ("growth", [10, 10_000]),
        ] {
            let kind = Kind::parse(&format!("heap profile:  10: 10000 [  0:  0] @ {sampling}")).unwrap();
            assert_eq!(kind.values("10: 10000 [0: 0] ").unwrap().scaled, expected, "{sampling}");
        }
    }

    #[test]
    fn a_contention_is_scaled_by_its_period_and_its_cycles_become_nanoseconds() {
        let mut contention = Contention { cycles_per_second: 0, period: 1 };
        assert!(contention.set("cycles/second=2000000000") && contention.set("sampling period = 5"));
        assert_eq!(contention.values("400 3 ").unwrap().scaled, [15, 1000]);
    }
}

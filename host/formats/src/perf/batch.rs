//! The samples of one chunk, as a worker hands them on: parsed and unwound, and not yet given ids.

use super::{cuts::Endings, sample::CounterValue};
use std::ops::Range;

pub(super) struct PendingSample {
    pub time: u64,
    pub period: u64,
    pub pid: i32,
    pub tid: i32,
    pub cpu: u32,
    pub attr: u32,
    /// The sampled address, and the marker of its side.
    pub address: u64,
    pub mode: u64,
    /// The rest of its chain. Most are known by their hash, and never read.
    pub callers: Range<u32>,
    pub raw: Range<u32>,
    pub counters: Range<u32>,
    /// Of everything but the sampled address, which varies far more than its callers do.
    pub callers_hash: [u64; 2],
}

/// A record that is only a trace event.
pub(super) struct Traced {
    pub time: u64,
    pub pid: i32,
    pub tid: i32,
    pub cpu: u32,
    pub attr: u32,
    pub raw: Range<u32>,
}

#[derive(Default)]
pub(super) struct Batch {
    pub samples: Vec<PendingSample>,
    pub traced: Vec<Traced>,
    pub chains: Vec<u64>,
    pub raws: Vec<u8>,
    pub counters: Vec<CounterValue>,
    pub tally: Tally,
}

/// A range of one of a batch's lists.
#[inline]
pub(super) fn part<'a, T>(list: &'a [T], range: &Range<u32>) -> &'a [T] {
    &list[range.start as usize..range.end as usize]
}

/// What became of some samples.
#[derive(Default, Clone, Copy)]
pub(super) struct Tally {
    pub samples: u64,
    pub traced: u64,
    pub endings: Endings,
    pub damaged: u64,
    /// Its offset.
    pub first_damaged: Option<u64>,
}

impl Tally {
    pub fn add(&mut self, other: Self) {
        self.samples += other.samples;
        self.traced += other.traced;
        self.endings.add(&other.endings);
        self.damaged += other.damaged;
        self.first_damaged = self.first_damaged.or(other.first_damaged);
    }

    pub fn count_damaged(&mut self, offset: u64) {
        self.damaged += 1;
        self.first_damaged.get_or_insert(offset);
    }
}

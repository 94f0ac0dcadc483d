//! Keeping samples within the host's limit on rows.
//!
//! An event takes a dozen bytes, and its stack may have thousands of frames. The host limits a decoder's rows by the
//! size of its file, and each frame of each sample is a row. A sample that would outrun the file waits here, where
//! equal ones join it, and so take its time.

use super::{
    events::Weight,
    stacks::{MAX_DEPTH, Stack, Stacks},
};
use foldhash::HashMap;
use tracehost_sdk::{
    Result,
    rows::{Samples, Taken},
};

/// The host allows 16 rows for a byte, and 2^20 more. Names need some of them.
const ROWS_PER_BYTE_WHILE_READING: u64 = 10;
const ROWS_PER_BYTE_AT_END: u64 = 14;
const FREE_ROWS: u64 = 1 << 19;
/// What a sample takes besides its frames.
const ROWS_PER_SAMPLE: u64 = 3;

#[derive(Clone, Copy)]
pub struct Sample {
    pub time: i64,
    pub thread: u32,
    pub labels: u32,
    pub stack: Stack,
    pub weight: Weight,
}

impl Sample {
    fn rows(&self, max_depth: usize) -> u64 {
        ROWS_PER_SAMPLE + self.stack.depth.min(max_depth) as u64
    }
}

/// What samples must share to be joined.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    event: u32,
    thread: u32,
    labels: u32,
    stack: Stack,
}

#[derive(Default)]
pub struct Queue {
    /// The size of the chunks before this one.
    bytes_before: u64,
    rows_written: u64,
    waiting: Vec<Sample>,
    waiting_rows: u64,
    indexes: HashMap<Key, usize>,
    ids: Vec<u32>,
    /// How many samples have lost their own times, and how many the outer ends of their stacks.
    pub joined: u64,
    pub shortened: u64,
}

impl Queue {
    fn room(&self, offset: usize, rows_per_byte: u64) -> u64 {
        (FREE_ROWS + (self.bytes_before + offset as u64) * rows_per_byte).saturating_sub(self.rows_written)
    }

    /// `offset` is where the sample's event is in its chunk.
    #[inline]
    pub fn add(&mut self, sample: Sample, offset: usize, stacks: &mut Stacks, samples: &mut Samples) -> Result {
        let room = self.room(offset, ROWS_PER_BYTE_WHILE_READING);
        if self.waiting.is_empty() && sample.rows(MAX_DEPTH) <= room {
            return self.write(sample, MAX_DEPTH, stacks, samples);
        }
        self.hold(sample);
        if self.waiting_rows <= room { self.write_waiting(MAX_DEPTH, stacks, samples) } else { Ok(()) }
    }

    fn hold(&mut self, sample: Sample) {
        let key = Key { event: sample.weight.event, thread: sample.thread, labels: sample.labels, stack: sample.stack };
        let index = *self.indexes.entry(key).or_insert(self.waiting.len());
        if let Some(Sample { weight, .. }) = self.waiting.get_mut(index) {
            weight.count = weight.count.saturating_add(sample.weight.count);
            weight.total = weight.total.saturating_add(sample.weight.total);
            self.joined += 1;
        } else {
            self.waiting_rows += sample.rows(MAX_DEPTH);
            self.waiting.push(sample);
        }
    }

    /// Writes all that waits, with stacks as deep as a chunk of this size has rows for.
    pub fn end_chunk(&mut self, size: usize, stacks: &mut Stacks, samples: &mut Samples) -> Result {
        let room = self.room(size, ROWS_PER_BYTE_AT_END);
        let mut max_depth = MAX_DEPTH;
        while max_depth > 1 && self.waiting.iter().map(|sample| sample.rows(max_depth)).sum::<u64>() > room {
            max_depth /= 2;
        }
        self.bytes_before += size as u64;
        self.write_waiting(max_depth, stacks, samples)
    }

    fn write_waiting(&mut self, max_depth: usize, stacks: &mut Stacks, samples: &mut Samples) -> Result {
        self.waiting_rows = 0;
        self.indexes = HashMap::default();
        std::mem::take(&mut self.waiting)
            .into_iter()
            .try_for_each(|sample| self.write(sample, max_depth, stacks, samples))
    }

    #[inline]
    fn write(&mut self, sample: Sample, max_depth: usize, stacks: &mut Stacks, samples: &mut Samples) -> Result {
        self.rows_written += sample.rows(max_depth);
        self.shortened += u64::from(sample.stack.depth > max_depth);
        stacks.fill(sample.stack, max_depth, &mut self.ids, samples);
        let mut taken = Taken::of(sample.thread);
        taken.signed_time = Some(sample.time);
        taken.count = sample.weight.count;
        taken.labels = sample.labels;
        samples.add(taken, &self.ids, &[sample.weight.event], &[sample.weight.total])
    }
}

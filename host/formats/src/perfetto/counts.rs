//! The weights of traced_perf's samples.
//!
//! A sample has its CPU's count so far, and weighs what that has grown by since the sample before. Samples that need
//! no unwinding are written at once and overtake the others, so the one before is known only when all have been read.

use std::io;
use tracehost_model::{Builder, Order, Row, Sample, Spool};

/// One reading of a counter, by a sample that is kept or left out.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Reading {
    sequence: u64,
    cpu: u64,
    count: u64,
    /// Its own count is 0 if it is left out.
    sample: Sample,
}

impl Reading {
    fn is_of_same_counter(&self, other: &Self) -> bool {
        self.sequence == other.sequence && self.cpu == other.cpu
    }
}

impl Row for Reading {
    type Key = (u64, u64, u64);

    fn key(&self) -> Self::Key {
        (self.sequence, self.cpu, self.count)
    }
}

#[derive(Default)]
pub(super) struct Counts {
    readings: Spool<Reading>,
}

impl Counts {
    /// `sample` is none if it is left out. What it counted is then no other sample's either.
    pub fn add(&mut self, sequence: u64, cpu: u32, count: u64, sample: Option<Sample>) {
        let sample = sample.unwrap_or(bytemuck::Zeroable::zeroed());
        self.readings.push(Reading { sequence, cpu: cpu.into(), count, sample });
    }

    /// Adds the samples. In a ring buffer that has wrapped, a CPU's first count includes all that was overwritten, so
    /// that sample weighs as much as the next.
    pub fn finish(self, has_wrapped: bool, builder: &mut Builder) -> io::Result<()> {
        let mut readings = self.readings.read(Order::Time)?;
        let mut previous: Option<Reading> = None;
        let mut upcoming = readings.next_row()?;
        while let Some(reading) = upcoming {
            upcoming = readings.next_row()?;
            let before = previous.replace(reading).filter(|before| before.is_of_same_counter(&reading));
            let after = upcoming.filter(|after| after.is_of_same_counter(&reading));
            let weight = match (before, after) {
                (Some(before), _) => Some(reading.count - before.count),
                (None, _) if !has_wrapped => Some(reading.count),
                (None, Some(after)) => Some(after.count - reading.count),
                (None, None) => None,
            };
            match weight {
                _ if reading.sample.count == 0 => {}
                Some(weight) => builder.add_sample(Sample { weight: weight as f64, ..reading.sample }),
                None => builder.source().count_lost_samples(1),
            }
        }
        Ok(())
    }
}

//! Holding the samples against the kernel's own counts.
//!
//! The kernel reports a loss with the next record that fits in the ring. After a loss at the end there is none, so
//! only the counters know of it.

use super::{
    counters::Counters,
    events::Purpose,
    header,
    options::Options,
    records::{self, Fields},
    writer::Writer,
};
use crate::stream;
use alloc::{vec, vec::Vec};

#[derive(Clone, Copy, Default)]
struct Total {
    samples: u64,
    period: u64,
    /// What the kernel counted.
    count: u64,
    /// None: this kernel does not say.
    lost: Option<u64>,
}

impl Total {
    /// For a kernel that does not count losses: what the samples do not account for, in samples of the usual period.
    fn unaccounted(&self) -> u64 {
        self.count.saturating_sub(self.period) / (self.period / self.samples.max(1)).max(1)
    }
}

pub struct Totals(Vec<Total>);

impl Totals {
    pub fn new(event_count: usize) -> Self {
        Self(vec![Total::default(); event_count])
    }

    pub fn note_sample(&mut self, event: usize, period: u64) {
        self.0[event].samples += 1;
        self.0[event].period = self.0[event].period.saturating_add(period);
    }

    /// Called when the counters are off and their rings are empty.
    pub fn write(&mut self, counters: &Counters, writer: &mut Writer, options: &Options) {
        let Writer { event_of_id, output, .. } = writer;
        for reading in counters.all().filter_map(|counter| counter.read().ok()) {
            let Some(total) = event_of_id.get(&reading.id).map(|event| &mut self.0[*event]) else { continue };
            total.count = total.count.saturating_add(reading.count);
            total.lost = reading.lost.map(|lost| lost + total.lost.unwrap_or(0));
        }
        for (event, total) in self.0.iter().enumerate() {
            let purpose = counters.events[event].purpose;
            if purpose == Purpose::CallStacks {
                continue;
            }
            let id = header::stream_id(event);
            if options.pack && purpose == Purpose::Samples {
                output.push(stream::EVENT_TOTAL, &Fields::default().u64(id).u64(total.count).u64(total.period).buffer);
            }
            let ended_full =
                counters.buffers.iter().any(|buffer| buffer.purpose == Some(purpose) && buffer.ring.was_full);
            let lost = total.lost.unwrap_or(if ended_full { total.unaccounted() } else { 0 });
            if lost > 0 {
                // This is how perf states a total, which includes the losses that were reported on the way.
                let body = Fields::default().u64(lost).bytes(&records::early_trailer(0, 0, id));
                output.push(records::LOST_SAMPLES, &body.buffer);
            }
        }
    }
}

//! How much each file held, to weigh its losses against.

use super::Builder;
use crate::source::Kept;

/// How much has been read of all inputs.
#[derive(Default, Clone, Copy)]
pub(super) struct Totals {
    samples: u64,
    events: u64,
    timeline_rows: u64,
}

impl Builder {
    fn totals(&self) -> Totals {
        let timeline = &self.profile.timeline;
        let timeline_rows = timeline.runs.len() + timeline.slices.len() + timeline.counters.len() + timeline.logs.len();
        Totals {
            samples: self.profile.sample_count,
            events: timeline.kind_counts.iter().sum(),
            timeline_rows: timeline_rows as u64,
        }
    }

    /// Called as a file ends.
    pub(super) fn weigh_losses_of_part(&mut self) {
        let now = self.totals();
        let before = std::mem::replace(&mut self.before_part, now);
        let samples = now.samples - before.samples;
        // Where there are trace events, the timeline's rows were made of them.
        let rows = match now.events - before.events {
            0 => samples.saturating_add(now.timeline_rows - before.timeline_rows),
            events => events,
        };
        self.source().end_part(Kept { samples, rows });
    }
}

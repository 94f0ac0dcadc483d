//! What each file lost, weighed against what it held. A large trace beside it must not hide a small file's loss.

use super::Builder;

/// Running totals of the current input.
#[derive(Default, Clone, Copy)]
pub(super) struct Totals {
    lost: u64,
    lost_samples: u64,
    unread_lines: u64,
    samples: u64,
    events: u64,
    timeline_rows: u64,
}

impl Builder {
    fn totals(&mut self) -> Totals {
        let timeline = &self.profile.timeline;
        let events = timeline.kind_counts.iter().sum();
        let timeline_rows = timeline.runs.len() + timeline.slices.len() + timeline.counters.len() + timeline.logs.len();
        let samples = self.profile.sample_count;
        let source = self.source();
        Totals {
            lost: source.lost,
            lost_samples: source.lost_samples,
            unread_lines: source.unread_lines,
            samples,
            events,
            timeline_rows: timeline_rows as u64,
        }
    }

    /// Called as an input starts.
    pub(super) fn start_weighing_losses(&mut self) {
        self.before_source = self.totals();
        self.before_part = self.before_source;
    }

    /// Called as a file ends.
    pub(super) fn weigh_losses_of_part(&mut self) {
        let now = self.totals();
        let before = std::mem::replace(&mut self.before_part, now);
        let lost_samples = now.lost_samples - before.lost_samples;
        let lost_others = (now.lost - before.lost).saturating_sub(lost_samples);
        let unread_lines = now.unread_lines - before.unread_lines;
        self.source().weigh_loss(lost_samples, now.samples - before.samples);
        self.source().weigh_loss(lost_others.saturating_add(unread_lines), now.rows_since(before));
    }

    /// The collectors say that the current input lost this many samples or events in all. Its files may say fewer.
    pub fn set_lost_at_least(&mut self, lost: u64) {
        let now = self.totals();
        let rows = now.rows_since(self.before_source);
        let source = self.source();
        source.weigh_loss(lost.saturating_sub(now.lost), rows);
        source.lost = now.lost.max(lost);
        self.before_part = self.totals();
    }
}

impl Totals {
    /// Where there are trace events, the timeline's rows were made of them.
    fn rows_since(self, before: Self) -> u64 {
        match self.events - before.events {
            0 => (self.samples - before.samples).saturating_add(self.timeline_rows - before.timeline_rows),
            events => events,
        }
    }
}

//! One input: what is known of it, and whether it is whole.

use crate::{Span, Symbol};
use std::collections::BTreeMap;

/// How many kinds of dropped things one input names. The rest share one count.
const MAX_DROPPED_KINDS: usize = 256;
/// A recording that lost more than this percentage is not complete.
pub const TOLERATED_LOSS_PERCENT: f64 = 1.0;

/// One input.
#[derive(Debug, Clone, Default)]
pub struct Source {
    /// The name that the user knows it by.
    pub name: String,
    /// Facts about it, for exporters. A key may repeat. The host decides nothing by them.
    pub properties: Vec<(String, String)>,
    /// What the user should know about how it was read.
    pub warnings: Vec<String>,
    /// Why the reading of one of its files stopped. Outputs are still written, and the run fails.
    pub failures: Vec<String>,
    /// Samples and events that the recorder dropped.
    pub lost: u64,
    /// How many of those were samples.
    pub lost_samples: u64,
    /// Lines of text that were not understood.
    pub unread_lines: u64,
    /// What it holds and the model does not, counted by a plural phrase that describes it.
    pub dropped: BTreeMap<String, u64>,
    /// Kernel symbols that came with the recording.
    pub kernel_symbols: Vec<Symbol>,
    /// The first and last time of any of its rows.
    pub time_range: Option<Span>,
    /// What is missing from it, where nobody can say how much that is.
    gaps: Vec<String>,
    /// The largest share that any of its recordings lost.
    lost_percent: f64,
}

impl Source {
    /// With nothing known of it yet.
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// Adds a fact, unless the key has one already or the value is empty.
    pub fn set(&mut self, key: &str, value: impl Into<String>) {
        let value = value.into();
        if !value.is_empty() && self.get(key).is_none() {
            self.properties.push((key.into(), value));
        }
    }

    /// The first fact with this key.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.properties.iter().find(|(name, _)| name == key).map(|(_, value)| value.as_str())
    }

    /// Counts samples or events that the recorder dropped.
    pub fn count_lost(&mut self, count: u64) {
        self.lost = self.lost.saturating_add(count);
    }

    /// The same, where they are known to be samples.
    pub fn count_lost_samples(&mut self, count: u64) {
        self.count_lost(count);
        self.lost_samples = self.lost_samples.saturating_add(count);
    }

    /// Counts things that did not enter the model.
    pub fn count_dropped(&mut self, what: &str, count: u64) {
        if count == 0 {
            return;
        }
        let has_room = self.dropped.len() < MAX_DROPPED_KINDS || self.dropped.contains_key(what);
        let total = self.dropped.entry(if has_room { what } else { "other things" }.into()).or_default();
        *total = total.saturating_add(count);
    }

    /// Counts lines that were not understood, and warns of them. Gives the warning.
    pub fn count_unread_lines(&mut self, count: u64, first: u64) -> Option<String> {
        if count == 0 {
            return None;
        }
        self.unread_lines = self.unread_lines.saturating_add(count);
        let warning = format!("{count} lines were not understood, the first being line {first}");
        self.warnings.push(warning.clone());
        Some(warning)
    }

    /// An unknown part of it is missing. No gate passes on it.
    pub fn mark_incomplete(&mut self, reason: impl Into<String>) {
        let reason = reason.into();
        if !self.gaps.contains(&reason) {
            self.gaps.push(reason);
        }
    }

    /// The same with a warning: it is cut short or damaged.
    pub fn report_damage(&mut self, message: impl Into<String>) {
        let message = message.into();
        self.warnings.push(message.clone());
        self.gaps.push(message);
    }

    /// One of its recordings lacks `lost` things of some kind, and has `kept`.
    pub fn weigh_loss(&mut self, lost: u64, kept: u64) {
        self.lost_percent = self.lost_percent.max(loss_percent(lost, kept));
    }

    /// The largest share that any of its recordings lost.
    pub fn lost_percent(&self) -> f64 {
        self.lost_percent
    }

    /// Why it is not whole. Empty if it is, apart from losses that are too small to matter.
    pub fn incompleteness(&self) -> Vec<String> {
        let mut reasons = [&self.failures[..], &self.gaps].concat();
        if self.lost_percent > TOLERATED_LOSS_PERCENT {
            reasons.push(format!("{:.2}% of its samples or events were lost", self.lost_percent));
        }
        reasons
    }
}

/// The share of a recording that was lost.
pub fn loss_percent(lost: u64, kept: u64) -> f64 {
    if lost == 0 { 0.0 } else { 100.0 * lost as f64 / (lost as f64 + kept as f64) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_losses_above_one_percent_make_an_input_incomplete() {
        for (lost, kept, is_whole) in [(0, 0, true), (10, 990, true), (11, 989, false), (1, 0, false)] {
            let mut source = Source::default();
            source.weigh_loss(lost, kept);
            source.weigh_loss(0, 1_000_000);
            assert_eq!(source.incompleteness().is_empty(), is_whole, "{lost} of {kept}");
        }
    }
}

//! One input: what is known of it, what it lacks, and whether it is whole.

use crate::{
    CommandRun, Finding, FindingKind, Mappings, Measure, Region, SIGNIFICANT_SHARE, Severity, SourceId, Span, Symbol,
    Time,
};
use std::{collections::BTreeMap, sync::Arc};

/// How many subjects one input's findings of one kind may have. The rest share one finding.
const MAX_SUBJECTS: usize = 256;

/// One input.
#[derive(Debug, Clone)]
pub struct Source {
    /// The name that the user knows it by.
    pub name: String,
    /// Facts about it, for exporters. A key may repeat. The host decides only by a collector's note
    /// [`OFF_CPU`](crate::OFF_CPU).
    pub properties: Vec<(String, String)>,
    /// What it lacks. [`Source::add`] adds to them.
    pub findings: Vec<Finding>,
    /// Kernel symbols that came with the recording.
    pub kernel_symbols: Vec<Symbol>,
    /// The first and last time of any of its rows.
    pub time_range: Option<Span>,
    /// The runs of its command, in their order.
    pub runs: Vec<CommandRun>,
    /// What collectors counted of it as a whole.
    pub measures: Vec<Measure>,
    id: SourceId,
    /// Those of each file that has any.
    mappings: Vec<Arc<Mappings>>,
    /// How many rows each of its files gave.
    part_rows: Vec<u64>,
    unweighed: Unweighed,
}

/// The losses of the file that is being read, whose shares are known only when it ends.
#[derive(Debug, Clone, Default)]
struct Unweighed {
    samples: u64,
    events: u64,
    lines: u64,
    first_line: Option<u64>,
}

/// What a file held, to weigh its losses against.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Kept {
    pub samples: u64,
    /// Its trace events, or if it has none, its samples and timeline rows.
    pub rows: u64,
}

impl Source {
    /// With nothing known of it yet.
    pub fn new(id: SourceId, name: &str) -> Self {
        Self {
            name: name.into(),
            properties: Vec::new(),
            findings: Vec::new(),
            kernel_symbols: Vec::new(),
            time_range: None,
            runs: Vec::new(),
            measures: Vec::new(),
            id,
            mappings: Vec::new(),
            part_rows: Vec::new(),
            unweighed: Unweighed::default(),
        }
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

    /// Whether any collector made a note with this key. Such a fact is `PLUGIN.KEY`.
    pub fn has_collector_note(&self, key: &str) -> bool {
        self.properties.iter().filter_map(|(name, _)| name.split_once('.')).any(|(_, own)| own == key)
    }

    /// Keeps a file's mappings, and shares them with its reader.
    pub fn add_mappings(&mut self, mappings: Mappings) -> Arc<Mappings> {
        let mappings = Arc::new(mappings);
        self.mappings.push(mappings.clone());
        mappings
    }

    /// What a process, or else the kernel, had at an address at a time, as the first file that knows says.
    pub fn mapped_at(&self, pid: i32, time: Time, address: u64) -> Option<Region> {
        self.mappings.iter().find_map(|mappings| mappings.mapped_at(pid, time, address))
    }

    /// The position of the run that a process was part of, which was first seen at `time`.
    pub fn run_of(&self, pid: i32, time: Time) -> Option<usize> {
        crate::command_runs::run_of(&self.runs, pid, time)
    }

    /// The number of the file that is being read, or is read next.
    pub fn current_part(&self) -> usize {
        self.part_rows.len()
    }

    /// Adds a finding about the file that is being read. One with no share joins an earlier one of its kind and subject.
    pub fn add(&mut self, mut finding: Finding) {
        finding.source = self.id;
        finding.part = self.current_part();
        if finding.share.is_none() {
            if self.add_to_same(finding.kind, &finding.subject, finding.count) {
                return;
            }
            if self.findings.iter().filter(|other| other.kind == finding.kind).count() >= MAX_SUBJECTS {
                let is_sentence =
                    matches!(finding.kind, FindingKind::Damage | FindingKind::Anomaly | FindingKind::ReadFailure);
                finding.subject =
                    if is_sentence { "it has more faults than can be listed" } else { "other things" }.into();
                if self.add_to_same(finding.kind, &finding.subject, finding.count) {
                    return;
                }
            }
        }
        self.findings.push(finding);
    }

    /// False: there is no such finding yet.
    fn add_to_same(&mut self, kind: FindingKind, subject: &str, count: u64) -> bool {
        let is_same = |other: &&mut Finding| other.kind == kind && other.share.is_none() && other.subject == subject;
        let Some(same) = self.findings.iter_mut().find(is_same) else { return false };
        same.count = same.count.saturating_add(count);
        true
    }

    /// An unknown part of it is missing, as `message` says. No gate passes on it.
    pub fn report_damage(&mut self, message: impl Into<String>) {
        self.add(Finding::new(FindingKind::Damage, message));
    }

    /// Counts things that did not enter the model. `what` is a plural phrase.
    pub fn count_dropped(&mut self, what: &str, count: u64) {
        if count > 0 && !self.add_to_same(FindingKind::Skipped, what, count) {
            self.add(Finding::new(FindingKind::Skipped, what).with_count(count));
        }
    }

    /// Counts events that the recorder dropped. Each call is of another loss.
    pub fn count_lost(&mut self, count: u64) {
        self.unweighed.events = self.unweighed.events.saturating_add(count);
    }

    /// The same, where they are known to be samples.
    pub fn count_lost_samples(&mut self, count: u64) {
        self.unweighed.samples = self.unweighed.samples.saturating_add(count);
    }

    /// Counts lines that were not understood, each of which may have been one event.
    pub fn count_unread_lines(&mut self, count: u64, first: u64) {
        if count > 0 {
            self.unweighed.lines = self.unweighed.lines.saturating_add(count);
            self.unweighed.first_line.get_or_insert(first);
        }
    }

    /// A file has been read. Its losses are weighed against what it held, so that no large file hides a small one's.
    pub(crate) fn end_part(&mut self, kept: Kept) {
        let lost = std::mem::take(&mut self.unweighed);
        if lost.samples > 0 {
            self.add(Finding::loss(FindingKind::LostSamples, "", lost.samples, kept.samples));
        }
        if lost.events > 0 {
            self.add(Finding::loss(FindingKind::LostEvents, "", lost.events, kept.rows));
        }
        if let Some(first) = lost.first_line {
            self.add(Finding::loss(FindingKind::UnreadLines, first.to_string(), lost.lines, kept.rows));
        }
        self.part_rows.push(kept.rows);
    }

    /// All files have been read. If they gave no rows, what was skipped is all that the input holds.
    pub(crate) fn end(&mut self) {
        let has_trace = self.findings.iter().any(|finding| finding.kind == FindingKind::UndecodedTrace);
        if has_trace || self.part_rows.iter().any(|rows| *rows > 0) {
            return;
        }
        for finding in self.findings.iter_mut().filter(|finding| finding.kind == FindingKind::Skipped) {
            finding.share.get_or_insert(1.0);
        }
    }

    /// A collector says that it lost `reported` samples or events in all, in making the files `parts`. What those say
    /// themselves is the same loss, so the larger count holds. With no files, it is weighed against the whole input.
    pub fn confirm_lost(&mut self, parts: &[usize], reported: u64) {
        let lost_in_parts = |kind| {
            let findings = self.findings.iter().filter(|finding| finding.kind == kind && parts.contains(&finding.part));
            findings.fold(0, |sum: u64, finding| sum.saturating_add(finding.count))
        };
        let events = reported.saturating_sub(lost_in_parts(FindingKind::LostSamples));
        if events <= lost_in_parts(FindingKind::LostEvents) {
            return;
        }
        let own_rows = self.part_rows.iter().enumerate().filter(|(part, _)| parts.is_empty() || parts.contains(part));
        let kept = own_rows.fold(0, |sum: u64, (_, rows)| sum.saturating_add(*rows));
        let mut total = Finding::loss(FindingKind::LostEvents, "", events, kept);
        total.source = self.id;
        total.part = parts.first().copied().unwrap_or(self.current_part());
        let is_repeated =
            |finding: &mut Finding| finding.kind == FindingKind::LostEvents && parts.contains(&finding.part);
        for repeated in self.findings.extract_if(.., is_repeated) {
            if repeated.share > total.share {
                total.share = repeated.share;
            }
        }
        self.findings.push(total);
    }

    /// The sum of the counts of its findings of one kind.
    pub fn count(&self, kind: FindingKind) -> u64 {
        let findings = self.findings.iter().filter(|finding| finding.kind == kind);
        findings.fold(0, |sum, finding| sum.saturating_add(finding.count))
    }

    /// How many samples and events the recorders dropped.
    pub fn lost(&self) -> u64 {
        self.count(FindingKind::LostSamples).saturating_add(self.count(FindingKind::LostEvents))
    }

    /// The largest share that any of its files lost. The losses of one file add up.
    pub fn lost_share(&self) -> f64 {
        let mut by_part = BTreeMap::<usize, f64>::new();
        for finding in self.findings.iter().filter(|finding| finding.kind.is_loss()) {
            *by_part.entry(finding.part).or_default() += finding.share.unwrap_or(0.0);
        }
        by_part.into_values().fold(0.0, f64::max).min(1.0)
    }

    /// Why it is not whole. Empty if it is, apart from losses that are too small to matter.
    pub fn incompleteness(&self) -> Vec<String> {
        let mut reasons = Vec::new();
        for finding in self.findings.iter().filter(|finding| finding.kind.is_loss() && finding.share.is_none()) {
            let is_reason = finding.kind == FindingKind::IncompleteCapture;
            reasons.push(if is_reason { finding.subject.clone() } else { finding.message() });
        }
        if self.lost_share() > SIGNIFICANT_SHARE {
            reasons.push(format!("{:.2}% of its samples or events were lost", 100.0 * self.lost_share()));
        }
        reasons
    }

    /// Its findings as the properties of plugin API 1.0.
    pub fn finding_properties(&self) -> Vec<(&'static str, String)> {
        let mut properties = Vec::new();
        for finding in &self.findings {
            if finding.severity() == Severity::Warning {
                properties.push(("warning", finding.with_remedy_after(finding.message())));
            }
            match finding.kind {
                FindingKind::Skipped => properties.push(("dropped", format!("{} {}", finding.count, finding.subject))),
                FindingKind::TruncatedStacks => {
                    properties.push(("dropped", format!("{} outer ends of truncated stacks", finding.count)));
                }
                _ => {}
            }
        }
        for reason in self.incompleteness() {
            properties.push(("incomplete", reason));
        }
        properties.push(("lost", self.lost().to_string()));
        properties.push(("lost-percent", (100.0 * self.lost_share()).to_string()));
        if let unread @ 1.. = self.count(FindingKind::UnreadLines) {
            properties.push(("unread-lines", unread.to_string()));
        }
        properties
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn source() -> Source {
        Source::new(SourceId(0), "input")
    }

    fn read_file(source: &mut Source, lost: u64, rows: u64) {
        source.count_lost(lost);
        source.end_part(Kept { samples: 0, rows });
    }

    #[test]
    fn a_loss_above_one_percent_of_its_own_file_makes_an_input_incomplete() {
        for (lost, kept, is_whole) in [(0, 0, true), (10, 990, true), (11, 989, false), (1, 0, false)] {
            let mut source = source();
            read_file(&mut source, lost, kept);
            read_file(&mut source, 0, 1_000_000);
            assert_eq!(source.incompleteness().is_empty(), is_whole, "{lost} of {kept}");
        }
    }

    #[test]
    fn the_losses_of_one_file_add_up_and_the_shares_of_several_do_not() {
        let mut source = source();
        read_file(&mut source, 6, 994);
        read_file(&mut source, 6, 994);
        assert_eq!(source.lost(), 12);
        assert_eq!(source.lost_share(), 0.006);
        source.add(Finding::loss(FindingKind::LostData, "chunks", 6, 994));
        read_file(&mut source, 6, 994);
        assert_eq!(source.lost_share(), 0.012);
    }

    #[test]
    fn a_collectors_count_repeats_that_of_its_own_files_and_adds_to_that_of_others() {
        for (reported, lost) in [(0, 80), (30, 80), (100, 150)] {
            let mut source = source();
            read_file(&mut source, 30, 900);
            read_file(&mut source, 50, 1_000_000);
            source.confirm_lost(&[0], reported);
            assert_eq!(source.lost(), lost);
            assert_eq!(source.findings.len(), 2);
        }
    }

    #[test]
    fn endless_kinds_of_damage_take_bounded_room_and_leave_the_input_incomplete() {
        let mut source = source();
        for number in 0..2 * MAX_SUBJECTS {
            source.count_dropped(&number.to_string(), 1);
            source.report_damage(number.to_string());
        }
        assert_eq!(source.findings.len(), 2 * (MAX_SUBJECTS + 1));
        assert_eq!(source.count(FindingKind::Skipped), 2 * MAX_SUBJECTS as u64);
        assert_eq!(source.incompleteness().len(), MAX_SUBJECTS + 1);
    }
}

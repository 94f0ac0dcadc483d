//! What a trace says of its own losses.

use foldhash::HashSet;
use std::collections::BTreeSet;
use tracehost_model::{Finding, FindingKind, Source};
use tracehost_protobuf::{
    Fields, Value,
    perfetto::{buffer_stats, ftrace_cpu_stats, ftrace_phase, ftrace_stats, trace_stats},
};

/// How many events a warning names.
const MAX_NAMES_SHOWN: usize = 4;
const MAX_MESSAGES: usize = 16;

#[derive(Default)]
pub(super) struct Losses {
    /// The kernel's counts of lost events.
    lost_at_start: u64,
    lost_at_end: u64,
    /// From the last statistics.
    buffers: Vec<Buffer>,
    unknown_events: u64,
    messages: BTreeSet<String>,
    seen_sequences: HashSet<u64>,
    sequence_gaps: u64,
    pub bundle_gaps: u64,
}

/// Counts of one of the service's buffers. The first three are of chunks.
struct Buffer {
    written: u64,
    overwritten: u64,
    discarded: u64,
    writer_losses: u64,
    violations: u64,
}

fn sum(messages: impl Iterator<Item = u64>) -> u64 {
    messages.fold(0, u64::saturating_add)
}

impl Losses {
    pub fn add_ftrace_stats(&mut self, stats: &Fields) {
        let counts = [ftrace_cpu_stats::OVERRUN, ftrace_cpu_stats::COMMIT_OVERRUN, ftrace_cpu_stats::DROPPED_EVENTS];
        let of_cpu = |cpu: Value| sum(counts.iter().map(|field| cpu.fields().get(*field).uint()));
        let lost = sum(stats.every(ftrace_stats::CPU_STATS).map(of_cpu));
        match stats.get(ftrace_stats::PHASE).uint() {
            ftrace_phase::START_OF_TRACE => self.lost_at_start = lost,
            ftrace_phase::END_OF_TRACE => self.lost_at_end = lost,
            _ => {}
        }
        let texts = |field| stats.every(field).map(Value::text).filter(|text| !text.trim().is_empty());
        // Any configuration asks for some that only other kernels have.
        self.unknown_events = self.unknown_events.max(texts(ftrace_stats::UNKNOWN_FTRACE_EVENTS).count() as u64);
        for (field, what) in [
            (ftrace_stats::ATRACE_ERRORS, "atrace said"),
            (ftrace_stats::FAILED_FTRACE_EVENTS, "these events could not be turned on"),
        ] {
            let words: Vec<_> = texts(field).collect();
            if !words.is_empty() && self.messages.len() < MAX_MESSAGES {
                let (named, others) = words.split_at(words.len().min(MAX_NAMES_SHOWN));
                let more = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
                self.messages.insert(format!("{what}: {}{more}", named.join(", ").trim()));
            }
        }
    }

    /// Only the buffers' counts are of this trace. The service's own are of its whole life.
    pub fn add_trace_stats(&mut self, stats: &Fields) {
        let buffer = |counts: Fields| Buffer {
            written: counts.get(buffer_stats::CHUNKS_WRITTEN).uint(),
            overwritten: counts.get(buffer_stats::CHUNKS_OVERWRITTEN).uint(),
            discarded: counts.get(buffer_stats::CHUNKS_DISCARDED).uint(),
            writer_losses: counts.get(buffer_stats::TRACE_WRITER_PACKET_LOSS).uint(),
            violations: counts.get(buffer_stats::ABI_VIOLATIONS).uint(),
        };
        self.buffers = stats.every(trace_stats::BUFFER_STATS).map(Value::fields).map(buffer).collect();
    }

    /// Whether a ring buffer has lost the start of what was written to it.
    pub fn has_wrapped(&self) -> bool {
        self.buffers.iter().any(|buffer| buffer.overwritten > 0)
    }

    /// The first packet of a sequence always says that one before it was dropped.
    pub fn note_packet(&mut self, sequence: u64, follows_gap: bool) {
        if follows_gap && !self.seen_sequences.insert(sequence) {
            self.sequence_gaps += 1;
        }
    }

    pub fn report(self, source: &mut Source) {
        let lost_events = self.lost_at_end.saturating_sub(self.lost_at_start);
        source.count_lost(lost_events);
        // A buffer's share is of its own data, so only the worst one's counts.
        let of_buffer = |buffer: &Buffer| {
            let lost = buffer.overwritten.saturating_add(buffer.discarded);
            Finding::loss(
                FindingKind::LostData,
                "chunks that a full buffer dropped",
                lost,
                buffer.written.saturating_sub(buffer.overwritten),
            )
        };
        let total = |count: fn(&Buffer) -> u64| sum(self.buffers.iter().map(count));
        let losses = self.buffers.iter().map(of_buffer).filter(|finding| finding.count > 0);
        if let Some(worst) = losses.max_by(|one, other| one.share.unwrap_or(0.0).total_cmp(&other.share.unwrap_or(0.0)))
        {
            source.add(worst.with_count(total(|buffer| buffer.overwritten.saturating_add(buffer.discarded))));
        }
        source
            .count_dropped("kinds of kernel event that were asked for and that this kernel lacks", self.unknown_events);
        let of_unknown_size = [
            ("gaps in what a program wrote", total(|buffer| buffer.writer_losses)),
            ("invalid chunks", total(|buffer| buffer.violations)),
            ("gaps in its packets", self.sequence_gaps),
            ("gaps in its kernel events", if lost_events > 0 { 0 } else { self.bundle_gaps }),
        ];
        for (what, count) in of_unknown_size {
            if count > 0 {
                source.add(
                    Finding::new(FindingKind::LostData, what)
                        .with_count(count)
                        .with_remedy("record with a larger buffer"),
                );
            }
        }
        for message in self.messages {
            source.add(Finding::new(FindingKind::Anomaly, message));
        }
    }
}

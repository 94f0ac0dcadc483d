//! What a trace says of its own losses.

use foldhash::HashSet;
use std::collections::BTreeSet;
use tracehost_model::Source;
use tracehost_protobuf::{
    Fields, Value,
    perfetto::{buffer_stats, ftrace_cpu_stats, ftrace_phase, ftrace_stats, trace_stats},
};

/// How many events a warning names.
const NAMED: usize = 4;

#[derive(Default)]
pub(super) struct Losses {
    /// The kernel's count of lost events as the trace started, and as it ended.
    kernel: [u64; 2],
    /// From the last statistics.
    buffers: Vec<Buffer>,
    /// The service counts these over all its sessions, so they may be another trace's.
    service_discarded: u64,
    service_invalid: u64,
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
            ftrace_phase::START_OF_TRACE => self.kernel[0] = lost,
            ftrace_phase::END_OF_TRACE => self.kernel[1] = lost,
            _ => {}
        }
        let lists = [
            (ftrace_stats::ATRACE_ERRORS, "atrace said"),
            (ftrace_stats::UNKNOWN_FTRACE_EVENTS, "the kernel lacks these events"),
            (ftrace_stats::FAILED_FTRACE_EVENTS, "these events could not be turned on"),
        ];
        for (field, what) in lists {
            let words: Vec<_> = stats.every(field).map(Value::text).filter(|word| !word.trim().is_empty()).collect();
            if !words.is_empty() && self.messages.len() < 16 {
                let (named, others) = words.split_at(words.len().min(NAMED));
                let more = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
                self.messages.insert(format!("{what}: {}{more}", named.join(", ").trim()));
            }
        }
    }

    pub fn add_trace_stats(&mut self, stats: &Fields) {
        let buffer = |counts: Fields| Buffer {
            written: counts.get(buffer_stats::CHUNKS_WRITTEN).uint(),
            overwritten: counts.get(buffer_stats::CHUNKS_OVERWRITTEN).uint(),
            discarded: counts.get(buffer_stats::CHUNKS_DISCARDED).uint(),
            writer_losses: counts.get(buffer_stats::TRACE_WRITER_PACKET_LOSS).uint(),
            violations: counts.get(buffer_stats::ABI_VIOLATIONS).uint(),
        };
        self.buffers = stats.every(trace_stats::BUFFER_STATS).map(Value::fields).map(buffer).collect();
        self.service_discarded = stats.get(trace_stats::CHUNKS_DISCARDED).uint();
        self.service_invalid = stats.get(trace_stats::INVALID_PACKETS).uint();
    }

    /// The first packet of a sequence always says that one before it was dropped.
    pub fn note_packet(&mut self, sequence: u64, follows_gap: bool) {
        if follows_gap && !self.seen_sequences.insert(sequence) {
            self.sequence_gaps += 1;
        }
    }

    pub fn report(self, source: &mut Source) {
        let lost_events = self.kernel[1].saturating_sub(self.kernel[0]);
        source.count_lost(lost_events);
        for buffer in &self.buffers {
            let lost = buffer.overwritten.saturating_add(buffer.discarded);
            source.weigh_loss(lost, buffer.written.saturating_sub(buffer.overwritten));
        }
        let total = |count: fn(&Buffer) -> u64| sum(self.buffers.iter().map(count));
        let mut of_known_size = vec![
            ("chunks were overwritten in a full ring buffer", total(|buffer| buffer.overwritten)),
            (
                "chunks were lost for lack of room",
                total(|buffer| buffer.discarded).saturating_add(self.service_discarded),
            ),
            ("packets were invalid", self.service_invalid),
        ];
        let mut of_unknown_size = vec![
            ("times a program lost packets", total(|buffer| buffer.writer_losses)),
            ("chunks were invalid", total(|buffer| buffer.violations)),
            ("gaps are in its packets", self.sequence_gaps),
        ];
        let kernel_gaps = if lost_events > 0 { &mut of_known_size } else { &mut of_unknown_size };
        kernel_gaps.push(("gaps are in its kernel events", self.bundle_gaps));
        let describe = |(what, count): (&str, u64)| {
            (count > 0).then(|| format!("the trace lost data: {count} {what}; a larger buffer would help"))
        };
        source.warnings.extend(of_known_size.into_iter().filter_map(describe));
        for message in of_unknown_size.into_iter().filter_map(describe) {
            source.report_damage(message);
        }
        source.warnings.extend(self.messages);
    }
}

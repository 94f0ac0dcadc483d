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
    /// From the last statistics: what happened, and how often.
    buffers: Vec<(&'static str, u64)>,
    messages: BTreeSet<String>,
    seen_sequences: HashSet<u64>,
    sequence_gaps: u64,
    pub bundle_gaps: u64,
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
        let of_buffers = |field| sum(stats.every(trace_stats::BUFFER_STATS).map(|one| one.fields().get(field).uint()));
        let discarded = of_buffers(buffer_stats::CHUNKS_DISCARDED);
        let invalid = of_buffers(buffer_stats::ABI_VIOLATIONS);
        self.buffers = vec![
            ("chunks were overwritten in a full ring buffer", of_buffers(buffer_stats::CHUNKS_OVERWRITTEN)),
            (
                "chunks were lost for lack of room",
                discarded.saturating_add(stats.get(trace_stats::CHUNKS_DISCARDED).uint()),
            ),
            ("times a program lost packets", of_buffers(buffer_stats::TRACE_WRITER_PACKET_LOSS)),
            ("packets were invalid", invalid.saturating_add(stats.get(trace_stats::INVALID_PACKETS).uint())),
        ];
    }

    /// The first packet of a sequence always says that one before it was dropped.
    pub fn note_packet(&mut self, sequence: u64, follows_gap: bool) {
        if follows_gap && !self.seen_sequences.insert(sequence) {
            self.sequence_gaps += 1;
        }
    }

    pub fn report(self, source: &mut Source) {
        source.count_lost(self.kernel[1].saturating_sub(self.kernel[0]));
        let gaps =
            [("gaps are in its packets", self.sequence_gaps), ("gaps are in its kernel events", self.bundle_gaps)];
        for (what, count) in self.buffers.into_iter().chain(gaps).filter(|loss| loss.1 > 0) {
            source.warnings.push(format!("the trace lost data: {count} {what}; a larger buffer would help"));
        }
        source.warnings.extend(self.messages);
    }
}

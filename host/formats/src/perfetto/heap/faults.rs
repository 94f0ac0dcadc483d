//! What heapprofd says has gone wrong.

use super::ProcessKey;
use crate::perfetto::sequence::Context;
use foldhash::HashMap;
use std::collections::{BTreeMap, BTreeSet};
use tracehost_model::{Finding, FindingKind, Source};
use tracehost_protobuf::{
    Fields, Value,
    perfetto::{client_error, heap_dump, heap_stats, profile_packet},
};

/// Why a process's profile ends early, or is missing. One that merely disconnected has exited, and its last dump is
/// whole.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    Overrun,
    Corruption,
    ClientError,
    Guardrail,
    Rejected,
}

impl Fault {
    /// Those of a `ProcessHeapSamples`.
    fn all_of(dump: &Fields) -> impl Iterator<Item = Self> {
        dump.clone().filter(|(_, value)| value.uint() != 0).filter_map(|(number, value)| match number {
            heap_dump::BUFFER_OVERRAN => Some(Self::Overrun),
            heap_dump::CLIENT_ERROR if value.uint() == client_error::HIT_TIMEOUT => Some(Self::Overrun),
            heap_dump::CLIENT_ERROR => Some(Self::ClientError),
            heap_dump::BUFFER_CORRUPTED => Some(Self::Corruption),
            heap_dump::HIT_GUARDRAIL => Some(Self::Guardrail),
            heap_dump::REJECTED_CONCURRENT => Some(Self::Rejected),
            _ => None,
        })
    }

    fn finding(self, pid: i32) -> Finding {
        let ended =
            |cause| Finding::new(FindingKind::Damage, format!("the heap profile of process {pid} ends early: {cause}"));
        match self {
            Self::Overrun => {
                ended("it allocated faster than heapprofd could unwind").with_remedy("record with a larger --interval")
            }
            Self::Corruption => ended("the buffer that it shares with heapprofd was corrupted"),
            Self::ClientError => ended("heapprofd's client in it failed, as it does on a stack of unknown bounds"),
            Self::Guardrail => ended("heapprofd reached its config's limit on memory or CPU time"),
            Self::Rejected => {
                Finding::new(FindingKind::Damage, format!("process {pid} has no heap profile: another session had it"))
                    .with_remedy("stop that session, and record again")
            }
        }
    }
}

/// A process's counts of samples, over all its heaps and dumps.
#[derive(Default)]
struct Unwinding {
    samples: u64,
    errors: u64,
    /// The errors that came after a root, by call stack.
    harmless: HashMap<u64, u64>,
}

impl Unwinding {
    fn truncated(&self) -> u64 {
        self.harmless.values().copied().fold(self.errors, u64::saturating_sub)
    }
}

#[derive(Default)]
pub(super) struct Faults {
    by_pid: BTreeSet<(i32, Fault)>,
    unwinding: BTreeMap<ProcessKey, Unwinding>,
    /// By sequence.
    next_indices: HashMap<u64, u64>,
    has_gap: bool,
}

impl Faults {
    /// Takes in a `ProfilePacket`.
    pub fn add_packet(&mut self, packet: &Fields, context: &Context) {
        // The packet that tells of a rejection has no index.
        if let Some(index) = packet.find_value(profile_packet::INDEX).map(Value::uint) {
            let expected = self.next_indices.insert(context.id, index.wrapping_add(1));
            self.has_gap |= index != expected.unwrap_or(0);
        }
        for dump in packet.every(profile_packet::PROCESS_DUMPS).map(Value::fields) {
            let pid = dump.get(heap_dump::PID).int32();
            self.by_pid.extend(Fault::all_of(&dump).map(|fault| (pid, fault)));
            let stats = dump.get(heap_dump::STATS).fields();
            let unwinding = self.unwinding.entry(ProcessKey { sequence: context.id, pid }).or_default();
            unwinding.samples = unwinding.samples.max(stats.get(heap_stats::HEAP_SAMPLES).uint());
            unwinding.errors = unwinding.errors.max(stats.get(heap_stats::UNWINDING_ERRORS).uint());
        }
    }

    /// A call stack, which has so many samples by now, is whole although the unwinder failed.
    pub fn excuse_unwinding_errors(&mut self, sequence: u64, pid: i32, callstack: u64, samples: u64) {
        self.unwinding.entry(ProcessKey { sequence, pid }).or_default().harmless.insert(callstack, samples);
    }

    pub fn report(&self, source: &mut Source) {
        for (pid, fault) in &self.by_pid {
            source.add(fault.finding(*pid));
        }
        if self.has_gap {
            source.report_damage("some packets of its heap dumps are missing");
        }
        let total = |count: fn(&Unwinding) -> u64| self.unwinding.values().map(count).fold(0, u64::saturating_add);
        let truncated = total(Unwinding::truncated);
        if truncated > 0 {
            let finding = Finding::new(FindingKind::TruncatedStacks, "where heapprofd could not unwind");
            source.add(finding.with_count(truncated).with_share(truncated, total(|process| process.samples)));
        }
    }
}

/// The finding for a heap profile that is empty. heapprofd gives its reasons only to Android's log.
pub(super) fn no_samples(has_processes: bool) -> Finding {
    if has_processes {
        return Finding::new(FindingKind::NoSamples, "heapprofd sampled no allocation")
            .with_remedy("record for longer, or with a smaller --interval");
    }
    Finding::new(FindingKind::NoSamples, "heapprofd profiled no process").with_remedy(
        "the program must run and allocate during the recording, be linked dynamically, and on a user build be a \
         profileable or debuggable app; `adb logcat -s perfetto libc` may say more",
    )
}

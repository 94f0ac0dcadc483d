//! Joining the packets of one dump. Its call stacks are written after the samples that refer to them.

use super::ledger::Totals;
use crate::perfetto::sequence::{Context, State};
use foldhash::HashMap;
use tracehost_model::Time;
use tracehost_protobuf::{
    Fields, Value,
    perfetto::{builtin_clock, heap_dump, heap_sample, interned_data, profile_packet},
};

/// The only heap before Android 12, whose dumps name none.
const MALLOC_HEAP: &str = "libc.malloc";
/// heapprofd's own limit, in bytes.
const MAX_HEAP_NAME: usize = 64;

pub(super) struct Entry {
    pub callstack: u64,
    /// At the maximum, what was live then counts as allocated.
    pub totals: Totals,
}

/// The part of a dump that is of one heap of one process.
pub(super) struct HeapDump {
    pub pid: i32,
    pub name: String,
    pub time: Time,
    pub interval: Option<u64>,
    pub is_at_maximum: bool,
    pub entries: Vec<Entry>,
}

#[derive(Default)]
pub(super) struct Dump {
    pub heaps: Vec<HeapDump>,
    /// What Android 10 interns in the packets themselves. It holds for this dump only.
    pub tables: State,
}

/// The dump that one sequence is writing.
#[derive(Default)]
pub(super) struct Assembly {
    dump: Dump,
    /// Positions in the dump's heaps, by pid, name and timestamp.
    positions: HashMap<(i32, String, u64), usize>,
}

/// Whether a `HeapSample` was recorded with `dump_at_max`.
pub(super) fn is_at_maximum(sample: &Fields) -> bool {
    sample.find_value(heap_sample::SELF_MAX).is_some()
}

/// The count at the maximum was wrong until shortly before dumps stated their original interval.
fn entry(sample: &Fields, has_true_max_count: bool) -> Entry {
    let number = |field| sample.get(field).uint();
    let totals = if is_at_maximum(sample) {
        let samples = if has_true_max_count { number(heap_sample::SELF_MAX_COUNT) } else { 0 };
        Totals { allocated: number(heap_sample::SELF_MAX), freed: 0, samples }
    } else {
        Totals {
            allocated: number(heap_sample::SELF_ALLOCATED),
            freed: number(heap_sample::SELF_FREED),
            samples: number(heap_sample::ALLOC_COUNT),
        }
    };
    Entry { callstack: number(heap_sample::CALLSTACK_ID), totals }
}

fn heap_name(header: &Fields) -> String {
    match header.get(heap_dump::HEAP_NAME).bytes() {
        [] => MALLOC_HEAP.into(),
        name => String::from_utf8_lossy(&name[..name.len().min(MAX_HEAP_NAME)]).into(),
    }
}

/// The time of a `ProcessHeapSamples`, which is that of its last allocation. Before the first, it is its packet's.
fn time_of(fields: &Fields, context: &mut Context) -> Time {
    let timestamp = fields.get(heap_dump::TIMESTAMP).uint();
    if timestamp == 0 && fields.find_value(heap_dump::SAMPLES).is_none() {
        return context.time.unwrap_or(Time::UNKNOWN);
    }
    context.convert(builtin_clock::MONOTONIC_COARSE, timestamp)
}

impl Assembly {
    /// Takes in a `ProfilePacket`, and gives the dump if that was its last.
    pub fn add(&mut self, packet: Fields, context: &mut Context) -> Option<Dump> {
        let mut is_continued = false;
        for (number, value) in packet {
            let tables = &mut self.dump.tables;
            match number {
                profile_packet::STRINGS => {
                    for table in [interned_data::FUNCTION_NAMES, interned_data::MAPPING_PATHS, interned_data::BUILD_IDS]
                    {
                        tables.intern(table, value);
                    }
                }
                profile_packet::MAPPINGS => tables.intern(interned_data::MAPPINGS, value),
                profile_packet::FRAMES => tables.intern(interned_data::FRAMES, value),
                profile_packet::CALLSTACKS => tables.intern(interned_data::CALLSTACKS, value),
                profile_packet::PROCESS_DUMPS => self.add_heap(&value.fields(), context),
                profile_packet::CONTINUED => is_continued = value.uint() != 0,
                _ => {}
            }
        }
        if is_continued { None } else { Some(std::mem::take(self).dump) }
    }

    /// Takes in a `ProcessHeapSamples`. Each packet of a large one repeats its header.
    fn add_heap(&mut self, fields: &Fields, context: &mut Context) {
        if fields.get(heap_dump::REJECTED_CONCURRENT).uint() != 0 {
            return;
        }
        if let start @ 1.. = fields.get(heap_dump::START_TIMESTAMP).uint() {
            let start = context.convert(builtin_clock::MONOTONIC_COARSE, start);
            context.builder.cover(start);
        }
        let pid = fields.get(heap_dump::PID).int32();
        let name = heap_name(fields);
        let timestamp = fields.get(heap_dump::TIMESTAMP).uint();
        let heaps = &mut self.dump.heaps;
        let position = *self.positions.entry((pid, name.clone(), timestamp)).or_insert(heaps.len());
        if position == heaps.len() {
            let time = time_of(fields, context);
            let interval = fields.find_value(heap_dump::SAMPLING_INTERVAL_BYTES).map(Value::uint);
            heaps.push(HeapDump { pid, name, time, interval, is_at_maximum: false, entries: Vec::new() });
        }
        let heap = &mut heaps[position];
        let has_true_max_count = fields.get(heap_dump::ORIG_SAMPLING_INTERVAL_BYTES).uint() > 0;
        for sample in fields.every(heap_dump::SAMPLES).map(Value::fields) {
            heap.is_at_maximum |= is_at_maximum(&sample);
            heap.entries.push(entry(&sample, has_true_max_count));
        }
    }

    pub fn is_under_way(&self) -> bool {
        !self.dump.heaps.is_empty()
    }
}

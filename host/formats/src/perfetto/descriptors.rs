//! The descriptors of tracks, processes and threads. A track may be described after its first event, so the first
//! pass collects them.

use super::{arguments::CommandLine, sequence::Context};
use foldhash::HashMap;
use tracehost_model::Builder;
use tracehost_protobuf::{
    Fields, Value,
    perfetto::{counter_descriptor, counter_unit, process_descriptor, thread_descriptor, track_descriptor},
};

/// How deep tracks may nest. Parents that form a ring end here too.
const MAX_ANCESTORS: usize = 64;

/// A thread's ids.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct ThreadIds {
    pub pid: i32,
    pub tid: i32,
}

#[derive(Default)]
pub(super) struct Descriptor {
    pub name: String,
    parent: Option<u64>,
    pid: Option<i32>,
    pub thread: Option<ThreadIds>,
    pub counter: Option<Counter>,
}

pub(super) struct Counter {
    pub unit: String,
    pub multiplier: f64,
    pub is_incremental: bool,
}

#[derive(Default)]
pub(super) struct Descriptors {
    by_uuid: HashMap<u64, Descriptor>,
}

fn thread_ids(thread: &Fields) -> ThreadIds {
    ThreadIds { pid: thread.get(thread_descriptor::PID).int32(), tid: thread.get(thread_descriptor::TID).int32() }
}

fn counter(counter: &Fields) -> Counter {
    let unit = match (counter.find_value(counter_descriptor::UNIT_NAME), counter.get(counter_descriptor::UNIT).uint()) {
        (Some(name), _) => name.text().into(),
        (None, counter_unit::TIME_NS) => "ns".into(),
        (None, counter_unit::SIZE_BYTES) => "bytes".into(),
        (None, _) => String::new(),
    };
    let multiplier = counter.get(counter_descriptor::UNIT_MULTIPLIER).uint().max(1) as f64;
    Counter { unit, multiplier, is_incremental: counter.get(counter_descriptor::IS_INCREMENTAL).uint() != 0 }
}

impl Descriptors {
    /// Takes in a `TrackDescriptor`, which adds to any earlier one of its track.
    pub fn add(&mut self, track: Fields) {
        let descriptor = self.by_uuid.entry(track.get(track_descriptor::UUID).uint()).or_default();
        for (number, value) in track {
            match number {
                track_descriptor::NAME | track_descriptor::STATIC_NAME | track_descriptor::ATRACE_NAME => {
                    descriptor.name = value.text().into();
                }
                track_descriptor::PARENT_UUID => descriptor.parent = Some(value.uint()),
                track_descriptor::PROCESS => descriptor.pid = Some(value.fields().get(process_descriptor::PID).int32()),
                track_descriptor::THREAD => descriptor.thread = Some(thread_ids(&value.fields())),
                track_descriptor::COUNTER => descriptor.counter = Some(counter(&value.fields())),
                _ => {}
            }
        }
    }

    pub fn get(&self, uuid: u64) -> Option<&Descriptor> {
        self.by_uuid.get(&uuid)
    }

    /// A track, its parent, and so on.
    fn lineage(&self, uuid: u64) -> impl Iterator<Item = &Descriptor> {
        std::iter::successors(self.get(uuid), |track| self.get(track.parent?)).take(MAX_ANCESTORS)
    }

    /// The process that a track is of, or lies under.
    pub fn pid(&self, uuid: u64) -> Option<i32> {
        self.lineage(uuid).find_map(|track| track.thread.map(|thread| thread.pid).or(track.pid))
    }

    /// The thread that a track is of, or lies under.
    pub fn thread(&self, uuid: u64) -> Option<ThreadIds> {
        self.lineage(uuid).find_map(|track| track.thread)
    }
}

/// Takes the name in a `ProcessDescriptor`.
pub(super) fn name_process(process: &Fields, builder: &mut Builder) {
    let program = || CommandLine::of(process, process_descriptor::CMDLINE).program();
    let name = process.find_value(process_descriptor::PROCESS_NAME).map_or_else(program, Value::bytes);
    builder.name_process(process.get(process_descriptor::PID).int32(), &String::from_utf8_lossy(name));
}

/// Takes the names in a `TrackDescriptor`. They come after those of the process trees, and so override them.
pub(super) fn name_owner(track: Fields, context: &mut Context) {
    for (number, value) in track {
        match number {
            track_descriptor::PROCESS => name_process(&value.fields(), context.builder),
            track_descriptor::THREAD => describe_sequence(&value.fields(), context),
            _ => {}
        }
    }
}

/// Takes in a `ThreadDescriptor`. The events of its sequence that name no track are then of that thread.
pub(super) fn describe_sequence(thread: &Fields, context: &mut Context) {
    let ids = thread_ids(thread);
    context.builder.list_thread(Some(ids.pid), ids.tid, thread.get(thread_descriptor::THREAD_NAME).bytes());
    context.sequence.thread = Some(ids);
    context.sequence.reference_time = thread.get(thread_descriptor::REFERENCE_TIMESTAMP_US).uint().wrapping_mul(1000);
}

//! Track events. Several writers may share a track, and describe it late, so events are kept until all has been read.

use super::sequence::{Context, State};
use crate::Result;
use foldhash::HashMap;
use tracehost_model::{
    Arguments, Blob, BlobReader, Blobs, Builder, Order, Owner, Row, Span, Spool, Time, TrackId, TrackKind,
};
use tracehost_protobuf::{
    Fields, Value,
    perfetto::{
        builtin_clock, counter_descriptor, counter_unit, debug_annotation, interned_data, legacy_event,
        packet_defaults, process_descriptor, thread_descriptor, track_descriptor, track_event, track_event_type,
    },
};

/// How deep arguments, tracks and open slices may nest.
const MAX_ARGUMENT_DEPTH: usize = 8;
const MAX_ANCESTORS: usize = 64;
const MAX_OPEN: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    Described(u64),
    /// A pid and a tid.
    Thread(i32, i32),
    /// An old-style asynchronous id, in a process or not.
    Async(Option<i32>, u64),
}

#[derive(Default, Clone)]
struct Description {
    name: String,
    parent: Option<u64>,
    pid: Option<i32>,
    tid: Option<i32>,
    counter: Option<Counter>,
}

#[derive(Clone)]
struct Counter {
    unit: String,
    multiplier: f64,
    is_incremental: bool,
}

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Mark {
    time: Time,
    /// The bits of a counter's value, or an instant's duration.
    value: u64,
    /// The name, and each argument's key and value, separated by NULs.
    text: Blob,
    /// An index into `keys`.
    track: u32,
    /// One of `track_event_type`.
    kind: u32,
}

impl Row for Mark {
    type Key = Time;

    fn key(&self) -> Time {
        self.time
    }
}

#[derive(Default)]
pub(super) struct Tracks {
    descriptions: HashMap<u64, Description>,
    keys: Vec<Key>,
    indexes: HashMap<Key, u32>,
    marks: Spool<Mark>,
    texts: Blobs,
    text: Vec<u8>,
}

pub(super) fn describe_process(process: &Fields, builder: &mut Builder) -> i32 {
    let pid = process.get(process_descriptor::PID).int32();
    let program = || super::arguments::CommandLine::of(process, process_descriptor::CMDLINE).program();
    let name = process.find_value(process_descriptor::PROCESS_NAME).map_or_else(program, Value::bytes);
    if !name.is_empty() {
        builder.name_process(pid, &String::from_utf8_lossy(name));
    }
    pid
}

fn describe_thread(thread: &Fields, builder: &mut Builder) -> (i32, i32) {
    let [pid, tid] = [thread_descriptor::PID, thread_descriptor::TID].map(|field| thread.get(field).int32());
    builder.list_thread(Some(pid), tid, thread.get(thread_descriptor::THREAD_NAME).bytes());
    (pid, tid)
}

/// An old-style sequence is of one thread.
pub(super) fn describe_sequence(thread: &Fields, context: &mut Context) {
    context.sequence.thread = Some(describe_thread(thread, context.builder));
    context.sequence.reference_time = thread.get(thread_descriptor::REFERENCE_TIMESTAMP_US).uint().wrapping_mul(1000);
}

fn describe_counter(counter: Fields) -> Counter {
    let unit = match (counter.get(counter_descriptor::UNIT).uint(), counter.find_value(counter_descriptor::UNIT_NAME)) {
        (_, Some(name)) => name.text().into(),
        (counter_unit::TIME_NS, _) => "ns".into(),
        (counter_unit::SIZE_BYTES, _) => "bytes".into(),
        _ => String::new(),
    };
    let multiplier = counter.get(counter_descriptor::UNIT_MULTIPLIER).uint().max(1) as f64;
    Counter { unit, multiplier, is_incremental: counter.get(counter_descriptor::IS_INCREMENTAL).uint() != 0 }
}

/// Appends an annotation's keys and values. Those inside it get keys that start with `key`.
fn add_argument(key: &str, annotation: Fields, state: &State, depth: usize, out: &mut Vec<u8>) {
    let interned =
        || state.string(interned_data::DEBUG_ANNOTATION_NAMES, annotation.get(debug_annotation::NAME_IID).uint());
    let key = format!("{key}{}", annotation.find_value(debug_annotation::NAME).unwrap_or_else(interned).text());
    for (index, (number, value)) in annotation.clone().enumerate() {
        let text = match number {
            debug_annotation::BOOL_VALUE => (value.uint() != 0).to_string(),
            debug_annotation::UINT_VALUE => value.uint().to_string(),
            debug_annotation::INT_VALUE => value.uint().cast_signed().to_string(),
            debug_annotation::DOUBLE_VALUE => value.double().to_string(),
            debug_annotation::POINTER_VALUE => format!("{:#x}", value.uint()),
            debug_annotation::STRING_VALUE | debug_annotation::LEGACY_JSON_VALUE => value.text().into(),
            debug_annotation::STRING_VALUE_IID => {
                state.string(interned_data::DEBUG_ANNOTATION_STRING_VALUES, value.uint()).text().into()
            }
            debug_annotation::DICT_ENTRIES | debug_annotation::ARRAY_VALUES if depth < MAX_ARGUMENT_DEPTH => {
                let position = index.saturating_sub(usize::from(depth == 0));
                let inner = if number == debug_annotation::ARRAY_VALUES {
                    format!("{key}[{position}]")
                } else {
                    format!("{key}.")
                };
                add_argument(&inner, value.fields(), state, depth + 1, out);
                continue;
            }
            _ => continue,
        };
        if out.len() < Blob::MAX_LENGTH {
            out.extend(
                [&key, &text]
                    .into_iter()
                    .flat_map(|word| [0].into_iter().chain(word.bytes().filter(|byte| *byte != 0))),
            );
        }
    }
}

/// What an event of Chrome's older kind is: its type, its duration, and its asynchronous track if it has one.
fn interpret_legacy(legacy: &Fields, pid: Option<i32>) -> Option<(u64, u64, Option<Key>)> {
    let shared = [legacy_event::UNSCOPED_ID, legacy_event::GLOBAL_ID].into_iter().find_map(|id| legacy.find_value(id));
    let local = || Key::Async(pid, legacy.get(legacy_event::LOCAL_ID).uint());
    let track = Some(shared.map_or_else(local, |id| Key::Async(None, id.uint())));
    Some(match legacy.get(legacy_event::PHASE).uint() as u8 {
        b'B' => (track_event_type::SLICE_BEGIN, 0, None),
        b'E' => (track_event_type::SLICE_END, 0, None),
        b'X' => (track_event_type::INSTANT, legacy.get(legacy_event::DURATION_US).uint().saturating_mul(1000), None),
        b'I' | b'i' | b'R' => (track_event_type::INSTANT, 0, None),
        b'b' | b'S' => (track_event_type::SLICE_BEGIN, 0, track),
        b'e' | b'F' => (track_event_type::SLICE_END, 0, track),
        b'n' => (track_event_type::INSTANT, 0, track),
        _ => return None,
    })
}

/// The fields of a `TrackEvent`.
#[derive(Default)]
struct Parsed<'a> {
    kind: u64,
    uuid: Option<u64>,
    name: Option<&'a [u8]>,
    name_id: u64,
    counter: f64,
    legacy: Option<Fields<'a>>,
    time: Option<Time>,
    has_arguments: bool,
}

impl<'a> Parsed<'a> {
    fn new(event: Fields<'a>, context: &mut Context) -> Self {
        let mut parsed = Self { time: context.time, ..Self::default() };
        for (number, value) in event {
            match number {
                track_event::TYPE => parsed.kind = value.uint(),
                track_event::TRACK_UUID => parsed.uuid = Some(value.uint()),
                track_event::NAME => parsed.name = Some(value.bytes()),
                track_event::NAME_IID => parsed.name_id = value.uint(),
                track_event::COUNTER_VALUE => parsed.counter = value.uint().cast_signed() as f64,
                track_event::DOUBLE_COUNTER_VALUE => parsed.counter = value.double(),
                track_event::LEGACY_EVENT => parsed.legacy = Some(value.fields()),
                track_event::DEBUG_ANNOTATIONS => parsed.has_arguments = true,
                track_event::TIMESTAMP_DELTA_US => parsed.time = Some(context.advance(value.uint())),
                track_event::TIMESTAMP_ABSOLUTE_US => {
                    parsed.time = Some(context.convert(builtin_clock::MONOTONIC, value.uint().wrapping_mul(1000)));
                }
                track_event::FLOW_IDS | track_event::FLOW_IDS_OLD => context.drop("flows between slices"),
                track_event::EXTRA_COUNTER_VALUES | track_event::EXTRA_DOUBLE_COUNTER_VALUES => {
                    context.drop("counter values that come with slices");
                }
                _ => {}
            }
        }
        parsed
    }
}

impl Tracks {
    pub fn describe(&mut self, track: Fields, builder: &mut Builder) {
        let description = self.descriptions.entry(track.get(track_descriptor::UUID).uint()).or_default();
        for (number, value) in track {
            match number {
                track_descriptor::NAME | track_descriptor::STATIC_NAME | track_descriptor::ATRACE_NAME => {
                    description.name = value.text().into();
                }
                track_descriptor::PARENT_UUID => description.parent = Some(value.uint()),
                track_descriptor::PROCESS => description.pid = Some(describe_process(&value.fields(), builder)),
                track_descriptor::THREAD => {
                    let (pid, tid) = describe_thread(&value.fields(), builder);
                    (description.pid, description.tid) = (Some(pid), Some(tid));
                }
                track_descriptor::COUNTER => description.counter = Some(describe_counter(value.fields())),
                _ => {}
            }
        }
    }

    fn counter_value(&self, uuid: u64, given: f64, state: &mut State) -> f64 {
        match self.descriptions.get(&uuid).and_then(|track| track.counter.as_ref()) {
            Some(counter) if counter.is_incremental => {
                let sum = state.counters.entry(uuid).or_default();
                *sum += given * counter.multiplier;
                *sum
            }
            Some(counter) => given * counter.multiplier,
            None => given,
        }
    }

    pub fn add_event(&mut self, event: Fields, context: &mut Context) {
        let mut parsed = Parsed::new(event.clone(), context);
        let Some(time) = parsed.time else { return context.drop("track events with no time") };
        let (state, thread) = (&mut context.sequence.state, context.sequence.thread);
        let default =
            || state.default_for(packet_defaults::TRACK_EVENT_DEFAULTS).fields().find_value(track_event::TRACK_UUID);
        let uuid = parsed.uuid.or_else(|| default().map(Value::uint));
        let mut key = match (uuid, thread) {
            (None, Some((pid, tid))) => Key::Thread(pid, tid),
            _ => Key::Described(uuid.unwrap_or(0)),
        };
        let mut value = 0;
        if let (0, Some(legacy)) = (parsed.kind, &parsed.legacy) {
            let pid = thread.map(|thread| thread.0).or_else(|| self.descriptions.get(&uuid?)?.pid);
            let (kind, duration, track) = interpret_legacy(legacy, pid).unwrap_or_default();
            (parsed.kind, value, key) = (kind, duration, track.unwrap_or(key));
            parsed.name_id = legacy.find_value(legacy_event::NAME_IID).map_or(parsed.name_id, Value::uint);
        }
        match parsed.kind {
            track_event_type::COUNTER => value = self.counter_value(uuid.unwrap_or(0), parsed.counter, state).to_bits(),
            track_event_type::SLICE_BEGIN | track_event_type::SLICE_END | track_event_type::INSTANT => {}
            _ => return context.drop("track events of other types"),
        }
        let name = parsed.name.unwrap_or_else(|| state.string(interned_data::EVENT_NAMES, parsed.name_id).bytes());
        self.text.clear();
        self.text.extend(name.iter().filter(|byte| **byte != 0));
        if parsed.has_arguments {
            for annotation in event.every(track_event::DEBUG_ANNOTATIONS) {
                add_argument("", annotation.fields(), state, 0, &mut self.text);
            }
        }
        let track = *self.indexes.entry(key).or_insert_with(|| {
            self.keys.push(key);
            self.keys.len() as u32 - 1
        });
        context.builder.cover(time);
        self.marks.push(Mark { time, value, text: self.texts.intern(&self.text), track, kind: parsed.kind as u32 });
    }

    /// The builder's track for a mark. One with no name of its own goes by that of its first slice.
    fn track(&self, mark: &Mark, name: &[u8], builder: &mut Builder) -> TrackId {
        let description = match self.keys[mark.track as usize] {
            Key::Described(uuid) => self.descriptions.get(&uuid).cloned().unwrap_or_default(),
            Key::Thread(pid, tid) => Description { pid: Some(pid), tid: Some(tid), ..Description::default() },
            Key::Async(pid, _) => Description { pid, ..Description::default() },
        };
        let is_counter = u64::from(mark.kind) == track_event_type::COUNTER;
        if let (Some(tid), false) = (description.tid, is_counter) {
            let task = builder.task(description.pid, tid, mark.time);
            return builder.thread_track(task);
        }
        let ancestors = std::iter::successors(Some(&description), |track| self.descriptions.get(&track.parent?));
        let pid = ancestors.take(MAX_ANCESTORS).find_map(|track| track.pid);
        let owner = pid.map_or(Owner::System, |pid| builder.process(pid, mark.time));
        let name = if description.name.is_empty() { name } else { description.name.as_bytes() };
        let unit = description.counter.as_ref().map_or("", |counter| &counter.unit);
        builder.track(if is_counter { TrackKind::Counter } else { TrackKind::Async }, owner, name, unit)
    }

    pub fn finish(self, builder: &mut Builder) -> Result<()> {
        let (mut marks, mut reader) = (self.marks.read(Order::Time)?, BlobReader::default());
        // For each key, its track of slices and its track of values.
        let mut tracks = vec![[None; 2]; self.keys.len()];
        let (mut open, mut unmatched) = (vec![Vec::<Mark>::new(); self.keys.len()], 0);
        let mut add = |mark: Mark, end: Time, builder: &mut Builder| -> Result<()> {
            let text = String::from_utf8_lossy(reader.get(&self.texts, mark.text)?);
            let mut words = text.split('\0');
            let (name, is_counter) =
                (words.next().unwrap_or_default().as_bytes(), u64::from(mark.kind) == track_event_type::COUNTER);
            let track = *tracks[mark.track as usize][usize::from(is_counter)]
                .get_or_insert_with(|| self.track(&mark, name, builder));
            if is_counter {
                builder.add_counter(track, mark.time, f64::from_bits(mark.value));
            } else {
                let mut arguments = Arguments::default();
                while let Some((key, value)) = words.next().zip(words.next()) {
                    arguments.push(key, value.into());
                }
                builder.add_slice(track, Span::new(mark.time, end), name, &arguments);
            }
            Ok(())
        };
        while let Some(mark) = marks.next_row()? {
            let open = &mut open[mark.track as usize];
            match u64::from(mark.kind) {
                track_event_type::SLICE_BEGIN if open.len() < MAX_OPEN => open.push(mark),
                track_event_type::SLICE_END => match open.pop() {
                    Some(begun) => add(begun, mark.time, builder)?,
                    None => unmatched += 1,
                },
                _ => add(mark, mark.time.after(mark.value), builder)?,
            }
        }
        let (unfinished, end) = (open.concat(), builder.last_time());
        builder.source().count_dropped("ends of slices that began before the trace", unmatched);
        builder
            .source()
            .count_dropped("ends of slices that outlast the trace, which end with it", unfinished.len() as u64);
        unfinished.into_iter().try_for_each(|mark| add(mark, end, builder))
    }
}

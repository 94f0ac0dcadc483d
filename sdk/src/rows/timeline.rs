//! Slices, flows and counters, handed to the host in batches.

use super::{
    CounterEvent, FlowBinding, FlowEvent, FlowRole, FlowStep, PackedArgument, PackedSlice, add_counter_events,
    add_flow_events, add_packed_slices,
};
use crate::Result;
use std::{borrow::Cow, fmt};

/// How many events of one kind a batch holds, and how much text.
const BATCH: usize = 1024;
const BATCH_TEXT: usize = 256 << 10;

/// What a [`SliceEvent`] does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// A slice begins.
    Begin,
    /// The innermost open slice of its name ends, or with an empty name, the innermost of all.
    End,
    /// A whole slice of this many nanoseconds. An instant has 0.
    Complete(u64),
}

/// The begin of a slice, its end, or both.
#[derive(Debug, Clone)]
pub struct SliceEvent<'a> {
    /// An end that has an `id` needs none.
    pub track: u32,
    /// If it has one, it is paired with the events of that id, and not with the others of its track.
    pub id: Option<u64>,
    /// When it happened.
    pub time: i64,
    /// What it does.
    pub phase: Phase,
    /// The slice's name.
    pub name: Cow<'a, str>,
    /// The flows that pass through its slice.
    pub flows: Vec<FlowStep>,
}

impl<'a> SliceEvent<'a> {
    /// One with no id or flows.
    #[inline]
    pub fn new(track: u32, time: i64, phase: Phase, name: impl Into<Cow<'a, str>>) -> Self {
        Self { track, id: None, time, phase, name: name.into(), flows: Vec::new() }
    }
}

impl FlowStep {
    /// A step of the flow with this id. [`id_of`](crate::decoding::id_of) makes one.
    pub fn new(id: u64, role: FlowRole) -> Self {
        Self { id, role: role.name().into() }
    }
}

/// The value of a slice's argument.
#[derive(Debug, Clone, PartialEq)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Value<'a> {
    Signed(i64),
    Unsigned(u64),
    Float(f64),
    Boolean(bool),
    Text(Cow<'a, str>),
}

/// Text is quoted, so that it cannot pass for a number.
impl fmt::Display for Value<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Signed(number) => write!(out, "{number}"),
            Self::Unsigned(number) => write!(out, "{number}"),
            Self::Float(number) => write!(out, "{number:?}"),
            Self::Boolean(truth) => write!(out, "{truth}"),
            Self::Text(text) => write!(out, "{text:?}"),
        }
    }
}

/// The arguments of one slice. One that is inside another has a key such as `outer.inner` or `list[2]`.
#[derive(Debug, Clone, Default)]
pub struct Arguments {
    packed: Vec<PackedArgument>,
    text: String,
}

impl Arguments {
    /// Adds one.
    #[inline]
    pub fn push(&mut self, key: &str, value: Value) {
        self.text += key;
        let (kind, value) = match value {
            Value::Signed(number) => (b'i', number.cast_unsigned()),
            Value::Unsigned(number) => (b'u', number),
            Value::Float(number) => (b'f', number.to_bits()),
            Value::Boolean(truth) => (b'b', truth.into()),
            Value::Text(text) => {
                self.text += &text;
                (b's', text.len() as u64)
            }
        };
        self.packed.push(PackedArgument { value, key_length: key.len() as u32, kind });
    }

    /// How many there are.
    #[inline]
    pub fn count(&self) -> usize {
        self.packed.len()
    }

    /// Removes them all, and keeps their memory for the next slice.
    #[inline]
    pub fn clear(&mut self) {
        self.packed.clear();
        self.text.clear();
    }
}

/// Collects a timeline's events in any order, and hands them to the host in batches. A decoder ends it with
/// [`Timeline::finish`].
///
/// ```
/// # use tracehost_sdk::{Decoder, Result, harness::Harness, rows::{self, Phase, SliceEvent, Timeline}};
/// # struct Calls;
/// # impl Decoder for Calls {
/// fn decode() -> Result {
///     let track = rows::add_thread_track(rows::add_thread(7, 7, "app"));
///     let mut timeline = Timeline::default();
///     timeline.slice(SliceEvent::new(track, 900, Phase::End, ""));
///     timeline.slice(SliceEvent::new(track, 100, Phase::Begin, "draw"));
///     timeline.finish()
/// }
/// # }
/// # let seen = Harness::default().decode::<Calls>();
/// # assert_eq!((seen.paired_slices[0].start, seen.paired_slices[0].end), (100, 900));
/// ```
#[derive(Default)]
pub struct Timeline {
    slices: Vec<PackedSlice>,
    /// Of all those slices, with their names in the text.
    arguments: Arguments,
    steps: Vec<FlowStep>,
    flows: Vec<FlowEvent>,
    counters: Vec<CounterEvent>,
}

impl Timeline {
    /// Adds a begin, an end or a whole slice.
    #[inline]
    pub fn slice(&mut self, event: SliceEvent) {
        self.slice_with_arguments(event, &Arguments::default());
    }

    /// The same with arguments. Those of an end join those of its begin.
    pub fn slice_with_arguments(&mut self, event: SliceEvent, arguments: &Arguments) {
        let (letter, length) = match event.phase {
            Phase::Begin => (b'B', 0),
            Phase::End => (b'E', 0),
            Phase::Complete(length) => (b'X', length),
        };
        self.slices.push(PackedSlice {
            time: event.time,
            length,
            id: event.id.unwrap_or(0),
            track: event.track,
            name_length: event.name.len() as u32,
            argument_count: arguments.count() as u32,
            flow_count: event.flows.len() as u32,
            phase: if event.id.is_some() { letter.to_ascii_lowercase() } else { letter },
        });
        self.arguments.text += &event.name;
        if arguments.count() > 0 {
            self.arguments.text += &arguments.text;
            self.arguments.packed.extend_from_slice(&arguments.packed);
        }
        if !event.flows.is_empty() {
            self.steps.extend(event.flows);
        }
        if self.slices.len() == BATCH || self.arguments.text.len() > BATCH_TEXT {
            self.flush_slices();
        }
    }

    fn flush_slices(&mut self) {
        add_packed_slices(&self.slices, &self.arguments.packed, &self.steps, &self.arguments.text);
        self.slices.clear();
        self.arguments.clear();
        self.steps.clear();
    }

    /// Adds a step of a flow that knows its slice only by a track and a time.
    pub fn flow(&mut self, step: FlowStep, track: u32, time: i64, binding: FlowBinding) {
        self.flows.push(FlowEvent { step, track, time, binding: binding.name().into() });
        if self.flows.len() == BATCH {
            add_flow_events(&self.flows);
            self.flows.clear();
        }
    }

    /// Adds a counter's new value, which must be finite.
    pub fn counter(&mut self, track: u32, time: i64, value: f64) -> Result {
        self.counters.push(CounterEvent { track, time, value });
        if self.counters.len() == BATCH {
            add_counter_events(&std::mem::take(&mut self.counters))?;
        }
        Ok(())
    }

    /// Hands over what is left.
    pub fn finish(mut self) -> Result {
        self.flush_slices();
        add_flow_events(&self.flows);
        Ok(add_counter_events(&self.counters)?)
    }
}

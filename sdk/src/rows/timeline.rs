//! Slices, flows and counters, handed to the host in batches.

use super::{
    CounterEvent, FlowBinding, FlowEvent, FlowRole, FlowStep, Phase, SliceEvent, Value, add_counter_events,
    add_flow_events, add_slice_events,
};
use crate::Result;
use std::fmt;

/// How many events of one kind a batch holds.
const BATCH: usize = 1024;

impl SliceEvent {
    /// One with no id, arguments or flows.
    pub fn new(track: u32, time: i64, phase: Phase, name: impl Into<String>) -> Self {
        Self { track, id: None, time, phase, name: name.into(), arguments: Vec::new(), flows: Vec::new() }
    }
}

impl FlowStep {
    /// A step of the flow with this id. [`id_of`](crate::decoding::id_of) makes one.
    pub fn new(id: u64, role: FlowRole) -> Self {
        Self { id, role: role.name().into() }
    }
}

/// Text is quoted, so that it cannot pass for a number.
impl fmt::Display for Value {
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
    slices: Vec<SliceEvent>,
    flows: Vec<FlowEvent>,
    counters: Vec<CounterEvent>,
}

impl Timeline {
    /// Adds a begin, an end or a whole slice.
    pub fn slice(&mut self, event: SliceEvent) {
        self.slices.push(event);
        if self.slices.len() == BATCH {
            add_slice_events(&self.slices);
            self.slices.clear();
        }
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
    pub fn finish(self) -> Result {
        add_slice_events(&self.slices);
        add_flow_events(&self.flows);
        Ok(add_counter_events(&self.counters)?)
    }
}

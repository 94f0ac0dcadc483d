//! Flows, which join slices. The rules are those of Perfetto's `FlowTracker`.
//!
//! A flow is the steps that share an id. Each step belongs to a slice, and gives an arrow from the slice of the step
//! before. Steps come in any order, and some know only their track and time, so they are joined when the file ends.

use super::{Builder, calls::hash};
use crate::{Flow, FlowEnd, Order, Row, Slice, SliceId, Spool, SpoolReader, Time, TrackId, event::closed_set};
use foldhash::HashMap;
use std::{hash::Hash, io, ops::Range};

closed_set! {
    /// What a step is to its flow.
    FlowRole {
        /// The flow starts here.
        Start = "start",
        /// It arrives here, and goes on from here.
        Step = "step",
        /// It arrives here. It may arrive elsewhere too, from the same slice.
        End = "end",
        /// A step if the flow has started, and otherwise its start.
        StartOrStep = "start-or-step",
        /// It arrives here, and its id is free for another flow.
        Terminate = "terminate",
    }
}

closed_set! {
    /// Which slice of its track a step belongs to.
    FlowBinding {
        /// The innermost one at the step's time.
        Enclosing = "enclosing",
        /// The first one that begins at that time or later.
        Next = "next",
    }
}

impl FlowRole {
    pub(super) fn code(self) -> u32 {
        self as u32
    }
}

/// One step of a flow.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FlowStep {
    /// What the steps of one flow share, within a file.
    pub id: u64,
    /// What it is to that flow.
    pub role: FlowRole,
}

impl FlowStep {
    /// A step of the flow whose steps agree in `key`.
    pub fn keyed(key: impl Hash, role: FlowRole) -> Self {
        Self { id: hash(key), role }
    }

    pub(super) fn from_code(id: u64, role: u32) -> Self {
        Self { id, role: FlowRole::ALL[role as usize] }
    }
}

/// How a [`Queued`] step finds its slice.
mod binding {
    pub const GIVEN: u32 = 0;
    pub const ENCLOSING: u32 = 1;
    pub const NEXT: u32 = 2;
}

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Queued {
    time: Time,
    id: u64,
    /// Only its track is set, unless it is given.
    slice: FlowEnd,
    role: u32,
    binding: u32,
}

/// Of the steps of one time, starts come first.
impl Row for Queued {
    type Key = (Time, bool);

    fn key(&self) -> Self::Key {
        (self.time, self.role != FlowRole::Start.code())
    }
}

#[derive(Default)]
pub(super) struct Tracker {
    steps: Spool<Queued>,
    /// The tracks that steps are bound to, for a [`Sweep`] to follow.
    tracks: HashMap<TrackId, TrackState>,
}

#[derive(Default)]
struct TrackState {
    /// The slices that may still enclose a step, outermost first.
    enclosing: Vec<Slice>,
    /// The slices whose flows arrive at the next one to begin.
    senders: Vec<FlowEnd>,
}

/// Walks a file's slices in time order, beside its steps.
struct Sweep<'a> {
    /// None if every step came with its slice.
    slices: Option<SpoolReader<Slice>>,
    next_slice: Option<Slice>,
    tracks: HashMap<TrackId, TrackState>,
    /// Each flow's latest slice.
    flows: HashMap<u64, FlowEnd>,
    arrows: &'a mut Spool<Flow>,
    /// Steps that have no slice or no start.
    unjoined: u64,
}

fn arrow(one: FlowEnd, other: FlowEnd) -> Flow {
    if one.start <= other.start { Flow { from: one, to: other } } else { Flow { from: other, to: one } }
}

impl Sweep<'_> {
    /// Takes in the slices that have begun by `time`.
    fn advance(&mut self, time: Time) -> io::Result<()> {
        let Some(slices) = &mut self.slices else { return Ok(()) };
        while let Some(slice) = self.next_slice.take_if(|slice| slice.start <= time) {
            self.next_slice = slices.next_row()?;
            let Some(track) = self.tracks.get_mut(&slice.track) else { continue };
            while track.enclosing.pop_if(|earlier| earlier.end <= slice.start).is_some() {}
            track.enclosing.push(slice);
            for sender in track.senders.drain(..) {
                self.arrows.push(arrow(sender, slice.flow_end()));
            }
        }
        Ok(())
    }

    fn add(&mut self, queued: Queued) {
        let step = FlowStep::from_code(queued.id, queued.role);
        if queued.binding == binding::GIVEN {
            return self.join(step, queued.slice);
        }
        let track = self.tracks.entry(queued.slice.track).or_default();
        while track.enclosing.pop_if(|slice| slice.end < queued.time).is_some() {}
        let found = match queued.binding {
            binding::NEXT => track.enclosing.get(track.enclosing.partition_point(|slice| slice.start < queued.time)),
            _ => track.enclosing.last(),
        };
        match (found.map(Slice::flow_end), self.flows.get(&step.id)) {
            (Some(slice), _) => self.join(step, slice),
            (None, Some(sender)) if queued.binding == binding::NEXT => track.senders.push(*sender),
            (None, _) => self.unjoined += 1,
        }
    }

    fn join(&mut self, step: FlowStep, slice: FlowEnd) {
        let sender = match step.role {
            FlowRole::Start | FlowRole::StartOrStep => self.flows.insert(step.id, slice),
            FlowRole::Step => self.flows.get_mut(&step.id).map(|latest| std::mem::replace(latest, slice)),
            FlowRole::End => self.flows.get(&step.id).copied(),
            FlowRole::Terminate => self.flows.remove(&step.id),
        };
        match (step.role, sender) {
            (FlowRole::Start, _) | (FlowRole::StartOrStep, None) => {}
            (_, Some(sender)) => self.arrows.push(arrow(sender, slice)),
            (_, None) => self.unjoined += 1,
        }
    }

    /// Gives how many steps have no slice or no start.
    fn run(mut self, steps: &Spool<Queued>) -> io::Result<u64> {
        if let Some(slices) = &mut self.slices {
            self.next_slice = slices.next_row()?;
        }
        let mut steps = steps.read(Order::Time)?;
        while let Some(step) = steps.next_row()? {
            self.advance(step.time)?;
            self.add(step);
        }
        self.advance(Time::MAX)?;
        Ok(self.unjoined + self.tracks.values().map(|track| track.senders.len() as u64).sum::<u64>())
    }
}

impl Builder {
    pub(super) fn add_flow_step(&mut self, step: FlowStep, time: Time, slice: FlowEnd) {
        self.flows.steps.push(Queued { time, id: step.id, slice, role: step.role.code(), binding: binding::GIVEN });
    }

    /// A step that is an event of its own, and belongs to a slice of `track`. Calls come in any order.
    pub fn add_flow_event(&mut self, step: FlowStep, track: TrackId, time: Time, binding: FlowBinding) {
        let binding = match binding {
            FlowBinding::Enclosing => binding::ENCLOSING,
            FlowBinding::Next => binding::NEXT,
        };
        let slice = FlowEnd { slice: SliceId::NONE, track, start: time };
        self.flows.tracks.entry(track).or_default();
        self.flows.steps.push(Queued { time, id: step.id, slice, role: step.role.code(), binding });
    }

    /// Called as a file ends, with the positions of its slices.
    pub(super) fn join_flows(&mut self, slices: &Range<usize>) -> io::Result<()> {
        let Tracker { steps, tracks } = std::mem::take(&mut self.flows);
        if steps.is_empty() {
            return Ok(());
        }
        let timeline = &mut self.profile.timeline;
        let earlier = 0..slices.start;
        let slices = (!tracks.is_empty()).then(|| timeline.slices.read_without(Order::Time, &[earlier])).transpose()?;
        let arrows = &mut timeline.flows;
        let sweep = Sweep { slices, next_slice: None, tracks, flows: HashMap::default(), arrows, unjoined: 0 };
        let unjoined = sweep.run(&steps)?;
        self.source().count_dropped("flow events that have no slice or no start", unjoined);
        Ok(())
    }
}

//! The events that are worked out from other rows: `off-cpu`, `wall` and `slices`.
//!
//! The profile is not changed. What they need of events, stacks, modules and threads is numbered after its own.

mod nesting;
mod slices;
mod user_time;
mod wall;

use crate::cached;
pub(crate) use nesting::Nesting;
pub(crate) use slices::SliceSamples;
use std::{io, sync::OnceLock};
use tracehost_model::{
    Addressing, Event, EventId, EventKind, EventRole, Id, Module, ModuleId, ModuleKind, OFF_CPU, Precision, Profile,
    SourceId, StackId, ThreadState, Unit, WALL,
};
pub(crate) use wall::{Waits, has_sampled_waits, has_scheduling, were_waits_asked_for};

/// The event whose stacks are nested slices, and whose weights are their own times.
const SLICES: &str = "slices";

/// A frame for time that has no recorded stack.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum StandIn {
    State(ThreadState),
    /// Time in the kernel, where only user space was sampled.
    UnsampledKernel,
}

pub(crate) const STAND_INS: [StandIn; 6] = [
    StandIn::State(ThreadState::RUNNING),
    StandIn::State(ThreadState::RUNNABLE),
    StandIn::State(ThreadState::SLEEPING),
    StandIn::State(ThreadState::DISK),
    StandIn::State(ThreadState::BLOCKED),
    StandIn::UnsampledKernel,
];

/// One of the derived events, in the order of their ids.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum DerivedEvent {
    /// The waits that ended within the recording.
    OffCpu,
    /// Each thread's time on and off the CPU, which adds up to its life.
    Wall,
    Slices,
}

impl DerivedEvent {
    pub const ALL: [Self; 3] = [Self::OffCpu, Self::Wall, Self::Slices];

    pub fn id(self, profile: &Profile) -> EventId {
        EventId::at(profile.events.rows().len() + self as usize)
    }

    pub fn event(self) -> Event {
        let event = |name: &str, kind, precision| Event {
            name: name.into(),
            unit: Unit::Nanoseconds,
            role: EventRole::Derived,
            kind,
            precision,
            has_length: true,
        };
        match self {
            Self::OffCpu => event(OFF_CPU, EventKind::OffCpuTime, Precision::Exact),
            Self::Wall => event(WALL, EventKind::WallTime, Precision::Sampled),
            Self::Slices => event(SLICES, EventKind::Other, Precision::Exact),
        }
    }
}

/// Whether an event of this name is derived from scheduling.
pub(crate) fn is_of_waits(name: &str) -> bool {
    name == OFF_CPU || name == WALL
}

/// Which of the derived events' stacks a tree holds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Extent {
    pub waits: bool,
    pub slices: bool,
}

impl Extent {
    pub fn covers(self, other: Self) -> bool {
        (self.waits || !other.waits) && (self.slices || !other.slices)
    }
}

fn stand_in_stack(profile: &Profile, stand_in: StandIn) -> StackId {
    StackId::at(profile.stacks.parents().len() + STAND_INS.iter().position(|known| *known == stand_in).unwrap_or(0))
}

/// The stack of a node of [`SliceSamples::tree`].
fn slice_stack(profile: &Profile, node: StackId) -> StackId {
    StackId::at(profile.stacks.parents().len() + STAND_INS.len() + node.index())
}

pub(crate) fn stand_in_name(stand_in: StandIn) -> String {
    match stand_in {
        StandIn::State(state) => format!("[{}]", state.name()),
        StandIn::UnsampledKernel => "[kernel, not sampled]".into(),
    }
}

fn can_have_waits(profile: &Profile) -> bool {
    has_scheduling(profile) || has_sampled_waits(profile)
}

/// One for each of [`STAND_INS`] if there can be waits, and then one for all slices if there are any.
pub(crate) fn modules(profile: &Profile) -> Vec<Module> {
    let states = if can_have_waits(profile) { STAND_INS.map(stand_in_name).into() } else { Vec::new() };
    let slices = (!profile.timeline.slices.is_empty()).then(|| format!("[{SLICES}]"));
    let module = |name: String| Module::new(SourceId::at(0), &name, ModuleKind::Unknown, Addressing::Opaque);
    states.into_iter().chain(slices).map(module).collect()
}

pub(crate) fn slice_module(profile: &Profile) -> ModuleId {
    ModuleId::at(profile.modules.len() + if can_have_waits(profile) { STAND_INS.len() } else { 0 })
}

/// A recording's derived events. Each is worked out when it is first shown.
#[derive(Default)]
pub struct Derived {
    waits: OnceLock<Waits>,
    slices: OnceLock<SliceSamples>,
}

impl Derived {
    pub(crate) fn waits(&self, profile: &Profile) -> io::Result<&Waits> {
        cached(&self.waits, || Waits::derive(profile))
    }

    /// Whether any wait has a recorded stack.
    pub(crate) fn has_wait_stacks(&self, profile: &Profile) -> io::Result<bool> {
        Ok(wall::may_have_wait_stacks(profile) && self.waits(profile)?.has_stacks)
    }

    pub(crate) fn slices(&self, profile: &Profile) -> io::Result<&SliceSamples> {
        cached(&self.slices, || SliceSamples::derive(profile))
    }
}

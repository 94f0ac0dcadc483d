//! The tables of everything that was read.

use crate::{
    EventId, Location, LocationId, Module, NamedFrame, ProcessorTrace, Row, Source, SourceId, Spool, StackId,
    StackTree, Table, TaskId, ThreadId, ThreadState, Timeline,
};
use foldhash::{HashMap, HashSet};
use std::{ops::Range, sync::Arc};

/// What an event's periods are in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Unit {
    Count,
    Nanoseconds,
    Bytes,
}

impl Unit {
    /// The name that plugins see.
    pub fn name(self) -> &'static str {
        match self {
            Self::Count => "count",
            Self::Nanoseconds => "nanoseconds",
            Self::Bytes => "bytes",
        }
    }

    /// The unit that has this [`name`](Self::name).
    pub fn named(name: &str) -> Option<Self> {
        [Self::Count, Self::Nanoseconds, Self::Bytes].into_iter().find(|unit| unit.name() == name)
    }
}

/// Where an event's samples come from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum EventRole {
    /// Each is a sample record of the input.
    Sampled,
    /// They came with other records, as the members of a group of counters do.
    Counted,
    /// They were worked out from other events and scheduling. An exporter sees them only on request.
    Derived,
}

impl EventRole {
    /// The name that plugins see.
    pub fn name(self) -> &'static str {
        match self {
            Self::Sampled => "sampled",
            Self::Counted => "counted",
            Self::Derived => "derived",
        }
    }
}

/// Something that has samples.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Event {
    /// Such as `cycles`.
    pub name: String,
    /// That of its periods.
    pub unit: Unit,
    /// Where its samples come from.
    pub role: EventRole,
}

/// A thread under one name.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Thread {
    /// Its input.
    pub source: SourceId,
    /// What it shares with its rows under other names, and not with a later thread that got the same tid.
    pub task: TaskId,
    /// -1 if unknown.
    pub pid: i32,
    /// -1 if unknown.
    pub tid: i32,
    /// Its `comm`.
    pub name: String,
    /// Its process's stated name, or else the last name of its main thread, or else its own.
    pub process_name: String,
    /// Its process's arguments, if they were recorded.
    pub command_line: Option<Arc<str>>,
}

/// One sample, or `count` equal ones from a histogram.
#[derive(Debug, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Sample {
    /// Nanoseconds; 0 if unknown. A wait starts then, and lasts for its period.
    pub time: u64,
    /// The weight of them all.
    pub period: u64,
    /// A node of [`Profile::stacks`].
    pub stack: StackId,
    /// Who ran.
    pub thread: ThreadId,
    /// What was counted.
    pub event: EventId,
    /// Where it ran.
    pub cpu: u32,
    /// How many.
    pub count: u64,
    /// [`ThreadState::RUNNING`], except in the waits of a derived event.
    pub state: ThreadState,
    /// Zero.
    pub padding: [u8; 7],
}

impl Sample {
    /// One sample of a running thread, with no time or CPU.
    #[inline]
    pub fn new(event: EventId, thread: ThreadId, stack: StackId, period: u64) -> Self {
        let (cpu, state) = (crate::NO_CPU, ThreadState::RUNNING);
        Self { time: 0, period, stack, thread, event, cpu, count: 1, state, padding: [0; 7] }
    }
}

impl Row for Sample {
    fn order(&self) -> (u64, u64) {
        (self.time, 0)
    }
}

/// The rows that came from one file, by their positions in the tables.
#[derive(Debug, Clone, Default)]
#[expect(missing_docs, reason = "each is a range of the table of that name")]
pub struct Part {
    pub samples: Range<usize>,
    pub runs: Range<usize>,
    pub slices: Range<usize>,
    pub counters: Range<usize>,
    pub logs: Range<usize>,
    pub traces: Range<usize>,
}

impl Part {
    /// Whether the file gave no rows.
    pub fn is_empty(&self) -> bool {
        [&self.samples, &self.runs, &self.slices, &self.counters, &self.logs, &self.traces]
            .into_iter()
            .all(Range::is_empty)
    }
}

/// Everything that was read from all inputs, with addresses not yet named. A [`Builder`](crate::Builder) makes it.
#[non_exhaustive]
#[derive(Default)]
pub struct Profile {
    /// The inputs.
    pub sources: Vec<Source>,
    /// Sampled events. Inputs share those of one name and unit.
    pub events: Table<EventId, Event>,
    /// Threads.
    pub threads: Table<ThreadId, Thread>,
    /// Modules, including those that nothing hit.
    pub modules: Vec<Module>,
    /// Addresses that were hit, and frames that came with their names.
    pub locations: Table<LocationId, Location>,
    /// The locations that came with their names.
    pub named_frames: HashMap<LocationId, NamedFrame>,
    /// A tree of locations.
    pub stacks: StackTree,
    /// The samples.
    pub samples: Spool<Sample>,
    /// How many samples those rows stand for, without the derived ones.
    pub sample_count: u64,
    /// What traces hold.
    pub timeline: Timeline,
    /// Hardware traces, one for each input that has any.
    pub processor_traces: Vec<ProcessorTrace>,
    /// The first and last time of any row.
    pub time_range: Option<(u64, u64)>,
    /// Whether any wait of the derived events has a recorded stack.
    pub has_wait_stacks: bool,
    /// The threads that slept through nearly all of their recording, unless all did. Set with the derived events.
    pub idle_tasks: HashSet<TaskId>,
}

impl Profile {
    /// The locations that only a binary can name.
    pub fn addresses(&self) -> impl Iterator<Item = (LocationId, &Location)> {
        let all = (0..).map(LocationId).zip(self.locations.rows());
        all.filter(|(id, _)| !self.named_frames.contains_key(id))
    }
}

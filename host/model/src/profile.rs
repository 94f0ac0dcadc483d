//! The tables of everything that was read.

use crate::{
    Event, EventId, Id, Label, LabelSetId, Location, LocationId, Module, NamedFrame, ProcessId, ProcessorTrace, Row,
    Source, SourceId, Span, Spool, StackId, StackTree, Table, TaskId, ThreadId, ThreadState, Time, Timeline,
};
use foldhash::HashMap;
use std::{ops::Range, sync::Arc};

/// A thread under one name.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Thread {
    /// Its input.
    pub source: SourceId,
    /// What it shares with its rows under other names, and not with a later thread that got the same tid.
    pub task: TaskId,
    /// What it shares with the other threads of its process, and not with a later process that got the same pid.
    /// None if its process is unknown.
    pub process: ProcessId,
    /// -1 if unknown.
    pub pid: i32,
    /// -1 if unknown.
    pub tid: i32,
    /// Its `comm`.
    pub name: String,
    /// Whether its task had no other row after this one.
    pub is_latest: bool,
    /// Its process's stated name, or else the last name of its main thread, or else its own.
    pub process_name: String,
    /// Its process's arguments, if they were recorded.
    pub command_line: Option<Arc<str>>,
    /// The position of the run that started it, among its input's.
    pub run: Option<u32>,
}

impl Thread {
    /// Whether it is what a kernel runs when there is nothing to do. A program's own trace may have a tid of 0 too.
    #[inline]
    pub fn is_idle_task(&self) -> bool {
        self.tid == 0 && self.pid <= 0
    }

    /// Whether it is tracehost's own launcher.
    #[inline]
    pub fn is_launcher(&self) -> bool {
        self.name == crate::LAUNCHER
    }
}

/// One sample, or `count` equal ones from a histogram.
#[derive(Debug, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Sample {
    /// It may be [`Time::UNKNOWN`]. See also [`Event::has_length`](crate::Event::has_length).
    pub time: Time,
    /// The weight of them all, in the event's unit. It is finite, and may be negative or fractional.
    pub weight: f64,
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
    /// One of [`Profile::label_sets`], or none.
    pub labels: LabelSetId,
    /// [`ThreadState::RUNNING`], except in the waits of a derived event.
    pub state: ThreadState,
    /// Zero.
    pub padding: [u8; 3],
}

impl Sample {
    /// One sample of a running thread, with no time or CPU.
    #[inline]
    pub fn new(event: EventId, thread: ThreadId, stack: StackId, weight: f64) -> Self {
        Self {
            time: Time::UNKNOWN,
            weight,
            stack,
            thread,
            event,
            cpu: crate::NO_CPU,
            count: 1,
            labels: LabelSetId::NONE,
            state: ThreadState::RUNNING,
            padding: [0; 3],
        }
    }
}

const _: () = assert!(size_of::<Sample>() == 48);

impl Row for Sample {
    type Key = Time;

    fn key(&self) -> Time {
        self.time
    }
}

/// The rows that came from one file, by their positions in the tables.
#[derive(Debug, Clone, Default)]
#[expect(missing_docs, reason = "each is a range of the table of that name")]
pub struct Part {
    pub samples: Range<usize>,
    pub runs: Range<usize>,
    pub slices: Range<usize>,
    pub flows: Range<usize>,
    pub counters: Range<usize>,
    pub logs: Range<usize>,
    pub traces: Range<usize>,
}

impl Part {
    /// Whether the file gave no rows.
    pub fn is_empty(&self) -> bool {
        [&self.samples, &self.runs, &self.slices, &self.flows, &self.counters, &self.logs, &self.traces]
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
    /// The labels of samples. Each set is sorted, and none is empty.
    pub label_sets: Table<LabelSetId, Vec<Label>>,
    /// How many samples those rows stand for.
    pub sample_count: u64,
    /// What traces hold.
    pub timeline: Timeline,
    /// Hardware traces, one for each input that has any.
    pub processor_traces: Vec<ProcessorTrace>,
    /// The first and last time of any row.
    pub time_range: Option<Span>,
}

impl Profile {
    /// The labels of a set. [`LabelSetId::NONE`] has none.
    pub fn labels(&self, set: LabelSetId) -> &[Label] {
        self.label_sets.rows().get(set.index()).map_or(&[], Vec::as_slice)
    }

    /// The locations that only a binary can name.
    pub fn addresses(&self) -> impl Iterator<Item = (LocationId, &Location)> {
        let all = (0..).map(LocationId).zip(self.locations.rows());
        all.filter(|(id, _)| !self.named_frames.contains_key(id))
    }
}

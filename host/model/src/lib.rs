//! What a recording is once it has been read: tables that the [`Builder`] fills and exporters drain.
//!
//! This crate knows no file format, no target and no plugin. Whatever grows with the length of a recording goes
//! into a [`Spool`], which moves to disk; only what grows with its variety (stacks, threads, names) stays in memory.

mod blobs;
mod builder;
mod command_runs;
mod dense_map;
mod event;
mod findings;
mod heap;
mod ids;
mod io;
mod mappings;
mod module;
mod names;
mod processor_trace;
mod profile;
mod shares;
mod short_name;
mod slots;
mod source;
mod spool;
mod stack_tree;
mod table;
pub mod text;
mod time;
mod timeline;
mod trace_events;
mod unwind;
mod value;

pub use blobs::{Blob, BlobReader, Blobs};
pub use builder::{
    Builder, COMM_LENGTH, ClockMap, FlowBinding, FlowRole, FlowStep, FunctionCall, FunctionEntry, FunctionExit, Lane,
    NameSource, Origin, Owner, Phase, SliceEvent, TRUNCATED, ThreadHistory, UNFINISHED, intake, is_shortened,
};
pub use command_runs::{CommandRun, LAUNCHER, Measure, PidRange};
pub use dense_map::DenseMap;
pub use event::{Event, EventKind, EventRole, OFF_CPU, Precision, SYSCALL_TIME, Unit, WALL, without_core_kind};
pub use findings::{Finding, FindingKind, SIGNIFICANT_SHARE, Severity, count_of};
pub use heap::{DISPERSION, HeapEvent};
pub use ids::*;
pub use io::{BYTES_READ, FileRange, read_at, read_file, read_range};
pub use mappings::{Mappings, NearestExecs, ProcessMemory, Region, SpaceVersion};
pub use module::{
    Addressing, BuildId, EmbeddedSymbols, Location, Module, ModuleKind, NamedFrame, Symbol, kallsyms_entries,
    parse_kallsyms,
};
pub use names::{Function, HIDDEN, Names, Rewritable, Rewrite};
pub use processor_trace::{Image, ProcessorTrace, Switch, TraceBuffer, TracedProcess};
pub use profile::{Part, Profile, Sample, Thread};
pub use shares::{Affected, CodeFindings, SAMPLES_FOR_SHARES};
pub use short_name::short_name;
pub use slots::Slots;
pub use source::Source;
pub use spool::{Order, Row, Spool, SpoolReader};
pub use stack_tree::StackTree;
pub use table::Table;
pub use time::{Span, Time};
pub use timeline::{
    Counter, EndState, Flow, FlowEnd, Log, PROBE, Run, SYSCALL, Slice, ThreadState, Timeline, Track, TrackKind, Wait,
};
pub use trace_events::{EventCount, EventSource, EventStream, Fields, TraceEvent};
pub use unwind::{
    Arch, CodeMap, FrameRole, GeneratedCode, Join, Mapped, Overlap, Position, Registers, Snapshot, StackEnd,
    ThreadUnwinder, Unwinder,
};
pub use value::{Arguments, Label, LabelValue, Value};

/// The deepest stack that is kept. Frames beyond it are dropped from the outer end.
pub const MAX_STACK_DEPTH: usize = 8192;

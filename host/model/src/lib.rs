//! What a recording is once it has been read: tables that the [`Builder`] fills and exporters drain.
//!
//! This crate knows no file format, no target and no plugin. Whatever grows with the length of a recording goes
//! into a [`Spool`], which moves to disk; only what grows with its variety (stacks, threads, names) stays in memory.

mod blobs;
mod builder;
mod events;
mod filter;
mod findings;
mod ids;
mod io;
mod module;
mod names;
mod processor_trace;
mod profile;
mod short_name;
mod slots;
mod source;
mod spool;
mod stack_tree;
mod table;
pub mod text;
mod timeline;
mod unwind;
mod windows;

pub use blobs::{Blob, BlobReader, Blobs};
pub use builder::{
    Builder, ClockMap, NameSource, OFF_CPU, Origin, Owner, TRUNCATED, ThreadHistory, WALL,
    mappings::{Region, Spaces, View},
};
pub use events::{EventSource, EventStream, Fields, TraceEvent, Value};
pub use filter::{Filter, Selection, TimeRange, Total, matches_comm, matches_event, without_core_kind};
pub use findings::{Finding, FindingKind, Severity};
pub use ids::*;
pub use io::{BYTES_READ, FileRange, read_at, read_range};
pub use module::{
    Addressing, BuildId, EmbeddedSymbols, Location, Module, ModuleKind, NamedFrame, Symbol, parse_kallsyms,
};
pub use names::{Function, Names, Rewritable, Rewrite};
pub use processor_trace::{Image, ProcessorTrace, Switch, TraceBuffer, TracedProcess};
pub use profile::{Event, EventRole, Part, Profile, Sample, Thread, Unit};
pub use short_name::short_name;
pub use slots::Slots;
pub use source::{Source, TOLERATED_LOSS_PERCENT, loss_percent};
pub use spool::{Row, Spool, SpoolReader};
pub use stack_tree::{Descent, StackTree};
pub use table::Table;
pub use timeline::{Counter, Log, Run, Slice, ThreadState, Timeline, Track, TrackKind};
pub use unwind::{
    Arch, CodeMap, FrameRole, GeneratedCode, Join, Mapped, Overlap, Position, Registers, Snapshot, StackEnd,
    ThreadUnwinder, Unwinder,
};

/// The deepest stack that is kept. Frames beyond it are dropped from the outer end.
pub const MAX_STACK_DEPTH: usize = 8192;

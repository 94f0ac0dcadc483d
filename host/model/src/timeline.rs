//! What traces say happened when.

use crate::{KindId, Row, SourceId, Spool, Table, ThreadId, TrackId};
use std::{
    fs::File,
    io::{self, Write},
};

/// What a track holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum TrackKind {
    /// The nested slices of one thread.
    Thread,
    /// Slices that may overlap.
    Async,
    /// The values of one counter.
    Counter,
}

/// A row of the timeline.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Track {
    /// Its input.
    pub source: SourceId,
    /// Its label.
    pub name: String,
    /// What it holds.
    pub kind: TrackKind,
    /// A counter's unit, or empty.
    pub unit: String,
    /// Its thread, or one of its process's, or none.
    pub thread: ThreadId,
    /// Its CPU, or [`NO_CPU`](crate::NO_CPU).
    pub cpu: u32,
}

/// A stretch during which one thread held one CPU.
#[derive(Debug, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Run {
    /// When it was switched in.
    pub start: u64,
    /// When it was switched out.
    pub end: u64,
    /// When it was woken; 0 if it was not.
    pub woken: u64,
    /// Who woke it.
    pub waker: ThreadId,
    /// Who ran.
    pub thread: ThreadId,
    /// Where.
    pub cpu: u32,
    /// Its kernel priority.
    pub priority: i16,
    /// The letter of the state that it was left in; 0 if the trace ended first.
    pub end_state: u16,
}

/// A named stretch of time.
#[derive(Debug, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Slice {
    /// When it began.
    pub start: u64,
    /// When it ended.
    pub end: u64,
    /// Where its name lies, for [`Timeline::slice_name`].
    name_offset: u64,
    name_length: u32,
    /// Its track.
    pub track: TrackId,
}

/// A counter's new value.
#[derive(Debug, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Counter {
    /// When it changed.
    pub time: u64,
    /// To what.
    pub value: f64,
    /// Its track.
    pub track: TrackId,
    padding: u32,
}

impl Row for Run {
    fn order(&self) -> (u64, u64) {
        (self.start, 0)
    }
}

impl Row for Slice {
    fn order(&self) -> (u64, u64) {
        (self.start, !self.end)
    }
}

impl Row for Counter {
    fn order(&self) -> (u64, u64) {
        (self.time, 0)
    }
}

/// One event of a trace, valid until the next is read.
#[derive(Debug, Clone, Copy)]
pub struct TraceEvent<'a> {
    /// Nanoseconds.
    pub time: u64,
    /// Its kind.
    pub kind: KindId,
    /// Where it happened.
    pub cpu: u32,
    /// Who was running.
    pub thread: ThreadId,
    /// The kernel's flag letters, or nothing.
    pub flags: &'a [u8],
    /// Its fields as the kernel prints them.
    pub fields: &'a [u8],
    /// Whether it became part of a run, a slice or a counter.
    pub modelled: bool,
}

impl TraceEvent<'_> {
    /// Appends the event as one line of the kernel's text, with the tgid column.
    pub fn write_line(&self, name: &str, thread: &crate::Thread, out: &mut Vec<u8>) -> io::Result<()> {
        let comm = if thread.tid == 0 { "<idle>" } else { &thread.name };
        let comm = if comm.contains(char::is_control) { &comm.replace(char::is_control, "?") } else { comm };
        write!(out, "{comm:>16}-{:<7} ", thread.tid)?;
        if thread.pid > 0 { write!(out, "({:>7})", thread.pid) } else { write!(out, "(-------)") }?;
        write!(out, " [{:03}] ", self.cpu)?;
        out.extend_from_slice(if self.flags.is_empty() { b"...." } else { self.flags });
        let microseconds = self.time.saturating_add(500) / 1000;
        write!(out, " {:>5}.{:06}: ", microseconds / 1_000_000, microseconds % 1_000_000)?;
        // The kernel prints these few without their names.
        let bare = match name {
            "sys_enter" | "sys_exit" => self.fields.starts_with(b"sys_"),
            "kernel_stack" | "user_stack" => self.fields.starts_with(b"<"),
            _ => name == "function" && !self.fields.starts_with(b" "),
        };
        if !bare {
            write!(out, "{name}: ")?;
        }
        // A tab keeps each further line of an event from passing for an event, or for a comment.
        for (index, line) in self.fields.split(|byte| *byte == b'\n').enumerate() {
            let is_marked = index == 0 || line.starts_with(b"\t") || line.starts_with(b" => ");
            out.extend((!is_marked).then_some(b'\t').iter().chain(line).chain(b"\n"));
        }
        Ok(())
    }
}

/// A trace that can be read again. Events are too many to keep, and few exporters want them.
pub trait EventSource: Send + Sync {
    /// Starts from the first event.
    fn open(&self) -> io::Result<Box<dyn EventStream>>;
}

/// One reading of an [`EventSource`].
pub trait EventStream: Send {
    /// Shows the next events to `visit`, and says whether there were any.
    fn next_batch(&mut self, visit: &mut dyn FnMut(TraceEvent<'_>)) -> io::Result<bool>;
}

/// Scheduling, slices, counters and raw events.
#[derive(Default)]
pub struct Timeline {
    /// The tracks.
    pub tracks: Table<TrackId, Track>,
    /// Scheduling.
    pub runs: Spool<Run>,
    /// Slices.
    pub slices: Spool<Slice>,
    /// Counter values.
    pub counters: Spool<Counter>,
    /// The names of trace events.
    pub kinds: Table<KindId, String>,
    /// How many events there are of each kind.
    pub kind_counts: Vec<u64>,
    /// The traces.
    pub traces: Vec<Box<dyn EventSource>>,
    names: Names,
}

/// Slice names often hold a frame number, so they are as many as the slices. Recent ones are shared, and older
/// ones move to disk.
#[derive(Default)]
struct Names {
    recent: foldhash::HashMap<Box<[u8]>, u64>,
    tail: Vec<u8>,
    spilled: u64,
    file: Option<File>,
}

impl Timeline {
    /// Adds a counter value.
    pub fn add_counter(&mut self, track: TrackId, time: u64, value: f64) {
        self.counters.push(Counter { time, value, track, padding: 0 });
    }

    /// Adds a slice.
    pub fn add_slice(&mut self, track: TrackId, start: u64, end: u64, name: &[u8]) -> io::Result<()> {
        let names = &mut self.names;
        let name_offset = match names.recent.get(name) {
            Some(offset) => *offset,
            None => {
                if names.tail.len() > 2 << 20 {
                    let file = match &mut names.file {
                        Some(file) => file,
                        None => names.file.insert(tempfile::tempfile()?),
                    };
                    file.write_all(&names.tail)?;
                    names.spilled += names.tail.len() as u64;
                    names.tail.clear();
                    names.recent.clear();
                }
                let offset = names.spilled + names.tail.len() as u64;
                names.tail.extend_from_slice(name);
                names.recent.insert(name.into(), offset);
                offset
            }
        };
        self.slices.push(Slice { start, end: end.max(start), name_offset, name_length: name.len() as u32, track });
        Ok(())
    }

    /// A slice's name.
    pub fn slice_name(&self, slice: &Slice) -> io::Result<String> {
        let mut name = vec![0; slice.name_length as usize];
        match (slice.name_offset.checked_sub(self.names.spilled), &self.names.file) {
            (None, Some(file)) => drop(crate::read_at(file, slice.name_offset, &mut name)?),
            (at, _) => name.copy_from_slice(&self.names.tail[at.unwrap_or(0) as usize..][..slice.name_length as usize]),
        }
        Ok(String::from_utf8(name).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()))
    }
}

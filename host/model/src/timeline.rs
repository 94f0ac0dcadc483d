//! What traces say happened when.

use crate::{Blob, BlobReader, Blobs, EventSource, KindId, Row, SourceId, Spool, StringId, Table, ThreadId, TrackId};
use std::io;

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

/// What a thread is doing, as far as the scheduler goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub struct ThreadState(pub u8);

impl ThreadState {
    /// On a CPU.
    pub const RUNNING: Self = Self(0);
    /// Ready, and kept from a CPU.
    pub const RUNNABLE: Self = Self(b'R');
    /// Waiting for a lock, a timer, a pipe and so on.
    pub const SLEEPING: Self = Self(b'S');
    /// In uninterruptible sleep, which is mostly I/O.
    pub const DISK: Self = Self(b'D');
    /// One of the last two: the recording does not say which.
    pub const BLOCKED: Self = Self(b'B');

    /// From the letter that a thread was switched out with.
    pub fn of_letter(letter: u8) -> Self {
        match letter {
            b'R' | b'D' | b'B' => Self(letter),
            _ => Self::SLEEPING,
        }
    }

    /// Its name.
    pub fn name(self) -> &'static str {
        match self {
            Self::RUNNING => "running",
            Self::RUNNABLE => "runnable",
            Self::DISK => "disk",
            Self::BLOCKED => "blocked",
            _ => "sleeping",
        }
    }
}

/// A stretch during which one thread held one CPU, and the wait before it.
#[derive(Debug, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Run {
    /// When it was switched in.
    pub start: u64,
    /// When it was switched out.
    pub end: u64,
    /// When it was woken; 0 if it was not.
    pub woken: u64,
    /// When its run before this one ended; 0 if that is unknown.
    pub slept: u64,
    /// Who woke it. None if an interrupt did.
    pub waker: ThreadId,
    /// Who ran.
    pub thread: ThreadId,
    /// Where.
    pub cpu: u32,
    /// One of [`Timeline::blocked_reasons`], or none.
    pub blocked_reason: StringId,
    /// Its kernel priority.
    pub priority: i32,
    /// The letter of the state that it was left in; 0 if the trace ended first.
    pub end_state: u8,
    /// The state that it was in from `slept` on.
    pub wait_state: ThreadState,
    /// Zero.
    pub padding: u16,
}

impl Run {
    /// The wait before it as start, end and state: asleep until woken, and then runnable. Either part may be missing.
    pub fn wait(&self) -> impl Iterator<Item = (u64, u64, ThreadState)> + use<> {
        let ready = match (self.wait_state, self.woken) {
            (ThreadState::RUNNABLE, _) if self.slept != 0 => self.slept,
            (_, 0) => self.start,
            (_, woken) => woken.max(self.slept),
        };
        let asleep = (if self.slept == 0 { ready } else { self.slept }, ready, self.wait_state);
        [asleep, (ready, self.start, ThreadState::RUNNABLE)].into_iter().filter(|(start, end, _)| start < end)
    }
}

/// A named stretch of time.
#[derive(Debug, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Slice {
    /// When it began.
    pub start: u64,
    /// When it ended.
    pub end: u64,
    /// Its name, and then each argument's key and value, each followed by a NUL.
    pub(crate) text: Blob,
    pub(crate) name_length: u32,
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
    pub(crate) padding: u32,
}

/// A line of a log.
#[derive(Debug, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Log {
    /// When it was written.
    pub time: u64,
    /// Its tag, and then its message.
    pub(crate) text: Blob,
    /// Who wrote it, or none.
    pub thread: ThreadId,
    pub(crate) tag_length: u16,
    /// Android's letter: V, D, I, W, E or F.
    pub level: u8,
    pub(crate) padding: u8,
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

impl Row for Log {
    fn order(&self) -> (u64, u64) {
        (self.time, 0)
    }
}

/// Scheduling, slices, counters, logs and raw events.
#[derive(Default)]
pub struct Timeline {
    /// The tracks.
    pub tracks: Table<TrackId, Track>,
    /// Scheduling. A thread's runs were pushed in their order.
    pub runs: Spool<Run>,
    /// The waits that outlasted their recording, each as a run of no length at its end.
    pub open_waits: Vec<Run>,
    /// The kernel functions in which threads were blocked.
    pub blocked_reasons: Table<StringId, String>,
    /// Slices.
    pub slices: Spool<Slice>,
    /// Counter values.
    pub counters: Spool<Counter>,
    /// Log lines.
    pub logs: Spool<Log>,
    /// The names of trace events.
    pub kinds: Table<KindId, String>,
    /// How many events there are of each kind.
    pub kind_counts: Vec<u64>,
    /// The traces.
    pub traces: Vec<Box<dyn EventSource>>,
    pub(crate) texts: Blobs,
}

fn split_text(text: &[u8], at: usize) -> (&[u8], &[u8]) {
    text.split_at(at.min(text.len()))
}

impl Timeline {
    /// A slice's name.
    pub fn slice_name<'a>(&'a self, slice: &Slice, reader: &'a mut BlobReader) -> io::Result<&'a [u8]> {
        Ok(split_text(reader.get(&self.texts, slice.text)?, slice.name_length as usize).0)
    }

    /// A slice's arguments, as keys and values.
    pub fn slice_arguments(&self, slice: &Slice, reader: &mut BlobReader) -> io::Result<Vec<(String, String)>> {
        let (_, arguments) = split_text(reader.get(&self.texts, slice.text)?, slice.name_length as usize);
        let mut words = arguments.split(|byte| *byte == 0).map(|word| String::from_utf8_lossy(word).into_owned());
        Ok(std::iter::from_fn(|| words.next().zip(words.next())).collect())
    }

    /// A log line's tag and message.
    pub fn log_text(&self, log: &Log, reader: &mut BlobReader) -> io::Result<(String, String)> {
        let (tag, message) = split_text(reader.get(&self.texts, log.text)?, log.tag_length.into());
        Ok((String::from_utf8_lossy(tag).into(), String::from_utf8_lossy(message).into()))
    }
}

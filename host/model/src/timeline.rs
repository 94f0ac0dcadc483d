//! What traces say happened when.

use crate::{
    Blob, BlobReader, Blobs, EventSource, KindId, Row, SliceId, SourceId, Span, Spool, StackId, StringId, Table,
    ThreadId, Time, TrackId, Value, value,
};
use foldhash::HashMap;
use std::{cmp::Reverse, io};

/// The argument that makes a slice a system call. Its value is the call's number.
pub const SYSCALL: &str = "syscall";
/// The argument of a slice that uprobes made. Its value is `function` or `usdt`.
pub const PROBE: &str = "probe";

/// What a track holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum TrackKind {
    /// The nested slices of one thread.
    Thread,
    /// Nested slices that are no thread's own, as on one of Perfetto's custom tracks.
    Nested,
    /// Slices that may overlap.
    Async,
    /// The values of one counter.
    Counter,
}

impl TrackKind {
    /// Whether a slice that lies within another on such a track is a part of it.
    pub fn nests(self) -> bool {
        matches!(self, Self::Thread | Self::Nested)
    }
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
    /// Whether it belongs to that thread's whole process.
    pub is_of_process: bool,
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

/// The state that a thread left its CPU in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub struct EndState(u8);

impl EndState {
    /// The recording does not show the thread leaving.
    pub const UNFINISHED: Self = Self(0);
    /// It was preempted.
    pub const RUNNABLE: Self = Self(b'R');
    /// It waits for a lock, a timer, a pipe and so on.
    pub const SLEEPING: Self = Self(b'S');
    /// It is in uninterruptible sleep.
    pub const DISK: Self = Self(b'D');
    /// One of the last two: the recording does not say which.
    pub const BLOCKED: Self = Self(b'B');
    /// It has exited.
    pub const DEAD: Self = Self(b'X');

    /// From the letter that the kernel prints as `prev_state`.
    #[inline]
    pub const fn from_letter(letter: u8) -> Self {
        Self(letter)
    }

    /// The kernel's letter. None for [`UNFINISHED`](Self::UNFINISHED).
    #[inline]
    pub fn letter(self) -> Option<u8> {
        (self != Self::UNFINISHED).then_some(self.0)
    }

    /// Whether the thread will never run again.
    #[inline]
    pub fn is_dead(self) -> bool {
        matches!(self.0, b'X' | b'Z' | b'x')
    }

    /// What the thread does until it is woken.
    #[inline]
    pub fn wait_state(self) -> ThreadState {
        match self {
            Self::RUNNABLE => ThreadState::RUNNABLE,
            Self::DISK => ThreadState::DISK,
            Self::BLOCKED => ThreadState::BLOCKED,
            _ => ThreadState::SLEEPING,
        }
    }
}

/// A stretch that a thread spent off the CPU, in one state.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Wait {
    /// When.
    pub span: Span,
    /// What it was doing.
    pub state: ThreadState,
}

/// A stretch during which one thread held one CPU, and the wait before it.
#[derive(Debug, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Run {
    /// When it was switched in.
    pub start: Time,
    /// When it was switched out.
    pub end: Time,
    /// When it was woken. Unknown if it was not.
    pub woken: Time,
    /// When its run before this one ended. That may be unknown.
    pub slept: Time,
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
    /// The state that it was left in.
    pub end_state: EndState,
    /// The state that it was in from `slept` on.
    pub wait_state: ThreadState,
    /// Zero.
    pub padding: u16,
}

impl Run {
    /// When it held the CPU.
    #[inline]
    pub fn span(&self) -> Span {
        Span::new(self.start, self.end)
    }

    /// The wait before it: asleep until woken, and then runnable. Either part may be missing.
    pub fn wait(&self) -> impl Iterator<Item = Wait> + use<> {
        let ready = match (self.slept.known(), self.woken.known()) {
            (Some(slept), _) if self.wait_state == ThreadState::RUNNABLE => slept,
            (_, Some(woken)) => woken.max(self.slept),
            (_, None) => self.start,
        };
        let asleep = Wait { span: Span::new(self.slept.known().unwrap_or(ready), ready), state: self.wait_state };
        let runnable = Wait { span: Span::new(ready, self.start), state: ThreadState::RUNNABLE };
        [asleep, runnable].into_iter().filter(|wait| wait.span.start < wait.span.end)
    }
}

/// A named stretch of time.
#[derive(Debug, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Slice {
    /// When it began.
    pub start: Time,
    /// When it ended.
    pub end: Time,
    /// Its name. If it has arguments, a NUL and their packed form follow.
    pub(crate) text: Blob,
    /// What flows know it by.
    pub id: SliceId,
    /// Its track.
    pub track: TrackId,
}

impl Slice {
    /// From its start to its end.
    #[inline]
    pub fn span(&self) -> Span {
        Span::new(self.start, self.end)
    }

    /// How a flow refers to it.
    #[inline]
    pub fn flow_end(&self) -> FlowEnd {
        FlowEnd { slice: self.id, track: self.track, start: self.start }
    }
}

/// The slice at one end of a [`Flow`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct FlowEnd {
    /// The slice.
    pub slice: SliceId,
    /// Its track.
    pub track: TrackId,
    /// Its start.
    pub start: Time,
}

/// An arrow from a slice to one that it caused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Flow {
    /// The cause.
    pub from: FlowEnd,
    /// The effect.
    pub to: FlowEnd,
}

/// A counter's new value.
#[derive(Debug, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Counter {
    /// When it changed.
    pub time: Time,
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
    pub time: Time,
    /// Its tag, and then its message.
    pub(crate) text: Blob,
    /// Who wrote it, or none.
    pub thread: ThreadId,
    /// Its input.
    pub source: SourceId,
    pub(crate) tag_length: u16,
    /// Android's letter: V, D, I, W, E or F.
    pub level: u8,
    pub(crate) padding: [u8; 5],
}

impl Row for Run {
    type Key = Time;

    fn key(&self) -> Time {
        self.start
    }
}

/// A slice comes before those that it encloses.
impl Row for Slice {
    type Key = (Time, Reverse<Time>, SliceId);

    fn key(&self) -> Self::Key {
        (self.start, Reverse(self.end), self.id)
    }
}

impl Row for Flow {
    type Key = Time;

    fn key(&self) -> Time {
        self.from.start
    }
}

impl Row for Counter {
    type Key = Time;

    fn key(&self) -> Time {
        self.time
    }
}

impl Row for Log {
    type Key = Time;

    fn key(&self) -> Time {
        self.time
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
    /// Arrows between slices.
    pub flows: Spool<Flow>,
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
    /// The names that transforms gave slices, by their recorded ones.
    renamed_slices: HashMap<Vec<u8>, String>,
}

/// A slice's text as its name and its packed arguments.
#[inline]
pub(crate) fn split_slice_text(text: &[u8]) -> (&[u8], &[u8]) {
    match memchr::memchr(0, text) {
        Some(end) => (&text[..end], &text[end + 1..]),
        None => (text, &[]),
    }
}

impl Timeline {
    /// A slice's name.
    #[inline]
    pub fn slice_name<'a>(&'a self, slice: &Slice, reader: &'a mut BlobReader) -> io::Result<&'a [u8]> {
        let (name, _) = split_slice_text(reader.get(&self.texts, slice.text)?);
        Ok(self.renamed_slices.get(name).map_or(name, String::as_bytes))
    }

    /// Gives the slices that are now called by a key of `new_names` its value.
    pub fn rename_slices(&mut self, new_names: HashMap<String, String>) {
        for name in self.renamed_slices.values_mut() {
            if let Some(new_name) = new_names.get(name) {
                name.clone_from(new_name);
            }
        }
        for (name, new_name) in new_names {
            self.renamed_slices.entry(name.into_bytes()).or_insert(new_name);
        }
    }

    /// Shows the key and value of each of a slice's arguments to `visit`.
    pub fn slice_arguments(
        &self,
        slice: &Slice,
        reader: &mut BlobReader,
        mut visit: impl FnMut(&str, Value<'_>),
    ) -> io::Result<()> {
        let (_, packed) = split_slice_text(reader.get(&self.texts, slice.text)?);
        for (key, value) in value::unpack(packed) {
            visit(key, value);
        }
        Ok(())
    }

    /// The stack that a slice began on, if that was recorded.
    pub fn slice_stack(&self, slice: &Slice, reader: &mut BlobReader) -> io::Result<StackId> {
        let (_, packed) = split_slice_text(reader.get(&self.texts, slice.text)?);
        Ok(value::stack_in(packed))
    }

    /// A log line's tag and message.
    pub fn log_text(&self, log: &Log, reader: &mut BlobReader) -> io::Result<(String, String)> {
        let text = reader.get(&self.texts, log.text)?;
        let (tag, message) = text.split_at(text.len().min(log.tag_length.into()));
        Ok((String::from_utf8_lossy(tag).into(), String::from_utf8_lossy(message).into()))
    }
}

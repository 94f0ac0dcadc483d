//! What happened when, after the user's filters. Times are nanoseconds.
//!
//! With `ordered`, rows come by rising start time, and an enclosing slice before those inside it. Without it they
//! come in any order, which is faster. The functions here read the same view as those of [`profile`](crate::profile);
//! a [`View`](crate::view::View) has the same rows, and flows and typed arguments too.

use crate::{NONE, Result, bindings::wit::timeline::TypedEvents, host::timeline as host, profile::rows_of};
pub use crate::{
    bindings::wit::timeline::{EventKind, Log, Track},
    host::timeline::{blocked_reasons, event_kinds, tracks},
};
use std::mem::take;

/// A stretch during which one thread held one CPU. The idle thread has tid 0.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Run {
    /// When it was switched in.
    pub start: u64,
    /// When it was switched out.
    pub end: u64,
    /// When it was woken, and by which thread.
    pub woken: Option<(u64, usize)>,
    /// Where it ran.
    pub cpu: u32,
    /// An index into [`profile::threads`](crate::profile::threads).
    pub thread: usize,
    /// Its kernel priority.
    pub priority: i32,
    /// The letter of the state that it was left in, unless the trace ended first.
    pub end_state: Option<char>,
}

/// What a thread is doing, as far as the scheduler goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum State {
    /// On a CPU.
    Running,
    /// Ready, and kept from a CPU.
    Runnable,
    /// Waiting for a lock, a timer, a pipe and so on.
    Sleeping,
    /// In uninterruptible sleep, which is mostly I/O.
    Disk,
    /// One of the last two: the recording does not say which.
    Blocked,
}

impl State {
    #[inline]
    pub(crate) fn of_letter(letter: u8) -> Self {
        match letter {
            0 => Self::Running,
            b'R' => Self::Runnable,
            b'D' => Self::Disk,
            b'B' => Self::Blocked,
            _ => Self::Sleeping,
        }
    }

    /// Its name in lower case.
    pub fn name(self) -> &'static str {
        ["running", "runnable", "sleeping", "disk", "blocked"][self as usize]
    }
}

/// A stretch during which one thread held no CPU. A sleep is followed by the runnable stretch after it.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Wait {
    /// When it began.
    pub start: u64,
    /// When it ended.
    pub end: u64,
    /// An index into [`profile::threads`](crate::profile::threads).
    pub thread: usize,
    /// What kind of wait it was.
    pub state: State,
    /// The thread that woke it, unless an interrupt did, it was preempted, or that is unknown.
    pub waker: Option<usize>,
    /// The CPU that it got next, or [`NONE`].
    pub cpu: u32,
    /// An index into [`blocked_reasons`].
    pub reason: Option<usize>,
    /// Whether it still went on as the recording ended.
    pub is_unfinished: bool,
}

/// A named stretch of time.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Slice {
    /// When it began.
    pub start: u64,
    /// When it ended.
    pub end: u64,
    /// An index into [`tracks`].
    pub track: usize,
    /// Its name.
    pub name: String,
    /// Its keys and values, from [`slices_with_arguments`]; otherwise none.
    pub arguments: Vec<(String, String)>,
}

/// A counter's new value.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Counter {
    /// When it changed.
    pub time: u64,
    /// An index into [`tracks`].
    pub track: usize,
    /// To what.
    pub value: f64,
}

/// A trace event.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Event {
    /// When it happened.
    pub time: u64,
    /// An index into [`event_kinds`].
    pub kind: usize,
    /// Where it happened.
    pub cpu: u32,
    /// An index into [`profile::threads`](crate::profile::threads).
    pub thread: usize,
    /// Its fields as the kernel prints them.
    pub fields: String,
}

/// Scheduling.
pub fn runs(ordered: bool) -> impl Iterator<Item = Result<Run>> {
    runs_of(host::RunReader::new(ordered))
}

pub(crate) fn runs_of(reader: host::RunReader) -> impl Iterator<Item = Result<Run>> {
    rows_of(
        move || reader.next(),
        |batch| batch.start.len(),
        |b, at| Run {
            start: b.start[at],
            end: b.end[at],
            woken: (b.woken[at] != 0).then_some((b.woken[at], b.waker[at] as usize)),
            cpu: b.cpu[at],
            thread: b.thread[at] as usize,
            priority: b.priority[at],
            end_state: Some(b.end_state[at].into()).filter(|letter| *letter != '\0'),
        },
    )
}

/// Each thread's waits, in their order.
pub fn waits() -> impl Iterator<Item = Result<Wait>> {
    waits_of(host::WaitReader::new())
}

pub(crate) fn waits_of(reader: host::WaitReader) -> impl Iterator<Item = Result<Wait>> {
    let index = |id: u32| (id != NONE).then_some(id as usize);
    rows_of(
        move || reader.next(),
        |batch| batch.start.len(),
        move |b, at| Wait {
            start: b.start[at],
            end: b.end[at],
            thread: b.thread[at] as usize,
            state: State::of_letter(b.state[at]),
            waker: index(b.waker[at]),
            cpu: b.cpu[at],
            reason: index(b.reason[at]),
            is_unfinished: b.unfinished[at],
        },
    )
}

/// Slices.
pub fn slices(ordered: bool) -> impl Iterator<Item = Result<Slice>> {
    read_slices(ordered, false)
}

/// Slices with their keys and values.
pub fn slices_with_arguments(ordered: bool) -> impl Iterator<Item = Result<Slice>> {
    read_slices(ordered, true)
}

fn read_slices(ordered: bool, with_arguments: bool) -> impl Iterator<Item = Result<Slice>> {
    let reader = host::SliceReader::new(ordered);
    let next = move || {
        let batch = reader.next()?;
        let arguments = if with_arguments { reader.arguments()? } else { Vec::new() };
        Ok((batch, arguments.into_iter().peekable()))
    };
    rows_of(
        next,
        |(batch, _)| batch.start.len(),
        |(b, arguments), at| {
            let own = std::iter::from_fn(|| arguments.next_if(|(row, ..)| *row as usize == at));
            Slice {
                start: b.start[at],
                end: b.end[at],
                track: b.track[at] as usize,
                name: take(&mut b.name[at]),
                arguments: own.map(|(_, key, value)| (key, value)).collect(),
            }
        },
    )
}

/// Log lines, in time order.
pub fn logs() -> impl Iterator<Item = Result<Log>> {
    logs_of(host::LogReader::new())
}

pub(crate) fn logs_of(reader: host::LogReader) -> impl Iterator<Item = Result<Log>> {
    rows_of(move || reader.next(), Vec::len, |batch, at| batch[at].clone())
}

/// Counter values.
pub fn counters(ordered: bool) -> impl Iterator<Item = Result<Counter>> {
    counters_of(host::CounterReader::new(ordered))
}

pub(crate) fn counters_of(reader: host::CounterReader) -> impl Iterator<Item = Result<Counter>> {
    rows_of(
        move || reader.next(),
        |batch| batch.time.len(),
        |b, at| Counter { time: b.time[at], track: b.track[at] as usize, value: b.value[at] },
    )
}

/// Trace events. With `unmodelled`, only those that did not become runs, slices or counters.
pub fn events(unmodelled: bool) -> impl Iterator<Item = Result<Event>> {
    events_of(host::EventReader::new(unmodelled))
}

pub(crate) fn events_of(reader: host::EventReader) -> impl Iterator<Item = Result<Event>> {
    rows_of(
        move || reader.next(),
        |batch| batch.time.len(),
        |b, at| Event {
            time: b.time[at],
            kind: b.kind[at] as usize,
            cpu: b.cpu[at],
            thread: b.thread[at] as usize,
            fields: take(&mut b.fields[at]),
        },
    )
}

/// The value of a trace event's field.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Value<'a> {
    /// A signed number.
    Signed(i64),
    /// An unsigned one.
    Unsigned(u64),
    /// Text, which need not be UTF-8.
    Text(&'a [u8]),
}

/// A trace event with its fields' values.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct TypedEvent<'a> {
    /// When it happened.
    pub time: u64,
    /// An index into [`event_kinds`].
    pub kind: usize,
    /// Where it happened.
    pub cpu: u32,
    /// An index into [`profile::threads`](crate::profile::threads).
    pub thread: usize,
    /// Its fields' names and values.
    pub fields: &'a [(&'a str, Value<'a>)],
}

impl<'a> TypedEvent<'a> {
    /// The value of the field with this name.
    pub fn get(&self, name: &str) -> Option<Value<'a>> {
        self.fields.iter().find(|(key, _)| *key == name).map(|(_, value)| *value)
    }

    /// The same, if it is a number.
    pub fn number(&self, name: &str) -> Option<i64> {
        match self.get(name)? {
            Value::Signed(number) => Some(number),
            Value::Unsigned(number) => Some(number as i64),
            Value::Text(_) => None,
        }
    }
}

fn typed_fields(batch: &TypedEvents) -> Vec<(&str, Value<'_>)> {
    let mut text = &batch.text[..];
    let mut fields = Vec::with_capacity(batch.fields.len());
    for field in &batch.fields {
        let value = match field.type_ {
            b'i' => Value::Signed(field.value as i64),
            b'u' => Value::Unsigned(field.value),
            _ => Value::Text(text.split_off(..field.value as usize).unwrap_or_default()),
        };
        fields.push((batch.names[field.name as usize].as_str(), value));
    }
    fields
}

/// Shows `visit` each trace event. With `unmodelled`, only those that did not become runs, slices or counters.
pub fn for_each_event(unmodelled: bool, visit: impl FnMut(TypedEvent<'_>) -> Result) -> Result {
    visit_events(&host::EventReader::new(unmodelled), visit)
}

pub(crate) fn visit_events(reader: &host::EventReader, mut visit: impl FnMut(TypedEvent<'_>) -> Result) -> Result {
    loop {
        let batch = reader.next_typed()?;
        if batch.time.is_empty() {
            return Ok(());
        }
        let all = typed_fields(&batch);
        let mut rest = &all[..];
        for (at, time) in batch.time.iter().copied().enumerate() {
            let fields = rest.split_off(..batch.field_count[at] as usize).unwrap_or_default();
            let kind = batch.kind[at] as usize;
            let thread = batch.thread[at] as usize;
            visit(TypedEvent { time, kind, cpu: batch.cpu[at], thread, fields })?;
        }
    }
}

/// Every trace event as the kernel's text, in blocks of whole lines.
pub fn text() -> impl Iterator<Item = Result<Vec<u8>>> {
    text_of(host::EventReader::new(false))
}

pub(crate) fn text_of(reader: host::EventReader) -> impl Iterator<Item = Result<Vec<u8>>> {
    std::iter::from_fn(move || {
        Some(reader.next_text().map_err(Into::into)).filter(|block| !block.as_ref().is_ok_and(Vec::is_empty))
    })
}

//! What happened when, after the user's filters. Times are nanoseconds.
//!
//! With `ordered`, rows come by rising start time, and an enclosing slice before those inside it. Without it they
//! come in any order, which is faster.

use crate::{Result, host::timeline as host, profile::rows_of};
pub use crate::{
    bindings::wit::timeline::{EventKind, Track},
    host::timeline::{event_kinds, tracks},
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
    let reader = host::RunReader::new(ordered);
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

/// Slices.
pub fn slices(ordered: bool) -> impl Iterator<Item = Result<Slice>> {
    let reader = host::SliceReader::new(ordered);
    rows_of(
        move || reader.next(),
        |batch| batch.start.len(),
        |b, at| Slice { start: b.start[at], end: b.end[at], track: b.track[at] as usize, name: take(&mut b.name[at]) },
    )
}

/// Counter values.
pub fn counters(ordered: bool) -> impl Iterator<Item = Result<Counter>> {
    let reader = host::CounterReader::new(ordered);
    rows_of(
        move || reader.next(),
        |batch| batch.time.len(),
        |b, at| Counter { time: b.time[at], track: b.track[at] as usize, value: b.value[at] },
    )
}

/// Trace events. With `unmodelled`, only those that did not become runs, slices or counters.
pub fn events(unmodelled: bool) -> impl Iterator<Item = Result<Event>> {
    let reader = host::EventReader::new(unmodelled);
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

/// Every trace event as the kernel's text, in blocks of whole lines.
pub fn text() -> impl Iterator<Item = Result<Vec<u8>>> {
    let reader = host::EventReader::new(false);
    std::iter::from_fn(move || {
        Some(reader.next_text().map_err(Into::into)).filter(|block| !block.as_ref().is_ok_and(Vec::is_empty))
    })
}

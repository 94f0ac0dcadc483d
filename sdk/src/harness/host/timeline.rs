//! `timeline`. Each reader gives all of its rows in its first batch.

use super::{
    Answer,
    wit::timeline::{Counters, EventKind, Events, Log, Runs, Slices, Track, TypedEvents, Waits},
    with,
};
use crate::NONE;
use std::cell::Cell;

const PRIORITY: i32 = 120;

fn column<R, T>(rows: &[R], value: impl Fn(&R) -> T) -> Vec<T> {
    rows.iter().map(value).collect()
}

pub struct RunReader(Cell<Vec<crate::harness::timeline::Run>>);
pub struct WaitReader(Cell<Vec<crate::timeline::Wait>>);
pub struct SliceReader(Cell<Vec<crate::rows::Slice>>);
pub struct CounterReader(Cell<Vec<crate::rows::Counter>>);
pub struct LogReader(Cell<Vec<Log>>);
pub struct EventReader;

impl RunReader {
    pub fn new(_ordered: bool) -> Self {
        Self(with(|h| h.timeline.runs()).into())
    }
    pub fn next(&self) -> Answer<Runs> {
        let rows = self.0.take();
        Ok(Runs {
            start: column(&rows, |run| run.start),
            end: column(&rows, |run| run.end),
            woken: column(&rows, |run| run.woken.map_or(0, |woken| woken.0)),
            waker: column(&rows, |run| run.woken.map_or(NONE, |woken| woken.1)),
            cpu: column(&rows, |run| run.cpu),
            thread: column(&rows, |run| run.thread),
            priority: vec![PRIORITY; rows.len()],
            end_state: column(&rows, |run| run.end_state),
        })
    }
}

impl WaitReader {
    pub fn new() -> Self {
        Self(with(|h| h.timeline.waits()).into())
    }
    pub fn next(&self) -> Answer<Waits> {
        let rows = self.0.take();
        Ok(Waits {
            start: column(&rows, |wait| wait.start),
            end: column(&rows, |wait| wait.end),
            thread: column(&rows, |wait| wait.thread as u32),
            state: column(&rows, |wait| b"\0RSDB"[wait.state as usize]),
            waker: column(&rows, |wait| wait.waker.map_or(NONE, |waker| waker as u32)),
            cpu: column(&rows, |wait| wait.cpu),
            reason: vec![NONE; rows.len()],
            unfinished: column(&rows, |wait| wait.is_unfinished),
        })
    }
}

impl SliceReader {
    pub fn new(_ordered: bool) -> Self {
        let mut slices = with(|h| h.timeline.slices.clone());
        slices.sort_by_key(|slice| (slice.start, std::cmp::Reverse(slice.end)));
        Self(slices.into())
    }
    pub fn next(&self) -> Answer<Slices> {
        let rows = self.0.take();
        Ok(Slices {
            start: column(&rows, |slice| slice.start),
            end: column(&rows, |slice| slice.end),
            track: column(&rows, |slice| slice.track),
            name: column(&rows, |slice| slice.name.clone()),
        })
    }
    pub fn arguments(&self) -> Answer<Vec<(u32, String, String)>> {
        Ok(Vec::new())
    }
}

impl CounterReader {
    pub fn new(_ordered: bool) -> Self {
        let mut counters = with(|h| h.timeline.counters.clone());
        counters.sort_by_key(|counter| counter.time);
        Self(counters.into())
    }
    pub fn next(&self) -> Answer<Counters> {
        let rows = self.0.take();
        Ok(Counters {
            time: column(&rows, |counter| counter.time),
            track: column(&rows, |counter| counter.track),
            value: column(&rows, |counter| counter.value),
        })
    }
}

impl LogReader {
    pub fn new() -> Self {
        let mut logs = with(|h| h.timeline.logs.clone());
        logs.sort_by_key(|log| log.time);
        Self(logs.into())
    }
    pub fn next(&self) -> Answer<Vec<Log>> {
        Ok(self.0.take())
    }
}

impl EventReader {
    pub fn new(_unmodelled: bool) -> Self {
        Self
    }
    pub fn next(&self) -> Answer<Events> {
        Ok(Events { time: Vec::new(), kind: Vec::new(), cpu: Vec::new(), thread: Vec::new(), fields: Vec::new() })
    }
    pub fn next_text(&self) -> Answer<Vec<u8>> {
        Ok(Vec::new())
    }
    pub fn next_typed(&self) -> Answer<TypedEvents> {
        Ok(TypedEvents {
            time: Vec::new(),
            kind: Vec::new(),
            cpu: Vec::new(),
            thread: Vec::new(),
            field_count: Vec::new(),
            fields: Vec::new(),
            names: Vec::new(),
            text: Vec::new(),
        })
    }
}

pub fn tracks() -> Vec<Track> {
    with(|h| h.timeline.tracks.clone())
}
pub fn event_kinds() -> Vec<EventKind> {
    Vec::new()
}
pub fn blocked_reasons() -> Vec<String> {
    Vec::new()
}

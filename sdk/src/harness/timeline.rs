//! The harness's made-up timeline.

use super::{Harness, position_of};
use crate::{
    NONE, rows,
    timeline::{Log, State, Track, Wait},
};
use std::{collections::BTreeMap, ops::Range};

#[derive(Clone, Copy)]
pub(crate) struct Run {
    pub start: u64,
    pub end: u64,
    /// When, and by which thread.
    pub woken: Option<(u64, u32)>,
    pub cpu: u32,
    pub thread: u32,
    pub end_state: u8,
}

#[derive(Default)]
pub(super) struct Timeline {
    runs: Vec<Run>,
    /// Each one's time, thread and waker.
    wakeups: Vec<(u64, u32, u32)>,
    pub tracks: Vec<Track>,
    pub slices: Vec<rows::Slice>,
    pub counters: Vec<rows::Counter>,
    pub logs: Vec<Log>,
}

impl Timeline {
    fn track(&mut self, kind: &str, name: &str, thread: u32) -> u32 {
        let is_it = |track: &Track| track.kind == kind && track.name == name && track.thread == thread;
        let known = self.tracks.iter().position(is_it).unwrap_or(self.tracks.len());
        if known == self.tracks.len() {
            let (name, kind) = (name.into(), kind.into());
            self.tracks.push(Track { source: 0, name, kind, unit: String::new(), thread, cpu: NONE });
        }
        known as u32
    }

    pub fn times(&self) -> Vec<u64> {
        let runs = self.runs.iter().flat_map(|run| [run.start, run.end]);
        let slices = self.slices.iter().flat_map(|slice| [slice.start, slice.end]);
        let moments = self.counters.iter().map(|counter| counter.time).chain(self.logs.iter().map(|log| log.time));
        runs.chain(slices).chain(moments).collect()
    }

    /// In time order, each with the wake-up that led to it.
    pub fn runs(&self) -> Vec<Run> {
        let (mut runs, mut last_end) = (self.runs.clone(), BTreeMap::new());
        runs.sort_by_key(|run| run.start);
        for run in &mut runs {
            let asleep = last_end.insert(run.thread, run.end).unwrap_or(0)..=run.start;
            let wakeup = self.wakeups.iter().find(|(time, thread, _)| *thread == run.thread && asleep.contains(time));
            run.woken = wakeup.map(|(time, _, waker)| (*time, *waker));
        }
        runs
    }

    pub fn waits(&self) -> Vec<Wait> {
        let (mut waits, mut last) = (Vec::new(), BTreeMap::new());
        for run in self.runs() {
            let Some(before) = last.insert(run.thread, run) else { continue };
            let (thread, waker) = (run.thread as usize, run.woken.map(|woken| woken.1 as usize));
            let ready = run.woken.map_or(run.start, |woken| woken.0);
            let parts = [(before.end, ready, State::of_letter(before.end_state)), (ready, run.start, State::Runnable)];
            for (start, end, state) in parts.into_iter().filter(|part| part.0 < part.1) {
                waits.push(Wait { start, end, thread, state, waker, cpu: run.cpu, reason: None, is_unfinished: false });
            }
        }
        waits
    }
}

impl Harness {
    fn thread(&mut self, name: &str) -> u32 {
        position_of(&mut self.threads, name.into())
    }

    /// A thread holds a CPU, and leaves it in the state with this letter, such as `b'S'`. Its waits follow from its runs.
    pub fn run(mut self, thread: &str, cpu: u32, time: Range<u64>, end_state: u8) -> Self {
        let thread = self.thread(thread);
        self.timeline.runs.push(Run { start: time.start, end: time.end, woken: None, cpu, thread, end_state });
        self
    }

    /// One thread wakes another.
    pub fn wake(mut self, waker: &str, thread: &str, time: u64) -> Self {
        let (waker, thread) = (self.thread(waker), self.thread(thread));
        self.timeline.wakeups.push((time, thread, waker));
        self
    }

    /// Adds a slice to a thread's track.
    pub fn slice(mut self, thread: &str, name: &str, time: Range<u64>) -> Self {
        let thread = self.thread(thread);
        let track = self.timeline.track("thread", "", thread);
        self.timeline.slices.push(rows::Slice { track, start: time.start, end: time.end, name: name.into() });
        self
    }

    /// A counter changes.
    pub fn counter(mut self, name: &str, time: u64, value: f64) -> Self {
        let track = self.timeline.track("counter", name, NONE);
        self.timeline.counters.push(rows::Counter { track, time, value });
        self
    }

    /// A thread logs a line, at the level `I`.
    pub fn log(mut self, thread: &str, time: u64, tag: &str, message: &str) -> Self {
        let thread = self.thread(thread);
        self.timeline.logs.push(Log { time, thread, level: b'I', tag: tag.into(), message: message.into() });
        self
    }
}

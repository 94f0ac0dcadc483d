//! Frames by process: those of SurfaceFlinger's frame timeline, or without one, each `Choreographer#doFrame`.

use super::is_of_package;
use serde::Serialize;
use std::{cmp::Reverse, collections::BTreeMap};
use tracehost_scheduling::{Moment, Stretch, Threads};
use tracehost_sdk::{
    timeline::Track,
    view::{Slice, Thread},
};

/// The main thread's part of a frame.
pub const DO_FRAME: &str = "Choreographer#doFrame";
/// The render thread's part of a frame.
const DRAW_FRAMES: &str = "DrawFrames";
const TIMELINE: &str = "frame timeline";
/// The track on which the host puts the frames that happened.
const ACTUAL: &str = "Actual Timeline";

/// One frame of one process.
#[derive(Serialize)]
pub struct Frame {
    /// Its input.
    #[serde(skip)]
    pub source: u32,
    /// Its process's id.
    #[serde(skip)]
    pub pid: i32,
    /// Its process's name.
    pub process: String,
    /// Its slice's name.
    pub name: String,
    /// When it began.
    pub start_ns: Moment,
    /// How long it took.
    pub duration_ns: u64,
    /// Why it is janky, if it is.
    pub jank: Option<String>,
    /// The frame's time, of the thread that worked longest on it, or else of the main thread.
    #[serde(skip)]
    pub work: Option<Stretch>,
    /// Whether the trace ended first.
    #[serde(skip)]
    pub is_unfinished: bool,
}

/// The sums of one process.
#[derive(Serialize)]
pub struct Process {
    /// Its name.
    pub process: String,
    /// Its id.
    pub pid: i32,
    /// How many frames it drew.
    pub frames: u64,
    /// How many of them are janky.
    pub janky: u64,
    /// The median time of the frames that ended within the trace.
    pub p50_ns: Option<u64>,
    /// The 90th percentile.
    pub p90_ns: Option<u64>,
    /// The 99th percentile.
    pub p99_ns: Option<u64>,
}

/// A process of one input. A later one that got the same pid is another.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct ProcessKey {
    source: u32,
    pid: i32,
    identity: u32,
}

impl ProcessKey {
    /// A thread of an unknown process stands for that process.
    fn of(thread: &Thread) -> Self {
        Self {
            source: thread.source,
            pid: if thread.pid < 0 { thread.tid } else { thread.pid },
            identity: thread.process,
        }
    }
}

/// The longest slice that bears a frame's number.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Worker {
    duration_ns: u64,
    thread: usize,
}

type ByProcess = BTreeMap<ProcessKey, Vec<Frame>>;

/// The frames that were found so far.
pub struct Frames {
    budget: u64,
    of_timeline: ByProcess,
    of_choreographer: ByProcess,
    /// By process and a frame's number.
    workers: BTreeMap<(ProcessKey, i64), Worker>,
}

/// What the frames add up to.
pub struct Summary {
    /// What the frames were taken from, if there are any.
    pub source: Option<&'static str>,
    /// By name.
    pub processes: Vec<Process>,
    /// The longest of the janky frames.
    pub worst: Vec<Frame>,
}

/// `Choreographer#doFrame`, alone or with a number. Android also has `Choreographer#doFrame - resynced` inside it.
fn is_do_frame(name: &str) -> bool {
    name.strip_prefix(DO_FRAME).is_some_and(|rest| rest.is_empty() || rest.trim_start().parse::<i64>().is_ok())
}

fn last_number(name: &str) -> Option<i64> {
    name.rsplit(' ').next()?.parse().ok()
}

fn summarize(pid: i32, frames: &[Frame]) -> Process {
    let mut durations: Vec<u64> =
        frames.iter().filter(|frame| !frame.is_unfinished).map(|frame| frame.duration_ns).collect();
    durations.sort_unstable();
    // By nearest rank, so that each is the time of a frame that happened.
    let percentile =
        |percent: usize| durations.get((durations.len() * percent).div_ceil(100).saturating_sub(1)).copied();
    Process {
        process: frames[0].process.clone(),
        pid,
        frames: frames.len() as u64,
        janky: frames.iter().filter(|frame| frame.jank.is_some()).count() as u64,
        p50_ns: percentile(50),
        p90_ns: percentile(90),
        p99_ns: percentile(99),
    }
}

impl Frames {
    /// Without a frame timeline, a frame that takes more than `budget` nanoseconds is janky.
    pub fn new(budget: u64) -> Self {
        Self { budget, of_timeline: ByProcess::new(), of_choreographer: ByProcess::new(), workers: BTreeMap::new() }
    }

    /// Takes a slice, with its arguments, if it is a frame or a part of one.
    pub fn add(&mut self, slice: &Slice, track: &Track, threads: &Threads) {
        let duration_ns = slice.end - slice.start;
        if let Some(row) = threads.rows.get(track.thread as usize)
            && [DO_FRAME, DRAW_FRAMES].iter().any(|start| slice.name.starts_with(start))
            && let Some(number) = last_number(&slice.name)
        {
            let worker = self.workers.entry((ProcessKey::of(row), number)).or_default();
            *worker = Worker { duration_ns, thread: track.thread as usize }.max(*worker);
        }
        let is_of_timeline = track.name == ACTUAL;
        let jank = if is_of_timeline {
            slice.argument("jank").map(ToString::to_string).filter(|kinds| kinds != "None")
        } else if track.kind == "thread" && is_do_frame(&slice.name) {
            (duration_ns > self.budget).then(|| "over the frame budget".into())
        } else {
            return;
        };
        if track.thread as usize >= threads.rows.len() {
            return;
        }
        let thread = threads.task(track.thread as usize);
        let row = &threads.rows[thread];
        let process = if row.process_name.is_empty() { &row.name } else { &row.process_name };
        let key = ProcessKey::of(row);
        let frames = if is_of_timeline { &mut self.of_timeline } else { &mut self.of_choreographer };
        frames.entry(key).or_default().push(Frame {
            source: key.source,
            pid: key.pid,
            process: process.clone(),
            name: slice.name.clone(),
            start_ns: threads.moment(slice.start),
            duration_ns,
            jank,
            is_unfinished: slice.argument("unfinished").is_some(),
            work: (track.kind == "thread" || row.pid == row.tid).then_some(Stretch {
                thread,
                start: slice.start,
                end: slice.end,
            }),
        });
    }

    /// Every frame.
    pub fn all(&self) -> impl Iterator<Item = &Frame> {
        let all = if self.of_timeline.is_empty() { &self.of_choreographer } else { &self.of_timeline };
        all.values().flatten()
    }

    /// Sums the frames of one app or of all, and keeps the `limit` worst.
    pub fn finish(self, package: Option<&str>, limit: usize) -> Summary {
        let is_of_timeline = !self.of_timeline.is_empty();
        let mut all = if is_of_timeline { self.of_timeline } else { self.of_choreographer };
        let source = (!all.is_empty()).then_some(if is_of_timeline { TIMELINE } else { DO_FRAME });
        all.retain(|_, frames| package.is_none_or(|package| is_of_package(&frames[0].process, package)));
        let mut processes: Vec<Process> = all.iter().map(|(key, frames)| summarize(key.pid, frames)).collect();
        processes.sort_by(|a, b| a.process.cmp(&b.process));
        let mut worst = Vec::new();
        for (key, frames) in all {
            for mut frame in frames.into_iter().filter(|frame| frame.jank.is_some() && !frame.is_unfinished) {
                let worker = last_number(&frame.name).and_then(|number| self.workers.get(&(key, number)));
                if is_of_timeline && let Some(worker) = worker {
                    let start = frame.start_ns.time;
                    frame.work = Some(Stretch { thread: worker.thread, start, end: start + frame.duration_ns });
                }
                worst.push(frame);
            }
        }
        worst.sort_by_key(|frame| Reverse(frame.duration_ns));
        worst.truncate(limit);
        Summary { source, processes, worst }
    }
}

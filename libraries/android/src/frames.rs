//! Frames by process: those of SurfaceFlinger's frame timeline, or without one, each `Choreographer#doFrame`.

use super::is_of_package;
use serde::Serialize;
use std::{cmp::Reverse, collections::BTreeMap};
use tracehost_scheduling::{Stretch, Threads};
use tracehost_sdk::timeline::{Slice, Track};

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
    /// Its process's name.
    pub process: String,
    /// Its slice's name.
    pub name: String,
    /// When it began.
    pub start_ns: u64,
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

/// By source and pid.
type ByProcess = BTreeMap<(u32, i32), Vec<Frame>>;

/// The frames that were found so far.
pub struct Frames {
    budget: u64,
    of_timeline: ByProcess,
    of_choreographer: ByProcess,
    /// By source, pid and a frame's number: the longest slice that bears that number, and its thread.
    workers: BTreeMap<(u32, i32, i64), (u64, usize)>,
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
            let worker = self.workers.entry((track.source, row.pid, number)).or_default();
            *worker = (duration_ns, track.thread as usize).max(*worker);
        }
        let (frames, jank) = if track.name == ACTUAL {
            let jank = slice.arguments.iter().find(|(key, value)| key == "jank" && value != "None");
            (&mut self.of_timeline, jank.map(|(_, kinds)| kinds.clone()))
        } else if track.kind == "thread" && is_do_frame(&slice.name) {
            (&mut self.of_choreographer, (duration_ns > self.budget).then(|| "over the frame budget".into()))
        } else {
            return;
        };
        if track.thread as usize >= threads.rows.len() {
            return;
        }
        let thread = threads.task(track.thread as usize);
        let row = &threads.rows[thread];
        let process = if row.process_name.is_empty() { &row.name } else { &row.process_name };
        frames.entry((track.source, if row.pid < 0 { row.tid } else { row.pid })).or_default().push(Frame {
            process: process.clone(),
            name: slice.name.clone(),
            start_ns: slice.start,
            duration_ns,
            jank,
            is_unfinished: slice.arguments.iter().any(|(key, _)| key == "unfinished"),
            work: (track.kind == "thread" || row.pid == row.tid).then_some(Stretch {
                thread,
                start: slice.start,
                end: slice.end,
            }),
        });
    }

    /// Every frame, with its input and its process's id.
    pub fn all(&self) -> impl Iterator<Item = (u32, i32, &Frame)> {
        let all = if self.of_timeline.is_empty() { &self.of_choreographer } else { &self.of_timeline };
        all.iter().flat_map(|(&(source, pid), frames)| frames.iter().map(move |frame| (source, pid, frame)))
    }

    /// Sums the frames of one app or of all, and keeps the `limit` worst.
    pub fn finish(self, package: Option<&str>, limit: usize) -> Summary {
        let (source, mut all) = match (self.of_timeline.is_empty(), self.of_choreographer.is_empty()) {
            (false, _) => (Some(TIMELINE), self.of_timeline),
            (true, false) => (Some(DO_FRAME), self.of_choreographer),
            (true, true) => (None, ByProcess::new()),
        };
        all.retain(|_, frames| package.is_none_or(|package| is_of_package(&frames[0].process, package)));
        let mut processes: Vec<Process> = all.iter().map(|((_, pid), frames)| summarize(*pid, frames)).collect();
        processes.sort_by(|a, b| a.process.cmp(&b.process));
        let mut worst = Vec::new();
        for ((input, pid), frames) in all {
            for mut frame in frames.into_iter().filter(|frame| frame.jank.is_some() && !frame.is_unfinished) {
                let worker = last_number(&frame.name).and_then(|number| self.workers.get(&(input, pid, number)));
                if let (Some(TIMELINE), Some(&(_, thread))) = (source, worker) {
                    frame.work =
                        Some(Stretch { thread, start: frame.start_ns, end: frame.start_ns + frame.duration_ns });
                }
                worst.push(frame);
            }
        }
        worst.sort_by_key(|frame| Reverse(frame.duration_ns));
        worst.truncate(limit);
        Summary { source, processes, worst }
    }
}

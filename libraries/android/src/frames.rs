//! Frames by process: those of SurfaceFlinger's frame timeline, or without one, each `Choreographer#doFrame`.
//!
//! As in Perfetto's `android_frame_timeline_metric`, a process's frame counts once, on however many layers, and is
//! janky if it was missed on any.

use super::{WholeSlice, is_of_package};
use serde::Serialize;
use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, btree_map::Entry},
};
use tracehost_protobuf::jank::JankTypes;
use tracehost_scheduling::{Lengths, Moment, Stretch, Threads};
use tracehost_sdk::view::{Slice, Thread};

/// The main thread's part of a frame.
pub const DO_FRAME: &str = "Choreographer#doFrame";
/// How the render thread's part of a frame begins: `DrawFrame`, and since Android 12 `DrawFrames N`.
pub(crate) const DRAW_FRAME: &str = "DrawFrame";
/// What follows [`DO_FRAME`] in a slice inside a late frame, which goes on under a later number.
const RESYNCED: &str = " - resynced to ";
/// The number of a `Choreographer#doFrame` that has no vsync, and so is no frame.
const NO_VSYNC: i64 = -1;
const TIMELINE: &str = "frame timeline";

/// A frame at 60 Hz, in nanoseconds, as `android-metrics` has it by default.
pub const USUAL_BUDGET: u64 = 16_667_000;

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
    /// How long it took, on the layer where that was longest.
    pub duration_ns: u64,
    /// Why it is janky, if it is.
    pub jank: Option<String>,
    /// Who missed the deadline: `app`, `SurfaceFlinger` or `app and SurfaceFlinger`.
    pub late: Option<&'static str>,
    /// The frame's time, of the thread that worked longest on it, or else of the main thread.
    #[serde(skip)]
    pub work: Option<Stretch>,
    /// Whether the trace lacks its end.
    #[serde(skip)]
    pub is_unfinished: bool,
    /// What the frame timeline says of it, on all its layers.
    #[serde(skip)]
    types: JankTypes,
    /// Whether it was dropped on all its layers, so that its length says nothing.
    #[serde(skip)]
    is_never_shown: bool,
}

/// The sums of one process.
#[derive(Serialize)]
pub struct Process {
    /// Its input.
    #[serde(skip)]
    pub source: u32,
    /// Its name.
    pub process: String,
    /// Its id.
    pub pid: i32,
    /// How many frames it drew.
    pub frames: u64,
    /// How many of them are janky.
    pub janky: u64,
    /// For how many of those the app was late.
    pub app_late: u64,
    /// The same for SurfaceFlinger. Only the frame timeline tells this, and the next two.
    pub surfaceflinger_late: Option<u64>,
    /// How many were dropped.
    pub dropped: Option<u64>,
    /// How many frames have each jank type, whether or not that makes them janky.
    pub jank_types: BTreeMap<String, u64>,
    /// The median time of the frames that ended within the trace and were shown.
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
    sources_with_timeline: BTreeSet<u32>,
    of_timeline: ByProcess,
    /// Positions in that, by process and a frame's number.
    positions: BTreeMap<(ProcessKey, i64), usize>,
    of_choreographer: ByProcess,
    /// The position in that of each thread's latest frame.
    latest: BTreeMap<usize, usize>,
    /// By process and a frame's number.
    workers: BTreeMap<(ProcessKey, i64), Worker>,
}

/// What the frames add up to.
pub struct Summary {
    /// What the frames were taken from, if there are any: the frame timeline, if any input has one.
    pub source: Option<&'static str>,
    /// Whether some are of an input that has none, and so were judged by their length.
    pub is_by_budget: bool,
    /// By name.
    pub processes: Vec<Process>,
    /// The longest of the janky frames.
    pub worst: Vec<Frame>,
}

/// The first word of a name that is a number. Some vendors add more text after it.
fn number_in(name: &str) -> Option<i64> {
    name.split(' ').find_map(|word| word.parse().ok())
}

/// `Choreographer#doFrame`, alone or with a number.
fn is_do_frame(name: &str) -> bool {
    let Some(rest) = name.strip_prefix(DO_FRAME) else { return false };
    match rest.split_whitespace().next() {
        Some(word) => word.parse::<i64>().is_ok_and(|number| number != NO_VSYNC),
        None => true,
    }
}

/// Whether it is what the host makes of a frame that happened. An exported trace keeps its name and its arguments.
fn is_of_timeline(slice: &Slice) -> bool {
    let has_name = ["Frame ", "Janky frame "].iter().any(|start| slice.name.starts_with(start));
    has_name && slice.argument("jank").is_some()
}

fn is_work_on_frame(name: &str) -> bool {
    let is_resynced = name.strip_prefix(DO_FRAME).is_some_and(|rest| rest.starts_with(RESYNCED));
    is_resynced || is_do_frame(name) || name.starts_with(DRAW_FRAME)
}

impl Frame {
    /// One that is not janky.
    fn new(slice: &Slice, thread: usize, threads: &Threads) -> Self {
        let row = &threads.rows[thread];
        let key = ProcessKey::of(row);
        Self {
            source: key.source,
            pid: key.pid,
            process: if row.process_name.is_empty() { row.name.clone() } else { row.process_name.clone() },
            name: slice.name.clone(),
            start_ns: threads.moment(slice.start),
            duration_ns: slice.end - slice.start,
            jank: None,
            late: None,
            work: Some(Stretch { thread, start: slice.start, end: slice.end }),
            is_unfinished: slice.argument("unfinished").is_some(),
            types: JankTypes::default(),
            is_never_shown: false,
        }
    }

    /// Whether its length is a time that it took.
    fn has_length(&self) -> bool {
        !self.is_unfinished && !self.is_never_shown
    }

    fn add_types(&mut self, types: JankTypes) {
        self.types = self.types.union(types);
        self.jank = self.types.is_missed().then(|| self.types.to_string());
        self.late = match (self.types.is_app_late(), self.types.is_surfaceflinger_late()) {
            (true, true) => Some("app and SurfaceFlinger"),
            (true, false) => Some("app"),
            (false, true) => Some("SurfaceFlinger"),
            (false, false) => None,
        };
    }

    /// Takes in the same frame on another layer.
    fn add_layer(&mut self, layer: Self) {
        if self.jank.is_none() && layer.jank.is_some() {
            self.name.clone_from(&layer.name);
        }
        self.add_types(layer.types);
        if layer.has_length() && (!self.has_length() || layer.duration_ns > self.duration_ns) {
            self.duration_ns = layer.duration_ns;
            self.is_unfinished = false;
            self.is_never_shown = false;
        }
    }
}

fn summarize(frames: &[Frame], is_of_timeline: bool) -> Process {
    let mut lengths = Lengths::default();
    for frame in frames.iter().filter(|frame| frame.has_length()) {
        lengths.push(frame.duration_ns);
    }
    let count = |passes: fn(&Frame) -> bool| frames.iter().filter(|frame| passes(frame)).count() as u64;
    let mut jank_types = BTreeMap::new();
    for name in frames.iter().flat_map(|frame| frame.types.names()) {
        *jank_types.entry(name).or_default() += 1;
    }
    let janky = count(|frame| frame.jank.is_some());
    Process {
        process: frames[0].process.clone(),
        source: frames[0].source,
        pid: frames[0].pid,
        frames: frames.len() as u64,
        janky,
        app_late: if is_of_timeline { count(|frame| frame.types.is_app_late()) } else { janky },
        surfaceflinger_late: is_of_timeline.then(|| count(|frame| frame.types.is_surfaceflinger_late())),
        dropped: is_of_timeline.then(|| count(|frame| frame.types.is_dropped())),
        jank_types,
        p50_ns: lengths.percentile(50),
        p90_ns: lengths.percentile(90),
        p99_ns: lengths.percentile(99),
    }
}

impl Frames {
    /// Without a frame timeline, a frame that takes more than `budget` nanoseconds is janky.
    pub fn new(budget: u64) -> Self {
        Self {
            budget,
            sources_with_timeline: BTreeSet::new(),
            of_timeline: ByProcess::new(),
            positions: BTreeMap::new(),
            of_choreographer: ByProcess::new(),
            latest: BTreeMap::new(),
            workers: BTreeMap::new(),
        }
    }

    /// Takes a slice, if it is a frame or a part of one. Slices come in time order.
    pub fn add(&mut self, whole: &WholeSlice, threads: &Threads) {
        let WholeSlice { slice, track, is_kept, .. } = *whole;
        let thread = track.thread as usize;
        let Some(row) = threads.rows.get(thread) else { return };
        if track.kind != "thread" {
            if is_of_timeline(slice) {
                self.sources_with_timeline.insert(track.source);
                if is_kept {
                    self.add_of_timeline(slice, threads.task(thread), threads);
                }
            }
            return;
        }
        if is_work_on_frame(&slice.name)
            && let Some(number) = number_in(&slice.name)
        {
            let worker = self.workers.entry((ProcessKey::of(row), number)).or_default();
            *worker = Worker { duration_ns: slice.end - slice.start, thread }.max(*worker);
        }
        if is_kept && is_do_frame(&slice.name) {
            self.add_of_choreographer(slice, threads.task(thread), threads);
        }
    }

    fn add_of_timeline(&mut self, slice: &Slice, thread: usize, threads: &Threads) {
        let row = &threads.rows[thread];
        let key = ProcessKey::of(row);
        let mut frame = Frame::new(slice, thread, threads);
        frame.add_types(JankTypes::parse(&slice.argument("jank").map(ToString::to_string).unwrap_or_default()));
        frame.is_never_shown = frame.types.is_dropped();
        if row.pid != row.tid {
            frame.work = None;
        }
        let frames = self.of_timeline.entry(key).or_default();
        let Some(number) = number_in(&slice.name) else { return frames.push(frame) };
        match self.positions.entry((key, number)) {
            Entry::Occupied(position) => frames[*position.get()].add_layer(frame),
            Entry::Vacant(position) => {
                position.insert(frames.len());
                frames.push(frame);
            }
        }
    }

    fn add_of_choreographer(&mut self, slice: &Slice, thread: usize, threads: &Threads) {
        let mut frame = Frame::new(slice, thread, threads);
        if frame.duration_ns > self.budget {
            frame.jank = Some("over the frame budget".into());
            frame.late = Some("app");
        }
        let frames = self.of_choreographer.entry(ProcessKey::of(&threads.rows[thread])).or_default();
        if let Some(position) = self.latest.insert(thread, frames.len()) {
            let before = &mut frames[position];
            // A thread draws one frame at a time, so the end of that one was lost, and its length is not known.
            if before.start_ns.time + before.duration_ns > slice.start {
                before.is_unfinished = true;
                before.jank = None;
                before.late = None;
            }
        }
        frames.push(frame);
    }

    /// Every frame.
    pub fn all(&self) -> impl Iterator<Item = &Frame> {
        let has_no_timeline = |frame: &&Frame| !self.sources_with_timeline.contains(&frame.source);
        self.of_timeline.values().flatten().chain(self.of_choreographer.values().flatten().filter(has_no_timeline))
    }

    /// Sums the frames of one app or of all, and keeps the `limit` worst.
    pub fn finish(self, package: Option<&str>, limit: usize) -> Summary {
        let has_timeline = |key: &ProcessKey| self.sources_with_timeline.contains(&key.source);
        let mut all = self.of_timeline;
        all.extend(self.of_choreographer.into_iter().filter(|(key, _)| !has_timeline(key)));
        let is_by_budget = !all.keys().all(has_timeline);
        let source = if all.keys().any(has_timeline) { Some(TIMELINE) } else { is_by_budget.then_some(DO_FRAME) };
        all.retain(|_, frames| package.is_none_or(|package| is_of_package(&frames[0].process, package)));
        let mut processes: Vec<Process> =
            all.iter().map(|(key, frames)| summarize(frames, has_timeline(key))).collect();
        processes.sort_by(|a, b| a.process.cmp(&b.process));
        let mut worst = Vec::new();
        for (key, frames) in all {
            for mut frame in frames.into_iter().filter(|frame| frame.jank.is_some() && !frame.is_unfinished) {
                let worker = number_in(&frame.name).and_then(|number| self.workers.get(&(key, number)));
                let thread = match worker {
                    Some(worker) if has_timeline(&key) => Some(worker.thread),
                    _ => frame.work.map(|work| work.thread),
                };
                let start = frame.start_ns.time;
                frame.work = thread.map(|thread| Stretch { thread, start, end: start + frame.duration_ns });
                worst.push(frame);
            }
        }
        worst.sort_by_key(|frame| Reverse((frame.has_length(), frame.duration_ns)));
        worst.truncate(limit);
        Summary { source, is_by_budget, processes, worst }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_do_frame_may_have_a_number_and_more_text_after_it() {
        for (rest, is_frame, number) in [
            ("", true, None),
            (" 41", true, Some(41)),
            (" 41 90 Hz", true, Some(41)),
            (" -1", false, Some(-1)),
            (" - resynced to 44 in 2.1ms", false, Some(44)),
            ("Callbacks", false, None),
        ] {
            let name = format!("{DO_FRAME}{rest}");
            assert_eq!(is_do_frame(&name), is_frame, "{name}");
            assert_eq!(number_in(&name), number, "{name}");
        }
    }
}

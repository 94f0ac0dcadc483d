//! When an app drew its frames, for the times to initial and full display of Macrobenchmark's `StartupTimingMetric`.

use crate::frames::{DO_FRAME, DRAW_FRAME};
use std::ops::Range;
use tracehost_scheduling::{Stretch, Threads};
use tracehost_sdk::view::{Slice, Thread};

/// The name of a thread that the trace does not name.
const UNNAMED: &str = "<...>";

/// The slices of all apps that show drawing. Each list is in time order.
#[derive(Default)]
pub(super) struct Drawing {
    /// The main thread's part of each frame.
    prepared: Vec<Stretch>,
    /// The render thread's.
    rendered: Vec<Stretch>,
    /// The calls of `reportFullyDrawn`.
    reports: Vec<Stretch>,
    has_numbered_frames: bool,
}

/// The drawing of one app, from one start-up until its next.
pub(super) struct OfApp<'a> {
    pub drawing: &'a Drawing,
    pub threads: &'a Threads,
    pub is_main_thread: &'a dyn Fn(usize) -> bool,
    pub times: Range<u64>,
}

pub(super) fn is_main(row: &Thread) -> bool {
    row.pid == row.tid || row.pid < 0
}

impl Drawing {
    /// Frames have numbers since Android 12.
    pub fn has_numbered_frames(&self) -> bool {
        self.has_numbered_frames
    }

    /// Takes a slice of a thread, if it shows drawing.
    pub fn add(&mut self, slice: &Slice, thread: usize, threads: &Threads) {
        let row = &threads.rows[thread];
        let list = if slice.name.starts_with(DO_FRAME) && is_main(row) {
            self.has_numbered_frames |= slice.name != DO_FRAME;
            &mut self.prepared
        } else if slice.name.starts_with(DRAW_FRAME) && ["RenderThread", UNNAMED].contains(&row.name.as_str()) {
            &mut self.rendered
        } else if slice.name.starts_with("reportFullyDrawn") && is_main(row) {
            &mut self.reports
        } else {
            return;
        };
        if slice.argument("unfinished").is_none() {
            list.push(Stretch { thread, start: slice.start, end: slice.end });
        }
    }
}

impl OfApp<'_> {
    fn within<'a>(&self, list: &'a [Stretch]) -> &'a [Stretch] {
        let begun_before = |time: u64| list.partition_point(|stretch| stretch.start < time);
        &list[begun_before(self.times.start)..begun_before(self.times.end.max(self.times.start))]
    }

    /// When the render thread had drawn the first frame that `is_wanted` lets pass.
    fn end_of_first_frame(&self, is_wanted: impl Fn(&Stretch) -> bool) -> Option<u64> {
        let rows = &self.threads.rows;
        let mut frames = self.within(&self.drawing.prepared).iter();
        let prepared = frames.find(|frame| is_wanted(frame) && (self.is_main_thread)(frame.thread))?;
        let is_its_own = |frame: &&Stretch| rows[frame.thread].process == rows[prepared.thread].process;
        let mut later = self.within(&self.drawing.rendered).iter().filter(|frame| frame.start > prepared.start);
        Some(later.find(is_its_own)?.end)
    }

    /// The end of the first frame that begins after `time`.
    pub fn first_display(&self, time: u64) -> Option<u64> {
        self.end_of_first_frame(|frame| frame.start > time)
    }

    /// The end of the frame during or before which the app first called `reportFullyDrawn`.
    pub fn full_display(&self) -> Option<u64> {
        let report = self.within(&self.drawing.reports).iter().find(|report| (self.is_main_thread)(report.thread))?;
        self.end_of_first_frame(|frame| frame.end > report.start)
    }
}

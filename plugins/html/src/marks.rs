//! Apps' start-ups and janky frames, as `android-metrics` finds and explains them.

use crate::{columns::Texts, tasks::Tasks};
use serde_json::{Value, json};
use tracehost_android::{
    WholeSlice, explanation,
    frames::{Frame, Frames, USUAL_BUDGET},
    startups::{Markers, Startup},
};
use tracehost_scheduling::{Stretch, Threads};
use tracehost_sdk::Result;

/// How many rows each list of an explanation has, as in `android-metrics` by default.
const ROWS_EXPLAINED: usize = 5;
/// Start-ups come first, and then the longest frames.
const MAX_EXPLAINED: usize = 10_000;

fn describe_startup(startup: &Startup, tasks: &Tasks) -> Value {
    json!({
        "kind": "Start-up",
        "name": startup.package,
        "process": startup.package,
        "why": startup.kind.unwrap_or("type unknown"),
        "input": startup.source,
        "start": tasks.time(startup.source, startup.start_ns.time),
        "length": startup.duration_ns,
        "initialDisplay": startup.initial_display_ns,
        "fullDisplay": startup.full_display_ns,
    })
}

fn describe_frame(frame: &Frame, tasks: &Tasks) -> Value {
    let late = frame.late.map(|who| format!("; late: {who}")).unwrap_or_default();
    json!({
        "kind": "Missed frame",
        "name": frame.name,
        "process": frame.process,
        "why": format!("{}{late}", frame.jank.as_deref().unwrap_or_default()),
        "input": frame.source,
        "start": tasks.time(frame.source, frame.start_ns.time),
        "length": frame.duration_ns,
    })
}

pub struct Marks<'a> {
    pub threads: &'a Threads,
    markers: Markers,
    frames: Frames,
}

impl<'a> Marks<'a> {
    pub fn new(threads: &'a Threads) -> Self {
        Self { threads, markers: Markers::default(), frames: Frames::new(USUAL_BUDGET) }
    }

    pub fn add(&mut self, slice: &WholeSlice) {
        self.markers.add(slice, self.threads);
        self.frames.add(slice, self.threads);
    }

    pub fn finish(self, tasks: &Tasks, texts: &mut Texts) -> Result<Vec<Value>> {
        let threads = self.threads;
        let startups = self.markers.finish(threads).finished;
        let frames = self.frames.finish(None, usize::MAX).worst;
        let mut marks = Vec::from_iter(startups.iter().map(|startup| describe_startup(startup, tasks)));
        marks.extend(frames.iter().map(|frame| describe_frame(frame, tasks)));
        let stretches: Vec<Option<Stretch>> =
            startups.iter().map(|startup| startup.main).chain(frames.iter().map(|frame| frame.work)).collect();
        for (mark, stretch) in marks.iter_mut().zip(&stretches) {
            mark["thread"] = json!(stretch.and_then(|stretch| tasks.of_row(stretch.thread)));
        }
        let explained =
            explanation::explain(&stretches[..stretches.len().min(MAX_EXPLAINED)], threads, ROWS_EXPLAINED)?;
        for (mark, (thread, detail)) in marks.iter_mut().zip(explained) {
            mark["explanation"] = json!(texts.id(json!({"thread": thread, "detail": detail}).to_string()));
        }
        Ok(marks)
    }
}

//! `android-metrics`: apps' start-ups and frames, and why they took as long as they did.

mod gates;
mod spread;
mod table;

use gates::Gates;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use tracehost_android::{
    explanation::{self, Detail, Thread},
    for_each_whole_slice,
    frames::{Frame, Frames, Process},
    startups::{Markers, Startup, Startups, Unfinished},
};
use tracehost_scheduling::Threads;
use tracehost_sdk::{
    Error, Exporter, Result, context, output,
    view::{Request, View},
};

struct AndroidMetrics;
tracehost_sdk::plugin!(AndroidMetrics: exporter);

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Options {
    format: String,
    package: Option<String>,
    fail_startup_above: Option<String>,
    fail_initial_display_above: Option<String>,
    fail_full_display_above: Option<String>,
    fail_jank_above: Option<f64>,
    frame_budget: String,
    limit: i64,
}

#[derive(Serialize)]
struct Metrics {
    startups: Vec<ExplainedStartup>,
    startup_summary: Vec<spread::Group>,
    /// Launches that failed, or that the trace does not hold the end of.
    unfinished_startups: usize,
    #[serde(skip)]
    unfinished: Vec<Unfinished>,
    /// The inputs that have slices, by number and name.
    #[serde(skip)]
    traces: BTreeMap<u32, String>,
    frames: Vec<Process>,
    /// `frame timeline`, `Choreographer#doFrame`, or none.
    frames_source: Option<&'static str>,
    /// Set if frames are judged by their length.
    frame_budget_ns: Option<u64>,
    worst_frames: Vec<ExplainedFrame>,
    findings: serde_json::Value,
}

#[derive(Serialize)]
struct ExplainedStartup {
    #[serde(flatten)]
    startup: Startup,
    main_thread: Option<Thread>,
    #[serde(flatten)]
    detail: Detail,
}

#[derive(Serialize)]
struct ExplainedFrame {
    #[serde(flatten)]
    frame: Frame,
    thread: Option<Thread>,
    #[serde(flatten)]
    detail: Detail,
}

fn nanoseconds(option: &str, text: &str) -> Result<u64> {
    let time = humantime::parse_duration(text)
        .map_err(|error| Error::Usage(format!("--{option} {text}: {error}; expected a time such as 500ms")))?;
    Ok(u64::try_from(time.as_nanos()).unwrap_or(u64::MAX))
}

fn measure(view: &View, options: &Options) -> Result<Metrics> {
    let budget = nanoseconds("frame-budget", &options.frame_budget)?;
    let limit = usize::try_from(options.limit).map_err(|_| Error::Usage("--limit is out of range".into()))?;
    let threads = Threads::load()?;
    let mut markers = Markers::default();
    let mut frames = Frames::new(budget);
    let sources = view.sources();
    let mut traces = BTreeMap::new();
    for_each_whole_slice(view, |slice| {
        let source = slice.track.source;
        traces.entry(source).or_insert_with(|| sources[source as usize].name.clone());
        markers.add(slice, &threads);
        frames.add(slice, &threads);
    })?;
    let Startups { finished: mut startups, mut unfinished } = markers.finish(&threads);
    if let Some(wanted) = &options.package {
        startups.retain(|startup| startup.package == *wanted);
        unfinished.retain(|launch| launch.package.as_ref() == Some(wanted));
    }
    let frames = frames.finish(options.package.as_deref(), limit);
    let stretches: Vec<_> =
        startups.iter().map(|one| one.main).chain(frames.worst.iter().map(|one| one.work)).collect();
    let mut details = explanation::explain(&stretches, &threads, limit)?;
    let of_frames = details.split_off(startups.len());
    let of_startup = |(startup, (main_thread, detail))| ExplainedStartup { startup, main_thread, detail };
    let of_frame = |(frame, (thread, detail))| ExplainedFrame { frame, thread, detail };
    Ok(Metrics {
        startup_summary: spread::groups(&startups),
        startups: startups.into_iter().zip(details).map(of_startup).collect(),
        unfinished_startups: unfinished.len(),
        unfinished,
        traces,
        frames: frames.processes,
        frames_source: frames.source,
        frame_budget_ns: frames.is_by_budget.then_some(budget),
        worst_frames: frames.worst.into_iter().zip(of_frames).map(of_frame).collect(),
        findings: if options.format == "json" { view.findings_json()? } else { serde_json::Value::Null },
    })
}

impl Exporter for AndroidMetrics {
    type Options = Options;

    fn export(options: Options) -> Result {
        let gates = Gates::new(&options)?;
        let view = Request::recorded().open()?;
        let metrics = measure(&view, &options)?;
        if options.format == "json" {
            if metrics.frame_budget_ns.is_some() {
                context::note("a trace has no frame timeline, so its frames go by Choreographer#doFrame");
            }
            output::write((serde_json::to_string(&metrics)? + "\n").as_bytes())?;
        } else {
            output::write(metrics.table().as_bytes())?;
        }
        output::commit()?;
        let failures = gates.failures(&metrics, &view);
        if failures.is_empty() { Ok(()) } else { Err(failures.join("; ").into()) }
    }
}

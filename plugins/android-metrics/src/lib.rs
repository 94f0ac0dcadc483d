//! `android-metrics`: apps' start-ups and frames, and why they took as long as they did.

mod detail;
mod table;

use detail::{Detail, Thread};
use serde::{Deserialize, Serialize};
use tracehost_android::{
    frames::{self, Frame, Frames, Process},
    startups::{Markers, Startup, Startups},
};
use tracehost_scheduling::{Threads, duration};
use tracehost_sdk::{
    Error, Exporter, Result, context, output,
    text::percent,
    view::{Order, Request, View},
};

struct AndroidMetrics;
tracehost_sdk::plugin!(AndroidMetrics: exporter);

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Options {
    format: String,
    package: Option<String>,
    fail_startup_above: Option<String>,
    fail_jank_above: Option<f64>,
    frame_budget: String,
    limit: i64,
}

#[derive(Serialize)]
struct Metrics {
    startups: Vec<ExplainedStartup>,
    /// Launches that failed, or that the trace does not hold the end of.
    unfinished_startups: usize,
    /// Those of them that still went on as the trace ended, each with its length so far.
    #[serde(skip)]
    cut_startups: Vec<Startup>,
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
    let tracks = view.tracks();
    let mut markers = Markers::default();
    let mut frames = Frames::new(budget);
    for slice in view.slices_with_arguments(Order::Time)? {
        let slice = slice?;
        markers.add(&slice, &tracks[slice.track], &threads);
        frames.add(&slice, &tracks[slice.track], &threads);
    }
    let is_wanted = |startup: &Startup| options.package.as_ref().is_none_or(|package| startup.package == *package);
    let Startups { finished: mut startups, unfinished: unfinished_startups, cut_short: mut cut_startups } =
        markers.finish(&threads);
    startups.retain(is_wanted);
    cut_startups.retain(is_wanted);
    let frames = frames.finish(options.package.as_deref(), limit);
    let stretches: Vec<_> =
        startups.iter().map(|one| one.main).chain(frames.worst.iter().map(|one| one.work)).collect();
    let mut details = detail::explain(&stretches, &threads, limit)?;
    let of_frames = details.split_off(startups.len());
    let of_startup = |(startup, (main_thread, detail))| ExplainedStartup { startup, main_thread, detail };
    let of_frame = |(frame, (thread, detail))| ExplainedFrame { frame, thread, detail };
    Ok(Metrics {
        startups: startups.into_iter().zip(details).map(of_startup).collect(),
        unfinished_startups,
        cut_startups,
        frames: frames.processes,
        frames_source: frames.source,
        frame_budget_ns: (frames.source == Some(frames::DO_FRAME)).then_some(budget),
        worst_frames: frames.worst.into_iter().zip(of_frames).map(of_frame).collect(),
        findings: if options.format == "json" { view.findings_json()? } else { serde_json::Value::Null },
    })
}

impl Metrics {
    fn slow_startups(&self, limit: u64) -> Vec<String> {
        if self.startups.is_empty() {
            return vec!["there is no start-up for --fail-startup-above to check".into()];
        }
        let finished = self.startups.iter().map(|one| (&one.startup, ""));
        let cut = self.cut_startups.iter().map(|startup| (startup, "over "));
        let describe = |(one, over): (&Startup, &str)| {
            format!("{} took {over}{} to start, above {}", one.package, duration(one.duration_ns), duration(limit))
        };
        finished.chain(cut).filter(|(startup, _)| startup.duration_ns > limit).map(describe).collect()
    }

    fn janky_processes(&self, limit: f64) -> Vec<String> {
        if self.frames.is_empty() {
            return vec!["there are no frames for --fail-jank-above to check".into()];
        }
        let janky = self.frames.iter().filter(|row| percent(row.janky, row.frames) > limit);
        janky
            .map(|row| format!("{} of {} frames of {} are janky, above {limit}%", row.janky, row.frames, row.process))
            .collect()
    }
}

impl Exporter for AndroidMetrics {
    type Options = Options;

    fn export(options: Options) -> Result {
        let startup_limit =
            options.fail_startup_above.as_ref().map(|text| nanoseconds("fail-startup-above", text)).transpose()?;
        let view = Request::recorded().open()?;
        let metrics = measure(&view, &options)?;
        if options.format == "json" {
            if metrics.frame_budget_ns.is_some() {
                context::note("the trace has no frame timeline, so frames go by Choreographer#doFrame");
            }
            output::write((serde_json::to_string(&metrics)? + "\n").as_bytes())?;
        } else {
            output::write(metrics.table().as_bytes())?;
        }
        output::commit()?;
        let mut failures = Vec::new();
        if startup_limit.is_some() || options.fail_jank_above.is_some() {
            failures.extend(view.gate_faults(options.fail_jank_above.unwrap_or(100.0)));
        }
        failures.extend(startup_limit.map(|limit| metrics.slow_startups(limit)).unwrap_or_default());
        failures.extend(options.fail_jank_above.map(|limit| metrics.janky_processes(limit)).unwrap_or_default());
        if failures.is_empty() { Ok(()) } else { Err(failures.join("; ").into()) }
    }
}

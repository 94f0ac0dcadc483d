//! Counting an Android app. Only simpleperf may do that without root.

use crate::{Options, counts, intervals, simpleperf_output};
use tracehost_android::{
    apps::{self, App},
    simpleperf,
};
use tracehost_sdk::{
    Result, capture,
    recorder::{Readiness, Recorder, Scope, refusal},
    runs::Measure,
    target,
};

pub struct AppCounter {
    app: App,
    argv: Vec<String>,
    output: String,
    has_intervals: bool,
    recorder: Option<Recorder>,
    /// When it was started, in seconds on the boot clock.
    start: f64,
}

fn uptime() -> Result<f64> {
    let text = target::read_text("/proc/uptime")?.unwrap_or_default();
    text.split(' ').next().and_then(|seconds| seconds.parse().ok()).ok_or("/proc/uptime cannot be read".into())
}

impl AppCounter {
    pub fn prepare(package: &str, options: &Options, interval: Option<String>) -> Result<Self> {
        if target::which("simpleperf")?.is_none() {
            return Err("--app needs simpleperf, which the target lacks; give the app's name with --process".into());
        }
        let app = App::prepare(package, options.launch.as_deref(), false)?;
        simpleperf::protect_device()?;
        let output = target::scratch("counts")?;
        let mut argv: Vec<String> =
            ["simpleperf", "stat", "--app", package, "-o", &output, "--csv", "--verbose"].map(String::from).into();
        for event in &options.event {
            argv.extend(["-e".into(), simpleperf::event_name(event)]);
        }
        let has_intervals = interval.is_some();
        if let Some(milliseconds) = interval {
            intervals::declare("boottime")?;
            argv.extend(["--interval".into(), milliseconds]);
        }
        Ok(Self { app, argv, output, has_intervals, recorder: None, start: 0.0 })
    }

    pub fn is_launched_each_run(&self) -> bool {
        self.app.is_launched_each_run()
    }

    pub fn begin(&mut self) -> Result {
        let is_running = self.app.make_ready()?;
        let readiness = if is_running { Readiness::Silent } else { Readiness::AwaitingApp(target::scratch("log")?) };
        let before = uptime()?;
        let recorder = Recorder::start(&self.argv, &readiness, &Scope::App(self.app.package.clone()))?;
        self.recorder = Some(recorder.map_err(|gave_up| refusal(&gave_up, 1, &apps::profileable_apps()))?);
        // simpleperf does not say when it began to count: soon after its start, or else with the app's.
        self.start = if is_running { before } else { uptime()? };
        Ok(())
    }

    pub fn end(&mut self) -> Result<Vec<Measure>> {
        let Some(recorder) = self.recorder.take() else { return Ok(Vec::new()) };
        let package = &self.app.package;
        if self.is_launched_each_run() {
            self.app.measure_launch()?;
        }
        // A simpleperf that still waits for the app heeds no signal. Restoring the target ends it.
        let log = recorder.log();
        if log.contains("Waiting for process") && !log.contains("Got process") && !self.app.is_running()? {
            return Err(format!("{package} did not start during the recording").into());
        }
        recorder.stop()?;
        let reports = simpleperf_output::parse(&target::read_text(&self.output)?.unwrap_or_default());
        if self.has_intervals {
            self.keep_intervals(&reports)?;
        }
        let last =
            reports.last().ok_or_else(|| format!("simpleperf counted nothing of {package}: {}", recorder.log()))?;
        Ok(last.since(&simpleperf_output::Report::default()))
    }

    fn keep_intervals(&self, reports: &[simpleperf_output::Report]) -> Result {
        let mut text = String::new();
        let mut previous = &simpleperf_output::Report::default();
        for report in reports {
            let words: Vec<String> = report.since(previous).iter().map(counts::word).collect();
            text += &format!("{:.0} {}\n", (self.start + previous.seconds) * 1e9, words.join(" "));
            previous = report;
        }
        Ok(capture::append(intervals::ARTIFACT, text.as_bytes())?)
    }
}

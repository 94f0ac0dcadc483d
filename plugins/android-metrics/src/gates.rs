//! The limits that fail a run. One that has nothing to check fails too.

use crate::{Metrics, Options, nanoseconds};
use std::collections::BTreeSet;
use tracehost_android::startups::{Lack, Startup, Unfinished};
use tracehost_scheduling::duration;
use tracehost_sdk::{Result, text::percent, view::View};

/// One of the times of a start-up.
struct Milestone {
    option: &'static str,
    time: fn(&Startup) -> Option<u64>,
    /// It ends the sentence "the app took 1 s".
    words: &'static str,
    /// What a trace must have for it.
    needs: &'static str,
}

const STARTED: Milestone = Milestone {
    option: "fail-startup-above",
    time: |startup| Some(startup.duration_ns),
    words: "to start",
    needs: "the category am",
};
const INITIAL_DISPLAY: Milestone = Milestone {
    option: "fail-initial-display-above",
    time: |startup| startup.initial_display_ns,
    words: "to initial display",
    needs: "the app's first frame, with the categories view and gfx",
};
const FULL_DISPLAY: Milestone = Milestone {
    option: "fail-full-display-above",
    time: |startup| startup.full_display_ns,
    words: "to full display",
    needs: "the app's call of reportFullyDrawn and the frame after it, with the categories view and gfx",
};

struct Limit {
    milestone: Milestone,
    nanoseconds: u64,
}

pub struct Gates {
    limits: Vec<Limit>,
    jank_percent: Option<f64>,
}

/// The names of the traces that are none of `sources`.
fn traces_without(metrics: &Metrics, sources: impl Iterator<Item = u32>) -> impl Iterator<Item = &String> {
    let sources: BTreeSet<u32> = sources.collect();
    metrics.traces.iter().filter(move |(source, _)| !sources.contains(source)).map(|(_, name)| name)
}

impl Limit {
    fn failures(&self, metrics: &Metrics) -> Vec<String> {
        let Milestone { option, time, words, needs } = self.milestone;
        if metrics.startups.is_empty() {
            return vec![format!("there is no start-up for --{option} to check")];
        }
        let limit = duration(self.nanoseconds);
        let mut failures = Vec::new();
        for startup in metrics.startups.iter().map(|explained| &explained.startup) {
            let Startup { package, start_ns, .. } = startup;
            match time(startup) {
                Some(taken) if taken <= self.nanoseconds => {}
                Some(taken) => failures.push(format!("{package} took {} {words}, above {limit}", duration(taken))),
                None => failures.push(format!("{package} has no time {words} from {start_ns}: that needs {needs}")),
            }
        }
        for Unfinished { package, lack } in &metrics.unfinished {
            let app = package.as_deref().unwrap_or("an app");
            match *lack {
                Lack::End { elapsed_ns } if elapsed_ns > self.nanoseconds => {
                    failures.push(format!("{app} took over {} {words}, above {limit}", duration(elapsed_ns)));
                }
                Lack::Length => failures.push(format!("the trace has only a part of a start-up of {app}")),
                Lack::End { .. } | Lack::Success => {}
            }
        }
        let sources = metrics.startups.iter().map(|explained| explained.startup.source);
        failures.extend(traces_without(metrics, sources).map(|name| format!("{name} has no start-up for --{option}")));
        failures
    }
}

fn janky_processes(metrics: &Metrics, limit: f64) -> Vec<String> {
    if metrics.frames.is_empty() {
        return vec!["there are no frames for --fail-jank-above to check".into()];
    }
    let mut failures = Vec::new();
    for row in metrics.frames.iter().filter(|row| percent(row.janky, row.frames) > limit) {
        failures.push(format!("{} of {} frames of {} are janky, above {limit}%", row.janky, row.frames, row.process));
    }
    let sources = metrics.frames.iter().map(|row| row.source);
    failures.extend(traces_without(metrics, sources).map(|name| format!("{name} has no frames for --fail-jank-above")));
    failures
}

impl Gates {
    pub fn new(options: &Options) -> Result<Self> {
        let mut limits = Vec::new();
        for (milestone, text) in [
            (STARTED, &options.fail_startup_above),
            (INITIAL_DISPLAY, &options.fail_initial_display_above),
            (FULL_DISPLAY, &options.fail_full_display_above),
        ] {
            if let Some(text) = text {
                limits.push(Limit { nanoseconds: nanoseconds(milestone.option, text)?, milestone });
            }
        }
        Ok(Self { limits, jank_percent: options.fail_jank_above })
    }

    pub fn failures(&self, metrics: &Metrics, view: &View) -> Vec<String> {
        if self.limits.is_empty() && self.jank_percent.is_none() {
            return Vec::new();
        }
        let mut failures = view.gate_faults(self.jank_percent.unwrap_or(100.0));
        failures.extend(self.limits.iter().flat_map(|limit| limit.failures(metrics)));
        if let Some(limit) = self.jank_percent {
            failures.extend(janky_processes(metrics, limit));
        }
        failures
    }
}

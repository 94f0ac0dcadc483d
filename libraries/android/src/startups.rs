//! Finding start-ups, by the slices that system_server writes with the `am` category.
//!
//! | Android | A start-up lasts |
//! |---|---|
//! | 13 on | as long as `launchingActivity#ID`; `launchingActivity#ID:completed[-TYPE]:PACKAGE` names it |
//! | 10 to 12 | from the intent to the end of `launching: PACKAGE` |
//! | before | as long as `launching: PACKAGE` |

use crate::is_of_package;
use foldhash::HashMap;
use serde::Serialize;
use std::collections::BTreeMap;
use tracehost_scheduling::{Moment, Stretch, Threads};
use tracehost_sdk::{
    timeline::Track,
    view::{Slice, Source},
};

const INTENT: &str = "MetricsLogger:launchObserverNotifyIntentStarted";
const FINISHED: &str = "MetricsLogger:launchObserverNotifyActivityLaunchFinished";

/// A slice of an app's main thread that shows the type of its start.
struct Phase {
    slice: &'static str,
    kind: &'static str,
}

/// The most telling first.
const PHASES: [Phase; 3] = [
    Phase { slice: "bindApplication", kind: "cold" },
    Phase { slice: "activityStart", kind: "warm" },
    Phase { slice: "activityResume", kind: "hot" },
];

/// One launch of an app that finished.
#[derive(Serialize)]
pub struct Startup {
    /// Its input.
    #[serde(skip)]
    pub source: u32,
    /// The app.
    pub package: String,
    /// None if the trace lacks the app's own slices.
    #[serde(rename = "type")]
    pub kind: Option<&'static str>,
    /// When it began.
    pub start_ns: Moment,
    /// How long it took.
    pub duration_ns: u64,
    /// That time of the app's main thread, if that is known.
    #[serde(skip)]
    pub main: Option<Stretch>,
}

/// The start-ups of all inputs.
#[derive(Default)]
pub struct Startups {
    /// Those that finished.
    pub finished: Vec<Startup>,
    /// How many launches did not.
    pub unfinished: usize,
    /// The launches that still went on as their trace ended, each with its length so far.
    pub cut_short: Vec<Startup>,
}

/// A slice that marks a launch.
#[derive(Clone)]
struct Launch {
    /// Its id, or its package.
    name: String,
    start: u64,
    end: u64,
    kind: Option<&'static str>,
}

impl Launch {
    fn new(name: &str, slice: &Slice) -> Self {
        Self { name: name.into(), start: slice.start, end: slice.end, kind: None }
    }

    fn startup(self, source: u32, threads: &Threads) -> Startup {
        let start_ns = threads.moment(self.start);
        Startup {
            source,
            package: self.name,
            kind: self.kind,
            start_ns,
            duration_ns: self.end - self.start,
            main: None,
        }
    }
}

struct Completion {
    package: String,
    kind: Option<&'static str>,
}

/// Each input has its own times and ids.
#[derive(Default)]
struct OfSource {
    /// Named by id.
    launches: Vec<Launch>,
    /// By id.
    completions: HashMap<String, Completion>,
    /// Named by package.
    launchings: Vec<Launch>,
    intents: Vec<u64>,
    finishes: Vec<u64>,
    /// Each with its position in [`PHASES`].
    phases: Vec<(usize, Stretch)>,
}

/// The slices that were found so far to mark start-ups.
#[derive(Default)]
pub struct Markers(BTreeMap<u32, OfSource>);

fn last_time(source: &Source) -> u64 {
    source.get("end-ns").and_then(|time| time.parse().ok()).unwrap_or(u64::MAX)
}

impl OfSource {
    fn add_launch(&mut self, rest: &str, slice: &Slice) {
        match rest.splitn(3, ':').collect::<Vec<_>>()[..] {
            [id] => self.launches.push(Launch::new(id, slice)),
            [id, outcome, package] if outcome.starts_with("completed") => {
                let kind = PHASES.iter().map(|phase| phase.kind).find(|kind| outcome.ends_with(kind));
                // An activity that another of its own app starts is no start-up.
                if kind.is_some() || outcome == "completed" {
                    self.completions.insert(id.into(), Completion { package: package.into(), kind });
                }
            }
            _ => {}
        }
    }

    /// Each launch named by its package, or none for one that did not finish. `last` is the trace's last time.
    fn launches(&self, last: u64) -> Vec<Option<Launch>> {
        if !self.completions.is_empty() {
            let completed = |launch: &Launch| {
                let Completion { package, kind } = self.completions.get(&launch.name)?;
                Some(Launch { name: package.clone(), kind: *kind, ..*launch })
            };
            return self.launches.iter().map(completed).collect();
        }
        let from_intent = |launch: &Launch| {
            let next = self.intents.partition_point(|intent| *intent <= launch.start);
            let Some(intent) = self.intents[..next].last() else {
                return (launch.end < last).then(|| launch.clone());
            };
            let limit = self.intents.get(next).map_or(u64::MAX, |next| launch.end.max(*next));
            let has_finished = self.finishes.iter().any(|finish| (launch.start..=limit).contains(finish));
            has_finished.then(|| Launch { start: *intent, ..launch.clone() })
        };
        self.launchings.iter().map(from_intent).collect()
    }

    /// Finds the app's main thread, and by its slices the type.
    fn complete(&self, startup: &mut Startup, threads: &Threads) {
        let start = startup.start_ns.time;
        let end = start + startup.duration_ns;
        let is_apps = |thread: usize| {
            let rows = [&threads.rows[thread], &threads.rows[threads.task(thread)]];
            let mut names = rows.into_iter().flat_map(|row| [&row.process_name, &row.name]);
            names.any(|name| is_of_package(name, &startup.package))
        };
        let is_within = |phase: &Stretch| phase.start < end && phase.end > start && is_apps(phase.thread);
        let phase = self.phases.iter().filter(|(_, phase)| is_within(phase)).min_by_key(|(rank, _)| *rank);
        let is_main = |thread: &usize| {
            let row = &threads.rows[*thread];
            row.source == startup.source && row.pid == row.tid && threads.task(*thread) == *thread && is_apps(*thread)
        };
        let main = match (phase, &Vec::from_iter((0..threads.rows.len()).filter(is_main))[..]) {
            (Some((_, phase)), _) => Some(threads.task(phase.thread)),
            (None, [only]) => Some(*only),
            (None, _) => None,
        };
        startup.kind = startup.kind.or(phase.map(|(rank, _)| PHASES[*rank].kind));
        startup.main = main.map(|thread| Stretch { thread, start, end });
    }
}

impl Markers {
    /// Slices come in time order.
    pub fn add(&mut self, slice: &Slice, track: &Track, threads: &Threads) {
        let markers = self.0.entry(track.source).or_default();
        let name = slice.name.as_str();
        if let Some(rest) = name.strip_prefix("launchingActivity#") {
            markers.add_launch(rest, slice);
        } else if let Some(package) = name.strip_prefix("launching: ") {
            markers.launchings.push(Launch::new(package, slice));
        } else if name == INTENT {
            markers.intents.push(slice.start);
        } else if name == FINISHED {
            markers.finishes.push(slice.start);
        } else if let Some(rank) = PHASES.iter().position(|phase| phase.slice == name)
            && threads.rows.get(track.thread as usize).is_some_and(|row| row.pid == row.tid || row.pid < 0)
        {
            markers.phases.push((rank, Stretch { thread: track.thread as usize, start: slice.start, end: slice.end }));
        }
    }

    /// The start-ups that the slices mark.
    pub fn finish(self, threads: &Threads) -> Startups {
        let sources = threads.view.sources();
        let mut startups = Startups::default();
        for (source, markers) in self.0 {
            let last = last_time(&sources[source as usize]);
            for launch in markers.launches(last) {
                let Some(launch) = launch else {
                    startups.unfinished += 1;
                    continue;
                };
                let mut startup = launch.startup(source, threads);
                markers.complete(&mut startup, threads);
                startups.finished.push(startup);
            }
            let open = markers.launchings.into_iter().filter(|launch| launch.end >= last);
            startups.cut_short.extend(open.map(|launch| launch.startup(source, threads)));
        }
        startups
    }
}

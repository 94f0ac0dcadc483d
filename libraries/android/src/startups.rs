//! Finding start-ups, by the slices that system_server writes with the `am` category.
//!
//! | Android | A start-up lasts |
//! |---|---|
//! | 13 on | as long as `launchingActivity#ID`; `launchingActivity#ID:completed[-TYPE]:PACKAGE` names it |
//! | 10 to 12 | from the intent to the end of `launching: PACKAGE` |
//! | before | as long as `launching: PACKAGE` |

use super::is_of_package;
use foldhash::HashMap;
use serde::Serialize;
use tracehost_scheduling::{Stretch, Threads};
use tracehost_sdk::{
    profile,
    timeline::{Slice, Track},
};

const INTENT: &str = "MetricsLogger:launchObserverNotifyIntentStarted";
const FINISHED: &str = "MetricsLogger:launchObserverNotifyActivityLaunchFinished";
/// The slices of an app's main thread that show the type of its start, with the most telling first.
const PHASES: [(&str, &str); 3] = [("bindApplication", "cold"), ("activityStart", "warm"), ("activityResume", "hot")];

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
    pub start_ns: u64,
    /// How long it took.
    pub duration_ns: u64,
    /// That time of the app's main thread, if that is known.
    #[serde(skip)]
    pub main: Option<Stretch>,
}

/// Each input has its own times and ids.
#[derive(Default)]
struct OfSource {
    /// By id.
    launches: Vec<(String, u64, u64)>,
    /// By id: the package and the type.
    completions: HashMap<String, (String, Option<&'static str>)>,
    /// By package.
    launchings: Vec<(String, u64, u64)>,
    intents: Vec<u64>,
    finishes: Vec<u64>,
    /// Each with its position in [`PHASES`].
    phases: Vec<(usize, Stretch)>,
}

/// The slices that were found so far to mark start-ups.
#[derive(Default)]
pub struct Markers(std::collections::BTreeMap<u32, OfSource>);

fn startup(package: &str, kind: Option<&'static str>, start: u64, end: u64) -> Startup {
    Startup { source: 0, package: package.into(), kind, start_ns: start, duration_ns: end - start, main: None }
}

fn last_time(source: &profile::Source) -> u64 {
    source.get("end-ns").and_then(|time| time.parse().ok()).unwrap_or(u64::MAX)
}

impl OfSource {
    fn add_launch(&mut self, rest: &str, slice: &Slice) {
        match rest.splitn(3, ':').collect::<Vec<_>>()[..] {
            [id] => self.launches.push((id.into(), slice.start, slice.end)),
            [id, outcome, package] if outcome.starts_with("completed") => {
                let kind = PHASES.iter().map(|phase| phase.1).find(|kind| outcome.ends_with(kind));
                // An activity that another of its own app starts is no start-up.
                if kind.is_some() || outcome == "completed" {
                    self.completions.insert(id.into(), (package.into(), kind));
                }
            }
            _ => {}
        }
    }

    /// Each launch, or none for one that did not finish. `last` is the trace's last time.
    fn launches(&self, last: u64) -> Vec<Option<Startup>> {
        if !self.completions.is_empty() {
            let completed = |(id, start, end): &(String, u64, u64)| {
                self.completions.get(id).map(|(package, kind)| startup(package, *kind, *start, *end))
            };
            return self.launches.iter().map(completed).collect();
        }
        let from_intent = |(package, start, end): &(String, u64, u64)| {
            let next = self.intents.partition_point(|intent| intent <= start);
            let Some(intent) = self.intents[..next].last() else {
                return (*end < last).then(|| startup(package, None, *start, *end));
            };
            let limit = self.intents.get(next).map_or(u64::MAX, |next| *next.max(end));
            let has_finished = self.finishes.iter().any(|finish| (*start..=limit).contains(finish));
            has_finished.then(|| startup(package, None, *intent, *end))
        };
        self.launchings.iter().map(from_intent).collect()
    }

    /// Finds the app's main thread, and by its slices the type.
    fn complete(&self, startup: &mut Startup, source: u32, threads: &Threads) {
        let (start, end) = (startup.start_ns, startup.start_ns + startup.duration_ns);
        let is_apps = |thread: usize| {
            let rows = [&threads.rows[thread], &threads.rows[threads.task(thread)]];
            let mut names = rows.into_iter().flat_map(|row| [&row.process_name, &row.name]);
            names.any(|name| is_of_package(name, &startup.package))
        };
        let is_within = |phase: &Stretch| phase.start < end && phase.end > start && is_apps(phase.thread);
        let phase = self.phases.iter().filter(|(_, phase)| is_within(phase)).min_by_key(|(rank, _)| *rank);
        let is_main = |thread: &usize| {
            let row = &threads.rows[*thread];
            row.source == source && row.pid == row.tid && threads.task(*thread) == *thread && is_apps(*thread)
        };
        let main = match (phase, &Vec::from_iter((0..threads.rows.len()).filter(is_main))[..]) {
            (Some((_, phase)), _) => Some(threads.task(phase.thread)),
            (None, [only]) => Some(*only),
            (None, _) => None,
        };
        startup.source = source;
        startup.kind = startup.kind.or(phase.map(|(rank, _)| PHASES[*rank].1));
        startup.main = main.map(|thread| Stretch { thread, start, end });
    }
}

impl Markers {
    /// Slices come in time order.
    pub fn add(&mut self, slice: &Slice, track: &Track, threads: &Threads) {
        let (markers, name) = (self.0.entry(track.source).or_default(), slice.name.as_str());
        if let Some(rest) = name.strip_prefix("launchingActivity#") {
            markers.add_launch(rest, slice);
        } else if let Some(package) = name.strip_prefix("launching: ") {
            markers.launchings.push((package.into(), slice.start, slice.end));
        } else if name == INTENT {
            markers.intents.push(slice.start);
        } else if name == FINISHED {
            markers.finishes.push(slice.start);
        } else if let Some(rank) = PHASES.iter().position(|phase| phase.0 == name)
            && threads.rows.get(track.thread as usize).is_some_and(|row| row.pid == row.tid || row.pid < 0)
        {
            markers.phases.push((rank, Stretch { thread: track.thread as usize, start: slice.start, end: slice.end }));
        }
    }

    /// The launches that still went on as their trace ended, each with its length so far.
    pub fn cut_short(&self) -> Vec<Startup> {
        let sources = profile::sources();
        let mut cut = Vec::new();
        for (source, markers) in &self.0 {
            let last = last_time(&sources[*source as usize]);
            let open = markers.launchings.iter().filter(|(_, _, end)| *end >= last);
            cut.extend(open.map(|(package, start, end)| startup(package, None, *start, *end)));
        }
        cut
    }

    /// The start-ups, and how many launches did not finish.
    pub fn finish(self, threads: &Threads) -> (Vec<Startup>, usize) {
        let (sources, mut startups, mut unfinished) = (profile::sources(), Vec::new(), 0);
        for (source, markers) in self.0 {
            let last = last_time(&sources[source as usize]);
            for launch in markers.launches(last) {
                match launch {
                    Some(mut startup) => {
                        markers.complete(&mut startup, source, threads);
                        startups.push(startup);
                    }
                    None => unfinished += 1,
                }
            }
        }
        (startups, unfinished)
    }
}

//! The launches that system_server's slices mark, by the rules of Perfetto's `android_startups`.

use super::{KINDS, Lack, Unfinished};
use crate::WholeSlice;
use foldhash::{HashMap, HashSet};

const LOGGER: &str = "MetricsLogger:";
const INTENT: &str = "MetricsLogger:launchObserverNotifyIntentStarted";
const FINISHED: &str = "MetricsLogger:launchObserverNotifyActivityLaunchFinished";
/// The status of an activity that another of its own process starts.
const SAME_PROCESS: &str = "completed-same-process";

/// The SDK levels at which the slices changed.
pub(super) const ANDROID_10: u32 = 29;
const ANDROID_13: u32 = 33;

/// The slices that a version of Android marks a launch with.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Generation {
    /// `launchingActivity#ID`, and an instant with its outcome.
    Numbered,
    /// The intent, `launching: PACKAGE`, and a slice for its success.
    Intents,
    /// Only `launching: PACKAGE`, and none for a hot start.
    Plain,
}

/// A slice that marks a launch.
#[derive(Clone)]
pub(super) struct Launch {
    /// Its package, or the id of a `launchingActivity`.
    pub name: String,
    pub start: u64,
    pub end: u64,
    pub kind: Option<&'static str>,
    /// Whether the trace ended first.
    pub is_cut: bool,
    /// Whether the user's filters keep it.
    pub is_kept: bool,
}

/// What became of a launch.
pub(super) enum Outcome {
    Startup(Launch),
    Unfinished(Unfinished),
}

/// The instant `launchingActivity#ID:STATUS:PACKAGE`.
struct Report {
    status: String,
    package: Option<String>,
    is_kept: bool,
}

#[derive(Default)]
pub(super) struct Launches {
    numbered: Vec<Launch>,
    /// By id.
    reports: HashMap<String, Report>,
    /// `launching: PACKAGE`.
    named: Vec<Launch>,
    intents: Vec<u64>,
    finishes: Vec<u64>,
    has_logger: bool,
}

impl Launch {
    fn new(name: &str, whole: &WholeSlice) -> Self {
        let WholeSlice { slice, is_kept, .. } = *whole;
        let is_cut = slice.argument("unfinished").is_some();
        Self { name: name.into(), start: slice.start, end: slice.end, kind: None, is_cut, is_kept }
    }

    /// None if the filters leave it out.
    fn unfinished(&self, package: Option<&String>, lack: Lack) -> Option<Outcome> {
        self.is_kept.then(|| Outcome::Unfinished(Unfinished { package: package.cloned(), lack }))
    }

    /// One that the trace has no proper end of.
    fn lasting_since(&self, start: u64, package: Option<&String>) -> Option<Outcome> {
        self.unfinished(package, Lack::End { elapsed_ns: self.end - start })
    }
}

impl Launches {
    /// Takes a slice, if it marks a launch.
    pub fn add(&mut self, whole: &WholeSlice) {
        let slice = whole.slice;
        let name = slice.name.as_str();
        self.has_logger |= name.starts_with(LOGGER);
        if let Some(rest) = name.strip_prefix("launchingActivity#") {
            self.add_numbered(rest, whole);
        } else if let Some(package) = name.strip_prefix("launching: ") {
            self.named.push(Launch::new(package, whole));
        } else if name == INTENT {
            self.intents.push(slice.start);
        } else if name == FINISHED {
            self.finishes.push(slice.start);
        }
    }

    fn add_numbered(&mut self, rest: &str, whole: &WholeSlice) {
        let mut parts = rest.split(':');
        let id = parts.next().unwrap_or_default();
        let Some(status) = parts.next() else { return self.numbered.push(Launch::new(id, whole)) };
        let package = parts.next().map(String::from);
        self.reports.insert(id.into(), Report { status: status.into(), package, is_kept: whole.is_kept });
    }

    /// A release of Android may have some of the next one's slices already, so its SDK level decides where it is known.
    pub fn generation(&self, sdk: Option<u32>) -> Generation {
        let is_numbered = match sdk {
            Some(ANDROID_13..) if !self.numbered.is_empty() => true,
            Some(ANDROID_10..) if self.has_logger => false,
            _ => !self.reports.is_empty(),
        };
        if is_numbered {
            Generation::Numbered
        } else if self.has_logger {
            Generation::Intents
        } else {
            Generation::Plain
        }
    }

    /// None if it is no start-up at all.
    fn outcome_of_numbered(&self, launch: &Launch) -> Option<Outcome> {
        let Some(Report { status, package, .. }) = self.reports.get(&launch.name) else {
            let named = self.named.iter().rfind(|named| (launch.start..=launch.end).contains(&named.start));
            return launch.lasting_since(launch.start, named.map(|named| &named.name));
        };
        match package {
            _ if status == SAME_PROCESS => None,
            _ if launch.is_cut => launch.unfinished(package.as_ref(), Lack::Length),
            Some(package) if status.starts_with("completed") => {
                let kind = KINDS.into_iter().find(|kind| status.strip_prefix("completed-") == Some(kind));
                Some(Outcome::Startup(Launch { name: package.clone(), kind, ..*launch }))
            }
            _ => launch.unfinished(package.as_ref(), Lack::Success),
        }
    }

    /// The start-ups of which the trace has only the outcome.
    fn begun_before_trace(&self) -> Vec<Outcome> {
        let ids: HashSet<&String> = self.numbered.iter().map(|launch| &launch.name).collect();
        let mut outcomes = Vec::new();
        for (id, Report { status, package, is_kept }) in &self.reports {
            let is_startup = status.starts_with("completed") && status != SAME_PROCESS;
            if is_startup && *is_kept && !ids.contains(id) {
                outcomes.push(Outcome::Unfinished(Unfinished { package: package.clone(), lack: Lack::Length }));
            }
        }
        outcomes
    }

    /// A launch belongs to the intent before it, if it is the only one until the next intent and succeeds by then.
    fn outcome_from_intent(&self, launch: &Launch) -> Option<Outcome> {
        let package = Some(&launch.name);
        let next = self.intents.partition_point(|intent| *intent <= launch.start);
        let Some(&intent) = self.intents[..next].last() else { return launch.unfinished(package, Lack::Length) };
        let until_next = intent..=self.intents.get(next).copied().unwrap_or(u64::MAX);
        let is_alone = self.named.iter().filter(|other| until_next.contains(&other.start)).count() == 1;
        if launch.is_cut || !is_alone || !until_next.contains(&launch.end) {
            launch.lasting_since(intent, package)
        } else if self.finishes.iter().any(|finish| until_next.contains(finish)) {
            Some(Outcome::Startup(Launch { start: intent, ..launch.clone() }))
        } else {
            launch.unfinished(package, Lack::Success)
        }
    }

    fn outcome_of_plain(launch: &Launch) -> Option<Outcome> {
        if launch.is_cut {
            return launch.lasting_since(launch.start, Some(&launch.name));
        }
        Some(Outcome::Startup(launch.clone()))
    }

    pub fn outcomes(&self, generation: Generation) -> Vec<Outcome> {
        match generation {
            Generation::Numbered => {
                let begun = self.numbered.iter().filter_map(|launch| self.outcome_of_numbered(launch));
                begun.chain(self.begun_before_trace()).collect()
            }
            Generation::Intents => self.named.iter().filter_map(|launch| self.outcome_from_intent(launch)).collect(),
            Generation::Plain => self.named.iter().filter_map(Self::outcome_of_plain).collect(),
        }
    }

    /// Each `launching: PACKAGE`.
    pub fn named(&self) -> &[Launch] {
        &self.named
    }

    /// When `launching: PACKAGE` began for a start-up. Without that slice, when the start-up did.
    pub fn launching_time(&self, startup: &Launch) -> u64 {
        let is_own = |own: &&Launch| own.name == startup.name && (startup.start..startup.end).contains(&own.start);
        self.named.iter().find(is_own).map_or(startup.start, |own| own.start)
    }

    /// The last intent before a start-up's [`launching_time`](Self::launching_time), unless it is an earlier launch's.
    pub fn intent_time(&self, startup: &Launch) -> Option<u64> {
        let launching = self.launching_time(startup);
        let intent = *self.intents.iter().rfind(|intent| **intent <= launching)?;
        let is_of_earlier = |other: &Launch| other.start < startup.start && intent < other.end.min(startup.start);
        (!self.numbered.iter().chain(&self.named).any(is_of_earlier)).then_some(intent)
    }
}

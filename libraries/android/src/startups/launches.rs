//! The launches that system_server's slices mark, by the rules of Perfetto's `android_startups`.

use super::KINDS;
use foldhash::HashMap;
use tracehost_sdk::view::Slice;

const LOGGER: &str = "MetricsLogger:";
const INTENT: &str = "MetricsLogger:launchObserverNotifyIntentStarted";
const FINISHED: &str = "MetricsLogger:launchObserverNotifyActivityLaunchFinished";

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
}

/// What became of a launch.
pub(super) enum Outcome {
    Startup(Launch),
    /// It failed, or the trace does not have all of it. It has its package, if that is known.
    Unfinished(Option<String>),
}

/// The instant `launchingActivity#ID:STATUS:PACKAGE`.
struct Report {
    status: String,
    package: Option<String>,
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
    fn new(name: &str, slice: &Slice) -> Self {
        let is_cut = slice.argument("unfinished").is_some();
        Self { name: name.into(), start: slice.start, end: slice.end, kind: None, is_cut }
    }

    fn unfinished(&self) -> Outcome {
        Outcome::Unfinished(Some(self.name.clone()))
    }
}

impl Launches {
    /// Takes a slice, if it marks a launch.
    pub fn add(&mut self, slice: &Slice) {
        let name = slice.name.as_str();
        self.has_logger |= name.starts_with(LOGGER);
        if let Some(rest) = name.strip_prefix("launchingActivity#") {
            self.add_numbered(rest, slice);
        } else if let Some(package) = name.strip_prefix("launching: ") {
            self.named.push(Launch::new(package, slice));
        } else if name == INTENT {
            self.intents.push(slice.start);
        } else if name == FINISHED {
            self.finishes.push(slice.start);
        }
    }

    fn add_numbered(&mut self, rest: &str, slice: &Slice) {
        let mut parts = rest.split(':');
        let id = parts.next().unwrap_or_default();
        let Some(status) = parts.next() else { return self.numbered.push(Launch::new(id, slice)) };
        self.reports.insert(id.into(), Report { status: status.into(), package: parts.next().map(String::from) });
    }

    /// A release of Android may have some of the next one's slices already, so its SDK level decides where it is known.
    pub fn generation(&self, sdk: Option<u32>) -> Generation {
        let is_numbered = match sdk {
            Some(ANDROID_13..) => !self.numbered.is_empty(),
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

    /// None for an activity that another of its own process starts, which is no start-up.
    fn outcome_of_numbered(&self, launch: &Launch) -> Option<Outcome> {
        let Some(Report { status, package }) = self.reports.get(&launch.name) else {
            return Some(Outcome::Unfinished(None));
        };
        if status == "completed-same-process" {
            return None;
        }
        let is_complete = status.starts_with("completed") && !launch.is_cut;
        Some(match package {
            Some(package) if is_complete => {
                let kind = KINDS.into_iter().find(|kind| status.strip_prefix("completed-") == Some(kind));
                Outcome::Startup(Launch { name: package.clone(), kind, ..*launch })
            }
            _ => Outcome::Unfinished(package.clone()),
        })
    }

    /// A launch belongs to the intent before it, if it is the only one until the next intent and succeeds by then.
    fn outcome_from_intent(&self, launch: &Launch) -> Outcome {
        let next = self.intents.partition_point(|intent| *intent <= launch.start);
        let Some(&intent) = self.intents[..next].last() else { return launch.unfinished() };
        let until_next = intent..=self.intents.get(next).copied().unwrap_or(u64::MAX);
        let is_alone = self.named.iter().filter(|other| until_next.contains(&other.start)).count() == 1;
        let has_ended = !launch.is_cut && until_next.contains(&launch.end);
        let has_succeeded = self.finishes.iter().any(|finish| until_next.contains(finish));
        if is_alone && has_ended && has_succeeded {
            Outcome::Startup(Launch { start: intent, ..launch.clone() })
        } else {
            launch.unfinished()
        }
    }

    pub fn outcomes(&self, generation: Generation) -> Vec<Outcome> {
        let as_it_is =
            |launch: &Launch| if launch.is_cut { launch.unfinished() } else { Outcome::Startup(launch.clone()) };
        match generation {
            Generation::Numbered => self.numbered.iter().filter_map(|one| self.outcome_of_numbered(one)).collect(),
            Generation::Intents => self.named.iter().map(|launch| self.outcome_from_intent(launch)).collect(),
            Generation::Plain => self.named.iter().map(as_it_is).collect(),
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

//! Finding start-ups, by the slices that system_server writes with the `am` category.
//!
//! | Android | A start-up lasts |
//! |---|---|
//! | 13 on | as long as `launchingActivity#ID`; `launchingActivity#ID:completed[-TYPE]:PACKAGE` names it |
//! | 10 to 12 | from the intent to the end of `launching: PACKAGE` |
//! | before | as long as `launching: PACKAGE`; a hot one from `activityResume` until the next frame is drawn |

mod display;
mod launches;

use crate::is_of_package;
use display::{Drawing, OfApp, is_main};
use launches::{Generation, Launch, Launches, Outcome};
use serde::Serialize;
use std::collections::BTreeMap;
use tracehost_scheduling::{Moment, Stretch, Threads};
use tracehost_sdk::{timeline::Track, view::Slice};

/// The types of start-up.
pub const KINDS: [&str; 3] = ["cold", "warm", "hot"];
/// The slice of an app's main thread that shows each of those. The most telling comes first.
const PHASES: [&str; 3] = ["bindApplication", "activityStart", "activityResume"];
/// The position of a hot start in both.
const HOT: usize = 2;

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
    /// From the intent until the first frame was drawn. None if the trace lacks that frame.
    pub initial_display_ns: Option<u64>,
    /// The same for the frame that goes with the app's call of `reportFullyDrawn`.
    pub full_display_ns: Option<u64>,
    /// That time of the app's main thread, if that is known.
    #[serde(skip)]
    pub main: Option<Stretch>,
}

/// The start-ups of all inputs.
#[derive(Default)]
pub struct Startups {
    /// Those that finished.
    pub finished: Vec<Startup>,
    /// The package of each launch that did not, where it is known.
    pub unfinished: Vec<Option<String>>,
    /// The launches that still went on as their trace ended, each with its length so far.
    pub cut_short: Vec<Startup>,
}

/// One of [`PHASES`].
struct Phase {
    rank: usize,
    stretch: Stretch,
}

/// Each input has its own times and ids.
#[derive(Default)]
struct OfSource {
    launches: Launches,
    phases: Vec<Phase>,
    drawing: Drawing,
}

/// The slices that were found so far to mark start-ups.
#[derive(Default)]
pub struct Markers(BTreeMap<u32, OfSource>);

/// Makes the start-ups of one input.
struct Finder<'a> {
    source: u32,
    markers: &'a OfSource,
    threads: &'a Threads,
}

impl Finder<'_> {
    fn is_of(&self, thread: usize, package: &str) -> bool {
        let rows = [&self.threads.rows[thread], &self.threads.rows[self.threads.task(thread)]];
        rows.into_iter().flat_map(|row| [&row.process_name, &row.name]).any(|name| is_of_package(name, package))
    }

    /// The most telling one that the app began during a launch.
    fn phase(&self, launch: &Launch) -> Option<&Phase> {
        let is_within = |phase: &&Phase| {
            (launch.start..launch.end).contains(&phase.stretch.start) && self.is_of(phase.stretch.thread, &launch.name)
        };
        self.markers.phases.iter().filter(is_within).min_by_key(|phase| phase.rank)
    }

    /// The app's main thread, if the input has only one.
    fn only_main_thread(&self, package: &str) -> Option<usize> {
        let mut candidates = (0..self.threads.rows.len()).filter(|thread| {
            let row = &self.threads.rows[*thread];
            let is_task = row.source == self.source && self.threads.task(*thread) == *thread;
            is_task && row.pid == row.tid && self.is_of(*thread, package)
        });
        let first = candidates.next()?;
        candidates.next().is_none().then_some(first)
    }

    /// Before Android 10, nothing marks a hot start but the app's own `activityResume`.
    fn unmarked_hot_starts(&self) -> Vec<Launch> {
        let named = self.markers.launches.named();
        let mut starts = Vec::new();
        for Phase { stretch, .. } in self.markers.phases.iter().filter(|phase| phase.rank == HOT) {
            if named.iter().any(|launch| (launch.start..=launch.end).contains(&stretch.start)) {
                continue;
            }
            let task = self.threads.task(stretch.thread);
            let is_main_thread = &|thread| self.threads.task(thread) == task;
            let app =
                OfApp { drawing: &self.markers.drawing, threads: self.threads, is_main_thread, times: 0..u64::MAX };
            if let Some(end) = app.first_display(stretch.start) {
                let name = self.threads.rows[task].process_name.clone();
                starts.push(Launch { name, start: stretch.start, end, kind: Some(KINDS[HOT]), is_cut: false });
            }
        }
        starts
    }

    /// A launch as it is marked, with nothing from the app's own slices.
    fn bare(&self, launch: &Launch) -> Startup {
        Startup {
            source: self.source,
            package: launch.name.clone(),
            kind: launch.kind,
            start_ns: self.threads.moment(launch.start),
            duration_ns: launch.end - launch.start,
            initial_display_ns: None,
            full_display_ns: None,
            main: None,
        }
    }

    /// `next` is when the app's next start-up begins.
    fn startup(&self, launch: &Launch, next: u64) -> Startup {
        let OfSource { launches, drawing, .. } = self.markers;
        let phase = self.phase(launch);
        let main = phase.map(|phase| self.threads.task(phase.stretch.thread));
        let main = main.or_else(|| self.only_main_thread(&launch.name));
        let is_main_thread = &|thread| self.is_of(thread, &launch.name);
        let app = OfApp { drawing, threads: self.threads, is_main_thread, times: launch.start..next };
        let launching = launches.launching_time(launch);
        let origin = launches.intent_time(launch).unwrap_or(launching);
        Startup {
            kind: launch.kind.or(phase.map(|phase| KINDS[phase.rank])),
            initial_display_ns: app.first_display(launching).map(|end| end.saturating_sub(origin)),
            full_display_ns: app.full_display().map(|end| end.saturating_sub(origin)),
            main: main.map(|thread| Stretch { thread, start: launch.start, end: launch.end }),
            ..self.bare(launch)
        }
    }

    fn add_to(&self, startups: &mut Startups, sdk: Option<u32>) {
        let launches = &self.markers.launches;
        let generation = launches.generation(sdk);
        let mut finished = Vec::new();
        for outcome in launches.outcomes(generation) {
            match outcome {
                Outcome::Startup(launch) => finished.push(launch),
                Outcome::Unfinished(package) => startups.unfinished.push(package),
            }
        }
        if generation == Generation::Plain && sdk.is_none_or(|level| level < launches::ANDROID_10) {
            finished.extend(self.unmarked_hot_starts());
            finished.sort_by_key(|launch| launch.start);
        }
        for (index, launch) in finished.iter().enumerate() {
            let next = finished[index + 1..].iter().find(|later| later.name == launch.name);
            startups.finished.push(self.startup(launch, next.map_or(u64::MAX, |next| next.start)));
        }
        let cut = launches.named().iter().filter(|launch| launch.is_cut);
        startups.cut_short.extend(cut.map(|launch| self.bare(launch)));
    }
}

impl Markers {
    /// Slices come in time order, with their arguments.
    pub fn add(&mut self, slice: &Slice, track: &Track, threads: &Threads) {
        let markers = self.0.entry(track.source).or_default();
        markers.launches.add(slice);
        let thread = track.thread as usize;
        if track.kind != "thread" || thread >= threads.rows.len() {
            return;
        }
        markers.drawing.add(slice, thread, threads);
        if let Some(rank) = PHASES.iter().position(|phase| *phase == slice.name)
            && is_main(&threads.rows[thread])
        {
            markers.phases.push(Phase { rank, stretch: Stretch { thread, start: slice.start, end: slice.end } });
        }
    }

    /// The start-ups that the slices mark.
    pub fn finish(self, threads: &Threads) -> Startups {
        let sources = threads.view.sources();
        let mut startups = Startups::default();
        for (&source, markers) in &self.0 {
            let sdk = sources[source as usize].get("android-sdk").and_then(|level| level.parse().ok());
            Finder { source, markers, threads }.add_to(&mut startups, sdk);
        }
        startups
    }
}

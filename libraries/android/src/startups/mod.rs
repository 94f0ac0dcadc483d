//! Finding start-ups, by the slices that system_server writes with the `am` category.
//!
//! | Android | A start-up lasts |
//! |---|---|
//! | 13 on | as long as `launchingActivity#ID`; `launchingActivity#ID:completed[-TYPE]:PACKAGE` names it |
//! | 10 to 12 | from the intent to the end of `launching: PACKAGE` |
//! | before | as long as `launching: PACKAGE`; a hot one from `activityResume` until the next frame is drawn |

mod display;
mod launches;

use crate::{WholeSlice, is_of_package};
use display::{Drawing, OfApp, is_main};
use launches::{Generation, Launch, Launches, Outcome};
use serde::Serialize;
use std::collections::BTreeMap;
use tracehost_scheduling::{Moment, Stretch, Threads, activity::thread_of};

/// The types of start-up.
const KINDS: [&str; 3] = ["cold", "warm", "hot"];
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

/// What a launch lacks to be a start-up.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Lack {
    /// It failed or was cancelled.
    Success,
    /// The trace ends first, or another launch comes between.
    End {
        /// It took at least this long.
        elapsed_ns: u64,
    },
    /// It finished, and the trace does not show how long it took.
    Length,
}

/// A launch that is no start-up.
pub struct Unfinished {
    /// The app, if that is known.
    pub package: Option<String>,
    /// Why it is none.
    pub lack: Lack,
}

/// The start-ups of all inputs.
#[derive(Default)]
pub struct Startups {
    /// Those that finished.
    pub finished: Vec<Startup>,
    /// The other launches.
    pub unfinished: Vec<Unfinished>,
}

/// One of [`PHASES`].
struct Phase {
    rank: usize,
    stretch: Stretch,
    /// Whether the user's filters keep it.
    is_kept: bool,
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

    /// The most telling one that the app began during a launch, in the process that resumed an activity if one did.
    fn phase(&self, launch: &Launch) -> Option<&Phase> {
        let task = |phase: &Phase| self.threads.task(phase.stretch.thread);
        let is_within = |phase: &&Phase| {
            (launch.start..launch.end).contains(&phase.stretch.start) && self.is_of(phase.stretch.thread, &launch.name)
        };
        let phases = self.markers.phases.iter().filter(is_within);
        let furthest = phases.clone().max_by_key(|phase| phase.rank)?;
        phases.filter(|phase| task(phase) == task(furthest)).min_by_key(|phase| phase.rank)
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

    /// Before Android 10, nothing marks a hot start but the app's own `activityResume`, with no earlier phase.
    fn unmarked_hot_starts(&self) -> Vec<Launch> {
        let OfSource { launches, phases, drawing } = self.markers;
        let mut latest_ranks = BTreeMap::new();
        let mut starts = Vec::new();
        for &Phase { rank, stretch, is_kept } in phases {
            let task = self.threads.task(stretch.thread);
            let rank_before = latest_ranks.insert(task, rank);
            let is_hot = rank == HOT && rank_before.is_none_or(|before| before == HOT);
            let is_marked = launches.named().iter().any(|launch| (launch.start..=launch.end).contains(&stretch.start));
            if !is_hot || is_marked {
                continue;
            }
            let is_main_thread = &|thread| self.threads.task(thread) == task;
            let app = OfApp { drawing, threads: self.threads, is_main_thread, times: stretch.start..u64::MAX };
            if let Some(end) = app.first_display(stretch.start) {
                let name = self.threads.rows[task].process_name.clone();
                starts.push(Launch { name, start: stretch.start, end, kind: Some(KINDS[HOT]), is_cut: false, is_kept });
            }
        }
        starts
    }

    /// `next` is when the app's next start-up begins. None if the filters keep neither its launch nor its app.
    fn startup(&self, launch: &Launch, next: u64) -> Option<Startup> {
        let OfSource { launches, drawing, .. } = self.markers;
        let phase = self.phase(launch);
        if !launch.is_kept && !phase.is_some_and(|phase| phase.is_kept) {
            return None;
        }
        let main = phase.map(|phase| self.threads.task(phase.stretch.thread));
        let main = main.or_else(|| self.only_main_thread(&launch.name));
        let is_main_thread = &|thread| match main {
            Some(main) => self.threads.task(thread) == main,
            None => self.is_of(thread, &launch.name),
        };
        let app = OfApp { drawing, threads: self.threads, is_main_thread, times: launch.start..next };
        let launching = launches.launching_time(launch);
        let origin = launches.intent_time(launch).unwrap_or(launching);
        Some(Startup {
            source: self.source,
            package: launch.name.clone(),
            kind: launch.kind.or(phase.map(|phase| KINDS[phase.rank])),
            start_ns: self.threads.moment(launch.start),
            duration_ns: launch.end - launch.start,
            initial_display_ns: app.first_display(launching).map(|end| end.saturating_sub(origin)),
            full_display_ns: app.full_display().map(|end| end.saturating_sub(origin)),
            main: main.map(|thread| Stretch { thread, start: launch.start, end: launch.end }),
        })
    }

    fn add_to(&self, startups: &mut Startups, sdk: Option<u32>) {
        let OfSource { launches, drawing, .. } = self.markers;
        let generation = launches.generation(sdk);
        let mut finished = Vec::new();
        for outcome in launches.outcomes(generation) {
            match outcome {
                Outcome::Startup(launch) => finished.push(launch),
                Outcome::Unfinished(launch) => startups.unfinished.push(launch),
            }
        }
        let is_old = sdk.map_or(!drawing.has_numbered_frames(), |level| level < launches::ANDROID_10);
        if generation == Generation::Plain && is_old {
            finished.extend(self.unmarked_hot_starts());
            finished.sort_by_key(|launch| launch.start);
        }
        for (index, launch) in finished.iter().enumerate() {
            let next = finished[index + 1..].iter().find(|later| later.name == launch.name);
            startups.finished.extend(self.startup(launch, next.map_or(u64::MAX, |next| next.start)));
        }
    }
}

impl Markers {
    /// Slices come in time order.
    pub fn add(&mut self, whole: &WholeSlice, threads: &Threads) {
        let WholeSlice { slice, track, is_kept, .. } = *whole;
        let markers = self.0.entry(track.source).or_default();
        markers.launches.add(whole);
        let Some(thread) = thread_of(track) else { return };
        markers.drawing.add(slice, thread, threads);
        if let Some(rank) = PHASES.iter().position(|phase| *phase == slice.name)
            && is_main(&threads.rows[thread])
        {
            let stretch = Stretch { thread, start: slice.start, end: slice.end };
            markers.phases.push(Phase { rank, stretch, is_kept });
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

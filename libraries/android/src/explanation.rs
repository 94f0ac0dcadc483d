//! Why a start-up or a frame took its time: what one of the app's threads did and waited for during it.

use foldhash::HashMap;
use serde::Serialize;
use tracehost_scheduling::{
    Largest, Moment, States, Stretch, Threads,
    activity::{self, for_each_thread_slice},
    critical_path::{self, Extent, Path},
    index::Index,
    waits::{self, Explained},
};
use tracehost_sdk::{Result, timeline::Wait};

/// The thread that was looked at.
#[derive(Serialize)]
pub struct Thread {
    /// Its name.
    pub comm: String,
    /// Its id.
    pub tid: i32,
    /// Its time in each state.
    #[serde(flatten)]
    pub states: States,
}

/// The part of one of its slices that lies within the stretch.
#[derive(Serialize)]
pub struct Slice {
    /// The slice's name.
    pub name: String,
    /// When that part begins.
    pub start_ns: Moment,
    /// How long it is.
    pub duration_ns: u64,
}

/// A function that ran meanwhile.
#[derive(Serialize)]
pub struct Function {
    /// Its name.
    pub name: String,
    /// Its own share of the samples of the app's process.
    pub percent: f64,
}

/// What took the time. Each list has the largest first.
#[derive(Default, Serialize)]
pub struct Detail {
    /// Of the thread.
    pub longest_slices: Vec<Slice>,
    /// Of the thread.
    pub longest_waits: Vec<Explained>,
    /// None without scheduling.
    pub critical_path: Option<Path>,
    /// Of its process.
    pub hottest_functions: Vec<Function>,
}

struct Finder<'a> {
    stretches: Vec<Stretch>,
    /// The stretches by their tasks.
    index: Index,
    threads: &'a Threads,
    limit: usize,
}

impl Finder<'_> {
    fn lists<T>(&self) -> Vec<Largest<T>> {
        self.stretches.iter().map(|_| Largest::new(self.limit)).collect()
    }

    fn longest_slices(&self) -> Result<Vec<Vec<Slice>>> {
        let mut lists = self.lists();
        for_each_thread_slice(&self.threads.view, |thread, slice| {
            for (at, duration_ns) in self.index.overlaps(self.threads.task(thread), slice.start, slice.end) {
                let start_ns = self.threads.moment(slice.start.max(self.stretches[at].start));
                lists[at].offer(duration_ns, || Slice { name: slice.name.clone(), start_ns, duration_ns });
            }
        })?;
        Ok(lists.into_iter().map(Largest::finish).collect())
    }

    /// Each is cut to its stretch.
    fn longest_waits(&self) -> Result<Vec<Vec<Wait>>> {
        let mut lists = self.lists();
        for wait in self.threads.view.waits()? {
            let wait = wait?;
            for (at, shared) in self.index.overlaps(self.threads.task(wait.thread), wait.start, wait.end) {
                let mut part = wait;
                part.start = wait.start.max(self.stretches[at].start);
                part.end = part.start + shared;
                lists[at].offer(shared, || part);
            }
        }
        Ok(lists.into_iter().map(Largest::finish).collect())
    }

    /// Of all threads of each stretch's process.
    fn hottest_functions(&self) -> Result<Vec<Vec<Function>>> {
        let Threads { view, rows, .. } = self.threads;
        let mut weights: Vec<HashMap<String, f64>> = vec![HashMap::default(); self.stretches.len()];
        if let Some(event) = view.events()?.iter().position(|event| event.kind != "context-switch") {
            let stacks = view.stacks()?;
            let by_pid =
                Index::new(self.stretches.iter().map(|one| (rows[one.thread].pid as usize, one.start, one.end)));
            for row in view.samples()? {
                let row = row?;
                for (at, _) in by_pid.overlaps(rows[row.thread].pid as usize, row.time, row.time) {
                    if row.event == event && rows[row.thread].source == rows[self.stretches[at].thread].source {
                        *weights[at].entry(stacks.label(stacks.innermost(row.stack))).or_default() += row.period;
                    }
                }
            }
        }
        let hottest = |weights: HashMap<String, f64>| {
            let total = weights.values().sum::<f64>().max(f64::MIN_POSITIVE);
            let function = |(name, weight): (String, f64)| Function { name, percent: 100.0 * weight / total };
            let mut functions: Vec<Function> = weights.into_iter().map(function).collect();
            functions.sort_by(|a, b| b.percent.total_cmp(&a.percent).then_with(|| a.name.cmp(&b.name)));
            functions.truncate(self.limit);
            functions
        };
        Ok(weights.into_iter().map(hottest).collect())
    }

    fn details(&self) -> Result<Vec<(Option<Thread>, Detail)>> {
        let mut functions = self.hottest_functions()?.into_iter();
        let mut slices = self.longest_slices()?.into_iter();
        let waits = self.longest_waits()?;
        let mut explained = waits::explain(&waits.concat(), self.threads)?.into_iter();
        let singly: Vec<_> = self.stretches.iter().map(|stretch| vec![*stretch]).collect();
        let mut paths = critical_path::follow(&singly, self.threads, self.limit, Extent::Causes)?.into_iter();
        let activities = activity::during(&self.stretches, self.threads)?;
        let mut details = Vec::new();
        for ((stretch, activity), waits) in self.stretches.iter().zip(activities).zip(waits) {
            let row = &self.threads.rows[stretch.thread];
            let states = activity.states;
            let thread = (states.total() > 0).then(|| Thread { comm: row.name.clone(), tid: row.tid, states });
            let detail = Detail {
                longest_slices: slices.next().unwrap_or_default(),
                longest_waits: explained.by_ref().take(waits.len()).collect(),
                critical_path: paths.next().filter(|path| path.duration_ns > 0),
                hottest_functions: functions.next().unwrap_or_default(),
            };
            details.push((thread, detail));
        }
        Ok(details)
    }
}

/// Each stretch's thread and detail. There are none where the trace lacks the thread or its scheduling.
pub fn explain(wanted: &[Option<Stretch>], threads: &Threads, limit: usize) -> Result<Vec<(Option<Thread>, Detail)>> {
    let stretches: Vec<Stretch> = wanted.iter().flatten().copied().collect();
    let index = Index::new(stretches.iter().map(|one| (threads.task(one.thread), one.start, one.end)));
    let finder = Finder { stretches, index, threads, limit };
    let mut details = if finder.stretches.is_empty() { Vec::new() } else { finder.details()? }.into_iter();
    Ok(wanted.iter().map(|stretch| stretch.and_then(|_| details.next()).unwrap_or_default()).collect())
}

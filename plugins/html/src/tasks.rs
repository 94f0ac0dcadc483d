//! The page's inputs and threads, its clock, and the times that passed the user's filters.

use crate::sides::Sides;
use foldhash::HashMap;
use serde_json::{Value, json};
use std::ops::{Range, RangeInclusive};
use tracehost_sdk::{
    Result, context,
    view::{Source, Thread, View, latest_rows},
};

const FACTS: [&str; 7] = ["device", "command", "app", "kernel", "arch", "cpu", "started"];

struct Input {
    /// The view's time that the page shows as 0.
    origin: u64,
    recorded: Range<u64>,
    /// An index into the windows. None if all of its time passes.
    windows: Option<usize>,
    /// Whether some thread lacks some of those times, so that a CPU with nothing to show may not have been idle.
    hides_threads: bool,
}

/// A thread under its last name.
struct Task {
    thread: Thread,
    /// As an input's.
    windows: Option<usize>,
}

pub struct Tasks {
    threads: Vec<Task>,
    /// By row of the view's threads.
    of_row: Vec<u32>,
    inputs: Vec<Input>,
    view_origin: i64,
    /// Lists of the stretches that pass, as their starts and ends by turns.
    pub windows: Vec<Vec<u64>>,
}

/// Inputs that overlap were recorded together, and share an origin. Others are each shown from their own start.
fn origins(ranges: &[Range<u64>]) -> Vec<u64> {
    let overlapping = |own: &Range<u64>| {
        ranges.iter().filter(|other| (other.start..=other.end).contains(&own.start)).map(|other| other.start).min()
    };
    ranges.iter().map(|own| overlapping(own).unwrap_or(own.start)).collect()
}

impl Tasks {
    pub fn read(view: &View) -> Result<Self> {
        let time = |source: &Source, key| source.get(key).and_then(|time| time.parse().ok()).unwrap_or(0);
        let ranges =
            Vec::from_iter(view.sources().iter().map(|source| time(source, "start-ns")..time(source, "end-ns")));
        let input = |(origin, recorded)| Input { origin, recorded, windows: None, hides_threads: false };
        let mut tasks = Self {
            threads: Vec::new(),
            of_row: Vec::new(),
            inputs: origins(&ranges).into_iter().zip(ranges).map(input).collect(),
            view_origin: view.time_origin(),
            windows: Vec::new(),
        };
        let rows = view.threads()?;
        let mut known = HashMap::default();
        for latest in latest_rows(&rows) {
            tasks.of_row.push(*known.entry(latest).or_insert_with(|| {
                tasks.threads.push(Task { thread: rows[latest].clone(), windows: None });
                tasks.threads.len() as u32 - 1
            }));
        }
        if context::setting("filtered").is_some() {
            tasks.read_windows(view, &rows);
        }
        Ok(tasks)
    }

    fn read_windows(&mut self, view: &View, rows: &[Thread]) {
        let mut known: HashMap<Vec<u64>, usize> = HashMap::default();
        let mut windows_of = |input: &Input, passing: &[RangeInclusive<u64>]| {
            if passing == [input.recorded.start..=input.recorded.end] || input.recorded.end == 0 {
                return None;
            }
            let ends = passing.iter().flat_map(|times| [times.start() - input.origin, times.end() - input.origin]);
            Some(*known.entry(ends.collect()).or_insert_with_key(|ends| {
                self.windows.push(ends.clone());
                self.windows.len() - 1
            }))
        };
        for (source, input) in self.inputs.iter_mut().enumerate() {
            input.windows = windows_of(input, &view.passing_times(source, None));
        }
        for (row, thread) in rows.iter().enumerate() {
            let input = &mut self.inputs[thread.source as usize];
            let passing = view.passing_times(thread.source as usize, Some(row));
            let windows = windows_of(input, &passing);
            input.hides_threads |= windows != input.windows && thread.tid > 0;
            // `--comm` may keep a thread under only one of its names.
            if !passing.is_empty() {
                self.threads[self.of_row[row] as usize].windows = windows;
            }
        }
    }

    /// The page's thread for a row of the view's, if that is one.
    #[inline]
    pub fn of_row(&self, row: usize) -> Option<u32> {
        self.of_row.get(row).copied()
    }

    #[inline]
    pub fn get(&self, thread: u32) -> &Thread {
        &self.threads[thread as usize].thread
    }

    /// A time of an input, on the page's clock.
    #[inline]
    pub fn time(&self, input: u32, time: u64) -> u64 {
        time.saturating_sub(self.inputs[input as usize].origin)
    }

    #[inline]
    pub fn has_times(&self, input: u32) -> bool {
        self.inputs[input as usize].recorded.end > 0
    }

    /// The latest time on the page's clock.
    pub fn length(&self) -> u64 {
        self.inputs.iter().map(|input| input.recorded.end.saturating_sub(input.origin)).max().unwrap_or(0)
    }

    pub fn inputs_json(&self, sources: &[Source]) -> Value {
        let describe = |(input, source): (&Input, &Source)| {
            let times = [input.recorded.start, input.recorded.end].map(|time| time.saturating_sub(input.origin));
            json!({
                "name": source.name,
                "facts": Vec::from_iter(source.properties.iter().filter(|(key, _)| FACTS.contains(&key.as_str()))),
                // JavaScript's numbers have too few digits for nanoseconds since 1970.
                "origin": self.view_origin.saturating_add_unsigned(input.origin).to_string(),
                "times": (input.recorded.end > 0).then_some(times),
                "windows": input.windows,
                "hidesThreads": input.hides_threads,
            })
        };
        self.inputs.iter().zip(sources).map(describe).collect()
    }

    pub fn threads_json(&self, sides: &Sides) -> Value {
        let describe = |Task { thread, windows }: &Task| {
            let place = sides.place_of(thread);
            json!({
                "name": thread.name, "pid": thread.pid, "tid": thread.tid,
                "process": thread.process_name, "processId": thread.process,
                "input": thread.source, "isIdle": thread.is_idle, "windows": windows,
                "side": place.map(|place| place.side), "run": place.and_then(|place| place.run),
            })
        };
        self.threads.iter().map(describe).collect()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_inputs_that_overlap_share_an_origin() {
        assert_eq!(super::origins(&[15..30, 10..20, 100..110]), [10, 10, 100]);
    }
}

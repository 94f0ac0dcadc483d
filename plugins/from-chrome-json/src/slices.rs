//! Slices and counters. Events come in any order, so beginnings and ends are paired after sorting.

use super::event::{Event, Task, Tasks, number, text};
use foldhash::HashMap;
use serde_json::Value;
use tracehost_sdk::{
    Result,
    rows::{self, Counter, Slice, TrackKind},
};

const BATCH: usize = 4096;

/// Where a beginning finds its end.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Lane {
    Thread(Task),
    /// A process, which is none for a global id, and a category with an id.
    Async(Option<i32>, String),
}

pub enum Phase {
    Begin,
    End,
    /// With its duration.
    Whole(u64),
}

struct Mark {
    time: u64,
    phase: Phase,
    pid: i32,
    name: String,
    arguments: Vec<(String, String)>,
}

#[derive(Default)]
pub struct Timeline {
    lanes: HashMap<Lane, Vec<Mark>>,
    /// By process and name.
    counters: HashMap<(i32, String), Vec<(u64, f64)>>,
    last_time: u64,
}

impl Lane {
    pub fn of_async(event: &Event, pid: i32) -> Self {
        let (is_local, id) = match (event.id2.get("local"), event.id2.get("global")) {
            (Some(id), _) => (true, id),
            (_, id) => (false, id.unwrap_or(&event.id)),
        };
        Self::Async(is_local.then_some(pid), format!("{} {}", text(&event.cat), text(id)))
    }
}

fn sorted<K: Ord, V>(map: HashMap<K, V>) -> Vec<(K, V)> {
    let mut entries = Vec::from_iter(map);
    entries.sort_by(|one, other| one.0.cmp(&other.0));
    entries
}

impl Timeline {
    pub fn add_mark(&mut self, lane: Lane, pid: i32, time: u64, phase: Phase, event: &Event) {
        let duration = if let Phase::Whole(duration) = phase { duration } else { 0 };
        self.last_time = self.last_time.max(time.saturating_add(duration));
        let arguments = event.args.as_object().into_iter().flatten().map(|(key, value)| (key.clone(), text(value)));
        let mark = Mark { time, phase, pid, name: text(&event.name), arguments: arguments.collect() };
        self.lanes.entry(lane).or_default().push(mark);
    }

    /// Gives how many of the event's values are no numbers.
    pub fn add_counters(&mut self, pid: i32, time: u64, event: &Event) -> u64 {
        self.last_time = self.last_time.max(time);
        let mut skipped = 0;
        for (series, value) in event.args.as_object().into_iter().flatten() {
            let series = if series == "value" { Value::Null } else { series.as_str().into() };
            let words: Vec<String> = [&event.name, &event.id, &series].map(text).into();
            let name = words.into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
            match number(value) {
                Some(value) => self.counters.entry((pid, name)).or_default().push((time, value)),
                None => skipped += 1,
            }
        }
        skipped
    }

    /// Each slice as its beginning and the time of its end.
    fn pair(&self, lane: &Lane, mut marks: Vec<Mark>) -> Vec<(Mark, u64)> {
        marks.sort_by_key(|mark| mark.time);
        let (mut slices, mut open, mut unmatched) = (Vec::new(), Vec::<Mark>::new(), 0);
        for mark in marks {
            match mark.phase {
                Phase::Whole(duration) => {
                    let end = mark.time.saturating_add(duration);
                    slices.push((mark, end));
                }
                Phase::Begin => open.push(mark),
                Phase::End => {
                    let named = || open.iter().rev().take(64).position(|begun| begun.name == mark.name);
                    let depth = if matches!(lane, Lane::Async(..)) { named().unwrap_or(0) } else { 0 };
                    let Some(index) = open.len().checked_sub(depth + 1) else {
                        unmatched += 1;
                        continue;
                    };
                    let mut begun = open.remove(index);
                    begun.arguments.extend(mark.arguments);
                    slices.push((begun, mark.time));
                }
            }
        }
        if unmatched > 0 || !open.is_empty() {
            rows::count_dropped("ends of slices that began before the trace", unmatched);
            rows::count_dropped("ends of slices that outlast the trace, which end with it", open.len() as u64);
        }
        slices.extend(open.into_iter().map(|begun| (begun, self.last_time)));
        slices
    }

    pub fn finish(mut self, tasks: &mut Tasks) -> Result {
        let process_track = |pid: i32, name: &str, kind: TrackKind| match pid {
            0.. => rows::add_process_track(pid, name, kind.name(), ""),
            _ => rows::add_track(name, kind.name(), ""),
        };
        let (lanes, mut batch) = (sorted(std::mem::take(&mut self.lanes)), Vec::new());
        for (lane, marks) in lanes {
            let own =
                if let Lane::Thread(task) = lane { Some(rows::add_thread_track(tasks.thread(task))) } else { None };
            for (Mark { time, pid, name, arguments, .. }, end) in self.pair(&lane, marks) {
                let track = own.unwrap_or_else(|| process_track(pid, &name, TrackKind::Async));
                batch.push((Slice { track, start: time, end, name }, arguments));
                if batch.len() == BATCH {
                    rows::add_slices_with_arguments(&std::mem::take(&mut batch));
                }
            }
        }
        rows::add_slices_with_arguments(&batch);
        for ((pid, name), values) in sorted(self.counters) {
            let track = process_track(pid, &name, TrackKind::Counter);
            let counters: Vec<_> = values.into_iter().map(|(time, value)| Counter { track, time, value }).collect();
            counters.chunks(BATCH).try_for_each(rows::add_counters)?;
        }
        Ok(())
    }
}

//! The timeline, as rows in each of which things follow one another.

use crate::{columns::Column, tasks::Tasks};
use foldhash::HashMap;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use tracehost_sdk::{
    NONE, Result,
    timeline::{State, Track},
    view::{Order, View},
};

/// How many slices of one track may be open at once.
const MAX_DEPTH: usize = 128;
const MAX_LOG_LINES: usize = 200_000;

/// What a row holds. The page shows them in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Key {
    Cpu { input: u32, cpu: u32 },
    Runs { thread: u32 },
    Waits { thread: u32 },
    Log { input: u32, thread: Option<u32> },
    Slices { track: usize, depth: usize },
    Counter { track: usize },
}

#[derive(Default)]
struct Row {
    column: Column,
    length: usize,
}

#[derive(Default)]
pub struct Rows {
    pub heads: Vec<Value>,
    pub columns: Vec<Column>,
    pub labels: Vec<String>,
    pub problems: Vec<String>,
}

struct Builder<'a> {
    view: &'a View,
    tasks: &'a Tasks,
    tracks: Vec<Track>,
    rows: HashMap<Key, Row>,
    labels: HashMap<String, u32>,
    problems: Vec<String>,
}

impl Builder<'_> {
    /// Adds a stretch of time to a row, and gives the column for what else there is to say of it.
    fn add(&mut self, key: Key, input: u32, start: u64, end: u64) -> &mut Column {
        let row = self.rows.entry(key).or_default();
        row.length += 1;
        row.column.push_change(self.tasks.time(input, start));
        row.column.push(end.saturating_sub(start));
        &mut row.column
    }

    fn label(&mut self, text: String) -> u32 {
        let next = self.labels.len() as u32;
        *self.labels.entry(text).or_insert(next)
    }

    /// The page's thread and its input, unless it is the idle thread.
    fn thread(&self, row: usize) -> Option<(u32, u32)> {
        let thread = self.tasks.of_row(row)?;
        (self.tasks.get(thread).tid != 0).then(|| (thread, self.tasks.get(thread).source))
    }

    fn add_scheduling(&mut self) -> Result {
        for run in self.view.runs(Order::Time)? {
            let run = run?;
            let Some((thread, input)) = self.thread(run.thread) else { continue };
            if run.cpu != NONE {
                self.add(Key::Cpu { input, cpu: run.cpu }, input, run.start, run.end).push(thread);
            }
            self.add(Key::Runs { thread }, input, run.start, run.end).push(run.cpu);
        }
        for wait in self.view.waits()? {
            let wait = wait?;
            let Some((thread, input)) = self.thread(wait.thread) else { continue };
            let waker = wait.waker.and_then(|waker| self.thread(waker)).map_or(0, |(waker, _)| waker + 1);
            let column = self.add(Key::Waits { thread }, input, wait.start, wait.end);
            column.push(match wait.state {
                State::Runnable => b'R',
                State::Sleeping => b'S',
                State::Disk => b'D',
                _ => b'B',
            });
            column.push(waker);
        }
        Ok(())
    }

    fn add_slices(&mut self) -> Result {
        // By track and depth: when the last slice there ends.
        let mut ends = vec![Vec::<u64>::new(); self.tracks.len()];
        let mut too_deep = 0;
        for slice in self.view.slices(Order::Time)? {
            let slice = slice?;
            let ends = &mut ends[slice.track];
            let depth = ends.iter().position(|end| *end <= slice.start).unwrap_or(ends.len());
            if depth == MAX_DEPTH {
                too_deep += 1;
                continue;
            }
            ends.resize(ends.len().max(depth + 1), 0);
            ends[depth] = slice.end;
            let label = self.label(slice.name);
            let input = self.tracks[slice.track].source;
            self.add(Key::Slices { track: slice.track, depth }, input, slice.start, slice.end).push(label);
        }
        if too_deep > 0 {
            self.problems.push(format!("{too_deep} slices lie inside {MAX_DEPTH} others, and are not on this page"));
        }
        Ok(())
    }

    fn add_counters(&mut self) -> Result {
        for counter in self.view.counters(Order::Time)? {
            let counter = counter?;
            let input = self.tracks[counter.track].source;
            self.add(Key::Counter { track: counter.track }, input, counter.time, counter.time)
                .push_float(counter.value);
        }
        Ok(())
    }

    fn add_logs(&mut self) -> Result {
        let mut logs = self.view.logs()?;
        for log in logs.by_ref().take(MAX_LOG_LINES) {
            let log = log?;
            let thread = self.tasks.of_row(log.thread as usize);
            let input = thread.map_or(0, |thread| self.tasks.get(thread).source);
            let label = self.label(format!("{} {}: {}", char::from(log.level), log.tag, log.message));
            self.add(Key::Log { input, thread }, input, log.time, log.time).push(label);
        }
        if let rest @ 1.. = logs.take_while(Result::is_ok).count() {
            self.problems.push(format!("the last {rest} log lines are not on this page; --time picks a stretch"));
        }
        Ok(())
    }

    /// A track's name, with its CPU or its process. That of a thread's own slices is empty.
    fn title(&self, track: &Track) -> String {
        let owner = self.tasks.of_row(track.thread as usize).map(|thread| self.tasks.get(thread));
        match owner {
            Some(_) if track.kind == "thread" => String::new(),
            _ if track.cpu != NONE => format!("CPU {} {}", track.cpu, track.name),
            Some(owner) => format!("{} ({})", track.name, owner.process_name),
            None if track.name.is_empty() => track.kind.clone(),
            None => track.name.clone(),
        }
    }

    fn head(&self, key: Key, length: usize) -> Value {
        let head = |kind, name: &str, thread: Option<u32>, input: u32| {
            let thread = thread.map_or(-1, i64::from);
            json!({"kind": kind, "name": name, "unit": "", "thread": thread, "input": input, "length": length})
        };
        let of_thread = |kind, thread: u32| head(kind, "", Some(thread), self.tasks.get(thread).source);
        let of_track = |kind, track: usize| {
            let track = &self.tracks[track];
            let mut head = head(kind, &self.title(track), self.tasks.of_row(track.thread as usize), track.source);
            head["unit"] = json!(track.unit);
            head
        };
        match key {
            Key::Cpu { input, cpu } => head("cpu", &format!("CPU {cpu}"), None, input),
            Key::Runs { thread } => of_thread("runs", thread),
            Key::Waits { thread } => of_thread("waits", thread),
            Key::Log { thread: Some(thread), .. } => of_thread("log", thread),
            Key::Log { input, thread: None } => head("log", "Log", None, input),
            Key::Slices { track, .. } => of_track("slices", track),
            Key::Counter { track } => of_track("counter", track),
        }
    }
}

pub fn read(view: &View, tasks: &Tasks) -> Result<Rows> {
    let tracks = view.tracks();
    let mut builder =
        Builder { view, tasks, tracks, rows: HashMap::default(), labels: HashMap::default(), problems: Vec::new() };
    builder.add_scheduling()?;
    builder.add_slices()?;
    builder.add_counters()?;
    builder.add_logs()?;
    let mut rows = Rows { labels: vec![String::new(); builder.labels.len()], ..Rows::default() };
    for (key, row) in BTreeMap::from_iter(std::mem::take(&mut builder.rows)) {
        rows.heads.push(builder.head(key, row.length));
        rows.columns.push(row.column);
    }
    for (label, index) in builder.labels {
        rows.labels[index as usize] = label;
    }
    Ok(Rows { problems: builder.problems, ..rows })
}

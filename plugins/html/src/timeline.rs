//! The timeline: tracks, each of rows in which things follow one another.

use crate::{Contents, columns::Column, marks::Marks, slices, tasks::Tasks};
use foldhash::HashMap;
use serde_json::{Value, json};
use tracehost_scheduling::{Threads, binder};
use tracehost_sdk::{
    NONE, Result,
    timeline::{State, Track, Wait},
    view::{Order, View},
};

const MAX_LOG_LINES: usize = 200_000;

/// What a track holds.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Key {
    Cpu { input: u32, cpu: u32 },
    Runs { thread: u32 },
    Waits { thread: u32 },
    Calls { thread: u32 },
    Log { input: u32, thread: Option<u32> },
    Slices { track: usize },
    Counter { track: usize },
}

/// A stretch of an input's time, with two numbers whose meanings go by its track. `page/data/types.ts` lists them.
pub struct Item {
    pub input: u32,
    pub start: u64,
    pub end: u64,
    pub label: u32,
    pub extra: u32,
}

/// Where an item is: its track, its row, and its position in that.
pub type Place = [usize; 3];

#[derive(Default)]
struct Row {
    column: Column,
    length: usize,
}

pub struct Timeline {
    pub tracks: Vec<Value>,
    pub flows: Column,
}

pub struct Builder<'a> {
    pub view: &'a View,
    view_tracks: Vec<Track>,
    /// By track of the view.
    pub nests: Vec<bool>,
    is_counted: Vec<bool>,
    pub contents: &'a mut Contents,
    tasks: &'a Tasks,
    indexes: HashMap<Key, usize>,
    tracks: Vec<(Key, Vec<Row>)>,
}

/// Its state in two bits, whether it outlasted the recording in the next, and then its reason.
fn wait_label(wait: &Wait) -> u32 {
    let state = match wait.state {
        State::Runnable => 0,
        State::Sleeping => 1,
        State::Disk => 2,
        _ => 3,
    };
    let reason = wait.reason.map_or(0, |reason| reason as u32 + 1);
    state | u32::from(wait.is_unfinished) << 2 | reason << 3
}

impl Builder<'_> {
    /// Adds the time of an item to a row, and gives the column for the rest of it.
    fn begin(&mut self, key: Key, depth: usize, input: u32, time: u64) -> (Place, &mut Column) {
        let track = *self.indexes.entry(key).or_insert_with(|| {
            self.tracks.push((key, Vec::new()));
            self.tracks.len() - 1
        });
        let rows = &mut self.tracks[track].1;
        if rows.len() <= depth {
            rows.resize_with(depth + 1, Row::default);
        }
        let row = &mut rows[depth];
        row.length += 1;
        row.column.push_change(self.tasks.time(input, time));
        ([track, depth, row.length - 1], &mut row.column)
    }

    #[inline]
    pub fn add(&mut self, key: Key, depth: usize, item: Item) -> Place {
        let (place, column) = self.begin(key, depth, item.input, item.start);
        column.extend([item.end.saturating_sub(item.start), item.label.into(), item.extra.into()]);
        place
    }

    /// The page's thread and its input, unless it is the idle thread.
    fn thread(&self, row: usize) -> Option<(u32, u32)> {
        let thread = self.tasks.of_row(row)?;
        (self.tasks.get(thread).tid != 0).then(|| (thread, self.tasks.get(thread).source))
    }

    fn add_runs(&mut self) -> Result {
        for run in self.view.runs(Order::Time)? {
            let run = run?;
            let Some((thread, input)) = self.thread(run.thread) else { continue };
            let item = |label| Item { input, start: run.start, end: run.end, label, extra: 0 };
            if run.cpu != NONE {
                self.add(Key::Cpu { input, cpu: run.cpu }, 0, item(thread));
            }
            self.add(Key::Runs { thread }, 0, item(run.cpu.wrapping_add(1)));
        }
        Ok(())
    }

    fn add_waits(&mut self) -> Result {
        const NO_WAKER: u32 = 0;
        const INTERRUPT: u32 = 1;
        for wait in self.view.waits()? {
            let wait = wait?;
            let Some((thread, input)) = self.thread(wait.thread) else { continue };
            // What an idle CPU does is an interrupt's work.
            let waker = wait.waker.map_or(NO_WAKER, |row| self.thread(row).map_or(INTERRUPT, |(waker, _)| waker + 2));
            let item = Item { input, start: wait.start, end: wait.end, label: wait_label(&wait), extra: waker };
            self.add(Key::Waits { thread }, 0, item);
        }
        Ok(())
    }

    /// Those of the threads that are shown, for their critical paths.
    fn add_binder_calls(&mut self, all_threads: &Threads) -> Result {
        binder::for_each_call(all_threads, |binder::Call { caller, server }| {
            if let Some((thread, input)) = self.thread(caller.thread)
                && let Some((server, _)) = self.thread(server)
                && self.indexes.contains_key(&Key::Waits { thread })
            {
                let item = Item { input, start: caller.start, end: caller.end, label: server, extra: 0 };
                self.add(Key::Calls { thread }, 0, item);
            }
        })
    }

    fn add_counters(&mut self) -> Result {
        for counter in self.view.counters(Order::Time)? {
            let counter = counter?;
            let input = self.view_tracks[counter.track].source;
            let (_, column) = self.begin(Key::Counter { track: counter.track }, 0, input, counter.time);
            column.push_float(counter.value);
        }
        Ok(())
    }

    fn add_logs(&mut self) -> Result {
        let mut logs = self.view.logs()?;
        for log in logs.by_ref().take(MAX_LOG_LINES) {
            let log = log?;
            let thread = self.tasks.of_row(log.thread as usize);
            let input = thread.map_or(0, |thread| self.tasks.get(thread).source);
            let label = self.contents.texts.id(format!("{}: {}", log.tag, log.message));
            let item = Item { input, start: log.time, end: log.time, label, extra: log.level.into() };
            self.add(Key::Log { input, thread }, 0, item);
        }
        if let rest @ 1.. = logs.take_while(Result::is_ok).count() {
            self.contents
                .problems
                .push(format!("the last {rest} log lines are not on this page; --time picks a stretch"));
        }
        Ok(())
    }

    fn head(&self, key: Key) -> Value {
        let of_thread = |kind, thread| json!({"kind": kind, "input": self.tasks.get(thread).source, "thread": thread});
        let of_track = |kind, index: usize| {
            let track = &self.view_tracks[index];
            // Another track's thread only says which process it belongs to.
            let owner = if track.kind == "thread" { "thread" } else { "ofProcess" };
            json!({
                "kind": kind, "input": track.source, owner: self.tasks.of_row(track.thread as usize),
                "name": track.name, "unit": track.unit, "cpu": (track.cpu != NONE).then_some(track.cpu),
                "nests": self.nests[index], "isCounted": self.is_counted[index],
            })
        };
        match key {
            Key::Cpu { input, cpu } => json!({"kind": "cpu", "input": input, "cpu": cpu}),
            Key::Runs { thread } => of_thread("runs", thread),
            Key::Waits { thread } => of_thread("waits", thread),
            Key::Calls { thread } => of_thread("calls", thread),
            Key::Log { input, thread } => json!({"kind": "log", "input": input, "thread": thread}),
            Key::Slices { track } => of_track("slices", track),
            Key::Counter { track } => of_track("counter", track),
        }
    }
}

impl Timeline {
    pub fn read(view: &View, tasks: &Tasks, marks: &mut Marks, contents: &mut Contents) -> Result<Self> {
        let mut builder = Builder {
            view,
            view_tracks: view.tracks(),
            nests: view.nesting_tracks(),
            is_counted: view.counted_tracks(),
            contents,
            tasks,
            indexes: HashMap::default(),
            tracks: Vec::new(),
        };
        builder.add_runs()?;
        builder.add_waits()?;
        builder.add_binder_calls(marks.threads)?;
        builder.add_logs()?;
        builder.add_counters()?;
        let flows = slices::add(&mut builder, marks)?;
        let mut tracks = Vec::new();
        for (key, rows) in std::mem::take(&mut builder.tracks) {
            let mut head = builder.head(key);
            head["rows"] =
                rows.into_iter().map(|row| json!([builder.contents.columns.add(row.column), row.length])).collect();
            tracks.push(head);
        }
        Ok(Self { tracks, flows })
    }
}

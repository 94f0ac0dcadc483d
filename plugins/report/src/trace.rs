//! The tables of a trace. Each is a list of JSON objects, which is also what the text is made from.

use crate::{calls, order};
use serde_json::{Value, json};
use std::{cmp::Reverse, collections::BinaryHeap};
use tracehost_sdk::{
    NONE, Result,
    text::{amount, table},
    view::{Order, SliceTotal, Thread, View},
};

const MAX_WAKEUPS: usize = 30;

pub struct Table {
    pub key: &'static str,
    pub heading: &'static str,
    pub numbers: &'static [&'static str],
    pub texts: &'static [&'static str],
    pub rows: Vec<Value>,
}

impl Table {
    fn is_of_calls(&self) -> bool {
        matches!(self.key, "calls" | "syscalls" | "files")
    }

    fn cell(&self, column: &str, value: &Value) -> String {
        match value.as_f64() {
            Some(time) if column == "time_ns" => format!("{:.6} s", time / 1e9),
            // A call may take a microsecond or a minute.
            Some(length) if column.ends_with("_ns") && self.is_of_calls() => amount(length, "nanoseconds"),
            Some(length) if column.ends_with("_ns") => format!("{:.3} ms", length / 1e6),
            Some(share) if column == "percent" => format!("{share:.2}%"),
            Some(number) => number.to_string(),
            None => value.as_str().unwrap_or("-").into(),
        }
    }

    fn text(&self) -> String {
        let columns = || self.numbers.iter().chain(self.texts);
        let mut rows = vec![columns().map(|column| column.trim_end_matches("_ns").replace('_', " ")).collect()];
        rows.extend(self.rows.iter().map(|row| columns().map(|column| self.cell(column, &row[column])).collect()));
        format!("\n{}\n{}{}", self.heading, table(&rows, self.numbers.len()), calls::histograms(&self.rows))
    }
}

#[derive(Clone, Copy, Default)]
struct CpuTime {
    nanoseconds: u64,
    runs: u64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Delay {
    nanoseconds: u64,
    woken: u64,
    cpu: u32,
    thread: usize,
}

struct Scheduling {
    threads: Vec<Thread>,
    /// By thread.
    times: Vec<CpuTime>,
    /// The longest first.
    delays: Vec<Delay>,
}

impl Scheduling {
    fn read(view: &View, kept_delays: usize) -> Result<Self> {
        let threads = view.threads()?;
        let mut times = vec![CpuTime::default(); threads.len()];
        let mut delays = BinaryHeap::new();
        let mut least = 0;
        for run in view.runs(Order::Any)? {
            let run = run?;
            let time = &mut times[run.thread];
            time.nanoseconds = time.nanoseconds.saturating_add(run.end - run.start);
            time.runs += 1;
            if let Some((woken, _)) = run.woken.filter(|(woken, _)| run.start - woken >= least) {
                delays.push(Reverse(Delay { nanoseconds: run.start - woken, woken, cpu: run.cpu, thread: run.thread }));
                if delays.len() > kept_delays {
                    least = delays.pop().map_or(0, |Reverse(shortest)| shortest.nanoseconds);
                }
            }
        }
        let delays = delays.into_sorted_vec().into_iter().map(|Reverse(delay)| delay).collect();
        Ok(Self { threads, times, delays })
    }

    fn cpu_times(&self, limit: usize) -> Table {
        let all = self.threads.iter().zip(&self.times);
        let mut busy: Vec<_> = all.filter(|(thread, time)| thread.tid != 0 && time.runs > 0).collect();
        order::sort_by(&mut busy, |(_, one), (_, other)| other.nanoseconds.cmp(&one.nanoseconds));
        let row = |(thread, time): (&Thread, &CpuTime)| {
            json!({
                "comm": thread.name, "pid": thread.pid, "tid": thread.tid,
                "cpu_ns": time.nanoseconds, "runs": time.runs,
            })
        };
        Table {
            key: "threads",
            heading: "CPU time by thread",
            numbers: &["cpu_ns", "runs", "pid", "tid"],
            texts: &["comm"],
            rows: busy.into_iter().take(limit).map(row).collect(),
        }
    }

    fn wakeups(&self, time_origin: i64) -> Table {
        let row = |delay: &Delay| {
            let thread = &self.threads[delay.thread];
            json!({
                "comm": thread.name, "tid": thread.tid, "cpu": delay.cpu,
                "time_ns": time_origin.saturating_add_unsigned(delay.woken), "delay_ns": delay.nanoseconds,
            })
        };
        Table {
            key: "wakeups",
            heading: "Longest wake-up delays",
            numbers: &["delay_ns", "time_ns", "cpu", "tid"],
            texts: &["comm"],
            rows: self.delays.iter().map(row).collect(),
        }
    }
}

fn slices(totals: Vec<SliceTotal>, limit: usize) -> Table {
    let row = |sum: SliceTotal| {
        json!({
            "name": sum.name, "count": sum.count,
            "total_ns": sum.total, "self_ns": sum.self_time, "longest_ns": sum.longest,
        })
    };
    Table {
        key: "slices",
        heading: "Slices",
        numbers: &["total_ns", "self_ns", "count", "longest_ns"],
        texts: &["name"],
        rows: totals.into_iter().take(limit).map(row).collect(),
    }
}

#[derive(Clone, Copy)]
struct Values {
    count: u64,
    min: f64,
    max: f64,
}

fn counters(view: &View, threads: &[Thread], limit: usize) -> Result<Table> {
    let tracks = view.tracks();
    let mut values = vec![Values { count: 0, min: f64::MAX, max: f64::MIN }; tracks.len()];
    for counter in view.counters(Order::Any)? {
        let counter = counter?;
        let values = &mut values[counter.track];
        values.count += 1;
        values.min = values.min.min(counter.value);
        values.max = values.max.max(counter.value);
    }
    let mut used: Vec<_> = tracks.iter().zip(values).filter(|(_, values)| values.count > 0).collect();
    order::sort_by(&mut used, |(_, one), (_, other)| other.count.cmp(&one.count));
    let mut rows = Vec::new();
    for (track, Values { count, min, max }) in used.into_iter().take(limit) {
        let cpu = (track.cpu != NONE).then_some(track.cpu);
        let tid = threads.get(track.thread as usize).map(|thread| thread.tid);
        rows.push(json!({
            "name": track.name, "unit": track.unit, "cpu": cpu, "tid": tid, "count": count, "min": min, "max": max,
        }));
    }
    let numbers = &["count", "min", "max", "cpu", "tid"];
    Ok(Table { key: "counters", heading: "Counters", numbers, texts: &["unit", "name"], rows })
}

/// The text leaves out of one table what another has.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Text,
    Json,
}

pub struct Summary {
    events: u64,
    slices: u64,
    tables: Vec<Table>,
}

impl Summary {
    pub fn read(view: &View, limit: usize, form: Form) -> Result<Self> {
        let mut kinds = view.event_kinds()?;
        kinds.retain(|kind| kind.count > 0);
        order::sort_by(&mut kinds, |one, other| other.count.cmp(&one.count));
        let rows = kinds.iter().take(limit).map(|kind| json!({"name": kind.name, "count": kind.count})).collect();
        let scheduling = Scheduling::read(view, if limit == usize::MAX { MAX_WAKEUPS } else { limit })?;
        let mut totals = view.slice_totals()?;
        let slice_count = totals.iter().map(|total| total.count).sum();
        let calls = calls::Gathered::read(view)?;
        if form == Form::Text {
            totals.retain(|total| !calls.has(&total.name));
        }
        let mut tables = Vec::from(calls.tables(limit));
        tables.extend([
            Table { key: "events", heading: "Events", numbers: &["count"], texts: &["name"], rows },
            scheduling.cpu_times(limit),
            scheduling.wakeups(view.time_origin()),
            slices(totals, limit),
            counters(view, &scheduling.threads, limit)?,
        ]);
        Ok(Self { events: kinds.iter().map(|kind| kind.count).sum(), slices: slice_count, tables })
    }

    pub fn events(&self) -> u64 {
        self.events
    }

    pub fn slices(&self) -> u64 {
        self.slices
    }

    pub fn json(&self) -> Value {
        Value::Object(self.tables.iter().map(|table| (table.key.into(), json!(table.rows))).collect())
    }

    /// The tables of calls, which were asked for and so come first, and then the others.
    pub fn texts(&self) -> (String, String) {
        let (calls, others): (Vec<&Table>, Vec<&Table>) =
            self.tables.iter().filter(|table| !table.rows.is_empty()).partition(|table| table.is_of_calls());
        (calls.into_iter().map(Table::text).collect(), others.into_iter().map(Table::text).collect())
    }
}

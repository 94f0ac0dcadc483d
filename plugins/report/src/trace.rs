//! The tables of a trace. Each is a list of JSON objects, which is also what the text is made from.

use foldhash::HashMap;
use serde_json::{Value, json};
use std::{cmp::Reverse, collections::BinaryHeap};
use tracehost_sdk::{NONE, Result, profile, text::table, timeline};

/// Each table's key, heading, columns, and how many of those are numbers.
const TABLES: [(&str, &str, &[&str], usize); 5] = [
    ("events", "Events", &["count", "name"], 1),
    ("threads", "CPU time by thread", &["cpu_ns", "runs", "pid", "tid", "comm"], 4),
    ("wakeups", "Longest wake-up delays", &["delay_ns", "time_ns", "cpu", "tid", "comm"], 4),
    ("slices", "Slices", &["total_ns", "count", "longest_ns", "name"], 3),
    ("counters", "Counters", &["count", "min", "max", "cpu", "unit", "name"], 4),
];
const MAX_WAKEUPS: usize = 30;
/// Slice names can be as many as the slices. Those beyond this many share one row.
const MAX_NAMES: usize = 50_000;

pub struct Summary {
    events: u64,
    tables: [Vec<Value>; 5],
}

fn scheduling(limit: usize) -> Result<[Vec<Value>; 2]> {
    let threads = profile::threads();
    let (mut times, mut delays) = (vec![(0u64, 0u64); threads.len()], BinaryHeap::new());
    let (kept, mut least) = (if limit == usize::MAX { MAX_WAKEUPS } else { limit }, 0);
    for run in timeline::runs(false) {
        let run = run?;
        let (time, count) = &mut times[run.thread];
        (*time, *count) = (time.saturating_add(run.end - run.start), *count + 1);
        if let Some((woken, _)) = run.woken.filter(|(woken, _)| run.start - woken >= least) {
            delays.push(Reverse((run.start - woken, woken, run.cpu, run.thread)));
            if delays.len() > kept {
                least = delays.pop().map_or(0, |shortest| shortest.0.0);
            }
        }
    }
    let mut busy: Vec<_> =
        threads.iter().zip(times).filter(|(thread, (_, runs))| thread.tid != 0 && *runs > 0).collect();
    busy.sort_by_key(|(_, (time, _))| Reverse(*time));
    let busy = busy
        .into_iter()
        .take(limit)
        .map(|(t, (time, runs))| json!({"comm": t.name, "pid": t.pid, "tid": t.tid, "cpu_ns": time, "runs": runs}));
    let delay = |Reverse((delay, time, cpu, thread)): Reverse<(u64, u64, u32, usize)>| json!({"comm": threads[thread].name, "tid": threads[thread].tid, "cpu": cpu, "time_ns": time, "delay_ns": delay});
    Ok([busy.collect(), delays.into_sorted_vec().into_iter().map(delay).collect()])
}

fn slices(limit: usize) -> Result<Vec<Value>> {
    let mut sums: HashMap<String, (u64, u64, u64)> = HashMap::default();
    for slice in timeline::slices(false) {
        let slice = slice?;
        let (length, is_extra) = (slice.end - slice.start, sums.len() >= MAX_NAMES && !sums.contains_key(&slice.name));
        let sum = sums.entry(if is_extra { "(other names)".into() } else { slice.name }).or_default();
        *sum = (sum.0.saturating_add(length), sum.1 + 1, sum.2.max(length));
    }
    let mut sums: Vec<_> = sums.into_iter().map(|(name, sum)| (Reverse(sum), name)).collect();
    sums.sort();
    Ok(sums
        .into_iter()
        .take(limit)
        .map(|(Reverse(sum), name)| json!({"name": name, "total_ns": sum.0, "count": sum.1, "longest_ns": sum.2}))
        .collect())
}

fn counters(limit: usize) -> Result<Vec<Value>> {
    let tracks = timeline::tracks();
    let mut sums = vec![(0u64, f64::MAX, f64::MIN); tracks.len()];
    for counter in timeline::counters(false) {
        let counter = counter?;
        let sum = &mut sums[counter.track];
        *sum = (sum.0 + 1, sum.1.min(counter.value), sum.2.max(counter.value));
    }
    let mut sums: Vec<_> = tracks.iter().zip(sums).filter(|(_, sum)| sum.0 > 0).collect();
    sums.sort_by_key(|(_, sum)| Reverse(sum.0));
    let row = |(track, (count, min, max)): (&timeline::Track, _)| json!({"name": track.name, "unit": track.unit, "cpu": Some(track.cpu).filter(|cpu| *cpu != NONE), "count": count, "min": min, "max": max});
    Ok(sums.into_iter().take(limit).map(row).collect())
}

impl Summary {
    pub fn read(limit: usize) -> Result<Self> {
        let mut kinds = timeline::event_kinds();
        kinds.retain(|kind| kind.count > 0);
        kinds.sort_by_key(|kind| Reverse(kind.count));
        let events = kinds.iter().take(limit).map(|kind| json!({"name": kind.name, "count": kind.count})).collect();
        let [threads, wakeups] = scheduling(limit)?;
        Ok(Self {
            events: kinds.iter().map(|kind| kind.count).sum(),
            tables: [events, threads, wakeups, slices(limit)?, counters(limit)?],
        })
    }

    pub fn events(&self) -> u64 {
        self.events
    }

    pub fn json(&self) -> Value {
        Value::Object(TABLES.iter().zip(&self.tables).map(|(shape, rows)| (shape.0.into(), json!(rows))).collect())
    }

    pub fn text(&self) -> String {
        let cell = |column: &str, value: &Value| match (value.as_f64(), value.as_str()) {
            (Some(time), _) if column == "time_ns" => format!("{:.6} s", time / 1e9),
            (Some(length), _) if column.ends_with("_ns") => format!("{:.3} ms", length / 1e6),
            (Some(number), _) => number.to_string(),
            (_, text) => text.unwrap_or("-").into(),
        };
        let section = |((_, heading, columns, numeric), rows): (&(&str, &str, &[&str], usize), &Vec<Value>)| {
            let header = columns.iter().map(|column| column.trim_end_matches("_ns").into()).collect();
            let rows = rows.iter().map(|row| columns.iter().map(|column| cell(column, &row[column])).collect());
            format!("\n{heading}\n{}", table(&[header].into_iter().chain(rows).collect::<Vec<_>>(), *numeric))
        };
        TABLES.iter().zip(&self.tables).filter(|(_, rows)| !rows.is_empty()).map(section).collect()
    }
}

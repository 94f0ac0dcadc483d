//! The table of samples.

use crate::Options;
use foldhash::HashMap;
use serde_json::{Value, json};
use std::cmp::Reverse;
use tracehost_sdk::{
    NONE, Result, context,
    profile::{self, Detail, Event, Frame, Row, Stacks, Thread},
    text::{percent, table},
};

#[derive(Default, Clone, Copy)]
struct Sum {
    samples: u64,
    period: u64,
    /// The last stack that was added, so that recursion counts once.
    last: usize,
}

impl Sum {
    #[inline]
    fn add(&mut self, number: usize, row: &Row) {
        if self.last != number {
            *self = Self {
                samples: self.samples + row.samples,
                period: self.period.saturating_add(row.period),
                last: number,
            };
        }
    }
}

struct Line {
    /// The first stack that had it, and the frame there.
    row: Row,
    frame: usize,
    own: Sum,
    total: Sum,
}

pub struct Summary<'a> {
    options: &'a Options,
    stacks: Stacks,
    threads: Vec<Thread>,
    /// Each thread's index into the list, if rows are told apart by them.
    command_lines: (Vec<u32>, Vec<String>),
    lines: Vec<Line>,
    /// By line: its callers, then its callees, each a line and what passed through the call.
    calls: Vec<[Vec<(usize, Sum)>; 2]>,
}

/// Numbers keys as they are first met.
#[derive(Default)]
struct Numbers(HashMap<String, usize>);

impl Numbers {
    fn of(&mut self, key: Value) -> usize {
        let next = self.0.len();
        *self.0.entry(key.to_string()).or_insert(next)
    }
}

impl<'a> Summary<'a> {
    pub fn read(options: &'a Options) -> Result<Self> {
        let has = |key: &str| options.sort.iter().any(|sort| sort == key);
        let detail = match (has("address"), has("srcline")) {
            (true, _) => Detail::Address,
            (false, true) => Detail::Line,
            (false, false) => Detail::Function,
        };
        // As `simpleperf report` does, this counts a sample in Android's runtime as the runtime's.
        let stacks = Stacks::load_verbatim(detail)?;
        let command_lines = if has("cmdline") { profile::command_lines() } else { Default::default() };
        let threads = profile::threads();
        let mut summary = Self { options, stacks, threads, command_lines, lines: Vec::new(), calls: Vec::new() };
        let task_keys = [("comm", "comm"), ("pid", "pid"), ("tid", "thread"), ("cpu", "cpu")];
        let mut by: Vec<&str> = task_keys.into_iter().filter(|key| has(key.0)).map(|key| key.1).collect();
        if has("cmdline") && !has("tid") {
            by.push("thread");
        }
        let calls = summary.add_rows(&by, has("address"))?;
        summary.set_calls(calls);
        Ok(summary)
    }

    /// Makes the lines. Gives what passed through each call from one line to another, if that is wanted.
    fn add_rows(&mut self, by: &[&str], by_address: bool) -> Result<HashMap<(usize, usize), Sum>> {
        let mut numbers = Numbers::default();
        // An address means something only within its module.
        let key = |frame| json!([self.frame_cells(frame), by_address.then(|| &self.stacks.module(frame).path)]);
        let frame_keys: Vec<usize> = self.stacks.frames.iter().map(|frame| numbers.of(key(frame))).collect();
        let (mut groups, mut lines, mut calls) = (HashMap::default(), HashMap::default(), HashMap::<_, Sum>::default());
        // The line that each frame key had in the latest group, which is nearly always the group at hand.
        let mut recent = vec![(usize::MAX, 0); frame_keys.len()];
        for (number, row) in (1..).zip(self.stacks.totals(by)?) {
            let row = row?;
            let group = groups.entry((row.event, row.thread, row.cpu));
            let group = *group.or_insert_with(|| numbers.of(json!((row.event, self.task_cells(&row)))));
            let mut callee = None;
            for frame in self.stacks.frames_of(row.stack) {
                let key = frame_keys[frame];
                if recent[key].0 != group {
                    let add = || {
                        self.lines.push(Line { row, frame, own: Sum::default(), total: Sum::default() });
                        self.lines.len() - 1
                    };
                    recent[key] = (group, *lines.entry((group, key)).or_insert_with(add));
                }
                let line = recent[key].1;
                self.lines[line].total.add(number, &row);
                match callee.replace(line) {
                    None => self.lines[line].own.add(number, &row),
                    Some(callee) if self.options.callers || self.options.callees => {
                        calls.entry((line, callee)).or_default().add(number, &row)
                    }
                    Some(_) => {}
                }
            }
        }
        Ok(calls)
    }

    fn set_calls(&mut self, calls: HashMap<(usize, usize), Sum>) {
        let mut calls = Vec::from_iter(calls);
        calls.sort_by_key(|((caller, callee), sum)| {
            (Reverse(sum.period), self.lines[*caller].frame, self.lines[*callee].frame)
        });
        self.calls.resize_with(self.lines.len(), Default::default);
        for ((caller, callee), sum) in calls {
            self.calls[callee][0].push((caller, sum));
            self.calls[caller][1].push((callee, sum));
        }
    }

    fn frame_cell(&self, key: &str, frame: &Frame) -> Option<Value> {
        Some(match key {
            "dso" => json!(self.stacks.module(frame).path),
            "symbol" => json!(self.stacks.string(frame.name).unwrap_or("[unknown]")),
            "srcline" => json!(format!("{}:{}", self.stacks.string(frame.file).unwrap_or("??"), frame.line)),
            "address" => json!(format!("{:#x}", frame.address)),
            _ => return None,
        })
    }

    fn task_cell(&self, key: &str, row: &Row) -> Option<Value> {
        let thread = &self.threads[row.thread];
        Some(match key {
            "comm" => json!(thread.name),
            "cmdline" => {
                let (indexes, lines) = &self.command_lines;
                // As `ps` shows a process whose arguments it cannot read.
                let unknown = || format!("[{}]", thread.process_name);
                json!(lines.get(indexes[row.thread] as usize).cloned().unwrap_or_else(unknown))
            }
            "pid" => json!(thread.pid),
            "tid" => json!(thread.tid),
            "cpu" => json!((row.cpu != NONE).then_some(row.cpu)),
            _ => return None,
        })
    }

    fn frame_cells(&self, frame: &Frame) -> Vec<Value> {
        self.options.sort.iter().filter_map(|key| self.frame_cell(key, frame)).collect()
    }

    fn task_cells(&self, row: &Row) -> Vec<Value> {
        self.options.sort.iter().filter_map(|key| self.task_cell(key, row)).collect()
    }

    fn cells(&self, line: usize) -> impl Iterator<Item = (&String, Value)> {
        let line = &self.lines[line];
        self.options.sort.iter().filter_map(|key| {
            Some((
                key,
                self.task_cell(key, &line.row).or_else(|| self.frame_cell(key, &self.stacks.frames[line.frame]))?,
            ))
        })
    }

    /// An event's lines, in order.
    fn section(&self, event: usize) -> Vec<usize> {
        let by_total = self.options.order == "total";
        let is_shown = |line: &Line| match &self.options.symbol {
            _ if line.row.event != event => false,
            Some(text) => self.stacks.label(&self.stacks.frames[line.frame]).contains(text),
            None => by_total || line.own.samples > 0,
        };
        let mut lines: Vec<usize> = (0..self.lines.len()).filter(|line| is_shown(&self.lines[*line])).collect();
        lines.sort_by_key(|line| {
            let Line { own, total, .. } = &self.lines[*line];
            Reverse(if by_total { (total.period, own.period) } else { (own.period, total.period) })
        });
        if let (Some(text), []) = (&self.options.symbol, &lines[..]) {
            context::warn(&format!("--symbol {text} matches no function; `report --order total` lists them"));
        }
        lines
    }

    /// The lists of calls that were asked for.
    fn sides(&self, line: usize) -> impl Iterator<Item = (&'static str, &Vec<(usize, Sum)>)> {
        [("callers", self.options.callers), ("callees", self.options.callees)]
            .into_iter()
            .zip(&self.calls[line])
            .filter(|(side, _)| side.1)
            .map(|(side, calls)| (side.0, calls))
    }

    pub fn json(&self, event: usize, limit: usize) -> Value {
        let object = |line: usize, sum: &Sum| {
            let sums = [("samples".into(), json!(sum.samples)), ("period".into(), json!(sum.period))];
            Value::Object(self.cells(line).map(|(key, value)| (key.clone(), value)).chain(sums).collect())
        };
        let row = |line: usize| {
            let (mut row, total) = (object(line, &self.lines[line].own), self.lines[line].total);
            (row["total_samples"], row["total_period"]) = (json!(total.samples), json!(total.period));
            for (side, calls) in self.sides(line) {
                row[side] = calls.iter().take(limit).map(|(other, sum)| object(*other, sum)).collect();
            }
            row
        };
        self.section(event).into_iter().take(limit).map(row).collect()
    }

    fn shown_cells(&self, line: usize) -> impl Iterator<Item = String> {
        self.cells(line).map(|(key, value)| match value {
            Value::String(path) if key == "dso" && !path.starts_with('[') => {
                path.rsplit('/').next().unwrap_or(&path).into()
            }
            Value::String(name) if key == "symbol" => self.options.shown_names(vec![name]).concat(),
            Value::String(text) => text,
            Value::Null => "-".into(),
            number => number.to_string(),
        })
    }

    pub fn text(&self, index: usize, event: &Event, limit: usize) -> String {
        let share = |sum: &Sum| format!("{:.2}%", percent(sum.period, event.period));
        let header = ["self", "total", "samples"].map(String::from).into_iter().chain(self.options.sort.clone());
        let (mut rows, lines) = (vec![header.collect::<Vec<_>>()], self.section(index));
        for &line in lines.iter().take(limit) {
            let Line { own, total, .. } = &self.lines[line];
            rows.push(
                [share(own), share(total), own.samples.to_string()].into_iter().chain(self.shown_cells(line)).collect(),
            );
            for (side, calls) in self.sides(line) {
                for (other, sum) in calls.iter().take(limit) {
                    let numbers = [side.trim_end_matches('s').into(), share(sum), sum.samples.to_string()];
                    rows.push(
                        numbers.into_iter().chain(self.shown_cells(*other).map(|cell| format!("  {cell}"))).collect(),
                    );
                }
            }
        }
        let mut text = table(&rows, 3);
        if lines.len() > limit {
            text += &format!("and {} more; `--limit 0` shows all\n", lines.len() - limit);
        }
        text
    }
}

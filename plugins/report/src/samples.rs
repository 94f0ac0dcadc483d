//! The table of samples.

use crate::Options;
use foldhash::HashMap;
use serde_json::{Value, json};
use std::cmp::Reverse;
use tracehost_plugin_shared::text::{percent, plain, table};
use tracehost_sdk::{
    NONE, Result,
    profile::{self, Detail, Event, Frame, Row, Stacks, Thread},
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
    pub events: Vec<Event>,
    stacks: Stacks,
    threads: Vec<Thread>,
    lines: Vec<Line>,
    /// By line: its callers, then its callees, each a line and what passed through the call.
    calls: Vec<[Vec<(usize, Sum)>; 2]>,
}

impl<'a> Summary<'a> {
    pub fn read(options: &'a Options) -> Result<Self> {
        let has = |key: &str| options.sort.iter().any(|sort| sort == key);
        // As `simpleperf report` does, this counts a sample in Android's runtime as the runtime's.
        let stacks = Stacks::load_verbatim(if has("srcline") { Detail::Line } else { Detail::Function })?;
        let mut summary = Self {
            options,
            events: profile::events(),
            stacks,
            threads: profile::threads(),
            lines: Vec::new(),
            calls: Vec::new(),
        };
        let mut keys = HashMap::default();
        let mut number_of = |key: String| {
            let next = keys.len();
            *keys.entry(key).or_insert(next)
        };
        let frame_keys: Vec<usize> = summary
            .stacks
            .frames
            .iter()
            .map(|frame| number_of(json!(summary.frame_cells(frame)).to_string()))
            .collect();
        let by: Vec<&str> = [("comm", "comm"), ("pid", "pid"), ("tid", "thread"), ("cpu", "cpu")]
            .into_iter()
            .filter(|key| has(key.0))
            .map(|key| key.1)
            .collect();
        let (mut groups, mut lines, mut calls) = (HashMap::default(), HashMap::default(), HashMap::<_, Sum>::default());
        // The line that each frame key had in the latest group, which is nearly always the group at hand.
        let mut recent = vec![(usize::MAX, 0); frame_keys.len()];
        for (number, row) in (1..).zip(summary.stacks.totals(&by)?) {
            let row = row?;
            let group = *groups
                .entry((row.event, row.thread, row.cpu))
                .or_insert_with(|| number_of(json!((row.event, summary.task_cells(&row))).to_string()));
            let mut callee = None;
            for frame in summary.stacks.frames_of(row.stack) {
                let key = frame_keys[frame];
                if recent[key].0 != group {
                    let add = || {
                        summary.lines.push(Line { row, frame, own: Sum::default(), total: Sum::default() });
                        summary.lines.len() - 1
                    };
                    recent[key] = (group, *lines.entry((group, key)).or_insert_with(add));
                }
                let line = recent[key].1;
                summary.lines[line].total.add(number, &row);
                match callee.replace(line) {
                    None => summary.lines[line].own.add(number, &row),
                    Some(callee) if options.callers || options.callees => {
                        calls.entry((line, callee)).or_default().add(number, &row)
                    }
                    Some(_) => {}
                }
            }
        }
        let mut calls: Vec<_> = calls.into_iter().collect();
        calls.sort_by_key(|((caller, callee), sum)| {
            (Reverse(sum.period), summary.lines[*caller].frame, summary.lines[*callee].frame)
        });
        summary.calls.resize_with(summary.lines.len(), Default::default);
        for ((caller, callee), sum) in calls {
            summary.calls[callee][0].push((caller, sum));
            summary.calls[caller][1].push((callee, sum));
        }
        Ok(summary)
    }

    fn frame_cell(&self, key: &str, frame: &Frame) -> Option<Value> {
        Some(match key {
            "dso" => json!(self.stacks.module(frame).path),
            "symbol" => json!(self.stacks.string(frame.name).unwrap_or("[unknown]")),
            "srcline" => json!(format!("{}:{}", self.stacks.string(frame.file).unwrap_or("??"), frame.line)),
            _ => return None,
        })
    }

    fn task_cell(&self, key: &str, row: &Row) -> Option<Value> {
        let thread = &self.threads[row.thread];
        Some(match key {
            "comm" => json!(thread.name),
            "pid" => json!(thread.pid),
            "tid" => json!(thread.tid),
            "cpu" => json!(Some(row.cpu).filter(|cpu| *cpu != NONE)),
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

    /// Each event that has samples, with its lines in order.
    fn sections(&self) -> impl Iterator<Item = (&Event, Vec<usize>)> {
        let wanted = |line: &Line| {
            self.options.symbol.as_ref().map(|text| self.stacks.label(&self.stacks.frames[line.frame]).contains(text))
        };
        let by_total = self.options.order == "total";
        self.events.iter().enumerate().filter(|(_, event)| event.samples > 0).map(move |(index, event)| {
            let is_shown =
                |line: &Line| line.row.event == index && wanted(line).unwrap_or(by_total || line.own.samples > 0);
            let mut lines: Vec<usize> = (0..self.lines.len()).filter(|line| is_shown(&self.lines[*line])).collect();
            lines.sort_by_key(|line| {
                let Line { own, total, .. } = &self.lines[*line];
                Reverse(if by_total { (total.period, own.period) } else { (own.period, total.period) })
            });
            (event, lines)
        })
    }

    /// The lists of calls that were asked for.
    fn sides(&self, line: usize) -> impl Iterator<Item = (&'static str, &Vec<(usize, Sum)>)> {
        [("callers", self.options.callers), ("callees", self.options.callees)]
            .into_iter()
            .zip(&self.calls[line])
            .filter(|(side, _)| side.1)
            .map(|(side, calls)| (side.0, calls))
    }

    pub fn json(&self, limit: usize) -> Vec<Value> {
        let object = |line: usize, sum: &Sum| {
            let sums = [("samples".into(), json!(sum.samples)), ("period".into(), json!(sum.period))];
            Value::Object(self.cells(line).map(|(key, value)| (key.clone(), value)).chain(sums).collect())
        };
        let row = |line: usize| {
            let (mut row, total) = (object(line, &self.lines[line].own), self.lines[line].total);
            (row["total_samples"], row["total_period"]) = (json!(total.samples), json!(total.period));
            self.sides(line).for_each(|(side, calls)| {
                row[side] = calls.iter().take(limit).map(|(other, sum)| object(*other, sum)).collect()
            });
            row
        };
        let section = |(event, lines): (&Event, Vec<usize>)| {
            let mut section =
                json!({"name": event.name, "unit": event.unit, "samples": event.samples, "period": event.period});
            section["rows"] = lines.into_iter().take(limit).map(row).collect();
            section
        };
        self.sections().map(section).collect()
    }

    pub fn text(&self, limit: usize) -> String {
        let shown = |line| {
            self.cells(line).map(|(key, value)| match value.as_str() {
                Some(path) if key == "dso" && !path.starts_with('[') => path.rsplit('/').next().unwrap_or(path).into(),
                Some(text) => text.into(),
                None => value.to_string().replace("null", "-"),
            })
        };
        let section = |(event, lines): (&Event, Vec<usize>)| {
            let share = |sum: &Sum| format!("{:.2}%", percent(sum.period, event.period));
            let mut rows = vec![
                ["self", "total", "samples"]
                    .map(String::from)
                    .into_iter()
                    .chain(self.options.sort.clone())
                    .collect::<Vec<_>>(),
            ];
            for &line in lines.iter().take(limit) {
                let Line { own, total, .. } = &self.lines[line];
                rows.push([share(own), share(total), own.samples.to_string()].into_iter().chain(shown(line)).collect());
                for (side, calls) in self.sides(line) {
                    let call = |(other, sum): &(usize, Sum)| {
                        [side[..6].into(), share(sum), sum.samples.to_string()]
                            .into_iter()
                            .chain(shown(*other).map(|cell| format!("  {cell}")))
                            .collect()
                    };
                    rows.extend(calls.iter().take(limit).map(call));
                }
            }
            let more = if lines.len() > limit {
                format!("and {} more; `--limit 0` shows all\n", lines.len() - limit)
            } else {
                String::new()
            };
            format!(
                "\n{}: {} samples, period {}\n{}{more}",
                plain(&event.name),
                event.samples,
                event.period,
                table(&rows, 3)
            )
        };
        self.sections().map(section).collect()
    }
}

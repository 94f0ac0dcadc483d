//! What the user asked to see of the inputs: filtered, narrowed and weighed. A [`Request`] opens a [`View`].
//!
//! This exporter prints what each function costs in one run. It has every filter of the command line, and the same
//! choice of event and the same weights as the built-in flame graph.
//!
//! ```
//! use std::collections::BTreeMap;
//! use tracehost_sdk::{Exporter, NoOptions, Result, harness::Harness, output, view::Request};
//!
//! struct Costs;
//! tracehost_sdk::plugin!(Costs: exporter);
//!
//! impl Exporter for Costs {
//!     type Options = NoOptions;
//!     fn export(_: NoOptions) -> Result {
//!         let view = Request::main().open()?;
//!         let stacks = view.stacks()?;
//!         let mut costs = BTreeMap::<String, f64>::new();
//!         for row in view.totals(&[])? {
//!             let row = row?;
//!             *costs.entry(stacks.label(stacks.innermost(row.stack))).or_default() += row.cost;
//!         }
//!         output::write(format!("{costs:?}").as_bytes())
//!     }
//! }
//!
//! let seen = Harness::default().samples("app", &["main", "work"], 3).export::<Costs>(NoOptions {});
//! assert_eq!(seen.text(), r#"{"work": 3000.0}"#);
//! ```
//!
//! Ids are indexes, and [`NONE`](crate::NONE) is no id. Times are nanoseconds since [`View::time_origin`].

mod request;
mod samples;
mod timeline;

use crate::{
    Result,
    host::view as host,
    runs::{CommandRun, Measure},
};
pub use crate::{
    bindings::wit::view::{Event, Finding, Flow, FlowEnd, Label, SliceTotal, Thread},
    profile::{Detail, Frame, Module, Source, Stacks},
};
pub use request::{Events, Request, Wall, Weight};
pub use samples::{Key, Root, Row, Sum};
use serde_json::{Value, json};
pub use timeline::{Argument, Order, Slice, Traced};

/// It never changes. Views that differ only in their filters share the ids of threads, tracks, frames and stacks.
pub struct View(host::View);

/// The command lines of a view's processes. Arguments may hold secrets, so write them only where the user asks.
#[derive(Default)]
pub struct CommandLines {
    of_thread: Vec<u32>,
    lines: Vec<String>,
}

impl CommandLines {
    /// That of a thread's process, if it was recorded.
    pub fn of(&self, thread: usize) -> Option<&str> {
        self.lines.get(*self.of_thread.get(thread)? as usize).map(String::as_str)
    }
}

/// For each of [`View::threads`], the row that has that thread's last name. It can stand for all of its rows.
pub fn latest_rows(threads: &[Thread]) -> Vec<usize> {
    let mut latest = foldhash::HashMap::default();
    for (row, thread) in threads.iter().enumerate() {
        if thread.is_latest {
            latest.insert(thread.identity, row);
        }
    }
    threads.iter().enumerate().map(|(row, thread)| latest.get(&thread.identity).copied().unwrap_or(row)).collect()
}

impl View {
    pub(crate) fn handle(&self) -> &host::View {
        &self.0
    }

    /// The inputs.
    pub fn sources(&self) -> Vec<Source> {
        self.0.sources()
    }

    /// The runs of an input's command in their order, with those of `--baseline` among them.
    pub fn command_runs(&self, source: usize) -> Vec<CommandRun> {
        self.0.command_runs(source as u32)
    }

    /// What collectors counted of an input as a whole, where it has no runs.
    pub fn measures(&self, source: usize) -> Vec<Measure> {
        self.0.measures(source as u32)
    }

    /// Whether the runs of `--baseline` are the ones that are shown.
    pub fn shows_baseline(&self) -> bool {
        self.0.shows_baseline()
    }

    /// The threads. One that was renamed has several rows.
    pub fn threads(&self) -> Result<Vec<Thread>> {
        Ok(self.0.threads()?)
    }

    /// Their processes' command lines.
    pub fn command_lines(&self) -> CommandLines {
        let (of_thread, lines) = self.0.command_lines();
        CommandLines { of_thread, lines }
    }

    /// The binaries, and other regions that hold code.
    pub fn modules(&self) -> Vec<Module> {
        self.0.modules()
    }

    /// The recording's own time at which the view's times are 0. It is 0 unless the recording has negative times.
    pub fn time_origin(&self) -> i64 {
        self.0.time_origin()
    }

    /// The first and last time that pass. None if no row has a time.
    pub fn time_range(&self) -> Option<std::ops::RangeInclusive<u64>> {
        self.0.time_range().map(|(first, last)| first..=last)
    }

    /// The stretches of an input's time that pass for one of its threads, or with none, for any. They rise.
    pub fn passing_times(&self, source: usize, thread: Option<usize>) -> Vec<std::ops::RangeInclusive<u64>> {
        let times = self.0.passing_times(source as u32, thread.map_or(crate::NONE, |thread| thread as u32));
        times.into_iter().map(|(first, last)| first..=last).collect()
    }

    /// What was lost, cut, unnamed or left out. The host has told the user of those that matter.
    pub fn findings(&self) -> Result<Vec<Finding>> {
        Ok(self.0.findings()?)
    }

    /// The same as the `findings` of a JSON report.
    pub fn findings_json(&self) -> Result<Value> {
        let sources = self.sources();
        let describe = |finding: Finding| {
            json!({
                "kind": finding.kind,
                "severity": finding.severity,
                "input": sources.get(finding.source as usize).map(|source| &source.name),
                "count": finding.count,
                "share": finding.share,
                "message": finding.message,
                "remedy": finding.remedy,
            })
        };
        Ok(self.findings()?.into_iter().map(describe).collect())
    }

    /// Why a gate cannot pass on these inputs. `limit` is the smallest change that it looks for, in percent.
    pub fn gate_faults(&self, limit: f64) -> Vec<String> {
        self.0.gate_faults(limit)
    }
}

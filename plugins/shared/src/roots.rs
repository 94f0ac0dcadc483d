//! What stands below the outermost frame, in folded stacks and flame graphs.

use tracehost_sdk::{
    Result,
    profile::{self, Event, Row, Stacks, Thread},
};

/// The `--root` and `--weight` options.
pub struct Roots {
    root: String,
    by_period: bool,
    /// The events, if samples of more than one must be kept apart.
    events: Option<Vec<Event>>,
    threads: Vec<Thread>,
}

impl Roots {
    /// From the options' values.
    pub fn new(root: &str, weight: &str) -> Self {
        let events =
            Some(profile::events()).filter(|events| events.iter().filter(|event| event.samples > 0).count() > 1);
        Self { root: root.into(), by_period: weight == "period", events, threads: profile::threads() }
    }

    /// The sums. Those of one root come together.
    pub fn totals(&self, stacks: &Stacks) -> Result<impl Iterator<Item = Result<Row>> + use<>> {
        stacks.totals(&[self.root.as_str()][..usize::from(self.root != "none")])
    }

    /// A row's weight.
    pub fn weight(&self, row: &Row) -> u64 {
        if self.by_period { row.period } else { row.samples }
    }

    /// The names below a row's stack, lowest first.
    pub fn names(&self, row: &Row) -> Vec<String> {
        let thread = &self.threads[row.thread];
        let task = match self.root.as_str() {
            "comm" => Some(thread.name.clone()),
            "pid" => Some(format!("{}-{}", thread.process_name, thread.pid)),
            "thread" => Some(format!("{}-{}/{}", thread.name, thread.pid, thread.tid)),
            _ => None,
        };
        self.events.iter().map(|events| events[row.event].name.clone()).chain(task).collect()
    }
}

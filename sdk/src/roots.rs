//! What stands below the outermost frame, in folded stacks and flame graphs.

use crate::{
    Result,
    profile::{self, Event, Row, Stacks, Thread},
};

/// The `--root` option.
pub struct Roots {
    root: String,
    /// The events' names, if samples of more than one must be kept apart.
    events: Vec<String>,
    threads: Vec<Thread>,
}

impl Roots {
    /// From the option's value.
    pub fn new(root: &str) -> Self {
        Self { root: root.into(), events: Vec::new(), threads: profile::threads() }
    }

    /// Puts each stack's event first.
    pub fn name_events(&mut self, events: &[Event]) {
        self.events = events.iter().map(|event| event.name.clone()).collect();
    }

    /// The sums, perhaps by the thread's state too. Those of one root come together.
    pub fn totals(&self, stacks: &Stacks, by_state: bool) -> Result<Vec<Row>> {
        let mut keys = Vec::new();
        if self.root != "none" {
            keys.push(self.root.as_str());
        }
        if by_state {
            keys.push("state");
        }
        stacks.totals(&keys)?.collect()
    }

    /// The names below a row's stack, lowest first.
    pub fn names(&self, row: &Row) -> Vec<String> {
        let thread = &self.threads[row.thread];
        let task = match self.root.as_str() {
            // The input knows of no threads.
            _ if thread.name.is_empty() && thread.tid < 0 => None,
            "comm" => Some(thread.name.clone()),
            "pid" => Some(format!("{}-{}", thread.process_name, thread.pid)),
            "thread" => Some(format!("{}-{}/{}", thread.name, thread.pid, thread.tid)),
            _ => None,
        };
        self.events.get(row.event).cloned().into_iter().chain(task).collect()
    }
}

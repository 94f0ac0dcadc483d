//! The kprobes and uprobes that a recording defines in tracefs. They are removed when it ends.

use super::tracepoints;
use alloc::{format, string::String, vec::Vec};
use rustix::{
    fs::{Mode, OFlags},
    io::Errno,
};

/// Which of tracefs's lists has a probe.
#[derive(Clone, Copy, PartialEq)]
pub enum List {
    Kernel,
    User,
}

impl List {
    /// Opening it without appending would remove everyone's probes.
    fn append(self, line: &str) -> rustix::io::Result<()> {
        let name = if self == Self::Kernel { "kprobe_events" } else { "uprobe_events" };
        let path = format!("{}/{name}", tracepoints::mount().ok_or(Errno::NOENT)?);
        let file = rustix::fs::open(path, OFlags::WRONLY | OFlags::APPEND, Mode::empty())?;
        rustix::io::write(file, line.as_bytes()).map(drop)
    }
}

/// When a probe fires.
#[derive(Clone, Copy)]
pub enum Moment {
    Hit,
    Return,
}

pub struct Definitions {
    group: String,
    events: Vec<(List, &'static str)>,
}

impl Definitions {
    pub fn new(group: &str) -> Self {
        Self { group: group.into(), events: Vec::new() }
    }

    /// Adds a probe to an event, which may have many. `rest` is its place, and then its fields.
    pub fn add(&mut self, list: List, moment: Moment, event: &'static str, rest: &str) -> rustix::io::Result<()> {
        let letter = match moment {
            Moment::Hit => 'p',
            Moment::Return => 'r',
        };
        list.append(&format!("{letter}:{}/{event} {rest}\n", self.group))?;
        if !self.has(event) {
            self.events.push((list, event));
        }
        Ok(())
    }

    pub fn has(&self, event: &str) -> bool {
        self.events.iter().any(|(_, name)| *name == event)
    }

    /// An event's name as a tracepoint.
    pub fn tracepoint(&self, event: &str) -> String {
        format!("{}:{event}", self.group)
    }

    /// That of each event.
    pub fn tracepoints(&self) -> impl Iterator<Item = String> {
        self.events.iter().map(|(_, event)| self.tracepoint(event))
    }
}

impl Drop for Definitions {
    /// Their counters must be closed by now. The host's journal covers a recorder that is killed.
    fn drop(&mut self) {
        for (list, event) in &self.events {
            _ = list.append(&format!("-:{}/{event}\n", self.group));
        }
    }
}

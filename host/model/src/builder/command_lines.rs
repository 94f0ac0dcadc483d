//! Each process's command line, over time.

use super::Builder;
use crate::Time;
use foldhash::HashMap;
use std::sync::Arc;

/// A command line and the time since which it holds. None: it is unknown.
type Entry = (Time, Option<Arc<str>>);

#[derive(Default)]
pub(super) struct Tracker(HashMap<i32, Vec<Entry>>);

impl Tracker {
    /// The last one that a process had before `end`.
    pub fn before(&self, pid: i32, end: Time) -> Option<Arc<str>> {
        let entries = self.0.get(&pid)?;
        entries[..entries.partition_point(|(since, _)| *since < end)].last()?.1.clone()
    }
}

impl Builder {
    /// A process has these arguments from `time` on, or after an `exec` some that are not yet known. Calls come in
    /// time order.
    pub fn set_command_line(&mut self, pid: i32, time: Time, text: Option<&str>) {
        // Most recordings have none at all.
        if text.is_some() || self.command_lines.0.contains_key(&pid) {
            self.command_lines.0.entry(pid).or_default().push((time, text.map(Arc::from)));
        }
    }

    /// A process is forked.
    pub fn inherit_command_line(&mut self, pid: i32, parent: i32, time: Time) {
        let inherited = self.command_lines.before(parent, Time::MAX);
        if inherited.is_some() || self.command_lines.0.contains_key(&pid) {
            self.command_lines.0.entry(pid).or_default().push((time, inherited));
        }
    }
}

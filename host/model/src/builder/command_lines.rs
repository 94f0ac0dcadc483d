//! Each pid's command line, over time.

use super::Builder;
use crate::Time;
use foldhash::HashMap;
use std::sync::Arc;

struct Entry {
    since: Time,
    /// None if it is unknown.
    text: Option<Arc<str>>,
}

#[derive(Default)]
pub(super) struct Tracker {
    by_pid: HashMap<i32, Vec<Entry>>,
}

impl Tracker {
    /// The last one that a pid had before `end`.
    pub fn before(&self, pid: i32, end: Time) -> Option<Arc<str>> {
        let entries = self.by_pid.get(&pid)?;
        entries[..entries.partition_point(|entry| entry.since < end)].last()?.text.clone()
    }

    fn push(&mut self, pid: i32, entry: Entry) {
        // Most recordings have none at all.
        if entry.text.is_some() || self.by_pid.contains_key(&pid) {
            self.by_pid.entry(pid).or_default().push(entry);
        }
    }
}

impl Builder {
    /// A process has these arguments from `time` on, or after an `exec` some that are not yet known. Calls come in
    /// time order.
    pub fn set_command_line(&mut self, pid: i32, time: Time, text: Option<&str>) {
        self.command_lines.push(pid, Entry { since: time, text: text.map(Arc::from) });
    }

    /// A process is forked.
    pub fn inherit_command_line(&mut self, pid: i32, parent: i32, time: Time) {
        let text = self.command_lines.before(parent, Time::MAX);
        self.command_lines.push(pid, Entry { since: time, text });
    }
}

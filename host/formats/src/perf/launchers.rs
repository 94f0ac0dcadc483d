//! When a thread was tracehost's own launcher. Its samples are no part of what is measured.

use super::changes::Change;
use foldhash::HashMap;
use std::ops::Range;
use tracehost_model::LAUNCHER;

/// By tid, in the file's own times.
#[derive(Default)]
pub(super) struct Launchers(HashMap<i32, Vec<Range<u64>>>);

impl Launchers {
    /// Changes come in time order.
    pub fn add(&mut self, change: &Change, time: u64) {
        match *change {
            Change::Name { tid, ref name, .. } => self.set(tid, time, name == LAUNCHER),
            Change::Fork { tid, parent_tid, .. } => self.set(tid, time, self.contains(parent_tid, time)),
            _ => {}
        }
    }

    fn set(&mut self, tid: i32, time: u64, is_launcher: bool) {
        if let Some(last) = self.0.get_mut(&tid).and_then(|times| times.last_mut()) {
            last.end = last.end.min(time);
        }
        if is_launcher {
            self.0.entry(tid).or_default().push(time..u64::MAX);
        }
    }

    #[inline]
    pub fn contains(&self, tid: i32, time: u64) -> bool {
        let has_time = |times: &Vec<Range<u64>>| {
            times.get(times.partition_point(|range| range.end <= time)).is_some_and(|range| range.contains(&time))
        };
        !self.0.is_empty() && self.0.get(&tid).is_some_and(has_time)
    }
}

//! Counting events by thread, CPU and kind as they are imported, so that a count needs no second reading.
//!
//! A second reading finds an event's thread by its tid and its time, once every name is known. The counts must agree
//! with that, so they too get their threads at the end.

use foldhash::HashMap;
use tracehost_model::{DenseMap, EventCount, KindId, Span, TaskId, ThreadHistory, ThreadId, Time};

/// A trace with more goes uncounted. Each takes 64 bytes.
const MAX_GROUPS: usize = 200_000;

/// A stretch in which a task has one name.
#[derive(Clone, Copy)]
struct Stay {
    thread: ThreadId,
    number: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    stay: u32,
    tid: i32,
    cpu: u32,
    kind: KindId,
}

/// The events of one key. Those of its last moment stand apart, since that may be when the task got its next name.
struct Group {
    last_time: Time,
    last_count: u64,
    earlier_times: Option<Span>,
    earlier_count: u64,
}

impl Group {
    #[inline]
    fn add(&mut self, time: Time) {
        if time > self.last_time {
            Span::at(self.last_time).widen(&mut self.earlier_times);
            self.earlier_count += std::mem::take(&mut self.last_count);
            self.last_time = time;
        }
        if time == self.last_time {
            self.last_count += 1;
        } else {
            Span::at(time).widen(&mut self.earlier_times);
            self.earlier_count += 1;
        }
    }
}

/// Where an event happened.
pub(super) struct Place {
    pub task: TaskId,
    pub thread: ThreadId,
    pub tid: i32,
    pub cpu: u32,
}

#[derive(Default)]
pub(super) struct Tally {
    /// By task, its latest.
    stays: DenseMap<Stay>,
    groups: HashMap<Key, Group>,
}

impl Tally {
    fn is_full(&self) -> bool {
        self.groups.len() > MAX_GROUPS
    }

    #[inline]
    pub fn add(&mut self, kind: KindId, time: Time, Place { task, thread, tid, cpu }: Place) {
        if self.is_full() {
            return;
        }
        // Each stay adds a group, so no other has this number.
        let fresh = Stay { thread, number: self.groups.len() as u32 };
        let stay = self.stays.slot(task.0).get_or_insert(fresh);
        if stay.thread != thread {
            *stay = fresh;
        }
        let key = Key { stay: stay.number, tid, cpu, kind };
        let empty = Group { last_time: time, last_count: 0, earlier_times: None, earlier_count: 0 };
        self.groups.entry(key).or_insert(empty).add(time);
    }

    /// None if there are too many, or if a tid changed hands within a group.
    pub fn finish(self, threads: &ThreadHistory) -> Option<Vec<EventCount>> {
        if self.is_full() {
            return None;
        }
        let mut counts = Vec::new();
        for (Key { tid, cpu, kind, .. }, group) in self.groups {
            counts.push(EventCount { kind, cpu, thread: threads.at(tid, group.last_time)?, count: group.last_count });
            if let Some(times) = group.earlier_times {
                let thread = threads.throughout(tid, times)?;
                counts.push(EventCount { kind, cpu, thread, count: group.earlier_count });
            }
        }
        Some(counts)
    }
}

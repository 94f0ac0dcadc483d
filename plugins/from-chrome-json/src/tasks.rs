//! Who an event belongs to.

use super::event::{Event, Field, Member};
use foldhash::HashMap;
use std::collections::BTreeMap;
use tracehost_sdk::{
    decoding::Known,
    rows::{self, TrackKind},
};

/// A thread's ids. -1 is one that the event lacks.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Task {
    pub pid: i32,
    pub tid: i32,
}

/// Ids that are words or too large get numbers from here on.
const FIRST_MADE_UP: i32 = 1 << 30;

/// Names may come after the events that they are for, so they are given only once all has been read.
#[derive(Default)]
pub struct Tasks {
    made_up: Known,
    made_up_count: u32,
    pub thread_names: HashMap<Task, String>,
    pub process_names: BTreeMap<i32, String>,
    threads: BTreeMap<Task, u32>,
    tracks: HashMap<Task, u32>,
    /// By pid and kind, and then by name.
    process_tracks: HashMap<(i32, TrackKind), Known>,
}

impl Tasks {
    #[inline]
    fn id(&mut self, field: &Field) -> i32 {
        match field.scalar().number().filter(|id| f64::from(*id as i32) == *id) {
            Some(id) => id as i32,
            None if !field.is_set() => -1,
            None => {
                let number = self.made_up.get(field.bytes(), || {
                    self.made_up_count += 1;
                    self.made_up_count - 1
                });
                FIRST_MADE_UP + number as i32
            }
        }
    }

    pub fn of(&mut self, event: &Event) -> Task {
        let task = Task { pid: self.id(&event[Member::Pid]), tid: self.id(&event[Member::Tid]) };
        if task.pid >= FIRST_MADE_UP {
            self.process_names.entry(task.pid).or_insert_with(|| event[Member::Pid].text().into());
        }
        if task.tid >= FIRST_MADE_UP {
            self.thread_names.entry(task).or_insert_with(|| event[Member::Tid].text().into());
        }
        task
    }

    pub fn thread(&mut self, task: Task) -> u32 {
        *self.threads.entry(task).or_insert_with(|| {
            // A thread with no tid is known by its name, and cannot get one later.
            let name = if task.tid < 0 { self.thread_names.get(&task).map_or("", String::as_str) } else { "" };
            rows::add_thread(task.pid, task.tid, name)
        })
    }

    pub fn track(&mut self, task: Task) -> u32 {
        if let Some(track) = self.tracks.get(&task) {
            return *track;
        }
        let track = rows::add_thread_track(self.thread(task));
        self.tracks.insert(task, track);
        track
    }

    pub fn process_track(&mut self, pid: i32, name: &[u8], kind: TrackKind) -> u32 {
        self.process_tracks.entry((pid, kind)).or_default().get(name, || {
            let name = String::from_utf8_lossy(name);
            match pid {
                0.. => rows::add_process_track(pid, &name, kind.name(), ""),
                _ => rows::add_track(&name, kind.name(), ""),
            }
        })
    }

    /// Names the processes, and the threads that did anything.
    pub fn finish(self) {
        for task in self.threads.keys().filter(|task| task.tid >= 0) {
            if let Some(name) = self.thread_names.get(task) {
                rows::add_thread(task.pid, task.tid, name);
            }
        }
        for (pid, name) in &self.process_names {
            rows::name_process(*pid, name);
        }
    }
}

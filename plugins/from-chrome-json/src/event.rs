//! One trace event, and who it belongs to.

use foldhash::HashMap;
use serde::Deserialize;
use serde_json::{Map, Value};
use std::collections::BTreeMap;
use tracehost_sdk::rows;

/// Writers disagree on whether ids and times are numbers or strings.
#[derive(Deserialize, Default)]
#[serde(default)]
pub struct Event {
    pub ph: String,
    pub name: Value,
    pub cat: Value,
    pub ts: Value,
    pub dur: Value,
    pub pid: Value,
    pub tid: Value,
    pub id: Value,
    pub id2: Map<String, Value>,
    pub args: Value,
    /// `e` if a flow ends in the enclosing slice, and not in the next.
    pub bp: Value,
    /// The flow that passes through a slice, and whether it arrives and leaves there.
    pub bind_id: Value,
    pub flow_in: Value,
    pub flow_out: Value,
    /// A sample's stack, weight and CPU.
    pub sf: Value,
    pub weight: Value,
    pub cpu: Value,
}

pub fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

pub fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok()).filter(|number: &f64| number.is_finite())
}

/// From the format's microseconds.
pub fn nanoseconds(value: &Value) -> Option<i64> {
    match value.as_i64() {
        Some(whole) => whole.checked_mul(1000),
        None => number(value).map(|time| (time * 1000.0).round() as i64),
    }
}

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
    made_up: HashMap<String, i32>,
    pub thread_names: HashMap<Task, String>,
    pub process_names: BTreeMap<i32, String>,
    threads: BTreeMap<Task, u32>,
    tracks: HashMap<Task, u32>,
}

impl Tasks {
    fn id(&mut self, value: &Value) -> i32 {
        match number(value).filter(|id| f64::from(*id as i32) == *id) {
            Some(id) => id as i32,
            None if value.is_null() => -1,
            None => {
                let next = FIRST_MADE_UP + self.made_up.len() as i32;
                *self.made_up.entry(text(value)).or_insert(next)
            }
        }
    }

    pub fn of(&mut self, event: &Event) -> Task {
        let task = Task { pid: self.id(&event.pid), tid: self.id(&event.tid) };
        if task.pid >= FIRST_MADE_UP {
            self.process_names.entry(task.pid).or_insert_with(|| text(&event.pid));
        }
        if task.tid >= FIRST_MADE_UP {
            self.thread_names.entry(task).or_insert_with(|| text(&event.tid));
        }
        task
    }

    pub fn thread(&mut self, task: Task) -> u32 {
        // A thread with no tid is known by its name, and cannot get one later.
        let name = if task.tid < 0 { self.thread_names.get(&task).map_or("", String::as_str) } else { "" };
        *self.threads.entry(task).or_insert_with(|| rows::add_thread(task.pid, task.tid, name))
    }

    pub fn track(&mut self, task: Task) -> u32 {
        if let Some(track) = self.tracks.get(&task) {
            return *track;
        }
        let track = rows::add_thread_track(self.thread(task));
        self.tracks.insert(task, track);
        track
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

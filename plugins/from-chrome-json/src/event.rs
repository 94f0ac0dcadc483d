//! One trace event, and who it belongs to.

use foldhash::HashMap;
use serde::Deserialize;
use serde_json::{Map, Value};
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
pub fn nanoseconds(value: &Value) -> Option<u64> {
    match value.as_u64() {
        Some(whole) => whole.checked_mul(1000),
        None => number(value).filter(|time| *time >= 0.0).map(|time| (time * 1000.0).round() as u64),
    }
}

/// A pid and a tid.
pub type Task = (i32, i32);

/// Ids that are words or too large get numbers from here on.
const FIRST_MADE_UP: i32 = 1 << 30;

/// Names may come after the events that they are for, so threads are added only once all has been read.
#[derive(Default)]
pub struct Tasks {
    made_up: HashMap<String, i32>,
    pub thread_names: HashMap<Task, String>,
    pub process_names: HashMap<i32, String>,
    added: HashMap<Task, u32>,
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
        let task = (self.id(&event.pid), self.id(&event.tid));
        if task.0 >= FIRST_MADE_UP {
            self.process_names.entry(task.0).or_insert_with(|| text(&event.pid));
        }
        if task.1 >= FIRST_MADE_UP {
            self.thread_names.entry(task).or_insert_with(|| text(&event.tid));
        }
        task
    }

    pub fn thread(&mut self, task: Task) -> u32 {
        let name = self.thread_names.get(&task).map_or("", String::as_str);
        *self.added.entry(task).or_insert_with(|| rows::add_thread(task.0, task.1, name))
    }
}

//! `profile`: one source, one process and one event.

use super::{
    Answer,
    wit::profile::{Batch, Event, Frame, Module, Nodes, Source, Thread},
    with,
};
use std::{cell::Cell, collections::BTreeMap};

const EVENT: &str = "cpu-clock";
const PERIOD: u64 = 1000;
const KEYS: [&str; 6] = ["source", "comm", "pid", "thread", "cpu", "state"];

pub struct Stacks(());

pub struct Cursor {
    /// Thread, stack and count.
    rows: Cell<Vec<(u32, u32, u64)>>,
    has_times: bool,
}

impl Cursor {
    pub fn next(&self) -> Answer<Batch> {
        let rows = self.rows.take();
        Ok(Batch {
            time: (1..=rows.len() as u64).map(|count| if self.has_times { count * PERIOD } else { 0 }).collect(),
            event: vec![0; rows.len()],
            thread: rows.iter().map(|row| row.0).collect(),
            cpu: vec![crate::NONE; rows.len()],
            stack: rows.iter().map(|row| row.1).collect(),
            samples: rows.iter().map(|row| row.2).collect(),
            period: rows.iter().map(|row| row.2 * PERIOD).collect(),
        })
    }
    pub fn states(&self) -> Vec<u8> {
        Vec::new()
    }
}

impl Stacks {
    pub fn open(_detail: &str, _verbatim: bool) -> Answer<Self> {
        Ok(Self(()))
    }
    pub fn strings(&self) -> Vec<String> {
        with(|h| h.strings.clone())
    }
    pub fn frames(&self) -> Vec<Frame> {
        with(|h| h.frames.clone())
    }
    pub fn node_count(&self) -> u32 {
        with(|h| h.nodes.len() as u32)
    }
    pub fn nodes(&self, first: u32) -> Nodes {
        let (parent, frame) = with(|h| h.nodes[first as usize..].iter().take(1 << 16).copied().unzip());
        Nodes { parent, frame }
    }
    pub fn totals(&self, keys: &[String]) -> Answer<Cursor> {
        if let Some(key) = keys.iter().find(|key| !KEYS.contains(&key.as_str())) {
            return Err(format!("{key:?} is not one of the keys {}", KEYS.join(", ")));
        }
        let by_thread = keys.iter().any(|key| key == "comm" || key == "thread");
        let mut sums = BTreeMap::<(u32, u32), u64>::new();
        for (thread, stack, count) in with(|h| h.samples.clone()) {
            *sums.entry((if by_thread { thread } else { 0 }, stack)).or_default() += count;
        }
        let rows: Vec<_> = sums.into_iter().map(|((thread, stack), count)| (thread, stack, count)).collect();
        Ok(Cursor { rows: rows.into(), has_times: false })
    }
    pub fn samples(&self) -> Answer<Cursor> {
        let rows: Vec<_> = with(|h| h.samples.iter().flat_map(|row| vec![(row.0, row.1, 1); row.2 as usize]).collect());
        Ok(Cursor { rows: rows.into(), has_times: true })
    }
}

pub fn sources() -> Vec<Source> {
    vec![Source { name: "harness".into(), properties: with(|h| h.facts.clone().into_iter().collect()) }]
}
pub fn events() -> Vec<Event> {
    let samples = with(|h| h.samples.iter().map(|row| row.2).sum());
    vec![Event { name: EVENT.into(), unit: "nanoseconds".into(), samples, period: samples * PERIOD }]
}
pub fn event_roles() -> Vec<String> {
    vec!["sampled".into()]
}
pub fn threads() -> Vec<Thread> {
    let names = with(|h| h.threads.clone());
    let row = |(name, tid): (&String, i32)| Thread {
        source: 0,
        pid: 1,
        tid,
        name: name.clone(),
        process_name: names[0].clone(),
    };
    names.iter().zip(1..).map(row).collect()
}
pub fn thread_identities() -> Vec<u32> {
    (0..with(|h| h.threads.len() as u32)).collect()
}
pub fn command_lines() -> (Vec<u32>, Vec<String>) {
    (vec![crate::NONE; with(|h| h.threads.len())], Vec::new())
}
pub fn modules() -> Vec<Module> {
    vec![Module { path: "/bin/app".into(), build_id: String::new(), kind: "native".into() }]
}
pub fn time_range() -> Option<(u64, u64)> {
    let mut times = with(|h| h.timeline.times());
    if let last @ 1.. = events()[0].period {
        times.extend([PERIOD, last]);
    }
    times.iter().copied().min().zip(times.iter().copied().max())
}
pub fn symbolize(_path: &str, _addressing: &str, addresses: &[u64]) -> Vec<Option<String>> {
    vec![None; addresses.len()]
}
pub fn has_waits() -> bool {
    false
}
pub fn choose_event(name: &str) -> bool {
    name == EVENT
}
pub fn set_idle_threads_aside() -> u32 {
    0
}
pub fn leave_out(_artifact: u32) {}
pub fn lift_filters() {}

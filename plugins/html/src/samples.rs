//! The stack tree and the samples, as columns.

use crate::{columns::Column, tasks::Tasks};
use foldhash::HashMap;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use tracehost_sdk::{
    NONE, Result,
    profile::{self, Event, Stacks},
    timeline::State,
    weights::{base_name, sampled},
};

/// Samples' times are kept to a microsecond, or in a long recording to this part of it.
const TICKS: u64 = 1 << 22;
/// Of more samples than this, equal ones that are close in time are summed.
const MAX_SAMPLES: u64 = 2_000_000;
/// Into how many parts the time is cut then.
const BUCKETS: u64 = 2000;

/// Each node's distance from its parent, and then its frame. A function calls few others, so a frame is given by its
/// place among those that its parent's frame has called so far, or by a 0 and its index if it is new.
pub fn tree_columns(stacks: &Stacks) -> [Column; 2] {
    let (mut parents, mut frames) = (Column::default(), Column::default());
    let (mut places, mut counts) = (HashMap::default(), vec![0u32; stacks.frames.len() + 1]);
    for (node, (&parent, &frame)) in (0u32..).zip(stacks.parent.iter().zip(&stacks.frame)) {
        parents.push(if parent == NONE { 0 } else { node - parent });
        let caller = stacks.frame.get(parent as usize).copied().unwrap_or(stacks.frames.len() as u32);
        let key = u64::from(caller) << 32 | u64::from(frame);
        if let Some(place) = places.get(&key) {
            frames.push(*place);
            continue;
        }
        counts[caller as usize] += 1;
        places.insert(key, counts[caller as usize]);
        frames.push(0u8);
        frames.push(frame);
    }
    [parents, frames]
}

/// A distinct kind of sample.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Stack {
    node: u32,
    thread: u32,
    event: u32,
    is_wait: bool,
}

#[derive(Default)]
pub struct Samples {
    pub events: Vec<Value>,
    /// Of the stacks: node, thread, event and state. Of the samples: stack, time, count and weight.
    pub columns: [Column; 8],
    pub stack_count: usize,
    pub count: usize,
    pub tick: u64,
    /// The weight of each stack of the event that the page shows first.
    pub weights: HashMap<u32, u64>,
    /// By the page's thread.
    pub is_idle: Vec<bool>,
    pub problems: Vec<String>,
    known: HashMap<Stack, u32>,
}

/// Whether two events are one to a reader: halves of a hybrid CPU's, or two inputs' that differ only in modifiers.
fn are_one(a: &Event, b: &Event, is_comparison: bool) -> bool {
    let are_halves = a.name.split_once('/').is_some_and(|(_, rest)| Some(rest) == b.name.split_once('/').map(|b| b.1));
    a.unit == b.unit && base_name(&a.name) == base_name(&b.name) && (is_comparison || are_halves)
}

impl Samples {
    #[inline]
    fn add(&mut self, stack: Stack, time: u64, count: u64, weight: u64) {
        let [nodes, threads, events, states, ids, times, counts, weights] = &mut self.columns;
        let fresh = self.known.len() as u32 + 1;
        let id = *self.known.entry(stack).or_insert(fresh);
        if id == fresh {
            nodes.push_change(stack.node.into());
            threads.push(stack.thread);
            events.push(stack.event);
            states.push(stack.is_wait);
        }
        ids.push(if id == fresh { 0 } else { id });
        times.push_change(time / self.tick);
        counts.push(count);
        weights.push_change(weight);
        self.count += 1;
    }

    /// Lists the events that have samples, and gives the page's event for each.
    fn add_events(&mut self, events: &[Event]) -> Vec<u32> {
        let (found, roles) = (sampled(events), profile::event_roles());
        let is_comparison = profile::sources().len() == 2 && found.len() == 2;
        let mut places = vec![NONE; events.len()];
        for (position, &index) in found.iter().enumerate() {
            let event = &events[index];
            if let Some(&twin) = found[..position].iter().find(|twin| are_one(&events[**twin], event, is_comparison)) {
                places[index] = places[twin];
                let joined = &mut self.events[places[twin] as usize];
                joined["name"] = json!(base_name(&event.name));
                joined["samples"] = json!(joined["samples"].as_u64().unwrap_or(0).saturating_add(event.samples));
                continue;
            }
            places[index] = self.events.len() as u32;
            let waits = roles[index] == "derived";
            self.events.push(json!({"name": event.name, "unit": event.unit, "samples": event.samples, "waits": waits}));
        }
        places
    }

    /// Adds the samples that pass the filters now.
    fn add_selected(&mut self, stacks: &Stacks, tasks: &Tasks) -> Result {
        let (events, first) = (profile::events(), self.events.len() as u32);
        let places = self.add_events(&events);
        let is_large = events.iter().map(|event| event.samples).fold(0, u64::saturating_add) > MAX_SAMPLES;
        let width = tasks.length / BUCKETS + 1;
        let (mut bucket, mut sums) = (0, BTreeMap::<Stack, (u64, u64)>::new());
        for row in stacks.samples()? {
            let row = row?;
            let thread = tasks.of_row(row.thread).ok_or("a sample has no thread")?;
            let stack =
                Stack { node: row.stack, thread, event: places[row.event], is_wait: row.state != State::Running };
            let time = tasks.time(tasks.get(thread).source, row.time);
            let weight = if events[row.event].period == 0 { row.samples } else { row.period };
            if !is_large || stack.is_wait {
                self.add(stack, time, row.samples, weight);
                continue;
            }
            if time / width != bucket {
                self.add_sums(std::mem::take(&mut sums), bucket * width);
                bucket = time / width;
            }
            let sum = sums.entry(stack).or_default();
            *sum = (sum.0.saturating_add(row.samples), sum.1.saturating_add(weight));
        }
        self.add_sums(sums, bucket * width);
        if is_large && tasks.length > 0 {
            self.problems =
                vec![format!("there are so many samples that their times are kept only to {} µs", width / 1000 + 1)];
        }
        self.weights.clear();
        for row in stacks.totals(&[])? {
            let row = row?;
            if places[row.event] == first {
                let sum = self.weights.entry(row.stack).or_default();
                *sum = sum.saturating_add(row.period.max(row.samples));
            }
        }
        Ok(())
    }

    fn add_sums(&mut self, sums: BTreeMap<Stack, (u64, u64)>, time: u64) {
        for (stack, (count, weight)) in sums {
            self.add(stack, time, count, weight);
        }
    }

    /// Marks the threads that the host sets aside. The page has their samples, and shows them on request.
    fn mark_idle(&mut self, stacks: &Stacks, tasks: &Tasks) -> Result {
        if profile::set_idle_threads_aside() == 0 {
            return Ok(());
        }
        for stack in self.known.keys() {
            self.is_idle[stack.thread as usize] = true;
        }
        for row in stacks.totals(&["thread"])? {
            if let Some(thread) = tasks.of_row(row?.thread) {
                self.is_idle[thread as usize] = false;
            }
        }
        Ok(())
    }
}

/// The recorded events, and wall-clock time if the recording has waits.
pub fn read(stacks: &Stacks, tasks: &Tasks) -> Result<Samples> {
    let tick = (tasks.length / TICKS).max(1000);
    let mut samples = Samples { tick, is_idle: vec![false; tasks.count()], ..Samples::default() };
    samples.add_selected(stacks, tasks)?;
    if profile::has_waits() && profile::choose_event("wall") {
        samples.add_selected(stacks, tasks)?;
        samples.mark_idle(stacks, tasks)?;
    }
    samples.stack_count = samples.known.len();
    Ok(samples)
}

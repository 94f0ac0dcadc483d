//! The stack tree and the samples, as columns.

use crate::{columns::Column, tasks::Tasks};
use foldhash::HashMap;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use tracehost_sdk::{
    NONE, Result,
    timeline::State,
    view::{Event, Row, Stacks, Sum, View},
};

/// Samples' times are kept to a microsecond, or in a long recording to this part of it.
const TICKS: u64 = 1 << 22;
/// Of more samples than this, equal ones that are close in time are summed.
const MAX_SAMPLES: u64 = 2_000_000;
/// Into how many parts the time is cut then.
const BUCKETS: u64 = 2000;
/// Weights are written as whole numbers. If any has a fraction, the heaviest event is cut into up to this many parts.
const MAX_PARTS: f64 = 1e15;

/// Each node's distance from its parent, and then its frame. A function calls few others, so a frame is given by its
/// place among those that its parent's frame has called so far, or by a 0 and its index if it is new.
pub fn tree_columns(stacks: &Stacks) -> [Column; 2] {
    let mut parents = Column::default();
    let mut frames = Column::default();
    let mut places = HashMap::default();
    let mut counts = vec![0u32; stacks.frames.len() + 1];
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

/// The page's events for one of the view's. A box cannot have a negative width, so those weights are an event of their
/// own, without their signs.
#[derive(Clone, Copy)]
struct Places {
    positive: u32,
    negative: u32,
}

#[derive(Default)]
pub struct Samples {
    pub events: Vec<Value>,
    /// Of the stacks: node, thread, event and state. Of the samples: stack, time, count and weight.
    pub columns: [Column; 8],
    pub stack_count: usize,
    pub count: usize,
    pub tick: u64,
    pub scale: f64,
    /// The weight of each stack of the event that the page shows first.
    pub weights: HashMap<u32, u64>,
    pub problems: Vec<String>,
    known: HashMap<Stack, u32>,
}

/// An event that has no periods goes by its samples.
fn magnitude(row: &Row, event: &Event) -> Sum {
    Sum { samples: row.samples, period: if event.magnitude == 0.0 { row.samples as f64 } else { row.period.abs() } }
}

/// What weights are multiplied by: a power of ten.
fn scale(events: &[Event]) -> f64 {
    if !events.iter().any(|event| event.is_fractional) {
        return 1.0;
    }
    let heaviest = events.iter().map(|event| event.magnitude).fold(0.0, f64::max);
    10f64.powi((MAX_PARTS / heaviest).log10().clamp(0.0, 300.0) as i32)
}

impl Samples {
    fn scaled(&self, weight: f64) -> u64 {
        (weight * self.scale).round() as u64
    }

    #[inline]
    fn add(&mut self, stack: Stack, time: u64, sum: Sum) {
        let weight = self.scaled(sum.period);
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
        counts.push(sum.samples);
        weights.push_change(weight);
        self.count += 1;
    }

    fn add_sums(&mut self, sums: BTreeMap<Stack, Sum>, time: u64) {
        for (stack, sum) in sums {
            self.add(stack, time, sum);
        }
    }

    /// Lists an event under `name`, and gives its place or places.
    fn list_event(&mut self, name: &str, event: &Event, samples: u64) -> Places {
        let waits = event.role == "derived" && event.kind != "other";
        let describe = |name: &str| json!({"name": name, "unit": event.unit, "samples": samples, "waits": waits, "hasLength": event.has_length});
        let positive = self.events.len() as u32;
        let is_all_negative = event.is_signed() && event.period == -event.magnitude;
        if !is_all_negative {
            self.events.push(describe(name));
        }
        if event.is_signed() {
            self.events.push(describe(&format!("{name}, negative")));
        }
        Places { positive, negative: self.events.len() as u32 - 1 }
    }

    /// The events of two inputs that differ only in their modifiers are one to a reader.
    fn list_events(&mut self, events: &[Event], inputs: usize) -> Vec<Places> {
        let recorded: Vec<&Event> = events.iter().filter(|event| event.role != "derived").collect();
        let shared = match recorded[..] {
            [a, b] if inputs == 2 && a.unit == b.unit && a.family == b.family && !b.is_signed() => {
                Some(a.samples.saturating_add(b.samples))
            }
            _ => None,
        };
        let mut places = Vec::new();
        let mut first_recorded = None;
        for event in events {
            places.push(match shared {
                Some(samples) if event.role != "derived" => {
                    *first_recorded.get_or_insert_with(|| self.list_event(&event.family, event, samples))
                }
                _ => self.list_event(&event.name, event, event.samples),
            });
        }
        places
    }

    fn add_samples(&mut self, view: &View, tasks: &Tasks, events: &[Event], places: &[Places]) -> Result {
        let is_large = events.iter().map(|event| event.samples).fold(0, u64::saturating_add) > MAX_SAMPLES;
        let width = tasks.length / BUCKETS + 1;
        let mut bucket = 0;
        let mut sums = BTreeMap::<Stack, Sum>::new();
        for row in view.samples()? {
            let row = row?;
            let thread = tasks.of_row(row.thread).ok_or("a sample has no thread")?;
            let event = if row.period < 0.0 { places[row.event].negative } else { places[row.event].positive };
            let stack = Stack { node: row.stack, thread, event, is_wait: row.state != State::Running };
            let time = tasks.time(tasks.get(thread).source, row.time);
            let sum = magnitude(&row, &events[row.event]);
            if !is_large || stack.is_wait {
                self.add(stack, time, sum);
                continue;
            }
            if time / width != bucket {
                self.add_sums(std::mem::take(&mut sums), bucket * width);
                bucket = time / width;
            }
            sums.entry(stack).or_default().add(sum);
        }
        self.add_sums(sums, bucket * width);
        if is_large && tasks.length > 0 {
            let precision = width / 1000 + 1;
            self.problems.push(format!("there are so many samples that their times are kept only to {precision} µs"));
        }
        Ok(())
    }
}

pub fn read(view: &View, tasks: &Tasks) -> Result<Samples> {
    let events = view.events()?;
    let scale = scale(&events);
    let mut samples = Samples { tick: (tasks.length / TICKS).max(1000), scale, ..Samples::default() };
    let places = samples.list_events(&events, view.sources().len());
    samples.add_samples(view, tasks, &events, &places)?;
    for row in view.totals(&[])? {
        let row = row?;
        if places[row.event].positive == 0 {
            let weight = samples.scaled(magnitude(&row, &events[row.event]).period);
            let sum = samples.weights.entry(row.stack).or_default();
            *sum = sum.saturating_add(weight);
        }
    }
    samples.stack_count = samples.known.len();
    Ok(samples)
}

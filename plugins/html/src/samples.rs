//! The events and their samples.

use crate::{columns::Column, sides::Sides, tasks::Tasks, tree::Tree};
use foldhash::HashMap;
use serde_json::{Value, json};
use tracehost_scheduling::duration;
use tracehost_sdk::{
    Result,
    timeline::State,
    view::{Event, Row, View},
};

/// Of more samples than this, equal ones that are close in time are summed.
const MAX_SAMPLES: u64 = 2_000_000;
/// Into how many parts the time is cut then.
const TICKS: u64 = 2000;
/// Weights are written as whole numbers. If any has a fraction, the heaviest event is cut into up to this many parts.
const MAX_PARTS: f64 = 1e15;

const WAITS: u8 = 1;
/// It starts at its time and lasts for its weight.
const HAS_LENGTH: u8 = 2;
const IS_NEGATIVE: u8 = 4;
/// It is of the profile that a difference subtracts.
const IS_BASE: u8 = 8;

/// How finely times and weights are kept.
#[derive(Clone, Copy)]
pub struct Grid {
    /// In nanoseconds.
    pub tick: u64,
    /// What weights are multiplied by: a power of ten.
    pub scale: f64,
}

impl Grid {
    pub fn new(events: &[Event], tasks: &Tasks) -> Self {
        let count = events.iter().map(|event| event.samples).fold(0, u64::saturating_add);
        let tick = if count > MAX_SAMPLES { tasks.length() / TICKS + 1 } else { 1 };
        if !events.iter().any(|event| event.is_fractional) {
            return Self { tick, scale: 1.0 };
        }
        let heaviest = events.iter().map(|event| event.magnitude).fold(0.0, f64::max);
        Self { tick, scale: 10f64.powi((MAX_PARTS / heaviest).log10().clamp(0.0, 300.0) as i32) }
    }

    pub fn problem(self) -> Option<String> {
        let tick = duration(self.tick);
        (self.tick > 1).then(|| format!("there are so many samples that a range of them is widened to steps of {tick}"))
    }
}

/// What samples have in common that the page never tells apart.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Stack {
    node: u32,
    thread: u32,
    event: u32,
    traits: u8,
}

struct Sample {
    stack: u32,
    time: u64,
    count: u64,
    weight: u64,
}

#[derive(Default)]
pub struct Samples {
    stacks: Vec<Stack>,
    ids: HashMap<Stack, u32>,
    rows: Vec<Sample>,
    /// By stack, the position of its latest row.
    latest: Vec<Option<usize>>,
}

fn traits(row: &Row, has_length: bool, is_base: bool) -> u8 {
    let all = [
        (row.state != State::Running, WAITS),
        (has_length, HAS_LENGTH),
        (row.period < 0.0, IS_NEGATIVE),
        (is_base, IS_BASE),
    ];
    all.iter().filter(|(holds, _)| *holds).map(|(_, bit)| bit).sum()
}

impl Samples {
    pub fn read(view: &View, tasks: &Tasks, grid: Grid) -> Result<Self> {
        let events = view.events()?;
        let is_base =
            Vec::from_iter(view.label_sets().iter().map(|set| set.iter().any(|one| one.key == "pprof::base")));
        let mut samples = Self::default();
        for row in view.samples()? {
            let row = row?;
            let event = &events[row.event];
            let thread = tasks.of_row(row.thread).ok_or("a sample has no thread")?;
            let input = tasks.get(thread).source;
            let time = tasks.time(input, row.time);
            let tick_start = time - time % grid.tick;
            // No range can cut a stretch that lies within one tick.
            let has_length =
                event.has_length && tasks.has_times(input) && row.period > (tick_start + grid.tick - time) as f64;
            let traits = traits(&row, has_length, is_base.get(row.labels as usize) == Some(&true));
            // An event that has no periods goes by its samples.
            let weight = if event.magnitude == 0.0 { row.samples as f64 } else { row.period.abs() };
            let sample = Sample {
                stack: samples.id(Stack { node: row.stack, thread, event: row.event as u32, traits }),
                time: if has_length { time } else { tick_start },
                count: row.samples,
                weight: (weight * grid.scale).round() as u64,
            };
            samples.add(sample, has_length);
        }
        Ok(samples)
    }

    #[inline]
    fn id(&mut self, stack: Stack) -> u32 {
        *self.ids.entry(stack).or_insert_with(|| {
            self.stacks.push(stack);
            self.latest.push(None);
            self.stacks.len() as u32 - 1
        })
    }

    #[inline]
    fn add(&mut self, sample: Sample, has_length: bool) {
        let latest = &mut self.latest[sample.stack as usize];
        match latest.map(|position| &mut self.rows[position]) {
            Some(same) if same.time == sample.time && !has_length => {
                same.count = same.count.saturating_add(sample.count);
                same.weight = same.weight.saturating_add(sample.weight);
            }
            _ => {
                *latest = Some(self.rows.len());
                self.rows.push(sample);
            }
        }
    }

    /// The innermost node of each stack.
    pub fn nodes(&self) -> impl Iterator<Item = u32> {
        self.stacks.iter().map(|stack| stack.node)
    }

    /// By node, its weight in the event that the page shows first.
    pub fn main_weights(&self) -> HashMap<u32, u64> {
        let mut weights: HashMap<u32, u64> = HashMap::default();
        for sample in &self.rows {
            let stack = self.stacks[sample.stack as usize];
            if stack.event == 0 {
                let sum = weights.entry(stack.node).or_default();
                *sum = sum.saturating_add(sample.weight);
            }
        }
        weights
    }

    /// The numbers of stacks and of samples, and then one field of each at a time. Stacks are in the tree's order, and
    /// samples in that of their stacks, so that the page weighs a range in one pass from front to back.
    pub fn column(mut self, tree: &Tree) -> Column {
        let placed = |(stack, id): (&Stack, u32)| (Stack { node: tree.position(stack.node), ..*stack }, id);
        let mut sorted = Vec::from_iter(self.stacks.iter().zip(0..).map(placed));
        sorted.sort_unstable();
        let mut ranks = vec![0u32; sorted.len()];
        for (rank, (_, id)) in (0..).zip(&sorted) {
            ranks[*id as usize] = rank;
        }
        for sample in &mut self.rows {
            sample.stack = ranks[sample.stack as usize];
        }
        self.rows.sort_unstable_by_key(|sample| (sample.stack, sample.time));
        let stacks = || sorted.iter().map(|(stack, _)| stack);
        let by_stack = || self.rows.chunk_by(|one, next| one.stack == next.stack);
        let mut column = Column::default();
        column.push(sorted.len() as u64);
        column.push(self.rows.len() as u64);
        column.extend_changes(stacks().map(|stack| stack.node.into()));
        column.extend(stacks().map(|stack| stack.thread.into()));
        column.extend(stacks().map(|stack| stack.event.into()));
        column.extend(stacks().map(|stack| stack.traits.into()));
        column.extend(by_stack().map(|samples| samples.len() as u64));
        column.extend(self.rows.iter().map(|sample| sample.time));
        column.extend_runs(self.rows.iter().map(|sample| sample.count));
        column.extend_runs(self.rows.iter().map(|sample| sample.weight));
        column
    }
}

pub fn events_json(events: &[Event], sides: &Sides) -> Value {
    let describe = |(index, event): (usize, &Event)| {
        json!({
            "name": event.name,
            "unit": if event.magnitude == 0.0 { "count" } else { &event.unit },
            "samples": event.samples,
            "isDerived": event.role == "derived",
            "hasWaits": event.role == "derived" && event.kind != "other",
            "isExact": event.is_exact,
            "holdsAmounts": event.holds_amounts(),
            "isSigned": event.is_signed(),
            "sides": sides.having(index),
        })
    };
    events.iter().enumerate().map(describe).collect()
}

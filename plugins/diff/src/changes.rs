//! How the whole, and each function, changed.

use crate::{
    inputs::Inputs,
    noise::{Cost, Subject, noise, share_changed},
};
use foldhash::HashMap;
use tracehost_sdk::{
    profile::{Row, Stacks},
    text::percent,
};

/// What one input has of a function, or in all.
#[derive(Clone, Default)]
pub struct Sum {
    pub samples: u64,
    pub period: u64,
    /// The period in each run. Empty until there is any.
    runs: Vec<u64>,
}

impl Sum {
    fn add(&mut self, runs: usize, run: Option<usize>, row: &Row) {
        self.samples = self.samples.saturating_add(row.samples);
        self.period = self.period.saturating_add(row.period);
        if let Some(run) = run {
            self.runs.resize(runs, 0);
            self.runs[run] = self.runs[run].saturating_add(row.period);
        }
    }
}

/// Each pair is before and after.
pub struct Change {
    pub function: String,
    pub sums: [Sum; 2],
    pub shares: [f64; 2],
    pub share_is_significant: bool,
    pub costs: [Cost; 2],
    /// A difference in cost up to this is noise.
    pub noise: f64,
}

impl Change {
    fn new(function: String, sums: [Sum; 2], totals: &[Sum; 2], subject: Subject) -> Self {
        let costs = sums
            .each_ref()
            .map(|sum| Cost::of(if sum.runs.is_empty() { &[0] } else { &sum.runs }, sum.samples, subject));
        let samples = |sums: &[Sum; 2]| sums.each_ref().map(|sum| sum.samples);
        Self {
            function,
            shares: [0, 1].map(|side| percent(sums[side].period, totals[side].period)),
            share_is_significant: share_changed(samples(&sums), samples(totals)),
            noise: noise(costs, subject),
            costs,
            sums,
        }
    }

    /// By how many points its share grew.
    pub fn points(&self) -> f64 {
        self.shares[1] - self.shares[0]
    }

    /// By how much its cost in a run grew.
    pub fn growth(&self) -> f64 {
        self.costs[1].mean - self.costs[0].mean
    }

    /// The same in percent. None if it had no cost before.
    pub fn growth_percent(&self) -> Option<f64> {
        (self.costs[0].mean > 0.0).then(|| 100.0 * self.growth() / self.costs[0].mean)
    }

    pub fn cost_is_significant(&self) -> bool {
        self.growth().abs() > self.noise
    }

    /// Whether its cost grew by more than `limit` percent, and beyond noise.
    pub fn is_slower(&self, limit: f64) -> bool {
        self.growth() > self.noise && self.growth_percent().is_none_or(|growth| growth > limit)
    }
}

/// A name without the lines and columns of its lambdas, which an edit elsewhere in the file would move.
fn without_lines(name: &str) -> String {
    let mut parts = name.split("{lambda at ");
    let mut key = parts.next().unwrap_or_default().to_string();
    for part in parts {
        let (place, rest) = part.split_once('}').unwrap_or((part, ""));
        key += &format!("{{lambda at {}}}{rest}", place.split(':').next().unwrap_or_default());
    }
    key
}

/// The change of the whole, and those of the functions in no order.
pub fn changes(stacks: &Stacks, inputs: &Inputs, by_total: bool) -> (Change, Vec<Change>) {
    // Code without symbols goes by its module's name, which each input has a frame of its own for.
    let mut functions: HashMap<String, usize> = HashMap::default();
    let frames = stacks.frames.iter().enumerate();
    let of_frame: Vec<usize> =
        frames.map(|(index, frame)| *functions.entry(without_lines(&stacks.label(frame))).or_insert(index)).collect();
    let mut totals = <[Sum; 2]>::default();
    let (mut sums, mut last_row) = (vec![totals.clone(); of_frame.len()], vec![None; of_frame.len()]);
    for (index, side) in inputs.sides.iter().enumerate() {
        for (number, (run, row)) in side.rows.iter().enumerate() {
            totals[index].add(side.runs, *run, row);
            for frame in stacks.frames_of(row.stack).take(if by_total { usize::MAX } else { 1 }) {
                // Recursion counts once.
                if last_row[of_frame[frame]].replace((index, number)) != Some((index, number)) {
                    sums[of_frame[frame]][index].add(side.runs, *run, row);
                }
            }
        }
    }
    let hit = functions.into_iter().filter(|(_, index)| last_row[*index].is_some());
    let changes =
        hit.map(|(name, index)| Change::new(name, std::mem::take(&mut sums[index]), &totals, Subject::Function));
    (Change::new(String::new(), totals.clone(), &totals, Subject::Whole), changes.collect())
}

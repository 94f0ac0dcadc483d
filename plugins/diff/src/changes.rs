//! How the whole, and each function, changed.

use crate::{
    inputs::{Inputs, Total},
    noise::{Cost, Subject, noise, share_changed},
};
use foldhash::HashMap;
use tracehost_metrics::function_key;
use tracehost_sdk::view::Stacks;

/// What of a function is compared.
#[derive(Clone, Copy, serde::Deserialize)]
pub enum Measure {
    #[serde(rename = "self")]
    Own,
    /// With all that it called.
    #[serde(rename = "total")]
    Total,
}

/// What one input has of a function, or in all.
#[derive(Clone, Default)]
pub struct Sum {
    pub samples: u64,
    pub period: f64,
    /// The same without signs, of which shares are taken.
    pub magnitude: f64,
    /// The period in each run. Empty until there is any.
    runs: Vec<f64>,
}

impl Sum {
    fn add(&mut self, runs: usize, Total { row, run }: &Total) {
        self.samples = self.samples.saturating_add(row.samples);
        self.period += row.period;
        self.magnitude += row.period.abs();
        if let Some(run) = run {
            self.runs.resize(runs, 0.0);
            self.runs[*run] += row.period;
        }
    }

    /// A period as a percentage of this.
    pub fn percent(&self, period: f64) -> f64 {
        if self.magnitude == 0.0 { 0.0 } else { 100.0 * period / self.magnitude }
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
    fn new(function: String, sums: [Sum; 2], totals: &[Sum; 2], subject: Subject, inputs: &Inputs) -> Self {
        let is_exact = inputs.are_exact();
        let costs = sums.each_ref().map(|sum| {
            let runs = if sum.runs.is_empty() { &[0.0] } else { &sum.runs[..] };
            Cost::of(runs, (!is_exact).then_some(sum.samples), subject)
        });
        let shares = [0, 1].map(|side| totals[side].percent(sums[side].period));
        let samples = |sums: &[Sum; 2]| sums.each_ref().map(|sum| sum.samples);
        let changes_sign = shares[0] * shares[1] < 0.0;
        let share_is_significant = if is_exact {
            shares[0] != shares[1]
        } else {
            changes_sign || share_changed(samples(&sums), samples(totals))
        };
        Self { function, shares, share_is_significant, noise: noise(costs, subject), costs, sums }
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
        (self.costs[0].mean != 0.0).then(|| 100.0 * self.growth() / self.costs[0].mean.abs())
    }

    pub fn cost_is_significant(&self) -> bool {
        self.growth().abs() > self.noise
    }

    /// Whether its cost grew by more than `limit` percent, and beyond noise.
    pub fn is_slower(&self, limit: f64) -> bool {
        self.growth() > self.noise && self.growth_percent().is_none_or(|growth| growth > limit)
    }
}

/// The change of the whole, and those of the functions in no order.
pub fn changes(stacks: &Stacks, inputs: &Inputs, measure: Measure) -> (Change, Vec<Change>) {
    // Code without symbols goes by its module's name, which each input has a frame of its own for.
    let mut functions: HashMap<String, usize> = HashMap::default();
    let frames = stacks.frames.iter().enumerate();
    let of_frame: Vec<usize> =
        frames.map(|(index, frame)| *functions.entry(function_key(&stacks.label(frame))).or_insert(index)).collect();
    let mut totals = <[Sum; 2]>::default();
    let mut sums = vec![totals.clone(); of_frame.len()];
    let mut last_row = vec![None; of_frame.len()];
    let depth = match measure {
        Measure::Own => 1,
        Measure::Total => usize::MAX,
    };
    for (index, side) in inputs.sides.iter().enumerate() {
        for (number, total) in side.totals.iter().enumerate() {
            totals[index].add(side.runs, total);
            for frame in stacks.frames_of(total.row.stack).take(depth) {
                // Recursion counts once.
                if last_row[of_frame[frame]].replace((index, number)) != Some((index, number)) {
                    sums[of_frame[frame]][index].add(side.runs, total);
                }
            }
        }
    }
    let hit = functions.into_iter().filter(|(_, index)| last_row[*index].is_some());
    let changes = hit
        .map(|(name, index)| Change::new(name, std::mem::take(&mut sums[index]), &totals, Subject::Function, inputs));
    (Change::new(String::new(), totals.clone(), &totals, Subject::Whole, inputs), changes.collect())
}

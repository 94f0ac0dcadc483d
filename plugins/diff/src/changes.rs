//! How the whole, and each function, changed.

use crate::inputs::{Inputs, Side, Total};
use foldhash::HashMap;
use std::ops::Deref;
use tracehost_metrics::function_key;
use tracehost_sdk::view::Stacks;
use tracehost_statistics::{Difference, Subject, Sum};

/// What of a function is compared.
#[derive(Clone, Copy, serde::Deserialize)]
pub enum Measure {
    #[serde(rename = "self")]
    Own,
    /// With all that it called.
    #[serde(rename = "total")]
    Total,
}

fn add(sum: &mut Sum, side: &Side, Total { row, run }: &Total) {
    if side.event.variance > 0.0 {
        *sum.variance.get_or_insert(0.0) += row.variance;
    }
    sum.samples = sum.samples.saturating_add(row.samples);
    sum.period += row.period;
    sum.magnitude += row.period.abs();
    if let Some(run) = run {
        sum.runs.resize(side.runs, 0.0);
        sum.runs[*run] += row.period;
    }
}

pub struct Change {
    pub function: String,
    /// Before and after.
    pub sums: [Sum; 2],
    difference: Difference,
}

impl Change {
    fn new(function: String, sums: [Sum; 2], totals: &[Sum; 2], subject: Subject, inputs: &Inputs) -> Self {
        Self { function, difference: Difference::new(&sums, totals, subject, inputs.are_exact()), sums }
    }
}

impl Deref for Change {
    type Target = Difference;

    fn deref(&self) -> &Difference {
        &self.difference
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
            add(&mut totals[index], side, total);
            for frame in stacks.frames_of(total.row.stack).take(depth) {
                // Recursion counts once.
                if last_row[of_frame[frame]].replace((index, number)) != Some((index, number)) {
                    add(&mut sums[of_frame[frame]][index], side, total);
                }
            }
        }
    }
    let hit = functions.into_iter().filter(|(_, index)| last_row[*index].is_some());
    let changes = hit
        .map(|(name, index)| Change::new(name, std::mem::take(&mut sums[index]), &totals, Subject::Function, inputs));
    (Change::new(String::new(), totals.clone(), &totals, Subject::Whole, inputs), changes.collect())
}

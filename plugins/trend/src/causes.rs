//! The functions behind a step: those whose cost differs between the inputs just before it and those just after.

use crate::courses::{self, Course, Input};
use foldhash::{HashMap, HashSet};
use tracehost_metrics::function_key;
use tracehost_sdk::Result;

/// How many inputs on each side of a step are compared.
const MAX_INPUTS: usize = 12;
const MAX_FUNCTIONS: usize = 5;
/// A function is named if it changed by this many standard errors, and by this part of the largest change.
const LEAST_ERRORS: f64 = 3.0;
const LEAST_PART: f64 = 0.1;

/// Which frames of a stack its cost counts for.
#[derive(Clone, Copy, serde::Deserialize)]
pub enum Depth {
    #[serde(rename = "self")]
    Own,
    #[serde(rename = "total")]
    Total,
}

/// A function's costs in the inputs of one side.
#[derive(Default, Clone, Copy)]
struct Sums {
    cost: f64,
    squares: f64,
}

pub struct Cause {
    pub function: String,
    /// Its cost in a run, before and after.
    pub costs: [f64; 2],
}

pub struct Causes {
    /// The first input after the step.
    pub input: usize,
    /// Whether the first of the metrics that stepped there grew.
    is_growth: bool,
    /// The inputs before it and after it that are compared.
    sides: [Vec<usize>; 2],
    /// The name and the unit of the event of the first of those. Inputs that have another are passed over.
    pub event: Option<(String, String)>,
    counts: [usize; 2],
    sums: HashMap<String, [Sums; 2]>,
}

impl Causes {
    /// One for each input at which any metric stepped.
    pub fn of_steps(courses: &[Course], inputs: &[Input]) -> Vec<Self> {
        let mut steps = Vec::from_iter(courses.iter().flat_map(|course| &course.steps));
        steps.sort_by_key(|step| step.input);
        steps.dedup_by_key(|step| step.input);
        let is_usable = |input: &usize| inputs[*input].has_stacks && inputs[*input].fault.is_none();
        let mut all = Vec::new();
        for (index, step) in steps.iter().enumerate() {
            let start = index.checked_sub(1).map_or(0, |previous| steps[previous].input);
            let end = steps.get(index + 1).map_or(inputs.len(), |next| next.input);
            let before = (start..step.input).rev().filter(is_usable).take(MAX_INPUTS).collect();
            let after = (step.input..end).filter(is_usable).take(MAX_INPUTS).collect();
            let is_growth = step.levels.after > step.levels.before;
            all.push(Self {
                input: step.input,
                is_growth,
                sides: [before, after],
                event: None,
                counts: [0; 2],
                sums: HashMap::default(),
            });
        }
        all
    }

    pub fn wants(&self, input: usize) -> bool {
        self.sides.iter().any(|side| side.contains(&input))
    }

    /// Those that moved with the step, the furthest first.
    pub fn largest(&self) -> Vec<Cause> {
        if self.counts.contains(&0) {
            return Vec::new();
        }
        let counts = self.counts.map(|count| count as f64);
        let sign = if self.is_growth { 1.0 } else { -1.0 };
        let mut causes = Vec::new();
        for (function, sums) in &self.sums {
            let costs = [0, 1].map(|side| sums[side].cost / counts[side]);
            let variance = |side: usize| {
                (sums[side].squares / counts[side] - costs[side].powi(2)).max(0.0) / (counts[side] - 1.0).max(1.0)
            };
            if sign * (costs[1] - costs[0]) > LEAST_ERRORS * (variance(0) + variance(1)).sqrt() {
                causes.push(Cause { function: function.clone(), costs });
            }
        }
        let size = |cause: &Cause| (cause.costs[1] - cause.costs[0]).abs();
        causes.sort_by(|one, other| size(other).total_cmp(&size(one)).then_with(|| one.function.cmp(&other.function)));
        let largest = causes.first().map_or(0.0, size);
        causes.into_iter().take(MAX_FUNCTIONS).filter(|cause| size(cause) >= LEAST_PART * largest).collect()
    }
}

/// Adds the current input's functions to each step that wants them.
pub fn read(steps: &mut [Causes], input: usize, depth: Depth) -> Result {
    let (view, _) = courses::open()?;
    let Some(event) = view.events()?.into_iter().next() else { return Ok(()) };
    let stacks = view.stacks()?;
    let names = Vec::from_iter(stacks.frames.iter().map(|frame| function_key(&stacks.label(frame))));
    let frames = if matches!(depth, Depth::Own) { 1 } else { usize::MAX };
    let mut costs = HashMap::<&str, f64>::default();
    for row in view.totals(&[])? {
        let row = row?;
        if row.event != 0 {
            continue;
        }
        // Recursion counts once.
        let functions: HashSet<&str> = stacks.frames_of(row.stack).take(frames).map(|frame| &*names[frame]).collect();
        for function in functions {
            *costs.entry(function).or_default() += row.cost;
        }
    }
    let event = (event.family, event.unit);
    for step in steps.iter_mut().filter(|step| step.wants(input)) {
        if *step.event.get_or_insert_with(|| event.clone()) != event {
            continue;
        }
        let side = usize::from(input >= step.input);
        step.counts[side] += 1;
        for (function, cost) in &costs {
            let sums = &mut step.sums.entry(function.to_string()).or_default()[side];
            sums.cost += cost;
            sums.squares += cost * cost;
        }
    }
    Ok(())
}

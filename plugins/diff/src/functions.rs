//! Where the cost changed: the samples of both sides by function, and the gates on single functions.

use crate::{
    Options,
    changes::{self, Change},
    inputs::Inputs,
};
use tracehost_sdk::view::Stacks;
use tracehost_statistics::Difference;

/// `--function-slower` passes over a function whose growth is less than this part of a run.
const LEAST_GROWTH: f64 = 0.01;
/// How many functions the failure of `--fail-slower` names.
const MAX_FUNCTIONS_NAMED: usize = 5;

pub struct Functions<'a> {
    pub options: &'a Options,
    pub inputs: Inputs,
    pub stacks: Stacks,
    pub whole: Change,
    /// The largest first.
    pub changes: Vec<Change>,
}

impl<'a> Functions<'a> {
    pub fn new(options: &'a Options, inputs: Inputs, stacks: Stacks) -> Self {
        let (whole, changes) = changes::changes(&stacks, &inputs, options.by);
        let mut functions = Self { options, inputs, stacks, whole, changes };
        let size = if functions.leads_with_costs() { Difference::growth } else { Difference::points };
        functions
            .changes
            .sort_by(|a, b| size(b).abs().total_cmp(&size(a).abs()).then_with(|| a.function.cmp(&b.function)));
        functions
    }

    /// Whether costs matter more than shares do.
    pub fn leads_with_costs(&self) -> bool {
        self.inputs.has_costs && (self.options.judges_costs() || self.inputs.sides.iter().all(|side| side.runs > 1))
    }

    pub fn share_regressed(&self, change: &Change) -> bool {
        change.share_is_significant && self.options.fail_above.is_some_and(|limit| change.points() > limit)
    }

    pub fn is_slower(&self, change: &Change) -> bool {
        let matters = self.inputs.has_costs && change.growth() >= LEAST_GROWTH * self.whole.costs[0].mean;
        matters && self.options.function_slower.is_some_and(|limit| change.is_slower(limit))
    }

    /// Whether it is a cause of a slower run. Growth that is spread thinly may be noise in each function alone.
    fn explains_growth(&self, change: &Change) -> bool {
        let is_large = self.whole.cost_is_significant() && change.growth() >= self.whole.growth().abs() / 10.0;
        self.inputs.has_costs && change.growth() > 0.0 && (is_large || change.cost_is_significant())
    }

    /// Those that fail a gate, and if a run is slower, those that made it so.
    pub fn failures(&self, is_run_slower: bool) -> Vec<String> {
        let slower = self.changes.iter().filter(|change| self.is_slower(change));
        let causes = self.changes.iter().filter(|change| is_run_slower && self.explains_growth(change));
        let others = causes.take(MAX_FUNCTIONS_NAMED).filter(|change| !self.is_slower(change));
        let mut failures = Vec::new();
        for change in slower.chain(others) {
            failures.push(format!("{} {}", change.function, self.describe_growth(change)));
        }
        for change in self.changes.iter().filter(|change| self.share_regressed(change)) {
            let [before, after] = change.shares;
            failures.push(format!("{} grew from {before:.2}% to {after:.2}%", change.function));
        }
        failures
    }
}

//! `diff`: how the cost of a run, and each function's cost and share, changed from one input to another.

mod changes;
mod inputs;
mod noise;
mod show;

use changes::{Change, Measure};
use inputs::Inputs;
use tracehost_sdk::{
    Exporter, Result, context, output,
    view::{Events, Request, View},
};

struct Diff;
tracehost_sdk::plugin!(Diff: exporter);

/// `--function-slower` passes over a function whose growth is less than this part of a run.
const LEAST_GROWTH: f64 = 0.01;
/// How many functions the failure of `--fail-slower` names.
const MAX_FUNCTIONS_NAMED: usize = 5;

#[derive(serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Options {
    format: String,
    by: Measure,
    fail_above: Option<f64>,
    fail_slower: Option<f64>,
    function_slower: Option<f64>,
    full_names: bool,
    limit: u64,
}

struct Comparison {
    options: Options,
    view: View,
    inputs: Inputs,
    whole: Change,
    /// The largest first.
    changes: Vec<Change>,
}

impl Comparison {
    fn judges_costs(&self) -> bool {
        self.options.fail_slower.is_some() || self.options.function_slower.is_some()
    }

    /// The least of the gates' limits. None: there is no gate.
    fn strictest_limit(&self) -> Option<f64> {
        let Options { fail_above, fail_slower, function_slower, .. } = self.options;
        [fail_above, fail_slower, function_slower].into_iter().flatten().reduce(f64::min)
    }

    /// Whether costs matter more than shares do.
    fn leads_with_costs(&self) -> bool {
        self.inputs.has_costs && (self.judges_costs() || self.inputs.sides.iter().all(|side| side.runs > 1))
    }

    fn share_regressed(&self, change: &Change) -> bool {
        change.share_is_significant && self.options.fail_above.is_some_and(|limit| change.points() > limit)
    }

    fn run_is_slower(&self) -> bool {
        self.inputs.has_costs && self.options.fail_slower.is_some_and(|limit| self.whole.is_slower(limit))
    }

    fn function_is_slower(&self, change: &Change) -> bool {
        let matters = self.inputs.has_costs && change.growth() >= LEAST_GROWTH * self.whole.costs[0].mean;
        matters && self.options.function_slower.is_some_and(|limit| change.is_slower(limit))
    }

    /// Why the gates fail. Empty if they pass.
    fn failures(&self) -> Vec<String> {
        let mut failures = Vec::new();
        if let Some(limit) = self.strictest_limit() {
            failures.extend(self.view.gate_faults(limit));
        }
        if self.judges_costs() {
            failures.extend(self.inputs.sides.iter().filter_map(inputs::Side::fault));
            if !self.inputs.has_costs {
                failures.push("the inputs have different events, so their costs cannot be compared".into());
            }
        }
        if self.run_is_slower() {
            failures.push(format!("a run {}", self.describe_growth(&self.whole)));
        }
        // Growth that is spread thinly may be noise in each function alone.
        let explains = |change: &&Change| {
            let is_large = change.growth() >= self.whole.growth() / 10.0;
            self.run_is_slower() && change.growth() > 0.0 && (is_large || change.cost_is_significant())
        };
        let slower = self.changes.iter().filter(|change| self.function_is_slower(change));
        let others = self
            .changes
            .iter()
            .filter(explains)
            .take(MAX_FUNCTIONS_NAMED)
            .filter(|change| !self.function_is_slower(change));
        failures
            .extend(slower.chain(others).map(|change| format!("{} {}", change.function, self.describe_growth(change))));
        for change in self.changes.iter().filter(|change| self.share_regressed(change)) {
            failures
                .push(format!("{} grew from {:.2}% to {:.2}%", change.function, change.shares[0], change.shares[1]));
        }
        failures
    }
}

impl Exporter for Diff {
    type Options = Options;

    fn export(options: Options) -> Result {
        let view = Request::recorded().events(Events::Joined).open()?;
        let inputs = Inputs::read(&view)?;
        let stacks = view.stacks()?;
        let (whole, changes) = changes::changes(&stacks, &inputs, options.by);
        let mut comparison = Comparison { options, view, inputs, whole, changes };
        let size = if comparison.leads_with_costs() { Change::growth } else { Change::points };
        comparison
            .changes
            .sort_by(|a, b| size(b).abs().total_cmp(&size(a).abs()).then_with(|| a.function.cmp(&b.function)));
        if comparison.judges_costs() && comparison.inputs.sides.iter().any(|side| side.runs < 3) {
            let remedy = if comparison.inputs.are_commands() { "; record with --repeat 10" } else { "" };
            context::warn(&format!("an input has under three runs, so the machine's noise is hardly known{remedy}"));
        }
        match comparison.options.format.as_str() {
            "svg" => comparison.write_svg(&stacks)?,
            "json" => output::write(format!("{}\n", comparison.json()?).as_bytes())?,
            "markdown" => output::write(comparison.markdown().as_bytes())?,
            _ => output::write(comparison.table().as_bytes())?,
        }
        output::commit()?;
        let failures = comparison.failures();
        if failures.is_empty() { Ok(()) } else { Err(failures.join("; ").into()) }
    }
}

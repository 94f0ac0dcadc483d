//! `diff`: whether a run got slower from one side to the other, and in which functions.
//!
//! The sides are two inputs, or the baseline and the command of one.

mod changes;
mod comparison;
mod functions;
mod gate;
mod inputs;
mod show;

use changes::Measure;
use comparison::Comparison;
use tracehost_metrics::{Metric, Side};
use tracehost_sdk::{Error, Exporter, Judge, Result, context, runs::CommandRun, view::Source};

struct Diff;
tracehost_sdk::plugin!(Diff: exporter, judge);

#[derive(serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Options {
    format: String,
    by: Measure,
    fail_above: Option<f64>,
    fail_slower: Option<f64>,
    function_slower: Option<f64>,
    metric: Vec<String>,
    full_names: bool,
    limit: u64,
}

impl Options {
    fn judges_costs(&self) -> bool {
        self.fail_slower.is_some() || self.function_slower.is_some()
    }

    fn has_gate(&self) -> bool {
        self.judges_costs() || self.fail_above.is_some()
    }

    fn chosen_metrics(&self) -> Vec<Metric> {
        self.metric.iter().flat_map(|list| Metric::parse_list(list)).collect()
    }
}

/// Whether the user chose what to see of the samples.
fn is_filtered() -> bool {
    context::setting("filtered").is_some()
}

impl Exporter for Diff {
    type Options = Options;

    fn export(options: Options) -> Result {
        let comparison = Comparison::read(&options)?;
        comparison.advise();
        // A verdict stands even if nobody reads the output.
        let written = comparison.write();
        let failures = comparison.failures();
        let doubts = comparison.doubts();
        if !failures.is_empty() {
            Err(failures.join("; ").into())
        } else if !doubts.is_empty() {
            Err(Error::Inconclusive(format!("inconclusive: {}", doubts.join("; "))))
        } else {
            written
        }
    }
}

impl Judge for Diff {
    fn is_settled(options: Options, runs: Vec<CommandRun>) -> Result<bool> {
        let pairs = runs.len() / 2;
        if !gate::is_look(pairs) {
            return Ok(false);
        }
        let source = || Source { name: String::new(), properties: Vec::new() };
        let sides = [true, false].map(|is_baseline| Side::new(0, source(), &runs, is_baseline));
        let chosen = options.chosen_metrics();
        let may_go_by_samples = chosen.is_empty() && is_filtered();
        let wanted = if chosen.is_empty() { vec![Metric::Wall, Metric::Cpu] } else { chosen };
        let measured = |metric| comparison::compare_measured(metric, &sides, gate::SEQUENTIAL);
        let mut compared = Vec::from_iter(wanted.iter().filter_map(measured));
        for one in &mut compared {
            comparison::set_limit(one, &options, &sides[0]);
        }
        Ok(gate::is_settled(&compared, may_go_by_samples || compared.len() < wanted.len(), pairs))
    }
}

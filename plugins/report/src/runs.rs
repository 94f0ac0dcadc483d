//! What was measured of the command's runs, and what collectors counted.

use serde_json::{Value, json};
use tracehost_sdk::{
    runs::{CommandRun, Measure},
    text::{Number, rough_amount, table},
    view::View,
};

type Field = fn(&CommandRun) -> Option<u64>;

/// Each with its name and unit.
const FIELDS: [(&str, &str, Field); 4] = [
    ("wall time", "nanoseconds", |run| run.wall),
    ("user time", "nanoseconds", |run| run.user),
    ("system time", "nanoseconds", |run| run.system),
    ("max RSS", "bytes", |run| run.max_rss),
];

/// One measure in each run that has it.
struct Line {
    name: String,
    unit: String,
    values: Vec<f64>,
    /// The least of any.
    coverage: f64,
}

impl Line {
    fn mean(&self) -> f64 {
        self.values.iter().sum::<f64>() / self.values.len() as f64
    }

    fn row(&self, is_single: bool) -> Vec<String> {
        let mean = self.mean();
        let squares: f64 = self.values.iter().map(|value| (value - mean).powi(2)).sum();
        let deviation = (squares / (self.values.len().max(2) - 1) as f64).sqrt();
        let least = self.values.iter().copied().fold(f64::INFINITY, f64::min);
        let most = self.values.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let numbers = if is_single { &[mean][..] } else { &[mean, deviation, least, most] };
        let note = if self.coverage < 1.0 {
            format!("scaled from {:.0}% of the time", 100.0 * self.coverage)
        } else {
            String::new()
        };
        numbers.iter().map(|number| rough_amount(*number, &self.unit)).chain([self.name.clone(), note]).collect()
    }
}

fn lines_of<'a>(measures: impl Iterator<Item = &'a Measure>) -> Vec<Line> {
    let mut lines = Vec::<Line>::new();
    for Measure { name, unit, value, coverage } in measures {
        let index = lines.iter().position(|line| line.name == *name).unwrap_or_else(|| {
            lines.push(Line { name: name.clone(), unit: unit.clone(), values: Vec::new(), coverage: 1.0 });
            lines.len() - 1
        });
        lines[index].values.push(*value);
        lines[index].coverage = lines[index].coverage.min(*coverage);
    }
    lines
}

fn section(title: &str, lines: &[Line]) -> String {
    let is_single = lines.iter().all(|line| line.values.len() == 1);
    let heading = (!is_single).then(|| ["mean", "stddev", "min", "max"].map(String::from).into());
    let rows = Vec::from_iter(heading.into_iter().chain(lines.iter().map(|line| line.row(is_single))));
    if lines.is_empty() { String::new() } else { format!("\n{title}\n{}", table(&rows, if is_single { 1 } else { 4 })) }
}

fn section_of_runs(whose: &str, runs: &[CommandRun]) -> String {
    let line = |(name, unit, field): (&str, &str, Field)| {
        let values = Vec::from_iter(runs.iter().filter_map(field).map(|value| value as f64));
        (!values.is_empty()).then(|| Line { name: name.into(), unit: unit.into(), values, coverage: 1.0 })
    };
    let mut lines = Vec::from_iter(FIELDS.into_iter().filter_map(line));
    lines.extend(lines_of(runs.iter().flat_map(|run| &run.measures)));
    let count = if runs.len() == 1 { "1 run".into() } else { format!("{} runs", runs.len()) };
    let status = runs.iter().filter_map(|run| run.exit_status).find(|status| *status != 0).unwrap_or(0);
    section(&format!("{count}{whose}, exit status {status}"), &lines)
}

fn measure_json(name: &str, unit: &str, value: f64, coverage: f64) -> Value {
    json!({"name": name, "unit": unit, "value": Number(value), "scaled": coverage < 1.0, "coverage": coverage})
}

fn run_json(run: &CommandRun) -> Value {
    let mut object = json!({
        "wall_ns": run.wall, "user_ns": run.user, "system_ns": run.system, "max_rss_bytes": run.max_rss,
        "exit_status": run.exit_status,
    });
    if !run.measures.is_empty() {
        let describe = |one: &Measure| measure_json(&one.name, &one.unit, one.value, one.coverage);
        object["counters"] = run.measures.iter().map(describe).collect();
    }
    object
}

/// Those of all inputs.
pub struct Runs {
    /// Those of the side that is shown.
    shown: Vec<CommandRun>,
    /// Those of a baseline, unless that is the one.
    baseline: Vec<CommandRun>,
    /// What was counted of recordings as a whole.
    totals: Vec<Measure>,
}

impl Runs {
    pub fn read(view: &View) -> Self {
        let inputs = 0..view.sources().len();
        let measured = inputs.clone().flat_map(|input| view.command_runs(input)).filter(|run| run.wall.is_some());
        let shows_baseline = view.shows_baseline();
        let (shown, mut baseline): (Vec<_>, Vec<_>) = measured.partition(|run| run.is_baseline == shows_baseline);
        baseline.retain(|run| run.is_baseline);
        Self { shown, baseline, totals: inputs.flat_map(|input| view.measures(input)).collect() }
    }

    pub fn is_empty(&self) -> bool {
        self.shown.is_empty()
    }

    pub fn has_counters(&self) -> bool {
        !self.totals.is_empty() || self.shown.iter().any(|run| !run.measures.is_empty())
    }

    /// The sum of a field, if there are runs and each has it.
    pub fn total(&self, field: Field) -> Option<u64> {
        if self.is_empty() {
            return None;
        }
        self.shown.iter().try_fold(0, |sum: u64, run| Some(sum.saturating_add(field(run)?)))
    }

    pub fn text(&self) -> String {
        section_of_runs("", &self.shown)
            + &section_of_runs(" of the baseline", &self.baseline)
            + &section("The whole recording", &lines_of(self.totals.iter()))
    }

    pub fn json(&self) -> Value {
        self.shown.iter().map(run_json).collect()
    }

    pub fn baseline_json(&self) -> Value {
        self.baseline.iter().map(run_json).collect()
    }

    /// Each counter in the mean run, or else in the whole recording.
    pub fn counters_json(&self) -> Value {
        let lines = lines_of(self.shown.iter().flat_map(|run| &run.measures).chain(&self.totals));
        lines.iter().map(|line| measure_json(&line.name, &line.unit, line.mean(), line.coverage)).collect()
    }
}

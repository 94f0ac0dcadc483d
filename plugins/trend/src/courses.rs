//! Reading the metrics of one input.

use crate::{
    heights::Point,
    steps::{Drift, Step},
};
use serde_json::Value;
use tracehost_metrics::{Metric, Side, Values, is_time_of_command};
use tracehost_sdk::{
    Result, context,
    view::{Events, Key, Request, Row, View},
};

/// These repeat `cpu`, or say more of the machine than of the program.
const NOT_BY_DEFAULT: [&str; 8] = [
    "user",
    "system",
    "task-clock",
    "context-switches",
    "cpu-migrations",
    "major-faults",
    "disk-read-bytes",
    "disk-written-bytes",
];

pub struct Input {
    pub name: String,
    /// Why it is left out.
    pub fault: Option<String>,
    /// Whether it has samples or slices, by which functions can be named.
    pub has_stacks: bool,
    /// Those that could change the answer.
    pub findings: Vec<Value>,
}

/// One metric over all inputs.
pub struct Course {
    pub name: String,
    pub unit: String,
    /// By input.
    pub points: Vec<Option<Point>>,
    pub steps: Vec<Step>,
    pub drifts: Vec<Drift>,
}

/// The view whose first event says where the cost lies.
pub fn open() -> Result<(View, Side)> {
    let view = Request::recorded().events(Events::Joined).or_slices().open()?;
    let side = Side::read(&view, 0, view.sources().remove(0), view.shows_baseline());
    Ok((view, side))
}

/// The first event, unless it only repeats the measured time.
fn sampled(view: &View, side: &Side, is_measured: bool) -> Result<Option<(String, Values)>> {
    let Some(event) = view.events()?.into_iter().next() else { return Ok(None) };
    let threads = view.threads()?;
    // Sums need the names of all frames, which take far longer than anything else here.
    if is_measured
        && threads.iter().all(|thread| thread.is_of_command)
        && is_time_of_command(&event, [].iter(), &threads)
    {
        return Ok(None);
    }
    let rows: Vec<Row> = view.totals(&[Key::Run])?.collect::<Result<_>>()?;
    let own = || rows.iter().filter(|row| row.event == 0);
    if is_measured && is_time_of_command(&event, own(), &threads) {
        return Ok(None);
    }
    Ok(side.sum_rows(&event, own(), &threads).map(|values| (event.name, values)))
}

fn defaults(view: &View, side: &Side) -> Result<Vec<(String, Values)>> {
    let is_filtered = context::setting("filtered").is_some();
    let named = side.named_metrics();
    let is_wanted =
        |metric: &Metric| !is_filtered && (named.contains(metric) || !NOT_BY_DEFAULT.contains(&&*metric.name()));
    let measured = side.measured_metrics().into_iter().filter(is_wanted);
    let mut metrics = Vec::from_iter(measured.filter_map(|metric| Some((metric.name(), side.measured(&metric)?))));
    metrics.extend(sampled(view, side, !is_filtered && side.is_measured())?);
    Ok(metrics)
}

/// Adds the current input's points, unless it is not whole.
pub fn read(courses: &mut Vec<Course>, index: usize, chosen: &[Metric], min_step: f64) -> Result<Input> {
    let (view, side) = open()?;
    let has_stacks = !view.events()?.is_empty();
    let mut metrics = if chosen.is_empty() { defaults(&view, &side)? } else { Vec::new() };
    for metric in chosen {
        metrics.extend(side.values(metric)?.map(|values| (metric.name(), values)));
    }
    let is_of_rows = metrics.iter().any(|(name, _)| side.measured(&Metric::parse(name)).is_none());
    let fault = side.fault().or_else(|| view.gate_faults(if is_of_rows { min_step } else { f64::MAX }).pop());
    if fault.is_some() {
        metrics.clear();
    }
    for (name, values) in metrics {
        let is_its = |course: &Course| course.name == name && course.unit == values.unit;
        let position = courses.iter().position(is_its).unwrap_or(courses.len());
        if position == courses.len() {
            courses.push(Course {
                name,
                unit: values.unit.clone(),
                points: Vec::new(),
                steps: Vec::new(),
                drifts: Vec::new(),
            });
        }
        let points = &mut courses[position].points;
        points.resize(index, None);
        points.push(Some(Point::of(&values)));
    }
    let describe = |message| serde_json::json!({"input": side.source.name, "severity": "warning", "message": message});
    let findings = side.source.values("warning").map(describe).collect();
    Ok(Input { name: side.source.name, fault, has_stacks, findings })
}

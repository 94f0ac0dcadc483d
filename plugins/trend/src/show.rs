//! A trend as a table, Markdown or JSON.

use crate::{
    Trend,
    causes::{Cause, Causes},
    courses::Course,
    steps::{Drift, Levels, Step},
};
use serde_json::{Value, json};
use tracehost_sdk::{
    code, output,
    text::{Number, amount, code_span, markdown_table, percent_change, plain, rough_amount, table},
};

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const MAX_BARS: usize = 50;
/// The bars span at least this part of the highest value, so that noise looks flat.
const LEAST_SPAN: f64 = 0.05;
/// Up to this many inputs are listed with their values.
const MAX_LISTED: usize = 30;

/// How a name from a recording is written.
type Quote = fn(&str) -> String;

impl Course {
    pub fn values(&self) -> impl Iterator<Item = Option<f64>> {
        self.points.iter().map(|point| point.map(|point| point.value))
    }

    pub fn amount(&self, value: f64) -> String {
        rough_amount(value, &self.unit)
    }

    /// The lowest and the highest value that a picture of some values shows.
    pub fn span(values: impl Iterator<Item = f64> + Clone) -> [f64; 2] {
        let low = values.clone().fold(f64::INFINITY, f64::min);
        let high = values.fold(f64::NEG_INFINITY, f64::max);
        [low, high.max(low + (LEAST_SPAN * high.abs()).max(f64::MIN_POSITIVE))]
    }

    /// A bar for the median of each few inputs.
    fn sparkline(&self) -> String {
        let values = Vec::from_iter(self.values());
        let median = |part: &[Option<f64>]| {
            let mut known = Vec::from_iter(part.iter().flatten().copied());
            known.sort_by(f64::total_cmp);
            known.get(known.len().saturating_sub(1) / 2).copied()
        };
        let medians = Vec::from_iter(values.chunks(values.len().div_ceil(MAX_BARS)).map(median));
        let [low, high] = Self::span(medians.iter().flatten().copied());
        let bar = |value: f64| BARS[(((value - low) / (high - low) * 7.0).round() as usize).min(7)];
        medians.iter().map(|median| median.map_or(' ', bar)).collect()
    }

    pub fn describe(&self, levels: Levels) -> String {
        let [before, after] = [levels.before, levels.after].map(|level| self.amount(level));
        format!("went from {before} to {after} ({})", percent_change(levels.percent()))
    }
}

impl Causes {
    pub fn describe(&self, cause: &Cause) -> String {
        let unit = self.event.as_ref().map_or("", |(_, unit)| unit);
        let [before, after] = cause.costs.map(|cost| amount(cost, unit));
        format!("went from {before} to {after}")
    }
}

impl Trend {
    /// The metrics that stepped at an input.
    fn steps_at(&self, input: usize) -> impl Iterator<Item = (&Course, &Step)> {
        self.courses
            .iter()
            .filter_map(move |course| Some((course, course.steps.iter().find(|step| step.input == input)?)))
    }

    /// The names of the earliest and the latest input that every metric's noise allows a step to be at.
    fn likely_inputs(&self, input: usize) -> [&str; 2] {
        let earliest = self.steps_at(input).map(|(_, step)| step.likely_inputs[0]).max();
        let latest = self.steps_at(input).map(|(_, step)| step.likely_inputs[1]).min();
        [earliest, latest].map(|end| &*self.inputs[end.unwrap_or(input)].name)
    }

    /// The last input before a step that was not left out.
    fn previous(&self, input: usize) -> &str {
        self.inputs[..input].iter().rfind(|input| input.fault.is_none()).map_or("", |input| &input.name)
    }

    fn title(&self, quote: Quote) -> String {
        let [first, last] = [0, self.inputs.len() - 1].map(|input| quote(&self.inputs[input].name));
        let steps = match self.causes.len() {
            0 => format!("no step of {}% or more", self.options.min_step),
            1 => "1 step".into(),
            count => format!("{count} steps"),
        };
        match self.inputs.len() {
            1 => format!("1 input, {first}: {steps}"),
            count => format!("{count} inputs, from {first} to {last}: {steps}"),
        }
    }

    pub fn describe_drift(&self, course: &Course, drift: &Drift, quote: Quote) -> String {
        let [first, last] = [drift.first, drift.last].map(|input| quote(&self.inputs[input].name));
        format!("Drift from {first} to {last}: {} {}", quote(&course.name), course.describe(drift.levels))
    }

    fn drift_lines(&self, quote: Quote) -> impl Iterator<Item = String> {
        let drifts = self.courses.iter().flat_map(|course| course.drifts.iter().map(move |drift| (course, drift)));
        drifts.map(move |(course, drift)| self.describe_drift(course, drift, quote) + "\n")
    }

    /// With their heading. The name comes first.
    fn course_rows(&self, quote: Quote) -> Vec<Vec<String>> {
        let mut rows = vec![["metric", "first", "last", "steps", "course"].map(String::from).into()];
        for course in &self.courses {
            let known = Vec::from_iter(course.values().flatten());
            let [first, last] = [known[0], known[known.len() - 1]].map(|value| course.amount(value));
            rows.push(vec![quote(&course.name), first, last, course.steps.len().to_string(), course.sparkline()]);
        }
        rows
    }

    /// The same for each input's values. None if they are too many.
    fn input_rows(&self, quote: Quote) -> Option<Vec<Vec<String>>> {
        let heading = ["input".into()].into_iter().chain(self.courses.iter().map(|course| quote(&course.name)));
        let mut rows = vec![heading.collect()];
        for (index, input) in self.inputs.iter().enumerate() {
            let cell = |course: &Course| course.points[index].map_or("-".into(), |point| course.amount(point.value));
            rows.push([quote(&input.name)].into_iter().chain(self.courses.iter().map(cell)).collect());
        }
        (self.inputs.len() <= MAX_LISTED).then_some(rows)
    }

    /// For each step its heading, and then a line for each metric and each function.
    fn step_lines(&self, quote: Quote, has_short_names: bool) -> Vec<Vec<String>> {
        let lines_of = |causes: &Causes| {
            let input = causes.input;
            let name = quote(&self.inputs[input].name);
            let mut lines =
                vec![format!("Step at {name} (input {}), after {}", input + 1, quote(self.previous(input)))];
            lines.extend(
                self.steps_at(input)
                    .map(|(course, step)| format!("{} {}", quote(&course.name), course.describe(step.levels))),
            );
            let [earliest, latest] = self.likely_inputs(input).map(quote);
            if earliest != latest {
                lines[0] += &format!("; the noise allows any from {earliest} to {latest}");
            }
            let largest = causes.largest();
            let names = Vec::from_iter(largest.iter().map(|cause| cause.function.clone()));
            let names = if has_short_names { code::short_names(&names) } else { names };
            lines.extend(
                names
                    .iter()
                    .zip(&largest)
                    .map(|(name, cause)| format!("in {}, which {}", quote(name), causes.describe(cause))),
            );
            lines
        };
        self.causes.iter().map(lines_of).collect()
    }

    pub fn table(&self) -> String {
        let mut courses = self.course_rows(plain);
        for row in &mut courses {
            row[..4].rotate_left(1);
        }
        let mut parts = vec![self.title(plain) + "\n", table(&courses, 3)];
        if let Some(mut rows) = self.input_rows(plain) {
            for row in &mut rows {
                row.rotate_left(1);
            }
            parts.push(table(&rows, self.courses.len()));
        }
        parts.extend(self.step_lines(plain, output::is_terminal()).iter().map(|lines| lines.join("\n  ") + "\n"));
        parts.extend(self.drift_lines(plain));
        parts.join("\n")
    }

    pub fn markdown(&self) -> String {
        let mut parts = vec![format!("### {}\n", self.title(code_span)), markdown_table(&self.course_rows(code_span))];
        parts.extend(self.input_rows(code_span).map(|rows| markdown_table(&rows)));
        for lines in self.step_lines(code_span, true) {
            parts.push(format!("**{}**\n\n- {}\n", lines[0], lines[1..].join("\n- ")));
        }
        parts.extend(self.drift_lines(code_span));
        parts.join("\n")
    }

    fn step_json(&self, course: &Course, step: &Step) -> Value {
        json!({
            "metric": course.name, "index": step.input, "input": self.inputs[step.input].name,
            "before": Number(step.levels.before), "after": Number(step.levels.after), "change_percent": step.levels.percent(),
        })
    }

    fn drift_json(&self, Drift { first, last, levels }: &Drift) -> Value {
        json!({
            "first": self.inputs[*first].name, "last": self.inputs[*last].name,
            "before": Number(levels.before), "after": Number(levels.after), "change_percent": levels.percent(),
        })
    }

    pub fn json(&self) -> Value {
        let course = |course: &Course| {
            let values = Vec::from_iter(course.values().map(|value| value.map(Number)));
            let steps = Vec::from_iter(course.steps.iter().map(|step| self.step_json(course, step)));
            let drifts = Vec::from_iter(course.drifts.iter().map(|drift| self.drift_json(drift)));
            json!({"name": course.name, "unit": course.unit, "values": values, "steps": steps, "drifts": drifts})
        };
        let function = |Cause { function, costs: [before, after] }| json!({"symbol": function, "before": Number(before), "after": Number(after)});
        let step = |causes: &Causes| {
            json!({
                "index": causes.input, "input": self.inputs[causes.input].name, "previous": self.previous(causes.input),
                "likely_inputs": self.likely_inputs(causes.input),
                "metrics": Vec::from_iter(self.steps_at(causes.input).map(|(course, step)| self.step_json(course, step))),
                "event": causes.event.as_ref().map(|(name, _)| name), "unit": causes.event.as_ref().map(|(_, unit)| unit),
                "functions": Vec::from_iter(causes.largest().into_iter().map(function)),
            })
        };
        let left_out =
            self.inputs.iter().filter_map(|input| Some(json!({"input": input.name, "reason": input.fault.as_ref()?})));
        json!({
            "inputs": Vec::from_iter(self.inputs.iter().map(|input| &input.name)),
            "metrics": Vec::from_iter(self.courses.iter().map(course)),
            "steps": Vec::from_iter(self.causes.iter().map(step)),
            "left_out": Vec::from_iter(left_out),
            "findings": Vec::from_iter(self.inputs.iter().flat_map(|input| &input.findings)),
        })
    }
}

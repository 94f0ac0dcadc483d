//! `trend`: each metric's course over inputs in order, where it stepped, and the functions behind each step.
//!
//! Every input is read once for its metrics. Those near a step are then read again, for their functions.

mod causes;
mod chart;
mod courses;
mod heights;
mod show;
mod steps;

use causes::Causes;
use courses::{Course, Input};
use tracehost_metrics::Metric;
use tracehost_sdk::{Result, Series, context, output};

tracehost_sdk::plugin!(Trend: series);

/// How many of the inputs that are left out are named.
const MAX_NAMES_SHOWN: usize = 3;

#[derive(serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Options {
    format: String,
    metric: Vec<String>,
    min_step: f64,
    by: causes::Depth,
}

struct Trend {
    options: Options,
    input_count: usize,
    inputs: Vec<Input>,
    courses: Vec<Course>,
    /// For each input at which any metric stepped. Empty until all have been read.
    causes: Vec<Causes>,
}

impl Trend {
    fn chosen_metrics(&self) -> Vec<Metric> {
        self.options.metric.iter().flat_map(|list| Metric::parse_list(list)).collect()
    }

    fn find_steps(&mut self) -> Result {
        if let Some(metric) =
            self.chosen_metrics().iter().find(|metric| self.courses.iter().all(|one| one.name != metric.name()))
        {
            return Err(format!("no input has a `{}` to follow; `report` shows what one has", metric.name()).into());
        }
        let faults = Vec::from_iter(self.inputs.iter().filter_map(|input| input.fault.as_deref()));
        if self.courses.is_empty() {
            return Err(format!(
                "no input has runs, counts or samples, so there is nothing to write{}",
                faults.first().map_or(String::new(), |fault| format!(": {fault}"))
            )
            .into());
        }
        if !faults.is_empty() {
            let named = faults[..faults.len().min(MAX_NAMES_SHOWN)].join("; ");
            context::warn(&format!("{} of the {} inputs are left out: {named}", faults.len(), self.inputs.len()));
        }
        // An exact course places a step best, so those go first.
        let mut courses = Vec::from_iter(&mut self.courses);
        courses.sort_by_key(|course| course.points.iter().flatten().any(|point| !point.is_exact));
        let mut stepped = Vec::new();
        for course in courses {
            course.points.resize(self.input_count, None);
            let changes = steps::find(&course.points, self.options.min_step, &stepped);
            stepped.extend(changes.steps.iter().map(|step| step.input));
            course.steps = changes.steps;
            course.drifts = changes.drifts;
        }
        self.causes = Causes::of_steps(&self.courses, &self.inputs);
        Ok(())
    }

    fn write(&self) -> Result {
        let text = match self.options.format.as_str() {
            "json" => format!("{}\n", self.json()),
            "markdown" => self.markdown(),
            "svg" => chart::draw(self),
            _ => self.table(),
        };
        output::write(text.as_bytes())
    }
}

impl Series for Trend {
    type Options = Options;

    fn new(options: Options, input_count: usize) -> Result<Self> {
        Ok(Self { options, input_count, inputs: Vec::new(), courses: Vec::new(), causes: Vec::new() })
    }

    fn step(&mut self, input: usize) -> Result<Option<usize>> {
        let next_wanted = if self.inputs.len() == self.input_count {
            causes::read(&mut self.causes, input, self.options.by)?;
            input + 1
        } else {
            let chosen = self.chosen_metrics();
            self.inputs.push(courses::read(&mut self.courses, input, &chosen, self.options.min_step)?);
            if self.inputs.len() < self.input_count {
                return Ok(Some(input + 1));
            }
            self.find_steps()?;
            0
        };
        let next = (next_wanted..self.input_count).find(|input| self.causes.iter().any(|causes| causes.wants(*input)));
        if next.is_none() {
            self.write()?;
        }
        Ok(next)
    }
}

//! The runs that belong together, and reading a metric of them.

use crate::{Metric, Noise, Values, events, slices};
use tracehost_sdk::{
    Result,
    runs::{CommandRun, Measure},
    view::{Source, Thread, View},
};

/// The runs of an input's command, or those of its baseline.
#[derive(Clone)]
pub struct Side {
    /// The input's position.
    pub input: usize,
    /// The input.
    pub source: Source,
    /// In their order. There are none if no command was recorded.
    pub runs: Vec<CommandRun>,
    /// By run of the input, its position among those.
    positions: Vec<Option<usize>>,
    /// What was counted of the input as a whole, if that is all this side's.
    totals: Vec<Measure>,
}

/// The measure of a name, which need not have its modifier.
fn find<'a>(measures: &'a [Measure], name: &str) -> Option<&'a Measure> {
    let has_family = |measure: &&Measure| measure.name.strip_suffix(":u") == Some(name);
    measures.iter().find(|measure| measure.name == name).or_else(|| measures.iter().find(has_family))
}

impl Side {
    /// Those of an input's runs that are of its baseline, or those that are not.
    pub fn new(input: usize, source: Source, all_runs: &[CommandRun], is_baseline: bool) -> Self {
        let mut side = Self { input, source, runs: Vec::new(), positions: Vec::new(), totals: Vec::new() };
        for run in all_runs {
            side.positions.push((run.is_baseline == is_baseline).then_some(side.runs.len()));
            side.runs.extend((run.is_baseline == is_baseline).then(|| run.clone()));
        }
        side
    }

    /// The same, from a view.
    pub fn read(view: &View, input: usize, source: Source, is_baseline: bool) -> Self {
        let side = Self::new(input, source, &view.command_runs(input), is_baseline);
        Self { totals: if side.is_whole_input() { view.measures(input) } else { Vec::new() }, ..side }
    }

    /// Whether its input has no other runs.
    pub fn is_whole_input(&self) -> bool {
        self.runs.len() == self.positions.len()
    }

    /// How many runs there are. A recording of no command is one.
    pub fn count(&self) -> usize {
        self.runs.len().max(1)
    }

    /// The position of the run that a thread counts for.
    pub fn run_of(&self, thread: &Thread) -> Option<usize> {
        let run = (thread.source as usize == self.input).then_some(thread.run as usize)?;
        if self.positions.is_empty() { Some(0) } else { *self.positions.get(run)? }
    }

    /// Whether each run's wall time and CPU time were measured.
    pub fn is_measured(&self) -> bool {
        [Metric::Wall, Metric::Cpu].iter().all(|metric| self.measured(metric).is_some())
    }

    /// Why its cost says nothing about the program's speed.
    pub fn fault(&self) -> Option<String> {
        let name = &self.source.name;
        match self.source.get("command-status")? {
            "0" => None,
            "stopped" => Some(format!("the recording {name} ended before its command did")),
            status => Some(format!("the command of {name} ended with status {status}")),
        }
    }

    /// How many other threads wanted each CPU during its runs.
    pub fn machine_load(&self) -> Option<f64> {
        self.source.get("machine-load")?.parse().ok().filter(|load: &f64| load.is_finite())
    }

    /// The counters that its collectors name as its cost, since they are of something other than the command.
    pub fn named_metrics(&self) -> Vec<Metric> {
        let named = self.source.properties.iter().filter(|(key, _)| key.ends_with(".metric"));
        named.map(|(_, name)| Metric::parse(name)).collect()
    }

    /// The metrics that were measured or counted of it.
    pub fn measured_metrics(&self) -> Vec<Metric> {
        let counters = self.runs.first().into_iter().flat_map(|run| &run.measures).chain(&self.totals);
        let mut metrics = Vec::from(Metric::OF_RUNS);
        metrics.extend(counters.map(|measure| Metric::parse(&measure.name)));
        metrics.retain(|metric| self.measured(metric).is_some());
        metrics
    }

    /// A metric that was measured or counted of every run. That needs no view.
    pub fn measured(&self, metric: &Metric) -> Option<Values> {
        if !Metric::OF_RUNS.contains(metric) {
            return self.counted(&metric.name());
        }
        let each: Vec<f64> = self.runs.iter().map(|run| Some(metric.of_run(run)? as f64)).collect::<Option<_>>()?;
        let noise = if *metric == Metric::Rss { Noise::Exact } else { Noise::Timing };
        (!each.is_empty()).then(|| Values::new(metric.unit_of_runs().name(), each, noise))
    }

    fn counted(&self, name: &str) -> Option<Values> {
        let of_runs: Option<Vec<&Measure>> = self.runs.iter().map(|run| find(&run.measures, name)).collect();
        let of_all = || Some(vec![find(&self.totals, name)?]);
        let measures = of_runs.filter(|measures| !measures.is_empty()).or_else(of_all)?;
        let runs_in_each = (self.count() / measures.len()) as f64;
        let first = measures[0];
        let is_scaled = measures.iter().any(|measure| measure.is_scaled());
        let is_timing = is_scaled || first.unit == "nanoseconds" || first.name.contains("cycles");
        Some(Values {
            unit: first.unit.clone(),
            each: measures.iter().map(|measure| measure.value / runs_in_each).collect(),
            noise: if is_timing { Noise::Timing } else { Noise::Exact },
            is_scaled,
        })
    }

    /// Any metric. What was not measured is taken from the samples or the slices, after the user's filters.
    pub fn values(&self, metric: &Metric) -> Result<Option<Values>> {
        if let Some(measured) = self.measured(metric) {
            return Ok(Some(measured));
        }
        match metric {
            Metric::Wall | Metric::Named(_) => events::named(self, &metric.name()),
            Metric::Cpu => events::cpu_time(self),
            Metric::Slice(name) => slices::named(self, name),
            Metric::Startup => slices::startups(self),
            Metric::User | Metric::System | Metric::Rss => Ok(None),
        }
    }

    /// From the sum in each run, and that of what was part of none. Where all is the latter, as for a server that the
    /// command only talks to, the runs cannot be told apart. None: nor can the two sides of one input.
    pub fn spread_over_runs(&self, unit: &str, each: Vec<f64>, outside: f64, noise: Noise) -> Option<Values> {
        if each.iter().any(|sum| *sum != 0.0) {
            return Some(Values::new(unit, each, noise));
        }
        let mean = outside / self.count() as f64;
        (self.is_whole_input() || outside == 0.0).then(|| Values::new(unit, vec![mean], noise))
    }
}

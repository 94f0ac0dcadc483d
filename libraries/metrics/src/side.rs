//! The runs that belong together, and reading a metric of them.

use crate::{Metric, Noise, Values, events, slices};
use tracehost_sdk::{
    Result,
    runs::{CommandRun, Measure},
    view::{Source, Thread, View},
};

/// The kernel splits CPU time between user and system by ticks, of up to this many nanoseconds.
const TICK: f64 = 4e6;
/// Where libraries happen to be mapped changes a process's resident bytes by about this many.
const RSS_JITTER: f64 = 150e3;
/// Counts that follow the scheduler, the disk or the caches, by a part of their name.
const ERRATIC_COUNTS: [&str; 6] = ["switches", "migrations", "major-faults", "disk-", "cache", "misses"];
/// Those that differ only a little between runs.
const STEADY_COUNTS: [&str; 3] = ["faults", "instructions", "branches"];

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
    has_baseline_failed: bool,
}

/// The measure of a name, which need not have its modifier.
fn find<'a>(measures: &'a [Measure], name: &str) -> Option<&'a Measure> {
    let has_family = |measure: &&Measure| measure.name.strip_suffix(":u") == Some(name);
    measures.iter().find(|measure| measure.name == name).or_else(|| measures.iter().find(has_family))
}

/// The values of a counter, as uncertain as its kind is.
fn of_counter(first: &Measure, each: Vec<f64>, is_scaled: bool) -> Values {
    let is_among = |parts: &[&str]| parts.iter().any(|part| first.name.contains(part));
    let values = |noise| {
        let mut values = Values::new(&first.unit, each, noise);
        values.is_scaled = is_scaled;
        values
    };
    if is_among(&ERRATIC_COUNTS) {
        values(Noise::Varying).varying_by(0.5, 10.0)
    } else if is_scaled || first.unit == "nanoseconds" || first.name.contains("cycles") {
        values(Noise::Timing)
    } else if is_among(&STEADY_COUNTS) {
        values(Noise::Varying).varying_by(0.005, 3.0)
    } else {
        values(Noise::Exact)
    }
}

impl Side {
    /// Those of an input's runs that are of its baseline, or those that are not.
    pub fn new(input: usize, source: Source, all_runs: &[CommandRun], is_baseline: bool) -> Self {
        let has_baseline_failed = all_runs.last().is_some_and(|run| run.is_baseline && run.exit_status != Some(0));
        let mut side =
            Self { input, source, runs: Vec::new(), positions: Vec::new(), totals: Vec::new(), has_baseline_failed };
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

    /// The sides that a comparison has: two inputs, or the baseline and the command of one.
    pub fn both(view: &View) -> Option<[Self; 2]> {
        match &view.sources()[..] {
            [before, after] => {
                let side = |input, source: &Source| Self::read(view, input, source.clone(), view.shows_baseline());
                Some([side(0, before), side(1, after)])
            }
            [only] if only.get("baseline").is_some() => {
                Some([true, false].map(|is_baseline| Self::read(view, 0, only.clone(), is_baseline)))
            }
            _ => None,
        }
    }

    /// Whether a thread's samples are this side's.
    pub fn has(&self, thread: &Thread) -> bool {
        self.run_of(thread).is_some() || (self.is_whole_input() && thread.source as usize == self.input)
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
            status if self.has_baseline_failed => Some(format!("the baseline of {name} ended with status {status}")),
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
        let unit = metric.unit_of_runs().name();
        (!each.is_empty()).then(|| match metric {
            Metric::Rss => Values::new(unit, each, Noise::Varying).varying_by(0.005, RSS_JITTER),
            Metric::User | Metric::System => Values::new(unit, each, Noise::Timing).varying_by(0.0, TICK),
            _ => Values::new(unit, each, Noise::Timing),
        })
    }

    fn counted(&self, name: &str) -> Option<Values> {
        let of_runs: Option<Vec<&Measure>> = self.runs.iter().map(|run| find(&run.measures, name)).collect();
        let of_all = || Some(vec![find(&self.totals, name)?]);
        let measures = of_runs.filter(|measures| !measures.is_empty()).or_else(of_all)?;
        let runs_in_each = (self.count() / measures.len()) as f64;
        let each = measures.iter().map(|measure| measure.value / runs_in_each).collect();
        Some(of_counter(measures[0], each, measures.iter().any(|measure| measure.is_scaled())))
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

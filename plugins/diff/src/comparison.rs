//! The two sides, the metrics that they are compared by, and what the gates make of those.

use crate::{
    Options,
    functions::Functions,
    gate::{self, Compared, Verdict},
    inputs::Inputs,
    is_filtered,
};
use tracehost_metrics::{Design, Metric, Noise, Side};
use tracehost_sdk::{
    Error, Result, context,
    view::{Events, Key, Request, View},
};

pub struct Comparison<'a> {
    pub options: &'a Options,
    pub view: View,
    pub sides: [Side; 2],
    pub design: Design,
    pub metrics: Vec<Compared>,
    /// The position among those of the event that was sampled, if it is one of them.
    pub sampled: Option<usize>,
    /// None without samples.
    pub functions: Option<Functions<'a>>,
    /// Whether the user's filters leave out some of the command's work, so that the samples say what a run costs.
    pub is_narrowed: bool,
}

pub fn compare_measured(metric: &Metric, sides: &[Side; 2], design: Design) -> Option<Compared> {
    Some(Compared::new(metric.clone(), [sides[0].measured(metric)?, sides[1].measured(metric)?], sides, design))
}

/// Has `--fail-slower` go by a metric.
pub fn set_limit(compared: &mut Compared, options: &Options, before: &Side) {
    match options.fail_slower {
        Some(limit) if options.metric.is_empty() => compared.limit_by_default(limit, before),
        limit => compared.limit = limit,
    }
}

fn open_sides() -> Result<(View, [Side; 2])> {
    let request = || Request::recorded().events(Events::Joined).or_slices();
    let mut view = request().both_sides().open()?;
    if view.sources().len() > 1 {
        view = request().open()?;
    }
    let usage = "it needs two inputs, -i BEFORE -i AFTER, or a recording with --baseline COMMAND";
    let sides = Side::both(&view).ok_or_else(|| Error::Usage(usage.into()))?;
    Ok((view, sides))
}

/// How many samples of these events the command's own threads have.
fn samples_of_command(view: &View, names: [&str; 2]) -> Result<u64> {
    let events = view.events()?;
    let threads = view.threads()?;
    let mut samples = 0u64;
    for row in view.totals(&[Key::Run])? {
        let row = row?;
        if threads[row.thread].is_of_command && names.contains(&&*events[row.event].name) {
            samples = samples.saturating_add(row.samples);
        }
    }
    Ok(samples)
}

/// Whether what is compared is the command's time, and the filters leave out none of that.
fn keeps_commands_time(view: &View, functions: Option<&Functions>) -> Result<bool> {
    let Some(Functions { inputs, .. }) = functions else { return Ok(view.slice_totals()?.is_empty()) };
    if !inputs.sides.iter().all(|side| side.is_time_of_command) {
        return Ok(false);
    }
    let names = inputs.sides.each_ref().map(|side| &*side.event.name);
    let mut whole = Request::recorded().events(Events::Joined).unfiltered();
    if view.sources().len() == 1 {
        whole = whole.both_sides();
    }
    Ok(samples_of_command(view, names)? == samples_of_command(&whole.open()?, names)?)
}

fn design_of(sides: &[Side; 2]) -> Design {
    match sides {
        [before, after] if before.input != after.input => Design::Apart,
        [_, after] if after.source.get("baseline") == Some("open-ended") => gate::SEQUENTIAL,
        _ => Design::Paired,
    }
}

impl<'a> Comparison<'a> {
    pub fn read(options: &'a Options) -> Result<Self> {
        let (view, sides) = open_sides()?;
        let design = design_of(&sides);
        let measured = sides[1].measured_metrics();
        let metrics = Vec::from_iter(measured.iter().filter_map(|metric| compare_measured(metric, &sides, design)));
        let has_more =
            !metrics.is_empty() || !options.metric.is_empty() || sides.iter().any(|side| side.fault().is_some());
        let needs_functions = options.format == "svg" || options.function_slower.or(options.fail_above).is_some();
        let functions = match Inputs::read(&view, &sides, &options.chosen_metrics(), has_more && !needs_functions)? {
            Some(inputs) => Some(Functions::new(options, inputs, view.stacks()?)),
            None => None,
        };
        let is_narrowed = is_filtered() && !keeps_commands_time(&view, functions.as_ref())?;
        let mut comparison = Self { options, view, sides, design, metrics, sampled: None, functions, is_narrowed };
        let gated = if options.metric.is_empty() { comparison.add_defaults() } else { comparison.add_chosen()? };
        for index in gated {
            set_limit(&mut comparison.metrics[index], options, &comparison.sides[0]);
        }
        Ok(comparison)
    }

    fn position(&self, metric: &Metric) -> Option<usize> {
        self.metrics.iter().position(|compared| compared.metric == *metric)
    }

    /// Gives the positions of the metrics that a gate goes by unless it is told: the measured times, and whatever was
    /// recorded that those do not stand for.
    fn add_defaults(&mut self) -> Vec<usize> {
        let is_measured = !self.is_narrowed && self.sides.iter().all(Side::is_measured);
        let mut wanted = if is_measured { vec![Metric::Wall, Metric::Cpu] } else { Vec::new() };
        wanted.extend(self.sides[1].named_metrics());
        let mut gated = Vec::from_iter(wanted.iter().filter_map(|metric| self.position(metric)));
        let Some(Functions { inputs, .. }) = &self.functions else { return gated };
        let [before, after] = &inputs.sides;
        let is_covered = is_measured && before.is_time_of_command && after.is_time_of_command;
        if let (Some(old), Some(new)) = (before.values.clone(), after.values.clone())
            && inputs.has_costs
            && !is_covered
        {
            self.sampled = Some(self.metrics.len());
            gated.extend(self.sampled);
            self.metrics.push(Compared::new(
                Metric::Named(after.event.name.clone()),
                [old, new],
                &self.sides,
                self.design,
            ));
        }
        gated
    }

    /// Gives the positions of those of `--metric`.
    fn add_chosen(&mut self) -> Result<Vec<usize>> {
        let mut gated = Vec::new();
        for metric in self.options.chosen_metrics() {
            let with_modifier = Metric::Named(format!("{}:u", metric.name()));
            if let Some(known) = self.position(&metric).or(self.position(&with_modifier)) {
                gated.push(known);
                continue;
            }
            match [self.sides[0].values(&metric)?, self.sides[1].values(&metric)?] {
                [Some(before), Some(after)] if before.unit == after.unit => {
                    gated.push(self.metrics.len());
                    self.metrics.push(Compared::new(metric, [before, after], &self.sides, self.design));
                }
                // What failed is the better explanation.
                _ if !self.faults().is_empty() && self.options.judges_costs() => {}
                [before, _] => return Err(self.lacks(&metric, usize::from(before.is_some()))?),
            }
        }
        Ok(gated)
    }

    fn lacks(&self, metric: &Metric, side: usize) -> Result<Error> {
        let mut names = Vec::from_iter(self.sides[side].measured_metrics().iter().map(Metric::name));
        names.extend(self.view.events()?.into_iter().map(|event| event.name));
        names.extend(self.view.slice_totals()?.iter().take(8).map(|total| format!("slice:{}", total.name)));
        // The view is of both sides.
        names.retain(|name| *name != metric.name());
        let others = if names.is_empty() { "nothing else".into() } else { names.join(", ") };
        Ok(format!("{} has no `{}` to compare; there is {others}", self.names()[side], metric.name()).into())
    }

    /// Those of the two sides.
    pub fn names(&self) -> [String; 2] {
        let [before, after] = self.sides.each_ref().map(|side| side.source.name.clone());
        if self.design == Design::Apart { [before, after] } else { [format!("the baseline of {before}"), after] }
    }

    fn gated(&self) -> impl Iterator<Item = &Compared> {
        self.metrics.iter().filter(|compared| compared.limit.is_some())
    }

    pub fn is_slower(&self) -> bool {
        self.gated().any(|compared| compared.verdict() == Some(Verdict::Slower))
    }

    /// None: there is no gate.
    pub fn verdict(&self) -> Option<&'static str> {
        self.options.has_gate().then(|| match (self.failures().is_empty(), self.doubts().is_empty()) {
            (false, _) => "failed",
            (true, false) => "inconclusive",
            (true, true) => "passed",
        })
    }

    /// What is wrong with the runs themselves.
    fn faults(&self) -> Vec<String> {
        let mut faults = Vec::from_iter(self.sides.iter().filter_map(Side::fault));
        faults.dedup();
        faults
    }

    /// The smallest change that a gate looks for in samples or slices. What was measured loses nothing with those.
    fn finest_limit_on_rows(&self) -> f64 {
        let is_of_rows = |compared: &&Compared| self.sides[1].measured(&compared.metric).is_none();
        let of_metrics = self.gated().filter(is_of_rows).map(|compared| compared.limit);
        of_metrics.chain([self.options.fail_above, self.options.function_slower]).flatten().fold(f64::MAX, f64::min)
    }

    /// Why the gates fail. Empty if they do not.
    pub fn failures(&self) -> Vec<String> {
        let options = self.options;
        let mut failures =
            if options.has_gate() { self.view.gate_faults(self.finest_limit_on_rows()) } else { Vec::new() };
        let faults = if options.judges_costs() { self.faults() } else { Vec::new() };
        if !faults.is_empty() {
            // The times of a run that failed are no result.
            return [failures, faults].concat();
        }
        let has_costs = self.functions.as_ref().is_some_and(|functions| functions.inputs.has_costs);
        if (options.fail_slower.is_some() && self.gated().next().is_none())
            || (options.function_slower.is_some() && !has_costs)
        {
            failures.push(match &self.functions {
                Some(_) if !has_costs => "the inputs have different events, so their costs cannot be compared".into(),
                _ => "the inputs have no cost in common to go by; choose one with --metric".into(),
            });
        }
        for compared in self.gated().filter(|compared| compared.verdict() == Some(Verdict::Slower)) {
            failures.push(format!("a run {}", compared.describe()));
        }
        failures.extend(self.functions.iter().flat_map(|functions| functions.failures(self.is_slower())));
        failures
    }

    /// What would settle a metric.
    fn remedy(&self, compared: &Compared) -> String {
        if !compared.is_clouded_by_drift() {
            let Some(runs) = compared.runs_needed() else { return "no number of runs would settle it".into() };
            let is_command = !self.sides[1].runs.is_empty();
            let how = if is_command { format!(": record with --repeat {runs}") } else { String::new() };
            let what = if is_command { "runs of each" } else { "times as much of each" };
            return format!("about {runs} {what} would settle it{how}");
        }
        let cause = if gate::load_growth(&self.sides) > 0.0 {
            "the machine was busier during the second recording"
        } else if gate::load_growth(&self.sides) < 0.0 {
            "the machine was busier during the first recording"
        } else {
            "two recordings of one program may differ by that much"
        };
        let runs = compared.runs_needed().map_or(String::new(), |runs| format!(" with about {runs} runs of each"));
        format!("{cause}; --baseline would settle it{runs}, since it interleaves them")
    }

    /// Why the gate cannot tell. Empty if it can.
    pub fn doubts(&self) -> Vec<String> {
        let describe = |compared: &Compared| {
            let (interval, _) = compared.shown();
            format!(
                "a run {}, but the true change may be anywhere from {}; {}",
                compared.describe(),
                crate::show::range(interval),
                self.remedy(compared)
            )
        };
        let mut doubtful = Vec::from_iter(self.gated().filter(|one| one.verdict() == Some(Verdict::Inconclusive)));
        // Settling the worst one settles the others.
        doubtful.sort_by_key(|compared| compared.runs_needed());
        Vec::from_iter(doubtful.pop().map(describe).or_else(|| self.unsampled_growth()))
    }

    /// What a gate on filtered samples cannot see, where the kernel was not sampled.
    fn unsampled_growth(&self) -> Option<String> {
        if !self.is_narrowed {
            return None;
        }
        let sampled = &self.metrics[self.sampled?];
        let event = &self.functions.as_ref()?.inputs.sides[1].event;
        let system = &self.metrics[self.position(&Metric::System)?];
        let [before, after] = system.shown().1;
        let is_large = after - before > sampled.limit? / 100.0 * sampled.values[0].typical();
        let is_unseen = event.kind == "cpu-time" && event.name.ends_with(":u");
        (is_unseen && is_large && system.change.typical.low > 0.0).then(|| {
            format!(
                "a run {}, which {} does not sample, so the filters cannot tell whose that is; use --metric cpu",
                system.describe(),
                event.name
            )
        })
    }

    pub fn advise(&self) {
        let has_default_gate = self.options.fail_slower.is_some() && self.options.metric.is_empty();
        if has_default_gate && self.is_narrowed && self.sides.iter().all(Side::is_measured) {
            context::note("the gate goes by the samples that the filters keep; --metric wall,cpu goes by whole runs");
        }
        let has_few_runs = self.sides.iter().any(|side| side.count() < tracehost_metrics::MIN_RUNS_FOR_NOISE);
        let are_amounts = self.gated().all(|one| one.values[0].noise == Noise::Exact && one.values[0].unit == "bytes");
        let is_exempt = are_amounts && self.options.function_slower.is_none();
        if self.options.judges_costs() && !is_exempt && has_few_runs && self.faults().is_empty() {
            let are_commands = self.sides.iter().all(|side| side.source.get("command-status").is_some());
            let remedy = if are_commands { "; record with --baseline, or with --repeat 10" } else { "" };
            context::warn(&format!("an input has under three runs, so the machine's noise is hardly known{remedy}"));
        }
        if self.design == Design::Apart && gate::load_growth(&self.sides) < 0.0 {
            context::warn(
                "the machine was busier during the first recording, which may hide a slowdown; use --baseline",
            );
        }
    }
}

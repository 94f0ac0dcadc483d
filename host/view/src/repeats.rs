//! Which runs of an input's command are shown, and what each adds to the cost of an average one.

use crate::{Options, Request};
use tracehost_model::{Finding, FindingKind, Profile, Source, Thread};

/// The runs of one input.
pub(crate) struct Repeats {
    /// By run.
    is_baseline: Vec<bool>,
    baseline_count: usize,
}

impl Repeats {
    pub fn of(source: &Source) -> Self {
        let is_baseline: Vec<bool> = source.runs.iter().map(|run| run.is_baseline).collect();
        Self { baseline_count: is_baseline.iter().filter(|is_baseline| **is_baseline).count(), is_baseline }
    }

    /// The run that a thread counts for. Unless there are several, everything that was recorded counts for the one.
    pub fn run_of(&self, thread: &Thread) -> Option<usize> {
        if self.is_baseline.len() < 2 { Some(0) } else { thread.run.map(|run| run as usize) }
    }

    /// What a period of this thread adds to the cost of an average run of its side.
    pub fn cost_factor(&self, thread: &Thread) -> f64 {
        match self.run_of(thread).map(|run| self.is_baseline.get(run)) {
            None => 0.0,
            Some(None) => 1.0,
            Some(Some(true)) => 1.0 / self.baseline_count as f64,
            Some(Some(false)) => 1.0 / (self.is_baseline.len() - self.baseline_count) as f64,
        }
    }
}

/// Whether a thread was part of a run of the side that is not shown. Two programs would make one meaningless profile.
pub(crate) fn is_of_other_side(profile: &Profile, thread: &Thread, options: &Options, request: &Request) -> bool {
    let runs = &profile.sources[thread.source.0 as usize].runs;
    let run = thread.run.and_then(|run| runs.get(run as usize));
    !request.has_both_sides && run.is_some_and(|run| run.is_baseline != options.shows_baseline)
}

/// What the user should know of the choice of a side.
pub(crate) fn describe_sides(profile: &Profile, options: &Options, request: &Request) -> Option<Finding> {
    let has_baseline = profile.sources.iter().flat_map(|source| &source.runs).any(|run| run.is_baseline);
    let is_hidden = |thread: &Thread| is_of_other_side(profile, thread, options, request);
    if options.shows_baseline && !has_baseline {
        let message = "--side baseline matches nothing: no input was recorded with --baseline";
        return Some(Finding::new(FindingKind::UnmatchedFilter, message));
    }
    let hides_baseline = has_baseline && !options.shows_baseline && profile.threads.rows().iter().any(is_hidden);
    hides_baseline.then(|| Finding::new(FindingKind::BaselineRuns, "").with_remedy("--side baseline shows those"))
}

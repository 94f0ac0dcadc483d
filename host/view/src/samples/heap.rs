//! How certain a heap profile's totals are, and what an empty one means.

use super::ShownEvent;
use crate::{Filter, Options, View};
use tracehost_model::{Finding, FindingKind, HeapEvent, Id, Label, LabelSetId};

/// By set of labels, the variance of its samples divided by their weight. Empty if none has any.
pub(super) struct Dispersions(Vec<f64>);

impl Dispersions {
    pub fn of(view: &View) -> Self {
        let of_set = |set: &Vec<Label>| set.iter().find_map(Label::as_dispersion).unwrap_or(0.0);
        let all: Vec<f64> = view.profile().label_sets.rows().iter().map(of_set).collect();
        Self(if all.iter().any(|dispersion| *dispersion > 0.0) { all } else { Vec::new() })
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn variance(&self, labels: LabelSetId, period: f64) -> f64 {
        self.0.get(labels.index()).map_or(0.0, |dispersion| dispersion * period.abs())
    }
}

/// Half the width of each total's 95% confidence interval.
pub(super) fn describe_sampling_error(shown: &[ShownEvent]) -> Option<Finding> {
    const STANDARD_ERRORS: f64 = 1.96;
    const VAGUE_PERCENT: f64 = 10.0;
    let percent = |shown: &ShownEvent| 100.0 * STANDARD_ERRORS * shown.variance.sqrt() / shown.magnitude;
    let sampled = Vec::from_iter(shown.iter().filter(|shown| shown.variance > 0.0));
    if sampled.is_empty() {
        return None;
    }
    let errors = Vec::from_iter(sampled.iter().map(|shown| format!("{} ±{:.1}%", shown.event.name, percent(shown))));
    let is_vague = sampled.iter().any(|shown| percent(shown) > VAGUE_PERCENT);
    let remedy = is_vague.then(|| "`heap --exact` records them all".into());
    Some(Finding { remedy, ..Finding::new(FindingKind::SamplingError, errors.join(", ")) })
}

/// An event without samples is not shown, but that `leaked` has none is an answer.
pub(super) fn describe_no_leaks(view: &View, chosen: &[ShownEvent]) -> Option<Finding> {
    let leaked = Vec::from_iter(chosen.iter().filter(|shown| HeapEvent::of(&shown.event) == Some(HeapEvent::Leaked)));
    if leaked.is_empty() || leaked.iter().any(|shown| shown.samples > 0) || view.profile().sample_count == 0 {
        return None;
    }
    let is_exact = leaked.iter().all(|shown| shown.is_exact());
    let Options { filter, narrowing, .. } = &view.options;
    let keeps_stacks = narrowing.focus.is_empty() && narrowing.ignore.is_empty();
    let is_whole = keeps_stacks && *filter == Filter { events: filter.events.clone(), ..Filter::default() };
    let recorded = if is_exact { "allocation" } else { "sampled allocation" };
    let scope = if is_whole { "" } else { " that passes the filters" };
    let remedy = (!is_exact).then(|| "`heap --exact` also finds a small leak".into());
    Some(Finding { remedy, ..Finding::new(FindingKind::NoLeaks, format!("{recorded}{scope}")) })
}

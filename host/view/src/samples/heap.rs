//! How certain a heap profile's totals are, and what an empty one means.

use super::ShownEvent;
use crate::View;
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
    let describe = |shown: &ShownEvent| {
        format!("{} ±{:.1}%", shown.event.name, 100.0 * STANDARD_ERRORS * shown.variance.sqrt() / shown.magnitude)
    };
    let errors: Vec<String> = shown.iter().filter(|shown| shown.variance > 0.0).map(describe).collect();
    (!errors.is_empty()).then(|| Finding::new(FindingKind::SamplingError, errors.join(", ")))
}

/// An event without samples is not shown, but that `leaked` has none is an answer.
pub(super) fn describe_no_leaks(view: &View, chosen: &[ShownEvent]) -> Option<Finding> {
    let leaked = Vec::from_iter(chosen.iter().filter(|shown| HeapEvent::of(&shown.event) == Some(HeapEvent::Leaked)));
    if leaked.is_empty() || leaked.iter().any(|shown| shown.samples > 0) || view.profile().sample_count == 0 {
        return None;
    }
    if leaked.iter().all(|shown| shown.is_exact()) {
        return Some(Finding::new(FindingKind::NoLeaks, "allocation"));
    }
    Some(Finding::new(FindingKind::NoLeaks, "sampled allocation").with_remedy("`heap --exact` also finds a small leak"))
}

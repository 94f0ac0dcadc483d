//! Which events of two sides are compared.

use crate::Metric;
use tracehost_sdk::{Result, view::Event};

/// One event of each side.
pub struct Pair {
    /// Their indexes.
    pub events: [usize; 2],
    /// Whether they measure the same thing, so that costs can be compared, and not only shares.
    pub has_costs: bool,
    /// What the user should know of the choice.
    pub note: Option<String>,
}

impl Pair {
    /// `present` has the events with samples on each side. One that is among `chosen` comes first.
    pub fn choose(events: &[Event], present: &[Vec<usize>; 2], chosen: &[Metric]) -> Result<Self> {
        let pairs = || present[0].iter().flat_map(|before| present[1].iter().map(|after| [*before, *after]));
        let name = |event: usize| &*events[event].name;
        let is_chosen =
            |event: usize| chosen.iter().any(|metric| [name(event), &events[event].family].contains(&&*metric.name()));
        if let Some(pair) = pairs().find(|[before, after]| before == after && is_chosen(*after)) {
            return Ok(Self { events: pair, has_costs: true, note: None });
        }
        if let Some(pair) = pairs().find(|[before, after]| before == after) {
            let has_others = present[0].len() > 1 || present[1].len() > 1;
            let note = has_others.then(|| format!("comparing {}; choose another event with --event", name(pair[0])));
            return Ok(Self { events: pair, has_costs: true, note });
        }
        let is_alike =
            |[a, b]: &[usize; 2]| events[*a].family == events[*b].family && events[*a].unit == events[*b].unit;
        if let Some(pair @ [before, after]) = pairs().find(is_alike) {
            let before = name(before);
            let after = name(after);
            let note = format!("comparing {before} with {after}, which may not count the same, such as kernel time");
            return Ok(Self { events: pair, has_costs: true, note: Some(note) });
        }
        if let ([before], [after]) = (&present[0][..], &present[1][..]) {
            let note = format!("comparing {} with {}, and so only by shares", name(*before), name(*after));
            return Ok(Self { events: [*before, *after], has_costs: false, note: Some(note) });
        }
        if present.iter().all(Vec::is_empty) {
            return Err("neither side has samples, so there are no functions to compare; record with perf".into());
        }
        let list = |side: &[usize]| match side {
            [] => "none".into(),
            _ => side.iter().map(|event| name(*event)).collect::<Vec<_>>().join(", "),
        };
        let before = list(&present[0]);
        let after = list(&present[1]);
        Err(format!(
            "the two inputs have samples of no event in common: the first has {before}, and the second {after}"
        )
        .into())
    }
}

//! `flamegraph`: one self-contained SVG.

use std::collections::BTreeMap;
use tracehost_flamegraph::{Flame, Look, Node, colour};
use tracehost_sdk::{
    Exporter, Result,
    profile::{self, Detail, Event, Row, Stacks},
    roots::Roots,
    text::percent,
    timeline::State,
    weights::{Weights, join_hybrid_halves, only_event, prefer_wall, sampled},
};

pub(crate) struct Flamegraph;
tracehost_sdk::plugin!(Flamegraph: exporter);

#[derive(serde::Deserialize)]
pub(crate) struct Options {
    weight: String,
    root: String,
    title: Option<String>,
}

/// The events to draw. Several share a graph only if their weights are all numbers of samples or of occurrences.
fn drawn_events(events: &[Event], weight: &str) -> Vec<usize> {
    let (all, roles) = (sampled(events), profile::event_roles());
    let is_tally = |event: &usize| {
        let Event { unit, period, samples, .. } = &events[*event];
        roles[*event] == "sampled" && (weight == "samples" || (unit == "count" && period == samples))
    };
    if all.iter().all(is_tally) { all } else { only_event(events).into_iter().collect() }
}

fn total(rows: &[Row], weights: &Weights) -> u64 {
    rows.iter().map(|row| weights.of(row)).fold(0, u64::saturating_add)
}

fn add(flame: &mut Flame, roots: &[String], rows: &[Row], weights: &Weights) {
    let waiting = |row: &Row| if row.state == State::Running { 0 } else { weights.of(row) };
    flame.add(roots, rows.iter().map(|row| (row.stack, [weights.of(row), waiting(row)])));
    let mut waits: BTreeMap<(u32, State), u64> = BTreeMap::new();
    for row in rows.iter().filter(|row| row.state != State::Running) {
        let sum = waits.entry((row.stack, row.state)).or_default();
        *sum = sum.saturating_add(weights.of(row));
    }
    for ((stack, state), weight) in waits {
        flame.cap(stack, state.name(), weight);
    }
}

impl Exporter for Flamegraph {
    type Options = Options;

    fn export(options: Options) -> Result {
        if options.weight != "samples" {
            prefer_wall();
        }
        let (stacks, events, mut roots) =
            (Stacks::load(Detail::Name)?, join_hybrid_halves(), Roots::new(&options.root));
        let drawn = drawn_events(&events, &options.weight);
        if drawn.len() > 1 {
            roots.name_events(&events);
        }
        let mut rows = roots.totals(&stacks, true)?;
        rows.retain(|row| drawn.contains(&row.event));
        let weights = Weights::new(if drawn.len() > 1 { "samples" } else { &options.weight }, events, &rows);
        let mut flame = Flame::new(&stacks, total(&rows, &weights));
        // Roots that are each too narrow to draw may be most of the graph together.
        let (mut narrow, mut narrow_roots) = (Vec::new(), 0);
        for group in rows.chunk_by(|a, b| (a.event, a.thread) == (b.event, b.thread)) {
            if flame.shows(total(group, &weights)) {
                add(&mut flame, &roots.names(&group[0]), group, &weights);
            } else {
                narrow.extend_from_slice(group);
                narrow_roots += 1;
            }
        }
        if narrow_roots > 0 {
            add(&mut flame, &[format!("[{narrow_roots} others]")], &narrow, &weights);
        }
        let look = |node: &Node| {
            let [weight, waiting] = node.weights;
            Look {
                fill: colour(node, waiting > weight / 2),
                amount: drawn.first().map_or("0 samples".into(), |event| weights.describe(*event, weight)),
                note: if waiting > 0 {
                    format!(", {:.0}% of it waiting", percent(waiting, weight))
                } else {
                    String::new()
                },
            }
        };
        let inputs = || profile::sources().into_iter().map(|source| source.name).collect::<Vec<_>>().join(", ");
        flame.write(&options.title.unwrap_or_else(inputs), look)
    }
}

//! `flamegraph`: one self-contained SVG.

use std::collections::BTreeMap;
use tracehost_flamegraph::{Flame, Look, Node, ROOT, Weights, colour, difference, waiting_colour};
use tracehost_sdk::{
    Exporter, Result,
    timeline::State,
    view::{Event, Events, Key, Request, Root, Row, Weight},
};

pub(crate) struct Flamegraph;
tracehost_sdk::plugin!(Flamegraph: exporter);

#[derive(serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Options {
    weight: Weight,
    root: Root,
    title: Option<String>,
    max_size: Option<u64>,
}

/// A negative weight is as wide as a positive one.
fn width(rows: &[Row]) -> f64 {
    rows.iter().map(|row| row.weight.abs()).sum()
}

fn is_signed(event: &Event) -> bool {
    event.weighs_periods && event.is_signed()
}

/// A box's other weight is its sum with signs if the event has any, and otherwise the part of it that waits.
fn weights(row: &Row, event: &Event) -> Weights {
    let other = if is_signed(event) || row.state != State::Running { row.weight } else { 0.0 };
    Weights { width: row.weight.abs(), other }
}

fn add(flame: &mut Flame, roots: &[String], rows: &[Row], events: &[Event]) {
    flame.add(roots, rows.iter().map(|row| (row.stack, weights(row, &events[row.event]))));
    let mut waits: BTreeMap<(u32, State), f64> = BTreeMap::new();
    for row in rows.iter().filter(|row| row.state != State::Running) {
        *waits.entry((row.stack, row.state)).or_default() += row.weight;
    }
    for ((stack, state), weight) in waits {
        flame.cap(stack, state.name(), weight);
    }
}

fn look(node: &Node, event: Option<&Event>) -> Look {
    let Weights { width, other } = node.weights;
    match event {
        None => Look { fill: colour(node), amount: "0 samples".into(), share: None, note: String::new() },
        Some(event) if is_signed(event) => Look {
            fill: difference(other / width.max(f64::MIN_POSITIVE)),
            amount: event.describe(other),
            share: Some(event.percent(other)),
            note: String::new(),
        },
        Some(event) => Look {
            fill: if other > width / 2.0 && node.kind != ROOT { waiting_colour(node) } else { colour(node) },
            amount: event.describe(width),
            share: None,
            note: if other > 0.0 { format!(", {:.0}% of it waiting", 100.0 * other / width) } else { String::new() },
        },
    }
}

impl Exporter for Flamegraph {
    type Options = Options;

    fn export(options: Options) -> Result {
        let view = Request::main().events(Events::Addable).weight(options.weight).open()?;
        let events = view.events()?;
        let threads = view.threads()?;
        let keys: Vec<Key> = options.root.key().into_iter().chain([Key::State]).collect();
        // The host sums while the stacks are copied.
        let rows = view.totals(&keys)?;
        let stacks = view.stacks()?;
        let rows: Vec<Row> = rows.collect::<Result<_>>()?;
        let mut flame = Flame::new(&stacks, width(&rows));
        if let Some(size) = options.max_size {
            flame.max_bytes = size.try_into().unwrap_or(usize::MAX);
        }
        // Roots that are each too narrow to draw may be most of the graph together.
        let mut narrow = Vec::new();
        let mut narrow_roots = 0;
        for group in rows.chunk_by(|a, b| a.event == b.event && a.thread == b.thread) {
            if flame.shows(width(group)) {
                let event = (events.len() > 1).then(|| events[group[0].event].name.clone());
                let roots: Vec<String> =
                    event.into_iter().chain(options.root.name(&threads[group[0].thread])).collect();
                add(&mut flame, &roots, group, &events);
            } else {
                narrow.extend_from_slice(group);
                narrow_roots += 1;
            }
        }
        if narrow_roots > 0 {
            add(&mut flame, &[format!("[{narrow_roots} others]")], &narrow, &events);
        }
        let inputs = || view.sources().into_iter().map(|source| source.name).collect::<Vec<_>>().join(", ");
        flame.write(&options.title.unwrap_or_else(inputs), |node| look(node, events.first()))
    }
}

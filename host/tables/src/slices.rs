//! The tables `slices`, `arguments`, `flows` and `counters`.

use crate::{
    Cell, Context,
    Spread::{Few, Many, Unique},
    Table,
    context::Owner,
    definition::{Definition, Reader, Row, Scan},
    keyed::{Keyed, Keys},
};
use std::{io, sync::Arc};
use tracehost_model::{Id, Order, SliceId, StackId, ThreadId, TrackId};
use tracehost_view::{CounterReader, Flow, FlowReader, Placement, PlacementReader, RunReader, SliceReader, track_kind};

/// A slice of a track, or with no track, a thread's run on a CPU.
struct Slice {
    id: SliceId,
    track: TrackId,
    /// Empty for a run, which is named after its thread.
    name: String,
    start: u64,
    length: u64,
    placement: Placement,
    is_unfinished: bool,
    stack: StackId,
}

impl Slice {
    fn alone(start: u64, end: u64) -> Self {
        let length = end - start;
        Self {
            id: SliceId::NONE,
            track: TrackId::NONE,
            name: String::new(),
            start,
            length,
            placement: Placement { parent: SliceId::NONE, depth: 0, own: length },
            is_unfinished: false,
            stack: StackId::NONE,
        }
    }

    fn is_run(&self) -> bool {
        self.track == TrackId::NONE
    }
}

struct Slices {
    context: Arc<Context>,
    slices: SliceReader,
    placements: Option<PlacementReader>,
    reads_marks: bool,
    reads_stacks: bool,
    /// Opened once the slices have ended.
    runs: Option<RunReader>,
}

impl Slices {
    fn next_slices(&mut self) -> io::Result<Vec<Row<Slice>>> {
        let batch = self.slices.next_batch()?;
        let ids = self.slices.ids();
        let marks = if self.reads_marks { self.slices.unfinished()? } else { vec![false; ids.len()] };
        let stacks = if self.reads_stacks { self.slices.stacks()? } else { vec![StackId::NONE; ids.len()] };
        let mut rows = Vec::with_capacity(ids.len());
        for (at, name) in batch.name.into_iter().enumerate() {
            let track = TrackId(batch.track[at]);
            let alone = Slice::alone(batch.start[at], batch.end[at]);
            let mut own =
                Slice { id: SliceId(ids[at]), track, name, is_unfinished: marks[at], stack: stacks[at], ..alone };
            if let Some(placements) = &mut self.placements
                && let Some(placement) = placements.next_slice()?
            {
                own.placement = placement;
            }
            rows.push(Row { owner: self.context.track_owner(track), own });
        }
        Ok(rows)
    }

    fn next_batch(&mut self) -> io::Result<Vec<Row<Slice>>> {
        let runs = match &mut self.runs {
            Some(runs) => runs,
            None => {
                let rows = self.next_slices()?;
                if !rows.is_empty() {
                    return Ok(rows);
                }
                self.runs.insert(RunReader::new(self.context.view.clone(), Order::Time)?)
            }
        };
        let batch = runs.next_batch()?;
        let row = |at: usize| Row {
            owner: self.context.thread_owner(ThreadId(batch.thread[at]), batch.cpu[at]),
            own: Slice { is_unfinished: batch.end_state[at] == 0, ..Slice::alone(batch.start[at], batch.end[at]) },
        };
        Ok((0..batch.start.len()).map(row).collect())
    }
}

fn read_slices(scan: Scan) -> io::Result<Reader<Slice>> {
    let view = &scan.context.view;
    let needs_placements = ["parent_id", "depth", "self_ns"].iter().any(|column| scan.uses(column));
    let mut slices = Slices {
        slices: SliceReader::new(view.clone(), Order::Time)?,
        placements: needs_placements.then(|| PlacementReader::new(view)).transpose()?,
        reads_marks: scan.uses("unfinished"),
        reads_stacks: scan.uses("stack_id"),
        runs: None,
        context: scan.context,
    };
    Ok(Box::new(move || slices.next_batch()))
}

fn slices() -> Definition<Slice> {
    let about = "A named stretch of time. One of the kind `sched` is a thread's run on a CPU";
    Definition::new("slices", about, read_slices)
        .sized(|profile| profile.timeline.slices.len() + profile.timeline.runs.len())
        .task()
        .text("kind", Few, |row, context| {
            Cell::Text(if row.own.is_run() { "sched" } else { track_kind(context.track(row.own.track).kind) })
        })
        .text(
            "track",
            Many,
            |row, context| {
                if row.own.is_run() { Cell::Null } else { Cell::Text(&context.track(row.own.track).name) }
            },
        )
        .text("name", Many, |row, context| {
            Cell::Text(if row.own.is_run() { &context.threads[row.owner.thread.index()].name } else { &row.own.name })
        })
        .integer("start_ns", Unique, |row, context| context.time(row.own.start))
        .integer("duration_ns", Unique, |row, _| Cell::integer(row.own.length))
        .integer("slice_id", Unique, |row, _| Cell::id(row.own.id.0))
        .integer("parent_id", Unique, |row, _| Cell::id(row.own.placement.parent.0))
        .integer("depth", Few, |row, _| Cell::integer(row.own.placement.depth))
        .integer("self_ns", Unique, |row, _| Cell::integer(row.own.placement.own))
        .boolean("unfinished", |row, _| Cell::integer(row.own.is_unfinished))
        .integer("stack_id", Unique, |row, _| Cell::id(row.own.stack.0))
        .identities()
}

fn read_arguments(scan: Scan) -> io::Result<Reader<Keyed>> {
    let context = scan.context;
    let mut slices = SliceReader::new(context.view.clone(), Order::Any)?;
    Ok(Box::new(move || {
        let mut rows = Vec::new();
        let mut keys = Keys::default();
        while rows.is_empty() {
            let batch = slices.next_batch()?;
            if batch.track.is_empty() {
                break;
            }
            for (at, id) in slices.ids().into_iter().enumerate() {
                let owner = Owner::input(context.track(TrackId(batch.track[at])).source);
                slices
                    .visit_arguments(at, |key, value| rows.push(Row { owner, own: keys.row(id.into(), key, value) }))?;
            }
        }
        Ok(rows)
    }))
}

fn arguments() -> Definition<Keyed> {
    Definition::new("arguments", "An argument of a slice", read_arguments)
        .sized(|profile| 2 * profile.timeline.slices.len())
        .keyed_by("slice_id")
}

fn read_flows(scan: Scan) -> io::Result<Reader<Flow>> {
    let context = scan.context;
    let mut flows = FlowReader::new(context.view.clone())?;
    Ok(Box::new(move || {
        let row = |flow: Flow| Row { owner: context.track_owner(TrackId(flow.cause.track)), own: flow };
        Ok(flows.next_batch()?.into_iter().map(row).collect())
    }))
}

fn flows() -> Definition<Flow> {
    Definition::new("flows", "An arrow from a slice to one that it led to", read_flows)
        .sized(|profile| profile.timeline.flows.len())
        .integer("from_slice_id", Unique, |row, _| Cell::id(row.own.cause.slice))
        .integer("to_slice_id", Unique, |row, _| Cell::id(row.own.effect.slice))
}

struct Counter {
    track: TrackId,
    time: u64,
    value: f64,
}

fn read_counters(scan: Scan) -> io::Result<Reader<Counter>> {
    let context = scan.context;
    let mut counters = CounterReader::new(context.view.clone(), Order::Time)?;
    Ok(Box::new(move || {
        let batch = counters.next_batch()?;
        let row = |at: usize| {
            let track = TrackId(batch.track[at]);
            Row {
                owner: context.track_owner(track),
                own: Counter { track, time: batch.time[at], value: batch.value[at] },
            }
        };
        Ok((0..batch.time.len()).map(row).collect())
    }))
}

fn counters() -> Definition<Counter> {
    Definition::new("counters", "A counter's new value", read_counters)
        .sized(|profile| profile.timeline.counters.len())
        .task()
        .text("name", Many, |row, context| Cell::Text(&context.track(row.own.track).name))
        .text("unit", Few, |row, context| Cell::Text(&context.track(row.own.track).unit))
        .integer("time_ns", Unique, |row, context| context.time(row.own.time))
        .real("value", |row, _| Cell::Real(row.own.value))
        .identities()
}

pub(crate) fn tables() -> Vec<Arc<dyn Table>> {
    vec![slices().finish(), arguments().finish(), flows().finish(), counters().finish()]
}

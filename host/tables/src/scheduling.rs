//! The tables `thread_states` and `waits`.

use crate::{
    Cell, Context,
    Spread::{Few, Many, Unique},
    Table,
    definition::{Definition, Reader, Row, Scan},
};
use std::{io, sync::Arc};
use tracehost_model::{Id, Order, StringId, ThreadId, ThreadState};
use tracehost_view::{RunReader, WaitReader};

struct Stretch {
    state: ThreadState,
    start: u64,
    length: u64,
    waker: ThreadId,
    reason: StringId,
    is_unfinished: bool,
}

fn next_waits(waits: &mut WaitReader, context: &Context) -> io::Result<Vec<Row<Stretch>>> {
    let batch = waits.next_batch()?;
    let row = |at: usize| Row {
        owner: context.thread_owner(ThreadId(batch.thread[at]), batch.cpu[at]),
        own: Stretch {
            state: ThreadState(batch.state[at]),
            start: batch.start[at],
            length: batch.end[at] - batch.start[at],
            waker: ThreadId(batch.waker[at]),
            reason: StringId(batch.reason[at]),
            is_unfinished: batch.unfinished[at],
        },
    };
    Ok((0..batch.start.len()).map(row).collect())
}

fn next_runs(runs: &mut RunReader, context: &Context) -> io::Result<Vec<Row<Stretch>>> {
    let batch = runs.next_batch()?;
    let row = |at: usize| Row {
        owner: context.thread_owner(ThreadId(batch.thread[at]), batch.cpu[at]),
        own: Stretch {
            state: ThreadState::RUNNING,
            start: batch.start[at],
            length: batch.end[at] - batch.start[at],
            waker: ThreadId::NONE,
            reason: StringId::NONE,
            is_unfinished: batch.end_state[at] == 0,
        },
    };
    Ok((0..batch.start.len()).map(row).collect())
}

fn read_waits(scan: Scan) -> io::Result<Reader<Stretch>> {
    let context = scan.context;
    let mut waits = WaitReader::new(context.view.clone())?;
    Ok(Box::new(move || next_waits(&mut waits, &context)))
}

fn read_states(scan: Scan) -> io::Result<Reader<Stretch>> {
    let context = scan.context;
    let mut runs = RunReader::new(context.view.clone(), Order::Any)?;
    let mut waits = WaitReader::new(context.view.clone())?;
    Ok(Box::new(move || {
        let rows = next_runs(&mut runs, &context)?;
        if rows.is_empty() { next_waits(&mut waits, &context) } else { Ok(rows) }
    }))
}

fn with_columns(table: Definition<Stretch>) -> Definition<Stretch> {
    table
        .sized(|profile| 2 * profile.timeline.runs.len())
        .task()
        .text("state", Few, |row, _| Cell::Text(row.own.state.name()))
        .integer("start_ns", Unique, |row, context| context.time(row.own.start))
        .integer("duration_ns", Unique, |row, _| Cell::integer(row.own.length))
        .integer("waker_tid", Many, |row, context| {
            context.thread(row.own.waker).map_or(Cell::Null, |waker| Cell::task_number(waker.tid))
        })
        .text("waker_comm", Many, |row, context| {
            context.thread(row.own.waker).map_or(Cell::Null, |waker| Cell::Text(&waker.name))
        })
        .text("reason", Many, |row, context| {
            let reasons = context.view.profile().timeline.blocked_reasons.rows();
            reasons.get(row.own.reason.index()).map_or(Cell::Null, |reason| Cell::Text(reason))
        })
        .boolean("unfinished", |row, _| Cell::integer(row.own.is_unfinished))
        .integer("waker_thread_id", Many, |row, context| {
            Cell::optional(context.thread(row.own.waker).map(|waker| waker.task.index()))
        })
        .identities()
}

pub(crate) fn tables() -> Vec<Arc<dyn Table>> {
    let states = Definition::new("thread_states", "A stretch that a thread spent in one state", read_states);
    let waits = Definition::new("waits", "The same, without the state `running`", read_waits);
    vec![with_columns(states).finish(), with_columns(waits).finish()]
}

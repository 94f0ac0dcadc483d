//! The tables `processes` and `threads`.

use crate::{
    Cell, Context,
    Spread::Many,
    Table,
    definition::{Definition, Reader, Row, Scan, all_at_once},
};
use foldhash::HashSet;
use std::{collections::BTreeMap, io, sync::Arc};
use tracehost_model::{Id, NO_CPU, ProcessId, Thread, ThreadId};

/// Each thread that passes under any of its names, by the row of its last name.
fn latest_rows(context: &Context) -> Vec<ThreadId> {
    let rows = || (0..).map(ThreadId).zip(context.view.profile().threads.rows());
    let mut passing = HashSet::default();
    for (id, thread) in rows() {
        if context.view.keeps_thread(id) {
            passing.insert(thread.task);
        }
    }
    let mut latest = BTreeMap::new();
    for (id, thread) in rows() {
        if passing.contains(&thread.task) && (thread.is_latest || !latest.contains_key(&thread.task)) {
            latest.insert(thread.task, id);
        }
    }
    latest.into_values().collect()
}

fn rows_of(threads: impl IntoIterator<Item = ThreadId>, context: &Context) -> io::Result<Reader<()>> {
    all_at_once(threads.into_iter().map(|id| Row { owner: context.thread_owner(id, NO_CPU), own: () }).collect())
}

fn thread_of<'a>(row: &Row<()>, context: &'a Context) -> &'a Thread {
    &context.threads[row.owner.thread.index()]
}

fn read_threads(scan: Scan) -> io::Result<Reader<()>> {
    rows_of(latest_rows(&scan.context), &scan.context)
}

/// Each process by its main thread, or else by any other.
fn read_processes(scan: Scan) -> io::Result<Reader<()>> {
    let context = &scan.context;
    let mut members = BTreeMap::new();
    for id in latest_rows(context) {
        let thread = &context.threads[id.index()];
        let process = context.process_ids[id.index()];
        if process != ProcessId::NONE && (thread.tid == thread.pid || !members.contains_key(&process)) {
            members.insert(process, id);
        }
    }
    rows_of(members.into_values(), context)
}

fn command_line<'a>(row: &Row<()>, context: &'a Context) -> Cell<'a> {
    match &thread_of(row, context).command_line {
        Some(line) if context.view.options().with_arguments => Cell::Text(line),
        _ => Cell::Null,
    }
}

fn run<'a>(row: &Row<()>, context: &Context) -> Cell<'a> {
    let thread = thread_of(row, context);
    if context.view.profile().sources[thread.source.index()].runs.is_empty() {
        return Cell::Null;
    }
    Cell::optional(context.view.run_of(thread))
}

pub(crate) fn tables() -> Vec<Arc<dyn Table>> {
    let processes = Definition::new("processes", "A process", read_processes)
        .process_id()
        .pid()
        .text("process", Many, |row, context| Cell::Text(&thread_of(row, context).process_name))
        .text("command_line", Many, command_line)
        .integer("run", Many, run);
    let threads = Definition::new("threads", "A thread, under its last name", read_threads)
        .identities()
        .thread()
        .text("process", Many, |row, context| Cell::Text(&thread_of(row, context).process_name))
        .integer("run", Many, run);
    vec![processes.finish(), threads.finish()]
}

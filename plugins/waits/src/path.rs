//! `--critical-path`: the user's filters say which thread, and which of its time.

use crate::no_scheduling;
use serde::Serialize;
use std::collections::BTreeMap;
use tracehost_scheduling::{
    Moment, Stretch, Threads, Who,
    critical_path::{self, Extent, Path},
    duration,
};
use tracehost_sdk::{
    Error, Result, context,
    view::{Order, View},
};

#[derive(Serialize)]
pub struct Report {
    critical_path: OfThread,
}

#[derive(Serialize)]
struct OfThread {
    #[serde(flatten)]
    who: Who,
    start_ns: Moment,
    end_ns: Moment,
    #[serde(flatten)]
    path: Path,
}

/// The time that passes the filters, by task.
fn chosen_time(view: &View, threads: &Threads) -> Result<BTreeMap<usize, Vec<Stretch>>> {
    let runs =
        view.runs(Order::Any)?.map(|run| run.map(|run| Stretch { thread: run.thread, start: run.start, end: run.end }));
    let waits =
        view.waits()?.map(|wait| wait.map(|wait| Stretch { thread: wait.thread, start: wait.start, end: wait.end }));
    let mut by_task: BTreeMap<usize, Vec<Stretch>> = BTreeMap::new();
    for stretch in runs.chain(waits) {
        let stretch = stretch?;
        if !threads.is_idle(stretch.thread) && stretch.start < stretch.end {
            by_task.entry(threads.task(stretch.thread)).or_default().push(stretch);
        }
    }
    Ok(by_task)
}

/// The only thread, or the main thread of the only process.
fn choose(tasks: &[usize], threads: &Threads) -> Result<usize> {
    const MAX_LISTED: usize = 8;
    let rows = || tasks.iter().map(|task| &threads.rows[*task]);
    let Some(first) = rows().next() else { return Err(no_scheduling()) };
    if let [only] = tasks {
        return Ok(*only);
    }
    if rows().all(|row| row.source == first.source && row.pid == first.pid)
        && let Some(main) = rows().position(|row| row.tid == row.pid)
    {
        context::note(&format!("following the main thread of {}; --tid or --comm picks another", tasks.len()));
        return Ok(tasks[main]);
    }
    let names: Vec<String> = tasks.iter().take(MAX_LISTED).map(|task| threads.who(*task).to_string()).collect();
    Err(Error::Usage(format!(
        "--critical-path follows one thread, and there are {}; pick one with --tid, --comm or --slice, such as {}",
        tasks.len(),
        names.join(", ")
    )))
}

impl Report {
    pub fn new(view: &View, threads: &Threads, limit: usize, extent: Extent) -> Result<Self> {
        let mut by_task = chosen_time(view, threads)?;
        let task = choose(&Vec::from_iter(by_task.keys().copied()), threads)?;
        let mut stretches = by_task.remove(&task).unwrap_or_default();
        drop(by_task);
        stretches.sort_by_key(|stretch| stretch.start);
        stretches.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            if touches {
                kept.end = kept.end.max(next.end);
            }
            touches
        });
        let start_ns = threads.moment(stretches[0].start);
        let end_ns = threads.moment(stretches[stretches.len() - 1].end);
        let path = critical_path::follow(&[stretches], threads, limit, extent)?.remove(0);
        Ok(Self { critical_path: OfThread { who: threads.who(task), start_ns, end_ns, path } })
    }

    pub fn table(&self) -> String {
        let OfThread { who, start_ns, end_ns, path } = &self.critical_path;
        let length = duration(path.duration_ns);
        format!("Critical path of {who}: {length} within {start_ns}..{end_ns}\n\n{}", path.lines())
    }
}

//! `--critical-path`: the user's filters say which thread, and which of its time.

use crate::no_scheduling;
use serde::Serialize;
use std::collections::BTreeMap;
use tracehost_scheduling::{
    Stretch, Threads, Who,
    critical_path::{self, Path},
    duration, moment,
};
use tracehost_sdk::{Error, Result, context, profile, timeline};

#[derive(Serialize)]
pub struct Report {
    critical_path: OfThread,
}

#[derive(Serialize)]
struct OfThread {
    #[serde(flatten)]
    who: Who,
    start_ns: u64,
    end_ns: u64,
    #[serde(flatten)]
    path: Path,
}

/// The time that passes the filters, by task.
fn chosen_time(threads: &Threads) -> Result<BTreeMap<usize, Vec<Stretch>>> {
    let runs = timeline::runs(false).map(|run| run.map(|run| (run.thread, run.start, run.end)));
    let waits = timeline::waits().map(|wait| wait.map(|wait| (wait.thread, wait.start, wait.end)));
    let mut by_task: BTreeMap<usize, Vec<Stretch>> = BTreeMap::new();
    for row in runs.chain(waits) {
        let (thread, start, end) = row?;
        if !threads.is_idle(thread) && start < end {
            by_task.entry(threads.task(thread)).or_default().push(Stretch { thread, start, end });
        }
    }
    Ok(by_task)
}

/// The only thread, or the main thread of the only process.
fn choose(tasks: &[usize], threads: &Threads) -> Result<usize> {
    const LISTED: usize = 8;
    let rows = || tasks.iter().map(|task| &threads.rows[*task]);
    let Some(first) = rows().next() else { return Err(no_scheduling()) };
    if let [only] = tasks {
        return Ok(*only);
    }
    if rows().all(|row| (row.source, row.pid) == (first.source, first.pid))
        && let Some(main) = rows().position(|row| row.tid == row.pid)
    {
        context::note(&format!("following the main thread of {}; --tid or --comm picks another", tasks.len()));
        return Ok(tasks[main]);
    }
    let names: Vec<String> = tasks.iter().take(LISTED).map(|task| threads.who(*task).to_string()).collect();
    Err(Error::Usage(format!(
        "--critical-path follows one thread, and there are {}; pick one with --tid, --comm or --slice, such as {}",
        tasks.len(),
        names.join(", ")
    )))
}

impl Report {
    pub fn new(threads: &Threads, limit: usize, with_steps: bool) -> Result<Self> {
        let mut by_task = chosen_time(threads)?;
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
        let (start_ns, end_ns) = (stretches[0].start, stretches[stretches.len() - 1].end);
        profile::lift_filters();
        let path = critical_path::follow(&[stretches], threads, limit, with_steps)?.remove(0);
        Ok(Self { critical_path: OfThread { who: threads.who(task), start_ns, end_ns, path } })
    }

    pub fn table(&self) -> String {
        let OfThread { who, start_ns, end_ns, path } = &self.critical_path;
        let (length, start, end) = (duration(path.duration_ns), moment(*start_ns), moment(*end_ns));
        format!("Critical path of {who}: {length} within {start}..{end}\n\n{}", path.lines())
    }
}

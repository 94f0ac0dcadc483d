//! Binder calls, from `binder_transaction` events.

use crate::{Stretch, Threads, index::Index};
use foldhash::HashMap;
use tracehost_sdk::{Result, view::Traced};

/// A call that got a reply.
pub struct Call {
    /// The caller, from its request to the reply.
    pub caller: Stretch,
    /// The thread that replied.
    pub server: usize,
}

/// Shows `visit` each call, in the order of the replies.
pub fn for_each_call(threads: &Threads, mut visit: impl FnMut(Call)) -> Result {
    let kinds = threads.view.event_kinds()?;
    let Some(kind) = kinds.iter().position(|kind| kind.name == "binder_transaction" && kind.count > 0) else {
        return Ok(());
    };
    // A reply answers its receiver's latest request. By source and tid: that thread, and the time.
    let mut requests: HashMap<(u32, i64), (usize, u64)> = HashMap::default();
    threads.view.for_each_event(Traced::Unmodelled, |event| {
        if event.kind != kind {
            return Ok(());
        }
        let sender = &threads.rows[event.thread];
        if event.number("reply").unwrap_or(0) == 0 {
            requests.insert((sender.source, sender.tid.into()), (event.thread, event.time));
        // The kernel's text has other names than its binary records.
        } else if let Some(tid) = event.number("to_thread").or(event.number("dest_thread"))
            && let Some((thread, start)) = requests.remove(&(sender.source, tid))
        {
            visit(Call { caller: Stretch { thread, start, end: event.time }, server: event.thread });
        }
        Ok(())
    })
}

/// Calls by their callers and times.
pub(crate) struct Calls {
    index: Index,
    servers: Vec<usize>,
}

impl Calls {
    /// Reads those that `is_wanted` lets pass by their start and end.
    pub fn load(threads: &Threads, is_wanted: impl Fn(u64, u64) -> bool) -> Result<Self> {
        let mut stretches = Vec::new();
        let mut servers = Vec::new();
        for_each_call(threads, |Call { caller, server }| {
            if is_wanted(caller.start, caller.end) {
                stretches.push((threads.task(caller.thread), caller.start, caller.end));
                servers.push(server);
            }
        })?;
        Ok(Self { index: Index::new(stretches), servers })
    }

    /// The thread that answered the call which a task was in at a moment.
    pub fn server(&self, task: usize, time: u64) -> Option<usize> {
        self.index.overlaps(task, time, time).next().map(|(position, _)| self.servers[position])
    }
}

//! Binder calls, from `binder_transaction` events.

use crate::{Threads, index::Index};
use foldhash::HashMap;
use tracehost_sdk::{Result, view::Traced};

/// The calls that got a reply.
pub struct Calls {
    /// By the caller, from its request to the reply.
    index: Index,
    servers: Vec<usize>,
}

impl Calls {
    /// Reads those that `is_wanted` lets pass by their start and end.
    pub fn load(threads: &Threads, is_wanted: impl Fn(u64, u64) -> bool) -> Result<Self> {
        let mut stretches = Vec::new();
        let mut servers = Vec::new();
        let kind =
            threads.view.event_kinds()?.iter().position(|kind| kind.name == "binder_transaction" && kind.count > 0);
        if let Some(kind) = kind {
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
                    && let Some((caller, start)) = requests.remove(&(sender.source, tid))
                    && is_wanted(start, event.time)
                {
                    stretches.push((threads.task(caller), start, event.time));
                    servers.push(event.thread);
                }
                Ok(())
            })?;
        }
        Ok(Self { index: Index::new(stretches), servers })
    }

    /// The thread that answered the call which a task was in at a moment.
    pub fn server(&self, task: usize, time: u64) -> Option<usize> {
        self.index.overlaps(task, time, time).next().map(|(position, _)| self.servers[position])
    }
}

//! What the trackers of calls need beside their own events: forks, ends, losses, and the recorder's facts.

use super::{OrderedEvent, OrderedEvents, kind};
use crate::{
    perf::{
        attr::{Attrs, Purpose},
        changes::{Change, TimedChange},
        facts::Facts,
        threads,
    },
    tracepoint::{Importer, probes::Site},
};
use foldhash::HashMap;
use tracehost_model::{Blob, Builder, NO_CPU};

impl OrderedEvents {
    pub fn note_loss(&mut self, id: u64, time: u64) {
        const MAX_LOSSES: usize = 1 << 20;
        if self.losses.len() < MAX_LOSSES {
            self.losses.push((id, time));
        }
    }

    /// Adds what the trackers of calls need beside their own events.
    pub fn add_what_ends_calls(&mut self, changes: &[TimedChange], attrs: &Attrs) {
        let mut push = |time, pid, tid, kind| {
            self.list.push(OrderedEvent { time, record: Blob::default(), pid, tid, cpu: NO_CPU, kind });
        };
        for &(id, time) in &self.losses {
            if attrs.by_id.get(&id).is_some_and(|index| attrs.list[*index].purpose == Purpose::Trace) {
                push(time, 0, 0, kind::GAP);
            }
        }
        let mut changes: Vec<&TimedChange> = changes.iter().collect();
        changes.sort_by_key(|timed| timed.time);
        // How many threads each process has.
        let mut threads = HashMap::<i32, i64>::default();
        for &TimedChange { time, ref change } in changes {
            match *change {
                Change::Name { pid, .. } if time == 0 => *threads.entry(pid).or_default() += 1,
                Change::Name { pid, tid, is_exec: true, .. } => push(time, pid, tid, kind::RAN_ANOTHER_PROGRAM),
                Change::Fork { pid, parent_pid, .. } => {
                    *threads.entry(pid).or_default() += 1;
                    if pid != parent_pid {
                        push(time, parent_pid, pid, kind::FORKED);
                    }
                }
                Change::Exit { pid, tid } => {
                    push(time, pid, tid, kind::THREAD_ENDED);
                    let count = threads.entry(pid).or_default();
                    *count -= 1;
                    if *count == 0 {
                        push(time, pid, tid, kind::PROCESS_ENDED);
                    }
                }
                _ => {}
            }
        }
    }
}

/// Tells the trackers of calls what the recorder said of them.
pub(super) fn describe(facts: Facts, importer: &mut Importer, builder: &mut Builder) {
    importer.syscalls.has_stacks = facts.purposes.iter().any(|(_, purpose)| *purpose == Purpose::CallStacks);
    importer.syscalls.existing = (!facts.descriptors.is_empty()).then_some(facts.descriptors);
    for site in facts.probe_sites {
        importer.probes.sites.insert(site.number, Site { roles: site.roles, name: site.name.into() });
    }
    importer.probes.cost = facts.probe_cost;
    importer.probes.return_size = if builder.source().get("arch") == Some("x86_64") { 8 } else { 0 };
}

pub(super) fn follow(row: &OrderedEvent, importer: &mut Importer, builder: &mut Builder) {
    let time = threads::convert(builder.clock(), row.time);
    match row.kind {
        kind::GAP => importer.abandon_calls(builder),
        kind::FORKED => importer.syscalls.note_fork(row.pid, row.tid, time),
        kind::PROCESS_ENDED => importer.syscalls.note_end_of_process(row.pid, time),
        _ => {
            let task = threads::task(builder, row.pid, row.tid, time);
            importer.probes.end_task(task, time, builder);
            if row.kind == kind::THREAD_ENDED {
                importer.syscalls.end_task(task, time);
            }
        }
    }
}

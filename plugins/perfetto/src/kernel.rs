//! What Perfetto wants as ftrace events. It builds CPU tracks and thread states from these.

use crate::Packets;
use std::collections::BTreeMap;
use tracehost_plugin_shared::proto::Proto;
use tracehost_sdk::{
    Result,
    profile::Thread,
    timeline::{self, Run},
};

/// One `FtraceEvent` in a bundle of its own. `field` says which event it is.
pub fn event(
    packets: &mut Packets,
    time: u64,
    cpu: u32,
    tid: i32,
    field: u64,
    fill: impl FnOnce(&mut Proto) -> &mut Proto,
) -> Result {
    packets.write(1, |packet| {
        packet.message(1, |bundle| {
            bundle.uint(1, cpu).message(2, |event| event.uint(1, time).uint(2, tid.max(0) as u32).message(field, fill))
        })
    })
}

/// A `sched_switch`. Where either side is not known, the CPU is shown as idle.
fn switch(
    packets: &mut Packets,
    threads: &[Thread],
    time: u64,
    cpu: u32,
    from: Option<&Run>,
    to: Option<&Run>,
) -> Result {
    let task = |run: Option<&Run>| {
        run.map_or(("swapper", 0, 120), |run| {
            (threads[run.thread].name.as_str(), threads[run.thread].tid, run.priority)
        })
    };
    // These bits mean the same in every kernel. Idle and parked threads count as sleeping.
    let state = match from.and_then(|run| run.end_state).unwrap_or('R') {
        'R' => 0,
        'D' => 2,
        'T' => 4,
        't' => 8,
        'X' | 'x' => 16,
        'Z' => 32,
        _ => 1,
    };
    let (from, to) = (task(from), task(to));
    event(packets, time, cpu, from.1, 4, |e| {
        e.bytes(1, from.0).int(2, from.1).int(3, from.2).int(4, state).bytes(5, to.0).int(6, to.1).int(7, to.2)
    })
}

pub fn scheduling(packets: &mut Packets, threads: &[Thread]) -> Result {
    let mut running: BTreeMap<u32, Run> = BTreeMap::new();
    for run in timeline::runs(true) {
        let run = run?;
        if let Some((time, waker)) = run.woken {
            let thread = &threads[run.thread];
            let waker = threads.get(waker).map_or(0, |waker| waker.tid);
            event(packets, time, run.cpu, waker, 20, |e| {
                e.bytes(1, &thread.name).int(2, thread.tid).int(3, run.priority).int(5, run.cpu)
            })?;
        }
        let mut before = running.insert(run.cpu, run);
        if let Some(ended) = before.take_if(|before| before.end < run.start) {
            switch(packets, threads, ended.end, run.cpu, Some(&ended), None)?;
        }
        switch(packets, threads, run.start, run.cpu, before.as_ref(), Some(&run))?;
    }
    running
        .values()
        .filter(|run| threads[run.thread].tid != 0)
        .try_for_each(|run| switch(packets, threads, run.end, run.cpu, Some(run), None))
}

/// Every other event, as a `GenericFtraceEvent` with its `name=value` pairs as fields.
pub fn other_events(packets: &mut Packets, threads: &[Thread]) -> Result {
    let kinds = timeline::event_kinds();
    for row in timeline::events(true) {
        let row = row?;
        let mut fields: Vec<(&str, String)> = Vec::new();
        for word in row.fields.split(' ') {
            let is_key = |key: &str| {
                !key.is_empty()
                    && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
                    && fields.iter().all(|field| field.0 != key)
            };
            match (word.split_once('=').filter(|pair| is_key(pair.0)), fields.last_mut()) {
                (Some((key, value)), _) => fields.push((key, value.into())),
                (None, Some((_, value))) => value.extend([" ", word]),
                (None, None) => fields.push(("text", word.into())),
            }
        }
        event(packets, row.time, row.cpu, threads[row.thread].tid, 327, |generic| {
            fields.iter().fold(generic.bytes(1, &kinds[row.kind].name), |generic, (key, value)| {
                generic.message(2, |field| match value.parse::<i64>() {
                    Ok(number) => field.bytes(1, key).int(4, number),
                    Err(_) => field.bytes(1, key).bytes(3, value),
                })
            })
        })?;
    }
    Ok(())
}

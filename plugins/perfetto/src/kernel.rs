//! What Perfetto wants as ftrace events. It builds CPU tracks and thread states from these.

use crate::packets::{Origin, Packets};
use std::collections::BTreeMap;
use tracehost_protobuf::perfetto::{ftrace_event, generic_event, generic_field, sched_switch, sched_waking};
use tracehost_sdk::{
    NONE, Result, context,
    timeline::{Run, Value},
    view::{Order, Traced, View},
};

const DEFAULT_PRIORITY: i32 = 120;

/// One side of a switch.
struct Task<'a> {
    comm: &'a str,
    tid: i32,
    priority: i32,
}

/// Where it is not known who ran, the CPU is shown as idle.
fn task<'a>(packets: &mut Packets<'a>, run: Option<&Run>) -> Result<Task<'a>> {
    let Some(run) = run else { return Ok(Task { comm: "swapper", tid: 0, priority: DEFAULT_PRIORITY }) };
    let (_, tid) = packets.ids(run.thread, run.start)?;
    Ok(Task { comm: &packets.threads[run.thread].name, tid, priority: run.priority })
}

/// These bits mean the same in every kernel. Idle and parked threads count as sleeping.
fn state_bits(letter: char) -> i32 {
    match letter {
        'R' => 0,
        'D' => 2,
        'T' => 4,
        't' => 8,
        'X' | 'x' => 16,
        'Z' => 32,
        _ => 1,
    }
}

fn switch(packets: &mut Packets, time: u64, cpu: u32, from: Option<&Run>, to: Option<&Run>) -> Result {
    let state = state_bits(from.and_then(|run| run.end_state).unwrap_or('R'));
    let from = task(packets, from)?;
    let to = task(packets, to)?;
    let origin = Origin { time, cpu, tid: from.tid, in_interrupt: false };
    packets.kernel_event(origin, ftrace_event::SCHED_SWITCH, |event| {
        event
            .bytes(sched_switch::PREV_COMM, from.comm)
            .int(sched_switch::PREV_PID, from.tid)
            .int(sched_switch::PREV_PRIO, from.priority)
            .int(sched_switch::PREV_STATE, state)
            .bytes(sched_switch::NEXT_COMM, to.comm)
            .int(sched_switch::NEXT_PID, to.tid)
            .int(sched_switch::NEXT_PRIO, to.priority)
    })
}

fn wake(packets: &mut Packets, run: &Run) -> Result {
    let Some((time, waker)) = run.woken else { return Ok(()) };
    let woken = task(packets, Some(run))?;
    let (_, tid) = packets.ids(waker, time)?;
    let origin = Origin { time, cpu: run.cpu, tid, in_interrupt: waker == NONE as usize };
    packets.kernel_event(origin, ftrace_event::SCHED_WAKING, |event| {
        event
            .bytes(sched_waking::COMM, woken.comm)
            .int(sched_waking::PID, woken.tid)
            .int(sched_waking::PRIO, woken.priority)
            .int(sched_waking::TARGET_CPU, run.cpu)
    })
}

pub fn scheduling(packets: &mut Packets, view: &View) -> Result {
    let mut running: BTreeMap<u32, Run> = BTreeMap::new();
    let mut without_cpu = 0u64;
    for run in view.runs(Order::Time)? {
        let run = run?;
        if run.cpu == NONE {
            without_cpu += 1;
            continue;
        }
        let mut before = running.insert(run.cpu, run);
        if let Some(ended) = before.take_if(|before| before.end < run.start) {
            switch(packets, ended.end, run.cpu, Some(&ended), None)?;
        }
        wake(packets, &run)?;
        switch(packets, run.start, run.cpu, before.as_ref(), Some(&run))?;
    }
    for run in running.values() {
        if packets.threads[run.thread].tid != 0 {
            switch(packets, run.end, run.cpu, Some(run), None)?;
        }
    }
    if without_cpu > 0 {
        context::warn(&format!("{without_cpu} runs are left out: Perfetto needs their CPU, which was not recorded"));
    }
    packets.end_bundles()
}

/// Every other event, as a `GenericFtraceEvent`.
pub fn other_events(packets: &mut Packets, view: &View) -> Result {
    let kinds = view.event_kinds()?;
    view.for_each_event(Traced::Unmodelled, |event| {
        let (_, tid) = packets.ids(event.thread, event.time)?;
        let origin = Origin { time: event.time, cpu: event.cpu, tid, in_interrupt: false };
        packets.kernel_event(origin, ftrace_event::GENERIC, |generic| {
            generic.bytes(generic_event::EVENT_NAME, &kinds[event.kind].name);
            for (name, value) in event.fields {
                generic.message(generic_event::FIELD, |field| {
                    field.bytes(generic_field::NAME, name);
                    match value {
                        Value::Signed(number) => field.int(generic_field::INT_VALUE, *number),
                        Value::Unsigned(number) => field.uint(generic_field::UINT_VALUE, *number),
                        Value::Text(text) => field.bytes(generic_field::STR_VALUE, text),
                        _ => field,
                    }
                });
            }
            generic
        })
    })?;
    packets.end_bundles()
}

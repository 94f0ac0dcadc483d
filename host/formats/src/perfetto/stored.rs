//! The form in which a kernel event is kept: a tag, its numbers, and then its bytes.

use super::event::{Layout, Switch, Waking};
use crate::tracepoint::meaning::Task;
use bytemuck::{Pod, bytes_of};
use tracehost_protobuf::Fields;

const MESSAGE: u8 = 0;
const SWITCH: u8 = 1;
const WAKING: u8 = 2;

/// What one of the `put_` functions wrote.
pub(super) enum Stored<'a> {
    Message { layout: Layout, fields: Fields<'a> },
    Switch { from: Task<'a>, state_bits: u32, to: Task<'a> },
    Waking(Waking<'a>),
}

#[derive(Clone, Copy, Pod, bytemuck::Zeroable)]
#[repr(C)]
struct TaskHeader {
    tid: i32,
    priority: i32,
    comm_length: u32,
}

pub(super) fn put_message(layout: Layout, fields: &Fields, out: &mut Vec<u8>) {
    out.push(MESSAGE);
    out.extend_from_slice(bytes_of(&layout));
    out.extend_from_slice(fields.rest());
}

pub(super) fn put_switch(switch: &Switch, out: &mut Vec<u8>) {
    out.push(SWITCH);
    put_task(switch.from, out);
    out.extend_from_slice(bytes_of(&switch.state_bits));
    put_task(switch.to, out);
}

pub(super) fn put_waking(waking: &Waking, out: &mut Vec<u8>) {
    out.push(WAKING);
    put_task(waking.task, out);
    out.extend_from_slice(bytes_of(&waking.target_cpu));
}

fn put_task(task: Task, out: &mut Vec<u8>) {
    let header = TaskHeader { tid: task.tid, priority: task.priority, comm_length: task.comm.len() as u32 };
    out.extend_from_slice(bytes_of(&header));
    out.extend_from_slice(task.comm);
}

/// None if the event was too long to keep whole.
pub(super) fn take(mut bytes: &[u8]) -> Option<Stored<'_>> {
    let rest = &mut bytes;
    Some(match take_value(rest)? {
        MESSAGE => Stored::Message { layout: take_value(rest)?, fields: Fields::new(rest) },
        SWITCH => Stored::Switch { from: take_task(rest)?, state_bits: take_value(rest)?, to: take_task(rest)? },
        _ => Stored::Waking(Waking { task: take_task(rest)?, target_cpu: take_value(rest)? }),
    })
}

fn take_value<T: Pod>(rest: &mut &[u8]) -> Option<T> {
    rest.split_off(..size_of::<T>()).map(bytemuck::pod_read_unaligned)
}

fn take_task<'a>(rest: &mut &'a [u8]) -> Option<Task<'a>> {
    let TaskHeader { tid, priority, comm_length } = take_value(rest)?;
    Some(Task { comm: rest.split_off(..comm_length as usize)?, tid, priority })
}

//! perf's times and threads, as the builder's.

use super::changes::Change;
use tracehost_model::{Builder, ClockMap, Origin, TaskId, Time};

const OWN_SHELL: &[u8] = b"tracehost-sh";

/// A record's time on the builder's clock. 0 is no time.
#[inline]
pub(super) fn convert(clock: &ClockMap, time: u64) -> Time {
    if time == 0 { Time::UNKNOWN } else { clock.convert(Time::from_unsigned(time)) }
}

/// The task that a record names.
pub(super) fn task(builder: &mut Builder, pid: i32, tid: i32, time: Time) -> TaskId {
    builder.task((pid >= 0).then_some(pid), tid, time)
}

/// Tells the builder what a change means for threads and processes.
pub(super) fn apply(change: &Change, time: Time, builder: &mut Builder) {
    match *change {
        Change::CommandLine { pid, ref text } => builder.set_command_line(pid, time, Some(text)),
        Change::Name { pid, tid, ref name, is_exec } => {
            if is_exec {
                builder.set_command_line(pid, time, None);
            }
            let named = task(builder, pid, tid, time);
            // What tracehost's shell runs on the target stays marked as tracehost's own.
            if builder.task_name(named, time) != Some(OWN_SHELL) {
                builder.name_task(named, time, name.as_bytes());
            }
        }
        Change::Fork { pid, tid, parent_pid, parent_tid, .. } if tid >= 0 => {
            let parent = task(builder, parent_pid, parent_tid, time);
            let name = builder.task_name(parent, time).map(<[u8]>::to_vec);
            if pid != parent_pid {
                builder.inherit_command_line(pid, parent_pid, time);
            }
            let child = builder.begin_task(tid, Origin::Process(pid), time);
            if let Some(name) = name {
                builder.name_task(child, time, &name);
            }
        }
        Change::Exit { pid, tid } if time != Time::UNKNOWN => {
            let ended = task(builder, pid, tid, time);
            builder.exit_task(ended, time);
        }
        Change::Map(_) | Change::Fork { .. } | Change::Exit { .. } => {}
    }
}

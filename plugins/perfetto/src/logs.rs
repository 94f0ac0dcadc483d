//! Log lines, as logcat's.

use crate::packets::{PLAIN, Packets};
use tracehost_protobuf::perfetto::{LOG_LEVELS, android_log, builtin_clock, clock, clock_snapshot, log_event, packet};
use tracehost_sdk::{Result, context, view::View};

/// Perfetto takes the times of log lines for calendar times. This says that those are the trace's own.
fn equate_clocks(packets: &mut Packets, time: u64) -> Result {
    packets.write(PLAIN, |packet| {
        packet.message(packet::CLOCK_SNAPSHOT, |snapshot| {
            for id in [builtin_clock::BOOTTIME, builtin_clock::REALTIME] {
                snapshot
                    .message(clock_snapshot::CLOCKS, |one| one.uint(clock::CLOCK_ID, id).uint(clock::TIMESTAMP, time));
            }
            snapshot
        })
    })
}

/// After a copied trace, our clock snapshot would clash with that trace's own.
pub fn warn_of_loss(view: &View) -> Result {
    let count = view.logs()?.take_while(Result::is_ok).count();
    if count > 0 {
        context::warn(&format!("{count} log lines are left out: their clock would clash with the trace's"));
    }
    Ok(())
}

pub fn write(packets: &mut Packets, view: &View) -> Result {
    let mut logs = view.logs()?.peekable();
    let Some(Ok(first)) = logs.peek() else { return logs.next().transpose().map(drop) };
    equate_clocks(packets, first.time)?;
    for log in logs {
        let log = log?;
        let (pid, tid) = packets.ids(log.thread as usize, log.time)?;
        let priority = LOG_LEVELS.iter().rposition(|letter| *letter == log.level).unwrap_or(0);
        packets.write(PLAIN, |packet| {
            packet.uint(packet::TIMESTAMP, log.time).message(packet::ANDROID_LOG, |lines| {
                lines.message(android_log::EVENTS, |line| {
                    line.int(log_event::PID, pid)
                        .int(log_event::TID, tid)
                        .uint(log_event::TIMESTAMP, log.time)
                        .bytes(log_event::TAG, &log.tag)
                        .uint(log_event::PRIO, priority as u64)
                        .bytes(log_event::MESSAGE, &log.message)
                })
            })
        })?;
    }
    Ok(())
}

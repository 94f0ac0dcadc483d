//! Samples, as `PerfSample`s with interned stacks. Each event is a sequence of its own.

use crate::{Packets, ids};
use tracehost_sdk::{
    NONE, Result,
    profile::{self, Detail, Stacks, Thread},
};

/// Starts a sequence: names its event, and interns every mapping and frame. Interned ids start at 1.
fn start(packets: &mut Packets, sequence: usize, event: &str, stacks: &Stacks) -> Result {
    packets.write(sequence, |packet| {
        packet
            .uint(13, 1u32)
            .message(59, |defaults| defaults.message(12, |perf| perf.message(1, |timebase| timebase.bytes(10, event))))
    })?;
    let mut known = vec![false; stacks.modules.len()];
    for (id, frame) in (1u64..).zip(&stacks.frames) {
        let (module, mapping) = (stacks.module(frame), u64::from(frame.module) + 1);
        let is_new = !std::mem::replace(&mut known[frame.module as usize], true);
        packets.write(sequence, |packet| {
            packet.uint(13, 2u32).message(12, |data| {
                if is_new {
                    data.message(17, |path| path.uint(1, mapping).bytes(2, module.path.trim_start_matches('/')));
                    data.message(16, |build_id| build_id.uint(1, mapping).bytes(2, &module.build_id));
                    data.message(19, |entry| entry.uint(1, mapping).uint(2, mapping).uint(7, mapping));
                }
                data.message(5, |name| name.uint(1, id).bytes(2, stacks.label(frame)));
                data.message(6, |entry| entry.uint(1, id).uint(2, id).uint(3, mapping))
            })
        })?;
    }
    Ok(())
}

pub fn write(packets: &mut Packets, threads: &[Thread]) -> Result {
    let (stacks, events) = (Stacks::load(Detail::Function)?, profile::events());
    // By event: which stacks are interned, one bit each, and the sum of the periods so far.
    let mut sequences: Vec<(Vec<u8>, u64)> = vec![Default::default(); events.len()];
    let mut path = Vec::new();
    for row in stacks.samples()? {
        let row = row?;
        let (sequence, (known, count), stack) = (row.event + 2, &mut sequences[row.event], row.stack as usize);
        if known.is_empty() {
            start(packets, sequence, &events[row.event].name, &stacks)?;
            known.resize(stacks.parent.len() / 8 + 1, 0);
        }
        path.clear();
        if known[stack / 8] & 1 << (stack % 8) == 0 {
            known[stack / 8] |= 1 << (stack % 8);
            path.extend(stacks.frames_of(row.stack));
        }
        *count = count.saturating_add(row.period);
        let (id, (pid, tid)) = (stack as u64 + 1, ids(row.thread, &threads[row.thread]));
        let mode = if stacks.module(&stacks.frames[stacks.frame[stack] as usize]).kind == "kernel" { 1u32 } else { 2 };
        packets.write(sequence, |packet| {
            if !path.is_empty() {
                packet.message(12, |data| {
                    data.message(7, |entry| {
                        path.iter().rev().fold(entry.uint(1, id), |entry, frame| entry.uint(2, *frame as u64 + 1))
                    })
                });
            }
            let cpu = if row.cpu == NONE { 0 } else { row.cpu };
            packet.uint(8, row.time).uint(13, 2u32).message(66, |sample| {
                sample.uint(1, cpu).int(2, pid).int(3, tid).uint(4, id).uint(5, mode).uint(6, *count)
            })
        })?;
    }
    Ok(())
}

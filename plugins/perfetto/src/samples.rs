//! Samples, as `PerfSample`s with interned stacks. Each event is a sequence of its own. Interned ids start at 1.

use crate::packets::{PLAIN, Packets};
use foldhash::HashMap;
use tracehost_protobuf::Proto;
use tracehost_protobuf::perfetto::{
    callstack, cpu_mode, frame, interned, interned_data, mapping, packet, packet_defaults, perf_sample,
    perf_sample_defaults, sequence_flags, timebase,
};
use tracehost_sdk::{
    NONE, Result, context,
    view::{Row, Stacks, View},
};

struct Sequence {
    id: usize,
    /// By node.
    is_interned: Vec<bool>,
    /// The sum of the periods so far, by CPU.
    counts: HashMap<u32, f64>,
}

fn intern(data: &mut Proto, table: u64, id: u64, text: &str) {
    data.message(table, |entry| entry.uint(interned::IID, id).bytes(interned::STR, text));
}

impl Sequence {
    /// Names the event, and interns every mapping and frame.
    fn start(packets: &mut Packets, id: usize, event: &str, stacks: &Stacks) -> Result<Self> {
        packets.write(id, |packet| {
            packet.uint(packet::SEQUENCE_FLAGS, sequence_flags::INCREMENTAL_STATE_CLEARED);
            packet.message(packet::TRACE_PACKET_DEFAULTS, |defaults| {
                defaults.message(packet_defaults::PERF_SAMPLE_DEFAULTS, |perf| {
                    perf.message(perf_sample_defaults::TIMEBASE, |base| base.bytes(timebase::NAME, event))
                })
            })
        })?;
        let mut is_known = vec![false; stacks.modules.len()];
        for (frame_id, one) in (1u64..).zip(&stacks.frames) {
            let module = stacks.module(one);
            let mapping_id = u64::from(one.module) + 1;
            let is_new = !std::mem::replace(&mut is_known[one.module as usize], true);
            packets.write(id, |packet| {
                packet.uint(packet::SEQUENCE_FLAGS, sequence_flags::NEEDS_INCREMENTAL_STATE);
                packet.message(packet::INTERNED_DATA, |data| {
                    if is_new {
                        intern(data, interned_data::MAPPING_PATHS, mapping_id, module.path.trim_start_matches('/'));
                        intern(data, interned_data::BUILD_IDS, mapping_id, &module.build_id);
                        data.message(interned_data::MAPPINGS, |entry| {
                            entry.uint(interned::IID, mapping_id).uint(mapping::BUILD_ID, mapping_id);
                            entry.uint(mapping::PATH_STRING_IDS, mapping_id)
                        });
                    }
                    intern(data, interned_data::FUNCTION_NAMES, frame_id, &stacks.label(one));
                    data.message(interned_data::FRAMES, |entry| {
                        entry.uint(interned::IID, frame_id).uint(frame::FUNCTION_NAME_ID, frame_id);
                        entry.uint(frame::MAPPING_ID, mapping_id)
                    })
                })
            })?;
        }
        Ok(Self { id, is_interned: vec![false; stacks.parent.len()], counts: HashMap::default() })
    }

    fn add(&mut self, packets: &mut Packets, row: &Row, stacks: &Stacks) -> Result {
        let node = row.stack as usize;
        let stack_id = u64::from(row.stack) + 1;
        let is_new = !std::mem::replace(&mut self.is_interned[node], true);
        let count = self.counts.entry(row.cpu).or_default();
        *count += row.period.max(0.0);
        let (pid, tid) = packets.ids(row.thread, row.time)?;
        let is_kernel = stacks.module(stacks.innermost(row.stack)).kind == "kernel";
        packets.write(self.id, |packet| {
            packet
                .uint(packet::TIMESTAMP, row.time)
                .uint(packet::SEQUENCE_FLAGS, sequence_flags::NEEDS_INCREMENTAL_STATE);
            if is_new {
                let frames: Vec<usize> = stacks.frames_of(row.stack).collect();
                packet.message(packet::INTERNED_DATA, |data| {
                    data.message(interned_data::CALLSTACKS, |entry| {
                        entry.uint(interned::IID, stack_id);
                        for frame in frames.iter().rev() {
                            entry.uint(callstack::FRAME_IDS, *frame as u64 + 1);
                        }
                        entry
                    })
                });
            }
            packet.message(packet::PERF_SAMPLE, |sample| {
                if row.cpu != NONE {
                    sample.uint(perf_sample::CPU, row.cpu);
                }
                sample
                    .int(perf_sample::PID, pid)
                    .int(perf_sample::TID, tid)
                    .uint(perf_sample::CALLSTACK_IID, stack_id)
                    .uint(perf_sample::CPU_MODE, if is_kernel { cpu_mode::KERNEL } else { cpu_mode::USER })
                    .uint(perf_sample::TIMEBASE_COUNT, *count as u64)
            })
        })
    }
}

pub fn write(packets: &mut Packets, view: &View) -> Result {
    let events = view.events()?;
    let stacks = view.stacks()?;
    for event in events.iter().filter(|event| event.is_signed() || event.is_fractional) {
        context::warn(&format!("Perfetto cannot hold the negative or fractional weights of {}", event.name));
    }
    let mut sequences: Vec<Option<Sequence>> = events.iter().map(|_| None).collect();
    for row in view.samples()? {
        let row = row?;
        let sequence = match &mut sequences[row.event] {
            Some(sequence) => sequence,
            none => none.insert(Sequence::start(packets, PLAIN + 1 + row.event, &events[row.event].name, &stacks)?),
        };
        sequence.add(packets, &row, &stacks)?;
    }
    Ok(())
}

//! Slices and counters, as track events.

use crate::{
    lanes::Lanes,
    packets::{Origin, PLAIN, Packets},
};
use foldhash::HashSet;
use tracehost_protobuf::Proto;
use tracehost_protobuf::perfetto::{
    counter_descriptor, cpu_state, debug_annotation, ftrace_event, packet, process_descriptor, thread_descriptor,
    track_descriptor, track_event, track_event_type,
};
use tracehost_sdk::{
    NONE, Result,
    timeline::{self, Counter, Slice, Track},
};

/// Mixed into each uuid, since those of a copied trace may be small numbers.
const OWN_UUIDS: u64 = u64::from_be_bytes(*b"tracehos");

/// A track's index, and one of its lanes.
type Lane = (usize, usize);

struct Writer<'a, 'b> {
    packets: &'a mut Packets<'b>,
    tracks: &'a [Track],
    described: HashSet<u64>,
}

impl Writer<'_, '_> {
    fn describe(&mut self, uuid: u64, fill: impl FnOnce(&mut Proto) -> &mut Proto) -> Result {
        if !self.described.insert(uuid) {
            return Ok(());
        }
        self.packets.write(PLAIN, |packet| {
            packet.message(packet::TRACK_DESCRIPTOR, |track| fill(track.uint(track_descriptor::UUID, uuid)))
        })
    }

    /// A lane's uuid. It is described on first use.
    fn uuid(&mut self, (index, lane): Lane, time: u64) -> Result<u64> {
        let (uuid, track) = (OWN_UUIDS ^ ((index as u64 + 1) << 32 | lane as u64), &self.tracks[index]);
        if self.described.contains(&uuid) {
            return Ok(uuid);
        }
        let (pid, tid) = self.packets.ids(track.thread as usize, time)?;
        let process = OWN_UUIDS ^ u64::from(pid.cast_unsigned());
        if pid > 0 {
            self.describe(process, |descriptor| {
                descriptor.message(track_descriptor::PROCESS, |entry| entry.int(process_descriptor::PID, pid))
            })?;
        }
        self.describe(uuid, |descriptor| {
            if pid > 0 && track.kind == "thread" && lane == 0 {
                return descriptor.message(track_descriptor::THREAD, |thread| {
                    thread.int(thread_descriptor::PID, pid).int(thread_descriptor::TID, tid)
                });
            }
            if pid > 0 {
                descriptor.uint(track_descriptor::PARENT_UUID, process);
            }
            if track.kind == "counter" {
                descriptor.message(track_descriptor::COUNTER, |counter| {
                    counter.bytes(counter_descriptor::UNIT_NAME, &track.unit)
                });
            }
            descriptor.bytes(track_descriptor::NAME, &track.name)
        })?;
        Ok(uuid)
    }

    fn event(&mut self, time: u64, lane: Lane, kind: u64, fill: impl FnOnce(&mut Proto) -> &mut Proto) -> Result {
        let uuid = self.uuid(lane, time)?;
        self.packets.write(PLAIN, |packet| {
            packet.uint(packet::TIMESTAMP, time).message(packet::TRACK_EVENT, |event| {
                fill(event.uint(track_event::TYPE, kind).uint(track_event::TRACK_UUID, uuid))
            })
        })
    }

    fn begin(&mut self, slice: &Slice, lane: usize, kind: u64) -> Result {
        self.event(slice.start, (slice.track, lane), kind, |event| {
            for (key, value) in &slice.arguments {
                event.message(track_event::DEBUG_ANNOTATIONS, |annotation| {
                    annotation.bytes(debug_annotation::NAME, key).bytes(debug_annotation::STRING_VALUE, value)
                });
            }
            event.bytes(track_event::NAME, &slice.name)
        })
    }

    fn end(&mut self, track: usize, over: impl Iterator<Item = (usize, u64)>) -> Result {
        for (lane, end) in over {
            self.event(end, (track, lane), track_event_type::SLICE_END, |event| event)?;
        }
        Ok(())
    }

    fn slices(&mut self) -> Result {
        let mut lanes: Vec<Lanes> = self.tracks.iter().map(|_| Lanes::default()).collect();
        let mut over = Vec::new();
        for slice in timeline::slices_with_arguments(true) {
            let slice = slice?;
            if slice.start == slice.end {
                self.begin(&slice, 0, track_event_type::INSTANT)?;
                continue;
            }
            let lane = lanes[slice.track].place(slice.start, slice.end, |lane, end| over.push((lane, end)));
            self.end(slice.track, over.drain(..))?;
            self.begin(&slice, lane, track_event_type::SLICE_BEGIN)?;
        }
        for (track, lanes) in lanes.into_iter().enumerate() {
            self.end(track, lanes.finish())?;
        }
        Ok(())
    }

    fn counter(&mut self, Counter { time, track: index, value, .. }: Counter) -> Result {
        let Track { name, cpu, .. } = &self.tracks[index];
        // As the kernel's own events, these two get the viewer's special tracks.
        let field = match name.as_str() {
            "cpufreq" if *cpu != NONE => ftrace_event::CPU_FREQUENCY,
            "cpuidle" if *cpu != NONE => ftrace_event::CPU_IDLE,
            _ => {
                let kind = track_event_type::COUNTER;
                return self
                    .event(time, (index, 0), kind, |event| event.double(track_event::DOUBLE_COUNTER_VALUE, value));
            }
        };
        self.packets.kernel_event(Origin { time, cpu: *cpu, tid: 0, in_interrupt: false }, field, |event| {
            event.uint(cpu_state::STATE, value as i64 as u32).uint(cpu_state::CPU_ID, *cpu)
        })
    }
}

pub fn write(packets: &mut Packets) -> Result {
    let tracks = timeline::tracks();
    let mut writer = Writer { packets, tracks: &tracks, described: HashSet::default() };
    writer.slices()?;
    for counter in timeline::counters(false) {
        writer.counter(counter?)?;
    }
    Ok(())
}

//! Slices, flows and counters, as track events.

use crate::{
    lanes::Lanes,
    packets::{Origin, PLAIN, Packets},
};
use foldhash::{HashMap, HashSet};
use tracehost_protobuf::Proto;
use tracehost_protobuf::perfetto::{
    counter_descriptor, cpu_state, debug_annotation, ftrace_event, packet, process_descriptor, thread_descriptor,
    track_descriptor, track_event, track_event_type,
};
use tracehost_sdk::{
    NONE, Result,
    timeline::{Counter, Track},
    view::{Argument, Order, Slice, View},
};

/// Mixed into each uuid, since those of a copied trace may be small numbers.
const OWN_UUIDS: u64 = u64::from_be_bytes(*b"tracehos");
/// Sets the uuid of a thread apart from that of a process.
const THREAD_UUIDS: u64 = 1 << 63;

/// One of the lanes of a track.
#[derive(Clone, Copy)]
struct Lane {
    track: usize,
    number: usize,
}

/// What a track lies under.
#[derive(Clone, Copy, PartialEq)]
enum Owner {
    Process,
    Thread,
}

/// One end of a flow: the field of a track event that holds it, and its id.
struct FlowId {
    field: u64,
    id: u64,
}

/// By slice.
fn flow_ids(view: &View) -> Result<HashMap<u32, Vec<FlowId>>> {
    let mut ids: HashMap<u32, Vec<FlowId>> = HashMap::default();
    for (number, flow) in (0..).zip(view.flows()?) {
        let flow = flow?;
        let id = OWN_UUIDS ^ number;
        ids.entry(flow.cause.slice).or_default().push(FlowId { field: track_event::FLOW_IDS, id });
        ids.entry(flow.effect.slice).or_default().push(FlowId { field: track_event::TERMINATING_FLOW_IDS, id });
    }
    Ok(ids)
}

fn annotate<'a>(annotation: &'a mut Proto, key: &str, value: &Argument) -> &'a mut Proto {
    annotation.bytes(debug_annotation::NAME, key);
    match value {
        Argument::Signed(number) => annotation.int(debug_annotation::INT_VALUE, *number),
        Argument::Unsigned(number) => annotation.uint(debug_annotation::UINT_VALUE, *number),
        Argument::Float(number) => annotation.double(debug_annotation::DOUBLE_VALUE, *number),
        Argument::Bool(value) => annotation.uint(debug_annotation::BOOL_VALUE, *value),
        text => annotation.bytes(debug_annotation::STRING_VALUE, text.to_string()),
    }
}

struct Writer<'a, 'b> {
    packets: &'a mut Packets<'b>,
    tracks: &'a [Track],
    described: HashSet<u64>,
    flow_ids: HashMap<u32, Vec<FlowId>>,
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

    /// The uuid of the track of a process, or of one of its threads. Perfetto takes a second one for a reused id.
    fn owner_uuid(&mut self, thread: u32, owner: Owner, time: u64) -> Result<Option<u64>> {
        let (pid, tid) = self.packets.ids(thread as usize, time)?;
        if pid <= 0 {
            return Ok(None);
        }
        let process = OWN_UUIDS ^ u64::from(pid.cast_unsigned());
        self.describe(process, |descriptor| {
            descriptor.message(track_descriptor::PROCESS, |entry| entry.int(process_descriptor::PID, pid))
        })?;
        if owner == Owner::Process {
            return Ok(Some(process));
        }
        let uuid = OWN_UUIDS ^ THREAD_UUIDS ^ u64::from(thread);
        self.describe(uuid, |descriptor| {
            descriptor.message(track_descriptor::THREAD, |entry| {
                entry.int(thread_descriptor::PID, pid).int(thread_descriptor::TID, tid)
            })
        })?;
        Ok(Some(uuid))
    }

    /// A lane's uuid. It is described on first use.
    fn uuid(&mut self, lane: Lane, time: u64) -> Result<u64> {
        let uuid = OWN_UUIDS ^ ((lane.track as u64 + 1) << 32 | lane.number as u64);
        let track = &self.tracks[lane.track];
        if self.described.contains(&uuid) {
            return Ok(uuid);
        }
        let is_threads_own = track.kind == "thread" && lane.number == 0;
        let row = self.packets.threads.get(track.thread as usize);
        let is_threads_counter = track.kind == "counter" && row.is_some_and(|row| row.tid != row.pid);
        let owner = if is_threads_own || is_threads_counter { Owner::Thread } else { Owner::Process };
        let parent = self.owner_uuid(track.thread, owner, time)?;
        if is_threads_own && let Some(own) = parent {
            return Ok(own);
        }
        self.describe(uuid, |descriptor| {
            if let Some(parent) = parent {
                descriptor.uint(track_descriptor::PARENT_UUID, parent);
            }
            if track.kind == "counter" {
                descriptor.message(track_descriptor::COUNTER, |counter| {
                    counter.bytes(counter_descriptor::UNIT_NAME, &track.unit)
                });
            }
            match track.cpu {
                NONE => descriptor.bytes(track_descriptor::NAME, &track.name),
                cpu => descriptor.bytes(track_descriptor::NAME, format!("Cpu {cpu} {}", track.name)),
            }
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
        let flows = self.flow_ids.remove(&slice.id).unwrap_or_default();
        self.event(slice.start, Lane { track: slice.track, number: lane }, kind, |event| {
            for (key, value) in &slice.arguments {
                event.message(track_event::DEBUG_ANNOTATIONS, |annotation| annotate(annotation, key, value));
            }
            for FlowId { field, id } in flows {
                event.fixed64(field, id);
            }
            event.bytes(track_event::NAME, &slice.name)
        })
    }

    fn end(&mut self, track: usize, over: impl Iterator<Item = (usize, u64)>) -> Result {
        for (number, end) in over {
            self.event(end, Lane { track, number }, track_event_type::SLICE_END, |event| event)?;
        }
        Ok(())
    }

    fn slices(&mut self, view: &View) -> Result {
        let mut lanes: Vec<Lanes> = self.tracks.iter().map(|_| Lanes::default()).collect();
        let mut over = Vec::new();
        for slice in view.slices_with_arguments(Order::Time)? {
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
                return self.event(time, Lane { track: index, number: 0 }, kind, |event| {
                    event.double(track_event::DOUBLE_COUNTER_VALUE, value)
                });
            }
        };
        self.packets.kernel_event(Origin { time, cpu: *cpu, tid: 0, in_interrupt: false }, field, |event| {
            event.uint(cpu_state::STATE, value as i64 as u32).uint(cpu_state::CPU_ID, *cpu)
        })
    }
}

pub fn write(packets: &mut Packets, view: &View) -> Result {
    let tracks = view.tracks();
    let mut writer = Writer { packets, tracks: &tracks, described: HashSet::default(), flow_ids: flow_ids(view)? };
    writer.slices(view)?;
    for counter in view.counters(Order::Any)? {
        writer.counter(counter?)?;
    }
    Ok(())
}

//! Slices and counters, as track events.

use crate::{Packets, ids, kernel};
use foldhash::HashSet;
use tracehost_plugin_shared::{lanes::Lanes, proto::Proto};
use tracehost_sdk::{
    NONE, Result,
    profile::Thread,
    timeline::{self, Track},
};

const BEGIN: u32 = 1;
const END: u32 = 2;
const COUNTER: u32 = 4;

struct Writer<'a> {
    packets: &'a mut Packets,
    threads: &'a [Thread],
    tracks: &'a [Track],
    described: HashSet<u64>,
}

impl Writer<'_> {
    /// The uuid of a track's lane, which is described on first use.
    fn uuid(&mut self, index: usize, lane: usize) -> Result<u64> {
        let (uuid, track) = ((index as u64 + 1) << 32 | lane as u64, &self.tracks[index]);
        if !self.described.insert(uuid) {
            return Ok(uuid);
        }
        let owner = self
            .threads
            .get(track.thread as usize)
            .map(|thread| ids(track.thread as usize, thread))
            .filter(|ids| ids.0 > 0);
        if let Some((pid, _)) = owner.filter(|ids| self.described.insert(ids.0 as u64)) {
            self.packets
                .write(1, |packet| packet.message(60, |d| d.int(1, pid).message(3, |process| process.int(1, pid))))?;
        }
        self.packets.write(1, |packet| {
            packet.message(60, |descriptor| {
                descriptor.uint(1, uuid);
                match owner {
                    Some((pid, tid)) if track.kind == "thread" && lane == 0 => {
                        return descriptor.message(4, |thread| thread.int(1, pid).int(2, tid));
                    }
                    Some((pid, _)) => descriptor.int(5, pid).bytes(2, &track.name),
                    None => descriptor.bytes(2, &track.name),
                };
                if track.kind == "counter" {
                    descriptor.message(8, |counter| counter.bytes(6, &track.unit))
                } else {
                    descriptor
                }
            })
        })?;
        Ok(uuid)
    }

    fn event(
        &mut self,
        time: u64,
        (track, lane): (usize, usize),
        kind: u32,
        fill: impl FnOnce(&mut Proto) -> &mut Proto,
    ) -> Result {
        let uuid = self.uuid(track, lane)?;
        self.packets
            .write(1, |packet| packet.uint(8, time).message(11, |event| fill(event.uint(9, kind).uint(11, uuid))))
    }
}

pub fn write(packets: &mut Packets, threads: &[Thread]) -> Result {
    let tracks = timeline::tracks();
    let mut writer = Writer { packets, threads, tracks: &tracks, described: HashSet::default() };
    let (mut lanes, mut over): (Vec<Lanes>, _) = (tracks.iter().map(|_| Lanes::default()).collect(), Vec::new());
    for slice in timeline::slices(true) {
        let slice = slice?;
        let lane = lanes[slice.track].place(slice.start, slice.end, |lane, end| over.push((lane, end)));
        over.drain(..).try_for_each(|(lane, end)| writer.event(end, (slice.track, lane), END, |event| event))?;
        writer.event(slice.start, (slice.track, lane), BEGIN, |event| event.bytes(23, &slice.name))?;
    }
    for (track, lanes) in lanes.into_iter().enumerate() {
        lanes.finish().try_for_each(|(lane, end)| writer.event(end, (track, lane), END, |event| event))?;
    }
    for counter in timeline::counters(false) {
        let counter = counter?;
        let track = &tracks[counter.track];
        // As the kernel's own events, these two get the viewer's special tracks.
        match [("cpufreq", 11), ("cpuidle", 13)].into_iter().find(|known| known.0 == track.name && track.cpu != NONE) {
            Some((_, field)) => kernel::event(writer.packets, counter.time, track.cpu, 0, field, |e| {
                e.uint(1, counter.value as i64 as u32).uint(2, track.cpu)
            })?,
            None => writer.event(counter.time, (counter.track, 0), COUNTER, |event| event.double(44, counter.value))?,
        }
    }
    Ok(())
}

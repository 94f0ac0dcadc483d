//! What a process has allocated and still holds, in the groups of [`heap_stream`].

use super::stream::{Body, Stream};
use crate::heap_stream;
use alloc::vec::Vec;
use hashbrown::HashMap;
use tracehost_ring::sampling;

/// The stretch of time whose changes are being summed, in all processes.
#[derive(Default)]
pub struct Tick {
    pub start: u64,
    /// That of the latest record.
    pub time: u64,
    pub high_time: u64,
    /// How far the live bytes are below the tick's highest point.
    below_high: u64,
    /// Changes with each highest point. A group that has not changed since then still holds what it held there.
    high_number: u64,
}

impl Tick {
    pub fn begin(&mut self, time: u64) {
        *self = Self { start: time, time, high_time: time, below_high: 0, high_number: self.high_number + 1 };
    }

    #[inline]
    fn grow(&mut self, bytes: u64) {
        if bytes > self.below_high {
            self.high_number += 1;
            self.high_time = self.time;
        }
        self.below_high = self.below_high.saturating_sub(bytes);
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    tid: u32,
    stack: u32,
    /// Samples of very different certainty are kept apart, so that the error of any part of a group is known.
    uncertainty: u32,
}

#[derive(Clone, Copy, Default)]
struct Live {
    samples: u64,
    bytes: u64,
}

/// What a group was given in its own tick.
struct Birth {
    key: Key,
    time: u64,
    samples: u64,
    bytes: u64,
    allocations: u64,
    byte_variance: f64,
    count_variance: f64,
}

#[derive(Default)]
struct Group {
    live: Live,
    /// What it held at the highest point of this number.
    at_high: Live,
    high_number: u64,
    short_lived: u64,
    is_changed: bool,
}

/// A sample that is live.
#[derive(Clone, Copy)]
pub struct Held {
    slot: u32,
    allocations: u32,
    bytes: u64,
}

/// What is known of an allocation.
#[derive(Clone, Copy)]
pub struct Sampled {
    pub tid: u32,
    pub stack: u32,
    pub size: u64,
    pub interval: u64,
}

#[derive(Default)]
pub struct Ledger {
    groups: Vec<Group>,
    free_slots: Vec<u32>,
    /// The groups of this tick, with their slots.
    births: Vec<(u32, Birth)>,
    birth_of: HashMap<Key, usize>,
    /// The older groups that have changed in this tick.
    changed: Vec<u32>,
    /// What rounding has left of the counts so far.
    remainder: f64,
}

impl Group {
    #[inline]
    fn before_change(&mut self, tick: &Tick) {
        if self.high_number != tick.high_number {
            self.high_number = tick.high_number;
            self.at_high = self.live;
        }
    }

    fn write(&mut self, tick: &Tick, body: &mut Body) {
        self.before_change(tick);
        body.number(core::mem::take(&mut self.short_lived));
        for live in [self.at_high, self.live] {
            body.number(live.samples).number(live.bytes);
        }
        self.is_changed = false;
    }
}

impl Birth {
    fn write(&self, tick: &Tick, body: &mut Body) {
        let dispersion = |variance: f64, estimate: u64| (variance / estimate.max(1) as f64 + 0.5) as u64;
        body.number(self.key.tid).number(self.key.stack).number(self.time.saturating_sub(tick.start));
        body.number(self.samples).number(self.bytes).number(self.allocations);
        body.number(dispersion(self.byte_variance, self.bytes));
        body.number(dispersion(self.count_variance, self.allocations));
    }
}

impl Ledger {
    #[inline]
    fn birth(&mut self, key: Key, time: u64) -> usize {
        *self.birth_of.entry(key).or_insert_with(|| {
            let slot = self.free_slots.pop().unwrap_or_else(|| {
                self.groups.push(Group::default());
                self.groups.len() as u32 - 1
            });
            self.groups[slot as usize] = Group { is_changed: true, ..Group::default() };
            let birth =
                Birth { key, time, samples: 0, bytes: 0, allocations: 0, byte_variance: 0.0, count_variance: 0.0 };
            self.births.push((slot, birth));
            self.births.len() - 1
        })
    }

    #[inline]
    pub fn allocate(&mut self, sampled: Sampled, tick: &mut Tick) -> Held {
        let Sampled { tid, stack, size, interval } = sampled;
        let weight = sampling::weight(size, interval);
        let bytes = (size as f64 * weight + 0.5) as u64;
        self.remainder += weight;
        let allocations = self.remainder as u32;
        self.remainder -= f64::from(allocations);

        let excess = bytes.saturating_sub(size);
        let index = self.birth(Key { tid, stack, uncertainty: excess.leading_zeros() / 2 }, tick.time);
        let (slot, birth) = &mut self.births[index];
        birth.samples += 1;
        birth.bytes = birth.bytes.saturating_add(bytes);
        birth.allocations += u64::from(allocations);
        birth.byte_variance += bytes as f64 * excess as f64;
        birth.count_variance += weight * (weight - 1.0);

        let group = &mut self.groups[*slot as usize];
        group.before_change(tick);
        group.live.samples += 1;
        group.live.bytes = group.live.bytes.saturating_add(bytes);
        tick.grow(bytes);
        Held { slot: *slot, allocations, bytes }
    }

    #[inline]
    fn change(&mut self, slot: u32, tick: &Tick) -> &mut Group {
        let group = &mut self.groups[slot as usize];
        if !group.is_changed {
            group.is_changed = true;
            self.changed.push(slot);
        }
        group.before_change(tick);
        group
    }

    #[inline]
    pub fn free(&mut self, held: Held, tick: &mut Tick) {
        let group = self.change(held.slot, tick);
        group.live.samples -= 1;
        group.live.bytes = group.live.bytes.saturating_sub(held.bytes);
        tick.below_high = tick.below_high.saturating_add(held.bytes);
    }

    /// Frees one that its thread had allocated last.
    #[inline]
    pub fn free_short_lived(&mut self, held: Held, tick: &mut Tick) {
        self.free(held, tick);
        self.groups[held.slot as usize].short_lived += u64::from(held.allocations);
    }

    /// Makes two samples of one, the second of which has its last `bytes`.
    pub fn split(&mut self, held: &mut Held, bytes: u64, tick: &Tick) -> Held {
        self.change(held.slot, tick).live.samples += 1;
        held.bytes = held.bytes.saturating_sub(bytes);
        Held { bytes, allocations: 0, ..*held }
    }

    pub fn has_changed(&self) -> bool {
        !self.births.is_empty() || !self.changed.is_empty()
    }

    /// The threads that have allocated in this tick, with repeats.
    pub fn threads(&self) -> impl Iterator<Item = u32> {
        self.births.iter().map(|(_, birth)| birth.key.tid)
    }

    /// Writes what has changed, as the tick ends.
    pub fn write(&mut self, process: u64, tick: &Tick, stream: &mut Stream) {
        self.birth_of.clear();
        let new = self.births.drain(..).map(|(slot, birth)| (slot, Some(birth)));
        let mut body = Body::default();
        for (slot, birth) in new.chain(self.changed.drain(..).map(|slot| (slot, None))) {
            body.number(2 * u64::from(slot) + u64::from(birth.is_some()));
            if let Some(birth) = birth {
                birth.write(tick, &mut body);
            }
            let group = &mut self.groups[slot as usize];
            group.write(tick, &mut body);
            if group.live.samples == 0 {
                self.free_slots.push(slot);
            }
            if body.is_full() {
                stream.write_for(process, heap_stream::GROUPS, &mut body);
            }
        }
        if !body.is_empty() {
            stream.write_for(process, heap_stream::GROUPS, &mut body);
        }
    }
}

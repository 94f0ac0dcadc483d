//! What each group of samples holds now, and what it held at the peak.
//!
//! A growing heap has a new peak at every step, so no peak is copied. A group keeps what it held just before its first
//! change after the latest peak.

use super::{
    id_field,
    peak::{Peak, Turnover},
    rows::Origin,
};
use crate::bytes::{Bytes, Parsed};

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Live {
    pub samples: u64,
    pub bytes: u64,
}

impl Live {
    fn parse(body: &mut Bytes) -> Parsed<Self> {
        Some(Self { samples: body.varint()?, bytes: body.varint()? })
    }
}

/// What a new group was given.
pub(super) struct Birth {
    pub tid: i32,
    pub stack: u64,
    /// From the tick's start.
    pub delay: u64,
    pub samples: u64,
    pub bytes: u64,
    pub allocations: u64,
    pub byte_dispersion: u64,
    pub count_dispersion: u64,
}

/// One group's entry in a tick.
pub(super) struct Change {
    pub slot: usize,
    pub birth: Option<Birth>,
    pub short_lived: u64,
    pub at_high: Live,
    pub at_end: Live,
}

impl Change {
    pub fn parse(body: &mut Bytes) -> Parsed<Self> {
        let slot = body.varint()?;
        let birth = match slot % 2 {
            0 => None,
            _ => Some(Birth {
                tid: id_field(body)?,
                stack: body.varint()?,
                delay: body.varint()?,
                samples: body.varint()?,
                bytes: body.varint()?,
                allocations: body.varint()?,
                byte_dispersion: body.varint()?,
                count_dispersion: body.varint()?,
            }),
        };
        Some(Self {
            slot: (slot / 2).try_into().ok()?,
            birth,
            short_lived: body.varint()?,
            at_high: Live::parse(body)?,
            at_end: Live::parse(body)?,
        })
    }
}

struct Group {
    origin: Origin,
    live: Live,
    /// What it held at the peak of this number.
    at_peak: Live,
    peak_number: u64,
}

/// Those of a process, by slot.
#[derive(Default)]
pub(super) struct Groups {
    slots: Vec<Option<Group>>,
    pub live_bytes: u128,
}

impl Groups {
    /// None: the slot is neither free nor the next.
    pub fn add(&mut self, slot: usize, origin: Origin, peak: &Peak) -> Parsed {
        if slot == self.slots.len() {
            self.slots.push(None);
        }
        let place = self.slots.get_mut(slot).filter(|place| place.is_none())?;
        *place = Some(Group { origin, live: Live::default(), at_peak: Live::default(), peak_number: peak.number });
        Some(())
    }

    pub fn set(&mut self, slot: usize, live: Live, peak: &mut Peak) -> Parsed<&Origin> {
        let group = self.slots.get_mut(slot)?.as_mut()?;
        if group.peak_number != peak.number {
            group.peak_number = peak.number;
            group.at_peak = group.live;
        }
        for total in [&mut self.live_bytes, &mut peak.live_bytes] {
            *total = *total - u128::from(group.live.bytes) + u128::from(live.bytes);
        }
        let turnover = |live| Turnover::of(group.at_peak, live, group.origin.byte_dispersion);
        peak.change(group.origin.stack, turnover(group.live), turnover(live));
        group.live = live;
        Some(&group.origin)
    }

    fn remove(&mut self, slot: usize, peak: &mut Peak) {
        self.set(slot, Live::default(), peak);
        if let Some(group) = self.slots[slot].take_if(|group| group.at_peak.bytes > 0) {
            peak.gone.push((group.origin, group.at_peak));
        }
        self.slots[slot] = None;
    }

    pub fn remove_if_empty(&mut self, slot: usize, peak: &mut Peak) {
        if self.slots[slot].as_ref().is_some_and(|group| group.live.samples == 0) {
            self.remove(slot, peak);
        }
    }

    pub fn remove_all(&mut self, peak: &mut Peak) {
        for slot in 0..self.slots.len() {
            self.remove(slot, peak);
        }
    }

    pub fn live(&self) -> impl Iterator<Item = (&Origin, Live)> {
        self.slots.iter().flatten().map(|group| (&group.origin, group.live))
    }
}

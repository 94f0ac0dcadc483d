//! Perfetto's clock ids, as the builder's clocks.

use foldhash::HashMap;
use std::{borrow::Cow, ops::Range};
use tracehost_model::{Builder, ClockMap, Time};
use tracehost_protobuf::{
    Fields, Value,
    perfetto::{builtin_clock, clock, clock_snapshot},
};

/// Each sequence has clocks of its own with these ids.
pub(super) const OF_SEQUENCE: Range<u64> = 64..128;

pub(super) fn name(id: u64) -> Cow<'static, str> {
    match id {
        builtin_clock::REALTIME => "realtime".into(),
        builtin_clock::MONOTONIC => "monotonic".into(),
        builtin_clock::MONOTONIC_RAW => "monotonic-raw".into(),
        builtin_clock::BOOTTIME => "boottime".into(),
        _ => format!("perfetto-{id}").into(),
    }
}

/// Timestamps are declared unsigned, and Perfetto's own tools read them as signed.
#[inline]
pub(super) fn timestamp(nanoseconds: u64) -> Time {
    Time::from_nanos(nanoseconds.cast_signed())
}

/// One clock of a snapshot.
#[derive(Clone, Copy)]
pub(super) struct Reading {
    pub id: u64,
    pub nanoseconds: u64,
    /// How many nanoseconds one tick is.
    pub unit: u64,
    pub is_incremental: bool,
}

pub(super) fn readings(snapshot: &Fields) -> Vec<Reading> {
    let read = |fields: Fields| {
        let unit = fields.get(clock::UNIT_MULTIPLIER_NS).uint().max(1);
        Reading {
            id: fields.get(clock::CLOCK_ID).uint(),
            nanoseconds: fields.get(clock::TIMESTAMP).uint().saturating_mul(unit),
            unit,
            is_incremental: fields.get(clock::IS_INCREMENTAL).uint() != 0,
        }
    };
    snapshot.every(clock_snapshot::CLOCKS).map(Value::fields).map(read).collect()
}

pub(super) fn add_snapshot(snapshot: &Fields, builder: &mut Builder) {
    if let Some(primary) = snapshot.find_value(clock_snapshot::PRIMARY_TRACE_CLOCK) {
        builder.set_main_clock(&name(primary.uint()));
    }
    let shared = readings(snapshot).into_iter().filter(|reading| !OF_SEQUENCE.contains(&reading.id));
    let named: Vec<_> = shared.map(|reading| (name(reading.id), reading.nanoseconds)).collect();
    if named.len() > 1 {
        builder.add_clock_snapshot(named.iter().map(|(name, time)| (&**name, timestamp(*time))));
    }
}

/// Moves times to the main clock, once all snapshots are known.
#[derive(Default)]
pub(super) struct Conversions(HashMap<u64, Option<ClockMap>>);

impl Conversions {
    pub fn convert(&mut self, id: u64, time: u64, builder: &mut Builder) -> Time {
        let time = timestamp(time);
        match self.0.entry(id).or_insert_with(|| builder.conversion_from(&name(id))) {
            Some(conversion) => conversion.convert(time),
            None => {
                builder.source().count_dropped("offsets of times whose clock no snapshot has", 1);
                time
            }
        }
    }
}

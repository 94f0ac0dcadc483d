//! Perfetto's clock ids, as the builder's clocks.

use foldhash::HashMap;
use std::{borrow::Cow, ops::Range};
use tracehost_model::{Builder, ClockMap, Time};
use tracehost_protobuf::{
    Fields, Value,
    perfetto::{builtin_clock, clock, clock_snapshot},
};

/// The id of a time that names no clock, and so is on the trace's own.
pub(super) const UNSTATED: u64 = 0;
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

/// The clock that a snapshot declares to be the trace's own.
pub(super) fn primary(snapshot: &Fields) -> Option<u64> {
    snapshot.find_value(clock_snapshot::PRIMARY_TRACE_CLOCK).map(Value::uint).filter(|id| *id != UNSTATED)
}

pub(super) fn add_snapshot(snapshot: &Fields, builder: &mut Builder) {
    let shared = readings(snapshot).into_iter().filter(|reading| !OF_SEQUENCE.contains(&reading.id));
    let named: Vec<_> = shared.map(|reading| (name(reading.id), reading.nanoseconds)).collect();
    if named.len() > 1 {
        builder.add_clock_snapshot(named.iter().map(|(name, time)| (&**name, timestamp(*time))));
    }
}

/// Moves times to the main clock, once all snapshots are known.
pub(super) struct Conversions {
    primary: u64,
    by_id: HashMap<u64, Option<ClockMap>>,
}

impl Conversions {
    pub fn new(primary: u64) -> Self {
        Self { primary, by_id: HashMap::default() }
    }

    pub fn convert(&mut self, id: u64, time: u64, builder: &mut Builder) -> Time {
        let time = timestamp(time);
        let clock = if id == UNSTATED { self.primary } else { id };
        match self.by_id.entry(clock).or_insert_with(|| builder.conversion_from(&name(clock))) {
            Some(conversion) => conversion.convert(time),
            None if id == UNSTATED => builder.clock().convert(time),
            None => {
                builder.source().count_dropped("offsets of times whose clock no snapshot has", 1);
                time
            }
        }
    }
}

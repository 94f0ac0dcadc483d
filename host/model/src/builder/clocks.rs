//! The clocks of one input, and the offsets between them.

use super::Builder;
use crate::Time;
use std::collections::BTreeMap;

/// How many clocks one input may name.
const MAX_CLOCKS: usize = 64;

/// Moves times from one clock to another, by the offsets that were measured between them.
#[derive(Debug, Clone, Default)]
pub struct ClockMap(Vec<(Time, Time)>);

impl ClockMap {
    /// From readings of both clocks at the same moments, as (from, to).
    pub fn new(mut pairs: Vec<(Time, Time)>) -> Self {
        pairs.sort_unstable();
        Self(pairs)
    }

    /// Converts by the last pair before `time`, or by the first of all. An unknown time stays unknown.
    #[inline]
    pub fn convert(&self, time: Time) -> Time {
        match self.0.get(self.0.partition_point(|pair| pair.0 <= time).saturating_sub(1)) {
            Some((from, to)) if time != Time::UNKNOWN => {
                Time::from_nanos((time.nanos() - from.nanos()).saturating_add(to.nanos()))
            }
            _ => time,
        }
    }
}

#[derive(Default)]
pub(super) struct Tracker {
    main: Option<String>,
    /// For each clock, the number and the value of each snapshot that read it.
    readings: BTreeMap<String, BTreeMap<usize, Time>>,
    snapshots: usize,
    current: ClockMap,
}

impl Tracker {
    pub fn end_part(&mut self) {
        self.current = ClockMap::default();
    }

    fn pairs(&self, from: &str, to: &str) -> Option<Vec<(Time, Time)>> {
        let (from, to) = (self.readings.get(from)?, self.readings.get(to)?);
        let pairs: Vec<_> = from.iter().filter_map(|(snapshot, time)| Some((*time, *to.get(snapshot)?))).collect();
        (!pairs.is_empty()).then_some(pairs)
    }

    fn conversion(&self, from: &str) -> Option<ClockMap> {
        let Some(main) = self.main.as_deref().filter(|main| *main != from) else { return Some(ClockMap::default()) };
        let by_way_of = |third: &String| {
            let (first, second) = (self.pairs(from, third)?, ClockMap::new(self.pairs(third, main)?));
            Some(first.into_iter().map(|(time, between)| (time, second.convert(between))).collect())
        };
        self.pairs(from, main).or_else(|| self.readings.keys().find_map(by_way_of)).map(ClockMap::new)
    }
}

impl Builder {
    /// Chooses the clock that all of this input's times are moved to, unless one has been chosen.
    pub fn set_main_clock(&mut self, name: &str) {
        self.clocks.main.get_or_insert_with(|| name.into());
    }

    /// Several clocks were read at one moment.
    pub fn add_clock_snapshot<'a>(&mut self, readings: impl IntoIterator<Item = (&'a str, Time)>) {
        let clocks = &mut self.clocks;
        clocks.snapshots += 1;
        for (name, time) in readings {
            if clocks.readings.len() < MAX_CLOCKS || clocks.readings.contains_key(name) {
                clocks.readings.entry(name.into()).or_default().insert(clocks.snapshots, time);
            }
        }
    }

    /// How to move times from a clock to the main one. None if no snapshots connect them.
    pub fn conversion_from(&self, name: &str) -> Option<ClockMap> {
        self.clocks.conversion(name)
    }

    /// The current file's times are on this clock. False if no snapshots connect it to the main one.
    pub fn use_clock(&mut self, name: &str) -> bool {
        self.set_main_clock(name);
        let conversion = self.clocks.conversion(name);
        let is_known = conversion.is_some();
        self.clocks.current = conversion.unwrap_or_default();
        is_known
    }

    /// How to move the current file's times to the main clock.
    pub fn clock(&self) -> &ClockMap {
        &self.clocks.current
    }
}

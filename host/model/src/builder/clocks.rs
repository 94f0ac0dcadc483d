//! Putting the times of all files on one clock.
//!
//! Snapshots connect clocks. A file's times move to the main clock of its input, and from there to that of the first
//! input. Times that nothing connects stay as they are, since most clocks start at boot. If that leaves them years from
//! all others, as when only one side counts from 1970, they are moved to start with those. A finding says either.

use super::Builder;
use crate::{Finding, FindingKind, Span, Time};
use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
};

/// How many clocks one input may name.
const MAX_CLOCKS: usize = 64;
/// In nanoseconds. Times that lie further than this from all others belong on no timeline with them.
const YEAR: u64 = 31_557_600 * 1_000_000_000;

/// Two clocks at one moment.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Pair {
    from: Time,
    to: Time,
}

impl Pair {
    #[inline]
    fn convert(self, time: Time) -> Time {
        Time::from_nanos((time.nanos() - self.from.nanos()).saturating_add(self.to.nanos()))
    }
}

/// The measured offsets from one clock to another, in order. With none, the clocks are the same.
#[derive(Debug, Clone, Default)]
struct Offsets(Vec<Pair>);

impl Offsets {
    /// Converts by the last pair before `time`, or by the first of all.
    #[inline]
    fn convert(&self, time: Time) -> Time {
        let index = self.0.partition_point(|pair| pair.from <= time).saturating_sub(1);
        self.0.get(index).map_or(time, |pair| pair.convert(time))
    }

    fn followed_by(mut self, next: &Self) -> Self {
        if self.0.is_empty() {
            return next.clone();
        }
        for pair in &mut self.0 {
            pair.to = next.convert(pair.to);
        }
        self
    }
}

/// Brings one clock's times to those that were read before, if its first lies years from them.
#[derive(Debug)]
struct Anchor {
    earlier: Span,
    /// Decided by the first time.
    shift: OnceLock<Option<Pair>>,
}

impl Anchor {
    fn is_far(&self, time: Time) -> bool {
        time.since(self.earlier.end).max(self.earlier.start.since(time)) > YEAR
    }

    /// A time that is near the others stays, even if a stray one came first.
    #[inline]
    fn convert(&self, time: Time) -> Time {
        match self.shift.get_or_init(|| self.is_far(time).then_some(Pair { from: time, to: self.earlier.start })) {
            Some(shift) if self.is_far(time) => shift.convert(time),
            _ => time,
        }
    }
}

/// Moves times from one clock to that of the profile.
#[derive(Debug, Clone, Default)]
pub struct ClockMap {
    offsets: Offsets,
    anchor: Option<Arc<Anchor>>,
}

impl ClockMap {
    /// An unknown time stays unknown.
    #[inline]
    pub fn convert(&self, time: Time) -> Time {
        if time == Time::UNKNOWN {
            return time;
        }
        let time = self.offsets.convert(time);
        self.anchor.as_ref().map_or(time, |anchor| anchor.convert(time))
    }
}

/// The snapshots of one input.
#[derive(Default)]
struct Snapshots {
    /// For each clock, its time in each snapshot that read it, by the snapshot's number.
    readings: BTreeMap<String, BTreeMap<usize, Time>>,
    count: usize,
}

impl Snapshots {
    fn direct(&self, from: &str, to: &str) -> Option<Offsets> {
        if from == to {
            return Some(Offsets::default());
        }
        let targets = self.readings.get(to)?;
        let pair = |(snapshot, time): (&usize, &Time)| Some(Pair { from: *time, to: *targets.get(snapshot)? });
        let mut pairs: Vec<Pair> = self.readings.get(from)?.iter().filter_map(pair).collect();
        pairs.sort_unstable();
        (!pairs.is_empty()).then_some(Offsets(pairs))
    }

    /// From a clock of these snapshots to one of `other`, by way of a clock that both have.
    fn by_way_of_third(&self, from: &str, other: &Self, to: &str) -> Option<Offsets> {
        self.readings.keys().find_map(|third| Some(self.direct(from, third)?.followed_by(&other.direct(third, to)?)))
    }

    fn offsets(&self, from: &str, to: &str) -> Option<Offsets> {
        self.direct(from, to).or_else(|| self.by_way_of_third(from, self, to))
    }
}

/// The clocks of the first input that had times, which are those of the profile.
struct Reference {
    main: Option<String>,
    snapshots: Snapshots,
}

#[derive(Default)]
pub(super) struct Tracker {
    reference: Option<Reference>,
    main: Option<String>,
    snapshots: Snapshots,
    /// From the main clock to the reference's. None: nothing connects them. It is fixed once the input has rows.
    to_reference: Option<Offsets>,
    /// By clock. All that are connected to the main clock share that one's, and files that name none share `""`.
    anchors: BTreeMap<String, Arc<Anchor>>,
    current: ClockMap,
    /// The current file's clock, if nothing connects it to the main one.
    unconnected: Option<String>,
}

impl Tracker {
    fn reference_clock(&self) -> Option<&str> {
        self.reference.as_ref()?.main.as_deref()
    }

    /// An input's own snapshots come first, since another's may be of another boot.
    fn connect_to_reference(&self) -> Option<Offsets> {
        let from = self.main.as_deref()?;
        let to = self.reference_clock()?;
        let theirs = &self.reference.as_ref()?.snapshots;
        let own = self.snapshots.offsets(from, to);
        own.or_else(|| theirs.offsets(from, to)).or_else(|| self.snapshots.by_way_of_third(from, theirs, to))
    }
}

impl Builder {
    /// Chooses the clock that this input's files are moved to, unless one has been chosen.
    pub fn set_main_clock(&mut self, name: &str) {
        self.clocks.main.get_or_insert_with(|| name.into());
    }

    /// Several clocks were read at one moment.
    pub fn add_clock_snapshot<'a>(&mut self, readings: impl IntoIterator<Item = (&'a str, Time)>) {
        let snapshots = &mut self.clocks.snapshots;
        snapshots.count += 1;
        for (name, time) in readings {
            if snapshots.readings.len() < MAX_CLOCKS || snapshots.readings.contains_key(name) {
                snapshots.readings.entry(name.into()).or_default().insert(snapshots.count, time);
            }
        }
    }

    /// `to_main` goes on to the profile's clock, and is anchored as the clock `name`.
    fn clock_map(&mut self, to_main: Offsets, name: &str) -> ClockMap {
        let clocks = &mut self.clocks;
        if self.profile.sources.last().is_none_or(|source| source.time_range.is_none()) {
            clocks.to_reference = clocks.connect_to_reference();
        }
        let offsets = match &clocks.to_reference {
            Some(onwards) => to_main.followed_by(onwards),
            None => to_main,
        };
        let has_room = clocks.anchors.len() < MAX_CLOCKS || clocks.anchors.contains_key(name);
        let anchor = self.profile.time_range.map(|earlier| {
            let anchor = clocks.anchors.entry(if has_room { name } else { "" }.into());
            anchor.or_insert_with(|| Arc::new(Anchor { earlier, shift: OnceLock::new() })).clone()
        });
        ClockMap { offsets, anchor }
    }

    /// How to move times from a clock to the profile's. None if no snapshots connect it to the input's main one.
    pub fn conversion_from(&mut self, name: &str) -> Option<ClockMap> {
        let main = self.clocks.main.clone().unwrap_or_else(|| name.into());
        let to_main = self.clocks.snapshots.offsets(name, &main)?;
        Some(self.clock_map(to_main, &main))
    }

    /// The current file's times are on this clock. False if no snapshots connect it to the main one, which becomes a
    /// finding.
    pub fn use_clock(&mut self, name: &str) -> bool {
        self.set_main_clock(name);
        let conversion = self.conversion_from(name);
        let is_connected = conversion.is_some();
        self.clocks.current = conversion.unwrap_or_else(|| self.clock_map(Offsets::default(), name));
        self.clocks.unconnected = (!is_connected).then(|| name.into());
        is_connected
    }

    /// How to move the current file's times to the profile's clock.
    pub fn clock(&self) -> &ClockMap {
        &self.clocks.current
    }

    /// Called as a file ends.
    pub(super) fn report_clock_of_part(&mut self) {
        if self.part_times.is_none() {
            return;
        }
        let clocks = &self.clocks;
        let shift = clocks.current.anchor.as_ref().and_then(|anchor| *anchor.shift.get()?);
        let unconnected = match &clocks.unconnected {
            Some(own) => Some(own.as_str()).zip(clocks.main.as_deref()),
            None if clocks.to_reference.is_none() => clocks.main.as_deref().zip(clocks.reference_clock()),
            None => None,
        };
        let cause = match unconnected.filter(|(own, other)| own != other) {
            Some((own, other)) => format!("no snapshot connects the clocks {own} and {other}"),
            None if shift.is_some() => "it has times that lie over a year from the others".into(),
            None => return,
        };
        let effect = if shift.is_some() { "they are shown as starting together" } else { "their times may be offset" };
        self.source().add(Finding::new(FindingKind::UnconnectedClock, format!("{cause}, so {effect}")));
    }

    /// A file that names no clock is taken to be on the main one.
    pub(super) fn start_clock_of_part(&mut self) {
        self.clocks.current = self.clock_map(Offsets::default(), "");
        self.clocks.unconnected = None;
    }

    /// Called as an input ends.
    pub(super) fn end_clocks_of_source(&mut self) {
        let ended = std::mem::take(&mut self.clocks);
        let has_times = self.source().time_range.is_some();
        let own = has_times.then_some(Reference { main: ended.main, snapshots: ended.snapshots });
        self.clocks.reference = ended.reference.or(own);
        self.start_clock_of_part();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const EPOCH: i64 = 1_800_000_000_000_000_000;

    fn snapshot(builder: &mut Builder, readings: &[(&str, i64)]) {
        builder.add_clock_snapshot(readings.iter().map(|(name, nanos)| (*name, Time::from_nanos(*nanos))));
    }

    /// Reads a file with one time, and gives what became of that.
    fn read_file(builder: &mut Builder, clock: Option<&str>, nanos: i64) -> i64 {
        if let Some(clock) = clock {
            builder.use_clock(clock);
        }
        let time = builder.clock().convert(Time::from_nanos(nanos));
        builder.cover(time);
        builder.end_part();
        time.nanos()
    }

    fn messages(builder: &mut Builder) -> Vec<String> {
        builder.source().findings.iter().map(Finding::message).collect()
    }

    #[test]
    fn a_later_input_moves_to_the_first_ones_clock_through_the_snapshots_of_both() {
        let mut builder = Builder::default();
        builder.begin_source("trace");
        snapshot(&mut builder, &[("boottime", 1000), ("realtime", EPOCH)]);
        assert_eq!(read_file(&mut builder, Some("boottime"), 1100), 1100);
        builder.begin_source("log");
        assert_eq!(read_file(&mut builder, Some("realtime"), EPOCH + 200), 1200);
        builder.begin_source("samples");
        snapshot(&mut builder, &[("monotonic", 50), ("realtime", EPOCH + 10)]);
        assert_eq!(read_file(&mut builder, Some("monotonic"), 60), 1020);
        assert!(builder.profile().sources.iter().all(|source| source.findings.is_empty()));
    }

    #[test]
    fn an_unconnected_clock_keeps_its_times_unless_they_lie_years_away() {
        let mut builder = Builder::default();
        builder.begin_source("capture");
        read_file(&mut builder, Some("boottime"), 1000);
        assert_eq!(read_file(&mut builder, Some("local"), 900), 900);
        assert_eq!(read_file(&mut builder, Some("realtime"), EPOCH), 900);
        assert_eq!(read_file(&mut builder, Some("realtime"), EPOCH + 7), 907);
        let expected = [
            "no snapshot connects the clocks local and boottime, so their times may be offset",
            "no snapshot connects the clocks realtime and boottime, so they are shown as starting together",
        ];
        assert_eq!(messages(&mut builder), expected);
    }

    #[test]
    fn inputs_that_name_no_clock_are_moved_only_if_they_lie_years_away() {
        let mut builder = Builder::default();
        builder.begin_source("first");
        read_file(&mut builder, None, EPOCH);
        builder.begin_source("near");
        assert_eq!(read_file(&mut builder, None, EPOCH + 5), EPOCH + 5);
        assert_eq!(messages(&mut builder), [""; 0]);
        builder.begin_source("far");
        assert_eq!(read_file(&mut builder, None, 5), EPOCH);
        assert_eq!(messages(&mut builder).len(), 1);
    }
}

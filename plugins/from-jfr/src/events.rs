//! Which of a recording's events are samples, of what, and what each weighs.

use super::{
    chunk::Chunk,
    settings::{Sampled, Settings},
    types::Type,
};
use tracehost_sdk::rows::{self, EventDescription, EventKind, Precision, Unit};

const IN_NEW_TLAB: &str = "jdk.ObjectAllocationInNewTLAB";
const ALLOCATION_SAMPLE: &str = "jdk.ObjectAllocationSample";

/// An event of the host's. Outputs that show only one take the first of these that has samples.
#[derive(Clone, Copy)]
enum Measure {
    CpuTime,
    Cpu,
    /// Those of a sampler whose period is unknown.
    Samples,
    Wall,
    Alloc,
    Lock,
    Malloc,
    NativeLock,
    Native,
    NativeSamples,
    Park,
    MonitorWait,
}

/// In the order of [`Measure`]. Waits are not of the kind `off-cpu-time`, from which the host would derive a wall time
/// that lacks every other wait. Thresholds and throttles leave none of these exact.
const MEASURES: [(&str, Unit, EventKind); 12] = [
    ("cpu-time", Unit::Nanoseconds, EventKind::CpuTime),
    ("cpu", Unit::Nanoseconds, EventKind::CpuTime),
    ("samples", Unit::Count, EventKind::Other),
    ("wall", Unit::Nanoseconds, EventKind::WallTime),
    ("alloc", Unit::Bytes, EventKind::Other),
    ("lock", Unit::Nanoseconds, EventKind::Other),
    ("malloc", Unit::Bytes, EventKind::Other),
    ("native-lock", Unit::Nanoseconds, EventKind::Other),
    ("native", Unit::Nanoseconds, EventKind::Other),
    ("native-samples", Unit::Count, EventKind::Other),
    ("park", Unit::Nanoseconds, EventKind::Other),
    ("monitor-wait", Unit::Nanoseconds, EventKind::Other),
];

/// How the events of one type are weighed.
#[derive(Clone, Copy)]
enum Rule {
    Execution,
    Native,
    /// async-profiler joins a sleeping thread's samples, and has their number in a field.
    WallClock,
    Bytes(Measure),
    Ticks(Measure),
}

/// A field of an event: where it is among the others, and the type of the constant that it refers to.
#[derive(Clone, Copy)]
pub struct Slot {
    pub position: usize,
    pub type_id: u64,
}

/// A type of event that gives samples.
pub struct SampleType<'a> {
    pub of: &'a Type,
    rule: Rule,
    /// The field that its rule goes by.
    amount: Option<Slot>,
    pub time: Option<Slot>,
    pub thread: Option<Slot>,
    pub stack: Option<Slot>,
    pub class: Option<Slot>,
}

impl<'a> SampleType<'a> {
    /// None for a type that gives no samples.
    ///
    /// The JDK's allocation samples are a selection of its TLAB events, each weighted to stand for all, so a chunk's
    /// bytes come from only one of the two. A new TLAB weighs its whole size, as in Mission Control.
    pub fn new(chunk: &Chunk, of: &'a Type) -> Option<Self> {
        let uses_tlab_events = || chunk.has_events(IN_NEW_TLAB) || !chunk.has_events(ALLOCATION_SAMPLE);
        let (rule, amount) = match of.name.as_str() {
            "jdk.ExecutionSample" => (Rule::Execution, "state"),
            "jdk.NativeMethodSample" => (Rule::Native, "state"),
            "jdk.CPUTimeSample" => (Rule::Ticks(Measure::CpuTime), "samplingPeriod"),
            "profiler.WallClockSample" => (Rule::WallClock, "samples"),
            IN_NEW_TLAB => (Rule::Bytes(Measure::Alloc), "tlabSize"),
            "jdk.ObjectAllocationOutsideTLAB" if uses_tlab_events() => (Rule::Bytes(Measure::Alloc), "allocationSize"),
            ALLOCATION_SAMPLE if !uses_tlab_events() => (Rule::Bytes(Measure::Alloc), "weight"),
            "profiler.Malloc" => (Rule::Bytes(Measure::Malloc), "size"),
            "jdk.JavaMonitorEnter" => (Rule::Ticks(Measure::Lock), "duration"),
            "jdk.ThreadPark" => (Rule::Ticks(Measure::Park), "duration"),
            "jdk.JavaMonitorWait" => (Rule::Ticks(Measure::MonitorWait), "duration"),
            "profiler.NativeLock" => (Rule::Ticks(Measure::NativeLock), "duration"),
            _ => return None,
        };
        let slot = |names: &[&str]| {
            let position = names.iter().find_map(|name| of.position(name))?;
            Some(Slot { position, type_id: of.fields[position].type_id })
        };
        let amount = slot(&[amount]);
        let has_weight = amount.is_some() || !matches!(rule, Rule::Bytes(_) | Rule::Ticks(_));
        has_weight.then(|| Self {
            of,
            rule,
            amount,
            time: slot(&["startTime"]),
            thread: slot(&["sampledThread", "eventThread"]),
            stack: slot(&["stackTrace"]),
            class: slot(&["objectClass", "monitorClass", "parkedClass"]),
        })
    }
}

/// What one event of a recording adds to one of the host's.
#[derive(Clone, Copy)]
pub struct Weight {
    pub event: u32,
    pub count: u64,
    pub total: u64,
}

/// Weighs the events of one chunk.
pub struct Scales<'a> {
    chunk: &'a Chunk<'a>,
    settings: &'a Settings,
    /// In the order of [`Measure`].
    events: [u32; MEASURES.len()],
    /// What each execution sample of async-profiler's main event weighs. None for the JDK's.
    main: Option<Weight>,
}

impl<'a> Scales<'a> {
    pub fn new(chunk: &'a Chunk<'a>, settings: &'a Settings) -> Self {
        let sampled = settings.sampled();
        // What the user asked for by name comes before all others.
        let counter = match sampled {
            Some(Sampled::Counter { name, interval }) => {
                Some(Weight { event: rows::add_perf_event(name), count: 1, total: interval })
            }
            _ => None,
        };
        let events = MEASURES.map(|(name, unit, kind)| {
            rows::add_described_event(&EventDescription::new(name, unit, kind, Precision::Sampled))
        });
        let mut scales = Self { chunk, settings, events, main: None };
        scales.main = match sampled {
            Some(Sampled::CpuTime { interval }) => Some(scales.one(Measure::Cpu, interval)),
            Some(Sampled::WallTime) => Some(scales.wall(1)),
            Some(Sampled::Unknown) => Some(scales.one(Measure::Samples, 1)),
            Some(Sampled::Counter { .. }) | None => counter,
        };
        scales
    }

    fn one(&self, measure: Measure, total: u64) -> Weight {
        Weight { event: self.events[measure as usize], count: 1, total }
    }

    fn wall(&self, count: u64) -> Weight {
        let each = match self.settings.wall_interval() {
            Some(interval) => self.one(Measure::Wall, interval),
            None => self.one(Measure::Samples, 1),
        };
        Weight { count, total: each.total.saturating_mul(count), ..each }
    }

    /// With two samplers, async-profiler gives a thread's state only to the samples of wall time.
    fn is_of_second_sampler(&self, state: Option<Slot>, key: u64) -> bool {
        let name = || self.chunk.constant(state?.type_id, key)?.own_text();
        self.settings.has_second_sampler() && name().is_some_and(|name| name != "STATE_DEFAULT")
    }

    /// `numbers` are the event's fields.
    #[inline]
    pub fn weigh(&self, sample_type: &SampleType, numbers: &[u64], time: i64) -> Weight {
        let amount = sample_type.amount.map_or(1, |slot| numbers[slot.position]);
        let by_period = |period: Option<u64>, known, unknown| match period {
            Some(period) => self.one(known, period),
            None => self.one(unknown, 1),
        };
        match (sample_type.rule, self.main) {
            (Rule::Execution, Some(_)) if self.is_of_second_sampler(sample_type.amount, amount) => self.wall(1),
            (Rule::Execution, Some(weight)) => weight,
            (Rule::Execution, None) => by_period(self.settings.java_periods.at(time), Measure::Cpu, Measure::Samples),
            (Rule::Native, _) => {
                by_period(self.settings.native_periods.at(time), Measure::Native, Measure::NativeSamples)
            }
            (Rule::WallClock, _) => self.wall(amount.min(u32::MAX.into())),
            (Rule::Bytes(measure), _) => self.one(measure, amount.cast_signed().max(0).cast_unsigned()),
            (Rule::Ticks(measure), _) => {
                self.one(measure, self.chunk.header.nanoseconds(amount).max(0).cast_unsigned())
            }
        }
    }
}

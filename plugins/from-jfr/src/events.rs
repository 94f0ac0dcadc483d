//! Which of a recording's events are samples, of what, and what each weighs.

use super::{
    chunk::Chunk,
    settings::{Sampled, Settings},
    types::Type,
};
use std::cell::OnceCell;
use tracehost_sdk::rows::{self, EventDescription, EventKind, Precision, Unit};

const IN_NEW_TLAB: &str = "jdk.ObjectAllocationInNewTLAB";
const ALLOCATION_SAMPLE: &str = "jdk.ObjectAllocationSample";

/// An event of the host's. Outputs that show only one take the first of these that has samples.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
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

impl Measure {
    const COUNT: usize = Self::MonitorWait as usize + 1;

    /// Waits are not of the kind `off-cpu-time`, from which the host would derive a wall time that lacks every other
    /// wait. Thresholds and throttles leave no event exact.
    fn description(self) -> EventDescription {
        let describe = |name, unit, kind| EventDescription::new(name, unit, kind, Precision::Sampled);
        let wait = |name| EventDescription { has_length: true, ..describe(name, Unit::Nanoseconds, EventKind::Other) };
        match self {
            Self::CpuTime => describe("cpu-time", Unit::Nanoseconds, EventKind::CpuTime),
            Self::Cpu => describe("cpu", Unit::Nanoseconds, EventKind::CpuTime),
            Self::Samples => describe("samples", Unit::Count, EventKind::Other),
            Self::Wall => describe("wall", Unit::Nanoseconds, EventKind::WallTime),
            Self::Alloc => describe("alloc", Unit::Bytes, EventKind::Heap),
            Self::Lock => wait("lock"),
            Self::Malloc => describe("malloc", Unit::Bytes, EventKind::Heap),
            Self::NativeLock => wait("native-lock"),
            Self::Native => describe("native", Unit::Nanoseconds, EventKind::Other),
            Self::NativeSamples => describe("native-samples", Unit::Count, EventKind::Other),
            Self::Park => describe("park", Unit::Nanoseconds, EventKind::Other),
            Self::MonitorWait => describe("monitor-wait", Unit::Nanoseconds, EventKind::Other),
        }
    }
}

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
    pub state: Option<Slot>,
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
            state: slot(&["state"]),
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
    events: [OnceCell<u32>; Measure::COUNT],
    /// What each execution sample of async-profiler's main event weighs. None for the JDK's.
    main: Option<Weight>,
}

impl<'a> Scales<'a> {
    pub fn new(chunk: &'a Chunk<'a>, settings: &'a Settings, sample_types: &[&SampleType]) -> Self {
        let mut scales = Self { chunk, settings, events: Default::default(), main: None };
        scales.main = settings.sampled().map(|sampled| match sampled {
            Sampled::CpuTime { interval } => scales.one(Measure::Cpu, interval),
            Sampled::WallTime => scales.wall(1),
            Sampled::Counter { name, interval } => {
                Weight { event: rows::add_perf_event(name), count: 1, total: interval }
            }
            Sampled::Unknown => scales.one(Measure::Samples, 1),
        });
        scales.add_events_in_order(sample_types);
        scales
    }

    /// `cpu` gets its place even if only a later chunk has samples of it.
    fn add_events_in_order(&self, sample_types: &[&SampleType]) {
        let has_java_period = self.settings.java_periods.at(i64::MAX).is_some();
        let has_native_period = self.settings.native_periods.at(i64::MAX).is_some();
        let mut measures = Vec::from_iter(has_java_period.then_some(Measure::Cpu));
        measures.extend(sample_types.iter().filter_map(|sample_type| match sample_type.rule {
            Rule::Execution => (self.main.is_none() && !has_java_period).then_some(Measure::Samples),
            Rule::Native => has_native_period.then_some(Measure::Native),
            Rule::WallClock => Some(Measure::Wall),
            Rule::Bytes(measure) | Rule::Ticks(measure) => Some(measure),
        }));
        measures.sort();
        for measure in measures {
            self.event(measure);
        }
    }

    fn event(&self, measure: Measure) -> u32 {
        *self.events[measure as usize].get_or_init(|| rows::add_described_event(&measure.description()))
    }

    fn one(&self, measure: Measure, total: u64) -> Weight {
        Weight { event: self.event(measure), count: 1, total }
    }

    fn wall(&self, count: u64) -> Weight {
        let each = match self.settings.wall_interval() {
            Some(interval) => self.one(Measure::Wall, interval),
            None => self.one(Measure::Samples, 1),
        };
        Weight { count, total: each.total.saturating_mul(count), ..each }
    }

    pub fn is_of_wall_time(&self, weight: Weight) -> bool {
        self.events[Measure::Wall as usize].get() == Some(&weight.event)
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

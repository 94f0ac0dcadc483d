//! `perf_event_attr`: what each event is, and which fields its records carry.

use crate::bytes::{Bytes, Parsed};
use foldhash::HashMap;
use tracehost_model::{Event, EventKind, EventRole, Precision, Unit};

/// Bits of `sample_type`.
pub(super) mod field {
    pub const IP: u64 = 1;
    pub const TID: u64 = 1 << 1;
    pub const TIME: u64 = 1 << 2;
    pub const ADDR: u64 = 1 << 3;
    pub const READ: u64 = 1 << 4;
    pub const CALLCHAIN: u64 = 1 << 5;
    pub const ID: u64 = 1 << 6;
    pub const CPU: u64 = 1 << 7;
    pub const PERIOD: u64 = 1 << 8;
    pub const STREAM_ID: u64 = 1 << 9;
    pub const RAW: u64 = 1 << 10;
    pub const BRANCH_STACK: u64 = 1 << 11;
    pub const REGS_USER: u64 = 1 << 12;
    pub const STACK_USER: u64 = 1 << 13;
    pub const IDENTIFIER: u64 = 1 << 16;
    /// Up to WEIGHT_STRUCT. The fields of those that are not named here follow the stack, and are not read.
    pub const KNOWN: u64 = (1 << 25) - 1;
}

/// Bits of `read_format`.
pub(super) mod read {
    pub const TIMES: u64 = 0b11;
    pub const ID: u64 = 1 << 2;
    pub const GROUP: u64 = 1 << 3;
    pub const LOST: u64 = 1 << 4;
}

mod flag {
    pub const INHERIT: u64 = 1 << 1;
    pub const EXCLUDE_USER: u64 = 1 << 4;
    pub const EXCLUDE_KERNEL: u64 = 1 << 5;
    pub const FREQUENCY: u64 = 1 << 10;
    pub const SAMPLE_ID_ALL: u64 = 1 << 18;
    pub const USE_CLOCK_ID: u64 = 1 << 25;
}

/// Where some fields lie. Older kernels lack the later ones.
pub(super) mod offset {
    pub const SAMPLE_TYPE: usize = 24;
    pub const FLAGS: usize = 40;
    pub const BRANCH_SAMPLE_TYPE: usize = 72;
    pub const SAMPLE_REGS_USER: usize = 80;
    pub const SAMPLE_STACK_USER: usize = 88;
    pub const CLOCK_ID: usize = 92;
    pub const SAMPLE_MAX_STACK: usize = 108;
}

const HARDWARE_TYPE: u32 = 0;
const SOFTWARE_TYPE: u32 = 1;
pub(super) const TRACEPOINT_TYPE: u32 = 2;

const CPU_CYCLES: u32 = 0;
const BUS_CYCLES: u32 = 6;
const REF_CPU_CYCLES: u32 = 9;
const TASK_CLOCK: u64 = 1;
const CONTEXT_SWITCHES: u64 = 3;
/// The default of kernel.perf_event_max_stack.
const DEFAULT_MAX_STACK: u16 = 127;

/// A clock that `perf record -k` chooses. perf's default one has no id, and no program can read it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Clock {
    Realtime,
    Monotonic,
    MonotonicRaw,
    Boottime,
    Tai,
}

impl Clock {
    /// From a `clockid_t`.
    pub fn from_id(id: u32) -> Option<Self> {
        match id {
            0 => Some(Self::Realtime),
            1 => Some(Self::Monotonic),
            4 => Some(Self::MonotonicRaw),
            7 => Some(Self::Boottime),
            11 => Some(Self::Tai),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Realtime => "realtime",
            Self::Monotonic => "monotonic",
            Self::MonotonicRaw => "monotonic-raw",
            Self::Boottime => "boottime",
            Self::Tai => "tai",
        }
    }
}

/// Whether the samples of an event have copied stacks that can be replaced by call chains.
pub(super) fn has_replaceable_copies(sample_type: u64) -> bool {
    let needed = field::CALLCHAIN | field::REGS_USER | field::STACK_USER;
    sample_type & needed == needed && sample_type & field::BRANCH_STACK == 0
}

/// What an event was recorded for.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) enum Purpose {
    #[default]
    Samples,
    /// Its records are only trace events.
    Trace,
    /// Its samples are only the stacks of system calls.
    CallStacks,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Attr {
    pub purpose: Purpose,
    pub kind: u32,
    pub config: u64,
    /// The period of samples that do not state one.
    pub period: u64,
    pub sample_type: u64,
    pub read_format: u64,
    flags: u64,
    pub branch_type: u64,
    pub user_registers: u64,
    /// How many addresses the kernel puts in a call chain at most.
    pub max_stack: u16,
    clock: Option<Clock>,
    pub name: Option<String>,
}

/// Who and when, from the end of a record that is not a sample.
#[derive(Debug, Clone, Copy)]
pub(super) struct Trailer {
    pub pid: i32,
    pub tid: i32,
    pub time: u64,
    pub cpu: Option<u32>,
}

impl Attr {
    pub fn parse(mut bytes: Bytes) -> Parsed<Self> {
        let whole = bytes;
        let later = |offset| whole.at(offset).and_then(|mut at| at.u64()).unwrap_or(0);
        let kind = bytes.u32()?;
        let _size = bytes.u32()?;
        let config = bytes.u64()?;
        let period = bytes.u64()?;
        let sample_type = bytes.u64()?;
        let read_format = bytes.u64()?;
        let flags = bytes.u64()?;
        // Big-endian compilers fill bit fields from the top.
        let flags = if bytes.big_endian { flags.reverse_bits() } else { flags };
        let period = if flags & flag::FREQUENCY != 0 { 1 } else { period.max(1) };
        let clock = whole.at(offset::CLOCK_ID).and_then(|mut at| at.u32());
        let max_stack = whole.at(offset::SAMPLE_MAX_STACK).and_then(|mut at| at.u16()).filter(|depth| *depth != 0);
        Some(Self {
            purpose: Purpose::Samples,
            kind,
            config,
            period,
            sample_type,
            read_format,
            flags,
            branch_type: later(offset::BRANCH_SAMPLE_TYPE),
            user_registers: later(offset::SAMPLE_REGS_USER),
            max_stack: max_stack.unwrap_or(DEFAULT_MAX_STACK),
            clock: if flags & flag::USE_CLOCK_ID != 0 { clock.and_then(Clock::from_id) } else { None },
            name: None,
        })
    }

    #[inline]
    pub fn has(&self, field: u64) -> bool {
        self.sample_type & field != 0
    }

    pub fn traces_user(&self) -> bool {
        self.flags & flag::EXCLUDE_USER == 0
    }

    pub fn traces_kernel(&self) -> bool {
        self.flags & flag::EXCLUDE_KERNEL == 0
    }

    /// Whether tracehost made its call chains. No kernel records so many frames.
    pub fn has_marked_chains(&self) -> bool {
        self.max_stack == u16::MAX
    }

    /// Whether each thread has a counter of its own under the event's one id.
    pub fn is_inherited(&self) -> bool {
        self.flags & flag::INHERIT != 0
    }

    /// Whether its samples are the waits that `perf record --off-cpu` measures with BPF.
    #[inline]
    pub fn is_off_cpu_time(&self) -> bool {
        self.kind == SOFTWARE_TYPE && self.name.as_deref().is_some_and(|name| name.starts_with("offcpu-time"))
    }

    pub fn is_sched_switch(&self) -> bool {
        self.kind == TRACEPOINT_TYPE && self.name.as_deref().is_some_and(|name| name.starts_with("sched:sched_switch"))
    }

    /// Whether its samples are taken as a thread is switched out.
    pub fn is_switch(&self) -> bool {
        self.is_sched_switch() || (self.kind == SOFTWARE_TYPE && self.config == CONTEXT_SWITCHES)
    }

    pub fn unit(&self) -> Unit {
        let is_clock = self.kind == SOFTWARE_TYPE && self.config <= TASK_CLOCK;
        if is_clock || self.is_off_cpu_time() { Unit::Nanoseconds } else { Unit::Count }
    }

    fn event_kind(&self) -> EventKind {
        match self.kind {
            _ if self.is_switch() => EventKind::ContextSwitch,
            _ if self.is_off_cpu_time() => EventKind::OffCpuTime,
            // On a hybrid CPU, the upper half of `config` names the PMU.
            HARDWARE_TYPE if matches!(self.config as u32, CPU_CYCLES | BUS_CYCLES | REF_CPU_CYCLES) => {
                EventKind::Cycles
            }
            SOFTWARE_TYPE if self.config <= TASK_CLOCK => EventKind::CpuTime,
            HARDWARE_TYPE | SOFTWARE_TYPE | TRACEPOINT_TYPE => EventKind::Other,
            // A PMU's own numbers say nothing.
            _ if Event::from_name(&self.name()).kind == EventKind::Cycles => EventKind::Cycles,
            _ => EventKind::Other,
        }
    }

    /// The event as the model knows it.
    pub fn event(&self, role: EventRole) -> Event {
        let samples_each = self.flags & flag::FREQUENCY == 0 && self.period == 1;
        // A hardware counter goes on counting while its interrupt is on the way.
        let is_counted_by_kernel = matches!(self.kind, SOFTWARE_TYPE | TRACEPOINT_TYPE);
        let is_exact = samples_each && is_counted_by_kernel && role == EventRole::Sampled && self.unit() == Unit::Count;
        let precision = if is_exact { Precision::Exact } else { Precision::Sampled };
        Event { name: self.name(), unit: self.unit(), role, kind: self.event_kind(), precision, has_length: false }
    }

    fn words(&self, fields: u64) -> usize {
        (self.sample_type & fields).count_ones() as usize
    }

    fn trailer_size(&self) -> usize {
        use field::*;
        if self.flags & flag::SAMPLE_ID_ALL == 0 {
            0
        } else {
            8 * self.words(TID | TIME | ID | STREAM_ID | CPU | IDENTIFIER)
        }
    }

    pub fn name(&self) -> String {
        const HARDWARE: [&str; 10] = [
            "cycles",
            "instructions",
            "cache-references",
            "cache-misses",
            "branches",
            "branch-misses",
            "bus-cycles",
            "stalled-cycles-frontend",
            "stalled-cycles-backend",
            "ref-cycles",
        ];
        const SOFTWARE: [&str; 10] = [
            "cpu-clock",
            "task-clock",
            "page-faults",
            "context-switches",
            "cpu-migrations",
            "minor-faults",
            "major-faults",
            "alignment-faults",
            "emulation-faults",
            "dummy",
        ];
        let known = match self.kind {
            HARDWARE_TYPE => HARDWARE.get(self.config as u32 as usize),
            SOFTWARE_TYPE => SOFTWARE.get(self.config as usize),
            _ => None,
        };
        let side = match (self.traces_user(), self.traces_kernel()) {
            (true, false) => ":u",
            (false, true) => ":k",
            _ => "",
        };
        match (&self.name, known) {
            (Some(name), _) if !name.is_empty() => name.clone(),
            (_, Some(name)) => format!("{name}{side}"),
            _ if self.kind == TRACEPOINT_TYPE => format!("tracepoint-{}", self.config),
            _ => format!("type-{}-{:#x}{side}", self.kind, self.config),
        }
    }
}

/// A recording's events, and the ids by which records name them.
#[derive(Debug, Default)]
pub(super) struct Attrs {
    pub list: Vec<Attr>,
    pub by_id: HashMap<u64, usize>,
}

impl Attrs {
    pub fn add(&mut self, attr: Attr, mut ids: Bytes) {
        let index = self.list.len();
        self.by_id.extend(std::iter::from_fn(|| ids.u64()).map(|id| (id, index)));
        self.list.push(attr);
    }

    /// The kernel lets events share a buffer only if they share their clock.
    pub fn clock(&self) -> Option<Clock> {
        self.list.iter().find_map(|attr| attr.clock)
    }

    /// perf keeps the id at one position for all events, so the first event's layout finds it.
    #[inline]
    pub fn of_sample(&self, body: Bytes) -> usize {
        use field::*;
        let [first, _, ..] = &self.list[..] else { return 0 };
        let position = if first.has(IDENTIFIER) { 0 } else { first.words(IP | TID | TIME | ADDR) };
        self.index_at(first, body, Some(8 * position))
    }

    fn index_at(&self, first: &Attr, body: Bytes, offset: Option<usize>) -> usize {
        if !first.has(field::ID | field::IDENTIFIER) {
            return 0;
        }
        let id = offset.and_then(|offset| body.at(offset)?.u64());
        id.and_then(|id| self.by_id.get(&id).copied()).unwrap_or(0)
    }

    pub fn trailer(&self, body: Bytes) -> Trailer {
        use field::*;
        let parse = || {
            let first = self.list.first()?;
            let from_end = if first.has(IDENTIFIER) { 1 } else { 1 + first.words(STREAM_ID | CPU) };
            let attr = self.list.get(self.index_at(first, body, body.rest.len().checked_sub(8 * from_end)))?;
            let mut at = body.at(body.rest.len().checked_sub(attr.trailer_size())?)?;
            let pid = if attr.has(TID) { at.i32()? } else { -1 };
            let tid = if attr.has(TID) { at.i32()? } else { -1 };
            let time = if attr.has(TIME) { at.u64()? } else { 0 };
            at.take(8 * attr.words(ID | STREAM_ID) as u64)?;
            let cpu = if attr.has(CPU) { Some(at.u32()?) } else { None };
            Some(Trailer { pid, tid, time: if time == u64::MAX { 0 } else { time }, cpu })
        };
        parse().unwrap_or(Trailer { pid: -1, tid: -1, time: 0, cpu: None })
    }
}

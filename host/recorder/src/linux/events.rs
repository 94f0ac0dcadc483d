//! Events by name, as `struct perf_event_attr`.

use super::{
    Result,
    options::{CallGraph, Options, number},
    procfs,
    sys::ATTR_SIZE,
    tracepoints,
};
use alloc::{format, string::String, vec::Vec};

pub const TYPE_HARDWARE: u32 = 0;
pub const TYPE_SOFTWARE: u32 = 1;
pub const TYPE_TRACEPOINT: u32 = 2;
pub const TYPE_HW_CACHE: u32 = 3;
const TYPE_RAW: u32 = 4;
const DEFAULT_STACK_COPY: u32 = 32 << 10;

/// By their `config`. Each has perf's name first, and then its other spellings.
const HARDWARE: [&str; 10] = [
    "cycles cpu-cycles",
    "instructions",
    "cache-references",
    "cache-misses",
    "branches branch-instructions",
    "branch-misses",
    "bus-cycles",
    "stalled-cycles-frontend",
    "stalled-cycles-backend",
    "ref-cycles",
];
const SOFTWARE: [&str; 9] = [
    "cpu-clock",
    "task-clock",
    "page-faults faults",
    "context-switches cs",
    "cpu-migrations migrations",
    "minor-faults",
    "major-faults",
    "alignment-faults",
    "emulation-faults",
];
const SW_CONTEXT_SWITCHES: u64 = 3;
pub const SW_DUMMY: u64 = 9;
const CACHES: [&str; 7] = ["L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node"];
/// For each operation, the name of its accesses and of its misses.
const CACHE_OPERATIONS: [[&str; 2]; 3] =
    [["loads", "load-misses"], ["stores", "store-misses"], ["prefetches", "prefetch-misses"]];

/// Bits of `sample_type`.
pub mod field {
    pub const IP: u64 = 1;
    pub const TID: u64 = 1 << 1;
    pub const TIME: u64 = 1 << 2;
    pub const CALLCHAIN: u64 = 1 << 5;
    pub const ID: u64 = 1 << 6;
    pub const CPU: u64 = 1 << 7;
    pub const PERIOD: u64 = 1 << 8;
    pub const RAW: u64 = 1 << 10;
    pub const REGS_USER: u64 = 1 << 12;
    pub const STACK_USER: u64 = 1 << 13;
    /// Every event has these, so an id lies at one place in all records.
    pub const COMMON: u64 = IP | TID | TIME | ID | CPU;
}

/// The attribute's bit fields.
pub mod flag {
    pub const DISABLED: u64 = 1;
    pub const INHERIT: u64 = 1 << 1;
    pub const EXCLUDE_USER: u64 = 1 << 4;
    pub const EXCLUDE_KERNEL: u64 = 1 << 5;
    pub const EXCLUDE_HV: u64 = 1 << 6;
    pub const MMAP: u64 = 1 << 8;
    pub const COMM: u64 = 1 << 9;
    pub const FREQ: u64 = 1 << 10;
    pub const ENABLE_ON_EXEC: u64 = 1 << 12;
    pub const TASK: u64 = 1 << 13;
    pub const WATERMARK: u64 = 1 << 14;
    pub const SAMPLE_ID_ALL: u64 = 1 << 18;
    pub const EXCLUDE_GUEST: u64 = 1 << 20;
    pub const EXCLUDE_CALLCHAIN_KERNEL: u64 = 1 << 21;
    pub const MMAP2: u64 = 1 << 23;
    pub const COMM_EXEC: u64 = 1 << 24;
    pub const USE_CLOCKID: u64 = 1 << 25;
    pub const CONTEXT_SWITCH: u64 = 1 << 26;
    pub const BUILD_ID: u64 = 1 << 34;
    /// Newer kernels check the permission for kernel call chains apart from that for kernel samples.
    pub const USER_ONLY: u64 = EXCLUDE_KERNEL | EXCLUDE_HV | EXCLUDE_CALLCHAIN_KERNEL;
}

/// For how long an event was enabled, and for how long it had a counter.
const FORMAT_TIMES: u64 = 1 | 1 << 1;
const FORMAT_ID: u64 = 1 << 2;
const FORMAT_LOST: u64 = 1 << 4;
const CLOCK_MONOTONIC: u32 = 1;
const DEFAULT_FREQUENCY: u64 = 2000;

/// The user registers to sample.
#[derive(Debug, Clone, Copy, Default)]
pub struct Registers {
    pub mask: u64,
    /// The position of the stack pointer among them.
    pub stack_pointer: usize,
}

impl Registers {
    /// By the kernel's architecture, which may be wider than the recorder's.
    fn of(arch: &str) -> Result<Self> {
        match arch {
            // The kernel refuses to sample DS, ES, FS and GS.
            "x86_64" => Ok(Self { mask: 0xff_0fff, stack_pointer: 7 }),
            "aarch64" | "armv8l" => Ok(Self { mask: (1 << 33) - 1, stack_pointer: 31 }),
            _ if arch.starts_with("arm") => Ok(Self { mask: 0xffff, stack_pointer: 13 }),
            _ => Err(format!("stacks cannot be copied on {arch}: use --call-graph fp")),
        }
    }
}

/// What an event is recorded for. Each has rings of its own, so that a flood of one loses none of another.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Purpose {
    #[default]
    Samples,
    /// Its fields are wanted, every time.
    Trace,
    /// It gives system calls their stacks, as far as the recorder keeps up.
    CallStacks,
}

#[derive(Debug, Clone, Default)]
pub struct Event {
    pub name: String,
    pub purpose: Purpose,
    /// Those of its counters.
    pub ids: Vec<u64>,
    pub kind: u32,
    pub config: u64,
    /// A frequency if the flags say so, or else a period.
    pub rate: u64,
    pub fields: u64,
    pub flags: u64,
    pub registers: Registers,
    pub stack_size: u32,
    /// How many bytes in its ring wake the recorder.
    pub watermark: u32,
    pub read_format: ReadFormat,
}

/// What reading a counter gives, beside its count.
#[derive(Debug, Clone, Copy, Default)]
pub enum ReadFormat {
    #[default]
    Id,
    /// The number of lost records too.
    IdAndLost,
    Times,
}

/// An event's name, and the `type` and `config` by which the kernel knows it.
pub struct EventCode {
    pub name: String,
    pub kind: u32,
    pub config: u64,
}

/// Each event that has a fixed number. Its name is all of its spellings, with spaces between them.
pub fn generic() -> Vec<EventCode> {
    let mut events = Vec::new();
    for (kind, names) in [(TYPE_HARDWARE, &HARDWARE[..]), (TYPE_SOFTWARE, &SOFTWARE)] {
        events.extend(names.iter().zip(0..).map(|(names, config)| EventCode {
            name: String::from(*names),
            kind,
            config,
        }));
    }
    for (cache, cache_id) in CACHES.iter().zip(0..) {
        for (results, operation_id) in CACHE_OPERATIONS.iter().zip(0..) {
            for (result, result_id) in results.iter().zip(0..) {
                let config = cache_id | operation_id << 8 | result_id << 16;
                events.push(EventCode { name: format!("{cache}-{result}"), kind: TYPE_HW_CACHE, config });
            }
        }
    }
    events
}

/// Each event that `name` stands for.
fn find(name: &str) -> Result<Vec<EventCode>> {
    let known = generic().into_iter().find(|code| code.name.split(' ').any(|spelling| spelling == name));
    if let Some(code) = known {
        return Ok([EventCode { name: name.into(), ..code }].into());
    }
    if let Some(config) = name.strip_prefix('r').and_then(|digits| u64::from_str_radix(digits, 16).ok()) {
        return Ok([EventCode { name: name.into(), kind: TYPE_RAW, config }].into());
    }
    let found = match name.split_once(':') {
        Some((system, pattern)) => tracepoints::find(system, pattern),
        None => Vec::new(),
    };
    if found.is_empty() {
        return Err(format!("the event `{name}` is unknown to tracehost's own recorder, or cannot be read in tracefs"));
    }
    Ok(found.into_iter().map(|(name, id)| EventCode { name, kind: TYPE_TRACEPOINT, config: id }).collect())
}

impl Event {
    /// A software event of user space that takes no samples.
    pub fn quiet(config: u64) -> Self {
        let flags = flag::DISABLED | flag::INHERIT | flag::SAMPLE_ID_ALL | flag::WATERMARK | flag::USER_ONLY;
        Self { kind: TYPE_SOFTWARE, config, fields: field::COMMON, flags, ..Self::default() }
    }

    /// A tracepoint of which each hit is recorded, without a stack.
    pub fn traced(name: &str) -> Result<Self> {
        let EventCode { name, kind, config } = find(name)?.swap_remove(0);
        let mut event = Self { name, purpose: Purpose::Trace, kind, rate: 1, ..Self::quiet(config) };
        event.flags &= !flag::USER_ONLY;
        event.fields |= field::RAW;
        Ok(event)
    }

    /// Reads `NAME`, `NAME:u`, `NAME:k` or `NAME/period=N/`. A tracepoint's name may hold `*`.
    pub fn parse(text: &str, options: &Options, arch: &str) -> Result<Vec<Self>> {
        let (text, period) = match text.strip_suffix('/').and_then(|text| text.split_once("/period=")) {
            Some((text, period)) => (text, Some(number(period)?)),
            None => (text, options.period),
        };
        let name = text.strip_suffix(":u").or(text.strip_suffix(":k")).unwrap_or(text);
        let modifier = &text[name.len()..];
        let side = match modifier {
            ":u" => flag::USER_ONLY,
            ":k" => flag::EXCLUDE_USER,
            _ => 0,
        };
        let new = |EventCode { name, kind, config }| {
            let mut event = Self { name: format!("{name}{modifier}"), kind, ..Self::quiet(config) };
            event.flags = event.flags & !flag::USER_ONLY | side | flag::EXCLUDE_GUEST;
            event.set_rate(period, options.frequency);
            event.set_fields(options, arch)?;
            Ok(event)
        };
        find(name)?.into_iter().map(new).collect()
    }

    /// Whether it happens only in the kernel, so that without the kernel it would never be sampled.
    pub fn needs_kernel(&self) -> bool {
        const SW_CPU_MIGRATIONS: u64 = 4;
        self.kind == TYPE_TRACEPOINT
            || (self.kind == TYPE_SOFTWARE && matches!(self.config, SW_CONTEXT_SWITCHES | SW_CPU_MIGRATIONS))
    }

    pub fn is_clock(&self) -> bool {
        const SW_TASK_CLOCK: u64 = 1;
        self.kind == TYPE_SOFTWARE && self.config <= SW_TASK_CLOCK
    }

    fn set_rate(&mut self, period: Option<u64>, frequency: Option<u64>) {
        match period {
            // With the period among its fields, a software event would be sampled every time.
            Some(period @ 2..) => self.rate = period,
            None if !self.needs_kernel() => {
                let most = procfs::read_text("/proc/sys/kernel/perf_event_max_sample_rate");
                let most = most.and_then(|text| text.parse().ok()).unwrap_or(u64::MAX);
                self.rate = frequency.unwrap_or(DEFAULT_FREQUENCY).min(most);
                self.flags |= flag::FREQ;
                self.fields |= field::PERIOD;
            }
            _ => {
                self.rate = 1;
                self.fields |= field::PERIOD;
            }
        }
    }

    fn set_fields(&mut self, options: &Options, arch: &str) -> Result {
        if self.kind == TYPE_TRACEPOINT || options.raw_samples {
            self.fields |= field::RAW;
        }
        if options.call_graph != CallGraph::None {
            self.fields |= field::CALLCHAIN;
        }
        if let CallGraph::Dwarf(size) = options.call_graph {
            self.fields |= field::REGS_USER | field::STACK_USER;
            self.registers = Registers::of(arch)?;
            self.stack_size = size.unwrap_or(DEFAULT_STACK_COPY);
        }
        Ok(())
    }

    pub fn attr(&self) -> [u8; ATTR_SIZE] {
        let clock = if self.flags & flag::USE_CLOCKID != 0 { CLOCK_MONOTONIC } else { 0 };
        let read_format = match self.read_format {
            ReadFormat::Id => FORMAT_ID,
            ReadFormat::IdAndLost => FORMAT_ID | FORMAT_LOST,
            ReadFormat::Times => FORMAT_TIMES,
        };
        let unused = 0;
        let fields = super::records::Fields::default()
            .u32(self.kind)
            .u32(ATTR_SIZE as u32)
            .u64(self.config)
            .u64(self.rate)
            .u64(self.fields)
            .u64(read_format)
            .u64(self.flags)
            .u32(self.watermark)
            // bp_type, config1, config2 and branch_sample_type.
            .bytes(&[unused; 28])
            .u64(self.registers.mask)
            .u32(self.stack_size)
            .u32(clock);
        let mut attr = [unused; ATTR_SIZE];
        attr[..fields.buffer.len()].copy_from_slice(&fields.buffer);
        attr
    }
}

//! Events by name, as `struct perf_event_attr`.

use anyhow::{Context, Result, bail};

/// PERF_ATTR_SIZE_VER5, which has every field that is set here.
pub const ATTR_SIZE: usize = 112;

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
const SOFTWARE: [&str; 7] =
    ["cpu-clock", "task-clock", "page-faults", "context-switches", "cpu-migrations", "minor-faults", "major-faults"];

/// IP, TID, TIME, CPU, PERIOD and IDENTIFIER.
const SAMPLE_FIELDS: u64 = 0b111 | 1 << 7 | 1 << 8 | 1 << 16;
const SAMPLE_CALLCHAIN: u64 = 1 << 5;
const SAMPLE_USER_STATE: u64 = 1 << 12 | 1 << 13;

/// disabled, inherit, freq, watermark, sample_id_all and exclude_guest.
const BASE_FLAGS: u64 = 0b11 | 1 << 10 | 1 << 14 | 1 << 18 | 1 << 20;
const EXCLUDE_USER: u64 = 1 << 4;
/// With the hypervisor, and the kernel's part of call chains, for which newer kernels want leave of its own.
const EXCLUDE_KERNEL: u64 = 1 << 5 | 1 << 6 | 1 << 21;
/// mmap, comm, task, mmap2 and comm_exec.
const TRACKING: u64 = 1 << 8 | 1 << 9 | 1 << 13 | 1 << 23 | 1 << 24;
const EXCLUDE_USER_CALLCHAIN: u64 = 1 << 22;
const USE_CLOCK: u64 = 1 << 25;

pub fn names() -> impl Iterator<Item = &'static str> {
    HARDWARE.into_iter().chain(SOFTWARE)
}

pub struct Attr {
    pub name: String,
    /// Those of its counters.
    pub ids: Vec<u64>,
    kind: u32,
    config: u64,
    frequency: u64,
    sample_type: u64,
    flags: u64,
    registers: u64,
    stack_size: u32,
}

impl Attr {
    pub fn new(name: &str, frequency: u64, call_graph: Option<&str>, monotonic: bool) -> Result<Self> {
        let (base, side) = match name.rsplit_once(':') {
            Some((base, "u")) => (base, EXCLUDE_KERNEL),
            Some((base, "k")) => (base, EXCLUDE_USER),
            _ => (name, 0),
        };
        let find = |kind, names: &[&str]| {
            names
                .iter()
                .position(|known| *known == base.replace("cpu-cycles", "cycles"))
                .map(|config| (kind, config as u64))
        };
        let raw = || Some((4, u64::from_str_radix(base.strip_prefix('r')?, 16).ok()?));
        let (kind, config) = find(0, &HARDWARE).or(find(1, &SOFTWARE)).or_else(raw).with_context(|| {
            format!("`{name}` is not among the events of `perf list`; Linux perf has more: install it")
        })?;
        let flags = BASE_FLAGS | side | if monotonic { USE_CLOCK } else { 0 };
        let mut attr = Self {
            name: name.into(),
            ids: Vec::new(),
            kind,
            config,
            frequency,
            sample_type: SAMPLE_FIELDS,
            flags,
            registers: 0,
            stack_size: 0,
        };
        match call_graph.map(|mode| mode.split_once(',').unwrap_or((mode, "8192"))) {
            None => {}
            Some(("fp", _)) => attr.sample_type |= SAMPLE_CALLCHAIN,
            Some(("dwarf", size)) => {
                attr.sample_type |= SAMPLE_CALLCHAIN | SAMPLE_USER_STATE;
                attr.flags |= EXCLUDE_USER_CALLCHAIN;
                attr.stack_size = size.parse().context("the stack size is not a number")?;
                attr.registers = match std::env::consts::ARCH {
                    // The kernel refuses to sample DS, ES, FS and GS.
                    "x86_64" => 0xff_0fff,
                    "aarch64" => (1 << 33) - 1,
                    arch => bail!("stacks cannot be copied on {arch}: use --call-graph fp"),
                };
            }
            Some((mode, _)) => bail!("`{mode}` is neither fp nor dwarf"),
        }
        Ok(attr)
    }

    /// Makes this the event that also reports mappings, names, forks and exits.
    pub fn track_processes(&mut self) {
        self.flags |= TRACKING;
    }

    /// False if it was left out already, or is all that was asked for.
    pub fn leave_kernel_out(&mut self) -> bool {
        let can = self.flags & (EXCLUDE_KERNEL | EXCLUDE_USER) == 0 && self.ids.is_empty();
        if can {
            self.flags |= EXCLUDE_KERNEL;
            self.name += ":u";
        }
        can
    }

    pub fn bytes(&self) -> [u8; ATTR_SIZE] {
        let mut bytes = [0; ATTR_SIZE];
        let clock = if self.flags & USE_CLOCK != 0 { libc::CLOCK_MONOTONIC as u32 } else { 0 };
        // At 48 stands how many bytes wake the reader.
        for (at, value) in [(0, self.kind), (4, ATTR_SIZE as u32), (48, 60 << 10), (88, self.stack_size), (92, clock)] {
            bytes[at..at + 4].copy_from_slice(&value.to_ne_bytes());
        }
        for (at, value) in
            [(8, self.config), (16, self.frequency), (24, self.sample_type), (40, self.flags), (80, self.registers)]
        {
            bytes[at..at + 8].copy_from_slice(&value.to_ne_bytes());
        }
        bytes
    }
}

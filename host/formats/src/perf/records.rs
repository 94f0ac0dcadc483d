//! Framing: walking from one record to the next.

use crate::{Result, bytes::Bytes};
use kind::{AUXTRACE, SIMPLEPERF_START, TRACING_DATA};
use std::io::Read;
use tracehost_model::FileRange;

/// The kinds of records: the kernel's, from 64 perf's own, from 200 the agent's, and above 32768 simpleperf's.
pub(super) mod kind {
    pub use tracehost_recorder::stream::*;

    pub const MMAP: u32 = 1;
    pub const LOST: u32 = 2;
    pub const COMM: u32 = 3;
    pub const EXIT: u32 = 4;
    pub const THROTTLE: u32 = 5;
    pub const FORK: u32 = 7;
    pub const SAMPLE: u32 = 9;
    pub const MMAP2: u32 = 10;
    pub const AUX: u32 = 11;
    pub const ITRACE_START: u32 = 12;
    pub const LOST_SAMPLES: u32 = 13;
    pub const SWITCH: u32 = 14;
    pub const SWITCH_CPU_WIDE: u32 = 15;
    pub const KSYMBOL: u32 = 17;
    pub const CALLCHAIN_DEFERRED: u32 = 22;

    pub const ATTR: u32 = 64;
    pub const EVENT_TYPE: u32 = 65;
    pub const TRACING_DATA: u32 = 66;
    pub const BUILD_ID: u32 = 67;
    pub const FINISHED_ROUND: u32 = 68;
    pub const AUXTRACE_INFO: u32 = 70;
    pub const AUXTRACE: u32 = 71;
    pub const EVENT_UPDATE: u32 = 78;
    pub const TIME_CONV: u32 = 79;
    pub const FEATURE: u32 = 80;
    pub const COMPRESSED: u32 = 81;
    pub const COMPRESSED2: u32 = 83;
    pub const SCHEDSTAT_DOMAIN: u32 = 86;

    pub const SIMPLEPERF_START: u32 = 32768;
    pub const KERNEL_SYMBOLS: u32 = 32769;
    pub const DSO: u32 = 32770;
    pub const SYMBOL: u32 = 32771;
    pub const SPLIT: u32 = 32772;
    pub const SPLIT_END: u32 = 32773;
    pub const EVENT_ID: u32 = 32774;
    pub const SIMPLEPERF_TRACING_DATA: u32 = 32777;
    pub const DEBUG: u32 = 32778;

    /// Whether it is one of the agent's that a finished recording keeps in a feature section.
    pub fn is_fact(kind: u32) -> bool {
        matches!(kind, COMMAND_LINE..=DESCRIPTOR)
    }

    /// Whether the kind is either read, or known to say nothing about samples.
    pub fn is_known(kind: u32) -> bool {
        matches!(kind, MMAP..=CALLCHAIN_DEFERRED | ATTR..=SCHEDSTAT_DOMAIN | KERNEL_SYMBOLS..=DEBUG)
    }
}

/// The parts of a record's `misc` field. What the upper bits mean depends on its kind.
pub(super) mod misc {
    pub const MODE: u16 = 7;
    pub const KERNEL: u16 = 1;
    pub const USER: u16 = 2;
    pub const HYPERVISOR: u16 = 3;
    pub const MMAP_DATA: u16 = 1 << 13;
    pub const MMAP_BUILD_ID: u16 = 1 << 14;
    pub const COMM_EXEC: u16 = 1 << 13;
    pub const FORK_EXEC: u16 = 1 << 13;
    pub const SWITCH_OUT: u16 = 1 << 13;
    pub const SWITCH_PREEMPTED: u16 = 1 << 14;
    pub const BUILD_ID_SIZE: u16 = 1 << 15;
    pub const LOST_BY_FILTER: u16 = 1 << 15;
}

/// The largest record that is read. simpleperf's copy of kallsyms is the only one above 64 KiB.
pub(super) const MAX_RECORD: u64 = 256 << 20;

/// About how many bytes of samples one worker takes at a time.
pub(super) const CHUNK_BYTES: u64 = 1 << 20;
/// How much is read at a time. It is still in the cache when it is parsed.
const READ_AHEAD: usize = 256 << 10;

#[derive(Debug, Clone, Copy)]
pub(super) struct Frame {
    pub kind: u32,
    pub misc: u16,
    /// With the 8 bytes of the header.
    pub size: u64,
    /// How many bytes follow the record without being counted in its size.
    pub payload: u64,
}

impl Frame {
    #[inline]
    pub fn parse(mut bytes: Bytes) -> Option<Self> {
        let kind = bytes.u32()?;
        let misc = bytes.u16()?;
        let size = u64::from(bytes.u16()?);
        let payload = match kind {
            // simpleperf counts the data in the record's size, and perf does not.
            TRACING_DATA if size <= 16 => bytes.u32()?.into(),
            AUXTRACE => bytes.u64()?,
            _ => 0,
        };
        // simpleperf's own records have a 32-bit size.
        let size = if kind > SIMPLEPERF_START { u64::from(misc) << 16 | size } else { size };
        Some(Self { kind, misc, size, payload })
    }

    pub fn is_plausible(&self) -> bool {
        (8..=MAX_RECORD).contains(&self.size)
            && (matches!(self.kind, 1..=255) || self.kind.wrapping_sub(SIMPLEPERF_START) < 256)
    }

    #[inline]
    pub fn stride(&self) -> u64 {
        self.size.saturating_add(self.payload)
    }
}

/// A buffer that slides forward over a file.
pub(super) struct Window {
    pub file: FileRange,
    buffer: Vec<u8>,
    start: u64,
    filled: usize,
    /// How much to read at a time.
    read_ahead: usize,
}

impl Window {
    pub fn new(file: FileRange) -> Self {
        Self { file, buffer: Vec::new(), start: 0, filled: 0, read_ahead: READ_AHEAD }
    }

    /// For a reader of headers. Copied stacks make samples so large that reading nothing else of them is faster.
    #[inline]
    pub fn expect_records_of(&mut self, size: u64) {
        self.read_ahead = if size > 4096 { 64 } else { READ_AHEAD };
    }

    /// Turns to other bytes, and keeps the buffer.
    pub fn move_to(&mut self, file: FileRange) {
        self.file = file;
        self.start = 0;
        self.filled = 0;
    }

    /// The bytes from `offset` on: at least `length` of them, unless the file ends first.
    #[inline]
    pub fn get(&mut self, offset: u64, length: usize) -> Result<&[u8]> {
        if offset < self.start || offset.saturating_add(length as u64) > self.start + self.filled as u64 {
            self.fill(offset, length)?;
        }
        Ok(&self.buffer[(offset - self.start) as usize..self.filled])
    }

    #[cold]
    fn fill(&mut self, offset: u64, length: usize) -> Result<()> {
        let mut part = self.file.slice(offset, length.max(self.read_ahead) as u64);
        let wanted = part.length as usize;
        if self.buffer.len() < wanted {
            self.buffer.resize(wanted, 0);
        }
        self.filled = part.read(&mut self.buffer[..wanted])?;
        self.start = offset;
        Ok(())
    }
}

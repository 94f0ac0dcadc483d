//! The records of a hardware trace, as the first pass collects them.

use super::attr::Trailer;
use crate::bytes::{Bytes, Parsed};
use std::collections::BTreeMap;
use tracehost_model::{FileRange, Switch, TraceBuffer};

const FLAG_TRUNCATED: u64 = 1;
const FLAG_PARTIAL: u64 = 4;

pub(super) struct TraceInfo {
    pub kind: u32,
    /// Its recorder's private words.
    pub words: Vec<u64>,
}

struct Buffer {
    data: TraceBuffer,
    /// The position in the kernel's ring at which the data ends.
    end: u64,
}

#[derive(Default)]
pub(super) struct AuxRecords {
    pub info: Option<TraceInfo>,
    /// By perf's index.
    buffers: BTreeMap<u32, Buffer>,
    /// Where the kernel said that it had dropped data.
    truncations: Vec<Trailer>,
    /// The pid and tid of each thread whose tracing started.
    pub started: Vec<(i32, i32)>,
    /// By CPU.
    pub switches: BTreeMap<u32, Vec<Switch>>,
    /// Shift, multiplier and zero.
    pub time_conversion: Option<[u64; 3]>,
}

impl AuxRecords {
    pub fn is_present(&self) -> bool {
        self.info.is_some()
    }

    pub fn has_data(&self) -> bool {
        self.is_present() && !self.buffers.is_empty()
    }

    pub fn set_info(&mut self, mut body: Bytes) -> Parsed {
        let kind = body.u32()?;
        let _reserved = body.u32()?;
        self.info = Some(TraceInfo { kind, words: std::iter::from_fn(|| body.u64()).collect() });
        Some(())
    }

    pub fn note_flags(&mut self, flags: u64, trailer: Trailer) {
        if flags & (FLAG_TRUNCATED | FLAG_PARTIAL) != 0 {
            self.truncations.push(trailer);
        }
    }

    pub fn add_data(&mut self, mut body: Bytes, data: FileRange) -> Parsed {
        let size = body.u64()?;
        let position = body.u64()?;
        let _reference = body.u64()?;
        let index = body.u32()?;
        let tid = body.i32()?;
        let cpu = u32::try_from(body.i32()?).ok();
        let empty = TraceBuffer { cpu, tid: cpu.is_none().then_some(tid), ..TraceBuffer::default() };
        let buffer = self.buffers.entry(index).or_insert(Buffer { data: empty, end: position });
        // Each piece is padded to 8 bytes, so the next may start up to 7 before this one's end.
        buffer.data.gaps += u32::from(position > buffer.end || buffer.end.saturating_sub(position) > 7);
        buffer.end = position.saturating_add(size);
        buffer.data.pieces.push(data);
        Some(())
    }

    /// Each with all of its gaps.
    pub fn buffers(&self) -> Vec<TraceBuffer> {
        let with_gaps = |Buffer { data, .. }: &Buffer| {
            let is_its = |at: &&Trailer| if data.cpu.is_some() { at.cpu == data.cpu } else { Some(at.tid) == data.tid };
            TraceBuffer { gaps: data.gaps + self.truncations.iter().filter(is_its).count() as u32, ..data.clone() }
        };
        self.buffers.values().map(with_gaps).collect()
    }
}

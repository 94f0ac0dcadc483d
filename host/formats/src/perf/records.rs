//! Framing: walking from one record to the next.

use crate::{Result, bytes::Bytes};
use std::io::Read;
use tracehost_model::FileRange;

pub(super) const SAMPLE: u32 = 9;
pub(super) const TRACING_DATA: u32 = 66;
pub(super) const AUXTRACE: u32 = 71;
/// simpleperf's own records, above this number, have a 32-bit size.
const SIMPLEPERF_START: u32 = 32768;
/// The largest record that is read. simpleperf's copy of kallsyms is the only one above 64 KiB.
pub(super) const MAX_RECORD: u64 = 256 << 20;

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
        let (kind, misc, size) = (bytes.u32()?, bytes.u16()?, u64::from(bytes.u16()?));
        let payload = match kind {
            // simpleperf counts the data in the record's size, and perf does not.
            TRACING_DATA if size <= 16 => bytes.u32()?.into(),
            AUXTRACE => bytes.u64()?,
            _ => 0,
        };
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
    pub read_ahead: usize,
}

impl Window {
    pub fn new(file: FileRange) -> Self {
        Self { file, buffer: Vec::new(), start: 0, filled: 0, read_ahead: 128 << 10 }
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
        (self.start, self.filled) = (offset, part.read(&mut self.buffer[..wanted])?);
        Ok(())
    }
}

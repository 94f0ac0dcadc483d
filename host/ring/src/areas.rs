//! Where a process has code, and the unwind tables of that code.
//!
//! The recorder lists them, so that the library never calls the dynamic loader, whose locks a caller of `malloc` may
//! hold.

use core::{
    ops::Range,
    sync::atomic::{
        AtomicU32, AtomicU64,
        Ordering::{Acquire, Relaxed, Release},
        fence,
    },
};

const MAX_AREAS: usize = 8192;
const WORDS: usize = 6;

/// An executable mapping.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct CodeArea {
    /// Its addresses.
    pub code: Range<u64>,
    /// The address of its file's `.eh_frame_hdr`, or 0.
    pub index: u64,
    /// The eight bytes at [`CodeArea::FINGERPRINT_OFFSET`] in that. If they differ, another file has taken its place.
    pub fingerprint: u64,
    /// The segment that holds the index.
    pub segment: Range<u64>,
}

impl CodeArea {
    /// Where an index has the address of `.eh_frame`, and then the number of functions.
    pub const FINGERPRINT_OFFSET: u64 = 4;
}

/// A sorted list with one writer.
#[repr(C)]
pub struct CodeAreas {
    /// Odd while the list is being written.
    version: AtomicU32,
    count: AtomicU32,
    rows: [[AtomicU64; WORDS]; MAX_AREAS],
}

impl CodeAreas {
    /// Replaces the list. `areas` rise.
    pub fn set<'a>(&self, areas: impl Iterator<Item = &'a CodeArea>) {
        self.version.fetch_add(1, Relaxed);
        fence(Release);
        let mut count = 0;
        for (row, area) in self.rows.iter().zip(areas) {
            let CodeArea { code, index, fingerprint, segment } = area;
            for (cell, word) in row.iter().zip([code.start, code.end, *index, *fingerprint, segment.start, segment.end])
            {
                cell.store(word, Relaxed);
            }
            count += 1;
        }
        self.count.store(count, Relaxed);
        self.version.fetch_add(1, Release);
    }

    /// The area that holds an address. None also while the list is being written.
    pub fn find(&self, address: u64) -> Option<CodeArea> {
        let version = self.version.load(Acquire);
        let rows = self.rows.get(..self.count.load(Relaxed) as usize)?;
        let row = rows[..rows.partition_point(|row| row[0].load(Relaxed) <= address)].last()?;
        let [start, end, index, fingerprint, segment_start, segment_end] =
            row.each_ref().map(|cell| cell.load(Relaxed));
        fence(Acquire);
        let is_steady = version.is_multiple_of(2) && version == self.version.load(Relaxed);
        let area = CodeArea { code: start..end, index, fingerprint, segment: segment_start..segment_end };
        (is_steady && address < end).then_some(area)
    }
}

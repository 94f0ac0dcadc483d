//! Byte strings that may be as many as the rows that refer to them, and so move to disk.

use crate::read_at;
use foldhash::HashMap;
use std::{
    fs::File,
    hash::BuildHasher,
    io::{self, Write},
};

const TAIL_BYTES: usize = 2 << 20;
const LENGTH_BITS: u32 = 24;
const PAGE: u64 = 32 << 10;
const CACHED_PAGES: usize = 256;

/// Where a byte string lies in its [`Blobs`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub struct Blob(u64);

impl Blob {
    /// The longest that is kept. The rest is cut off.
    pub const MAX_LENGTH: usize = (1 << LENGTH_BITS) - 1;

    fn offset(self) -> u64 {
        self.0 >> LENGTH_BITS
    }

    fn length(self) -> usize {
        self.0 as usize & Self::MAX_LENGTH
    }
}

/// A store that only grows. A failure to write is reported by the next read.
#[derive(Debug)]
pub struct Blobs {
    /// Those in `tail` that were interned, by their hashes. Of two with one hash, the first is kept.
    recent: HashMap<u64, Blob>,
    tail: Vec<u8>,
    tail_limit: usize,
    spilled: u64,
    file: Option<File>,
    failure: Option<String>,
}

impl Default for Blobs {
    fn default() -> Self {
        Self::with_memory(TAIL_BYTES)
    }
}

impl Blobs {
    /// One that keeps about this many bytes in memory. Only those are searched for an equal string.
    pub fn with_memory(tail_limit: usize) -> Self {
        Self { recent: HashMap::default(), tail: Vec::new(), tail_limit, spilled: 0, file: None, failure: None }
    }

    /// Adds a byte string.
    #[inline]
    pub fn push(&mut self, bytes: &[u8]) -> Blob {
        if self.tail.len() > self.tail_limit {
            if let Err(error) = self.spill() {
                self.failure = Some(crate::spool::spill_failure(&error));
            }
            self.spilled += self.tail.len() as u64;
            self.tail.clear();
            self.recent.clear();
        }
        let bytes = &bytes[..bytes.len().min(Blob::MAX_LENGTH)];
        let offset = self.spilled + self.tail.len() as u64;
        self.tail.extend_from_slice(bytes);
        Blob(offset << LENGTH_BITS | bytes.len() as u64)
    }

    /// Adds a byte string, unless an equal one was added recently.
    #[inline]
    pub fn intern(&mut self, bytes: &[u8]) -> Blob {
        let hash = self.recent.hasher().hash_one(bytes);
        if let Some(&known) = self.recent.get(&hash)
            && self.tail[(known.offset() - self.spilled) as usize..][..known.length()] == *bytes
        {
            return known;
        }
        let blob = self.push(bytes);
        self.recent.entry(hash).or_insert(blob);
        blob
    }

    fn spill(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(tempfile::tempfile()?),
        };
        file.write_all(&self.tail)
    }
}

/// A part of the file.
#[derive(Debug, Clone, Default)]
struct Page {
    number: u64,
    /// They go on past the page's end if a string does.
    bytes: Vec<u8>,
}

/// Reads from one [`Blobs`], and keeps the pages that it read last.
#[derive(Debug)]
pub struct BlobReader {
    pages: Vec<Page>,
    /// A power of two.
    page_count: usize,
}

impl Default for BlobReader {
    fn default() -> Self {
        Self { pages: Vec::new(), page_count: CACHED_PAGES }
    }
}

impl BlobReader {
    /// One for strings that are read in the order in which they were added. It keeps one page.
    pub fn sequential() -> Self {
        Self { pages: Vec::new(), page_count: 1 }
    }

    /// The bytes of `blob`.
    #[inline]
    pub fn get<'a>(&'a mut self, blobs: &'a Blobs, blob: Blob) -> io::Result<&'a [u8]> {
        if let Some(failure) = &blobs.failure {
            return Err(io::Error::other(failure.clone()));
        }
        if let Some(start) = blob.offset().checked_sub(blobs.spilled) {
            return Ok(&blobs.tail[start as usize..][..blob.length()]);
        }
        let file = blobs.file.as_ref().ok_or(io::ErrorKind::UnexpectedEof)?;
        self.pages.resize(self.page_count, Page::default());
        let number = blob.offset() / PAGE;
        let start = (blob.offset() % PAGE) as usize;
        let end = start + blob.length();
        let page = &mut self.pages[number as usize & (self.page_count - 1)];
        if page.number != number || page.bytes.len() < end {
            page.number = number;
            page.bytes.resize(end.max(PAGE as usize), 0);
            read_at(file, number * PAGE, &mut page.bytes)?;
        }
        Ok(&page.bytes[start..end])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn byte_strings_that_spilled_come_back_in_any_order() {
        let text = |number: usize| number.to_string().repeat(number % 300);
        let mut blobs = Blobs::default();
        let added: Vec<Blob> = (0..20_000).map(|number| blobs.intern(text(number).as_bytes())).collect();
        assert!(blobs.spilled > 0);
        let mut reader = BlobReader::default();
        for number in (0..20_000).map(|step| step * 7919 % 20_000) {
            assert_eq!(reader.get(&blobs, added[number]).unwrap(), text(number).as_bytes());
        }
    }
}

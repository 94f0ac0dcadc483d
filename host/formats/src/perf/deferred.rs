//! The user parts of call chains that the kernel unwound later, on its way back to user space.
//!
//! There may be one for each sample, so both the chains and their index move to disk. The index is sorted once, and cut
//! into pages. Only the first key of each page stays in memory.

use std::io;
use tracehost_model::{Blob, BlobReader, Blobs, Order, Row, Spool};

const ENTRIES_PER_PAGE: usize = 1024;

/// Cookies mostly rise with time, so samples that are read together look at the same pages.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct Key {
    cookie: u64,
    tid: i64,
}

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct Entry {
    key: Key,
    chain: Blob,
}

impl Row for Entry {
    type Key = Key;

    fn key(&self) -> Key {
        self.key
    }
}

struct Page {
    first: Key,
    entries: Blob,
}

#[derive(Default)]
pub(super) struct DeferredChains {
    chains: Blobs,
    unsorted: Spool<Entry>,
    index: Blobs,
    pages: Vec<Page>,
}

/// One thread's caches of what it read last.
#[derive(Default)]
pub(super) struct DeferredReader {
    index: BlobReader,
    chains: BlobReader,
}

impl DeferredChains {
    pub fn add(&mut self, tid: i32, cookie: u64, chain: &[u8]) {
        let chain = self.chains.intern(chain);
        self.unsorted.push(Entry { key: Key { cookie, tid: tid.into() }, chain });
    }

    /// Call it once all have been added.
    pub fn build_index(&mut self) -> io::Result<()> {
        let mut sorted = std::mem::take(&mut self.unsorted).read(Order::Time)?;
        let mut page = Vec::new();
        while let Some(entry) = sorted.next_row()? {
            page.push(entry);
            if page.len() == ENTRIES_PER_PAGE {
                self.add_page(&page);
                page.clear();
            }
        }
        self.add_page(&page);
        Ok(())
    }

    fn add_page(&mut self, entries: &[Entry]) {
        if let Some(first) = entries.first() {
            self.pages.push(Page { first: first.key, entries: self.index.push(bytemuck::cast_slice(entries)) });
        }
    }

    /// The chain's words, as the file has them. Of several with one key, it is the last.
    pub fn get<'a>(&'a self, reader: &'a mut DeferredReader, tid: i32, cookie: u64) -> Option<&'a [u8]> {
        let key = Key { cookie, tid: tid.into() };
        let page = &self.pages[self.pages.partition_point(|page| page.first <= key).checked_sub(1)?];
        let (entries, _) = reader.index.get(&self.index, page.entries).ok()?.as_chunks::<{ size_of::<Entry>() }>();
        let parse = |bytes: &[u8]| bytemuck::pod_read_unaligned::<Entry>(bytes);
        let entry = parse(&entries[entries.partition_point(|bytes| parse(bytes).key <= key).checked_sub(1)?]);
        if entry.key == key { reader.chains.get(&self.chains, entry.chain).ok() } else { None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_chain_is_found_with_a_thousandth_of_the_keys_in_memory() {
        const COUNT: u64 = 300_000;
        let mut deferred = DeferredChains::default();
        for cookie in (0..COUNT).map(|step| 2 * (step * 7919 % COUNT) + 1) {
            deferred.add(7, cookie, &cookie.to_le_bytes());
        }
        deferred.build_index().unwrap();
        assert!(deferred.pages.len() as u64 <= COUNT / 1000);
        let mut reader = DeferredReader::default();
        for cookie in (0..=2 * COUNT).step_by(37) {
            let expected = (cookie % 2 == 1).then(|| cookie.to_le_bytes());
            assert_eq!(deferred.get(&mut reader, 7, cookie), expected.as_ref().map(|bytes| &bytes[..]));
            assert_eq!(deferred.get(&mut reader, 8, cookie), None);
        }
    }
}

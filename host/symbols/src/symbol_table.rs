//! Symbols, searchable by address.

use std::{borrow::Cow, cmp::Reverse, ops::Range};
use tracehost_model::Symbol;

#[derive(Debug)]
struct Entry {
    start: u64,
    end: u64,
    has_size: bool,
    rank: u8,
    /// Where it starts among the names.
    name: u32,
}

#[derive(Debug, Default)]
pub(crate) struct SymbolTable {
    entries: Vec<Entry>,
    /// Each ends with a NUL.
    names: Vec<u8>,
}

fn name_at(names: &[u8], start: u32) -> &[u8] {
    let rest = &names[start as usize..];
    &rest[..memchr::memchr(0, rest).unwrap_or(rest.len())]
}

impl SymbolTable {
    /// Of symbols at one address the last wins.
    pub fn from_symbols(symbols: &[Symbol]) -> Self {
        Self::from_entries(symbols.iter().map(|symbol| (symbol.start, symbol.size, symbol.name.as_bytes())))
    }

    /// The same from starts, sizes and names.
    pub fn from_entries<'a>(entries: impl Iterator<Item = (u64, u64, &'a [u8])>) -> Self {
        let mut table = Self::default();
        for (start, size, name) in entries {
            let Some(name) = table.add_names(name) else { break };
            table.add(start, size, start.saturating_add(1 << 20), 0, name);
        }
        table.entries.sort_by_key(|entry| entry.start);
        table.entries.dedup_by(|later, kept| {
            if later.start == kept.start {
                std::mem::swap(later, kept);
            }
            later.start == kept.start
        });
        table
    }

    /// Adds a name, or a whole table of them, and gives where that starts. None: there are over 4 GiB.
    pub fn add_names(&mut self, names: &[u8]) -> Option<u32> {
        let start = self.names.len();
        u32::try_from(start + names.len()).ok()?;
        self.names.reserve(names.len() + 1);
        self.names.extend_from_slice(names);
        self.names.push(0);
        Some(start as u32)
    }

    /// A symbol with no size reaches the next one, but not past `limit`.
    pub fn add(&mut self, start: u64, size: u64, limit: u64, rank: u8, name: u32) {
        let end = if size == 0 { limit } else { start.saturating_add(size) };
        self.entries.push(Entry { start, end, has_size: size != 0, rank, name });
    }

    /// Of aliases, keeps the one that perf would: sized, then of higher rank, then with fewer leading underscores,
    /// then longer.
    pub fn sorted(mut self) -> Self {
        let names = &self.names;
        self.entries.sort_unstable_by_key(|entry| entry.start);
        self.entries.dedup_by(|next, kept| {
            let merit = |entry: &Entry| {
                let name = name_at(names, entry.name);
                (
                    entry.has_size,
                    entry.rank,
                    Reverse(name.iter().take_while(|byte| **byte == b'_').count()),
                    name.len(),
                    Reverse(name),
                )
            };
            if next.start == kept.start && merit(next) > merit(kept) {
                std::mem::swap(next, kept);
            }
            next.start == kept.start
        });
        self
    }

    fn name(&self, entry: &Entry) -> &[u8] {
        name_at(&self.names, entry.name)
    }

    fn entry_at(&self, address: u64) -> Option<&Entry> {
        let after = self.entries.partition_point(|entry| entry.start <= address);
        // A label may lie inside a function, so a sized symbol a little further back comes first.
        let nearby = || self.entries[after.saturating_sub(8)..after].iter().rev();
        let sized = nearby().find(|entry| entry.has_size && address < entry.end);
        sized.or(nearby().next().filter(|entry| address < entry.end))
    }

    pub fn find(&self, address: u64) -> Option<Cow<'_, str>> {
        self.entry_at(address).map(|entry| String::from_utf8_lossy(self.name(entry)))
    }

    /// The start and the end of the symbol at an address.
    pub fn extent(&self, address: u64) -> Option<(u64, u64)> {
        let entry = self.entry_at(address)?;
        let next = self.entries.get(self.entries.partition_point(|other| other.start <= address));
        Some(match next {
            Some(next) if !entry.has_size => (entry.start, entry.end.min(next.start)),
            _ => (entry.start, entry.end),
        })
    }

    /// The same, only if the symbol states its size.
    pub fn stated_extent(&self, address: u64) -> Option<Range<u64>> {
        self.entry_at(address).filter(|entry| entry.has_size).map(|entry| entry.start..entry.end)
    }

    pub fn address_of(&self, name: &str) -> Option<u64> {
        self.entries.iter().find(|entry| self.name(entry) == name.as_bytes()).map(|entry| entry.start)
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }
}

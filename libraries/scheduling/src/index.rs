//! Finding the stretches of time that a row overlaps.

use foldhash::HashMap;

struct Entry {
    start: u64,
    end: u64,
    /// The latest end of this entry and those before it.
    reach: u64,
    position: usize,
}

/// Stretches of time, each under a key such as a thread or a CPU.
pub struct Index(HashMap<usize, Vec<Entry>>);

impl Index {
    /// From keys, starts and ends.
    pub fn new(stretches: impl IntoIterator<Item = (usize, u64, u64)>) -> Self {
        let mut by_key: HashMap<usize, Vec<Entry>> = HashMap::default();
        for (position, (key, start, end)) in stretches.into_iter().enumerate() {
            by_key.entry(key).or_default().push(Entry { start, end, reach: end, position });
        }
        for entries in by_key.values_mut() {
            entries.sort_by_key(|entry| entry.start);
            for at in 1..entries.len() {
                entries[at].reach = entries[at].end.max(entries[at - 1].reach);
            }
        }
        Self(by_key)
    }

    /// The position of each stretch that shares time with the given one, and how much. A moment shares none, and is
    /// found in the stretches that hold it.
    #[inline]
    pub fn overlaps(&self, key: usize, start: u64, end: u64) -> impl Iterator<Item = (usize, u64)> {
        let entries = self.0.get(&key).map_or(&[][..], Vec::as_slice);
        let begun = &entries[..entries.partition_point(|entry| entry.start < end.max(start.saturating_add(1)))];
        let near = begun.iter().rev().take_while(move |entry| entry.reach > start);
        near.filter(move |entry| entry.end > start)
            .map(move |entry| (entry.position, end.min(entry.end).saturating_sub(start.max(entry.start))))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_long_stretch_is_found_behind_short_ones_and_edges_do_not_count() {
        let index = super::Index::new([(1, 0, 100), (1, 10, 20), (1, 30, 40), (2, 0, 100), (1, 50, 60)]);
        assert_eq!(index.overlaps(1, 35, 50).collect::<Vec<_>>(), [(2, 5), (0, 15)]);
        assert_eq!(index.overlaps(1, 10, 10).collect::<Vec<_>>(), [(1, 0), (0, 0)]);
        assert_eq!(index.overlaps(1, 100, 200).count() + index.overlaps(3, 0, 9).count(), 0);
    }
}

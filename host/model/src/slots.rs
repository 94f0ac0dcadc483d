//! A hash table whose misses of the cache can be made to overlap.
//!
//! Large profiles are bound by the latency of memory. The standard map does not say where a key will lie, so each
//! look-up waits in turn. With this one, a loop of [`Slots::touch`] fetches a whole batch's lines at once.

use std::hash::BuildHasher;

#[derive(Debug, Clone, Copy)]
struct Slot<const N: usize> {
    key: [u32; N],
    /// The id plus one. Zero marks an empty slot.
    entry: u32,
}

/// From keys of `N` words to ids, by linear probing.
#[derive(Debug, Clone, Default)]
pub struct Slots<const N: usize> {
    /// A power of two of them.
    slots: Vec<Slot<N>>,
    used: usize,
    hasher: foldhash::fast::RandomState,
}

impl<const N: usize> Slots<N> {
    #[inline]
    fn home(&self, key: [u32; N]) -> usize {
        let packed = key.iter().fold(0, |packed, word| packed << 32 | u128::from(*word));
        self.hasher.hash_one(packed) as usize & self.slots.len().wrapping_sub(1)
    }

    /// The slot that holds `key`, or the empty one where it belongs. None if there are no slots.
    #[inline]
    fn place(&self, key: [u32; N]) -> Option<usize> {
        let mut at = self.home(key);
        while self.slots.get(at).map(|slot| slot.entry != 0 && slot.key != key)? {
            at = (at + 1) & (self.slots.len() - 1);
        }
        Some(at)
    }

    /// Reads where `key` would be. Pass the result to [`std::hint::black_box`].
    #[inline]
    pub fn touch(&self, key: [u32; N]) -> u32 {
        self.slots.get(self.home(key)).map_or(0, |slot| slot.entry)
    }

    /// The id of `key`.
    #[inline]
    pub fn get(&self, key: [u32; N]) -> Option<u32> {
        self.slots[self.place(key)?].entry.checked_sub(1)
    }

    /// The id of `key`, which becomes `id` if it has none. `u32::MAX` is not kept.
    #[inline]
    pub fn get_or_insert(&mut self, key: [u32; N], id: u32) -> u32 {
        if self.used * 8 >= self.slots.len() * 5 {
            self.grow();
        }
        let at = self.place(key).unwrap_or_default();
        if self.slots[at].entry == 0 && id != u32::MAX {
            self.slots[at] = Slot { key, entry: id + 1 };
            self.used += 1;
        }
        self.slots[at].entry.wrapping_sub(1)
    }

    #[cold]
    fn grow(&mut self) {
        let larger = vec![Slot { key: [0; N], entry: 0 }; (2 * self.slots.len()).max(64)];
        for slot in std::mem::replace(&mut self.slots, larger).into_iter().filter(|slot| slot.entry != 0) {
            let at = self.place(slot.key).unwrap_or_default();
            self.slots[at] = slot;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_key_keeps_its_first_id_as_the_table_grows() {
        let mut slots = Slots::default();
        assert_eq!(slots.get([0, 0]), None);
        assert!((0..5000).all(|n| slots.get_or_insert([n / 7, n % 7], n) == n));
        assert!((0..5000).all(|n| slots.get_or_insert([n / 7, n % 7], 9) == n && slots.get([n, 7]).is_none()));
    }
}

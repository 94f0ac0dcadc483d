//! A map for keys that are nearly always small, such as CPUs' numbers, and that each event of a trace looks up.

use foldhash::HashMap;

const SMALL_KEYS: u32 = 1 << 14;

/// Small keys are positions in a list. A damaged file may have any, so the others are hashed.
#[derive(Debug)]
pub struct DenseMap<T> {
    small: Vec<Option<T>>,
    large: HashMap<u32, Option<T>>,
}

impl<T> Default for DenseMap<T> {
    fn default() -> Self {
        Self { small: Vec::new(), large: HashMap::default() }
    }
}

impl<T> DenseMap<T> {
    /// The value of a key.
    #[inline]
    pub fn get(&self, key: u32) -> Option<&T> {
        self.small.get(key as usize).or_else(|| self.large.get(&key))?.as_ref()
    }

    /// The place for a key's value, to change, fill or empty.
    #[inline]
    pub fn slot(&mut self, key: u32) -> &mut Option<T> {
        if (key as usize) < self.small.len() { &mut self.small[key as usize] } else { self.new_slot(key) }
    }

    #[cold]
    fn new_slot(&mut self, key: u32) -> &mut Option<T> {
        if key >= SMALL_KEYS {
            return self.large.entry(key).or_default();
        }
        self.small.resize_with(key as usize + 1, || None);
        &mut self.small[key as usize]
    }

    /// All values, in any order.
    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.small.iter_mut().chain(self.large.values_mut()).flatten()
    }

    /// Takes out all values, in order of their keys.
    pub fn take_all(&mut self) -> Vec<(u32, T)> {
        let slots = (0..).zip(self.small.drain(..)).chain(self.large.drain());
        let mut all: Vec<_> = slots.filter_map(|(key, value)| Some((key, value?))).collect();
        all.sort_by_key(|(key, _)| *key);
        all
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn small_and_huge_keys_behave_alike() {
        let mut map = super::DenseMap::default();
        for key in [u32::MAX, 7, 1 << 20, 0, 3] {
            *map.slot(key) = Some(key / 2);
        }
        map.slot(3).take();
        map.slot(1 << 21);
        assert_eq!([7, 3, 5, 1 << 20, 1 << 21].map(|key| map.get(key)), [Some(&3), None, None, Some(&(1 << 19)), None]);
        assert_eq!(map.take_all(), [(0, 0), (7, 3), (1 << 20, 1 << 19), (u32::MAX, u32::MAX / 2)]);
        assert_eq!(map.get(7), None);
    }
}

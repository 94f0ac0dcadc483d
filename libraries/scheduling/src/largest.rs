//! The few largest of many.

/// Keeps the items with the greatest sizes, out of any number.
pub struct Largest<T> {
    limit: usize,
    /// An item must be above this size to be among them.
    floor: u64,
    items: Vec<(u64, T)>,
}

impl<T> Largest<T> {
    /// For at most `limit` items.
    pub fn new(limit: usize) -> Self {
        Self { limit, floor: 0, items: Vec::new() }
    }

    /// Offers an item, which is only made if it may be kept. One of size 0 never is.
    #[inline]
    pub fn offer(&mut self, size: u64, item: impl FnOnce() -> T) {
        if size > self.floor {
            self.items.push((size, item()));
            if self.items.len() > self.limit.saturating_mul(2) {
                self.prune();
                self.floor = self.items.last().map_or(u64::MAX, |(size, _)| *size);
            }
        }
    }

    fn prune(&mut self) {
        self.items.sort_by_key(|(size, _)| std::cmp::Reverse(*size));
        self.items.truncate(self.limit);
    }

    /// The items, largest first.
    pub fn finish(mut self) -> Vec<T> {
        self.prune();
        self.items.into_iter().map(|(_, item)| item).collect()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_largest_are_kept_whenever_they_come() {
        let mut largest = super::Largest::new(2);
        for size in [3, 9, 1, 4, 2, 5, 0, 12, 5] {
            largest.offer(size, || size);
        }
        assert_eq!(largest.finish(), [12, 9]);
    }
}

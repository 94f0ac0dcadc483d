//! The lengths of many waits or frames, for exact percentiles.

/// Nanoseconds. One that is below 4.29 s takes four bytes.
#[derive(Default)]
pub struct Lengths {
    short: Vec<u32>,
    long: Vec<u64>,
}

impl Lengths {
    /// Adds one.
    #[inline]
    pub fn push(&mut self, length: u64) {
        match u32::try_from(length) {
            Ok(length) => self.short.push(length),
            Err(_) => self.long.push(length),
        }
    }

    /// Adds all of another's.
    pub fn absorb(&mut self, mut other: Self) {
        if other.short.len() > self.short.len() {
            std::mem::swap(&mut self.short, &mut other.short);
        }
        self.short.append(&mut other.short);
        self.long.append(&mut other.long);
    }

    /// By nearest rank, so that it is a length that occurred. None if there are none.
    pub fn percentile(&mut self, percent: u64) -> Option<u64> {
        let count = (self.short.len() + self.long.len()) as u64;
        let position = ((count * percent).div_ceil(100) as usize).checked_sub(1)?;
        match position.checked_sub(self.short.len()) {
            Some(position) => Some(*self.long.select_nth_unstable(position).1),
            None => Some(u64::from(*self.short.select_nth_unstable(position).1)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Lengths;

    fn lengths(all: impl IntoIterator<Item = u64>) -> Lengths {
        let mut lengths = Lengths::default();
        for length in all {
            lengths.push(length);
        }
        lengths
    }

    #[test]
    fn a_percentile_is_the_least_length_that_covers_its_share() {
        const MINUTE: u64 = 60_000_000_000;
        for (all, p50, p99) in [
            (vec![], None, None),
            (vec![7], Some(7), Some(7)),
            (vec![40, 10, 30, 20], Some(20), Some(40)),
            ((1..=200).rev().collect(), Some(100), Some(198)),
            (vec![2 * MINUTE, 5, MINUTE], Some(MINUTE), Some(2 * MINUTE)),
        ] {
            let (first, second) = all.split_at(all.len() / 3);
            let mut joined = lengths(first.iter().copied());
            joined.absorb(lengths(second.iter().copied()));
            assert_eq!([joined.percentile(50), joined.percentile(99)], [p50, p99], "{all:?}");
        }
    }
}

//! Finding each pair of intervals that overlap, in one pass over two sorted sets.

use super::sets::{Interval, Set};
use std::sync::Arc;

/// An interval of each set.
#[derive(Clone, Copy)]
pub(super) struct Shared {
    pub a: Interval,
    pub b: Interval,
}

struct Side {
    set: Arc<Set>,
    begun: usize,
    /// Those that have begun, and may not have ended.
    open: Vec<Interval>,
}

impl Side {
    fn next(&self) -> Option<Interval> {
        self.set.intervals.get(self.begun).copied()
    }

    /// Begins `interval`, and gives those of the other side that it meets.
    fn begin<'a>(&mut self, interval: Interval, other: &'a mut Self) -> &'a [Interval] {
        self.begun += 1;
        self.open.push(interval);
        other
            .open
            .retain(|open| open.key == interval.key && (open.end > interval.start || open.start == interval.start));
        &other.open
    }
}

pub(super) struct Sweep {
    a: Side,
    b: Side,
    /// The pairs of the interval that began last, in reverse.
    found: Vec<Shared>,
}

impl Sweep {
    pub fn new(a: Arc<Set>, b: Arc<Set>) -> Self {
        let side = |set| Side { set, begun: 0, open: Vec::new() };
        Self { a: side(a), b: side(b), found: Vec::new() }
    }
}

impl Iterator for Sweep {
    type Item = Shared;

    fn next(&mut self) -> Option<Shared> {
        while self.found.is_empty() {
            match (self.a.next(), self.b.next()) {
                (Some(a), next_b) if next_b.is_none_or(|b| a <= b) => {
                    let met = self.a.begin(a, &mut self.b);
                    self.found.extend(met.iter().rev().map(|&b| Shared { a, b }));
                }
                (_, Some(b)) => {
                    let met = self.b.begin(b, &mut self.a);
                    self.found.extend(met.iter().rev().map(|&a| Shared { a, b }));
                }
                _ => return None,
            }
        }
        self.found.pop()
    }
}

//! Giving a node's samples their lines, where a profile says only how many each line has.

use std::{cmp::Reverse, collections::BinaryHeap};

/// One of a node's `positionTicks`.
#[derive(Clone, Copy)]
pub(crate) struct LineTicks {
    pub line: u32,
    pub ticks: u32,
}

/// A line that has ticks left.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Turn {
    /// How far through the node's samples its next tick belongs, of 2³².
    due: u64,
    line: u32,
    ticks: u32,
    dealt: u32,
}

impl Turn {
    fn new(line: u32, ticks: u32, dealt: u32) -> Self {
        Self { due: ((2 * u64::from(dealt) + 1) << 31) / u64::from(ticks), line, ticks, dealt }
    }
}

/// Deals each line as often as it has ticks, and evenly, so that no line seems to belong to a stretch of time.
#[derive(Default)]
pub(crate) struct Dealer(BinaryHeap<Reverse<Turn>>);

impl Dealer {
    pub fn new(lines: &[LineTicks]) -> Self {
        let with_ticks = lines.iter().filter(|line| line.ticks > 0);
        Self(with_ticks.map(|line| Reverse(Turn::new(line.line, line.ticks, 0))).collect())
    }

    /// Each line, with how many ticks it has left.
    pub fn into_ticks(self) -> impl Iterator<Item = (u32, u64)> {
        self.0.into_iter().map(|Reverse(turn)| (turn.line, u64::from(turn.ticks - turn.dealt)))
    }

    /// None once every tick has been dealt.
    pub fn next_line(&mut self) -> Option<u32> {
        let Reverse(Turn { line, ticks, dealt, .. }) = self.0.pop()?;
        if dealt + 1 < ticks {
            self.0.push(Reverse(Turn::new(line, ticks, dealt + 1)));
        }
        Some(line)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_line_gets_its_ticks_spread_over_the_samples() {
        let mut dealer = Dealer::new(&[(3, 4), (9, 0), (5, 2)].map(|(line, ticks)| LineTicks { line, ticks }));
        assert_eq!(Vec::from_iter(std::iter::from_fn(|| dealer.next_line())), [3, 5, 3, 3, 5, 3]);
    }
}

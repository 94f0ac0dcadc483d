//! For viewers that want the slices of a track to nest.

/// The ends of the open slices in each lane of one track.
#[derive(Default)]
pub struct Lanes(Vec<Vec<u64>>);

impl Lanes {
    /// The first lane in which a slice fits. Slices must come in order. Those that are over by its start are
    /// shown to `close`, with their lane.
    pub fn place(&mut self, start: u64, end: u64, mut close: impl FnMut(usize, u64)) -> usize {
        let mut lane = self.0.len();
        for (number, open) in self.0.iter_mut().enumerate() {
            while let Some(over) = open.pop_if(|over| *over <= start) {
                close(number, over);
            }
            if open.last().is_none_or(|outer| *outer >= end) {
                lane = number;
                break;
            }
        }
        self.0.resize_with(self.0.len().max(lane + 1), Vec::new);
        self.0[lane].push(end);
        lane
    }

    /// The slices that are still open, as lane and end, innermost first.
    pub fn finish(self) -> impl Iterator<Item = (usize, u64)> {
        self.0.into_iter().enumerate().flat_map(|(lane, open)| open.into_iter().rev().map(move |end| (lane, end)))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_slice_that_overlaps_without_nesting_gets_another_lane() {
        let mut lanes = super::Lanes::default();
        let mut closed = Vec::new();
        let placed = [(0, 10), (2, 4), (5, 12), (10, 11)]
            .map(|(start, end)| lanes.place(start, end, |lane, end| closed.push((lane, end))));
        assert_eq!(placed, [0, 0, 1, 0]);
        assert_eq!(closed, [(0, 4), (0, 10)]);
    }
}

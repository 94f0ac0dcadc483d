//! Address spaces through time.
//!
//! A space is the mappings of one process between two execs. Mappings are numbered as they come, and a *version*
//! is such a number: the space as it stood just after that mapping. A fork shares its parent's history instead of
//! copying it, so ten thousand children of a large process cost nothing.

use crate::ModuleId;
use std::collections::BTreeMap;

/// What an address range held.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Region {
    /// Its first address.
    pub start: u64,
    /// The first address after it.
    pub end: u64,
    /// What was mapped.
    pub module: ModuleId,
    /// What to add to an address to get the module's own.
    pub bias: u64,
    /// Whether it was not executable.
    pub is_data: bool,
}

/// A space at one moment.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct View {
    /// As [`Spaces::create`] gave it.
    pub space: u32,
    /// How many of its mappings had been made.
    pub version: u32,
}

#[derive(Default)]
struct Space {
    parent: Option<View>,
    ancestors: u32,
    regions: Vec<Region>,
    times: Vec<u64>,
    /// Pieces that do not overlap, by start: each with its end, and the regions that have covered it, oldest first.
    pieces: BTreeMap<u64, (u64, Vec<u32>)>,
    /// The versions at which an address changed its meaning.
    overwrites: Vec<u32>,
}

/// Past this many forks in a line, a child copies what it inherits, so that look-ups stay short.
const MAX_ANCESTORS: u32 = 32;
/// How many entries all histories together may hold. Only crafted files overlap enough to reach it.
const HISTORY_BUDGET: usize = 32 << 20;

/// The address spaces of one recording. Threads that unwind share it while the builder takes their samples.
#[derive(Default)]
pub struct Spaces {
    spaces: Vec<Space>,
    spent: usize,
}

impl Spaces {
    /// A process starts, forks from `parent`, or runs another program.
    pub fn create(&mut self, parent: Option<u32>) -> u32 {
        let id = self.spaces.len() as u32;
        let mut parent = parent.map(|space| self.latest(space));
        while let Some(View { space, version: 0 }) = parent {
            parent = self.spaces[space as usize].parent;
        }
        let ancestors = parent.map_or(0, |view| self.spaces[view.space as usize].ancestors + 1);
        if ancestors <= MAX_ANCESTORS {
            self.spaces.push(Space { parent, ancestors, ..Space::default() });
        } else {
            self.spaces.push(Space::default());
            for region in parent.map(|view| self.regions(view)).unwrap_or_default() {
                self.map(id, 0, region);
            }
        }
        id
    }

    /// Whether mappings have been ignored, because they overlap too often to follow.
    pub fn is_over_budget(&self) -> bool {
        self.spent > HISTORY_BUDGET
    }

    /// A process maps a region. Calls come in time order.
    pub fn map(&mut self, id: u32, time: u64, region: Region) {
        if region.start >= region.end || self.is_over_budget() {
            return;
        }
        let space = &mut self.spaces[id as usize];
        let index = space.regions.len() as u32;
        for cut in [region.start, region.end] {
            if let Some((_, piece)) = space.pieces.range_mut(..cut).next_back().filter(|(_, piece)| piece.0 > cut) {
                let tail = (std::mem::replace(&mut piece.0, cut), piece.1.clone());
                self.spent += tail.1.len();
                space.pieces.insert(cut, tail);
            }
        }
        let (mut next, mut gaps, mut overwrites) = (region.start, Vec::new(), false);
        for (start, (end, history)) in space.pieces.range_mut(region.start..region.end) {
            if next < *start {
                gaps.push((next, *start));
            }
            let before = history.last().map(|last| space.regions[*last as usize]);
            if before.is_none_or(|old| (old.module, old.bias) != (region.module, region.bias)) {
                history.push(index);
                overwrites = true;
            }
            (next, self.spent) = (*end, self.spent + 1);
        }
        if next < region.end {
            gaps.push((next, region.end));
        }
        self.spent += 1;
        space.pieces.extend(gaps.into_iter().map(|(start, end)| (start, (end, vec![index]))));
        space.regions.push(region);
        space.times.push(time);
        let parent = space.parent;
        if overwrites || parent.is_some_and(|parent| self.overlaps(parent, region)) {
            self.spaces[id as usize].overwrites.push(index + 1);
        }
    }

    fn overlaps(&self, view: View, region: Region) -> bool {
        let space = &self.spaces[view.space as usize];
        space.pieces.range(..region.end).next_back().is_some_and(|(_, piece)| piece.0 > region.start)
            || space.parent.is_some_and(|parent| self.overlaps(parent, region))
    }

    /// The space after all of its mappings so far.
    pub fn latest(&self, space: u32) -> View {
        View { space, version: self.spaces[space as usize].regions.len() as u32 }
    }

    /// The space as it stood at `time`, and the times between which that answer holds.
    pub fn at(&self, space: u32, time: u64) -> (View, std::ops::RangeInclusive<u64>) {
        let times = &self.spaces[space as usize].times;
        let version = times.partition_point(|made| *made <= time);
        let valid =
            version.checked_sub(1).map_or(0, |last| times[last])..=times.get(version).map_or(u64::MAX, |next| next - 1);
        (View { space, version: version as u32 }, valid)
    }

    /// A number shared by the views in which every mapped address means the same. Mapping fresh addresses does
    /// not change it, so caches keyed by it survive a process that loads library after library.
    pub fn era(&self, view: View) -> u64 {
        let overwrites = &self.spaces[view.space as usize].overwrites;
        u64::from(view.space) << 32 | overwrites.partition_point(|version| *version <= view.version) as u64
    }

    /// The region that holds `address`, cut to the piece in which that is so.
    pub fn find(&self, view: View, address: u64) -> Option<Region> {
        let space = &self.spaces[view.space as usize];
        let own = space.pieces.range(..=address).next_back().filter(|(_, piece)| address < piece.0).and_then(
            |(start, (end, history))| {
                let index = history[history.partition_point(|index| *index < view.version).checked_sub(1)?];
                Some(Region { start: *start, end: *end, ..space.regions[index as usize] })
            },
        );
        own.or_else(|| {
            Some(Region { start: address, end: address.saturating_add(1), ..self.find(space.parent?, address)? })
        })
    }

    /// Whether the space itself has mapped an address, and did not only inherit it.
    pub fn has_own(&self, view: View, address: u64) -> bool {
        let piece = self.spaces[view.space as usize].pieces.range(..=address).next_back();
        piece.is_some_and(|(_, (end, history))| address < *end && history[0] < view.version)
    }

    /// Every mapping made up to `view`, oldest first.
    pub fn regions(&self, view: View) -> Vec<Region> {
        let space = &self.spaces[view.space as usize];
        let mut regions = space.parent.map(|parent| self.regions(parent)).unwrap_or_default();
        regions.extend_from_slice(&space.regions[..view.version as usize]);
        regions
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn region(start: u64, end: u64, module: u32) -> Region {
        Region { start, end, module: ModuleId(module), bias: 0, is_data: false }
    }

    #[test]
    fn an_address_means_what_was_mapped_there_at_the_time() {
        let mut spaces = Spaces::default();
        let parent = spaces.create(None);
        spaces.map(parent, 10, region(100, 400, 1));
        let child = spaces.create(Some(parent));
        spaces.map(parent, 20, region(200, 300, 2));
        spaces.map(child, 30, region(350, 500, 3));
        let find = |space, time| {
            [150, 250, 375].map(|address| spaces.find(spaces.at(space, time).0, address).map(|r| r.module.0))
        };
        assert_eq!(find(parent, 5), [None; 3]);
        assert_eq!(find(parent, 15), [Some(1); 3]);
        assert_eq!(find(parent, 25), [Some(1), Some(2), Some(1)]);
        assert_eq!(find(child, 35), [Some(1), Some(1), Some(3)]);
        assert_ne!(spaces.era(spaces.at(child, 25).0), spaces.era(spaces.at(child, 35).0));
    }
}

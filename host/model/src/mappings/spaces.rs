//! Address spaces through time.
//!
//! A space is the mappings of one process between two execs. Mappings are numbered as they come, and a *version*
//! is such a number: the space as it stood just after that mapping. A fork shares its parent's history instead of
//! copying it, so ten thousand children of a large process cost nothing.

use crate::{ModuleId, Span, Time};
use std::collections::BTreeMap;

/// Past this many forks in a line, a child copies what it inherits, so that look-ups stay short.
const MAX_ANCESTORS: u32 = 32;
/// How many entries all histories together may hold. Only crafted files overlap enough to reach it.
const MAX_HISTORY_ENTRIES: usize = 32 << 20;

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

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct SpaceId(u32);

/// An address space at one moment.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SpaceVersion {
    space: SpaceId,
    /// How many of its mappings had been made.
    version: u32,
    era: u32,
}

impl SpaceVersion {
    /// A number shared by the versions in which every mapped address means the same. Mapping fresh addresses does
    /// not change it, so caches keyed by it survive a process that loads library after library.
    #[inline]
    pub fn era(self) -> u64 {
        let SpaceId(space) = self.space;
        u64::from(space) << 32 | u64::from(self.era)
    }
}

/// Addresses that every mapping has covered either wholly or not at all.
#[derive(Debug)]
struct Piece {
    end: u64,
    /// The regions that have covered it, oldest first.
    history: Vec<u32>,
}

#[derive(Debug, Default)]
struct Space {
    parent: Option<SpaceVersion>,
    ancestors: u32,
    regions: Vec<Region>,
    /// When each region was mapped.
    times: Vec<Time>,
    /// By start. They do not overlap.
    pieces: BTreeMap<u64, Piece>,
    /// The versions at which an address changed its meaning.
    overwrites: Vec<u32>,
}

impl Space {
    /// Makes a piece start at `address`, if one spans it. Gives the number of history entries that this copied.
    fn split_at(&mut self, address: u64) -> usize {
        let Some((_, piece)) = self.pieces.range_mut(..address).next_back() else { return 0 };
        if piece.end <= address {
            return 0;
        }
        let tail = Piece { end: piece.end, history: piece.history.clone() };
        piece.end = address;
        let copied = tail.history.len();
        self.pieces.insert(address, tail);
        copied
    }

    #[inline]
    fn find_own(&self, version: u32, address: u64) -> Option<Region> {
        let (start, piece) = self.pieces.range(..=address).next_back().filter(|(_, piece)| address < piece.end)?;
        let latest = piece.history.partition_point(|index| *index < version).checked_sub(1)?;
        Some(Region { start: *start, end: piece.end, ..self.regions[piece.history[latest] as usize] })
    }
}

#[derive(Debug, Default)]
pub(super) struct Spaces {
    spaces: Vec<Space>,
    history_entries: usize,
}

impl Spaces {
    #[inline]
    fn get(&self, SpaceId(id): SpaceId) -> &Space {
        &self.spaces[id as usize]
    }

    /// A new space, which starts with what `parent` has now.
    pub fn create(&mut self, parent: Option<SpaceId>) -> SpaceId {
        let id = SpaceId(self.spaces.len() as u32);
        let mut parent = parent.map(|space| self.latest(space));
        while let Some(SpaceVersion { space, version: 0, .. }) = parent {
            parent = self.get(space).parent;
        }
        let ancestors = parent.map_or(0, |parent| self.get(parent.space).ancestors + 1);
        if ancestors <= MAX_ANCESTORS {
            self.spaces.push(Space { parent, ancestors, ..Space::default() });
        } else {
            self.spaces.push(Space::default());
            for region in parent.map(|parent| self.regions(parent)).unwrap_or_default() {
                self.map(id, Time::UNKNOWN, region);
            }
        }
        id
    }

    pub fn is_over_budget(&self) -> bool {
        self.history_entries > MAX_HISTORY_ENTRIES
    }

    /// Calls come in time order.
    pub fn map(&mut self, SpaceId(id): SpaceId, time: Time, region: Region) {
        if region.start >= region.end || self.is_over_budget() {
            return;
        }
        let mut overwrites = self.spaces[id as usize].parent.is_some_and(|parent| self.overlaps(parent.space, region));
        let space = &mut self.spaces[id as usize];
        let index = space.regions.len() as u32;
        self.history_entries += space.split_at(region.start) + space.split_at(region.end) + 1;
        let mut gaps = Vec::new();
        let mut next = region.start;
        for (start, piece) in space.pieces.range_mut(region.start..region.end) {
            gaps.push(next..*start);
            let before = piece.history.last().map(|last| space.regions[*last as usize]);
            if before.is_none_or(|old| old.module != region.module || old.bias != region.bias) {
                piece.history.push(index);
                overwrites = true;
            }
            next = piece.end;
            self.history_entries += 1;
        }
        gaps.push(next..region.end);
        for gap in gaps.into_iter().filter(|gap| !gap.is_empty()) {
            space.pieces.insert(gap.start, Piece { end: gap.end, history: vec![index] });
        }
        space.regions.push(region);
        space.times.push(time);
        if overwrites {
            space.overwrites.push(index + 1);
        }
    }

    fn overlaps(&self, id: SpaceId, region: Region) -> bool {
        let space = self.get(id);
        space.pieces.range(..region.end).next_back().is_some_and(|(_, piece)| piece.end > region.start)
            || space.parent.is_some_and(|parent| self.overlaps(parent.space, region))
    }

    fn version(&self, space: SpaceId, version: usize) -> SpaceVersion {
        let version = version as u32;
        let era = self.get(space).overwrites.partition_point(|overwrite| *overwrite <= version);
        SpaceVersion { space, version, era: era as u32 }
    }

    /// The space after all of its mappings so far.
    pub fn latest(&self, space: SpaceId) -> SpaceVersion {
        self.version(space, self.get(space).regions.len())
    }

    /// The space as it stood at `time`, and the times for which that answer holds.
    pub fn at(&self, space: SpaceId, time: Time) -> (SpaceVersion, Span) {
        let times = &self.get(space).times;
        let version = times.partition_point(|made| *made <= time);
        let start = version.checked_sub(1).map_or(Time::UNKNOWN, |last| times[last]);
        let end = times.get(version).map_or(Time::MAX, |next| next.before(1));
        (self.version(space, version), Span::new(start, end))
    }

    pub fn find(&self, at: SpaceVersion, address: u64) -> Option<Region> {
        let space = self.get(at.space);
        if let Some(own) = space.find_own(at.version, address) {
            return Some(own);
        }
        // The space may have mapped something else over any other part of what it inherited.
        let inherited = self.find(space.parent?, address)?;
        Some(Region { start: address, end: address.saturating_add(1), ..inherited })
    }

    /// Whether the space itself has mapped an address, and did not only inherit it.
    pub fn has_own(&self, at: SpaceVersion, address: u64) -> bool {
        self.get(at.space).find_own(at.version, address).is_some()
    }

    /// The mappings that the space itself had made, oldest first.
    pub fn own_regions(&self, at: SpaceVersion) -> &[Region] {
        &self.get(at.space).regions[..at.version as usize]
    }

    /// The same, after those that it inherited.
    pub fn regions(&self, at: SpaceVersion) -> Vec<Region> {
        let mut regions = self.get(at.space).parent.map(|parent| self.regions(parent)).unwrap_or_default();
        regions.extend_from_slice(self.own_regions(at));
        regions
    }
}

//! A process's anonymous mappings, any part of which may be unmapped, or be made usable later.

use super::ledger::{Held, Ledger, Sampled, Tick};
use alloc::{collections::BTreeMap, vec::Vec};
use core::ops::Range;

struct Piece {
    end: u64,
    /// None while it is only reserved.
    held: Option<Held>,
}

#[derive(Default)]
pub struct Mappings {
    /// By their starts.
    pieces: BTreeMap<u64, Piece>,
}

/// The whole pages of a call's range.
pub fn pages(start: u64, size: u64) -> Range<u64> {
    let page = rustix::param::page_size() as u64;
    start..start.saturating_add(size.checked_next_multiple_of(page).unwrap_or(size))
}

impl Mappings {
    /// Makes a piece end at an address, if one lies across it.
    fn split_at(&mut self, address: u64, ledger: &mut Ledger, tick: &Tick) {
        if let Some((_, piece)) = self.pieces.range_mut(..address).next_back()
            && piece.end > address
        {
            let end = core::mem::replace(&mut piece.end, address);
            let held = piece.held.as_mut().map(|held| ledger.split(held, end - address, tick));
            self.pieces.insert(address, Piece { end, held });
        }
    }

    /// The starts of the pieces that make up what is known of a range.
    fn isolate(&mut self, range: &Range<u64>, ledger: &mut Ledger, tick: &Tick) -> Vec<u64> {
        self.split_at(range.start, ledger, tick);
        self.split_at(range.end, ledger, tick);
        self.pieces.range(range.clone()).map(|(start, _)| *start).collect()
    }

    /// True: some of it was in use.
    pub fn unmap(&mut self, range: &Range<u64>, ledger: &mut Ledger, tick: &mut Tick) -> bool {
        let mut was_used = false;
        for start in self.isolate(range, ledger, tick) {
            if let Some(Piece { held: Some(held), .. }) = self.pieces.remove(&start) {
                ledger.free(held, tick);
                was_used = true;
            }
        }
        was_used
    }

    pub fn reserve(&mut self, range: &Range<u64>, ledger: &mut Ledger, tick: &mut Tick) {
        self.unmap(range, ledger, tick);
        if !range.is_empty() {
            self.pieces.insert(range.start, Piece { end: range.end, held: None });
        }
    }

    /// Whatever was only reserved in a range is allocated now.
    pub fn commit(&mut self, range: &Range<u64>, by: Sampled, ledger: &mut Ledger, tick: &mut Tick) {
        self.isolate(range, ledger, tick);
        for (start, piece) in self.pieces.range_mut(range.clone()).filter(|(_, piece)| piece.held.is_none()) {
            piece.held = Some(ledger.allocate(Sampled { size: piece.end - start, interval: 0, ..by }, tick));
        }
    }
}

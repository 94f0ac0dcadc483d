//! The function and the inlined calls at each address, from one pass over a unit's entries.

use super::{
    Slice,
    claims::positions,
    lines::Line,
    unit::{Entry, Unit},
};
use gimli::{Abbreviation, EntriesRaw, Reader, UnitOffset};

/// Compilers number a unit's abbreviations from 1, so their sizes are kept in a list.
const MAX_LISTED_CODE: u64 = 1 << 16;

/// A function, or an inlined call.
#[derive(Clone, Copy)]
pub(super) struct Call {
    pub entry: UnitOffset,
    pub is_inlined: bool,
    /// Where its caller made it.
    pub site: Line,
}

/// How to get past the entries of one abbreviation.
#[derive(Clone, Copy)]
enum Shape {
    /// Their attributes take this many bytes.
    Fixed(usize),
    Varying,
    /// They are functions with code.
    Function,
}

impl Shape {
    fn of(abbreviation: &Abbreviation, unit: &Unit) -> Self {
        let attributes = abbreviation.attributes();
        let has_code = attributes.iter().any(|spec| matches!(spec.name(), gimli::DW_AT_low_pc | gimli::DW_AT_ranges));
        if has_code && abbreviation.tag() == gimli::DW_TAG_subprogram {
            return Self::Function;
        }
        let size: Option<usize> = attributes.iter().map(|spec| spec.size(&unit.parsed.header)).sum();
        size.map_or(Self::Varying, Self::Fixed)
    }
}

struct Search<'u, 'a> {
    unit: &'u Unit<'a>,
    addresses: &'u [u64],
    /// By address, outermost first.
    calls: Vec<Vec<Call>>,
    /// How many addresses have no function yet.
    missing: usize,
    /// By code.
    shapes: Vec<Option<Shape>>,
    entry: Entry<'a>,
}

impl<'a> Search<'_, 'a> {
    #[inline]
    fn shape(&mut self, code: u64) -> Option<Shape> {
        if let Some(Some(known)) = self.shapes.get(code as usize) {
            return Some(*known);
        }
        let shape = Shape::of(self.unit.parsed.abbreviations.get(code)?, self.unit);
        if code < MAX_LISTED_CODE {
            self.shapes.resize(self.shapes.len().max(code as usize + 1), None);
            self.shapes[code as usize] = Some(shape);
        }
        Some(shape)
    }

    /// Adds the entry that was just read to the addresses that it holds and that have `level` calls so far. Says to
    /// how many.
    fn add_entry(&mut self, level: usize) -> usize {
        let Self { unit, addresses, calls, entry, .. } = self;
        let number = |attribute| entry.attr(attribute)?.udata_value();
        let mut count = 0;
        unit.for_each_range(entry, |code| {
            for calls in calls[positions(addresses, code)].iter_mut().filter(|calls| calls.len() == level) {
                let line = number(gimli::DW_AT_call_line).unwrap_or(0) as u32;
                let site = Line { file: number(gimli::DW_AT_call_file), line };
                calls.push(Call { entry: entry.offset(), is_inlined: level > 0, site });
                count += 1;
            }
        });
        count
    }

    /// Goes through what the function that `entries` has just read holds.
    fn add_inlined_calls(&mut self, mut entries: EntriesRaw<Slice<'a>>) -> gimli::Result<()> {
        // The depths of the calls around the next entry.
        let mut open = Vec::new();
        // That of an entry around it in which no address lies.
        let mut barren = None;
        while entries.next_depth() > 0 {
            let depth = entries.next_depth();
            while open.pop_if(|outer| *outer >= depth).is_some() {}
            barren.take_if(|outer| *outer >= depth);
            let offset = entries.next_offset();
            let Some(abbreviation) = entries.read_abbreviation()? else { continue };
            if barren.is_some() || abbreviation.tag() != gimli::DW_TAG_inlined_subroutine {
                entries.skip_attributes(abbreviation.attributes())?;
                if abbreviation.tag() == gimli::DW_TAG_subprogram {
                    barren.get_or_insert(depth);
                }
                continue;
            }
            self.entry.offset = offset;
            entries.read_attributes(abbreviation.attributes(), &mut self.entry.attrs)?;
            if self.add_entry(open.len() + 1) > 0 {
                open.push(depth);
            } else {
                barren = Some(depth);
            }
        }
        Ok(())
    }

    /// Reads the entry at `offset`, which has no fixed size, and gives the offset after its attributes.
    fn read_entry(&mut self, offset: UnitOffset, shape: Shape) -> Option<UnitOffset> {
        let mut entries = self.unit.parsed.entries_raw(Some(offset)).ok()?;
        if let Shape::Varying = shape {
            let abbreviation = entries.read_abbreviation().ok()??;
            entries.skip_attributes(abbreviation.attributes()).ok()?;
            return Some(entries.next_offset());
        }
        entries.read_entry(&mut self.entry).ok()?;
        let next = entries.next_offset();
        let count = self.add_entry(0);
        if count > 0 {
            self.missing -= count;
            self.add_inlined_calls(entries).ok()?;
        }
        Some(next)
    }

    /// Steps over an entry of a fixed size at once. gimli skips its attributes one by one, which adds a tenth to the
    /// CPU time of the `symbols` benchmark.
    fn skim(&mut self) -> Option<()> {
        let header = &self.unit.parsed.header;
        let end = header.length_including_self();
        let mut rest = header.range_from(header.root_offset()..).ok()?;
        while self.missing > 0 && !rest.is_empty() {
            let offset = UnitOffset(end - rest.len());
            let code = rest.read_uleb128().ok()?;
            if code == 0 {
                continue;
            }
            let size = match self.shape(code)? {
                Shape::Fixed(size) => size,
                shape => {
                    let UnitOffset(next) = self.read_entry(offset, shape)?;
                    next - (end - rest.len())
                }
            };
            rest.skip(size).ok()?;
        }
        Some(())
    }
}

/// For each of the sorted `addresses`, its function and then each call that was inlined into the one before. None:
/// the unit is damaged, so its lines could be given to the wrong functions.
pub(super) fn find(unit: &Unit, addresses: &[u64]) -> Option<Vec<Vec<Call>>> {
    let calls = vec![Vec::new(); addresses.len()];
    let mut search =
        Search { unit, addresses, calls, missing: addresses.len(), shapes: Vec::new(), entry: Entry::null() };
    search.skim()?;
    Some(search.calls)
}

//! The slices of each name, summed.

use crate::{View, derived::Nesting};
use foldhash::HashMap;
use std::{cmp::Reverse, io};
use tracehost_model::{BlobReader, Id, Order, Span, TrackId};

/// Slice names can be as many as the slices. Those beyond this many share one total.
const MAX_NAMES: usize = 50_000;
const OTHER_NAMES: &[u8] = b"(other names)";

/// The slices of one name. Lengths are nanoseconds.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct SliceTotal {
    /// Their name.
    pub name: String,
    /// How many.
    pub count: u64,
    /// Their length.
    pub total: u64,
    /// The same, less that of the slices inside them.
    pub own: u64,
    /// That of the longest.
    pub longest: u64,
}

#[derive(Default)]
struct Totals {
    indexes: HashMap<Box<[u8]>, usize>,
    rows: Vec<SliceTotal>,
}

/// Where an open slice's own time goes.
#[derive(Clone, Copy)]
struct Place {
    total: usize,
    track: TrackId,
}

impl Totals {
    fn index(&mut self, name: &[u8]) -> usize {
        if let Some(index) = self.indexes.get(name) {
            return *index;
        }
        if self.rows.len() >= MAX_NAMES && name != OTHER_NAMES {
            return self.index(OTHER_NAMES);
        }
        self.indexes.insert(name.into(), self.rows.len());
        self.rows.push(SliceTotal { name: String::from_utf8_lossy(name).into(), ..SliceTotal::default() });
        self.rows.len() - 1
    }

    fn add_own(&mut self, view: &View, place: Place, span: Span) {
        let total = &mut self.rows[place.total];
        total.own = total.own.saturating_add(view.pieces_on(place.track, span).map(Span::length).sum());
    }
}

impl View {
    /// The longest first.
    pub fn slice_totals(&self) -> io::Result<Vec<SliceTotal>> {
        let timeline = &self.profile().timeline;
        let mut totals = Totals::default();
        let mut nesting = Nesting::new(timeline);
        let mut slices = timeline.slices.read_without(Order::Time, &self.left_out(|part| &part.slices))?;
        let mut texts = BlobReader::default();
        let is_counted = self.counted_tracks();
        while let Some(slice) = slices.next_row()? {
            if !is_counted[slice.track.index()] {
                continue;
            }
            let lengths = self.pieces_on(slice.track, slice.span()).map(Span::length);
            let Some(length) = lengths.reduce(u64::saturating_add) else { continue };
            let index = totals.index(timeline.slice_name(&slice, &mut texts)?);
            let total = &mut totals.rows[index];
            total.count += 1;
            total.total = total.total.saturating_add(length);
            total.longest = total.longest.max(length);
            if slice.start < slice.end {
                nesting.parent_of(&slice, &mut |place, span| totals.add_own(self, place, span));
                nesting.enter(&slice, Place { total: index, track: slice.track });
            }
        }
        nesting.finish(&mut |place, span| totals.add_own(self, place, span));
        let size = |total: &SliceTotal| Reverse([total.total, total.count, total.longest]);
        totals.rows.sort_by(|a, b| size(a).cmp(&size(b)).then_with(|| a.name.cmp(&b.name)));
        Ok(totals.rows)
    }
}

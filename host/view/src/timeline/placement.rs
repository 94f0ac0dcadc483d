//! Each slice's parent, depth and self time.
//!
//! A slice's self time is known only when it ends. So a first pass spools what it learns, by each slice's position.

use crate::{View, derived::Nesting};
use std::io;
use tracehost_model::{Order, Row, SliceId, Span, Spool, SpoolReader, TrackId};

/// Where a slice lies among the others of its track.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Placement {
    /// The innermost slice that it is a part of, or none.
    pub parent: SliceId,
    /// How many slices it is a part of.
    pub depth: u32,
    /// Its nanoseconds that pass, less those of the slices inside it.
    pub own: u64,
}

/// A slice's placement with one stretch of its self time. Those of one position add up.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Part {
    position: u64,
    own: u64,
    parent: SliceId,
    depth: u32,
}

impl Row for Part {
    type Key = u64;

    fn key(&self) -> u64 {
        self.position
    }
}

#[derive(Clone, Copy)]
struct Open {
    id: SliceId,
    track: TrackId,
    part: Part,
}

/// Gives the placements of the slices that a [`SliceReader`](super::SliceReader) gives in time order.
pub struct PlacementReader {
    parts: SpoolReader<Part>,
    next: Option<Part>,
}

fn add_own_time(parts: &mut Spool<Part>, view: &View, open: Open, span: Span) {
    parts.push(Part { own: view.pieces_on(open.track, span).map(Span::length).sum(), ..open.part });
}

impl PlacementReader {
    /// Reads all of the view's slices.
    pub fn new(view: &View) -> io::Result<Self> {
        let timeline = &view.profile().timeline;
        let mut slices = timeline.slices.read_without(Order::Time, &view.left_out(|part| &part.slices))?;
        let mut nesting = Nesting::new(timeline);
        let mut parts = Spool::default();
        let mut position = 0;
        while let Some(slice) = slices.next_row()? {
            if view.clip_on(slice.track, slice.span()).is_none() {
                continue;
            }
            let parent = nesting.parent_of(&slice, &mut |open, span| add_own_time(&mut parts, view, open, span));
            let part = match parent {
                Some(parent) => Part { position, own: 0, parent: parent.id, depth: parent.part.depth + 1 },
                None => Part { position, own: 0, parent: SliceId::NONE, depth: 0 },
            };
            parts.push(part);
            if slice.start < slice.end {
                nesting.enter(&slice, Open { id: slice.id, track: slice.track, part });
            }
            position += 1;
        }
        nesting.finish(&mut |open, span| add_own_time(&mut parts, view, open, span));
        let mut parts = parts.read(Order::Time)?;
        Ok(Self { next: parts.next_row()?, parts })
    }

    /// That of the next slice.
    pub fn next_slice(&mut self) -> io::Result<Option<Placement>> {
        let Some(first) = self.next else { return Ok(None) };
        let mut own = 0;
        while let Some(part) = self.next
            && part.position == first.position
        {
            own += part.own;
            self.next = self.parts.next_row()?;
        }
        Ok(Some(Placement { parent: first.parent, depth: first.depth, own }))
    }
}

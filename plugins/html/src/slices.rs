//! Slices in their rows, with their arguments and the flows between them.

use crate::{
    columns::{Column, Texts},
    marks::Marks,
    timeline::{Builder, Item, Key, Place},
};
use foldhash::HashMap;
use serde_json::{Value, json};
use std::{cmp::Reverse, collections::BinaryHeap};
use tracehost_android::{WholeSlice, for_each_whole_slice};
use tracehost_sdk::{
    Result,
    view::{Flow, Slice},
};

/// Once the page's texts have this many bytes, further arguments are left out. A browser has to hold them all.
const MAX_BYTES_WITH_ARGUMENTS: usize = 64 << 20;
/// The same for new names.
const MAX_BYTES_WITH_NAMES: usize = 192 << 20;

/// The slices of one track that have not ended.
enum Open {
    /// Their ends, outermost first.
    Nested(Vec<u64>),
    /// The end and row of each, and the rows that are free again.
    Overlapping { ends: BinaryHeap<Reverse<(u64, usize)>>, free: BinaryHeap<Reverse<usize>> },
}

impl Open {
    fn new(nests: bool) -> Self {
        if nests {
            Self::Nested(Vec::new())
        } else {
            Self::Overlapping { ends: BinaryHeap::new(), free: BinaryHeap::new() }
        }
    }

    /// The row for the next slice: the one under its parent, or else the first that is free.
    #[inline]
    fn enter(&mut self, start: u64, end: u64) -> usize {
        match self {
            Self::Nested(ends) => {
                while ends.pop_if(|open| *open <= start).is_some() {}
                ends.push(end);
                ends.len() - 1
            }
            Self::Overlapping { ends, free } => {
                while let Some(&Reverse((open, row))) = ends.peek()
                    && open <= start
                {
                    ends.pop();
                    free.push(Reverse(row));
                }
                let row = free.pop().map_or(ends.len(), |Reverse(row)| row);
                ends.push(Reverse((end, row)));
                row
            }
        }
    }
}

/// How many slices lack something on the page.
#[derive(Default)]
struct Losses {
    names: u64,
    arguments: u64,
}

fn name_text(slice: &Slice, texts: &mut Texts, losses: &mut Losses) -> u32 {
    texts.id_within(&slice.name, MAX_BYTES_WITH_NAMES).unwrap_or_else(|| {
        losses.names += 1;
        texts.id("(other names)".into())
    })
}

/// As JSON, a list of keys with their values.
fn arguments_text(slice: &Slice, texts: &mut Texts, losses: &mut Losses) -> u32 {
    if slice.arguments.is_empty() {
        return 0;
    }
    if !texts.has_room(MAX_BYTES_WITH_ARGUMENTS) {
        losses.arguments += 1;
        return texts.id(json!([["Arguments", "not on this page"]]).to_string());
    }
    let pairs = slice.arguments.iter().map(|(key, value)| json!([key, value.to_string()]));
    texts.id(Value::from_iter(pairs).to_string())
}

/// The number of flows, and then the places of each one's cause and effect.
fn flow_column(flows: &[Flow], places: &HashMap<u32, Option<Place>>) -> Column {
    let ends = |flow: &Flow| Some([places[&flow.cause.slice]?, places[&flow.effect.slice]?]);
    let placed: Vec<[Place; 2]> = flows.iter().filter_map(ends).collect();
    let mut column = Column::default();
    column.push(placed.len() as u64);
    column.extend(placed.iter().flatten().flatten().map(|number| *number as u64));
    column
}

/// Gives the column of the flows. The marks are found in the same pass, since reading arguments takes most of its time.
pub fn add(builder: &mut Builder, marks: &mut Marks) -> Result<Column> {
    let flows: Vec<Flow> = builder.view.flows()?.collect::<Result<_>>()?;
    let mut places: HashMap<u32, Option<Place>> =
        flows.iter().flat_map(|flow| [(flow.cause.slice, None), (flow.effect.slice, None)]).collect();
    let mut open: Vec<Open> = builder.nests.iter().copied().map(Open::new).collect();
    let mut losses = Losses::default();
    for_each_whole_slice(builder.view, |whole| {
        marks.add(whole);
        let WholeSlice { slice, track, cut: Some((start, end)), .. } = *whole else { return };
        let label = name_text(slice, &mut builder.contents.texts, &mut losses);
        let extra = arguments_text(slice, &mut builder.contents.texts, &mut losses);
        let item = Item { input: track.source, start, end, label, extra };
        let place = builder.add(Key::Slices { track: slice.track }, open[slice.track].enter(start, end), item);
        if let Some(wanted) = places.get_mut(&slice.id) {
            *wanted = Some(place);
        }
    })?;
    for (count, what) in [(losses.names, "names"), (losses.arguments, "arguments")] {
        if count > 0 {
            let problem = format!("the {what} of {count} slices are not on this page; --time picks a stretch");
            builder.contents.problems.push(problem);
        }
    }
    Ok(flow_column(&flows, &places))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slice_lies_under_its_parent_or_else_in_the_first_free_row() {
        let slices = [(0, 10), (2, 20), (12, 14), (20, 20), (20, 30)];
        let rows = |nests| {
            let mut open = Open::new(nests);
            slices.map(|(start, end)| open.enter(start, end))
        };
        assert_eq!(rows(true), [0, 1, 2, 0, 0]);
        assert_eq!(rows(false), [0, 1, 0, 0, 0]);
    }
}

//! The slices that start-ups and frames are found in.

use tracehost_sdk::{
    Result, context,
    timeline::Track,
    view::{Order, Request, Slice, View},
};

/// A slice as it was recorded. A view cuts one at the edge of a filter, which would make a start-up look faster.
pub struct WholeSlice<'a> {
    /// With its arguments.
    pub slice: &'a Slice,
    /// Its track.
    pub track: &'a Track,
    /// Whether the user's filters keep its beginning.
    pub is_kept: bool,
    /// Its start and end as those filters cut it. None if they keep nothing of it.
    pub cut: Option<(u64, u64)>,
}

/// Shows `visit` every slice in time order, even one that `view` leaves out: a start-up is marked by two processes.
pub fn for_each_whole_slice(view: &View, mut visit: impl FnMut(&WholeSlice)) -> Result {
    let tracks = view.tracks();
    if context::setting("filtered").is_none() {
        for slice in view.slices_with_arguments(Order::Time)? {
            let slice = &slice?;
            visit(&WholeSlice {
                slice,
                track: &tracks[slice.track],
                is_kept: true,
                cut: Some((slice.start, slice.end)),
            });
        }
        return Ok(());
    }
    // Both views have their slices in the order of their uncut times.
    let mut kept = view.slices(Order::Time)?;
    let mut next_kept = kept.next().transpose()?;
    for slice in Request::recorded().unfiltered().both_sides().open()?.slices_with_arguments(Order::Time)? {
        let slice = &slice?;
        let cut = next_kept.take_if(|cut| cut.id == slice.id).map(|cut| (cut.start, cut.end));
        if cut.is_some() {
            next_kept = kept.next().transpose()?;
        }
        let is_kept = cut.is_some_and(|(start, _)| start == slice.start);
        visit(&WholeSlice { slice, track: &tracks[slice.track], is_kept, cut });
    }
    Ok(())
}

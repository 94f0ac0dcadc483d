//! The event `slices`: a sample for each stretch in which a slice had no other inside it.

use super::{DerivedEvent, Nesting, slice_stack};
use crate::owners::Owners;
use std::io;
use tracehost_model::{
    BlobReader, Finding, FindingKind, Id, MAX_STACK_DEPTH, Order, Profile, Sample, Span, Spool, StackId, StackTree,
    StringId, TRUNCATED, Table, ThreadId, TrackKind,
};

/// The frame of a slice that has no name.
const UNNAMED: &str = "[unnamed]";

pub(crate) struct SliceSamples {
    pub samples: Spool<Sample>,
    /// Its frames are ids of `names`.
    pub tree: StackTree,
    pub names: Table<StringId, String>,
    /// What the samples lack.
    pub findings: Vec<Finding>,
}

/// What the samples of an open slice have.
#[derive(Clone, Copy)]
struct Place {
    node: StackId,
    depth: usize,
    thread: ThreadId,
}

/// By input: whether it has slices that nest. If so, those that may overlap are left out, since they would count
/// the same time again.
fn sources_with_nesting(profile: &Profile) -> io::Result<Vec<bool>> {
    let mut has_nesting = vec![false; profile.sources.len()];
    profile.timeline.slices.for_each(|slice| {
        let track = &profile.timeline.tracks[slice.track];
        has_nesting[track.source.index()] |= track.kind.nests() && slice.start < slice.end;
    })?;
    Ok(has_nesting)
}

impl SliceSamples {
    pub fn derive(profile: &Profile) -> io::Result<Self> {
        let _span = tracing::debug_span!("slices").entered();
        let timeline = &profile.timeline;
        let has_nesting = sources_with_nesting(profile)?;
        let owners = Owners::of(profile);
        let event = DerivedEvent::Slices.id(profile);
        let mut samples = Spool::default();
        let mut own_time = |place: Place, span: Span| {
            let sample = Sample::new(event, place.thread, slice_stack(profile, place.node), span.length() as f64);
            samples.push(Sample { time: span.start, ..sample });
        };
        let mut tree = StackTree::default();
        let mut names = Table::<StringId, String>::default();
        let mut nesting = Nesting::new(timeline);
        let mut slices = timeline.slices.read(Order::Time)?;
        let mut overlapping = 0;
        let mut texts = BlobReader::default();
        while let Some(slice) = slices.next_row()? {
            let track = &timeline.tracks[slice.track];
            if slice.start == slice.end {
                continue;
            }
            if has_nesting[track.source.index()] && !track.kind.nests() {
                overlapping += 1;
                continue;
            }
            let name = String::from_utf8_lossy(timeline.slice_name(&slice, &mut texts)?);
            let mut place = nesting.parent_of(&slice, &mut own_time).unwrap_or_else(|| {
                let has_title = track.kind != TrackKind::Thread && !track.name.is_empty() && track.name != name;
                let node =
                    if has_title { tree.child(StackId::NONE, names.intern(&*track.name)) } else { StackId::NONE };
                Place { node, depth: 0, thread: owners.of_track(slice.track) }
            });
            if place.depth < MAX_STACK_DEPTH {
                place.node = tree.child(place.node, names.intern(if name.is_empty() { UNNAMED } else { &*name }));
            } else if place.depth == MAX_STACK_DEPTH {
                place.node = tree.child(place.node, names.intern(TRUNCATED));
            }
            place.depth += 1;
            nesting.enter(&slice, place);
        }
        nesting.finish(&mut own_time);
        tree.finish();
        let finding =
            Finding::new(FindingKind::AsyncSlices, "").with_count(overlapping).with_remedy("`report` lists them");
        Ok(Self { samples, tree, names, findings: Vec::from_iter((overlapping > 0).then_some(finding)) })
    }
}

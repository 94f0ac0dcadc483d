//! Adding stacks to the tree, on a thread of its own. That is bound by cache misses, and so is what feeds it.

use std::{ops::Range, sync::mpsc};
use tracehost_model::{Descent, LocationId, StackId, StackTree};

/// All of a stack but its innermost frame.
pub(super) enum Callers {
    /// These frames of its group, outermost first. If they are kept, they get the next number.
    New { frames: Range<usize>, is_kept: bool },
    /// Those that were kept under this number, by this group or an earlier one.
    Kept(u32),
}

/// Stacks that go through each step together.
#[derive(Default)]
pub(super) struct Group {
    pub frames: Vec<LocationId>,
    pub callers: Vec<Callers>,
    pub leaves: Vec<LocationId>,
}

fn add(group: &Group, tree: &mut StackTree, kept: &mut Vec<StackId>) -> Vec<Descent> {
    let start = |callers: &Callers| match callers {
        Callers::New { frames, .. } => Descent { node: StackId::NONE, rest: frames.clone() },
        Callers::Kept(_) => Descent { node: StackId::NONE, rest: 0..0 },
    };
    let mut descents: Vec<Descent> = group.callers.iter().map(start).collect();
    tree.descend(&mut descents, &group.frames);
    for (index, (callers, descent)) in group.callers.iter().zip(&mut descents).enumerate() {
        match callers {
            Callers::New { is_kept: true, .. } => kept.push(descent.node),
            Callers::New { is_kept: false, .. } => {}
            Callers::Kept(number) => descent.node = kept[*number as usize],
        }
        descent.rest = index..index + 1;
    }
    tree.descend(&mut descents, &group.leaves);
    descents
}

/// Answers each list of groups with the ids of its stacks, until no more come. Then gives the tree back.
pub(super) fn grow(
    mut tree: StackTree,
    lists: mpsc::Receiver<Vec<Group>>,
    ids: mpsc::Sender<Vec<StackId>>,
) -> StackTree {
    let mut kept = Vec::new();
    for groups in lists {
        let mut stacks = Vec::new();
        for group in &groups {
            stacks.extend(add(group, &mut tree, &mut kept).iter().map(|descent| descent.node));
        }
        if ids.send(stacks).is_err() {
            break;
        }
    }
    tree
}

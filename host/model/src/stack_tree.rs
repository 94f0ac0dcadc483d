//! Stacks that share their callers.

use crate::{Id, Slots, StackId};

/// A prefix tree of frames, outermost at the roots. A parent's id is below its children's.
///
/// A new stack adds its nodes one after another, so most nodes directly follow their parent. Only the others need
/// the hash map, which therefore grows with the number of stacks and not with the far larger number of nodes.
#[derive(Debug, Default, Clone)]
pub struct StackTree {
    parents: Vec<u32>,
    frames: Vec<u32>,
    branches: Slots<2>,
}

/// A stack on its way down the tree.
#[derive(Debug, Clone)]
pub struct Descent {
    /// Where it has got to.
    pub node: StackId,
    /// Its remaining frames, outermost first, as a range of a shared list.
    pub rest: std::ops::Range<usize>,
}

impl StackTree {
    /// An empty tree with room for as many nodes as `other` has.
    pub fn sized_like(other: &Self) -> Self {
        let nodes = || Vec::with_capacity(other.parents.len());
        Self { parents: nodes(), frames: nodes(), branches: Slots::default() }
    }

    /// Frees what only adding nodes needs. After this, `child` may give an equal stack a second id.
    pub fn finish(&mut self) {
        self.branches = Slots::default();
    }

    /// The node that directly follows `parent`, if that is the one for `frame`.
    #[inline]
    fn follower(&self, parent: StackId, frame: u32) -> Option<StackId> {
        let next = parent.0.wrapping_add(1);
        (*self.parents.get(next as usize)? == parent.0 && self.frames[next as usize] == frame).then_some(StackId(next))
    }

    /// The node for `frame` called from `parent`, which is [`StackId::NONE`] at a root.
    #[inline]
    pub fn child(&mut self, parent: StackId, frame: impl Id) -> StackId {
        let frame = frame.index() as u32;
        let fresh = self.parents.len() as u32;
        if parent.0.wrapping_add(1) < fresh {
            let known = self.follower(parent, frame);
            let known = known.unwrap_or_else(|| StackId(self.branches.get_or_insert([parent.0, frame], fresh)));
            if known.0 != fresh {
                return known;
            }
        }
        self.parents.push(parent.0);
        self.frames.push(frame);
        StackId(fresh)
    }

    /// Brings into the cache, all at once, what `child` will read for each of these parents and frames.
    #[inline]
    pub fn prefetch(&self, steps: impl Iterator<Item = (StackId, impl Id)>) {
        let read =
            |column: &[u32], parent: StackId| column.get(parent.0.wrapping_add(1) as usize).copied().unwrap_or(0);
        std::hint::black_box(steps.fold(0, |sum, (parent, frame)| {
            sum ^ read(&self.parents, parent)
                ^ read(&self.frames, parent)
                ^ self.branches.touch([parent.0, frame.index() as u32])
        }));
    }

    /// Takes each descent to its end, adding the nodes that are new.
    pub fn descend(&mut self, descents: &mut [Descent], frames: &[impl Id]) {
        // The nodes that exist are followed a level at a time, since only different stacks' misses can overlap.
        let mut active: Vec<&mut Descent> = descents.iter_mut().filter(|descent| !descent.rest.is_empty()).collect();
        while !active.is_empty() {
            self.prefetch(active.iter().map(|descent| (descent.node, frames[descent.rest.start])));
            active.retain_mut(|Descent { node, rest }| {
                let frame = frames[rest.start].index() as u32;
                let known = self.follower(*node, frame).or_else(|| self.branches.get([node.0, frame]).map(StackId));
                let Some(known) = known else { return false };
                *node = known;
                rest.start += 1;
                rest.start < rest.end
            });
        }
        for Descent { node, rest } in descents {
            for at in rest {
                *node = self.child(*node, frames[at]);
            }
        }
    }

    /// Each node's parent.
    pub fn parents(&self) -> &[u32] {
        &self.parents
    }

    /// Each node's frame.
    pub fn frames(&self) -> &[u32] {
        &self.frames
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::FrameId;

    #[test]
    fn equal_stacks_get_one_id_and_different_stacks_do_not() {
        let mut tree = StackTree::default();
        let mut add = |frames: &[u32]| frames.iter().fold(StackId::NONE, |at, f| tree.child(at, FrameId(*f)));
        let stacks: [&[u32]; 6] = [&[1, 2, 3], &[1, 2], &[1, 3], &[2], &[1, 2, 3, 4], &[2, 2]];
        let first = stacks.map(&mut add);
        assert_eq!(stacks.map(&mut add), first);
        assert_eq!(first.iter().collect::<std::collections::HashSet<_>>().len(), 6);
        assert_eq!(tree.parents().len(), 7);

        let frames = [1, 2, 3, 4, 5].map(FrameId);
        let mut descents = [0..4, 1..2, 0..5, 0..5, 0..0].map(|rest| Descent { node: StackId::NONE, rest });
        tree.descend(&mut descents, &frames);
        assert_eq!(descents.map(|descent| descent.node), [first[4], first[3], StackId(7), StackId(7), StackId::NONE]);
    }
}

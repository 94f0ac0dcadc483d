//! Stacks that share their callers.

use crate::{FrameId, Id, Slots, StackId};
use std::ops::Range;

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

/// In place of a frame, it says that a path has no more.
const END: u32 = u32::MAX;

/// A path on its way down the tree.
#[derive(Clone, Copy)]
struct Descent {
    /// The frame that it is at, or [`END`].
    frame: u32,
    /// Where the frames after that one are.
    next: u32,
    end: u32,
    /// Its position among the paths.
    path: u32,
}

impl Descent {
    #[inline]
    fn advance(&mut self, frames: &[impl Id]) {
        self.frame = if self.next < self.end { frames[self.next as usize].index() as u32 } else { END };
        self.next += 1;
    }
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
        self.unlisted_child(parent, FrameId(frame))
    }

    /// A new node, for a caller that remembers it itself. `child` may give an equal stack a second id.
    #[inline]
    pub fn unlisted_child(&mut self, parent: StackId, frame: impl Id) -> StackId {
        self.parents.push(parent.0);
        self.frames.push(frame.index() as u32);
        StackId::at(self.parents.len() - 1)
    }

    /// Whether a node is the last, so that nothing is below it yet.
    #[inline]
    pub fn is_last(&self, node: StackId) -> bool {
        node.0.wrapping_add(1) as usize == self.parents.len()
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

    /// Adds whole stacks, each a range of `frames` from the outermost on, and gives their nodes.
    ///
    /// They go in depth first, so a node that many share is looked up once. The new nodes then also lie in that order,
    /// which spares every later pass over the tree most of its cache misses.
    pub fn add_paths(&mut self, paths: &[Range<u32>], frames: &[impl Id]) -> Vec<StackId> {
        let mut nodes = vec![StackId::NONE; paths.len()];
        let start = |(path, range): (u32, &Range<u32>)| Descent { frame: END, next: range.start, end: range.end, path };
        let mut descents: Vec<Descent> = (0..).zip(paths).map(start).collect();
        // Descents that are at one frame, each group with that frame's parent.
        let mut waiting = Vec::new();
        let mut node = StackId::NONE;
        let mut group = &mut descents[..];
        loop {
            if let [only] = group {
                let rest = &frames[only.next as usize..only.end as usize];
                nodes[only.path as usize] = self.add_below(node, rest.iter().copied());
            } else {
                for descent in group.iter_mut() {
                    descent.advance(frames);
                }
                group.sort_unstable_by_key(|descent| descent.frame);
                for part in group.chunk_by_mut(|one, other| one.frame == other.frame).rev() {
                    if part[0].frame != END {
                        waiting.push((node, part));
                        continue;
                    }
                    for ended in part {
                        nodes[ended.path as usize] = node;
                    }
                }
            }
            let Some((parent, next)) = waiting.pop() else { return nodes };
            node = self.child(parent, FrameId(next[0].frame));
            group = next;
        }
    }

    /// The node for `frames`, outermost first, called from `parent`. Once one is new, all the rest are.
    #[inline]
    fn add_below(&mut self, mut parent: StackId, mut frames: impl ExactSizeIterator<Item = impl Id>) -> StackId {
        while !self.is_last(parent) {
            let Some(frame) = frames.next() else { return parent };
            parent = self.child(parent, frame);
        }
        let added = frames.len() as u32;
        self.parents.extend((0..added).map(|step| parent.0.wrapping_add(step)));
        self.frames.extend(frames.map(|frame| frame.index() as u32));
        StackId(parent.0.wrapping_add(added))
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
        let nodes = tree.add_paths(&[0..4, 1..2, 0..5, 0..5, 0..0], &frames);
        assert_eq!(nodes, [first[4], first[3], StackId(7), StackId(7), StackId::NONE]);
    }

    #[test]
    fn paths_go_in_depth_first_and_are_then_found_one_by_one() {
        let frames = [1, 3, 4, 2, 1, 2, 9, 1, 3, 5, 6].map(FrameId);
        let paths = [0..3, 3..4, 4..7, 7..11, 0..2];
        let mut tree = StackTree::default();
        let nodes = tree.add_paths(&paths, &frames);
        assert_eq!(tree.frames(), [1, 2, 9, 3, 4, 5, 6, 2]);
        for (path, node) in paths.iter().zip(nodes) {
            let path = &frames[path.start as usize..path.end as usize];
            assert_eq!(path.iter().fold(StackId::NONE, |at, frame| tree.child(at, *frame)), node);
        }
        assert_eq!(tree.frames().len(), 8);
    }
}

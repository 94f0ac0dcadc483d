//! Stacks that share their callers.

use crate::{Id, StackId};
use foldhash::HashMap;

/// A prefix tree of frames, outermost at the roots. A parent's id is below its children's.
///
/// A new stack adds its nodes one after another, so most nodes directly follow their parent. Only the others need
/// the hash map, which therefore grows with the number of stacks and not with the far larger number of nodes.
#[derive(Debug, Default, Clone)]
pub struct StackTree {
    parents: Vec<u32>,
    frames: Vec<u32>,
    branches: HashMap<(u32, u32), u32>,
}

impl StackTree {
    /// The node for `frame` called from `parent`, which is [`StackId::NONE`] at a root.
    #[inline]
    pub fn child(&mut self, parent: StackId, frame: impl Id) -> StackId {
        let (frame, next) = (frame.index() as u32, parent.0.wrapping_add(1) as usize);
        let fresh = self.parents.len();
        if next < fresh {
            if self.parents[next] == parent.0 && self.frames[next] == frame {
                return StackId::at(next);
            }
            let known = *self.branches.entry((parent.0, frame)).or_insert(fresh as u32);
            if known as usize != fresh {
                return StackId(known);
            }
        }
        self.parents.push(parent.0);
        self.frames.push(frame);
        StackId::at(fresh)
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
    }
}

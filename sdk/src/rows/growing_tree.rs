//! A tree of calls for a format that has none of its own.

use super::{CallTree, Samples};
use foldhash::HashMap;

/// A frame on top of its caller.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Call {
    /// A node of its tree. None for an outermost frame.
    pub caller: Option<u32>,
    /// Any number that tells the decoder's frames apart.
    pub frame: u32,
}

/// Gives each distinct [`Call`] a node, for a format that lists whole stacks, or entries and exits.
#[derive(Default)]
pub struct GrowingTree {
    calls: Vec<Call>,
    nodes: HashMap<Call, u32>,
    stacks: CallTree,
}

impl GrowingTree {
    /// The node of a call.
    #[inline]
    pub fn node(&mut self, call: Call) -> u32 {
        *self.nodes.entry(call).or_insert_with(|| {
            self.calls.push(call);
            self.calls.len() as u32 - 1
        })
    }

    /// The call of a node.
    #[inline]
    pub fn call(&self, node: u32) -> Call {
        self.calls[node as usize]
    }

    /// As [`CallTree::stack`], except that `frame_id` is given a [`Call::frame`].
    #[inline]
    pub fn stack(
        &mut self,
        samples: &mut Samples,
        node: u32,
        mut frame_id: impl FnMut(&mut Samples, u32) -> u32,
    ) -> u32 {
        let caller = |node: usize| self.calls[node].caller.map(|caller| caller as usize);
        self.stacks.stack(samples, node as usize, caller, |samples, node| frame_id(samples, self.calls[node].frame))
    }
}

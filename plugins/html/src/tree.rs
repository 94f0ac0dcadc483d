//! The nodes that have samples at or under them, depth first. A node's descendants then follow it, so the page can sum
//! any branch from two running totals.

use crate::columns::Column;
use foldhash::HashMap;
use tracehost_sdk::{NONE, view::Stacks};

pub struct Tree<'a> {
    stacks: &'a Stacks,
    /// By node of the stacks. They count from 1, and 0 is the root above them all.
    positions: Vec<u32>,
    /// The nodes, by position less one.
    order: Vec<u32>,
    /// The frames that those have.
    frames: Vec<u32>,
}

/// By node: how many nodes its branch keeps.
fn branch_sizes(parents: &[u32], sampled: impl Iterator<Item = u32>) -> Vec<u32> {
    let mut sizes = vec![0; parents.len()];
    for node in sampled {
        sizes[node as usize] = 1;
    }
    for (node, &parent) in parents.iter().enumerate().rev() {
        if sizes[node] > 0 && parent != NONE {
            sizes[parent as usize] = sizes[parent as usize].max(1) + sizes[node];
        }
    }
    sizes
}

impl<'a> Tree<'a> {
    pub fn new(stacks: &'a Stacks, sampled: impl Iterator<Item = u32>) -> Self {
        // Once a node has its position, its size makes way for the position of its next child.
        let mut next = branch_sizes(&stacks.parent, sampled);
        let mut next_of_root = 1;
        let mut positions = vec![0; next.len()];
        let mut is_used = vec![false; stacks.frames.len()];
        for (node, &parent) in stacks.parent.iter().enumerate() {
            let size = next[node];
            if size == 0 {
                continue;
            }
            let free = next.get_mut(parent as usize).unwrap_or(&mut next_of_root);
            positions[node] = *free;
            *free += size;
            next[node] = positions[node] + 1;
            is_used[stacks.frame[node] as usize] = true;
        }
        let mut order = vec![0; next_of_root as usize - 1];
        for (node, &position) in (0..).zip(&positions) {
            if position > 0 {
                order[position as usize - 1] = node;
            }
        }
        let frames = (0..).zip(is_used).filter(|(_, is_used)| *is_used).map(|(frame, _)| frame).collect();
        Self { stacks, positions, order, frames }
    }

    /// The frames that are on the page, which rise.
    pub fn frames(&self) -> &[u32] {
        &self.frames
    }

    /// That of the root for no node.
    #[inline]
    pub fn position(&self, node: u32) -> u32 {
        self.positions.get(node as usize).copied().unwrap_or(0)
    }

    /// The number of nodes, and then chains, in which each node is the parent of the next. A chain has its distance from
    /// its parent, its length, and its frames. A function calls few others, so a frame is given by its place among
    /// those that its parent's frame has called so far, or by a 0 and its index if it is new.
    pub fn column(&self) -> Column {
        let Stacks { parent: parents, frame: frames, .. } = self.stacks;
        let mut column = Column::default();
        let mut places: HashMap<u64, u32> = HashMap::default();
        let mut counts = vec![0u32; self.stacks.frames.len() + 1];
        column.push(self.order.len() as u64);
        for chain in self.order.chunk_by(|node, next| parents[*next as usize] == *node) {
            let parent = parents[chain[0] as usize];
            column.push(self.position(chain[0]) - self.position(parent));
            column.push(chain.len() as u64);
            let mut caller = frames.get(parent as usize).copied().unwrap_or(self.stacks.frames.len() as u32);
            for frame in chain.iter().map(|node| frames[*node as usize]) {
                let key = u64::from(caller) << 32 | u64::from(frame);
                if let Some(place) = places.get(&key) {
                    column.push(*place);
                } else {
                    counts[caller as usize] += 1;
                    places.insert(key, counts[caller as usize]);
                    column.push(0u8);
                    column.push(self.frames.partition_point(|other| *other < frame) as u64);
                }
                caller = frame;
            }
        }
        column
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_branch_keeps_only_the_nodes_that_lead_to_samples() {
        let parents = [NONE, 0, 0, 1, 1, NONE];
        assert_eq!(branch_sizes(&parents, [1, 4].into_iter()), [3, 2, 0, 0, 1, 0]);
    }
}

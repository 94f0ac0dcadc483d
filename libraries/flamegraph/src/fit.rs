//! Choosing the boxes that fit into a file. No box that is drawn changes its weights, and what is not drawn is merged.

use crate::{Flame, Merged, Node, ROOT, Weights};
use std::collections::BinaryHeap;

/// How many boxes are kept at each end of a long tower of one width.
const TOWER_END: usize = 12;
/// A box this many rows up must be twice as wide to be chosen as soon as one at the bottom.
const HALVING_DEPTH: f64 = 64.0;

/// A box whose parent is chosen.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    /// The bits of a number that is not negative, which order as it does.
    worth: u64,
    id: usize,
    parent: usize,
    depth: usize,
}

impl Merged {
    pub(crate) fn add(&mut self, weights: Weights) {
        self.count += 1;
        self.weights.add(weights);
    }
}

impl Flame<'_> {
    fn push_merged(&mut self, label: String, weights: Weights, children: Vec<usize>) -> usize {
        self.nodes.push(Node { label, kind: ROOT.into(), weights, children, is_merged: true, ..Node::default() });
        self.nodes.len() - 1
    }

    /// The child that has all of a box's width.
    fn only_child(&self, id: usize) -> Option<usize> {
        let node = &self.nodes[id];
        match node.children[..] {
            [child] if self.nodes[child].weights == node.weights => Some(child),
            _ => None,
        }
    }

    /// Puts one box in the place of the middle of each long tower, so that its top, where the time is spent, fits.
    pub(crate) fn shorten_towers(&mut self) {
        let mut feet = vec![0];
        while let Some(foot) = feet.pop() {
            let tower: Vec<usize> = std::iter::successors(Some(foot), |id| self.only_child(*id)).collect();
            if let hidden @ TOWER_END.. = tower.len().saturating_sub(2 * TOWER_END) {
                let upper = vec![tower[TOWER_END + hidden]];
                let middle = self.push_merged(format!("[{hidden} frames]"), self.nodes[foot].weights, upper);
                self.nodes[tower[TOWER_END - 1]].children = vec![middle];
            }
            feet.extend(&self.nodes[tower[tower.len() - 1]].children);
        }
    }

    /// Says of each box whether it is among the widest and lowest that fit into `room`. None if all fit.
    /// `merged_size` is that of the box which stands for the children that do not.
    pub(crate) fn choose(&self, room: usize, merged_size: usize, size: impl Fn(&Node) -> usize) -> Option<Vec<bool>> {
        let mut is_chosen = vec![false; self.nodes.len()];
        let mut unchosen_children: Vec<usize> = self.nodes.iter().map(|node| node.children.len()).collect();
        let mut candidates = BinaryHeap::from([Candidate { worth: 0, id: 0, parent: 0, depth: 0 }]);
        let mut used = 0;
        while let Some(Candidate { id, parent, depth, .. }) = candidates.pop() {
            let node = &self.nodes[id];
            let may_merge = !node.children.is_empty() || node.narrow.count > 0;
            used += size(node) + if may_merge { merged_size } else { 0 };
            if id != 0 {
                unchosen_children[parent] -= 1;
                if unchosen_children[parent] == 0 && self.nodes[parent].narrow.count == 0 {
                    used -= merged_size;
                }
                if used > room {
                    return Some(is_chosen);
                }
            }
            is_chosen[id] = true;
            for &child in &node.children {
                let worth = self.nodes[child].weights.width / (HALVING_DEPTH + depth as f64);
                candidates.push(Candidate { worth: worth.to_bits(), id: child, parent: id, depth: depth + 1 });
            }
        }
        None
    }

    /// Gives each box one child for those that are too narrow or are not chosen.
    pub(crate) fn merge(&mut self, is_chosen: impl Fn(usize) -> bool) {
        for id in (0..self.nodes.len()).filter(|id| is_chosen(*id)) {
            let mut merged = self.nodes[id].narrow;
            let mut children = std::mem::take(&mut self.nodes[id].children);
            for child in children.extract_if(.., |child| !is_chosen(*child)) {
                merged.add(self.nodes[child].weights);
            }
            children.sort_by_key(|child| &self.nodes[*child].label);
            if self.shows(merged.weights.width) {
                children.push(self.push_merged(format!("[{} more]", merged.count), merged.weights, Vec::new()));
            }
            self.nodes[id].children = children;
        }
    }
}

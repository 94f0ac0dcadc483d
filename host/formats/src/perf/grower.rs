//! Adding stacks to the tree, on a thread of its own. That is bound by cache misses, and so is what feeds it.

use std::{ops::Range, sync::mpsc};
use tracehost_model::{Id, LocationId, StackId, StackTree};

/// How many innermost frames are looked up together. What they fetch must stay in the cache until it is used.
const LEAVES_AT_ONCE: usize = 128;
const KEPT_LEAVES: usize = 3;

/// A sample's stack.
#[derive(Clone, Copy)]
pub(super) enum Stack {
    /// This one of its lot's paths.
    Path(u32),
    /// A frame on top of the callers that were kept under this number, by this lot or an earlier one.
    Leaf { callers: u32, leaf: LocationId },
}

/// The stacks of many samples.
#[derive(Default)]
pub(super) struct Lot {
    pub stacks: Vec<Stack>,
    /// Whole stacks, as ranges of `frames`, outermost first.
    pub paths: Vec<Range<u32>>,
    pub frames: Vec<LocationId>,
    /// The paths whose callers get the next numbers.
    pub kept: Vec<u32>,
}

/// Callers that were kept, and the first innermost frames that were seen on top of them. It fills half a line of the
/// cache, where a look in the tree itself reads three.
#[derive(Clone, Copy)]
#[repr(align(32))]
struct Kept {
    node: StackId,
    leaves: [LocationId; KEPT_LEAVES],
    leaf_nodes: [StackId; KEPT_LEAVES],
}

impl Kept {
    fn under(stack: StackId, tree: &StackTree) -> Self {
        let mut leaves = [LocationId::NONE; KEPT_LEAVES];
        leaves[0] = LocationId(tree.frames()[stack.index()]);
        Self { node: StackId(tree.parents()[stack.index()]), leaves, leaf_nodes: [stack; KEPT_LEAVES] }
    }

    #[inline]
    fn stack_of(&mut self, leaf: LocationId, tree: &mut StackTree) -> StackId {
        let Some(at) = self.leaves.iter().position(|known| *known == leaf || *known == LocationId::NONE) else {
            return tree.child(self.node, leaf);
        };
        if self.leaves[at] != leaf {
            self.leaves[at] = leaf;
            self.leaf_nodes[at] = tree.unlisted_child(self.node, leaf);
        }
        self.leaf_nodes[at]
    }
}

fn add(lot: &Lot, tree: &mut StackTree, kept: &mut Vec<Kept>) -> Vec<StackId> {
    let of_path = tree.add_paths(&lot.paths, &lot.frames);
    kept.extend(lot.kept.iter().map(|path| Kept::under(of_path[*path as usize], tree)));
    let mut ids = Vec::with_capacity(lot.stacks.len());
    for stacks in lot.stacks.chunks(LEAVES_AT_ONCE) {
        // In a loop of their own, the misses of the cache overlap.
        std::hint::black_box(stacks.iter().fold(0, |sum, stack| match *stack {
            Stack::Path(_) => sum,
            Stack::Leaf { callers, .. } => sum ^ kept[callers as usize].node.0,
        }));
        for stack in stacks {
            ids.push(match *stack {
                Stack::Path(path) => of_path[path as usize],
                Stack::Leaf { callers, leaf } => kept[callers as usize].stack_of(leaf, tree),
            });
        }
    }
    ids
}

/// Answers each lot with the ids of its stacks, until no more come. Then gives the tree back.
pub(super) fn grow(mut tree: StackTree, lots: mpsc::Receiver<Lot>, ids: mpsc::Sender<Vec<StackId>>) -> StackTree {
    let mut kept = Vec::new();
    for lot in lots {
        if ids.send(add(&lot, &mut tree, &mut kept)).is_err() {
            break;
        }
    }
    tree
}

//! Stacks for the nodes of a file's own tree of calls.

use super::{Frame, MAX_STACK_DEPTH, ModuleKind, Samples, TRUNCATED, add_module};
use crate::NONE;
use foldhash::HashMap;

#[derive(Clone, Copy)]
struct Placed {
    stack: u32,
    /// Without any mark.
    depth: usize,
}

/// What a format knows of its nodes, and where they go.
struct Nodes<'a> {
    samples: &'a mut Samples,
    caller: &'a dyn Fn(usize) -> Option<usize>,
    frame: &'a mut dyn FnMut(&mut Samples, usize) -> u32,
}

impl Nodes<'_> {
    /// A node, and then each of its callers.
    fn callers(&self, node: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(node), |node| (self.caller)(*node))
    }
}

/// Gives the nodes of a format's tree of calls their stacks, for [`Samples::add_of_stack`]. Only nodes that samples
/// use reach the host, each once. A stack of over 8,192 frames keeps 4,096 or more on top of `[truncated]`, and so
/// does one whose callers form a ring.
///
/// ```
/// # use tracehost_sdk::{Decoder, Result, decoding::Modules, harness::Harness, rows::*};
/// # struct Tree;
/// # impl Decoder for Tree {
/// fn decode() -> Result {
///     let nodes = [("main", None), ("unused", Some(0)), ("work", Some(0))];
///     let module = Modules::default().get("app");
///     let mut samples = Samples::default();
///     let mut tree = CallTree::default();
///     let frame = |samples: &mut Samples, node: usize| samples.frame(Frame::named(module, nodes[node].0));
///     let stack = tree.stack(&mut samples, 2, |node| nodes[node].1, frame);
///     samples.add_of_stack(Taken::of(add_thread(1, 1, "app")), stack, &[add_perf_event("cycles")], &[5.0])?;
///     samples.finish()
/// }
/// # }
/// # assert_eq!(Harness::default().decode::<Tree>().folded(), ["app;main;work 5"]);
/// ```
#[derive(Default)]
pub struct CallTree {
    /// By node.
    placed: Vec<Option<Placed>>,
    /// By node, or [`NONE`].
    frames: Vec<u32>,
    /// By the caller of a node that is too deep.
    shortened: HashMap<usize, Placed>,
    /// The stack of the mark alone.
    truncated: Option<u32>,
}

impl CallTree {
    /// The stack of a node. Nodes are numbered from 0 with few gaps. `frame` is asked once for each, and gives an id
    /// of [`Samples::frame`].
    #[inline]
    pub fn stack(
        &mut self,
        samples: &mut Samples,
        node: usize,
        caller: impl Fn(usize) -> Option<usize>,
        mut frame: impl FnMut(&mut Samples, usize) -> u32,
    ) -> u32 {
        match self.placed(node) {
            Some(placed) => placed.stack,
            None => self.place(node, &mut Nodes { samples, caller: &caller, frame: &mut frame }),
        }
    }

    #[inline]
    fn placed(&self, node: usize) -> Option<Placed> {
        *self.placed.get(node)?
    }

    fn mark(&mut self, samples: &mut Samples) -> u32 {
        *self.truncated.get_or_insert_with(|| {
            let frame = samples.frame(Frame::named(add_module(TRUNCATED, ModuleKind::Unknown.name()), TRUNCATED));
            samples.stack(NONE, frame)
        })
    }

    /// The stack of `top` with the frame of `node` on it.
    fn extend(&mut self, top: Placed, node: usize, nodes: &mut Nodes) -> Placed {
        if node >= self.frames.len() {
            self.frames.resize(node + 1, NONE);
            self.placed.resize(node + 1, None);
        }
        if self.frames[node] == NONE {
            self.frames[node] = (nodes.frame)(nodes.samples, node);
        }
        Placed { stack: nodes.samples.stack(top.stack, self.frames[node]), depth: top.depth + 1 }
    }

    /// The innermost half of the deepest stack, which leaves its callees room.
    fn shorten(&mut self, node: usize, nodes: &mut Nodes) -> Placed {
        if let Some(known) = self.shortened.get(&node) {
            return *known;
        }
        let mut top = Placed { stack: self.mark(nodes.samples), depth: 0 };
        let kept: Vec<usize> = nodes.callers(node).take(MAX_STACK_DEPTH / 2).collect();
        for step in kept.into_iter().rev() {
            top = self.extend(top, step, nodes);
        }
        self.shortened.insert(node, top);
        top
    }

    fn place(&mut self, node: usize, nodes: &mut Nodes) -> u32 {
        let is_new = |node: &usize| self.placed(*node).is_none();
        let path: Vec<usize> = nodes.callers(node).take_while(is_new).take(MAX_STACK_DEPTH + 1).collect();
        let outer = nodes.callers(node).nth(path.len());
        let mut top = outer.and_then(|outer| self.placed(outer)).unwrap_or(Placed { stack: NONE, depth: 0 });
        if top.depth + path.len() <= MAX_STACK_DEPTH {
            for step in path.into_iter().rev() {
                top = self.extend(top, step, nodes);
                self.placed[step] = Some(top);
            }
            return top.stack;
        }
        // Its callers may be whole by themselves, so they are not placed. Its siblings share its caller's short stack.
        let caller = (nodes.caller)(node).unwrap_or(node);
        let shortened = self.shorten(caller, nodes);
        top = self.extend(shortened, node, nodes);
        self.placed[node] = Some(top);
        top.stack
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        Decoder, Result,
        harness::Harness,
        rows::{self, Taken},
    };

    /// A chain of nodes from 0 up, and after it a node that calls itself.
    struct Deep;
    const RING: usize = MAX_STACK_DEPTH + 2;

    impl Decoder for Deep {
        fn decode() -> Result {
            let module = add_module("app", "native");
            let taken = Taken::of(rows::add_thread(1, 1, "app"));
            let mut samples = Samples::default();
            let mut tree = CallTree::default();
            for node in [MAX_STACK_DEPTH, MAX_STACK_DEPTH - 1, MAX_STACK_DEPTH + 1, 1, RING] {
                let caller = |node: usize| if node == RING { Some(RING) } else { node.checked_sub(1) };
                let frame = |samples: &mut Samples, node: usize| samples.frame(Frame::named(module, node.to_string()));
                let stack = tree.stack(&mut samples, node, caller, frame);
                samples.add_of_stack(taken, stack, &[rows::add_perf_event("cycles")], &[1.0])?;
            }
            samples.finish()
        }
    }

    #[test]
    fn only_a_stack_that_is_too_deep_is_truncated_and_marked() {
        let seen = Harness::default().decode::<Deep>();
        let outer_end =
            |stack: &[usize]| format!("{};{}", seen.frames[stack[0]].function, seen.frames[stack[1]].function);
        let ends: Vec<_> = seen.stacks.iter().map(|sample| outer_end(&sample.stack)).collect();
        assert_eq!(ends, ["[truncated];4096", "0;1", "[truncated];4096", "0;1", "[truncated];8194"]);
        let depths: Vec<_> = seen.stacks.iter().map(|sample| sample.stack.len()).collect();
        assert_eq!(depths, [4098, 8192, 4099, 2, 4098]);
    }
}

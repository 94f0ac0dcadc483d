//! The calls that have been entered and not yet left, on one thread or one asynchronous lane.

use crate::MAX_STACK_DEPTH;

/// How many of the innermost calls an exit is compared with. A stray exit must not cost a whole deep stack.
const MAX_SEARCHED: usize = 512;

/// What an exit turned out to be.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Exit {
    /// That of the open call at this depth.
    Of(usize),
    /// That of a call which was too deep to keep.
    TooDeep,
    /// That of no open call.
    Stray,
}

/// Open calls, outermost first.
#[derive(Debug)]
pub(super) struct CallStack<T> {
    calls: Vec<T>,
    /// How many open calls lie beyond [`MAX_STACK_DEPTH`]. Their exits must not end those that were kept.
    too_deep: u64,
}

impl<T> Default for CallStack<T> {
    fn default() -> Self {
        Self { calls: Vec::new(), too_deep: 0 }
    }
}

impl<T> CallStack<T> {
    /// A call begins. False if it is too deep to keep.
    #[inline]
    pub fn enter(&mut self, call: T) -> bool {
        let has_room = self.calls.len() < MAX_STACK_DEPTH;
        if has_room {
            self.calls.push(call);
        } else {
            self.too_deep += 1;
        }
        has_room
    }

    /// An exit is seen. It belongs to the innermost call that `matches`, which the caller then removes.
    #[inline]
    pub fn exit(&mut self, matches: impl FnMut(&T) -> bool) -> Exit {
        if self.too_deep > 0 {
            self.too_deep -= 1;
            return Exit::TooDeep;
        }
        match self.calls.iter().rev().take(MAX_SEARCHED).position(matches) {
            Some(from_top) => Exit::Of(self.calls.len() - 1 - from_top),
            None => Exit::Stray,
        }
    }

    /// Removes the call at a depth that [`exit`](Self::exit) gave. Those inside it stay open.
    #[inline]
    pub fn remove(&mut self, depth: usize) -> T {
        self.calls.remove(depth)
    }

    /// Removes the innermost call, if `has_ended` says so.
    #[inline]
    pub fn pop_if(&mut self, has_ended: impl FnOnce(&T) -> bool) -> Option<T> {
        let call = self.calls.pop_if(|call| has_ended(call))?;
        self.too_deep = 0;
        Some(call)
    }

    /// The innermost call.
    #[inline]
    pub fn innermost(&mut self) -> Option<&mut T> {
        self.calls.last_mut()
    }

    /// How many calls are open and kept.
    #[inline]
    pub fn depth(&self) -> usize {
        self.calls.len()
    }

    /// All of them, outermost first.
    pub fn into_calls(self) -> Vec<T> {
        self.calls
    }
}

//! How far a stack may be read. Unwind tables can be wrong, and a coroutine's stack has no known end, so each page is
//! tried once before it is read.

use crate::{
    sys::{self, PAGE},
    thread::THREAD,
};
use core::ops::Range;

/// No frame is larger.
const MAX_FRAME: usize = 64 << 20;
/// How far a thread's outermost frame may lie from the top of its stack, with its thread-local variables between.
const MAX_HEADROOM: usize = 1 << 20;
const AT_RANDOM: usize = 25;

pub struct Stack {
    start: usize,
    /// All from the start to here is readable.
    end: usize,
    /// Nothing from here on is part of it.
    top: usize,
}

/// glibc and musl keep a thread's record just above its stack, and the kernel some random bytes above the first one.
fn top_above(sp: usize) -> usize {
    let tops = [sys::pthread_self(), sys::getauxval(AT_RANDOM)];
    tops.into_iter().filter(|top| *top > sp).min().unwrap_or(usize::MAX)
}

impl From<usize> for Stack {
    #[inline]
    fn from(sp: usize) -> Self {
        let [start, top] = THREAD.known_stack.get();
        if (start..top).contains(&sp) {
            return Self { start, end: top, top };
        }
        let top = top_above(sp);
        let start = sp / PAGE * PAGE;
        Self { start, end: top.min(start + PAGE), top }
    }
}

impl Stack {
    /// Tries the pages up to an address. False: not all can be read.
    #[cold]
    fn reach(&mut self, wanted: usize) -> bool {
        let [known_start, known_top] = THREAD.known_stack.get();
        while self.end < wanted.min(self.top) && wanted - self.end < MAX_FRAME {
            if known_top == self.top && known_start <= self.end {
                self.end = self.top;
            } else if sys::is_readable(self.end) {
                self.end = self.top.min(self.end.saturating_add(PAGE));
            } else {
                break;
            }
        }
        wanted <= self.end
    }

    #[cfg(target_pointer_width = "64")]
    #[inline(always)]
    pub fn read(&mut self, address: usize) -> Option<usize> {
        let end = address.checked_add(size_of::<usize>())?;
        let is_readable = address >= self.start && (end <= self.end || self.reach(end));
        // SAFETY: its pages have been tried, and hold the stack that this thread is running on.
        is_readable.then(|| unsafe { (address as *const usize).read_unaligned() })
    }

    /// The whole words that can be read from an address on, up to a limit.
    pub fn words_from(&mut self, address: usize, most_bytes: usize) -> Range<usize> {
        let wanted = address.saturating_add(most_bytes).min(self.top);
        if address < self.start || address >= wanted {
            return 0..0;
        }
        if wanted > self.end {
            self.reach(wanted);
        }
        address..address + self.end.min(wanted).saturating_sub(address) / 8 * 8
    }

    /// If this is the thread's own stack, which stays mapped, its pages need not be tried again.
    #[inline]
    pub fn remember(mut self) {
        if self.end == self.top || (self.top - self.end < MAX_HEADROOM && self.reach(self.top)) {
            THREAD.known_stack.set([self.start, self.top]);
        }
    }
}

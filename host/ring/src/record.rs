//! The ring's records. Each begins with its time on the monotonic clock.

/// It was reserved for a call that failed.
pub const NOTHING: u8 = 0;
/// An [`Allocation`]. Its `detail` is the interval that it was sampled with.
pub const ALLOCATE: u8 = 1;
/// The time and the address.
pub const FREE: u8 = 2;
/// The same, for the last allocation of the thread that frees it.
pub const FREE_LAST: u8 = 3;
/// An [`Allocation`] of anonymous memory.
pub const MAP: u8 = 4;
/// The time, the address and the size of anonymous memory that may not yet be used.
pub const RESERVE: u8 = 5;
/// An [`Allocation`] of whatever part of its range was only reserved.
pub const COMMIT: u8 = 6;
/// The time, the address and the size.
pub const UNMAP: u8 = 7;
/// The same, for a mapping that is being moved or resized.
pub const MOVE_OUT: u8 = 8;
/// The [`Allocation`] that follows. Its `detail` is the old address.
pub const MOVE_IN: u8 = 9;
/// The time, a pid, and then the bytes of a program's name. That process is about to run it.
pub const EXEC: u8 = 10;
/// The same. That process could not run it.
pub const EXEC_FAILED: u8 = 11;
/// The same. That process has been started with it.
pub const SPAWN: u8 = 12;
/// The time and the pid of a child that has no ring of its own.
pub const UNRECORDED_CHILD: u8 = 13;

/// How many [`Allocation::lane`]s a process has.
pub const LANES: usize = 64;
/// The most frames of a stack.
pub const MAX_FRAMES: usize = 8190;
/// A copy starts with the program counter, the stack pointer, the frame pointer, and Thumb's frame pointer.
pub const COPY_REGISTERS: usize = 4;

/// What lies outside the frames that the library found.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// Nothing.
    Root,
    /// More frames than are kept.
    TooDeep,
    /// A frame for which it has no rule. The record ends with a copy of the stack from there on, for the host to unwind.
    Copy,
}

/// The start of a record that has a stack. Its new frames follow, outermost first.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Allocation {
    /// When.
    pub time: u64,
    /// Where.
    pub address: u64,
    /// How many bytes were asked for.
    pub size: u64,
    /// As its kind says.
    pub detail: u64,
    /// Its thread.
    pub tid: u32,
    /// A stack is given as its difference from the last one of its lane.
    pub lane: u8,
    /// How its stack ends.
    pub ending: Ending,
    /// How many outermost frames it shares with that one.
    pub kept: u16,
    /// How many frames follow.
    pub added: u16,
}

impl Allocation {
    /// How many words it takes.
    pub const WORDS: usize = 6;

    /// Those words.
    #[inline]
    pub fn to_words(&self) -> [u64; Self::WORDS] {
        let thread = u64::from(self.tid) | u64::from(self.lane) << 32;
        let stack = u64::from(self.kept) | u64::from(self.added) << 16 | (self.ending as u64) << 32;
        [self.time, self.address, self.size, self.detail, thread, stack]
    }

    /// Reads a record's start, and gives the rest too.
    #[inline]
    pub fn parse(words: &[u64]) -> Option<(Self, &[u64])> {
        let (&[time, address, size, detail, thread, stack], rest) = words.split_first_chunk()?;
        let allocation = Self {
            time,
            address,
            size,
            detail,
            tid: thread as u32,
            lane: (thread >> 32) as u8,
            ending: *[Ending::Root, Ending::TooDeep, Ending::Copy].get((stack >> 32) as usize)?,
            kept: stack as u16,
            added: (stack >> 16) as u16,
        };
        Some((allocation, rest))
    }
}

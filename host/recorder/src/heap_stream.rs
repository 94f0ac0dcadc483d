//! The format of `heap`'s recording: [`MAGIC`], and then records of a kind byte, a length and a body.
//!
//! Numbers are unsigned LEB128, and bytes follow their length. Times are nanoseconds on the monotonic clock. A record
//! that is of a process begins with that process's number, which no other has, even after an `exec`. Readers pass over
//! kinds that they do not know, and over what follows the fields that they know.
//!
//! The recorder matches each free with its allocation, and writes no address. It writes *groups*: the samples of one
//! thread and one stack in one *tick*, which lasts 10 ms, or longer while the link is slow.

/// How a recording starts. The last byte is its version.
pub const MAGIC: &[u8] = b"THHEAP\0\x01";

/// The first record: the sampling interval plus one, or 0 if that adapts. 1 is every allocation.
pub const SETTINGS: u8 = 1;
/// A process starts: its pid, the time, its [`Machine`], its name and its arguments, each with a NUL.
pub const PROCESS: u8 = 2;
/// It has code: the address, the length, the offset in its file, some [`mapping`] bits, the build id and the path.
pub const MAPPING: u8 = 3;
/// One of its threads has a name: the tid, the time and the name.
pub const THREAD: u8 = 4;
/// Its next stacks, numbered from 2: for each, how many numbers lie between its caller and itself, and its return
/// address, as the XOR with the one before in the record. Stack 0 is the root, and 1 the root of those that are too
/// deep.
pub const STACKS: u8 = 5;
/// Its next stack is the outer part of one, which the reader unwinds: the program counter, the stack pointer, the frame
/// pointer, Thumb's frame pointer and the length in words. Then, for each word that points into code or into the
/// stack, how many words were left out before it, and its value.
pub const COPY: u8 = 6;
/// Its groups that changed in this tick. Each has its slot times two, plus one if it is new, and then:
///
/// - If it is new: the tid, the stack, the time of its first sample after the tick's start, its samples, bytes and
///   allocations, and for those two the variance divided by the estimate.
/// - How many more of its allocations were short-lived.
/// - Its live samples and their bytes at the tick's highest point, and the same at its end. With no live sample at the
///   end, its slot is free.
pub const GROUPS: u8 = 7;
/// A tick ends: the times of its start, its highest point, and its end.
pub const TICK: u8 = 8;
/// A process's resident bytes have changed: the time, and the bytes.
pub const RESIDENT: u8 = 9;
/// A process ends: the time, its [`End`], and how many of its records were dropped.
pub const END: u8 = 10;
/// A program was not seen: a [`Blind`], and its name.
pub const UNSEEN: u8 = 11;
/// Starts a file that the host could not pull by its path, which is the body.
pub const FILE_START: u8 = 12;
/// The file's next bytes. A record with an empty body ends it.
pub const FILE_DATA: u8 = 13;
/// The recording is whole.
pub const FINISH: u8 = 14;

/// The stack that calls all whole ones.
pub const ROOT: u32 = 0;
/// The stack that calls those whose outer frames are left out.
pub const TOO_DEEP: u32 = 1;
/// No record is longer.
pub const MAX_BODY: usize = 1 << 20;

/// The bits of a [`MAPPING`].
pub mod mapping {
    /// It is the preloaded library's, whose frames are no part of the program.
    pub const LIBRARY: u64 = 1;
    /// Its file has no build id, and was held open while it ran.
    pub const HELD: u64 = 2;
}

/// A process's instruction set.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is the instruction set of that name")]
pub enum Machine {
    X86_64,
    Aarch64,
    Arm,
}

/// How a process ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum End {
    /// It exited, or was killed.
    Exit,
    /// It ran another program, so its heap is gone and has not leaked.
    Exec,
    /// The recording ended first.
    Stop,
}

/// Why a program's allocations are missing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Blind {
    /// It never loaded the library.
    NotLoaded,
    /// Its executable defines `malloc`.
    OwnMalloc,
}

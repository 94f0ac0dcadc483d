//! The record types that the recorder adds to perf's. The host removes them when it finishes the capture.

/// A sample, as [`crate::pack`] encodes it.
pub const PACKED_SAMPLE: u32 = 200;
/// Later packed samples do not depend on earlier ones, so reading can start here.
pub const PACKING_RESET: u32 = 201;
/// Starts a file that the host could not pull by its path. The body is that path, ended by a NUL.
pub const FILE_START: u32 = 202;
/// The next bytes of the file. A record with an empty body ends it.
pub const FILE_DATA: u32 = 203;
/// A part of a thread's stack as the live process had it, as [`crate::snapshot`] encodes it.
pub const STACK_SNAPSHOT: u32 = 204;

// The rest are facts that perf has no records for. A finished perf.data keeps them in a feature section of their own.

/// A process's arguments: its pid in a word, the time since which it has them, and then each with a NUL.
pub const COMMAND_LINE: u32 = 205;
/// The path of a binary with no build id that was held open while it ran, and is unchanged.
pub const HELD_FILE: u32 = 206;
/// A jitdump that the recorder wrote for a process: its pid in a word, the time of its first code, and its path.
pub const JIT_DUMP: u32 = 207;
/// Three words: an event's id, how much the kernel counted of it, and the sum of its samples' periods.
pub const EVENT_TOTAL: u32 = 208;
/// The kernel refused to let the recorder read a process's memory.
pub const MEMORY_DENIED: u32 = 209;
/// Every call chain that did not reach a root has been marked. The host adds it.
pub const CHAINS_CHECKED: u32 = 210;

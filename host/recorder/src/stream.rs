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
/// Two words: an event's id, and one of [`purpose`].
pub const EVENT_PURPOSE: u32 = 211;
/// A uprobe: its number and its [roles](crate::site::Roles) in 32 bits each, and then its slice's name.
pub const PROBE_SITE: u32 = 212;
/// The nanoseconds that one hit of a uprobe takes.
pub const PROBE_COST: u32 = 213;
/// What a process had open at the start: its pid and the descriptor in 32 bits each, and then a name. The current
/// folder is `AT_FDCWD`. These are there only if all that changes descriptors is recorded.
pub const DESCRIPTOR: u32 = 214;

/// What an event is recorded for, if not for its samples.
pub mod purpose {
    /// Its records are trace events, and none may be lost.
    pub const TRACE: u64 = 1;
    /// Its samples are the stacks of system calls. They are dropped where the recorder cannot keep up.
    pub const CALL_STACKS: u64 = 2;
}

/// The names of the events that the recorder defines.
pub mod event {
    /// A path is opened. Its field is `path`.
    pub const OPEN: &str = "tracehost_open";
    /// A path is looked up. The same.
    pub const LOOKUP: &str = "tracehost_lookup";
    /// A descriptor is made. Its field is `fd`.
    pub const INSTALL: &str = "tracehost_install";
    /// A socket is connected. Its fields are `length`, `address`, `path` and `name`.
    pub const CONNECT: &str = "tracehost_connect";
    /// A socket is bound. The same.
    pub const BIND: &str = "tracehost_bind";
    /// A uprobe is hit. Its fields are `site` and `sp`.
    pub const SITE: &str = "tracehost_site";
    /// What a uprobe's site jumped to returns. The same.
    pub const RETURN: &str = "tracehost_return";
}

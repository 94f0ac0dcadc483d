//! What the preloaded heap library and the recorder share: one block of memory for each process, the records in its
//! ring, and how allocations are sampled.
//!
//! The library makes the block, and passes it over the socket beside its own file. The recorder fills in the
//! [`Settings`] and the [`CodeAreas`], and answers with one byte. Both are of one build, so nothing here is a format.
#![cfg_attr(not(test), no_std)]

mod areas;
pub mod record;
mod ring;
pub mod sampling;

pub use areas::{CodeArea, CodeAreas};
use core::sync::atomic::{AtomicU32, AtomicU64};
pub use ring::{Reservation, Ring, RingReader};

/// What the socket's path has after the library's.
pub const SOCKET_SUFFIX: &str = ".socket";

/// The bits of [`Shared::facts`].
pub mod fact {
    /// The process was forked, and runs its parent's program.
    pub const FORKED: u32 = 1;
    /// Its executable defines `malloc`, which no library can replace.
    pub const OWN_MALLOC: u32 = 2;
    /// It runs x86-64 code.
    pub const X86_64: u32 = 4;
    /// It runs AArch64 code. With neither bit, it runs 32-bit Arm code.
    pub const AARCH64: u32 = 8;
}

/// What the recorder asks of the library.
#[repr(C)]
pub struct Settings {
    /// As [`sampling::Schedule`] has it.
    pub schedule: sampling::Schedule,
    /// 1 if anonymous mappings are recorded.
    pub records_mappings: AtomicU32,
    /// 1 once nothing is read any more.
    pub is_closed: AtomicU32,
}

/// The block. All zeros are valid, and its layout is the same at any width of pointers.
#[repr(C)]
pub struct Shared {
    /// Written by the recorder.
    pub settings: Settings,
    /// Some of [`fact`].
    pub facts: AtomicU32,
    /// How often the library has asked for the ring to be emptied, and then for the areas to be read anew.
    pub requested: AtomicU32,
    /// The last request that was served. The library waits on it.
    pub served: AtomicU32,
    /// An address of the library's own code.
    pub library_address: AtomicU64,
    /// That of the real `malloc`.
    pub allocator_address: AtomicU64,
    /// How many records the library could not write.
    pub dropped: AtomicU64,
    /// Where the process has code.
    pub areas: CodeAreas,
    /// Its records.
    pub ring: Ring,
}

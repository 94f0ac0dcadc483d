//! The seam between readers, which have copies of stacks, and whoever has the binaries to unwind them.

use crate::{FileOffset, Module, ModuleId};

/// An instruction set, for the meaning of register numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Arch {
    /// 64-bit x86.
    X86_64,
    /// 32-bit x86.
    X86,
    /// 64-bit Arm.
    Aarch64,
    /// 32-bit Arm.
    Arm,
}

/// A thread's user-space registers, by DWARF number.
#[derive(Debug, Clone)]
pub struct Registers {
    /// What the numbers mean.
    pub arch: Arch,
    /// The program counter.
    pub pc: u64,
    /// 0 where not recorded.
    pub values: [u64; 32],
}

/// The file behind a range of a process's memory.
#[derive(Debug, Clone, Copy)]
pub struct Mapped<'a> {
    /// The first address of the range.
    pub start: u64,
    /// The first address after it.
    pub end: u64,
    /// What lies at `start`.
    pub offset: FileOffset,
    /// The module's id.
    pub id: ModuleId,
    /// The module.
    pub module: &'a Module,
}

/// A piece of code that a JIT compiler loaded or moved.
#[derive(Debug, Clone, Copy)]
pub struct GeneratedCode {
    /// When, on the monotonic clock.
    pub time: u64,
    /// Its first address.
    pub start: u64,
    /// Its size.
    pub size: u64,
    /// Where the jitdump has its copy.
    pub offset: FileOffset,
}

/// Makes an unwinder for each thread that needs one.
pub trait Unwinder: Sync {
    /// An unwinder with caches of its own.
    fn for_thread(&self) -> Box<dyn ThreadUnwinder + '_>;

    /// What a jitdump says was loaded. None: the file is not found.
    fn generated_code(&self, _dump: &Module) -> Option<Vec<GeneratedCode>> {
        None
    }
}

/// Why unwinding stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StackEnd {
    /// There is no caller, or none can be found.
    NoCaller,
    /// The caller's frame lies beyond the copied bytes.
    BeyondCopy,
    /// The same, and it is the frame that the sampled frame pointer points to, so the kernel's chain starts there.
    FirstFrameBeyondCopy,
    /// So says the frame pointer of code that has no call frame information, and so may keep none.
    MaybeBeyondCopy,
}

/// Unwinds copied stacks.
pub trait ThreadUnwinder {
    /// Appends the program counter and then each return address to `chain`.
    ///
    /// `stack` starts at the stack pointer. Calls with an equal `space` have equal answers from `mapped`.
    fn unwind<'a>(
        &mut self,
        registers: Registers,
        stack: &[u8],
        space: u64,
        mapped: &dyn Fn(u64) -> Option<Mapped<'a>>,
        chain: &mut Vec<u64>,
    ) -> StackEnd;
}

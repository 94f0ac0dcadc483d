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

impl Arch {
    /// The DWARF number of the stack pointer.
    pub const fn stack_pointer(self) -> usize {
        match self {
            Self::X86_64 => 7,
            Self::X86 => 4,
            Self::Aarch64 => 31,
            Self::Arm => 13,
        }
    }
}

impl Registers {
    /// Where the thread's stack ends, and so where a copy of it starts.
    #[inline]
    pub fn stack_pointer(&self) -> u64 {
        self.values[self.arch.stack_pointer()]
    }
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

/// A process's code at one moment.
#[derive(Clone, Copy)]
pub struct CodeMap<'a> {
    /// Maps with an equal era have equal answers from `find`.
    pub era: u64,
    /// What is mapped at an address.
    pub find: &'a dyn Fn(u64) -> Option<Mapped<'a>>,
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

/// How a frame came to be at its address.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Position {
    /// A sample or a signal stopped it there.
    Interrupted,
    /// It is a return address.
    AfterCall,
}

impl Position {
    /// An address within the instruction that the frame is at. A call may be the last one of its function.
    #[inline]
    pub fn within(self, address: u64) -> u64 {
        address.wrapping_sub((self == Self::AfterCall).into())
    }
}

/// Why unwinding stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StackEnd {
    /// It reached an entry point, a thread's start, or a frame that its unwind table calls outermost.
    Root,
    /// No caller can be found.
    NoCaller,
    /// The binary of the last frame is missing.
    MissingBinary,
    /// The caller's frame lies beyond the copied bytes.
    BeyondCopy,
    /// The same, and it is the frame that the sampled frame pointer points to, so the kernel's chain starts there.
    FirstFrameBeyondCopy,
}

/// What a frame is, to a stack that ends with it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FrameRole {
    /// An entry point, a thread's start, or a frame that its unwind table calls outermost.
    Root,
    /// `main`. It is a root, and so is whatever calls it.
    Main,
    /// It has a caller.
    Inner,
    /// Its address holds no code.
    Unmapped,
    /// There is neither a binary nor a symbol to tell by.
    Unknown,
}

/// A thread's stack as it was read from the live process, a little before or after a sample.
#[derive(Debug, Clone, Copy)]
pub struct Snapshot<'a> {
    /// The address of its first byte.
    pub start: u64,
    /// From there to the stack's top.
    pub bytes: &'a [u8],
}

/// How far a snapshot agrees with the outermost frames of a sample's copy.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Overlap {
    /// It has other frames there, or the copy holds none to compare.
    Nothing,
    /// It has the same function at the same place, or a call of that function.
    Function,
    /// The return addresses and the saved registers are the same.
    SavedRegisters,
}

/// A stack that was unwound out of its copy, and on through a snapshot to a root.
#[derive(Debug, Clone, Copy)]
pub struct Join {
    /// A hash of where the stack leaves the copy: the place on the stack, and the function whose frame lies there.
    pub site: u64,
    /// What speaks for the snapshot.
    pub overlap: Overlap,
    /// A hash of the site, and of all the words that were compared.
    pub compared_words: u64,
    /// A hash of the return addresses that came from the snapshot.
    pub outer_frames: u64,
}

/// Unwinds copied stacks.
pub trait ThreadUnwinder {
    /// Appends the program counter and then each return address to `chain`. `copy` starts at the stack pointer.
    fn unwind(&mut self, registers: &Registers, copy: &[u8], code: CodeMap, chain: &mut Vec<u64>) -> StackEnd;

    /// The same where the program counter is itself a return address.
    fn unwind_callers(&mut self, registers: &Registers, copy: &[u8], code: CodeMap, chain: &mut Vec<u64>) -> StackEnd;

    /// As `unwind`, with a snapshot for what lies beyond the copy. `chain` is empty at first. None: that leads to
    /// no root, or has a call that does not fit its callee.
    fn join(
        &mut self,
        registers: &Registers,
        copy: &[u8],
        snapshot: Snapshot,
        code: CodeMap,
        chain: &mut Vec<u64>,
    ) -> Option<Join>;

    /// Whether the link that follows this one, in a chain of frame pointers, is its own caller's.
    fn keeps_frame_pointer(&mut self, return_address: u64, arch: Arch, code: CodeMap) -> bool;

    /// Whether the instructions before a program counter make the system call `execve`.
    fn follows_exec(&mut self, pc: u64, code: CodeMap) -> bool;

    /// Whether some call in an unwound chain names a function that cannot have led to the frame inside it.
    fn has_false_caller(&mut self, chain: &[u64], code: CodeMap) -> bool;

    /// What the frame at an address is.
    fn role(&mut self, address: u64, position: Position, code: CodeMap) -> FrameRole;
}

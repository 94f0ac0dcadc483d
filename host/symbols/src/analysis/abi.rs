//! How each instruction set's Linux programs call functions and the kernel.

use super::{
    aarch64, arm,
    instruction::{Instruction, Register},
    thumb, x86_64,
};
use crate::unwind::rule::{Rule, Source};

/// The instruction sets whose code can be followed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum InstructionSet {
    X86_64,
    Aarch64,
    Arm,
    Thumb,
}

/// Where a system call that returns from a signal finds the interrupted registers.
pub(super) struct SignalFrame {
    pub system_call: i64,
    /// From the stack pointer.
    first_offset: i64,
}

pub(super) struct Abi {
    pub word: i64,
    pub stack_pointer: Register,
    pub frame_pointers: &'static [Register],
    pub link_register: Option<Register>,
    /// Those that a callee leaves as they were.
    pub preserved: &'static [Register],
    /// The one that holds the number of a system call.
    pub system_call_register: Register,
    pub exit_thread: i64,
    pub exit_process: i64,
    /// `execve` and `execveat`.
    pub exec: [i64; 2],
    pub signal_frames: &'static [SignalFrame],
    /// As a signal's frame has them. The last stands for the program counter.
    signal_registers: &'static [Register],
}

const X86_64: Abi = Abi {
    word: 8,
    stack_pointer: 7,
    frame_pointers: &[6],
    link_register: None,
    preserved: &[3, 6, 12, 13, 14, 15],
    system_call_register: 0,
    exit_thread: 60,
    exit_process: 231,
    exec: [59, 322],
    signal_frames: &[SignalFrame { system_call: 15, first_offset: 40 }],
    signal_registers: &[8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16],
};

const AARCH64: Abi = Abi {
    word: 8,
    stack_pointer: 31,
    frame_pointers: &[29],
    link_register: Some(30),
    preserved: &[19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29],
    system_call_register: 8,
    exit_thread: 93,
    exit_process: 94,
    exec: [221, 281],
    // From x19 on. The program counter has no number of its own, so it takes that of a scratch register.
    signal_frames: &[SignalFrame { system_call: 139, first_offset: 312 + 19 * 8 }],
    signal_registers: &[19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 16],
};

const ARM: Abi = Abi {
    word: 4,
    stack_pointer: 13,
    frame_pointers: &[11, 7],
    link_register: Some(14),
    preserved: &[4, 5, 6, 7, 8, 9, 10, 11],
    system_call_register: 7,
    exit_thread: 1,
    exit_process: 248,
    exec: [11, 387],
    signal_frames: &[
        SignalFrame { system_call: 119, first_offset: 32 },
        SignalFrame { system_call: 173, first_offset: 160 },
    ],
    signal_registers: &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15],
};

impl InstructionSet {
    pub(super) fn abi(self) -> &'static Abi {
        match self {
            Self::X86_64 => &X86_64,
            Self::Aarch64 => &AARCH64,
            Self::Arm | Self::Thumb => &ARM,
        }
    }

    /// What the address of every instruction is a multiple of.
    pub(super) fn alignment(self) -> u64 {
        match self {
            Self::X86_64 => 1,
            Self::Thumb => 2,
            Self::Aarch64 | Self::Arm => 4,
        }
    }

    pub(super) fn decode(self, bytes: &[u8], address: u64) -> Option<Instruction> {
        match self {
            Self::X86_64 => x86_64::decode(bytes, address),
            Self::Aarch64 => aarch64::decode(bytes, address),
            Self::Arm => arm::decode(bytes, address),
            Self::Thumb => thumb::decode(bytes, address),
        }
    }
}

impl Abi {
    /// The rule of a trampoline that makes this system call.
    pub fn signal_rule(&self, frame: &SignalFrame) -> Option<Rule> {
        let offsets = (frame.first_offset..).step_by(self.word as usize);
        Some(Rule {
            cfa: Source::Register(self.stack_pointer, 0),
            registers: self.signal_registers.iter().copied().zip(offsets.map(Source::Saved)).collect(),
            return_register: *self.signal_registers.last()?,
            is_signal: true,
        })
    }
}

//! How to find a caller's registers, whichever table or analysis says so.

use super::state::Layout;
use tracehost_model::Arch;

/// How to compute a value. CFA is the canonical frame address: the caller's stack pointer.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Source {
    /// Saved at this offset from the CFA.
    Saved(i64),
    /// Saved at this offset from a register's value.
    SavedAt(u8, i64),
    /// A register's value plus an offset.
    Register(u8, i64),
    /// The CFA plus an offset.
    Frame(i64),
    /// The value of a DWARF expression.
    Expression(Box<[u8]>),
    /// Saved at the address that a DWARF expression gives.
    SavedAtExpression(Box<[u8]>),
    Undefined,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Rule {
    pub cfa: Source,
    pub registers: Box<[(u8, Source)]>,
    pub return_register: u8,
    /// A signal handler returns to an instruction, not to just after a call.
    pub is_signal: bool,
}

impl Rule {
    pub fn source_of(&self, register: u8) -> Option<&Source> {
        self.registers.iter().find(|(number, _)| *number == register).map(|(_, source)| source)
    }

    /// Whether the frame pointer leads to the caller's, with the return address beside it.
    pub(super) fn has_frame_record(&self, arch: Arch) -> bool {
        let fp = Layout::of(arch).fp as u8;
        match (&self.cfa, self.source_of(fp), self.source_of(self.return_register)) {
            // A function that realigns its stack has this.
            (Source::Expression(..), Some(Source::Expression(..) | Source::SavedAtExpression(..)), _) => {
                !self.is_signal
            }
            (_, Some(Source::Saved(record)), Some(Source::Saved(return_address))) if arch == Arch::Aarch64 => {
                return_address.wrapping_sub(*record) == 8
            }
            (Source::Register(base, _), ..) => *base == fp,
            _ => false,
        }
    }

    /// Whether it says that the frame has no caller.
    pub fn is_outermost(&self) -> bool {
        self.source_of(self.return_register) == Some(&Source::Undefined)
    }
}

/// What to do at an address.
#[derive(Debug, Clone)]
pub(crate) enum Step {
    Rule(Rule),
    /// Nothing describes the frame.
    FramePointer,
    /// It has moved to a stack of its own, and its frame pointer leads back to the caller's.
    SwitchedStack,
    /// Nothing describes it, and it is known to keep no frame pointer.
    DeadEnd,
    Outermost,
}

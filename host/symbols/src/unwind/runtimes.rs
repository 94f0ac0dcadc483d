//! The frames of language runtimes, where a name or a size tells more than the instructions do.

use super::rule::{Rule, Source};
use tracehost_model::{Arch, Position, Symbol};

const RBP: u8 = 6;
const RSP: u8 = 7;
const RETURN_COLUMN: u8 = 16;
/// What HotSpot calls its interpreter, and the code through which compiled methods pass exceptions on.
pub(crate) const JAVA_INTERPRETER: &str = "Interpreter";
pub(super) const JAVA_EXCEPTION_BLOB: &str = "ExceptionBlob";

fn rule(cfa: Source, return_register: u8, registers: &[(u8, Source)]) -> Rule {
    Rule { cfa, registers: registers.into(), return_register, is_signal: false }
}

/// The stack pointer, the frame pointer and the return address, where HotSpot's frames are known.
fn java_registers(arch: Arch) -> Option<[u8; 3]> {
    match arch {
        Arch::X86_64 => Some([RSP, RBP, RETURN_COLUMN]),
        Arch::Aarch64 => Some([31, 29, 30]),
        Arch::X86 | Arch::Arm => None,
    }
}

/// It is entered and left by jumps. For its call, it pushes the exception's address as if that were a return address.
pub(super) fn java_exception_blob(position: Position, arch: Arch) -> Option<Rule> {
    if position != Position::AfterCall {
        return None;
    }
    let [sp, fp, return_register] = java_registers(arch)?;
    let saved = [(return_register, Source::Saved(-8)), (fp, Source::Saved(-16))];
    Some(rule(Source::Register(sp, 16), return_register, &saved))
}

/// HotSpot's interpreter keeps frame pointers. It may grow its caller's frame, so it saves that one's stack pointer
/// just below the frame record.
pub(super) fn java_interpreter(arch: Arch) -> Option<Rule> {
    let [sp, fp, return_register] = java_registers(arch)?;
    let saved = [(return_register, Source::Saved(-8)), (fp, Source::Saved(-16)), (sp, Source::Saved(-24))];
    Some(rule(Source::Register(fp, 16), return_register, &saved))
}

/// CPython gives each function a copy of one trampoline. On x86-64, the form of 11 bytes (15 with `endbr64`) only
/// aligns the stack around its call. The other forms keep a frame pointer.
pub(super) fn python_trampoline(symbol: &Symbol, pc: u64, position: Position, arch: Arch) -> Option<Rule> {
    const ALIGNING_FORM: u64 = 11;
    let padding = symbol.size.checked_sub(ALIGNING_FORM).filter(|padding| matches!(padding, 0 | 4))?;
    if arch != Arch::X86_64 || !symbol.name.starts_with("py::") {
        return None;
    }
    let is_in_body = position == Position::AfterCall || (padding + 1..symbol.size - 1).contains(&(pc - symbol.start));
    let size = if is_in_body { 16 } else { 8 };
    Some(rule(Source::Register(RSP, size), RETURN_COLUMN, &[(RETURN_COLUMN, Source::Saved(-8))]))
}

/// A Go frame of this size. On x86-64 it starts with the saved frame pointer. On Arm it ends with the return address,
/// and AArch64 keeps the frame pointer below that.
pub(super) fn go_frame(size: u32, arch: Arch) -> Rule {
    let size = i64::from(size);
    match (arch, size) {
        (Arch::X86_64, 0) => rule(Source::Register(RSP, 8), RETURN_COLUMN, &[(RETURN_COLUMN, Source::Saved(-8))]),
        (Arch::X86_64, _) => {
            let saved = [(RETURN_COLUMN, Source::Saved(-8)), (RBP, Source::Saved(-16))];
            rule(Source::Register(RSP, size + 8), RETURN_COLUMN, &saved)
        }
        (Arch::X86, _) => rule(Source::Register(4, size + 4), 8, &[(8, Source::Saved(-4))]),
        (Arch::Aarch64, 0) => rule(Source::Register(31, 0), 30, &[]),
        (Arch::Aarch64, _) => {
            rule(Source::Register(31, size), 30, &[(30, Source::Saved(-size)), (29, Source::Saved(-size - 8))])
        }
        (Arch::Arm, 0) => rule(Source::Register(13, 0), 14, &[]),
        (Arch::Arm, _) => rule(Source::Register(13, size), 14, &[(14, Source::Saved(-size))]),
    }
}

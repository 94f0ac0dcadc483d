//! x86-64 instructions.

use super::instruction::{Flow, Instruction, Register};
use yaxpeax_arch::LengthedInstruction;
use yaxpeax_x86::long_mode::{self, InstDecoder, Opcode, Operand, RegSpec, register_class};

const RBP: Register = 6;
const RSP: Register = 7;
/// The column of the return address.
const RIP: Register = 16;
/// By the number that instructions give a register.
const DWARF_NUMBERS: [Register; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];

/// An operand, as far as a frame depends on it.
#[derive(Clone, Copy)]
enum Place {
    Register(Register),
    /// The low part of a register.
    Part(Register),
    Memory(Register, i64),
    /// Memory at a fixed address.
    Global,
    Immediate(i64),
    Other,
}

fn register(spec: RegSpec) -> Place {
    let number = DWARF_NUMBERS[usize::from(spec.num() & 15)];
    match spec.class() {
        register_class::Q => Place::Register(number),
        register_class::D | register_class::W | register_class::RB => Place::Part(number),
        // The others are AH to BH.
        register_class::B if spec.num() < 4 => Place::Part(number),
        _ => Place::Other,
    }
}

fn memory(base: RegSpec, offset: i32) -> Place {
    match register(base) {
        Place::Register(base) => Place::Memory(base, offset.into()),
        _ if base == RegSpec::rip() => Place::Global,
        _ => Place::Other,
    }
}

fn place(decoded: &long_mode::Instruction, index: u8) -> Place {
    if index >= decoded.operand_count() {
        return Place::Other;
    }
    match decoded.operand(index) {
        Operand::Register { reg } => register(reg),
        Operand::MemDeref { base } => memory(base, 0),
        Operand::Disp { base, disp } => memory(base, disp),
        Operand::ImmediateI8 { imm } => Place::Immediate(imm.into()),
        Operand::ImmediateU8 { imm } => Place::Immediate(imm.into()),
        Operand::ImmediateI32 { imm } => Place::Immediate(imm.into()),
        Operand::ImmediateU32 { imm } => Place::Immediate(imm.into()),
        Operand::ImmediateI64 { imm } => Place::Immediate(imm),
        _ => Place::Other,
    }
}

fn pop(out: &mut Instruction, to: Register) {
    out.load(to, RSP, 0);
    if to != RSP {
        out.add(RSP, RSP, 8);
    }
}

fn push(out: &mut Instruction, value: Place) {
    let from = match value {
        Place::Register(from) => from,
        _ => {
            out.clobber(RIP);
            RIP
        }
    };
    out.store(from, RSP, -8);
    out.add(RSP, RSP, -8);
}

fn add_effects(out: &mut Instruction, opcode: Opcode, first: Place, second: Place) {
    use Place::{Immediate, Memory, Part, Register};
    match (opcode, first, second) {
        (Opcode::PUSH | Opcode::PUSHF, value, _) => push(out, value),
        (Opcode::POP, Register(to), _) => pop(out, to),
        (Opcode::POP | Opcode::POPF, ..) => out.add(RSP, RSP, 8),
        (Opcode::LEAVE, ..) => {
            out.add(RSP, RBP, 0);
            pop(out, RBP);
        }
        (Opcode::ENTER, ..) => out.clobber(RSP),
        (Opcode::MOV, Register(to), Register(from)) => out.add(to, from, 0),
        // This carries the number of a system call.
        (Opcode::MOV, Part(to @ 0), Part(from)) => out.add(to, from, 0),
        (Opcode::MOV, Register(to) | Part(to), Immediate(value)) => out.constant(to, value),
        (Opcode::MOV, Register(to), Memory(base, offset)) => out.load(to, base, offset),
        (Opcode::MOV, Memory(base, offset), Register(from)) => out.store(from, base, offset),
        (Opcode::LEA, Register(to), Memory(from, offset)) => out.add(to, from, offset),
        (Opcode::ADD, Register(to), Immediate(offset)) => out.add(to, to, offset),
        (Opcode::SUB, Register(to), Immediate(offset)) => out.add(to, to, offset.wrapping_neg()),
        (Opcode::CMP | Opcode::TEST | Opcode::BT | Opcode::MUL | Opcode::DIV | Opcode::IDIV, ..) => {}
        (Opcode::XCHG, Register(one), Register(other)) => {
            out.clobber(one);
            out.clobber(other);
        }
        (_, Register(to) | Part(to), _) => out.clobber(to),
        _ => {}
    }
}

pub(super) fn decode(bytes: &[u8], address: u64) -> Option<Instruction> {
    let decoded = InstDecoder::default().decode_slice(bytes).ok()?;
    let mut out = Instruction::of_size(decoded.len().to_const());
    let next = address.wrapping_add(out.size);
    let opcode = decoded.opcode();
    let first = place(&decoded, 0);
    let is_loop = matches!(opcode, Opcode::LOOP | Opcode::LOOPZ | Opcode::LOOPNZ | Opcode::JRCXZ);
    match (opcode, first) {
        (_, Place::Immediate(distance)) if opcode.is_jcc() || is_loop => {
            out.branch = Some(next.wrapping_add_signed(distance));
        }
        (Opcode::JMP, Place::Immediate(distance)) => out.flow = Flow::Jump(next.wrapping_add_signed(distance)),
        (Opcode::JMP, Place::Global) => out.flow = Flow::TailCall,
        (Opcode::JMP, _) => out.flow = Flow::IndirectJump,
        (Opcode::CALL, Place::Immediate(distance)) => {
            out.flow = Flow::Call;
            out.callee = Some(next.wrapping_add_signed(distance));
        }
        (Opcode::CALL, _) => out.flow = Flow::Call,
        (Opcode::SYSCALL, _) => out.flow = Flow::SystemCall,
        (Opcode::NOP, _) => out.flow = Flow::Padding,
        (Opcode::HLT | Opcode::INT | Opcode::UD0 | Opcode::UD1 | Opcode::UD2, _) => out.flow = Flow::Stop,
        (Opcode::RETURN, _) => {
            pop(&mut out, RIP);
            out.flow = Flow::Return(RIP);
        }
        _ => add_effects(&mut out, opcode, first, place(&decoded, 1)),
    }
    Some(out)
}

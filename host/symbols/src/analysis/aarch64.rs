//! AArch64 instructions, by the classes of the architecture manual's encoding index.

use super::instruction::{Bits, Direction, Effect, Flow, Instruction, Register};

/// As a base, and in additions of an immediate. Elsewhere that number is the zero register.
const SP: Register = 31;
const ZERO: Register = 31;
const NOP: u32 = 0xd503_201f;

fn branch(bits: Bits, address: u64, out: &mut Instruction) {
    let target = |lowest, width| address.wrapping_add_signed(4 * bits.signed(lowest, width));
    let is_on_condition = bits.matches(0xff00_0000, 0x5400_0000);
    let is_on_zero = bits.matches(0x7e00_0000, 0x3400_0000);
    if bits.matches(0xfc00_0000, 0x1400_0000) {
        out.flow = Flow::Jump(target(0, 26));
    } else if bits.matches(0xfc00_0000, 0x9400_0000) {
        out.flow = Flow::Call;
        out.callee = Some(target(0, 26));
    } else if is_on_condition || is_on_zero {
        out.branch = Some(target(5, 19));
    } else if bits.matches(0x7e00_0000, 0x3600_0000) {
        out.branch = Some(target(5, 14));
    } else if bits.matches(0xfe1f_0000, 0xd61f_0000) {
        out.flow = match (bits.field(21, 3), bits.register(5, 5)) {
            (0, 16 | 17) => Flow::TailCall,
            (0, _) => Flow::IndirectJump,
            (1, _) => Flow::Call,
            // A return that authenticates its address names no register.
            (2, ZERO) => Flow::Return(30),
            (2, register) => Flow::Return(register),
            _ => Flow::Stop,
        };
    } else if bits.matches(0xffe0_001f, 0xd400_0001) {
        out.flow = Flow::SystemCall;
    } else if bits.matches(0xff00_0000, 0xd400_0000) {
        out.flow = Flow::Stop;
    } else if bits.word == NOP {
        out.flow = Flow::Padding;
    }
}

/// When an access adds its offset to its base.
#[derive(Clone, Copy, PartialEq)]
enum WriteBack {
    Never,
    Before,
    After,
}

fn write_back(mode: i64) -> WriteBack {
    match mode {
        1 => WriteBack::After,
        3 => WriteBack::Before,
        _ => WriteBack::Never,
    }
}

struct Access<'a> {
    /// The general registers, each in a word of its own.
    registers: &'a [Register],
    direction: Direction,
    /// Whether all 64 bits of them are moved.
    is_whole: bool,
    base: Register,
    offset: i64,
    write_back: WriteBack,
}

impl Access<'_> {
    fn add_to(&self, out: &mut Instruction) {
        let first = if self.write_back == WriteBack::After { 0 } else { self.offset };
        for (index, register) in (0..).zip(self.registers).filter(|(_, register)| **register != ZERO) {
            if self.is_whole {
                out.transfer(self.direction, *register, self.base, first + 8 * index);
            } else if self.direction == Direction::Load {
                out.clobber(*register);
            }
        }
        if self.write_back != WriteBack::Never {
            out.add(self.base, self.base, self.offset);
        }
    }
}

fn load_or_store(bits: Bits, out: &mut Instruction) {
    let is_vector = bits.has(26);
    let size = bits.field(30, 2);
    let pair = [bits.register(0, 5), bits.register(10, 5)];
    let mut access = Access {
        registers: if is_vector { &[] } else { &pair[..1] },
        direction: bits.direction(22),
        is_whole: size == 3 && !bits.has(23),
        base: bits.register(5, 5),
        offset: 0,
        write_back: WriteBack::Never,
    };
    if bits.matches(0x3a00_0000, 0x2800_0000) {
        let scale = if is_vector { 4 << size } else { 4 << (size / 2) };
        access.registers = if is_vector { &[] } else { &pair };
        access.is_whole = size == 2;
        access.offset = scale * bits.signed(15, 7);
        access.write_back = write_back(bits.field(23, 2));
    } else if bits.matches(0x3b00_0000, 0x3900_0000) {
        access.offset = bits.field(10, 12) << size;
    } else if bits.matches(0x3b20_0000, 0x3800_0000) {
        access.offset = bits.signed(12, 9);
        access.write_back = write_back(bits.field(10, 2));
    } else {
        access.is_whole = false;
    }
    access.add_to(out);
}

fn with_immediate(bits: Bits, out: &mut Instruction) {
    let to = bits.register(0, 5);
    let shift = 16 * bits.field(21, 2) as u32;
    let is_logical_without_flags = bits.matches(0x1f80_0000, 0x1200_0000) && bits.field(29, 2) != 3;
    if bits.matches(0xbf80_0000, 0x9100_0000) {
        let offset = bits.field(10, 12) << (12 * bits.field(22, 1));
        out.add(to, bits.register(5, 5), -bits.sign(30) * offset);
    } else if is_logical_without_flags {
        out.clobber(to);
    } else if to == ZERO {
        // It is a comparison.
    } else if bits.matches(0x7f80_0000, 0x5280_0000) {
        out.constant(to, bits.field(5, 16) << shift);
    } else if bits.matches(0x7f80_0000, 0x7280_0000) {
        out.effects.push(Effect::Insert { to, bits: bits.field(5, 16) as u16, shift });
    } else {
        out.clobber(to);
    }
}

fn with_registers(bits: Bits, out: &mut Instruction) {
    let to = bits.register(0, 5);
    let right = bits.register(16, 5);
    let is_extended_sum = bits.matches(0xbfe0_0000, 0x8b20_0000);
    let is_move = bits.matches(0xffe0_ffe0, 0xaa00_03e0);
    let is_conditional_comparison = bits.matches(0x1fe0_0000, 0x1a40_0000);
    if is_extended_sum && right != ZERO {
        let factor = -bits.sign(30) << bits.field(10, 3);
        out.effects.push(Effect::AddScaled { to, left: bits.register(5, 5), right, factor });
    } else if to == ZERO || is_conditional_comparison {
        // It only sets the flags.
    } else if is_move && right != ZERO {
        out.add(to, right, 0);
    } else {
        out.clobber(to);
    }
}

pub(super) fn decode(bytes: &[u8], address: u64) -> Option<Instruction> {
    let bits = Bits { word: u32::from_le_bytes(*bytes.first_chunk()?) };
    let mut out = Instruction::of_size(4);
    match bits.field(25, 4) {
        0b0000 => out.flow = Flow::Stop,
        // ADDVL and ADDPL move the stack pointer by a length that depends on the CPU.
        0b0010 if bits.matches(0xffa0_f81f, 0x0420_501f) => out.clobber(SP),
        0b1000 | 0b1001 => with_immediate(bits, &mut out),
        0b1010 | 0b1011 => branch(bits, address, &mut out),
        0b0100 | 0b0110 | 0b1100 | 0b1110 => load_or_store(bits, &mut out),
        0b0101 | 0b1101 => with_registers(bits, &mut out),
        _ => {}
    }
    Some(out)
}

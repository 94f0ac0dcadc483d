//! Thumb instructions (T32).

use super::{
    arm::{self, Access, LR, PC, SP},
    instruction::{Bits, Direction, Effect, Flow, Instruction},
};

/// `nop`, and `mov r8, r8`, which stood for it before Thumb-2.
const NOPS: [u32; 2] = [0xbf00, 0x46c0];
const WIDE_NOP: u32 = 0xf3af_8000;

fn size_of_first(bytes: &[u8]) -> Option<usize> {
    Some(if bytes.get(1)? >> 3 >= 0b11101 { 4 } else { 2 })
}

/// The end of the instructions that an IT makes conditional.
fn end_of_block(bits: Bits, bytes: &[u8], address: u64) -> Option<u64> {
    let mut length = 2;
    for _ in bits.field(0, 4).trailing_zeros()..4 {
        length += size_of_first(bytes.get(length..)?)?;
    }
    Some(address.wrapping_add(length as u64))
}

/// ADD, CMP, MOV, BX and BLX, on any registers.
fn on_high_registers(bits: Bits, out: &mut Instruction) {
    let to = bits.register(7, 1) << 3 | bits.register(0, 3);
    let from = bits.register(3, 4);
    match bits.field(8, 2) {
        0 if to == PC => out.flow = Flow::IndirectJump,
        0 => out.effects.push(Effect::AddScaled { to, left: to, right: from, factor: 1 }),
        1 => {}
        2 if to == PC => out.flow = arm::jump_to(from),
        2 => out.add(to, from, 0),
        _ if bits.has(7) => out.flow = Flow::Call,
        _ => out.flow = arm::jump_to(from),
    }
}

fn push_or_pop(bits: Bits, out: &mut Instruction) {
    let direction = bits.direction(11);
    let extra = if direction == Direction::Load { PC } else { LR };
    let list = bits.word & 0xff | u32::from(bits.has(8)) << extra;
    let step = bits.sign(11) * 4 * i64::from(list.count_ones());
    Access { direction, base: SP, offset: step.min(0), step }.add_to(arm::registers_in(list), out);
}

fn narrow(bits: Bits, bytes: &[u8], address: u64, out: &mut Instruction) {
    let target = |distance: i64| address.wrapping_add_signed(4 + 2 * distance);
    let low = bits.register(0, 3);
    let high = bits.register(8, 3);
    let byte = bits.field(0, 8);
    match bits.word {
        _ if NOPS.contains(&bits.word) => out.flow = Flow::Padding,
        0x1c00..0x2000 => out.add(low, bits.register(3, 3), -bits.sign(9) * bits.field(6, 3)),
        0x2000..0x2800 => out.constant(high, byte),
        0x3000..0x4000 => out.add(high, high, -bits.sign(11) * byte),
        // TST, CMP and CMN.
        0x2800..0x3000 | 0x4200..0x4240 | 0x4280..0x4300 => {}
        0x4400..0x4800 => on_high_registers(bits, out),
        0x4800..0x5000 | 0xa000..0xa800 => out.clobber(high),
        0..0x1c00 | 0x4000..0x4400 | 0x5600..0x6000 | 0x6800..0x7000 | 0x7800..0x8000 | 0x8800..0x9000 => {
            out.clobber(low);
        }
        0x9000..0xa000 => out.transfer(bits.direction(11), high, SP, 4 * byte),
        0xa800..0xb000 => out.add(high, SP, 4 * byte),
        0xb000..0xb100 => out.add(SP, SP, -bits.sign(7) * 4 * bits.field(0, 7)),
        0xb400..0xb600 | 0xbc00..0xbe00 => push_or_pop(bits, out),
        // CBZ and CBNZ.
        _ if bits.matches(0xf500, 0xb100) => out.branch = Some(target(bits.field(9, 1) << 5 | bits.field(3, 5))),
        0xbf00..0xc000 if bits.field(0, 4) != 0 => out.branch = end_of_block(bits, bytes, address),
        0xbe00..0xbf00 | 0xde00..0xdf00 => out.flow = Flow::Stop,
        0xd000..0xde00 => out.branch = Some(target(bits.signed(0, 8))),
        0xdf00..0xe000 => out.flow = Flow::SystemCall,
        0xe000..0xe800 => out.flow = Flow::Jump(target(bits.signed(0, 11))),
        _ => {}
    }
}

fn wide_branch(bits: Bits, address: u64, out: &mut Instruction) {
    let target = |distance: i64| address.wrapping_add_signed(4 + 2 * distance);
    let sign = bits.signed(26, 1);
    let low = bits.field(0, 11);
    if bits.has(14) {
        out.flow = Flow::Call;
    } else if bits.has(12) {
        let unless_sign = |bit| i64::from(bits.has(bit) == bits.has(26));
        let high = sign << 12 | unless_sign(13) << 11 | unless_sign(11) << 10 | bits.field(16, 10);
        out.flow = Flow::Jump(target(high << 11 | low));
    } else if bits.field(23, 3) != 0b111 {
        let high = sign << 8 | bits.field(11, 1) << 7 | bits.field(13, 1) << 6 | bits.field(16, 6);
        out.branch = Some(target(high << 11 | low));
    } else if bits.word == WIDE_NOP {
        out.flow = Flow::Padding;
    } else if bits.matches(0xfff0_f000, 0xf7f0_a000) {
        out.flow = Flow::Stop;
    }
}

/// The manual's ThumbExpandImm.
fn expand(twelve_bits: i64) -> i64 {
    let byte = twelve_bits & 0xff;
    match twelve_bits >> 8 {
        0 => byte,
        1 => byte * 0x0001_0001,
        2 => byte * 0x0100_0100,
        3 => byte * 0x0101_0101,
        _ => (byte as u32 | 0x80).rotate_right((twelve_bits >> 7) as u32).into(),
    }
}

fn with_immediate(bits: Bits, out: &mut Instruction) {
    let to = bits.register(8, 4);
    let from = bits.register(16, 4);
    let twelve_bits = bits.field(26, 1) << 11 | bits.field(12, 3) << 8 | bits.field(0, 8);
    let halfword = bits.field(16, 4) << 12 | twelve_bits;
    match bits.field(21, 5) {
        // It is a comparison.
        _ if to == PC => {}
        0b00010 if from == PC => out.constant(to, expand(twelve_bits)),
        0b01000 => out.add(to, from, expand(twelve_bits)),
        0b01101 => out.add(to, from, -expand(twelve_bits)),
        0b10000 => out.add(to, from, twelve_bits),
        0b10101 => out.add(to, from, -twelve_bits),
        0b10010 => out.constant(to, halfword),
        0b10110 => out.effects.push(Effect::Insert { to, bits: halfword as u16, shift: 16 }),
        _ => out.clobber(to),
    }
}

fn with_registers(bits: Bits, out: &mut Instruction) {
    let to = bits.register(8, 4);
    let left = bits.register(16, 4);
    let right = bits.register(0, 4);
    let is_unshifted = bits.matches(0x70f0, 0);
    match bits.field(21, 4) {
        _ if to == PC => {}
        0b0010 if is_unshifted && left == PC => out.add(to, right, 0),
        0b1000 if is_unshifted => out.effects.push(Effect::AddScaled { to, left, right, factor: 1 }),
        0b1101 if is_unshifted => out.effects.push(Effect::AddScaled { to, left, right, factor: -1 }),
        _ => out.clobber(to),
    }
}

/// LDR and STR of a word.
fn single(bits: Bits, out: &mut Instruction) {
    let register = bits.register(12, 4);
    let base = bits.register(16, 4);
    if bits.has(23) || base == PC {
        Access { direction: bits.direction(20), base, offset: bits.field(0, 12), step: 0 }.add_to([register], out);
    } else if bits.has(11) {
        Access::indexed(bits, bits.sign(9) * bits.field(0, 8), 10, 8).add_to([register], out);
    } else if bits.has(20) && register == PC {
        out.flow = Flow::IndirectJump;
    } else if bits.has(20) {
        out.clobber(register);
    }
}

fn wide(bits: Bits, address: u64, out: &mut Instruction) {
    if bits.matches(0xfe40_0000, 0xe800_0000) {
        arm::multiple(bits, out);
    } else if bits.matches(0xfff0_ffe0, 0xe8d0_f000) {
        // TBB and TBH.
        out.flow = Flow::IndirectJump;
    } else if bits.matches(0xfe40_0000, 0xe840_0000) && (bits.has(24) || bits.has(21)) {
        // LDRD and STRD.
        let access = Access::indexed(bits, bits.sign(23) * 4 * bits.field(0, 8), 24, 21);
        access.add_to([bits.register(12, 4), bits.register(8, 4)], out);
    } else if bits.matches(0xfe00_0000, 0xea00_0000) {
        with_registers(bits, out);
    } else if bits.matches(0xfe00_0000, 0xec00_0000) {
        arm::coprocessor(bits, out);
    } else if bits.matches(0xf800_8000, 0xf000_8000) {
        wide_branch(bits, address, out);
    } else if bits.matches(0xf800_8000, 0xf000_0000) {
        with_immediate(bits, out);
    } else if bits.matches(0xff60_0000, 0xf840_0000) {
        single(bits, out);
    }
}

pub(super) fn decode(bytes: &[u8], address: u64) -> Option<Instruction> {
    let halfword = |at: usize| Some(u32::from(u16::from_le_bytes(*bytes.get(at..)?.first_chunk()?)));
    let mut out = Instruction::of_size(size_of_first(bytes)? as u64);
    if out.size == 2 {
        narrow(Bits { word: halfword(0)? }, bytes, address, &mut out);
    } else {
        wide(Bits { word: halfword(0)? << 16 | halfword(2)? }, address, &mut out);
    }
    Some(out)
}

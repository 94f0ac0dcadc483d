//! 32-bit Arm instructions (A32), and the forms that Thumb shares with them.

use super::instruction::{Bits, Direction, Effect, Flow, Instruction, Register};

const IP: Register = 12;
pub(super) const SP: Register = 13;
pub(super) const LR: Register = 14;
pub(super) const PC: Register = 15;
const ALWAYS: i64 = 0xe;
/// `nop`, and `mov r0, r0`, which stood for it before ARMv6K.
const NOPS: [u32; 2] = [0xe320_f000, 0xe1a0_0000];

/// The operations of data-processing instructions.
mod operation {
    pub const SUB: i64 = 2;
    pub const ADD: i64 = 4;
    pub const TST: i64 = 8;
    pub const CMN: i64 = 11;
    pub const MOV: i64 = 13;
}

/// A load or a store of consecutive words.
pub(super) struct Access {
    pub direction: Direction,
    pub base: Register,
    /// Where the first word lies.
    pub offset: i64,
    /// What is added to the base afterwards.
    pub step: i64,
}

impl Access {
    /// With the offset added before the access or after it, as the bits at these positions say.
    pub fn indexed(bits: Bits, offset: i64, before_bit: u32, write_back_bit: u32) -> Self {
        let is_before = bits.has(before_bit);
        Self {
            direction: bits.direction(20),
            base: bits.register(16, 4),
            offset: if is_before { offset } else { 0 },
            step: if !is_before || bits.has(write_back_bit) { offset } else { 0 },
        }
    }

    pub fn add_to(&self, registers: impl IntoIterator<Item = Register>, out: &mut Instruction) {
        let mut words: Vec<(Register, i64)> = registers.into_iter().zip((self.offset..).step_by(4)).collect();
        // The base must serve all the others before it is loaded itself.
        words.sort_by_key(|(register, _)| *register == self.base);
        for (register, offset) in words {
            out.transfer(self.direction, register, self.base, offset);
            if register == PC && self.direction == Direction::Load {
                out.flow = match self.base {
                    SP | 11 | 7 => Flow::Return(PC),
                    IP | PC => Flow::TailCall,
                    _ => Flow::IndirectJump,
                };
            }
        }
        if self.step != 0 {
            out.add(self.base, self.base, self.step);
        }
    }
}

pub(super) fn registers_in(list: u32) -> impl Iterator<Item = Register> {
    (0..=PC).filter(move |register| list >> register & 1 != 0)
}

/// LDM and STM, which are PUSH and POP too.
pub(super) fn multiple(bits: Bits, out: &mut Instruction) {
    let list = bits.word & 0xffff;
    let size = 4 * i64::from(list.count_ones());
    let offset = match (bits.has(23), bits.has(24)) {
        (true, false) => 0,
        (true, true) => 4,
        (false, false) => 4 - size,
        (false, true) => -size,
    };
    let step = if bits.has(21) { bits.sign(23) * size } else { 0 };
    Access { direction: bits.direction(20), base: bits.register(16, 4), offset, step }.add_to(registers_in(list), out);
}

/// VPUSH, VPOP and the like. Floating-point registers are only stepped over.
pub(super) fn coprocessor(bits: Bits, out: &mut Instruction) {
    if bits.matches(0x0e20_0000, 0x0c20_0000) {
        let base = bits.register(16, 4);
        out.add(base, base, bits.sign(23) * 4 * bits.field(0, 8));
    }
}

/// BX, or a move to the program counter.
pub(super) fn jump_to(register: Register) -> Flow {
    match register {
        LR => Flow::Return(LR),
        // A stub that the linker made leads to Arm code this way.
        PC => Flow::TailCall,
        _ => Flow::IndirectJump,
    }
}

fn data_processing(bits: Bits, out: &mut Instruction) {
    let to = bits.register(12, 4);
    let left = bits.register(16, 4);
    let right = bits.register(0, 4);
    let immediate = i64::from((bits.word & 0xff).rotate_right(2 * bits.field(8, 4) as u32));
    let is_immediate = bits.has(25);
    let is_unshifted = !is_immediate && bits.field(4, 8) == 0;
    let sign = if bits.field(21, 4) == operation::SUB { -1 } else { 1 };
    match bits.field(21, 4) {
        operation::TST..=operation::CMN => {}
        operation::MOV if to == PC && is_unshifted => out.flow = jump_to(right),
        _ if to == PC => out.flow = Flow::IndirectJump,
        operation::MOV if is_immediate => out.constant(to, immediate),
        operation::MOV if is_unshifted => out.add(to, right, 0),
        operation::ADD | operation::SUB if is_immediate => out.add(to, left, sign * immediate),
        operation::ADD | operation::SUB if is_unshifted => {
            out.effects.push(Effect::AddScaled { to, left, right, factor: sign });
        }
        _ => out.clobber(to),
    }
}

/// The instructions whose bits 27 and 26 are clear.
fn arithmetic(bits: Bits, out: &mut Instruction) {
    let to = bits.register(12, 4);
    let halfword = bits.field(16, 4) << 12 | bits.field(0, 12);
    if NOPS.contains(&bits.word) {
        out.flow = Flow::Padding;
    } else if bits.matches(0x0fff_fff0, 0x012f_ff10) {
        out.flow = jump_to(bits.register(0, 4));
    } else if bits.matches(0x0fff_fff0, 0x012f_ff30) {
        out.flow = Flow::Call;
    } else if bits.matches(0x0ff0_0000, 0x0300_0000) {
        out.constant(to, halfword);
    } else if bits.matches(0x0ff0_0000, 0x0340_0000) {
        out.effects.push(Effect::Insert { to, bits: halfword as u16, shift: 16 });
    } else if bits.matches(0x0e50_00d0, 0x0040_00d0) {
        // LDRD and STRD.
        let offset = bits.sign(23) * (bits.field(8, 4) << 4 | bits.field(0, 4));
        let direction = if bits.has(5) { Direction::Store } else { Direction::Load };
        Access { direction, ..Access::indexed(bits, offset, 24, 21) }.add_to([to, to | 1], out);
    } else if !bits.matches(0x0200_0090, 0x0000_0090) {
        // What is left out here multiplies, or moves less than a word.
        data_processing(bits, out);
    }
}

/// The end of the run of instructions that share the first one's condition.
fn end_of_conditional(bytes: &[u8], address: u64) -> u64 {
    let words = bytes.as_chunks::<4>().0;
    let conditions = words.iter().map(|word| word[3] >> 4);
    let count = conditions.take_while(|condition| *condition == words[0][3] >> 4).count();
    address.wrapping_add(4 * count as u64)
}

pub(super) fn decode(bytes: &[u8], address: u64) -> Option<Instruction> {
    let bits = Bits { word: u32::from_le_bytes(*bytes.first_chunk()?) };
    let mut out = Instruction::of_size(4);
    let register = bits.register(12, 4);
    if bits.field(28, 4) > ALWAYS {
        let is_call_of_thumb = bits.field(25, 3) == 0b101;
        out.flow = if is_call_of_thumb { Flow::Call } else { Flow::Next };
        return Some(out);
    }
    match bits.field(25, 3) {
        0b000 | 0b001 => arithmetic(bits, &mut out),
        0b010 if !bits.has(22) => {
            Access::indexed(bits, bits.sign(23) * bits.field(0, 12), 24, 21).add_to([register], &mut out);
        }
        0b011 if bits.matches(0x01f0_00f0, 0x01f0_00f0) => out.flow = Flow::Stop,
        0b011 if bits.has(4) => {}
        0b010 | 0b011 if bits.has(20) && register == PC => out.flow = Flow::IndirectJump,
        0b010 | 0b011 if bits.has(20) => out.clobber(register),
        0b100 => multiple(bits, &mut out),
        0b101 if bits.has(24) => out.flow = Flow::Call,
        0b101 => out.flow = Flow::Jump(address.wrapping_add_signed(8 + 4 * bits.signed(0, 24))),
        0b110 => coprocessor(bits, &mut out),
        0b111 if bits.has(24) => out.flow = Flow::SystemCall,
        _ => {}
    }
    if bits.field(28, 4) != ALWAYS {
        // A branch leaves the run, so what follows it runs only if the condition fails.
        let is_straight = out.flow == Flow::Next;
        out.branch = Some(if is_straight { end_of_conditional(bytes, address) } else { address.wrapping_add(4) });
    }
    Some(out)
}

/// Whether code is Arm and not Thumb. Most Arm instructions have the condition "always", and few pairs of Thumb
/// instructions look so.
pub(super) fn looks_like_arm(aligned_bytes: &[u8]) -> bool {
    // Floating-point and vector instructions look alike in both.
    let telling: Vec<u8> =
        aligned_bytes.as_chunks::<4>().0.iter().map(|word| word[3]).filter(|top| *top < 0xec).collect();
    let always = telling.iter().filter(|top| i64::from(**top >> 4) == ALWAYS).count();
    3 * always > telling.len()
}

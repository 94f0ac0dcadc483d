//! Where each instruction of a function may lead, on x86-64 and AArch64.

use std::ops::Range;
use yaxpeax_arch::LengthedInstruction;
use yaxpeax_x86::long_mode::{self, InstDecoder, Opcode, Operand, RegSpec};

/// So few instructions before a `switch` jumps, it adds its table's entry to a base.
const TABLE_DISTANCE: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Machine {
    X86_64,
    Aarch64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Flow {
    Next,
    Padding,
    /// To the next, having added something to this register.
    Sum(u8),
    /// With its callee, if it names one.
    Call(Option<u64>),
    Return,
    Jump(u64),
    Branch(u64),
    /// To the address that the loader has put at this one.
    ThroughSlot(u64),
    /// To a case of a `switch`.
    Switch,
    /// To an address that it computes, in this register if it is in one.
    Indirect(Option<u8>),
    Trap,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Step {
    pub address: u64,
    pub flow: Flow,
    /// False for an instruction on which the kernel puts no uprobe.
    pub takes_probe: bool,
}

fn x86_jump(decoded: &long_mode::Instruction, next: u64) -> Flow {
    match decoded.operand(0) {
        Operand::ImmediateI8 { imm } => Flow::Jump(next.wrapping_add_signed(imm.into())),
        Operand::ImmediateI32 { imm } => Flow::Jump(next.wrapping_add_signed(imm.into())),
        Operand::Disp { base, disp } if base == RegSpec::rip() => {
            Flow::ThroughSlot(next.wrapping_add_signed(disp.into()))
        }
        Operand::Register { reg } => Flow::Indirect(Some(reg.num())),
        Operand::MemIndexScaleDisp { .. } => Flow::Switch,
        _ => Flow::Indirect(None),
    }
}

/// The step, and its size.
fn x86(bytes: &[u8], address: u64) -> Option<(Step, u64)> {
    const NOTRACK: u8 = 0x3e;
    let decoded = InstDecoder::default().decode_slice(bytes).ok()?;
    let size = decoded.len().to_const();
    let next = address.wrapping_add(size);
    let target = || match x86_jump(&decoded, next) {
        Flow::Jump(target) => Some(target),
        _ => None,
    };
    let flow = match decoded.opcode() {
        Opcode::RETURN => Flow::Return,
        Opcode::JMP if bytes[0] == NOTRACK => Flow::Switch,
        Opcode::JMP => x86_jump(&decoded, next),
        Opcode::CALL => Flow::Call(target()),
        Opcode::LOOP | Opcode::LOOPZ | Opcode::LOOPNZ | Opcode::JRCXZ => Flow::Branch(target()?),
        opcode if opcode.is_jcc() => Flow::Branch(target()?),
        Opcode::NOP => Flow::Padding,
        Opcode::HLT | Opcode::INT | Opcode::UD0 | Opcode::UD1 | Opcode::UD2 => Flow::Trap,
        Opcode::ADD => match (decoded.operand(0), decoded.operand(1)) {
            (Operand::Register { reg }, Operand::Register { .. }) => Flow::Sum(reg.num()),
            _ => Flow::Next,
        },
        _ => Flow::Next,
    };
    // `lock`, and the segments ES, CS, SS and DS.
    let has_bad_prefix = decoded.prefixes.lock() || matches!(bytes[0], 0x26 | 0x2e | 0x36 | NOTRACK);
    Some((Step { address, flow, takes_probe: !has_bad_prefix && flow != Flow::Trap }, size))
}

fn aarch64(word: u32, address: u64) -> Step {
    const NOP: u32 = 0xd503_201f;
    let target = |shift: u32, bits: u32| {
        let distance = (word << (32 - shift - bits)).cast_signed() >> (32 - bits);
        address.wrapping_add_signed(4 * i64::from(distance))
    };
    let is = |mask: u32, pattern: u32| word & mask == pattern;
    let flow = match word >> 24 {
        0x14..=0x17 => Flow::Jump(target(0, 26)),
        0x94..=0x97 => Flow::Call(Some(target(0, 26))),
        // b.cond, cbz and cbnz.
        0x54 | 0x34 | 0x35 | 0xb4 | 0xb5 => Flow::Branch(target(5, 19)),
        // tbz and tbnz.
        0x36 | 0x37 | 0xb6 | 0xb7 => Flow::Branch(target(5, 14)),
        // br, blr and ret, with or without pointer authentication.
        0xd6 | 0xd7 => match word >> 16 & 0xff {
            0x1f => Flow::Indirect(Some((word >> 5) as u8 & 31)),
            0x3f => Flow::Call(None),
            0x5f => Flow::Return,
            _ => Flow::Trap,
        },
        0x8b => Flow::Sum(word as u8 & 31),
        0xd5 if word == NOP => Flow::Padding,
        // udf and brk.
        0x00 | 0xd4 if is(0xffff_0000, 0) || is(0xffe0_0000, 0xd420_0000) => Flow::Trap,
        _ => Flow::Next,
    };
    let is_authenticated = is(0xfe00_0800, 0xd600_0800);
    let is_exclusive = is(0x3f80_0000, 0x0800_0000);
    let raises_exception = is(0xff00_0000, 0xd400_0000);
    Step { address, flow, takes_probe: !(is_authenticated || is_exclusive || raises_exception) }
}

impl Machine {
    fn decode(self, bytes: &[u8], address: u64) -> Option<(Step, u64)> {
        match self {
            Self::X86_64 => x86(bytes, address),
            Self::Aarch64 => Some((aarch64(u32::from_le_bytes(*bytes.first_chunk()?), address), 4)),
        }
    }

    /// Every instruction of a function. None if its bytes may hold data, or instructions that overlap: a breakpoint
    /// there could crash the program.
    pub fn sweep(self, bytes: &[u8], code: Range<u64>) -> Option<Vec<Step>> {
        let mut steps: Vec<Step> = Vec::new();
        let mut address = code.start;
        while address < code.end {
            let (mut step, size) = self.decode(bytes.get((address - code.start) as usize..)?, address)?;
            if let Flow::Indirect(Some(register)) = step.flow
                && steps.iter().rev().take(TABLE_DISTANCE).any(|earlier| earlier.flow == Flow::Sum(register))
            {
                step.flow = Flow::Switch;
            }
            steps.push(step);
            address = address.checked_add(size)?;
        }
        let starts_at = |address: u64| steps.binary_search_by_key(&address, |step| step.address).is_ok();
        let lands_well = |step: &Step| match step.flow {
            // glibc jumps past a `lock` where a program has one thread.
            Flow::Jump(target) | Flow::Branch(target) if code.contains(&target) => {
                starts_at(target) || (starts_at(target - 1) && bytes[(target - 1 - code.start) as usize] == 0xf0)
            }
            _ => true,
        };
        steps.iter().all(lands_well).then_some(steps)
    }

    /// The slot that an entry of a procedure linkage table jumps through.
    pub fn slot_of_stub(self, bytes: &[u8], address: u64) -> Option<u64> {
        const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];
        const BTI_C: [u8; 4] = 0xd503_245f_u32.to_le_bytes();
        let rest = bytes.strip_prefix(&ENDBR64).or(bytes.strip_prefix(&BTI_C)).unwrap_or(bytes);
        let address = address.wrapping_add((bytes.len() - rest.len()) as u64);
        if self == Self::X86_64 {
            let (Step { flow: Flow::ThroughSlot(slot), .. }, _) = x86(rest, address)? else { return None };
            return Some(slot);
        }
        // adrp x16, PAGE; ldr x17, [x16, OFFSET]
        let page = u32::from_le_bytes(*rest.first_chunk()?);
        let load = u32::from_le_bytes(*rest.get(4..)?.first_chunk()?);
        if page & 0x9f00_001f != 0x9000_0010 || load & 0xffc0_03ff != 0xf940_0211 {
            return None;
        }
        let pages = (page << 8).cast_signed() >> 13 << 2 | (page >> 29 & 3).cast_signed();
        Some(
            (address & !0xfff)
                .wrapping_add_signed(i64::from(pages) << 12)
                .wrapping_add(8 * u64::from(load >> 10 & 0xfff)),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flows(machine: Machine, code: &str) -> Option<Vec<Flow>> {
        let bytes = hex::decode(code.replace(' ', "")).unwrap();
        let steps = machine.sweep(&bytes, 0x1000..0x1000 + bytes.len() as u64)?;
        Some(steps.iter().map(|step| step.flow).collect())
    }

    #[test]
    fn a_switch_is_told_from_a_tail_call() {
        // add rax, rdx; jmp rax
        assert_eq!(flows(Machine::X86_64, "4801d0 ffe0").unwrap(), [Flow::Sum(0), Flow::Switch]);
        // mov rax, [rdi]; jmp rax
        assert_eq!(flows(Machine::X86_64, "488b07 ffe0").unwrap(), [Flow::Next, Flow::Indirect(Some(0))]);
        // add x0, x1, w0, sxtb 2; br x0
        assert_eq!(flows(Machine::Aarch64, "2088208b 00001fd6").unwrap(), [Flow::Sum(0), Flow::Switch]);
        // cbz x0, +8; br x16; ret
        let expected = [Flow::Branch(0x1008), Flow::Indirect(Some(16)), Flow::Return];
        assert_eq!(flows(Machine::Aarch64, "400000b4 00021fd6 c0035fd6").unwrap(), expected);
    }

    #[test]
    fn code_that_jumps_into_an_instruction_or_ends_within_one_is_not_read() {
        // The `ret` is a part of the constant of a `mov`.
        assert_eq!(flows(Machine::X86_64, "eb01 b8c3000000 c3"), None);
        assert_eq!(flows(Machine::X86_64, "c3 b8c3"), None);
        // je +1; lock inc [rdi]; ret
        assert!(flows(Machine::X86_64, "7401 f0ff07 c3").is_some());
    }

    #[test]
    fn a_stub_leads_to_its_slot() {
        let slot = |machine: Machine, code: &str| machine.slot_of_stub(&hex::decode(code).unwrap(), 0x1030);
        assert_eq!(slot(Machine::X86_64, "f30f1efaf2ff25c52f0000"), Some(0x4000));
        assert_eq!(slot(Machine::Aarch64, "f00000f0110640f9"), Some(0x20008));
    }
}

//! One sample record.

use super::{
    Parsed,
    attr::{Attr, field::*},
};
use crate::bytes::Bytes;
use tracehost_model::{Arch, NO_CPU, Registers};

pub(super) struct RawSample<'a> {
    pub ip: u64,
    pub pid: i32,
    pub tid: i32,
    pub time: u64,
    pub cpu: u32,
    pub period: u64,
    /// 64-bit addresses and context markers, innermost first.
    pub chain: &'a [u8],
    /// Entries of from, to and flags, if the CPU's branch records hold the call stack.
    pub calls: &'a [u8],
    /// The ABI (1 for a 32-bit task, 2 for a 64-bit one) and the registers.
    pub registers: Option<(u64, Bytes<'a>)>,
    pub stack: &'a [u8],
}

impl<'a> RawSample<'a> {
    #[inline]
    pub fn parse(attr: &Attr, mut body: Bytes<'a>) -> Parsed<Self> {
        let word = |body: &mut Bytes, field, absent| if attr.has(field) { body.u64() } else { Some(absent) };
        word(&mut body, IDENTIFIER, 0)?;
        let ip = word(&mut body, IP, 0)?;
        let (pid, tid) = if attr.has(TID) { (body.i32()?, body.i32()?) } else { (-1, -1) };
        let time = word(&mut body, TIME, 0)?;
        body.take(8 * u64::from((attr.sample_type & (ADDR | ID | STREAM_ID)).count_ones()))?;
        let cpu = if attr.has(CPU) { (body.u32()?, body.u32()?).0 } else { NO_CPU };
        let period = word(&mut body, PERIOD, attr.period)?;
        let mut sample = Self { ip, pid, tid, time, cpu, period, chain: &[], calls: &[], registers: None, stack: &[] };
        if attr.has(READ) {
            // Bits: 1 and 2 are times, 4 an id and 16 a lost count for each value, 8 a whole group of values.
            let values = if attr.read_format & 8 != 0 { body.u64()? } else { 1 };
            let each = 1 + u64::from((attr.read_format & 0b10100).count_ones());
            body.take(values.checked_mul(8 * each)?.checked_add(8 * u64::from((attr.read_format & 3).count_ones()))?)?;
        }
        if attr.has(CALLCHAIN) {
            let count = body.u64()?;
            sample.chain = body.take(count.checked_mul(8)?)?;
        }
        // What follows only deepens the stack, so a sample that is wrong from here on still counts.
        if attr.has(BRANCH_STACK | REGS_USER) {
            sample.parse_user_state(attr, body);
        }
        Some(sample)
    }

    fn parse_user_state(&mut self, attr: &Attr, mut body: Bytes<'a>) -> Parsed {
        if attr.has(RAW) {
            let size = body.u32()?;
            body.take(size.into())?;
        }
        if attr.has(BRANCH_STACK) {
            let (call_stack, hardware_index, counters) = (1 << 11, 1 << 17, 1 << 19);
            let count = body.u64()?;
            body.take(if attr.branch_type & hardware_index != 0 { 8 } else { 0 })?;
            let entries = body.take(count.checked_mul(24)?)?;
            body.take(if attr.branch_type & counters != 0 { count * 8 } else { 0 })?;
            self.calls = if attr.branch_type & call_stack != 0 { entries } else { &[] };
        }
        if attr.has(REGS_USER) {
            let abi = body.u64()?;
            if abi != 0 {
                self.registers = Some((abi, body.part(8 * u64::from(attr.user_registers.count_ones()))?));
            }
        }
        if attr.has(STACK_USER) {
            let size = body.u64()?;
            let copy = body.take(size)?;
            self.stack = &copy[..body.u64()?.min(size) as usize];
        }
        Some(())
    }
}

/// Whether the machine is an Arm one, by its name or else by which registers were asked for. None: neither kind.
pub(super) fn is_arm(arch: Option<&str>, mask: u64) -> Option<bool> {
    match arch {
        Some(arch) if arch.starts_with("arm") || arch.starts_with("aarch64") => Some(true),
        Some(arch) => (arch.starts_with("x86") || arch.ends_with("86") || arch == "amd64").then_some(false),
        // x86 cannot sample its segment registers 12 to 15, where Arm has its stack pointer.
        None => Some(mask & 1 << 13 != 0),
    }
}

/// Renumbers perf's registers as DWARF does.
pub(super) fn registers(is_arm: bool, mask: u64, abi: u64, mut bytes: Bytes) -> Registers {
    let mut perf = [0; 64];
    for bit in (0..64).filter(|bit| mask >> bit & 1 != 0) {
        perf[bit] = bytes.u64().unwrap_or(0);
    }
    let (arch, pc, order): (_, _, &[usize]) = match (is_arm, abi) {
        (false, 2) => (Arch::X86_64, perf[8], &[0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23]),
        (false, _) => (Arch::X86, perf[8], &[0, 2, 3, 1, 7, 6, 4, 5]),
        (true, 2) => (Arch::Aarch64, perf[32], &[]),
        (true, _) => (Arch::Arm, if mask >> 32 & 1 != 0 { perf[32] } else { perf[15] }, &[]),
    };
    let values =
        std::array::from_fn(|number| if is_arm { perf[number] } else { order.get(number).map_or(0, |at| perf[*at]) });
    Registers { arch, pc, values }
}

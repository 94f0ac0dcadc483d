//! One sample record.

use super::{
    Parsed,
    attr::{Attr, field::*, read},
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
    /// Whether the stack went on beyond the copy.
    pub stack_is_partial: bool,
    /// The values of its group's counters.
    pub counters: &'a [u8],
    /// A tracepoint's record.
    pub raw: &'a [u8],
}

/// Bits of `branch_sample_type`.
mod branch {
    pub const CALL_STACK: u64 = 1 << 11;
    pub const HARDWARE_INDEX: u64 = 1 << 17;
    pub const COUNTERS: u64 = 1 << 19;
}

pub(super) const BRANCH_ENTRY_SIZE: usize = 24;
const ABI_64: u64 = 2;

fn counter_words(attr: &Attr) -> u64 {
    1 + u64::from((attr.read_format & (read::ID | read::LOST)).count_ones())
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
        let mut sample = Self {
            ip,
            pid,
            tid,
            time,
            cpu,
            period,
            chain: &[],
            calls: &[],
            registers: None,
            stack: &[],
            stack_is_partial: false,
            counters: &[],
            raw: &[],
        };
        if attr.has(READ) {
            let times = u64::from((attr.read_format & read::TIMES).count_ones());
            sample.counters = if attr.read_format & read::GROUP == 0 {
                body.take(8 * (counter_words(attr) + times))?
            } else {
                let members = body.u64()?;
                body.take(8 * times)?;
                body.take(members.checked_mul(8 * counter_words(attr))?)?
            };
        }
        if attr.has(CALLCHAIN) {
            let count = body.u64()?;
            sample.chain = body.take(count.checked_mul(8)?)?;
        }
        // What follows only deepens the stack, so a sample that is wrong from here on still counts.
        if attr.has(RAW | BRANCH_STACK | REGS_USER) {
            sample.parse_user_state(attr, body);
        }
        Some(sample)
    }

    /// Each counter's id and value. Nothing if the values have no ids.
    pub fn counters(&self, attr: &Attr, big_endian: bool) -> impl Iterator<Item = (u64, u64)> {
        let (size, id_at) = if attr.read_format & read::GROUP == 0 {
            (self.counters.len().max(1), 8 + 8 * (attr.read_format & read::TIMES).count_ones() as usize)
        } else {
            (8 * counter_words(attr) as usize, 8)
        };
        let values = if attr.read_format & read::ID == 0 { &[] } else { self.counters };
        values.chunks_exact(size).filter_map(move |entry| {
            let mut entry = Bytes::new(entry, big_endian);
            Some((entry.at(id_at)?.u64()?, entry.u64()?))
        })
    }

    /// Since perf 6.16, a wait that BPF measured is all in the raw data.
    pub fn unpack_wait(&mut self, big_endian: bool) -> Parsed {
        let mut raw = Bytes::new(std::mem::take(&mut self.raw), big_endian);
        (self.pid, self.tid, self.period) = (raw.i32()?, raw.i32()?, raw.u64()?);
        let count = raw.u64()?;
        self.chain = raw.take(count.checked_mul(8)?)?;
        self.ip = Bytes::new(self.chain, big_endian).at(8).and_then(|mut first| first.u64()).unwrap_or(0);
        Some(())
    }

    fn parse_user_state(&mut self, attr: &Attr, mut body: Bytes<'a>) -> Parsed {
        if attr.has(RAW) {
            let size = body.u32()?;
            self.raw = body.take(size.into())?;
        }
        if attr.has(BRANCH_STACK) {
            let count = body.u64()?;
            body.take(if attr.branch_type & branch::HARDWARE_INDEX != 0 { 8 } else { 0 })?;
            let entries = body.take(count.checked_mul(BRANCH_ENTRY_SIZE as u64)?)?;
            body.take(if attr.branch_type & branch::COUNTERS != 0 { count * 8 } else { 0 })?;
            self.calls = if attr.branch_type & branch::CALL_STACK != 0 { entries } else { &[] };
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
            self.stack_is_partial = self.stack.len() == copy.len();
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
        (false, ABI_64) => (Arch::X86_64, perf[8], &[0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23]),
        (false, _) => (Arch::X86, perf[8], &[0, 2, 3, 1, 7, 6, 4, 5]),
        (true, ABI_64) => (Arch::Aarch64, perf[32], &[]),
        (true, _) => (Arch::Arm, if mask >> 32 & 1 != 0 { perf[32] } else { perf[15] }, &[]),
    };
    let values =
        std::array::from_fn(|number| if is_arm { perf[number] } else { order.get(number).map_or(0, |at| perf[*at]) });
    Registers { arch, pc, values }
}

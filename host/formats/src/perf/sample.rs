//! One sample record.

use super::attr::{Attr, field::*, read};
use crate::bytes::{Bytes, Parsed};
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

/// What one counter of a group had counted when a sample was taken.
#[derive(Clone, Copy)]
pub(super) struct CounterValue {
    pub id: u64,
    pub value: u64,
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
        let pid = if attr.has(TID) { body.i32()? } else { -1 };
        let tid = if attr.has(TID) { body.i32()? } else { -1 };
        let time = word(&mut body, TIME, 0)?;
        body.take(8 * u64::from((attr.sample_type & (ADDR | ID | STREAM_ID)).count_ones()))?;
        let cpu = if attr.has(CPU) { body.part(8)?.u32()? } else { NO_CPU };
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
    pub fn counters(&self, attr: &Attr, big_endian: bool) -> impl Iterator<Item = CounterValue> {
        let is_group = attr.read_format & read::GROUP != 0;
        let size = if is_group { 8 * counter_words(attr) as usize } else { self.counters.len().max(1) };
        let id_at = if is_group { 8 } else { 8 + 8 * (attr.read_format & read::TIMES).count_ones() as usize };
        let values = if attr.read_format & read::ID == 0 { &[] } else { self.counters };
        values.chunks_exact(size).filter_map(move |entry| {
            let mut entry = Bytes::new(entry, big_endian);
            Some(CounterValue { id: entry.at(id_at)?.u64()?, value: entry.u64()? })
        })
    }

    /// Since perf 6.16, a wait that BPF measured is all in the raw data.
    pub fn unpack_wait(&mut self, big_endian: bool) -> Parsed {
        let mut raw = Bytes::new(std::mem::take(&mut self.raw), big_endian);
        self.pid = raw.i32()?;
        self.tid = raw.i32()?;
        self.period = raw.u64()?;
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

/// Processors that perf numbers the registers of alike.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Family {
    X86,
    Arm,
}

impl Family {
    /// By the machine's name, or else by which registers were asked for. None: it is neither.
    #[inline]
    pub fn of(arch: Option<&str>, mask: u64) -> Option<Self> {
        match arch {
            Some(arch) if arch.starts_with("arm") || arch.starts_with("aarch64") => Some(Self::Arm),
            Some(arch) => (arch.starts_with("x86") || arch.ends_with("86") || arch == "amd64").then_some(Self::X86),
            // x86 cannot sample its segment registers 12 to 15, where Arm has its stack pointer.
            None => Some(if mask & 1 << 13 != 0 { Self::Arm } else { Self::X86 }),
        }
    }
}

/// Renumbers perf's registers as DWARF does.
pub(super) fn registers(family: Family, mask: u64, abi: u64, mut bytes: Bytes) -> Registers {
    let mut perf = [0; 64];
    for bit in (0..64).filter(|bit| mask >> bit & 1 != 0) {
        perf[bit] = bytes.u64().unwrap_or(0);
    }
    let reordered = |order: &[usize]| std::array::from_fn(|number| order.get(number).map_or(0, |at| perf[*at]));
    let unchanged = || std::array::from_fn(|number| perf[number]);
    match family {
        Family::X86 if abi == ABI_64 => Registers {
            arch: Arch::X86_64,
            pc: perf[8],
            values: reordered(&[0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23]),
        },
        Family::X86 => Registers { arch: Arch::X86, pc: perf[8], values: reordered(&[0, 2, 3, 1, 7, 6, 4, 5]) },
        Family::Arm if abi == ABI_64 => Registers { arch: Arch::Aarch64, pc: perf[32], values: unchanged() },
        Family::Arm => Registers {
            arch: Arch::Arm,
            pc: if mask >> 32 & 1 != 0 { perf[32] } else { perf[15] },
            values: unchanged(),
        },
    }
}

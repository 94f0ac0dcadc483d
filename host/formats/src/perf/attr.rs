//! `perf_event_attr`: what each event is, and which fields its records carry.

use super::Parsed;
use crate::bytes::Bytes;
use foldhash::HashMap;

/// Bits of `sample_type`.
pub(super) mod field {
    pub const IP: u64 = 1;
    pub const TID: u64 = 1 << 1;
    pub const TIME: u64 = 1 << 2;
    pub const ADDR: u64 = 1 << 3;
    pub const READ: u64 = 1 << 4;
    pub const CALLCHAIN: u64 = 1 << 5;
    pub const ID: u64 = 1 << 6;
    pub const CPU: u64 = 1 << 7;
    pub const PERIOD: u64 = 1 << 8;
    pub const STREAM_ID: u64 = 1 << 9;
    pub const RAW: u64 = 1 << 10;
    pub const BRANCH_STACK: u64 = 1 << 11;
    pub const REGS_USER: u64 = 1 << 12;
    pub const STACK_USER: u64 = 1 << 13;
    pub const IDENTIFIER: u64 = 1 << 16;
}

#[derive(Debug, Clone, Default)]
pub(super) struct Attr {
    pub kind: u32,
    pub config: u64,
    /// The period of samples that do not state one.
    pub period: u64,
    pub sample_type: u64,
    pub read_format: u64,
    flags: u64,
    pub branch_type: u64,
    pub user_registers: u64,
    pub name: Option<String>,
}

/// Who and when, from the end of a record that is not a sample.
#[derive(Debug, Clone, Copy)]
pub(super) struct Trailer {
    pub task: (i32, i32),
    pub time: u64,
    pub cpu: Option<u32>,
}

impl Attr {
    pub fn parse(mut bytes: Bytes) -> Parsed<Self> {
        let whole = bytes;
        let later = |offset| whole.at(offset).and_then(|mut at| at.u64()).unwrap_or(0);
        let (kind, _size, config, period) = (bytes.u32()?, bytes.u32()?, bytes.u64()?, bytes.u64()?);
        let (sample_type, read_format, flags) = (bytes.u64()?, bytes.u64()?, bytes.u64()?);
        // Big-endian compilers fill bit fields from the top.
        let flags = if bytes.big_endian { flags.reverse_bits() } else { flags };
        let period = if flags & 1 << 10 != 0 { 1 } else { period.max(1) };
        Some(Self {
            kind,
            config,
            period,
            sample_type,
            read_format,
            flags,
            branch_type: later(72),
            user_registers: later(80),
            name: None,
        })
    }

    #[inline]
    pub fn has(&self, field: u64) -> bool {
        self.sample_type & field != 0
    }

    pub fn traces_user(&self) -> bool {
        self.flags & 1 << 4 == 0
    }

    pub fn traces_kernel(&self) -> bool {
        self.flags & 1 << 5 == 0
    }

    pub fn is_time(&self) -> bool {
        self.kind == 1 && self.config <= 1
    }

    fn words(&self, fields: u64) -> usize {
        (self.sample_type & fields).count_ones() as usize
    }

    fn trailer_size(&self) -> usize {
        use field::*;
        if self.flags & 1 << 18 == 0 { 0 } else { 8 * self.words(TID | TIME | ID | STREAM_ID | CPU | IDENTIFIER) }
    }

    pub fn name(&self) -> String {
        const HARDWARE: [&str; 10] = [
            "cycles",
            "instructions",
            "cache-references",
            "cache-misses",
            "branches",
            "branch-misses",
            "bus-cycles",
            "stalled-cycles-frontend",
            "stalled-cycles-backend",
            "ref-cycles",
        ];
        const SOFTWARE: [&str; 10] = [
            "cpu-clock",
            "task-clock",
            "page-faults",
            "context-switches",
            "cpu-migrations",
            "minor-faults",
            "major-faults",
            "alignment-faults",
            "emulation-faults",
            "dummy",
        ];
        let known = match self.kind {
            0 => HARDWARE.get(self.config as u32 as usize),
            1 => SOFTWARE.get(self.config as usize),
            _ => None,
        };
        let side = match (self.traces_user(), self.traces_kernel()) {
            (true, false) => ":u",
            (false, true) => ":k",
            _ => "",
        };
        match (&self.name, known) {
            (Some(name), _) if !name.is_empty() => name.clone(),
            (_, Some(name)) => format!("{name}{side}"),
            _ if self.kind == 2 => format!("tracepoint-{}", self.config),
            _ => format!("type-{}-{:#x}{side}", self.kind, self.config),
        }
    }
}

/// A recording's events, and the ids by which records name them.
#[derive(Debug, Default)]
pub(super) struct Attrs {
    pub list: Vec<Attr>,
    pub by_id: HashMap<u64, usize>,
}

impl Attrs {
    pub fn add(&mut self, attr: Attr, mut ids: Bytes) {
        let index = self.list.len();
        self.by_id.extend(std::iter::from_fn(|| ids.u64()).map(|id| (id, index)));
        self.list.push(attr);
    }

    /// perf keeps the id at one position for all events, so the first event's layout finds it.
    #[inline]
    pub fn of_sample(&self, body: Bytes) -> usize {
        use field::*;
        let [first, _, ..] = &self.list[..] else { return 0 };
        let position = if first.has(IDENTIFIER) { 0 } else { first.words(IP | TID | TIME | ADDR) };
        self.index_at(first, body, Some(8 * position))
    }

    fn index_at(&self, first: &Attr, body: Bytes, offset: Option<usize>) -> usize {
        let id = offset.filter(|_| first.has(field::ID | field::IDENTIFIER)).and_then(|offset| body.at(offset)?.u64());
        id.and_then(|id| self.by_id.get(&id).copied()).unwrap_or(0)
    }

    pub fn trailer(&self, body: Bytes) -> Trailer {
        use field::*;
        let parse = || {
            let first = self.list.first()?;
            let from_end = if first.has(IDENTIFIER) { 1 } else { 1 + first.words(STREAM_ID | CPU) };
            let attr = self.list.get(self.index_at(first, body, body.rest.len().checked_sub(8 * from_end)))?;
            let mut at = body.at(body.rest.len().checked_sub(attr.trailer_size())?)?;
            let task = if attr.has(TID) { (at.i32()?, at.i32()?) } else { (-1, -1) };
            let time = if attr.has(TIME) { at.u64()? } else { 0 };
            at.take(8 * attr.words(ID | STREAM_ID) as u64)?;
            let cpu = if attr.has(CPU) { Some(at.u32()?) } else { None };
            Some(Trailer { task, time: if time == u64::MAX { 0 } else { time }, cpu })
        };
        parse().unwrap_or(Trailer { task: (-1, -1), time: 0, cpu: None })
    }
}

//! The 32 bytes before the records.

use super::input::{Input, Parsed};

const MAGIC: &[u8] = b"SLOW";
const LENGTH: u64 = 32;
/// Set in the version of a trace that was written while it was recorded.
const STREAMING: u64 = 0xf0;
pub const MICROSECONDS_PER_SECOND: u64 = 1_000_000;
pub const NANOSECONDS_PER_SECOND: u64 = 1_000_000_000;

/// How ART has laid out the records of versions 4 and 5. It changed that twice, and kept the versions.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum BlockLayout {
    /// Methods are numbered, times are 32-bit microseconds, and a block's first record is in its header.
    Numbered,
    /// Methods go by their addresses, and times are nanoseconds. The header is the same as that of `Numbered`.
    #[default]
    MethodFirst,
    /// Only an entry has a method, and times are a counter's ticks. The header has that counter's frequency.
    TimeFirst,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Encoding {
    /// Version 1, whose thread ids are one byte.
    Narrow,
    /// Versions 2 and 3. `padding` is what follows the known fields of each record.
    Fixed { is_streaming: bool, padding: u64 },
    /// Versions 4 and 5.
    Blocks(BlockLayout),
}

#[derive(Clone, Copy)]
pub struct Header {
    pub encoding: Encoding,
    /// Whether each record has both wall time and its thread's CPU time.
    pub has_two_clocks: bool,
    /// In nanoseconds.
    pub start_time: u64,
    /// What the records' clock read at that time.
    pub start_ticks: u64,
    pub ticks_per_second: u64,
    /// Whether the header shows that its one clock is the thread's CPU time.
    pub is_of_cpu_time: bool,
}

/// Whether a file starts with a header, of any version.
pub fn starts(head: &[u8]) -> bool {
    matches!(head.strip_prefix(MAGIC), Some([1..=8 | 0xf1..=0xf8, 0, ..]))
}

impl Header {
    /// `assumed` is the layout of versions 4 and 5 where the header does not tell.
    pub fn read(input: &mut Input, assumed: BlockLayout) -> Parsed<Self> {
        if input.bytes(4)? != MAGIC {
            return Err(input.damaged("its records do not start with `SLOW`"));
        }
        let version = input.number::<2>()?;
        match version & !STREAMING {
            1..=3 => Self::read_fixed(input, version),
            4 | 5 => Self::read_of_blocks(input, version, assumed),
            _ => Err(input.damaged("its version is not one of 1 to 5; ART's low-overhead traces are not read")),
        }
    }

    fn read_fixed(input: &mut Input, version: u64) -> Parsed<Self> {
        const FIELDS_LENGTH: u64 = 18;
        const ONE_CLOCK_RECORD: u64 = 10;
        const TWO_CLOCK_RECORD: u64 = 14;
        let length = input.number::<2>()?;
        let start_time = input.number::<8>()?.saturating_mul(1000);
        let stated_size = input.number::<2>()?;
        let record_size = if version & !STREAMING == 3 { stated_size } else { ONE_CLOCK_RECORD };
        if length < FIELDS_LENGTH || record_size < ONE_CLOCK_RECORD {
            return Err(input.damaged("its header states sizes that are too small"));
        }
        input.bytes(length - FIELDS_LENGTH)?;
        let has_two_clocks = record_size >= TWO_CLOCK_RECORD;
        let padding = record_size - if has_two_clocks { TWO_CLOCK_RECORD } else { ONE_CLOCK_RECORD };
        let is_streaming = version & STREAMING != 0;
        Ok(Self {
            encoding: if version == 1 { Encoding::Narrow } else { Encoding::Fixed { is_streaming, padding } },
            has_two_clocks,
            start_time,
            start_ticks: 0,
            ticks_per_second: MICROSECONDS_PER_SECOND,
            is_of_cpu_time: false,
        })
    }

    fn read_of_blocks(input: &mut Input, version: u64, assumed: BlockLayout) -> Parsed<Self> {
        const FIELDS_LENGTH: u64 = 30;
        /// What ART writes as the frequency when it reads no counter.
        const CPU_TIME_ONLY: u64 = 1;
        let start_time = input.number::<8>()?;
        let start_ticks = input.number::<8>()?;
        let frequency = input.number::<8>()?;
        input.bytes(LENGTH - FIELDS_LENGTH)?;
        let layout = if frequency == 0 { assumed } else { BlockLayout::TimeFirst };
        let mut header = Self {
            encoding: Encoding::Blocks(layout),
            has_two_clocks: version & !STREAMING == 5,
            start_time,
            start_ticks: 0,
            ticks_per_second: NANOSECONDS_PER_SECOND,
            is_of_cpu_time: frequency == CPU_TIME_ONLY,
        };
        if layout == BlockLayout::Numbered {
            header.start_time = start_time.saturating_mul(1000);
            header.ticks_per_second = MICROSECONDS_PER_SECOND;
        } else if frequency > CPU_TIME_ONLY {
            header.start_ticks = start_ticks;
            header.ticks_per_second = frequency;
        }
        Ok(header)
    }

    /// Whether times are 32-bit microseconds, which start again at 0 after 71 minutes.
    pub fn has_short_times(&self) -> bool {
        !matches!(self.encoding, Encoding::Blocks(BlockLayout::MethodFirst | BlockLayout::TimeFirst))
    }

    #[inline]
    pub fn nanoseconds(&self, ticks: u64) -> u64 {
        match self.ticks_per_second {
            MICROSECONDS_PER_SECOND => ticks.saturating_mul(1000),
            NANOSECONDS_PER_SECOND => ticks,
            frequency => (ticks as f64 * 1e9 / frequency as f64).round() as u64,
        }
    }
}

//! From a record's clocks to nanoseconds that never go back.

use super::{header::Header, records::Record};

/// Threads race between reading the clock and writing a record. A 32-bit time that steps back by up to this many
/// microseconds has not wrapped around.
const MAX_DISORDER: u32 = 10_000_000;

/// Nanoseconds since the trace began, and of a thread's CPU time. A clock that a trace lacks stays at 0.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Times {
    pub wall: u64,
    pub cpu: u64,
}

impl Times {
    pub fn since(self, earlier: Self) -> Self {
        Self { wall: self.wall.saturating_sub(earlier.wall), cpu: self.cpu.saturating_sub(earlier.cpu) }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Clocks {
    Wall,
    Cpu,
    Both,
}

/// What tells how often a record's wall time has wrapped around.
#[derive(Clone, Copy, PartialEq)]
pub enum Wrapping {
    Never,
    /// The record before it, since all threads wrote to one buffer.
    ByFile,
    /// Its thread's record before, since a thread's own buffer may have been written out much later.
    ByThread,
}

/// Whether a 32-bit time is a later one than `previous`, or nearly so.
pub fn follows(time: u64, previous: u64) -> bool {
    (time as u32).wrapping_sub(previous as u32).wrapping_add(MAX_DISORDER) < 1 << 31
}

/// The first time from about `previous` on whose low 32 bits are those of `time`.
fn unwrapped(time: u64, previous: u64) -> u64 {
    let earliest = previous.saturating_sub(MAX_DISORDER.into());
    earliest.saturating_add((time as u32).wrapping_sub(earliest as u32).into())
}

pub struct Converter {
    header: Header,
    clocks: Clocks,
    wrapping: Wrapping,
    /// The latest wall time of any thread, in microseconds.
    latest: u64,
}

impl Converter {
    pub fn new(header: Header, clocks: Clocks, wrapping: Wrapping) -> Self {
        Self { header, clocks, wrapping, latest: 0 }
    }

    /// `previous` is what it gave for the thread's record before.
    #[inline]
    pub fn times(&mut self, record: &Record, previous: Times) -> Times {
        let times = match self.clocks {
            Clocks::Wall => Times { wall: self.wall(record.time, previous), cpu: 0 },
            Clocks::Cpu => Times { wall: 0, cpu: self.cpu(record.time, previous) },
            Clocks::Both => Times { wall: self.wall(record.time, previous), cpu: self.cpu(record.cpu_time, previous) },
        };
        Times { wall: times.wall.max(previous.wall), cpu: times.cpu.max(previous.cpu) }
    }

    fn wall(&mut self, time: u64, previous: Times) -> u64 {
        let ticks = match self.wrapping {
            Wrapping::Never => time.saturating_sub(self.header.start_ticks),
            Wrapping::ByFile => unwrapped(time, self.latest),
            Wrapping::ByThread => unwrapped(time, previous.wall / 1000),
        };
        self.latest = self.latest.max(ticks);
        self.header.nanoseconds(ticks)
    }

    fn cpu(&self, time: u64, previous: Times) -> u64 {
        match self.wrapping {
            _ if !self.header.has_short_times() => time,
            Wrapping::Never => self.header.nanoseconds(time),
            Wrapping::ByFile | Wrapping::ByThread => self.header.nanoseconds(unwrapped(time, previous.cpu / 1000)),
        }
    }
}

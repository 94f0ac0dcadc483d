//! gperftools' CPU profiles: a header, samples and a trailer, all in the machine's words, and then /proc/PID/maps.

use super::memory_map::MemoryMap;
use foldhash::HashMap;
use tracehost_sdk::{
    Result,
    decoding::Modules,
    rows::{self, EventDescription, EventKind, Frame, Precision, Samples, Taken, Unit},
};

/// The header starts with no count, its own length and the version. The period and padding follow.
const START: [u64; 3] = [0, 3, 0];

#[derive(Clone)]
pub struct Words<'a> {
    rest: &'a [u8],
    size: usize,
    is_big_endian: bool,
}

impl<'a> Words<'a> {
    /// The words of a file of this format, from its period on.
    pub fn of(file: &'a [u8]) -> Option<Self> {
        [(8, false), (8, true), (4, false), (4, true)].into_iter().find_map(|(size, is_big_endian)| {
            let mut words = Self { rest: file, size, is_big_endian };
            (words.by_ref().take(START.len()).eq(START) && words.clone().nth(1) == Some(0)).then_some(words)
        })
    }
}

impl Iterator for Words<'_> {
    type Item = u64;

    fn next(&mut self) -> Option<u64> {
        let bytes = self.rest.split_off(..self.size)?.iter();
        let add = |word: u64, byte: &u8| word << 8 | u64::from(*byte);
        Some(if self.is_big_endian { bytes.fold(0, add) } else { bytes.rev().fold(0, add) })
    }
}

pub fn read(mut words: Words, samples: &mut Samples) -> Result {
    let period = words.next().unwrap_or(0).saturating_mul(1000);
    words.next();
    let mut stacks = Vec::new();
    let mut is_whole = false;
    while let (Some(count), Some(depth)) = (words.next(), words.next()) {
        let stack: Vec<u64> = words.by_ref().take(depth.try_into().unwrap_or(usize::MAX)).collect();
        is_whole = count == 0 && stack == [0];
        if is_whole || stack.len() as u64 != depth {
            break;
        }
        stacks.push((count, stack));
    }
    if !is_whole {
        rows::warn("it is cut short, so it lacks its last samples and its mappings");
    }
    let mut map = MemoryMap::default();
    for line in String::from_utf8_lossy(words.rest).lines() {
        map.add_line(line);
    }
    let event = rows::add_described_event(&EventDescription::new(
        "cpu",
        Unit::Nanoseconds,
        EventKind::CpuTime,
        Precision::Sampled,
    ));
    let mut taken = Taken::of(rows::add_thread(-1, -1, ""));
    let mut frames = HashMap::default();
    let mut modules = Modules::default();
    for (count, addresses) in stacks {
        let mut stack = Vec::new();
        for (depth, address) in addresses.into_iter().enumerate() {
            let is_return = depth > 0;
            let add = || samples.frame(Frame { is_return, ..map.frame(address, &mut modules) });
            stack.push(*frames.entry((address, is_return)).or_insert_with(add));
        }
        taken.count = count;
        samples.add(taken, &stack, &[event], &[count.saturating_mul(period)])?;
    }
    Ok(())
}

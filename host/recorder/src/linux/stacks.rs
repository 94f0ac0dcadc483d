//! Reading the whole of a deep stack from the live process, since the kernel copies at most 64K of it.
//!
//! While a thread's samples show a stack that goes on beyond their copies, that stack is read as often as the
//! [`Pacer`] allows. The process is never stopped, so the host decides which samples a snapshot can continue.

use super::{
    memory::Memory,
    pacing::{Pacer, Round},
    procfs,
    sys::{self, MILLISECOND},
    writer::Writer,
};
use crate::{pack::Sample, snapshot, stream};
use alloc::{collections::BTreeMap, vec::Vec};
use core::ops::Range;

/// How much of a copy's end is read again, for the host to compare. Reading the busy rest would slow the thread.
const OVERLAP_BYTES: u64 = 16 << 10;
/// How much is kept above a stack's end, where the outermost frame's rule may still look.
const TOP_MARGIN: u64 = 64;
/// How long a list of a process's stacks is believed to be complete.
const LIST_LIFETIME: u64 = 50 * MILLISECOND;

/// What a thread's samples have shown since the last snapshot.
struct Seen {
    pid: i32,
    time: u64,
    lowest_pointer: u64,
    lowest_copy_end: u64,
}

/// A process's memory, as far as it tells which parts are stacks.
struct Layout {
    read_at: u64,
    /// The anonymous mappings, and whether each has a guard below it.
    areas: Vec<(Range<u64>, bool)>,
}

impl Layout {
    fn read(pid: i32, now: u64) -> Self {
        let all = procfs::areas(pid);
        let pairs =
            all.iter().zip(all.iter().skip(1)).filter(|(_, area)| !area.is_guard && area.mapping.is_anonymous());
        let describe = |(below, area): (&procfs::Area, &procfs::Area)| {
            (area.mapping.start..area.mapping.end(), below.is_guard && below.mapping.end() == area.mapping.start)
        };
        Self { read_at: now, areas: pairs.map(describe).collect() }
    }

    fn find(&self, address: u64) -> Option<&(Range<u64>, bool)> {
        self.areas.iter().find(|(range, _)| range.contains(&address))
    }
}

pub struct Stacks {
    seen: BTreeMap<i32, Seen>,
    /// As much of each thread's stack as it has been seen to use.
    threads: BTreeMap<i32, Range<u64>>,
    /// Where the stacks end that threads were given when they started.
    own_tops: BTreeMap<i32, u64>,
    layouts: BTreeMap<i32, Layout>,
    memories: BTreeMap<i32, Memory>,
    buffer: Vec<u8>,
    pub pacer: Pacer,
    /// Whether samples are on the clock that the recorder can read.
    is_monotonic: bool,
    was_denied: bool,
}

impl Stacks {
    pub fn new(is_monotonic: bool, frequency: Option<u64>) -> Self {
        Self {
            seen: BTreeMap::new(),
            threads: BTreeMap::new(),
            own_tops: BTreeMap::new(),
            layouts: BTreeMap::new(),
            memories: BTreeMap::new(),
            buffer: Vec::new(),
            pacer: Pacer::new(frequency),
            is_monotonic,
            was_denied: false,
        }
    }

    /// Drops what a copy holds beyond the end of its thread's stack. Each line of the ring that is read here must be
    /// fetched back by the CPU that next writes it, and that one runs the program.
    pub fn trim(&self, sample: &mut Sample) {
        let Some(top) = self.own_tops.get(&(sample.tid as i32)) else { return };
        let used = top.wrapping_sub(sample.stack_pointer).saturating_add(TOP_MARGIN) & !7;
        if used < sample.stack.len() as u64 {
            sample.stack = &sample.stack[..used as usize];
            sample.is_whole = true;
        }
    }

    pub fn note_sample(&mut self, pid: i32, time: u64, sample: &Sample) {
        let pointer = sample.stack_pointer;
        let copy_end = pointer.saturating_add(sample.stack.len() as u64);
        let first = Seen { pid, time, lowest_pointer: pointer, lowest_copy_end: copy_end };
        let seen = self.seen.entry(sample.tid as i32).or_insert(first);
        seen.time = seen.time.max(time);
        seen.lowest_pointer = seen.lowest_pointer.min(pointer);
        seen.lowest_copy_end = seen.lowest_copy_end.min(copy_end);
    }

    pub fn note_exec(&mut self, pid: i32) {
        self.forget(pid);
        self.pacer.note_exec();
    }

    /// Called when a thread ends.
    pub fn forget(&mut self, tid: i32) {
        self.seen.remove(&tid);
        self.threads.remove(&tid);
        self.own_tops.remove(&tid);
        self.layouts.remove(&tid);
        self.memories.remove(&tid);
    }

    /// Whether samples wait for a snapshot.
    pub fn is_due(&self) -> bool {
        !self.seen.is_empty()
    }

    /// Where the stack ends that `pointer` is in. None: it is in no stack whose end can be told, as a goroutine is.
    fn find_top(&mut self, pid: i32, tid: i32, pointer: u64, now: u64) -> Option<u64> {
        let is_above = |top: &u64| top.wrapping_sub(pointer) <= snapshot::MAX_BYTES as u64;
        let own = if pid == tid { procfs::stack_start(pid) } else { sys::robust_list(tid).ok() };
        if let Some(top) = own.filter(is_above) {
            self.own_tops.insert(tid, top);
            return Some(top);
        }
        let is_stale = |layout: &Layout| layout.find(pointer).is_none() && now - layout.read_at > LIST_LIFETIME;
        if self.layouts.get(&pid).is_none_or(is_stale) {
            self.layouts.insert(pid, Layout::read(pid, now));
        }
        let (area, has_guard) = self.layouts.get(&pid)?.find(pointer)?;
        Some(area.end).filter(|top| *has_guard && is_above(top))
    }

    /// The part of a thread's stack that is to be read. None: its samples' copies held all of it, or its end is unknown.
    fn deep_part(&mut self, tid: i32, seen: &Seen) -> Option<Range<u64>> {
        let start = seen.lowest_pointer.max(seen.lowest_copy_end.saturating_sub(OVERLAP_BYTES)) & !7;
        let top = match self.threads.get(&tid).filter(|stack| stack.contains(&seen.lowest_pointer)) {
            Some(stack) => stack.end,
            None => {
                let top = self.find_top(seen.pid, tid, seen.lowest_pointer, sys::now())? & !7;
                self.threads.insert(tid, seen.lowest_pointer..top);
                top
            }
        };
        (seen.lowest_copy_end < top).then_some(start..top)
    }

    /// Writes one thread's snapshot, and gives its bytes.
    fn write_snapshot(&mut self, tid: i32, seen: &Seen, writer: &mut Writer) -> Option<&[u8]> {
        let stack = self.deep_part(tid, seen)?;
        let length = (stack.end - stack.start) as usize;
        if self.buffer.len() < length {
            self.buffer = alloc::vec![0; length.next_power_of_two()];
        }
        let time = if self.is_monotonic { sys::now() } else { seen.time };
        let memory = self.memories.entry(seen.pid).or_default();
        let read = memory.read(tid, stack.start, &mut self.buffer[..length]);
        if matches!(memory, Memory::Denied) && !self.was_denied {
            self.was_denied = true;
            writer.output.push(stream::MEMORY_DENIED, &[]);
        }
        let bytes = &self.buffer[..read? & !7];
        writer.add_snapshot(tid as u32, time, stack.start, bytes);
        Some(bytes)
    }

    /// Writes a snapshot of each deep stack that has been sampled since the last, and shows it to `note`.
    pub fn write_snapshots(&mut self, writer: &mut Writer, mut note: impl FnMut(i32, &[u8])) {
        let cpu_time = sys::cpu_time();
        let position = writer.output.position();
        let mut round = Round::default();
        for (tid, seen) in core::mem::take(&mut self.seen) {
            let is_monotonic = self.is_monotonic;
            // Samples come first on a link that cannot keep up.
            let bytes = if writer.output.is_far_behind() { None } else { self.write_snapshot(tid, &seen, writer) };
            if is_monotonic && (bytes.is_some() || round.threads == 0) {
                round.last_sample = Some(seen.time);
            }
            if let Some(bytes) = bytes {
                round.threads += 1;
                note(seen.pid, bytes);
            }
        }
        round.bytes = writer.output.position() - position;
        round.cpu_time = sys::cpu_time() - cpu_time;
        self.pacer.note_round(&round);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_is_trimmed_only_where_it_passes_the_end_of_its_threads_own_stack() {
        const TOP: u64 = 0x7000_0000;
        let mut stacks = Stacks::new(true, None);
        stacks.own_tops.insert(1, TOP);
        let copy = [0; 4096];
        let trimmed = |stacks: &Stacks, tid, stack_pointer| {
            let mut sample =
                Sample { tid, event: 0, fields: &[], registers: &[], stack_pointer, stack: &copy, is_whole: false };
            stacks.trim(&mut sample);
            (sample.stack.len(), sample.is_whole)
        };
        assert_eq!(trimmed(&stacks, 1, TOP - 1000), (1064, true));
        assert_eq!(trimmed(&stacks, 1, TOP - 5000), (4096, false));
        // A signal's stack or a coroutine's may lie above.
        assert_eq!(trimmed(&stacks, 1, TOP + 8), (4096, false));
        assert_eq!(trimmed(&stacks, 2, TOP - 1000), (4096, false));
        stacks.note_exec(1);
        assert_eq!(trimmed(&stacks, 1, TOP - 1000), (4096, false));
    }
}

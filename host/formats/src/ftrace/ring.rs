//! Where the part of a text trace begins that has the events of every CPU.
//!
//! Each CPU has a ring buffer of its own, and those that have wrapped begin at different times. Once any has, the
//! kernel's header counts more events than the trace has, and `##### CPU 3 buffer started ####` stands before the first
//! event of most CPUs. trace-cmd tells of a loss there, for each CPU that has wrapped.

use super::text::{ENTRY_COUNTS, NO_BREAK_SPACE, Reader, entry_counts};
use crate::Result;
use foldhash::HashMap;
use memchr::memmem;
use std::io::Read;
use tracehost_model::FileRange;

const BUFFER_STARTED: &[u8] = b"buffer started";
/// Every line that tells of a loss has this word.
const EVENTS: &[u8] = b"EVENTS";
const BLOCK: u64 = 256 << 10;
const HEAD: u64 = 1024;
const LONGEST_MARK: usize = 128;
/// All CPUs' buffers have one size. So where the fullest has this many events, one that has under an eighth as many
/// has not wrapped, and begins late because its CPU was idle or offline.
const MIN_EVENTS_OF_FULL_BUFFER: u64 = 1000;
const MAX_RATIO_OF_FULL_BUFFERS: u64 = 8;

/// What a trace says of the time before a CPU's first event.
#[derive(Clone, Copy, PartialEq)]
enum Past {
    Whole,
    MayBeLost,
    Lost,
}

struct Cpu {
    /// How many events of other CPUs come before its first.
    first: u64,
    events: u64,
    past: Past,
}

/// Follows where each CPU's events begin, as a trace is read.
#[derive(Default)]
pub(super) struct Starts {
    cpus: HashMap<u32, Cpu>,
    events: u64,
    has_overrun: bool,
    is_after_mark: bool,
    /// How many events come before a mark that is not at a CPU's first event, as one of an exported trace is not.
    before_inner_mark: u64,
}

fn tells_of_overrun(comment: &[u8]) -> bool {
    entry_counts(comment).is_some_and(|(kept, written)| kept < written)
}

impl Starts {
    pub fn add_comment(&mut self, comment: &[u8]) {
        self.is_after_mark |= memmem::find(comment, BUFFER_STARTED).is_some();
        self.has_overrun |= tells_of_overrun(comment);
    }

    #[inline]
    pub fn add_event(&mut self, cpu: u32, is_after_gap: bool) {
        let is_after_mark = std::mem::take(&mut self.is_after_mark);
        let past = if is_after_gap {
            Past::Lost
        } else if is_after_mark || self.has_overrun {
            Past::MayBeLost
        } else {
            Past::Whole
        };
        let known = self.cpus.entry(cpu).or_insert(Cpu { first: self.events, events: 0, past });
        if is_after_mark && known.events > 0 {
            self.before_inner_mark = self.events;
        }
        known.events += 1;
        self.events += 1;
    }

    /// Once all is read: how many events are from before every CPU has data.
    pub fn early_events(&self) -> u64 {
        let fullest = self.cpus.values().map(|cpu| cpu.events).max().unwrap_or(0);
        let has_wrapped = |cpu: &&Cpu| match cpu.past {
            Past::Whole => false,
            Past::MayBeLost => fullest < MIN_EVENTS_OF_FULL_BUFFER || cpu.events >= fullest / MAX_RATIO_OF_FULL_BUFFERS,
            Past::Lost => true,
        };
        self.cpus.values().filter(has_wrapped).map(|cpu| cpu.first).fold(self.before_inner_mark, u64::max)
    }
}

/// This is much faster than parsing, and rules out nearly every trace.
fn may_have_wrapped(mut file: FileRange) -> Result<bool> {
    let head = file.slice(0, HEAD).to_vec()?;
    if let Some((kept @ 1.., written)) = head.split(|byte| *byte == b'\n').find_map(entry_counts) {
        return Ok(kept < written);
    }
    // A systrace page has that header far inside it.
    let mut buffer = Vec::new();
    while (&mut file).take(BLOCK).read_to_end(&mut buffer)? > 0 {
        // Only the reader knows a mark whose spaces a word processor has changed.
        let has_mark =
            [BUFFER_STARTED, EVENTS, NO_BREAK_SPACE].iter().any(|mark| memmem::find(&buffer, mark).is_some());
        if has_mark || memmem::find_iter(&buffer, ENTRY_COUNTS).any(|at| tells_of_overrun(&buffer[at..])) {
            return Ok(true);
        }
        buffer.drain(..buffer.len().saturating_sub(LONGEST_MARK));
    }
    Ok(false)
}

/// How many of a trace's first events are from before every CPU has data.
pub(super) fn count_early_events(file: &FileRange) -> Result<u64> {
    if !may_have_wrapped(file.clone())? {
        return Ok(0);
    }
    Ok(Reader::find_starts(file.clone())?.early_events())
}

#[cfg(test)]
mod tests {
    use super::Starts;

    #[test]
    fn a_cpu_that_begins_late_has_wrapped_only_if_its_buffer_may_be_full() {
        for (late_events, early) in [(1500, 2000), (100, 0)] {
            let mut starts = Starts::default();
            starts.add_comment(b"# entries-in-buffer/entries-written: 10/20");
            for cpu in [vec![0; 2000], vec![1; late_events]].concat() {
                starts.add_event(cpu, false);
            }
            assert_eq!(starts.early_events(), early);
        }
    }
}

//! Where the part of a text trace begins that has the events of every CPU.
//!
//! Each CPU has a ring buffer of its own, and those that have wrapped begin at different times. The kernel marks that
//! with `##### CPU 3 buffer started ####`, and trace-cmd with a loss before a CPU's first event.

use super::text::{Reader, entry_counts};
use crate::{Result, tracepoint::Events};
use memchr::memmem;
use std::io::Read;
use tracehost_model::FileRange;

pub(super) const BUFFER_STARTED: &[u8] = b"buffer started";
/// Every line that tells of a loss has this word.
const EVENTS: &[u8] = b"EVENTS";
const BLOCK: u64 = 256 << 10;
const HEAD: u64 = 1024;

/// Whether the kernel's header says that it overwrote nothing.
fn is_declared_whole(file: &FileRange) -> Result<bool> {
    let head = file.slice(0, HEAD).to_vec()?;
    let counts = head.split(|byte| *byte == b'\n').find_map(entry_counts);
    Ok(counts.is_some_and(|(kept, written)| kept > 0 && kept == written))
}

/// This is much faster than parsing, and nearly every trace has neither mark.
fn may_have_marks(mut file: FileRange) -> Result<bool> {
    let mut buffer = Vec::new();
    while (&mut file).take(BLOCK).read_to_end(&mut buffer)? > 0 {
        if [BUFFER_STARTED, EVENTS].iter().any(|mark| memmem::find(&buffer, mark).is_some()) {
            return Ok(true);
        }
        buffer.drain(..buffer.len().saturating_sub(BUFFER_STARTED.len()));
    }
    Ok(false)
}

/// How many of a trace's first events are from before every CPU has data.
pub(super) fn count_early_events(file: &FileRange) -> Result<u64> {
    if is_declared_whole(file)? || !may_have_marks(file.clone())? {
        return Ok(0);
    }
    let mut reader = Reader::new(file.clone(), 0)?;
    while reader.advance(&mut |_| {})? {}
    Ok(reader.events_before_last_start())
}

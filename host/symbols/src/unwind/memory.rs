//! The stack memory that a walk reads: a sample's copy, and perhaps a snapshot of what lies beyond it.

use std::hash::BuildHasher;
use tracehost_model::{Join, Overlap, Snapshot};

/// The usual limit on a stack's size.
const MAX_STACK_BYTES: u64 = 8 << 20;
/// How many of the copy's outermost frames are compared with a snapshot.
const COMPARED_FRAMES: usize = 2;

pub(super) trait Memory {
    fn read(&mut self, address: u64) -> Option<u64>;

    /// A frame has been left for its caller.
    fn end_frame(&mut self, _return_address: u64) {}

    /// Whether a read has failed since the last call, of a word that may be further up the same stack.
    fn take_ran_out(&mut self) -> bool;
}

#[inline]
fn word_in(bytes: &[u8], offset: u64, word_size: u64) -> Option<u64> {
    let bytes = bytes.get(usize::try_from(offset).ok()?..)?;
    if word_size == 8 {
        Some(u64::from_le_bytes(*bytes.first_chunk()?))
    } else {
        Some(u32::from_le_bytes(*bytes.first_chunk()?).into())
    }
}

pub(super) struct Copied<'a> {
    start: u64,
    bytes: &'a [u8],
    word_size: u64,
    ran_out: bool,
}

impl<'a> Copied<'a> {
    pub fn new(start: u64, bytes: &'a [u8], word_size: u64) -> Self {
        Self { start, bytes, word_size, ran_out: false }
    }
}

impl Memory for Copied<'_> {
    #[inline]
    fn read(&mut self, address: u64) -> Option<u64> {
        let depth = address.wrapping_sub(self.start);
        let word = word_in(self.bytes, depth, self.word_size);
        self.ran_out |= word.is_none() && depth < MAX_STACK_BYTES;
        word
    }

    #[inline]
    fn take_ran_out(&mut self) -> bool {
        std::mem::take(&mut self.ran_out)
    }
}

fn mix(hash: u64, value: u64) -> u64 {
    foldhash::quality::FixedState::with_seed(0).hash_one((hash, value))
}

/// A word of the copy, and what the snapshot has in its place.
struct Compared {
    copied: u64,
    in_snapshot: Option<u64>,
}

struct CopiedFrame {
    return_address: u64,
    /// Where its words end in the list of them.
    end: usize,
}

pub(super) struct Joined<'a> {
    copy: Copied<'a>,
    snapshot: Snapshot<'a>,
    words: Vec<Compared>,
    frames: Vec<CopiedFrame>,
    /// The first address that was read from the snapshot.
    boundary: Option<u64>,
    outer_frames: u64,
    /// How many return addresses came from the snapshot.
    pub outer_count: usize,
}

impl<'a> Joined<'a> {
    pub fn new(copy: Copied<'a>, snapshot: Snapshot<'a>) -> Self {
        Self { copy, snapshot, words: Vec::new(), frames: Vec::new(), boundary: None, outer_frames: 0, outer_count: 0 }
    }

    /// `function_of` gives the same number for the return addresses of one function. None: the snapshot was not needed.
    pub fn join(&self, sampled_function: u64, mut function_of: impl FnMut(u64) -> u64) -> Option<Join> {
        let first_frame = self.frames.len().saturating_sub(COMPARED_FRAMES);
        let first_word = self.frames[..first_frame].last().map_or(0, |frame| frame.end);
        let words = &self.words[first_word..];
        // The frame that lies across the copy's end is the one that the last return address in the copy leads to.
        let last_return = self.frames.last().map(|frame| frame.return_address);
        let function = last_return.map_or(sampled_function, &mut function_of);
        // In memory, a return address may be signed, or marked as Thumb.
        let its_word =
            words.iter().rfind(|word| last_return.is_some_and(|address| (word.copied ^ address) as u32 <= 1));
        let overlap = match its_word.and_then(|word| word.in_snapshot) {
            Some(_) if words.iter().all(|word| word.in_snapshot == Some(word.copied)) => Overlap::SavedRegisters,
            Some(in_snapshot) if function_of(in_snapshot) == function => Overlap::Function,
            _ => Overlap::Nothing,
        };
        let site = mix(self.boundary?, function);
        Some(Join {
            site,
            overlap,
            compared_words: words.iter().fold(site, |hash, word| mix(hash, word.copied)),
            outer_frames: self.outer_frames,
        })
    }
}

impl Memory for Joined<'_> {
    fn read(&mut self, address: u64) -> Option<u64> {
        let in_snapshot = word_in(self.snapshot.bytes, address.wrapping_sub(self.snapshot.start), self.copy.word_size);
        if let Some(copied) = self.copy.read(address) {
            self.words.push(Compared { copied, in_snapshot });
            return Some(copied);
        }
        if address < self.copy.start {
            return None;
        }
        let word = in_snapshot?;
        self.boundary.get_or_insert(address);
        Some(word)
    }

    fn end_frame(&mut self, return_address: u64) {
        if self.boundary.is_some() {
            self.outer_frames = mix(self.outer_frames, return_address);
            self.outer_count += 1;
        } else if self.words.len() > self.frames.last().map_or(0, |frame| frame.end) {
            self.frames.push(CopiedFrame { return_address, end: self.words.len() });
        }
    }

    fn take_ran_out(&mut self) -> bool {
        self.copy.take_ran_out()
    }
}

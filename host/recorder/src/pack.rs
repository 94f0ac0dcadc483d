//! Lossless packing of samples. A thread's stack mostly repeats from one sample to the next, at the same addresses.
//!
//! Both sides keep the last word seen at each address of each thread, and a dictionary of recent words. Each word of
//! a sample is then coded as unchanged, as a dictionary entry, or as its significant bytes.

use alloc::{vec, vec::Vec};

/// The history is a hash table without keys: a collision only makes the output larger.
const HISTORY_WORDS: usize = 1 << 18;
/// A record's size has 16 bits.
const MAX_WORDS: usize = 1 << 13;
/// Where a thread's registers lie in its part of the history, before its other fields.
const REGISTER_WORDS: usize = 64;
const DICTIONARY_BITS: u32 = 15;
/// How many words are compared at a time: one for each bit of a `u32`.
const BLOCK_WORDS: usize = 32;

/// The first byte of each token. Below `LONG_RUN`, it is a count of unchanged words, less one.
mod token {
    /// With the top 3 bits of the count, less one. Its low byte follows.
    pub const LONG_RUN: u8 = 0x40;
    /// With a count of bytes that follow, which are XORed with the old word.
    pub const CHANGE: u8 = 0x50;
    /// With a count of bytes that follow, which are the word.
    pub const LITERAL: u8 = 0x60;
    /// With the top 7 bits of an index into the dictionary. Its low byte follows.
    pub const KNOWN: u8 = 0x80;
    pub const LONGEST_RUN: usize = 1 << 11;
}

type Word = [u8; 8];

/// The body of a sample record, cut into the parts that repeat differently.
pub struct Sample<'a> {
    /// Its thread.
    pub tid: u32,
    /// A number for its event.
    pub event: u32,
    /// All before the user registers; the whole body if there are none.
    pub fields: &'a [u8],
    /// The ABI word and the user registers.
    pub registers: &'a [u8],
    /// The address of the copied stack.
    pub stack_pointer: u64,
    /// The part of the copy that the kernel filled.
    pub stack: &'a [u8],
    /// Whether that is less than the copy had room for, so that the stack ends there.
    pub is_whole: bool,
}

/// What the packing and the unpacking side both remember. One value does one of the two jobs.
pub struct Packer {
    history: Vec<Word>,
    dictionary: Vec<u64>,
}

impl Default for Packer {
    fn default() -> Self {
        Self {
            history: vec![[0; 8]; HISTORY_WORDS + REGISTER_WORDS + MAX_WORDS],
            dictionary: vec![0; 1 << DICTIONARY_BITS],
        }
    }
}

fn hash(value: u64, bits: u32) -> usize {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    (value.wrapping_mul(GOLDEN_RATIO) >> (64 - bits)) as usize
}

/// Where the history has the word at an address of a thread's stack.
fn stack_slot(tid: u32, address: u64) -> usize {
    // A 32-bit stack pointer may lie in the middle of a word. Such copies have a history of their own.
    let key = u64::from(tid) << 8 | 8 | (address % 8);
    hash(key, HISTORY_WORDS.ilog2()).wrapping_add((address / 8) as usize) % HISTORY_WORDS
}

fn significant_bytes(value: u64) -> usize {
    8 - value.leading_zeros() as usize / 8
}

fn push_run(mut count: usize, out: &mut Vec<u8>) {
    while count > usize::from(token::LONG_RUN) {
        let part = count.min(token::LONGEST_RUN);
        out.extend([token::LONG_RUN | ((part - 1) >> 8) as u8, (part - 1) as u8]);
        count -= part;
    }
    if count > 0 {
        out.push((count - 1) as u8);
    }
}

fn push_word(word: u64, old: u64, dictionary: &mut [u64], out: &mut Vec<u8>) {
    let index = hash(word, DICTIONARY_BITS);
    if word != 0 && dictionary[index] == word {
        out.extend([token::KNOWN | (index >> 8) as u8, index as u8]);
        return;
    }
    dictionary[index] = word;
    let change = word ^ old;
    let kind = if change < word { token::CHANGE } else { token::LITERAL };
    let value = change.min(word);
    let size = significant_bytes(value);
    out.push(kind | size as u8);
    // A copy of a fixed size is no call.
    out.extend_from_slice(&value.to_le_bytes());
    out.truncate(out.len() - size_of::<Word>() + size);
}

/// It has no branch and calls no `memcmp`, which the agent has only as a loop over bytes.
#[inline]
fn same_words(one: &[Word], other: &[Word]) -> bool {
    one.iter().zip(other).fold(0, |all, (one, other)| all | (u64::from_ne_bytes(*one) ^ u64::from_ne_bytes(*other)))
        == 0
}

/// Where two blocks differ, found with no branch for each word.
#[inline]
fn changed_positions(one: &[Word], other: &[Word]) -> impl Iterator<Item = usize> + Clone + use<> {
    let mut bits = one.iter().zip(other).rfold(0u32, |bits, (one, other)| bits << 1 | u32::from(one != other));
    core::iter::from_fn(move || {
        let position = (bits != 0).then(|| bits.trailing_zeros())?;
        bits &= bits - 1;
        Some(position as usize)
    })
}

fn take<'a>(input: &mut &'a [u8], count: usize) -> Option<&'a [u8]> {
    input.split_off(..count)
}

fn take_number(input: &mut &[u8], size: usize) -> Option<u64> {
    let mut word = Word::default();
    word.get_mut(..size)?.copy_from_slice(take(input, size)?);
    Some(u64::from_le_bytes(word))
}

impl Packer {
    /// Forgets all earlier samples.
    pub fn reset(&mut self) {
        self.history.fill([0; 8]);
        self.dictionary.fill(0);
    }

    /// Appends the packed form of a sample to `out`.
    pub fn pack(&mut self, sample: &Sample, out: &mut Vec<u8>) {
        // Events that take turns, as a call and its return do, would otherwise overwrite each other's fields.
        let thread_slot = hash(u64::from(sample.event) << 32 | u64::from(sample.tid), HISTORY_WORDS.ilog2());
        let stack_slot = stack_slot(sample.tid, sample.stack_pointer);
        let header = [
            (thread_slot, 3),
            (sample.fields.len() / 8, 2),
            (sample.registers.len() / 8, 1),
            (stack_slot, 3),
            (sample.stack.len(), 2),
            (sample.is_whole.into(), 1),
        ];
        for (value, size) in header {
            out.extend_from_slice(&(value as u64).to_le_bytes()[..size]);
        }
        self.pack_words(thread_slot + REGISTER_WORDS, sample.fields.as_chunks().0, out);
        self.pack_words(thread_slot, sample.registers.as_chunks().0, out);
        let (words, rest) = sample.stack.as_chunks();
        self.pack_words(stack_slot, words, out);
        out.extend_from_slice(rest);
    }

    /// Appends the packed form of up to 64K of a thread's stack.
    pub(crate) fn pack_stack(&mut self, tid: u32, address: u64, bytes: &[u8], out: &mut Vec<u8>) {
        self.pack_words(stack_slot(tid, address), bytes.as_chunks().0, out);
    }

    pub(crate) fn unpack_stack(
        &mut self,
        tid: u32,
        address: u64,
        size: usize,
        mut input: &[u8],
        out: &mut Vec<u8>,
    ) -> Option<()> {
        self.unpack_words(stack_slot(tid, address), size / 8, &mut input, out)
    }

    fn pack_words(&mut self, slot: usize, words: &[Word], out: &mut Vec<u8>) {
        let mut unchanged = 0;
        for (block, history) in words.chunks(BLOCK_WORDS).zip(self.history[slot..].chunks_mut(BLOCK_WORDS)) {
            if same_words(block, history) {
                unchanged += block.len();
                continue;
            }
            let changed = changed_positions(block, history);
            // Most of the dictionary is not in the cache. Read apart from the decisions, its misses overlap.
            let entry = |at: usize| self.dictionary[hash(u64::from_le_bytes(block[at]), DICTIONARY_BITS)];
            core::hint::black_box(changed.clone().map(entry).fold(0, |all, entry| all | entry));
            let mut next = 0;
            for at in changed {
                push_run(core::mem::take(&mut unchanged) + at - next, out);
                let old = u64::from_le_bytes(core::mem::replace(&mut history[at], block[at]));
                push_word(u64::from_le_bytes(block[at]), old, &mut self.dictionary, out);
                next = at + 1;
            }
            unchanged = block.len() - next;
        }
        push_run(unchanged, out);
    }

    /// Replaces `body` with that of the sample record, less most of its stack's unfilled part. None: it is damaged.
    pub fn unpack(&mut self, mut input: &[u8], body: &mut Vec<u8>) -> Option<()> {
        let input = &mut input;
        let mut number = |size| take_number(input, size).map(|value| value as usize);
        let thread_slot = number(3)?;
        let field_words = number(2)?;
        let register_words = number(1)?;
        let stack_slot = number(3)?;
        let stack_bytes = number(2)?;
        let is_whole = number(1)? != 0;
        body.clear();
        self.unpack_words(thread_slot + REGISTER_WORDS, field_words, input, body)?;
        if register_words == 0 {
            return Some(());
        }
        self.unpack_words(thread_slot, register_words, input, body)?;
        // Readers know a whole stack by the room that is left after it.
        let room = (stack_bytes + usize::from(is_whole && stack_bytes > 0)).next_multiple_of(8);
        body.extend((room as u64).to_ne_bytes());
        if stack_bytes > 0 {
            self.unpack_words(stack_slot, stack_bytes / 8, input, body)?;
            body.extend_from_slice(take(input, stack_bytes % 8)?);
            body.resize(body.len() + room - stack_bytes, 0);
            body.extend((stack_bytes as u64).to_ne_bytes());
        }
        Some(())
    }

    fn unpack_words(&mut self, slot: usize, count: usize, input: &mut &[u8], body: &mut Vec<u8>) -> Option<()> {
        let words = self.history.get_mut(slot..slot + count)?;
        let mut at = 0;
        while at < count {
            let first = *input.split_off_first()?;
            let mut with_low_byte = |high: u8| Some(usize::from(high) << 8 | usize::from(*input.split_off_first()?));
            match first {
                ..token::LONG_RUN => at += usize::from(first),
                token::LONG_RUN..token::CHANGE => at += with_low_byte(first - token::LONG_RUN)?,
                token::KNOWN.. => words[at] = self.dictionary[with_low_byte(first - token::KNOWN)?].to_le_bytes(),
                _ => {
                    let value = take_number(input, usize::from(first & 0xf))?;
                    let word = if first < token::LITERAL { u64::from_le_bytes(words[at]) ^ value } else { value };
                    words[at] = word.to_le_bytes();
                    self.dictionary[hash(word, DICTIONARY_BITS)] = word;
                }
            }
            at += 1;
        }
        body.extend_from_slice(words.as_flattened());
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn random(state: &mut u64) -> u64 {
        *state ^= *state << 13;
        *state ^= *state >> 7;
        *state ^= *state << 17;
        *state
    }

    #[test]
    fn every_sample_comes_back_as_it_was_and_repeated_stacks_cost_little() {
        let mut packer = Packer::default();
        let mut unpacker = Packer::default();
        let mut state = 1;
        let mut memory: Vec<u8> = (0..40_000).map(|_| random(&mut state) as u8).collect();
        let mut packed_bytes = 0;
        let mut body = Vec::new();
        for _ in 0..2000 {
            let start = (random(&mut state) % 500 * 4) as usize;
            for _ in 0..10 {
                memory[start + (random(&mut state) % 1000) as usize] = random(&mut state) as u8;
            }
            let stack = &memory[start..];
            let fields = random(&mut state).to_le_bytes();
            let registers = [2; 24];
            let tid = (random(&mut state) % 3) as u32;
            let stack_pointer = start as u64;
            let is_whole = tid == 0;
            let sample =
                Sample { tid, event: 0, fields: &fields, registers: &registers, stack_pointer, stack, is_whole };
            let mut packed = Vec::new();
            packer.pack(&sample, &mut packed);
            packed_bytes += packed.len();

            unpacker.unpack(&packed, &mut body).unwrap();
            let size = (stack.len() + usize::from(is_whole)).next_multiple_of(8);
            let padding = vec![0; size - stack.len()];
            let size = size as u64;
            let filled = (stack.len() as u64).to_ne_bytes();
            assert!(body == [&fields[..], &registers, &size.to_ne_bytes(), stack, &padding, &filled].concat());
        }
        assert!(packed_bytes / 2000 < 1000, "{packed_bytes}");
    }

    #[test]
    fn random_bytes_never_panic() {
        let mut unpacker = Packer::default();
        let mut state = 7;
        let mut refused = 0;
        for round in 0..20_000 {
            let mask = [0xff, 0x03][round % 2];
            let header = (0..12).map(|_| random(&mut state) as u8 & mask).collect::<Vec<_>>();
            let input: Vec<u8> = header.into_iter().chain((0..round % 90).map(|_| random(&mut state) as u8)).collect();
            refused += usize::from(unpacker.unpack(&input, &mut Vec::new()).is_none());
        }
        assert!(refused > 10_000);
    }
}

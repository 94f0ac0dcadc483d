//! Finding the end of a string, and undoing its escapes.

use crate::{Cause, MAX_STRING, Reader, Result};
use std::ops::Range;

/// This many zeros in a row are no text, but the hole that a crash or a failed copy leaves.
const HOLE: usize = 16;
/// The length of `\uD83D\uDE00`.
const LONGEST_ESCAPE: usize = 12;

/// The high bit of the first byte of `word` that equals `byte`, and perhaps of later ones.
#[inline(always)]
fn marks(word: u64, byte: u8) -> u64 {
    const ONES: u64 = u64::MAX / 0xff;
    let differences = word ^ (ONES * u64::from(byte));
    differences.wrapping_sub(ONES) & !differences & (ONES << 7)
}

/// The position of the first quote, backslash or zero. Most strings are too short for `memchr` to pay.
#[inline(always)]
fn find_special(bytes: &[u8]) -> Option<usize> {
    let (words, rest) = bytes.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let found = marks(word, b'"') | marks(word, b'\\') | marks(word, 0);
        if found != 0 {
            return Some(8 * index + found.trailing_zeros() as usize / 8);
        }
    }
    rest.iter().position(|byte| matches!(byte, b'"' | b'\\' | 0)).map(|at| 8 * words.len() + at)
}

/// The code unit of a `\uXXXX` at the start of `bytes`.
fn code_unit(bytes: &[u8]) -> Option<u16> {
    let digits = bytes.strip_prefix(b"\\u")?.get(..4)?;
    digits.iter().try_fold(0, |unit, digit| Some(unit << 4 | char::from(*digit).to_digit(16)? as u16))
}

/// What the escape at the start of `bytes` stands for, and its length.
fn unescape(bytes: &[u8]) -> (char, usize) {
    if let Some(first) = code_unit(bytes) {
        let units = std::iter::once(first).chain(code_unit(&bytes[6..]));
        let letter = char::decode_utf16(units).next().and_then(|letter| letter.ok());
        let letter = letter.unwrap_or(char::REPLACEMENT_CHARACTER);
        return (letter, 6 * letter.len_utf16());
    }
    match bytes.get(1) {
        Some(b'b') => ('\u{8}', 2),
        Some(b'f') => ('\u{c}', 2),
        Some(b'n') => ('\n', 2),
        Some(b'r') => ('\r', 2),
        Some(b't') => ('\t', 2),
        Some(itself @ (b'"' | b'\\' | b'/')) => (char::from(*itself), 2),
        _ => ('\\', 1),
    }
}

/// Both start just after the opening quote.
impl Reader<'_> {
    /// Where a string lies that is all in the window and has no escapes.
    #[inline(always)]
    pub(crate) fn plain_string(&self) -> Option<Range<usize>> {
        let end = self.at + find_special(&self.window[self.at..])?;
        (self.window[end] == b'"').then_some(self.at..end)
    }

    /// Passes any string, and leaves its bytes in `gathered`.
    #[inline(never)]
    pub(crate) fn gather_string(&mut self) -> Result {
        self.gathered.clear();
        let mut zeros = 0;
        loop {
            self.gathered.truncate(MAX_STRING);
            let rest = &self.window[self.at..];
            let length = find_special(rest).unwrap_or(rest.len());
            self.gathered.extend_from_slice(&rest[..length]);
            self.at += length;
            if length > 0 {
                zeros = 0;
            }
            if self.window.len() - self.at < LONGEST_ESCAPE && self.slide()? == 0 {
                return Err(self.error(Cause::End));
            }
            match self.window[self.at] {
                b'"' => {
                    self.at += 1;
                    self.gathered.truncate(MAX_STRING);
                    return Ok(());
                }
                b'\\' => {
                    let (letter, length) = unescape(&self.window[self.at..]);
                    self.gathered.extend_from_slice(letter.encode_utf8(&mut [0; 4]).as_bytes());
                    self.at += length;
                }
                0 if zeros + 1 == HOLE => return Err(self.error(Cause::Syntax)),
                0 => {
                    self.gathered.push(0);
                    self.at += 1;
                    zeros += 1;
                }
                _ => {}
            }
        }
    }
}

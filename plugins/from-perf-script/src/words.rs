//! The words of a line. Any field may be missing, so some are told apart by the width that perf pads them to.

use tracehost_sdk::decoding::hexadecimal;

/// The columns of an address, without the space before it.
pub const ADDRESS_COLUMNS: usize = 16;

#[derive(Clone, Copy)]
pub struct Word<'a> {
    pub text: &'a [u8],
    pub start: usize,
    /// Its length with the white space before it.
    pub width: usize,
}

impl Word<'_> {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    /// Whether its line has no word before it.
    pub fn is_first(&self) -> bool {
        self.width == self.end()
    }

    pub fn is_hexadecimal(&self) -> bool {
        hexadecimal(self.text).is_some()
    }

    /// Whether it is padded as an address is.
    pub fn is_address(&self) -> bool {
        self.width > ADDRESS_COLUMNS && self.is_hexadecimal()
    }
}

/// The first word at or after `at`.
#[inline]
pub fn word_from(line: &[u8], at: usize) -> Option<Word<'_>> {
    let start = at + line[at..].iter().position(|byte| *byte > b' ')?;
    let end = line[start..].iter().position(|byte| *byte <= b' ').map_or(line.len(), |length| start + length);
    Some(Word { text: &line[start..end], start, width: end - at })
}

/// The last word that ends at or before `at`.
#[inline]
pub fn word_before(line: &[u8], at: usize) -> Option<Word<'_>> {
    let end = line[..at].iter().rposition(|byte| *byte > b' ')? + 1;
    let start = line[..end].iter().rposition(|byte| *byte <= b' ').map_or(0, |space| space + 1);
    let previous_end = line[..start].iter().rposition(|byte| *byte > b' ').map_or(0, |last| last + 1);
    Some(Word { text: &line[start..end], start, width: end - previous_end })
}

#[inline]
pub fn words(line: &[u8], mut at: usize) -> impl Iterator<Item = Word<'_>> {
    std::iter::from_fn(move || {
        let word = word_from(line, at)?;
        at = word.end();
        Some(word)
    })
}

//! The syntax of one line.

use tracehost_sdk::decoding::{decimal, hexadecimal, number};

/// The kinds of names. Each has ids of its own.
#[derive(Clone, Copy)]
pub enum NameKind {
    Object,
    File,
    Function,
}

pub enum Line<'a> {
    /// An empty line or a comment.
    Blank,
    /// `key: value`
    Header { key: &'a [u8], value: &'a [u8] },
    /// `ob=`: the binary of the lines that follow.
    Object(&'a [u8]),
    /// `fl=`: the file of the functions that follow.
    File(&'a [u8]),
    /// `fi=` or `fe=`: the file of the lines that follow, within one function.
    InlinedFile(&'a [u8]),
    /// `fn=`
    Function(&'a [u8]),
    /// Where a call or a jump goes. It matters only because it may give a name its id.
    Target(NameKind, &'a [u8]),
    /// `calls=`: the next line has the inclusive cost of a call.
    Calls,
    /// `jump=` or `jcnd=`: the next line has the position of a jump, and no cost.
    Jump,
    /// Positions, and then costs.
    Costs(&'a [u8]),
}

impl<'a> Line<'a> {
    /// None if it is not of this format.
    #[inline]
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        match text.first() {
            None | Some(b'#') => Some(Self::Blank),
            Some(b'0'..=b'9' | b'+' | b'-' | b'*') => text.iter().all(is_of_numbers).then_some(Self::Costs(text)),
            // Xdebug puts this between the requests that it appends to one file.
            Some(b'=') if text.starts_with(b"==== NEW PROFILING FILE") => Some(Self::Blank),
            Some(_) => Self::parse_keyed(text),
        }
    }

    fn parse_keyed(text: &'a [u8]) -> Option<Self> {
        let separator = text.iter().position(|byte| !byte.is_ascii_alphabetic()).filter(|length| *length > 0)?;
        let key = &text[..separator];
        let value = text[separator + 1..].trim_ascii_start();
        match (key, text[separator]) {
            (_, b':') => Some(Self::Header { key, value }),
            (b"ob", b'=') => Some(Self::Object(value)),
            (b"fl", b'=') => Some(Self::File(value)),
            (b"fi" | b"fe", b'=') => Some(Self::InlinedFile(value)),
            (b"fn", b'=') => Some(Self::Function(value)),
            (b"cob", b'=') => Some(Self::Target(NameKind::Object, value)),
            (b"cfi" | b"cfl" | b"jfi", b'=') => Some(Self::Target(NameKind::File, value)),
            (b"cfn" | b"jfn", b'=') => Some(Self::Target(NameKind::Function, value)),
            (b"calls", b'=') => Some(Self::Calls),
            (b"jump" | b"jcnd", b'=') => Some(Self::Jump),
            _ => None,
        }
    }
}

fn is_of_numbers(byte: &u8) -> bool {
    byte.is_ascii_hexdigit() || matches!(byte, b' ' | b'\t' | b'+' | b'-' | b'*' | b'.' | b'x')
}

pub fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}

#[inline]
fn whole_number(word: &[u8]) -> Option<u64> {
    match word {
        [b'0', b'x', digits @ ..] => hexadecimal(digits),
        _ => decimal(word),
    }
}

/// A line number or an address, which may be relative to that of the line before.
#[inline]
pub fn position(word: &[u8], previous: u64) -> Option<u64> {
    match word {
        [b'*'] => Some(previous),
        [b'+', distance @ ..] => Some(previous.wrapping_add(whole_number(distance)?)),
        [b'-', distance @ ..] => Some(previous.wrapping_sub(whole_number(distance)?)),
        _ => whole_number(word),
    }
}

/// A cost. Those of `cg_diff` may be negative, and old cachegrinds write a dot for 0.
#[inline]
pub fn cost(word: &[u8]) -> Option<f64> {
    /// No sum of costs up to this is infinite.
    const MAX_COST: f64 = 1e30;
    match whole_number(word) {
        Some(whole) => Some(whole as f64),
        None if word == b"." => Some(0.0),
        None => number(word).filter(|cost| cost.abs() <= MAX_COST),
    }
}

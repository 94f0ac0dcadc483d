//! Walking the file's outer array or object, which the format allows to be unfinished.

use serde::{Deserialize, de::IgnoredAny};

/// The bytes ended, or stopped being JSON, at this offset.
pub struct Stop {
    pub offset: usize,
    pub is_end: bool,
}

pub struct Scanner<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl<'a> Scanner<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, at: 0 }
    }

    /// The next byte that is neither white space nor a separator.
    pub fn peek(&mut self) -> Option<u8> {
        let is_between = |byte: &&u8| byte.is_ascii_whitespace() || matches!(byte, b',' | b':');
        self.at += self.bytes[self.at..].iter().take_while(is_between).count();
        self.bytes.get(self.at).copied()
    }

    /// Passes `byte` if it comes next.
    pub fn take(&mut self, byte: u8) -> bool {
        let is_next = self.peek() == Some(byte);
        self.at += usize::from(is_next);
        is_next
    }

    fn parse<T: Deserialize<'a>>(&mut self) -> Option<T> {
        let mut values = serde_json::Deserializer::from_slice(&self.bytes[self.at..]).into_iter();
        let value = values.next()?.ok()?;
        self.at += values.byte_offset();
        Some(value)
    }

    /// The next value. None if it is sound JSON of another shape.
    pub fn value<T: Deserialize<'a>>(&mut self) -> Result<Option<T>, Stop> {
        let is_end = self.peek().is_none();
        match self.parse() {
            Some(value) => Ok(Some(value)),
            None => self.parse::<IgnoredAny>().map(|_| None).ok_or(Stop { offset: self.at, is_end }),
        }
    }

    /// Shows `visit` each element of the array that comes next.
    pub fn elements<T: Deserialize<'a>>(&mut self, mut visit: impl FnMut(Option<T>)) -> Result<(), Stop> {
        if !self.take(b'[') {
            return self.value::<IgnoredAny>().map(|_| visit(None));
        }
        while !self.take(b']') {
            visit(self.value()?);
        }
        Ok(())
    }
}

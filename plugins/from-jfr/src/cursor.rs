//! Numbers and strings.

/// How many bytes or units of a string are kept. One symbol may become part of any number of names.
const MAX_TEXT: usize = 4096;

/// A string as a chunk has it.
pub enum Text<'a> {
    Null,
    /// The key of a constant of the type `java.lang.String`.
    Constant(u64),
    Utf8(&'a [u8]),
    Latin1(&'a [u8]),
    /// UTF-16, with each unit as a number.
    Units(Cursor<'a>),
}

impl Text<'_> {
    /// None unless the text is right here.
    pub fn decode(self) -> Option<String> {
        match self {
            Self::Null | Self::Constant(_) => None,
            Self::Utf8(bytes) => Some(String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_TEXT)]).into()),
            Self::Latin1(bytes) => Some(bytes.iter().take(MAX_TEXT).copied().map(char::from).collect()),
            Self::Units(mut cursor) => {
                let units: Vec<u16> =
                    std::iter::from_fn(|| cursor.number().map(|unit| unit as u16)).take(MAX_TEXT).collect();
                Some(String::from_utf16_lossy(&units))
            }
        }
    }
}

/// Each method gives None if its value is not all there.
#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    pub rest: &'a [u8],
}

impl<'a> Cursor<'a> {
    #[inline]
    pub fn byte(&mut self) -> Option<u8> {
        self.rest.split_off_first().copied()
    }

    #[inline]
    pub fn bytes(&mut self, length: u64) -> Option<&'a [u8]> {
        self.rest.split_off(..usize::try_from(length).ok()?)
    }

    /// Seven bits in each byte, lowest first. A ninth byte has eight.
    #[inline(always)]
    pub fn number(&mut self) -> Option<u64> {
        let mut value = 0;
        for index in 0..8 {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << (7 * index);
            if byte < 0x80 {
                return Some(value);
            }
        }
        Some(value | u64::from(self.byte()?) << 56)
    }

    pub fn skip_numbers(&mut self, count: u64) -> Option<()> {
        // A copy can stay in registers.
        let mut cursor = *self;
        for _ in 0..count {
            cursor.number()?;
        }
        *self = cursor;
        Some(())
    }

    pub fn text(&mut self) -> Option<Text<'a>> {
        const NULL: u8 = 0;
        const EMPTY: u8 = 1;
        const CONSTANT: u8 = 2;
        const UTF8: u8 = 3;
        const UNITS: u8 = 4;
        const LATIN1: u8 = 5;
        match self.byte()? {
            NULL => Some(Text::Null),
            EMPTY => Some(Text::Utf8(&[])),
            CONSTANT => self.number().map(Text::Constant),
            UTF8 => self.counted_bytes().map(Text::Utf8),
            LATIN1 => self.counted_bytes().map(Text::Latin1),
            UNITS => {
                let count = self.number()?;
                let start = self.rest;
                self.skip_numbers(count)?;
                Some(Text::Units(Cursor { rest: &start[..start.len() - self.rest.len()] }))
            }
            _ => None,
        }
    }

    fn counted_bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.number()?;
        self.bytes(length)
    }
}

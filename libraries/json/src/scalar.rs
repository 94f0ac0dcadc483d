//! Values that hold no others. Writers disagree on whether a number is quoted, so text may be read as one.

use std::borrow::Cow;

/// A value that is neither an array nor an object.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scalar<'a> {
    /// `null`.
    Null,
    /// `true` or `false`.
    Bool(bool),
    /// A number as it is written.
    Number(&'a [u8]),
    /// A string's bytes, which need not be UTF-8.
    Text(&'a [u8]),
    /// An array or an object that stood in its place.
    Other,
}

/// The most digits that cannot overflow.
const MAX_DIGITS: usize = 19;

#[inline(always)]
fn digits(text: &[u8]) -> Option<u64> {
    if text.is_empty() || text.len() > MAX_DIGITS {
        return None;
    }
    let mut sum = 0;
    for byte in text {
        let digit = byte.wrapping_sub(b'0');
        if digit > 9 {
            return None;
        }
        sum = 10 * sum + u64::from(digit);
    }
    Some(sum)
}

/// Digits with perhaps a point among them, times ten to the `places`, rounded.
#[inline(always)]
fn shifted(text: &[u8], places: usize) -> Option<u64> {
    let point = text.iter().position(|byte| *byte == b'.').unwrap_or(text.len());
    let fraction = text.get(point + 1..).unwrap_or_default();
    if !fraction.iter().all(u8::is_ascii_digit) {
        return None;
    }
    let digit = |place: usize| fraction.get(place).map_or(0, |byte| u64::from(byte - b'0'));
    let mut sum = digits(&text[..point])?;
    for place in 0..places {
        if sum >= u64::MAX / 10 {
            return None;
        }
        sum = 10 * sum + digit(place);
    }
    Some(sum + u64::from(digit(places) >= 5))
}

/// What `read` makes of the part of `text` after its sign, with that sign.
#[inline(always)]
fn signed(text: &[u8], read: impl Fn(&[u8]) -> Option<u64>) -> Option<i64> {
    match text {
        [b'-', size @ ..] => 0i64.checked_sub_unsigned(read(size)?),
        size => read(size)?.try_into().ok(),
    }
}

fn float(text: &[u8]) -> Option<f64> {
    str::from_utf8(text).ok()?.parse().ok()
}

impl<'a> Scalar<'a> {
    /// None if it is no JSON.
    #[inline(always)]
    pub(crate) fn of_word(word: &'a [u8]) -> Option<Self> {
        let is_plain = |size: &[u8]| !size.is_empty() && size.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'.'));
        match word {
            [b'-', size @ ..] | size if is_plain(size) => Some(Self::Number(word)),
            b"null" => Some(Self::Null),
            b"true" => Some(Self::Bool(true)),
            b"false" => Some(Self::Bool(false)),
            _ => float(word).map(|_| Self::Number(word)),
        }
    }

    /// How it is written, without quotes. Empty for a null, an array or an object.
    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        match self {
            Self::Number(bytes) | Self::Text(bytes) => bytes,
            Self::Bool(true) => b"true",
            Self::Bool(false) => b"false",
            Self::Null | Self::Other => b"",
        }
    }

    /// The same as text.
    #[inline]
    pub fn text(self) -> Cow<'a, str> {
        // Only the strict check takes a word at a time.
        str::from_utf8(self.bytes()).map_or_else(|_| String::from_utf8_lossy(self.bytes()), Cow::Borrowed)
    }

    /// Its value, if it is written as a whole number.
    #[inline]
    pub fn integer(self) -> Option<i64> {
        signed(self.bytes(), digits)
    }

    /// The same, however it is written: JavaScript does not tell `7.0` from `7`.
    #[inline]
    pub fn whole(self) -> Option<i64> {
        self.integer().or_else(|| self.number().filter(|number| number.fract() == 0.0).map(|number| number as i64))
    }

    /// Its value, if it is a finite number.
    #[inline]
    pub fn number(self) -> Option<f64> {
        match self.integer() {
            Some(whole) => Some(whole as f64),
            None => float(self.bytes()).filter(|number| number.is_finite()),
        }
    }

    /// Its value times ten to the `places`, rounded. That is exact even where an `f64` would lose digits.
    #[inline]
    pub fn scaled(self, places: u8) -> Option<i64> {
        signed(self.bytes(), |size| shifted(size, places.into())).or_else(|| {
            let scaled = (self.number()? * 10f64.powi(places.into())).round();
            (scaled.abs() < i64::MAX as f64).then_some(scaled as i64)
        })
    }
}

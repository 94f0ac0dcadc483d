//! Walking a file's arrays and objects, through a window of one block.

use crate::{Cause, Error, MAX_DEPTH, MAX_STRING, Result, Scalar};
use std::{io, ops::Range};

const BOM: &[u8] = "\u{feff}".as_bytes();
/// The size of the blocks of a [`Reader::of_bytes`].
const BLOCK: usize = 64 << 10;

/// What sort of value comes next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// An object.
    Object,
    /// An array.
    Array,
    /// Anything else, which may be no JSON at all.
    Scalar,
}

type Source<'a> = Box<dyn FnMut(u64) -> io::Result<Vec<u8>> + 'a>;

/// A place in a file of JSON. Each member and each element must be read or skipped before the next is asked for.
pub struct Reader<'a> {
    source: Source<'a>,
    pub(crate) window: Vec<u8>,
    /// The offset of the window in the file.
    window_start: u64,
    /// The place in the window.
    pub(crate) at: usize,
    /// The last string that had escapes, or did not lie in one window.
    pub(crate) gathered: Vec<u8>,
    /// What the value that is being skipped has open, outermost first.
    skipping: Vec<Kind>,
}

#[inline(always)]
fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\n' | b'\r' | b'\t')
}

#[inline(always)]
fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'-' | b'+')
}

impl<'a> Reader<'a> {
    /// `source` gives a block of the file from an offset on, and nothing at its end. No number may be longer than that.
    pub fn new(source: impl FnMut(u64) -> io::Result<Vec<u8>> + 'a) -> Self {
        let source = Box::new(source);
        Self { source, window: Vec::new(), window_start: 0, at: 0, gathered: Vec::new(), skipping: Vec::new() }
    }

    /// For a file that is in memory.
    pub fn of_bytes(bytes: &'a [u8]) -> Self {
        Self::new(move |offset| {
            let rest = usize::try_from(offset).ok().and_then(|offset| bytes.get(offset..)).unwrap_or_default();
            Ok(rest[..rest.len().min(BLOCK)].to_vec())
        })
    }

    /// Where in the file it is.
    #[inline]
    pub fn offset(&self) -> u64 {
        self.window_start + self.at as u64
    }

    /// Goes to an offset.
    #[inline]
    pub fn seek(&mut self, offset: u64) {
        match offset.checked_sub(self.window_start) {
            Some(at) if at <= self.window.len() as u64 => self.at = at as usize,
            _ => {
                self.window.clear();
                self.window_start = offset;
                self.at = 0;
            }
        }
    }

    /// An error at this place.
    #[cold]
    pub fn error(&self, cause: Cause) -> Error {
        Error { cause, offset: self.offset() }
    }

    /// Moves the window to start at this place. Gives how many bytes it then has.
    #[cold]
    pub(crate) fn slide(&mut self) -> Result<usize> {
        let offset = self.offset();
        self.window = (self.source)(offset).map_err(|error| self.error(Cause::Unreadable(error.kind())))?;
        self.window_start = offset;
        self.at = if offset == 0 && self.window.starts_with(BOM) { BOM.len() } else { 0 };
        Ok(self.window.len() - self.at)
    }

    /// Passes the bytes that `is_between` holds for, and gives the next.
    #[inline(always)]
    fn peek_past(&mut self, is_between: impl Fn(u8) -> bool) -> Result<u8> {
        loop {
            while let Some(&byte) = self.window.get(self.at) {
                if !is_between(byte) {
                    return Ok(byte);
                }
                self.at += 1;
            }
            if self.slide()? == 0 {
                return Err(self.error(Cause::End));
            }
        }
    }

    #[inline(always)]
    fn peek(&mut self) -> Result<u8> {
        self.peek_past(is_space)
    }

    #[inline(always)]
    fn peek_item(&mut self) -> Result<u8> {
        self.peek_past(|byte| byte == b',' || is_space(byte))
    }

    /// The sort of the next value.
    #[inline]
    pub fn kind(&mut self) -> Result<Kind> {
        Ok(match self.peek()? {
            b'{' => Kind::Object,
            b'[' => Kind::Array,
            _ => Kind::Scalar,
        })
    }

    /// Whether the file has more, after a value that lies in no other.
    pub fn has_more(&mut self) -> Result<bool> {
        match self.peek_item() {
            Err(error) if error.cause == Cause::End => Ok(false),
            peeked => peeked.map(|_| true),
        }
    }

    #[inline]
    fn enter(&mut self, bracket: u8) -> Result {
        if self.peek()? != bracket {
            return Err(self.error(Cause::Shape));
        }
        self.at += 1;
        Ok(())
    }

    /// Goes into the object that comes next, for [`next_key`](Self::next_key).
    #[inline]
    pub fn enter_object(&mut self) -> Result {
        self.enter(b'{')
    }

    /// Goes into the array that comes next, for [`has_element`](Self::has_element).
    #[inline]
    pub fn enter_array(&mut self) -> Result {
        self.enter(b'[')
    }

    /// Whether the array has another element. If not, it is left.
    #[inline]
    pub fn has_element(&mut self) -> Result<bool> {
        let is_end = self.peek_item()? == b']';
        self.at += usize::from(is_end);
        Ok(!is_end)
    }

    /// The key of the object's next member. If there is none, the object is left.
    #[inline]
    pub fn next_key(&mut self) -> Result<Option<&[u8]>> {
        match self.peek_item()? {
            b'"' => self.at += 1,
            b'}' => {
                self.at += 1;
                return Ok(None);
            }
            _ => return Err(self.error(Cause::Syntax)),
        }
        if let Some(key) = self.plain_string()
            && self.window.get(key.end + 1) == Some(&b':')
        {
            self.at = key.end + 2;
            return Ok(Some(&self.window[key]));
        }
        self.gather_string()?;
        if self.peek()? != b':' {
            return Err(self.error(Cause::Syntax));
        }
        self.at += 1;
        Ok(Some(&self.gathered))
    }

    /// Passes a number or a name such as `null`, and gives where in the window it lies.
    #[inline]
    fn word(&mut self) -> Result<Range<usize>> {
        loop {
            let rest = &self.window[self.at..];
            if let Some(length) = rest.iter().position(|byte| !is_in_word(*byte)) {
                self.at += length;
                return Ok(self.at - length..self.at);
            }
            let seen = rest.len();
            if self.slide()? <= seen {
                // It may be cut, or else it is longer than a block.
                self.at = self.window.len();
                let cause = if self.slide()? == 0 { Cause::End } else { Cause::Syntax };
                return Err(self.error(cause));
            }
        }
    }

    /// The next value. An array or an object is skipped.
    #[inline]
    pub fn scalar(&mut self) -> Result<Scalar<'_>> {
        match self.peek()? {
            b'"' => {
                self.at += 1;
                if let Some(text) = self.plain_string() {
                    self.at = text.end + 1;
                    return Ok(Scalar::Text(&self.window[text]));
                }
                self.gather_string()?;
                Ok(Scalar::Text(&self.gathered))
            }
            b'{' | b'[' => self.skip().map(|()| Scalar::Other),
            _ => {
                let word = self.word()?;
                Scalar::of_word(&self.window[word]).ok_or_else(|| self.error(Cause::Syntax))
            }
        }
    }

    /// Passes the next value.
    pub fn skip(&mut self) -> Result {
        self.skipping.clear();
        loop {
            match self.kind()? {
                Kind::Scalar => {
                    self.scalar()?;
                }
                _ if self.skipping.len() == MAX_DEPTH => return Err(self.error(Cause::TooDeep)),
                kind => {
                    self.at += 1;
                    self.skipping.push(kind);
                }
            }
            loop {
                let has_value = match self.skipping.last() {
                    None => return Ok(()),
                    Some(Kind::Object) => self.next_key()?.is_some(),
                    Some(_) => self.has_element()?,
                };
                if has_value {
                    break;
                }
                self.skipping.pop();
            }
        }
    }

    /// The next value as it is written, up to the length of the longest string.
    pub fn raw(&mut self) -> Result<Vec<u8>> {
        self.peek()?;
        let start = self.offset();
        self.skip()?;
        let end = self.offset();
        let length = (end - start).min(MAX_STRING as u64) as usize;
        let mut bytes = Vec::new();
        self.seek(start);
        while bytes.len() < length && (self.at < self.window.len() || self.slide()? > 0) {
            let rest = &self.window[self.at..];
            bytes.extend_from_slice(&rest[..rest.len().min(length - bytes.len())]);
            self.at = self.window.len();
        }
        self.seek(end);
        Ok(bytes)
    }

    /// Has `read` take each element of the array that comes next. A `null` counts as an empty one.
    #[inline]
    pub fn for_each(&mut self, mut read: impl FnMut(&mut Self) -> Result) -> Result {
        if self.peek()? == b'n' && self.scalar()? == Scalar::Null {
            return Ok(());
        }
        self.enter_array()?;
        while self.has_element()? {
            read(self)?;
        }
        Ok(())
    }

    /// The same, keeping what it makes of each.
    pub fn list<T>(&mut self, mut read: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut list = Vec::new();
        self.for_each(|json| read(json).map(|element| list.push(element)))?;
        Ok(list)
    }

    /// Goes to the next `{`, whatever lies before it. False if there is none. It is the way on from damage.
    pub fn seek_object(&mut self) -> Result<bool> {
        loop {
            if let Some(distance) = memchr::memchr(b'{', &self.window[self.at..]) {
                self.at += distance;
                return Ok(true);
            }
            self.at = self.window.len();
            if self.slide()? == 0 {
                return Ok(false);
            }
        }
    }
}

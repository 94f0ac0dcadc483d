//! A file's bytes, a few at a time.

use std::io::{BufRead, Read};
use tracehost_sdk::{Error, artifacts};

/// The most that one summary or one block of records may take.
const MAX_PIECE: u64 = 256 << 20;

/// Why a file was not read to its end.
pub enum Stop {
    Cut,
    Damaged { offset: u64, cause: &'static str },
    Failed(Error),
}

pub type Parsed<T = ()> = Result<T, Stop>;

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<std::io::Error> for Stop {
    fn from(error: std::io::Error) -> Self {
        Self::Failed(error.to_string().into())
    }
}

pub struct Input {
    reader: artifacts::Reader,
    pub offset: u64,
}

impl Input {
    pub fn new(artifact: usize) -> Self {
        Self { reader: artifacts::Reader::new(artifact), offset: 0 }
    }

    pub fn damaged(&self, cause: &'static str) -> Stop {
        Stop::Damaged { offset: self.offset, cause }
    }

    /// The next byte, which stays unread. None at the end.
    #[inline]
    pub fn peek(&mut self) -> Parsed<Option<u8>> {
        Ok(self.reader.fill_buf()?.first().copied())
    }

    /// A little-endian number of `N` bytes.
    #[inline]
    pub fn number<const N: usize>(&mut self) -> Parsed<u64> {
        let mut bytes = [0; 8];
        if let Some(buffered) = self.reader.fill_buf()?.first_chunk::<N>() {
            bytes[..N].copy_from_slice(buffered);
            self.reader.consume(N);
            self.offset += N as u64;
        } else {
            bytes[..N].copy_from_slice(&self.bytes(N as u64)?);
        }
        Ok(u64::from_le_bytes(bytes))
    }

    /// Fewer only at the end of the file.
    pub fn up_to(&mut self, length: u64) -> Parsed<Vec<u8>> {
        if length > MAX_PIECE {
            return Err(self.damaged("a length is over the limit of 256 MiB"));
        }
        let mut bytes = Vec::new();
        self.offset += self.reader.by_ref().take(length).read_to_end(&mut bytes)? as u64;
        Ok(bytes)
    }

    pub fn bytes(&mut self, length: u64) -> Parsed<Vec<u8>> {
        let bytes = self.up_to(length)?;
        if bytes.len() as u64 == length { Ok(bytes) } else { Err(Stop::Cut) }
    }

    /// Text that follows its length, a number of `N` bytes.
    pub fn text<const N: usize>(&mut self) -> Parsed<String> {
        let length = self.number::<N>()?;
        Ok(String::from_utf8_lossy(&self.bytes(length)?).into())
    }

    /// The lines up to and with `last`.
    pub fn lines_through(&mut self, last: &[u8]) -> Parsed<String> {
        let mut text = Vec::new();
        while !text.ends_with(last) {
            let room = MAX_PIECE - text.len() as u64;
            match self.reader.by_ref().take(room).read_until(b'\n', &mut text)? {
                0 if room == 0 => return Err(self.damaged("its list of methods is over the limit of 256 MiB")),
                0 => return Err(Stop::Cut),
                length => self.offset += length as u64,
            }
        }
        Ok(String::from_utf8_lossy(&text).into())
    }
}

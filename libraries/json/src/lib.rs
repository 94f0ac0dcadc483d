//! Reads JSON of any size, a value at a time. It knows no format that is made of JSON.
//!
//! Profilers write JSON by hand, so more is read than the standard allows:
//!
//! - `NaN`, `Infinity`, `nan` and `inf` are numbers.
//! - A string may hold any bytes. An escape that means nothing stays as it is written.
//! - Commas may be missing or too many, and values may follow each other, as in JSON Lines.
//!
//! A [`Reader`] can also go back to an earlier offset, and on from a place that is damaged.
//!
//! ```
//! use tracehost_json::Reader;
//!
//! let mut json = Reader::of_bytes(br#"{"about": [1, 2], "sizes": [3, NaN, 4.5,]}"#);
//! let mut sizes = Vec::new();
//! json.enter_object()?;
//! while let Some(key) = json.next_key()? {
//!     match key {
//!         b"sizes" => sizes = json.list(|json| Ok(json.scalar()?.number()))?,
//!         _ => json.skip()?,
//!     }
//! }
//! assert_eq!(sizes, [Some(3.0), None, Some(4.5)]);
//! # Ok::<(), tracehost_json::Error>(())
//! ```

mod reader;
mod scalar;
mod strings;
#[cfg(test)]
mod tests;
mod value;

pub use reader::{Kind, Reader};
pub use scalar::Scalar;
use std::fmt;
pub use value::Value;

/// How deeply arrays and objects may be nested.
pub const MAX_DEPTH: usize = 100_000;
/// How many bytes of a string are kept.
pub const MAX_STRING: usize = 16 << 20;

/// Why reading stopped.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error {
    /// What was wrong.
    pub cause: Cause,
    /// Where in the file.
    pub offset: u64,
}

/// What an [`Error`] is of.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// The file ended within a value.
    End,
    /// The bytes are no JSON.
    Syntax,
    /// They are JSON, but not the kind of value that was asked for.
    Shape,
    /// Values are nested too deeply.
    TooDeep,
    /// A [`Value`] is too large to hold.
    TooLarge,
    /// The file could not be read.
    Unreadable(std::io::ErrorKind),
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.cause {
            Cause::End => write!(out, "it is cut short")?,
            Cause::Syntax => write!(out, "its JSON is damaged")?,
            Cause::Shape => write!(out, "it has a kind of value that does not belong")?,
            Cause::TooDeep => write!(out, "its JSON is nested too deeply")?,
            Cause::TooLarge => write!(out, "one of its parts has more than {} MiB", Value::MAX_BYTES >> 20)?,
            Cause::Unreadable(kind) => write!(out, "it cannot be read ({kind})")?,
        }
        write!(out, " at offset {}", self.offset)
    }
}

impl std::error::Error for Error {}

/// The result of reading.
pub type Result<T = ()> = std::result::Result<T, Error>;

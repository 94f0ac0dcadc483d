//! Typed values: the fields of events, the arguments of slices and the labels of samples.

use crate::{Blob, StackId};
use std::fmt;

/// The value of an event's field or of a slice's argument.
#[derive(Debug, Clone, Copy, PartialEq)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Value<'a> {
    Signed(i64),
    Unsigned(u64),
    Float(f64),
    Bool(bool),
    Text(&'a [u8]),
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text.as_bytes())
    }
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Signed(number) => number.fmt(out),
            Self::Unsigned(number) => number.fmt(out),
            Self::Float(number) => number.fmt(out),
            Self::Bool(truth) => truth.fmt(out),
            Self::Text(text) => String::from_utf8_lossy(text).fmt(out),
        }
    }
}

/// A fact about a sample, by which the user may filter and group.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Label {
    /// Such as `endpoint`.
    pub key: String,
    /// Its value.
    pub value: LabelValue,
}

/// The value of a [`Label`].
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum LabelValue {
    /// Any text.
    Text(String),
    /// A quantity.
    Number {
        /// How many.
        value: i64,
        /// Of what. It may be empty.
        unit: String,
    },
}

impl fmt::Display for LabelValue {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => out.write_str(text),
            Self::Number { value, unit } if unit.is_empty() => write!(out, "{value}"),
            Self::Number { value, unit } => write!(out, "{value} {unit}"),
        }
    }
}

/// The byte that starts each packed argument.
mod tag {
    pub const SIGNED: u8 = b'i';
    pub const UNSIGNED: u8 = b'u';
    pub const FLOAT: u8 = b'f';
    pub const BOOL: u8 = b'b';
    pub const TEXT: u8 = b's';
    /// It is no argument, and comes after them all.
    pub const STACK: u8 = b'k';
}

/// The arguments of one slice, packed into bytes. A reader keeps one and clears it for each slice.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Arguments(Vec<u8>);

impl Arguments {
    /// No arguments.
    pub const NONE: Self = Self(Vec::new());

    /// Adds one, unless there are more already than a slice can keep.
    pub fn push(&mut self, key: &str, value: Value<'_>) {
        if self.is_full() {
            return;
        }
        match value {
            Value::Signed(number) => self.push_word(tag::SIGNED, key, number.cast_unsigned()),
            Value::Unsigned(number) => self.push_word(tag::UNSIGNED, key, number),
            Value::Float(number) => self.push_word(tag::FLOAT, key, number.to_bits()),
            Value::Bool(truth) => self.push_word(tag::BOOL, key, truth.into()),
            Value::Text(text) => {
                self.0.push(tag::TEXT);
                self.push_sized(key.as_bytes());
                self.push_sized(text);
            }
        }
    }

    /// Adds the stack that the slice began on. Nothing may follow it.
    pub fn push_stack(&mut self, StackId(stack): StackId) {
        self.push_word(tag::STACK, "", stack.into());
    }

    fn push_word(&mut self, tag: u8, key: &str, word: u64) {
        self.0.push(tag);
        self.push_sized(key.as_bytes());
        self.0.extend_from_slice(&word.to_le_bytes());
    }

    fn push_sized(&mut self, bytes: &[u8]) {
        let kept = &bytes[..bytes.len().min(Blob::MAX_LENGTH)];
        self.0.extend_from_slice(&(kept.len() as u32).to_le_bytes());
        self.0.extend_from_slice(kept);
    }

    /// Whether any more would be dropped.
    pub fn is_full(&self) -> bool {
        self.0.len() >= Blob::MAX_LENGTH
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Removes them all.
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Their packed form, to be stored.
    pub fn packed(&self) -> &[u8] {
        &self.0
    }

    /// Each key and value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, Value<'_>)> {
        unpack(&self.0)
    }
}

/// The keys and values in packed arguments, up to one that is cut off.
pub(crate) fn unpack(mut packed: &[u8]) -> impl Iterator<Item = (&str, Value<'_>)> {
    std::iter::from_fn(move || if packed.first() == Some(&tag::STACK) { None } else { take_argument(&mut packed) })
}

/// The stack among packed arguments, or none.
pub(crate) fn stack_in(mut packed: &[u8]) -> StackId {
    while let Some(&tag) = packed.first() {
        match take_argument(&mut packed) {
            Some((_, Value::Unsigned(stack))) if tag == tag::STACK => return StackId(stack as u32),
            Some(_) => {}
            None => break,
        }
    }
    StackId::NONE
}

fn take_argument<'a>(rest: &mut &'a [u8]) -> Option<(&'a str, Value<'a>)> {
    let tag = *rest.split_off_first()?;
    let key = str::from_utf8(take_sized(rest)?).ok()?;
    if tag == tag::TEXT {
        return Some((key, Value::Text(take_sized(rest)?)));
    }
    let word = u64::from_le_bytes(rest.split_off(..8)?.try_into().ok()?);
    let value = match tag {
        tag::SIGNED => Value::Signed(word.cast_signed()),
        tag::FLOAT => Value::Float(f64::from_bits(word)),
        tag::BOOL => Value::Bool(word != 0),
        _ => Value::Unsigned(word),
    };
    Some((key, value))
}

fn take_sized<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?);
    rest.split_off(..length as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_keep_their_types_and_a_cut_one_is_dropped() {
        let given = [
            ("a", Value::Signed(-1)),
            ("b.c", Value::Unsigned(u64::MAX)),
            ("", Value::Float(0.5)),
            ("d", Value::Bool(true)),
            ("e", Value::Text(b"1\0x")),
        ];
        let mut arguments = Arguments::default();
        for (key, value) in given {
            arguments.push(key, value);
        }
        assert_eq!(Vec::from_iter(arguments.iter()), given);
        let packed = arguments.packed();
        assert_eq!(Vec::from_iter(unpack(&packed[..packed.len() - 1])), given[..4]);
    }
}

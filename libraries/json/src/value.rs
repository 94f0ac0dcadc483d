//! A part of a file that is held in memory, for formats whose tables refer to each other.

use crate::{Cause, Kind, Reader, Result, Scalar};
use std::ops::Index;

/// How deep a [`Value`] goes. What lies deeper becomes null.
const MAX_DEPTH: usize = 64;

/// Any value. What is asked of one of another sort is empty or none.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Value {
    /// `null`, or a number that is not finite.
    #[default]
    Null,
    /// `true` or `false`.
    Bool(bool),
    /// A finite number.
    Number(f64),
    /// A string.
    Text(Box<str>),
    /// An array of numbers and nulls, which are NaN here. It takes a third of the memory of any other.
    Numbers(Box<[f64]>),
    /// Any other array.
    Array(Box<[Value]>),
    /// An object's members, in their order.
    Object(Box<[(Box<str>, Value)]>),
}

/// A member of an object, or null.
impl Index<&str> for Value {
    type Output = Self;

    fn index(&self, wanted: &str) -> &Self {
        self.members().iter().find(|(key, _)| **key == *wanted).map_or(&Self::Null, |(_, member)| member)
    }
}

impl Value {
    /// How much of a file one may be made of.
    pub const MAX_BYTES: u64 = 512 << 20;

    /// Whether it is null or missing.
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// The number that it is.
    pub fn number(&self) -> Option<f64> {
        if let Self::Number(number) = self { Some(*number) } else { None }
    }

    /// The string that it is.
    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// An object's members.
    pub fn members(&self) -> &[(Box<str>, Self)] {
        if let Self::Object(members) = self { members } else { &[] }
    }

    /// The elements of an array that is not all numbers and nulls.
    pub fn elements(&self) -> &[Self] {
        if let Self::Array(elements) = self { elements } else { &[] }
    }

    /// How many elements an array has.
    pub fn length(&self) -> usize {
        if let Self::Numbers(numbers) = self { numbers.len() } else { self.elements().len() }
    }

    /// An element of an array, or null. Use [`number_at`](Self::number_at) for a number.
    pub fn at(&self, index: usize) -> &Self {
        self.elements().get(index).unwrap_or(&Self::Null)
    }

    /// The number at a position of an array.
    #[inline]
    pub fn number_at(&self, index: usize) -> Option<f64> {
        match self {
            Self::Numbers(numbers) => numbers.get(index).copied().filter(|number| !number.is_nan()),
            _ => self.at(index).number(),
        }
    }

    fn of_number(number: f64) -> Self {
        if number.is_nan() { Self::Null } else { Self::Number(number) }
    }
}

impl Reader<'_> {
    /// All of the next value.
    pub fn value(&mut self) -> Result<Value> {
        self.value_within(0, self.offset() + Value::MAX_BYTES)
    }

    #[inline]
    fn value_within(&mut self, depth: usize, limit: u64) -> Result<Value> {
        if self.offset() > limit {
            return Err(self.error(Cause::TooLarge));
        }
        match self.kind()? {
            Kind::Array if depth < MAX_DEPTH => self.array_within(depth + 1, limit),
            Kind::Object if depth < MAX_DEPTH => self.object_within(depth + 1, limit),
            _ => Ok(match self.scalar()? {
                Scalar::Bool(truth) => Value::Bool(truth),
                number @ Scalar::Number(_) => number.number().map_or(Value::Null, Value::Number),
                text @ Scalar::Text(_) => Value::Text(text.text().into()),
                Scalar::Null | Scalar::Other => Value::Null,
            }),
        }
    }

    fn array_within(&mut self, depth: usize, limit: u64) -> Result<Value> {
        let mut numbers = Vec::new();
        let mut elements = Vec::new();
        self.enter_array()?;
        while self.has_element()? {
            match self.value_within(depth, limit)? {
                Value::Number(number) if elements.is_empty() => numbers.push(number),
                Value::Null if elements.is_empty() => numbers.push(f64::NAN),
                other => {
                    elements.extend(numbers.drain(..).map(Value::of_number));
                    elements.push(other);
                }
            }
        }
        Ok(if elements.is_empty() { Value::Numbers(numbers.into()) } else { Value::Array(elements.into()) })
    }

    fn object_within(&mut self, depth: usize, limit: u64) -> Result<Value> {
        let mut members = Vec::new();
        self.enter_object()?;
        while let Some(key) = self.next_key()? {
            let key = String::from_utf8_lossy(key).into();
            members.push((key, self.value_within(depth, limit)?));
        }
        Ok(Value::Object(members.into()))
    }
}

//! The typed fields of events, and arguments of slices, by column.

use tracehost_model::{StringId, Table, Value};

/// One value.
#[derive(Debug, Clone, Copy)]
pub struct Field {
    /// An index into [`Values::names`].
    pub name: u32,
    /// The plugin API's letter for its type.
    pub letter: u8,
    /// A number's bits, or a text's length.
    pub value: u64,
}

/// The values of a batch of rows.
#[derive(Debug, Default)]
pub struct Values {
    /// How many of `fields` are each row's.
    pub counts: Vec<u32>,
    /// Each row's in turn.
    pub fields: Vec<Field>,
    /// Their names.
    pub names: Table<StringId, String>,
    /// The texts' bytes, in turn.
    pub text: Vec<u8>,
}

impl Values {
    pub(super) fn begin_row(&mut self) {
        self.counts.push(0);
    }

    #[inline]
    pub(super) fn push(&mut self, name: &str, value: Value) {
        let StringId(name) = self.names.intern(name);
        self.fields.push(match value {
            Value::Signed(number) => Field { name, letter: b'i', value: number.cast_unsigned() },
            Value::Unsigned(number) => Field { name, letter: b'u', value: number },
            Value::Float(number) => Field { name, letter: b'f', value: number.to_bits() },
            Value::Bool(truth) => Field { name, letter: b'b', value: truth.into() },
            Value::Text(text) => {
                self.text.extend_from_slice(text);
                Field { name, letter: b's', value: text.len() as u64 }
            }
        });
        if let Some(count) = self.counts.last_mut() {
            *count += 1;
        }
    }
}

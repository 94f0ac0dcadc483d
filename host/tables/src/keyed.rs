//! The rows that `arguments` and `fields` have in common: a key, and a value in the one column of its type.

use crate::{
    Cell,
    Spread::{Many, Unique},
    definition::Definition,
};
use foldhash::HashSet;
use std::sync::Arc;
use tracehost_model::Value;

enum Typed {
    Integer(i64),
    Real(f64),
    Boolean(bool),
    Text(Box<str>),
}

pub(crate) struct Keyed {
    /// Of its slice or its event.
    id: u64,
    key: Arc<str>,
    value: Typed,
}

/// The keys of a batch, which its rows share.
#[derive(Default)]
pub(crate) struct Keys(HashSet<Arc<str>>);

impl Keys {
    /// An unsigned number keeps its bits, as in Perfetto's tables.
    pub fn row(&mut self, id: u64, key: &str, value: Value) -> Keyed {
        let Self(known) = self;
        let key = known.get(key).cloned().unwrap_or_else(|| {
            let key: Arc<str> = key.into();
            known.insert(key.clone());
            key
        });
        let value = match value {
            Value::Signed(number) => Typed::Integer(number),
            Value::Unsigned(number) => Typed::Integer(number.cast_signed()),
            Value::Float(number) => Typed::Real(number),
            Value::Bool(truth) => Typed::Boolean(truth),
            Value::Text(bytes) => Typed::Text(String::from_utf8_lossy(bytes).into()),
        };
        Keyed { id, key, value }
    }
}

impl Definition<Keyed> {
    pub fn keyed_by(self, id: &str) -> Self {
        self.integer(id, Unique, |row, _| Cell::integer(row.own.id))
            .text("key", Many, |row, _| Cell::Text(&row.own.key))
            .integer("int_value", Unique, |row, _| match row.own.value {
                Typed::Integer(number) => Cell::Integer(number),
                _ => Cell::Null,
            })
            .real("real_value", |row, _| match row.own.value {
                Typed::Real(number) => Cell::Real(number),
                _ => Cell::Null,
            })
            .boolean("bool_value", |row, _| match row.own.value {
                Typed::Boolean(truth) => Cell::integer(truth),
                _ => Cell::Null,
            })
            .text("text_value", Many, |row, _| match &row.own.value {
                Typed::Text(text) => Cell::Text(text),
                _ => Cell::Null,
            })
    }
}

//! `argument(SLICE_ID, KEY)` and `field(EVENT_ID, KEY)`: one value of `arguments` or `fields`, whatever its type.

use super::PURE;
use crate::session::{Memory, Session, failure};
use foldhash::HashMap;
use rusqlite::{
    Connection, Result,
    functions::Context,
    types::{Value, ValueRef},
};
use std::cell::RefCell;
use tracehost_tables::{Cell, Used};

/// Where both tables have these columns. The values follow, one column for each type.
const ID: usize = 2;
const KEY: usize = 3;
const VALUES: std::ops::Range<usize> = 4..8;

/// The values of one key, by rising id.
struct OfKey {
    values: Vec<(i64, Value)>,
    _memory: Memory,
}

struct Lookup {
    session: Session,
    table: &'static str,
    /// A key is read when it is first asked for.
    keys: RefCell<HashMap<String, OfKey>>,
}

impl Lookup {
    fn read(&self, key: &str) -> Result<OfKey> {
        let table = self.session.tables.find(self.table).map_err(failure)?;
        let mut scan = self.session.scan(&**table, Used::ALL)?;
        let mut memory = self.session.memory();
        let mut values = Vec::new();
        while let Some(batch) = scan.next_batch()? {
            let mut bytes = 0;
            for row in (0..batch.row_count()).filter(|row| batch.cell(*row, KEY) == Cell::Text(key)) {
                let Cell::Integer(id) = batch.cell(row, ID) else { continue };
                let value = match VALUES.map(|column| batch.cell(row, column)).find(|cell| *cell != Cell::Null) {
                    Some(Cell::Integer(number)) => Value::Integer(number),
                    Some(Cell::Real(number)) => Value::Real(number),
                    Some(Cell::Text(text)) => {
                        bytes += text.len();
                        Value::Text(text.into())
                    }
                    _ => Value::Null,
                };
                bytes += size_of::<(i64, Value)>();
                values.push((id, value));
            }
            memory.grow_by(bytes)?;
        }
        values.sort_by_key(|(id, _)| *id);
        Ok(OfKey { values, _memory: memory })
    }

    /// Of a key that a slice has twice, the end's value follows the begin's, and holds.
    fn find(&self, context: &Context) -> Result<Value> {
        let (id, key) = match (context.get_raw(0), context.get_raw(1)) {
            (ValueRef::Null, _) | (_, ValueRef::Null) => return Ok(Value::Null),
            (ValueRef::Integer(id), ValueRef::Text(key)) => (id, String::from_utf8_lossy(key)),
            _ => return Err(failure("argument() and field() take an id, and then a key in single quotes")),
        };
        let mut keys = self.keys.borrow_mut();
        if !keys.contains_key(&*key) {
            keys.insert(key.to_string(), self.read(&key)?);
        }
        let values = &keys[&*key].values;
        match values[..values.partition_point(|(other, _)| *other <= id)].last() {
            Some((found, value)) if *found == id => Ok(value.clone()),
            _ => Ok(Value::Null),
        }
    }
}

pub(super) fn register(connection: &Connection, session: &Session) -> Result<()> {
    for (name, table) in [("argument", "arguments"), ("field", "fields")] {
        let lookup = Lookup { session: session.clone(), table, keys: RefCell::default() };
        connection.create_scalar_function(name, 2, PURE, move |context| lookup.find(context))?;
    }
    Ok(())
}

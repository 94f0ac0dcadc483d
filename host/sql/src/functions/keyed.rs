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
use tracehost_model::StringId;
use tracehost_tables::{Cell, Texts, Used};

/// Where both tables have these columns. The values follow, one column for each type.
const ID: usize = 2;
const KEY: usize = 3;
const VALUES: std::ops::Range<usize> = 4..8;

#[derive(Clone, Copy)]
enum Kept {
    Integer(i64),
    Real(f64),
    Text(StringId),
}

/// The values of one key, by rising id.
struct OfKey {
    values: Vec<(i64, Kept)>,
    texts: Texts,
    memory: Memory,
}

impl OfKey {
    fn add(&mut self, id: i64, cell: Cell) {
        let value = match cell {
            Cell::Null => return,
            Cell::Integer(number) => Kept::Integer(number),
            Cell::Real(number) => Kept::Real(number),
            Cell::Text(text) => Kept::Text(self.texts.intern(text)),
        };
        self.values.push((id, value));
    }

    /// Of a key that a slice has twice, the end's value follows the begin's, and holds.
    fn get(&self, id: i64) -> Value {
        match self.values[..self.values.partition_point(|(other, _)| *other <= id)].last() {
            Some(&(found, value)) if found == id => match value {
                Kept::Integer(number) => Value::Integer(number),
                Kept::Real(number) => Value::Real(number),
                Kept::Text(text) => Value::Text(self.texts.table()[text].clone()),
            },
            _ => Value::Null,
        }
    }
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
        let mut found = OfKey { values: Vec::new(), texts: Texts::default(), memory: self.session.memory() };
        while let Some(batch) = scan.next_batch()? {
            for row in (0..batch.row_count()).filter(|row| batch.cell(*row, KEY) == Cell::Text(key)) {
                let Cell::Integer(id) = batch.cell(row, ID) else { continue };
                for column in VALUES {
                    found.add(id, batch.cell(row, column));
                }
            }
            found.memory.grow_to(size_of_val(&found.values[..]) + found.texts.bytes())?;
        }
        found.values.sort_by_key(|(id, _)| *id);
        Ok(found)
    }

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
        Ok(keys[&*key].get(id))
    }
}

pub(super) fn register(connection: &Connection, session: &Session) -> Result<()> {
    for (name, table) in [("argument", "arguments"), ("field", "fields")] {
        let lookup = Lookup { session: session.clone(), table, keys: RefCell::default() };
        connection.create_scalar_function(name, 2, PURE, move |context| lookup.find(context))?;
    }
    Ok(())
}

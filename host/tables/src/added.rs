//! A table that a plugin has made.

use crate::{Batch, Batches, Cell, Context, Description, Kind, Table, Used, Value};
use std::{io, sync::Arc};
use tracehost_view::View;

pub(crate) struct Added {
    description: Description,
    rows: Rows,
}

#[derive(Clone)]
struct Rows(Arc<Vec<Vec<Value>>>);

/// Such a name is safe in SQL and as that of a file.
fn check_name(name: &str) -> Result<(), String> {
    let is_plain = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
    if is_plain && name.len() <= 64 && name.starts_with(|first: char| first.is_ascii_lowercase()) {
        return Ok(());
    }
    Err(format!("{name:?} is not up to 64 lower-case letters, digits and underscores, with a letter first"))
}

fn fits(value: &Value, kind: Kind) -> bool {
    match value {
        Value::Null => true,
        Value::Integer(number) => kind == Kind::Integer || (kind == Kind::Boolean && matches!(number, 0 | 1)),
        Value::Real(_) => kind == Kind::Real,
        Value::Text(_) => kind == Kind::Text,
    }
}

impl Added {
    pub fn new(description: Description, rows: Vec<Vec<Value>>) -> Result<Self, String> {
        let Description { name, columns, .. } = &description;
        check_name(name)?;
        if !(1..=Used::MAX_COLUMNS).contains(&columns.len()) {
            return Err(format!("the table `{name}` must have 1 to {} columns", Used::MAX_COLUMNS));
        }
        for (position, column) in columns.iter().enumerate() {
            check_name(&column.name)?;
            if description.position(&column.name) != Some(position) {
                return Err(format!("the table `{name}` has two columns `{}`", column.name));
            }
        }
        for (number, row) in (1..).zip(&rows) {
            if row.len() != columns.len() {
                return Err(format!("row {number} of `{name}` has {} values, and not {}", row.len(), columns.len()));
            }
            if let Some((_, column)) = row.iter().zip(columns).find(|(value, column)| !fits(value, column.kind)) {
                return Err(format!("in row {number} of `{name}`, `{}` is not {}", column.name, column.kind.name()));
            }
        }
        Ok(Self { description, rows: Rows(rows.into()) })
    }
}

impl Batch for Rows {
    fn row_count(&self) -> usize {
        let Self(rows) = self;
        rows.len()
    }

    fn cell(&self, row: usize, column: usize) -> Cell<'_> {
        let Self(rows) = self;
        rows[row][column].cell()
    }
}

impl Table for Added {
    fn description(&self) -> &Description {
        &self.description
    }

    fn estimated_rows(&self, _: &View) -> usize {
        self.rows.row_count()
    }

    fn open(&self, _: &Arc<Context>, _: Used) -> io::Result<Batches> {
        let mut unread = (self.rows.row_count() > 0).then(|| Box::new(self.rows.clone()) as Box<dyn Batch>);
        Ok(Box::new(move || Ok(unread.take())))
    }
}

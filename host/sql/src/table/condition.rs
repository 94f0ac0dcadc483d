//! What a `WHERE` or an `ON` asks of one column.
//!
//! SQLite checks each row again. So a condition may let too many rows pass, and does wherever SQLite's conversions
//! between types could matter. It never drops one that SQLite would keep.

use rusqlite::types::ValueRef;
use tracehost_tables::{Batch, Cell, Kind};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Relation {
    Equal,
    /// `>` or `>=`.
    Above,
    /// `<` or `<=`.
    Below,
}

/// A condition whose value is not known yet.
#[derive(Debug, Clone, Copy)]
pub(super) struct Comparison {
    pub column: usize,
    pub kind: Kind,
    pub relation: Relation,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Wanted {
    Nothing,
    /// Both ends are included.
    Between(i64, i64),
    Text(String),
    Anything,
}

#[derive(Debug, Clone)]
pub(super) struct Condition {
    pub column: usize,
    pub wanted: Wanted,
}

impl Comparison {
    /// Whether it can narrow a scan at all.
    pub fn is_useful(self) -> bool {
        match self.kind {
            Kind::Integer | Kind::Boolean => true,
            Kind::Text => self.relation == Relation::Equal,
            Kind::Real => false,
        }
    }

    /// For a value that lies from `floor` to `ceiling`.
    fn between(self, floor: i64, ceiling: i64) -> Wanted {
        match self.relation {
            Relation::Equal => Wanted::Between(floor, ceiling),
            Relation::Above => Wanted::Between(floor, i64::MAX),
            Relation::Below => Wanted::Between(i64::MIN, ceiling),
        }
    }

    pub fn with(self, value: ValueRef) -> Condition {
        let is_text = self.kind == Kind::Text;
        let wanted = match value {
            ValueRef::Null => Wanted::Nothing,
            ValueRef::Integer(number) if !is_text => self.between(number, number),
            ValueRef::Real(number) if !is_text => self.between(number.floor() as i64, number.ceil() as i64),
            ValueRef::Text(bytes) if is_text => match str::from_utf8(bytes) {
                Ok(text) => Wanted::Text(text.into()),
                Err(_) => Wanted::Anything,
            },
            _ => Wanted::Anything,
        };
        Condition { column: self.column, wanted }
    }
}

/// Whether a row may pass all of `conditions`.
#[inline]
pub(super) fn passes(conditions: &[Condition], batch: &dyn Batch, row: usize) -> bool {
    conditions.iter().all(|condition| match (&condition.wanted, batch.cell(row, condition.column)) {
        (Wanted::Anything, _) => true,
        (Wanted::Between(least, most), Cell::Integer(number)) => (*least..=*most).contains(&number),
        (Wanted::Text(wanted), Cell::Text(text)) => wanted == text,
        _ => false,
    })
}

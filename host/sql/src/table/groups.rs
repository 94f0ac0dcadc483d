//! A table's rows in order, by counting those that are equal and giving each that many times.

use super::{condition::passes, plan::Plan};
use crate::session::{Memory, Session, failure};
use foldhash::HashMap;
use rusqlite::Result;
use std::{cmp::Ordering, sync::Arc};
use tracehost_tables::{Cell, Cells, Table};

/// What a group takes, beside its key and its cells.
const GROUP_BYTES: usize = 64;

pub(super) struct Groups {
    /// By the table's column, each group's cell. Those that are not used are empty.
    columns: Vec<Cells>,
    counts: Vec<u64>,
    sorted: Vec<usize>,
    memory: Memory,
}

/// Equal cells, and only those, add equal bytes.
#[inline]
fn add_to_key(cell: Cell, key: &mut Vec<u8>) {
    match cell {
        Cell::Null => key.push(0),
        Cell::Integer(number) => {
            key.push(1);
            key.extend(number.to_ne_bytes());
        }
        Cell::Real(number) => {
            key.push(2);
            key.extend(number.to_ne_bytes());
        }
        Cell::Text(text) => {
            key.push(3);
            key.extend_from_slice(text.as_bytes());
            // No UTF-8 has this byte.
            key.push(0xff);
        }
    }
}

/// As SQLite sorts the cells of one column.
fn compare(one: Cell, other: Cell) -> Ordering {
    match (one, other) {
        (Cell::Integer(one), Cell::Integer(other)) => one.cmp(&other),
        (Cell::Real(one), Cell::Real(other)) => one.total_cmp(&other),
        (Cell::Text(one), Cell::Text(other)) => one.cmp(other),
        _ => (one != Cell::Null).cmp(&(other != Cell::Null)),
    }
}

impl Groups {
    pub fn count(session: &Session, table: &dyn Table, plan: &Plan) -> Result<Self> {
        let columns = table.description().columns.iter().map(|column| Cells::new(column.kind)).collect();
        let mut groups = Self { columns, counts: Vec::new(), sorted: Vec::new(), memory: session.memory() };
        match table.known_counts(session.tables.context(), plan.used).map_err(failure)? {
            Some(known) => {
                for (value, count) in known {
                    groups.columns[plan.order[0]].extend([value.cell()].into_iter());
                    groups.counts.push(count);
                }
            }
            None => groups.scan(session, table, plan)?,
        }
        let columns: Vec<&Cells> = plan.order.iter().map(|column| &groups.columns[*column]).collect();
        let mut sorted: Vec<usize> = (0..groups.counts.len()).collect();
        sorted.sort_unstable_by(|one, other| {
            let mut orderings = columns.iter().map(|column| compare(column.get(*one), column.get(*other)));
            orderings.find(|ordering| ordering.is_ne()).unwrap_or(Ordering::Equal)
        });
        Ok(Self { sorted, ..groups })
    }

    fn scan(&mut self, session: &Session, table: &dyn Table, plan: &Plan) -> Result<()> {
        let mut columns = plan.order.clone();
        columns.sort_unstable();
        columns.dedup();
        let mut known = HashMap::<Box<[u8]>, usize>::default();
        let mut key_bytes = 0;
        let mut key = Vec::new();
        let mut scan = session.scan(table, plan.used)?;
        while let Some(batch) = scan.next_batch()? {
            for row in (0..batch.row_count()).filter(|row| passes(&plan.constants, &*batch, *row)) {
                key.clear();
                for &column in &columns {
                    add_to_key(batch.cell(row, column), &mut key);
                }
                if let Some(&group) = known.get(&key[..]) {
                    self.counts[group] += 1;
                    continue;
                }
                known.insert(key[..].into(), self.counts.len());
                key_bytes += key.len() + GROUP_BYTES;
                self.counts.push(1);
                for &column in &columns {
                    self.columns[column].extend([batch.cell(row, column)].into_iter());
                }
            }
            self.memory.grow_to(key_bytes + self.columns.iter().map(Cells::bytes).sum::<usize>())?;
        }
        Ok(())
    }
}

pub(super) struct GroupCursor {
    groups: Arc<Groups>,
    /// How many groups have been begun.
    begun: usize,
    group: usize,
    /// How many rows of it are left, with this one.
    left: u64,
}

impl GroupCursor {
    pub fn new(groups: Arc<Groups>) -> Self {
        let mut cursor = Self { groups, begun: 0, group: 0, left: 1 };
        cursor.advance();
        cursor
    }

    #[inline]
    pub fn advance(&mut self) {
        self.left -= 1;
        if self.left == 0
            && let Some(&group) = self.groups.sorted.get(self.begun)
        {
            self.begun += 1;
            self.group = group;
            self.left = self.groups.counts[group];
        }
    }

    #[inline]
    pub fn has_ended(&self) -> bool {
        self.left == 0
    }

    #[inline]
    pub fn cell(&self, column: usize) -> Cell<'_> {
        self.groups.columns[column].get(self.group)
    }
}

//! A table's rows in order, by counting those that are equal and giving each that many times.

use super::{
    condition::passes,
    plan::{Plan, Term},
};
use crate::session::{Memory, Session, failure};
use foldhash::HashMap;
use rusqlite::Result;
use std::{cmp::Ordering, sync::Arc};
use tracehost_tables::{Batch, Cell, Cells, Table};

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

/// Finds each row's group.
struct Grouper<'a> {
    groups: Groups,
    plan: &'a Plan,
    /// The plan's, each once.
    columns: Vec<usize>,
    by_key: HashMap<Box<[u8]>, usize>,
    key_bytes: usize,
}

impl Grouper<'_> {
    /// `count_of` says how many rows one stands for.
    fn add(&mut self, batch: &dyn Batch, count_of: impl Fn(usize) -> u64) -> Result<()> {
        let groups = &mut self.groups;
        let mut key = Vec::new();
        for row in (0..batch.row_count()).filter(|row| passes(&self.plan.constants, batch, *row)) {
            key.clear();
            for &column in &self.columns {
                add_to_key(batch.cell(row, column), &mut key);
            }
            if let Some(&group) = self.by_key.get(&key[..]) {
                groups.counts[group] += count_of(row);
                continue;
            }
            self.by_key.insert(key[..].into(), groups.counts.len());
            self.key_bytes += key.len() + GROUP_BYTES;
            groups.counts.push(count_of(row));
            for &column in &self.columns {
                groups.columns[column].extend([batch.cell(row, column)].into_iter());
            }
        }
        groups.memory.grow_to(self.key_bytes + groups.columns.iter().map(Cells::bytes).sum::<usize>())
    }
}

impl Groups {
    pub fn count(session: &Session, table: &dyn Table, plan: &Plan) -> Result<Self> {
        let cells = table.description().columns.iter().map(|column| Cells::new(column.kind)).collect();
        let groups = Self { columns: cells, counts: Vec::new(), sorted: Vec::new(), memory: session.memory() };
        let mut columns: Vec<usize> = plan.order.iter().map(|term| term.column).collect();
        columns.sort_unstable();
        columns.dedup();
        let mut grouper = Grouper { groups, plan, columns, by_key: HashMap::default(), key_bytes: 0 };
        if let Some(counted) = table.counted(session.tables.context(), plan.used).map_err(failure)? {
            grouper.add(&*counted.rows, |row| counted.counts[row])?;
        } else {
            let mut scan = session.scan(table, plan.used)?;
            while let Some(batch) = scan.next_batch()? {
                grouper.add(&*batch, |_| 1)?;
            }
        }
        Ok(grouper.groups.sorted_by(&plan.order))
    }

    fn compare_by(&self, term: Term, one: usize, other: usize) -> Ordering {
        let cells = &self.columns[term.column];
        let ordering = compare(cells.get(one), cells.get(other));
        if term.is_descending { ordering.reverse() } else { ordering }
    }

    fn sorted_by(self, order: &[Term]) -> Self {
        let mut sorted: Vec<usize> = (0..self.counts.len()).collect();
        sorted.sort_unstable_by(|one, other| {
            let mut orderings = order.iter().map(|term| self.compare_by(*term, *one, *other));
            orderings.find(|ordering| ordering.is_ne()).unwrap_or(Ordering::Equal)
        });
        Self { sorted, ..self }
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

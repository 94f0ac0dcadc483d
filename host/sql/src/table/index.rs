//! A sorted copy of a table, for scans that are repeated with other values.

use super::{
    condition::{Condition, Wanted, passes},
    plan::Plan,
};
use crate::session::{Memory, Session, failure};
use rusqlite::Result;
use std::{ops::Range, sync::Arc};
use tracehost_model::StringId;
use tracehost_tables::{Cell, Cells, Table};

pub(super) struct Index {
    /// By the table's column. Those that are not used are empty.
    columns: Vec<Cells>,
    /// Each row's position in the table.
    positions: Vec<usize>,
    /// The columns that `sorted` rises by. A text rises by its id.
    keys: Vec<usize>,
    sorted: Vec<u32>,
    _memory: Memory,
}

impl Index {
    pub fn build(session: &Session, table: &dyn Table, plan: &Plan) -> Result<Self> {
        let keys = plan.keys();
        let mut columns: Vec<Cells> =
            table.description().columns.iter().map(|column| Cells::new(column.kind)).collect();
        let mut positions = Vec::new();
        let mut memory = session.memory();
        let mut scan = session.scan(table, plan.used)?;
        let mut earlier = 0;
        while let Some(batch) = scan.next_batch()? {
            // A null equals nothing, and lies in no range.
            let has_keys = |row: usize| keys.iter().all(|key| batch.cell(row, *key) != Cell::Null);
            let kept: Vec<usize> =
                (0..batch.row_count()).filter(|row| passes(&plan.constants, &*batch, *row) && has_keys(*row)).collect();
            for (at, column) in columns.iter_mut().enumerate() {
                if plan.used.has(at) {
                    column.extend(kept.iter().map(|row| batch.cell(*row, at)));
                }
            }
            positions.extend(kept.iter().map(|row| earlier + row));
            earlier += batch.row_count();
            let of_rows = positions.len() * (size_of::<usize>() + size_of::<u32>());
            memory.grow_to(of_rows + columns.iter().map(Cells::bytes).sum::<usize>())?;
        }
        let count = u32::try_from(positions.len()).map_err(|_| failure("a table is too large to be joined"))?;
        let mut sorted: Vec<u32> = (0..count).collect();
        let key_of = |row: u32| keys.iter().map(|key| &columns[*key]).map(move |column| number(column, row));
        sorted.sort_unstable_by(|one, other| key_of(*one).cmp(key_of(*other)).then(one.cmp(other)));
        Ok(Self { columns, positions, keys, sorted, _memory: memory })
    }

    /// The least and the greatest number that pass in a column. None if none does.
    fn bounds(&self, column: usize, conditions: &[Condition]) -> Option<(i64, i64)> {
        let mut least = i64::MIN;
        let mut most = i64::MAX;
        for condition in conditions.iter().filter(|condition| condition.column == column) {
            let (from, to) = match &condition.wanted {
                Wanted::Nothing => return None,
                Wanted::Anything => continue,
                Wanted::Between(from, to) => (*from, *to),
                Wanted::Text(text) => {
                    let StringId(id) = self.columns[column].texts.table().find(text)?;
                    (id.into(), id.into())
                }
            };
            least = least.max(from);
            most = most.min(to);
        }
        (least <= most).then_some((least, most))
    }

    /// The part of `sorted` that may pass.
    fn find(&self, conditions: &[Condition]) -> Range<usize> {
        let mut found = 0..self.sorted.len();
        for &key in &self.keys {
            let Some((least, most)) = self.bounds(key, conditions) else { return 0..0 };
            let column = &self.columns[key];
            let rows = &self.sorted[found.clone()];
            let start = found.start + rows.partition_point(|row| number(column, *row) < least);
            found = start..found.start + rows.partition_point(|row| number(column, *row) <= most);
            // The next key is sorted only within one value of this.
            if least < most {
                break;
            }
        }
        found
    }
}

#[inline]
fn number(column: &Cells, row: u32) -> i64 {
    column.values[row as usize].cast_signed()
}

pub(super) struct IndexCursor {
    index: Arc<Index>,
    /// The part of [`Index::sorted`] that is left.
    left: Range<usize>,
}

impl IndexCursor {
    pub fn new(index: Arc<Index>, conditions: &[Condition]) -> Self {
        Self { left: index.find(conditions), index }
    }

    #[inline]
    pub fn advance(&mut self) {
        self.left.start += 1;
    }

    #[inline]
    pub fn has_ended(&self) -> bool {
        self.left.is_empty()
    }

    fn row(&self) -> usize {
        self.index.sorted[self.left.start] as usize
    }

    #[inline]
    pub fn cell(&self, column: usize) -> Cell<'_> {
        self.index.columns[column].get(self.row())
    }

    pub fn position(&self) -> usize {
        self.index.positions[self.row()]
    }
}

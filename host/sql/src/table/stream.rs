//! Reading a table as it comes.

use super::{
    condition::{Condition, passes},
    plan::Plan,
};
use crate::session::{Scan, Session};
use rusqlite::Result;
use tracehost_tables::{Batch, Cell, Table};

pub(super) struct Stream {
    scan: Scan,
    conditions: Vec<Condition>,
    /// None after the last.
    batch: Option<Box<dyn Batch>>,
    row: usize,
    /// How many rows the earlier batches had.
    earlier: usize,
}

impl Stream {
    /// It stands at the first row that passes.
    pub fn open(session: &Session, table: &dyn Table, plan: &Plan, conditions: Vec<Condition>) -> Result<Self> {
        let mut scan = session.scan(table, plan.used)?;
        let conditions = [plan.constants.clone(), conditions].concat();
        let mut stream = Self { batch: scan.next_batch()?, scan, conditions, row: 0, earlier: 0 };
        stream.seek()?;
        Ok(stream)
    }

    #[inline]
    fn seek(&mut self) -> Result<()> {
        while let Some(batch) = &self.batch {
            let count = batch.row_count();
            while self.row < count {
                if passes(&self.conditions, &**batch, self.row) {
                    return Ok(());
                }
                self.row += 1;
            }
            self.earlier += count;
            self.row = 0;
            self.batch = self.scan.next_batch()?;
        }
        Ok(())
    }

    #[inline]
    pub fn advance(&mut self) -> Result<()> {
        self.row += 1;
        self.seek()
    }

    #[inline]
    pub fn has_ended(&self) -> bool {
        self.batch.is_none()
    }

    #[inline]
    pub fn cell(&self, column: usize) -> Cell<'_> {
        self.batch.as_ref().map_or(Cell::Null, |batch| batch.cell(self.row, column))
    }

    pub fn position(&self) -> usize {
        self.earlier + self.row
    }
}

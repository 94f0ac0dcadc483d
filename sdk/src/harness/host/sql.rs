//! `sql`, which is the host's own. Nobody types at the prompt.

use super::{Answer, allowed, answer, view::View, wit::sql as wit};
use std::{cell::RefCell, time::Duration};
use tracehost_sql::{self as real, Cells, Query};
use tracehost_view::ReadAhead;

mod records {
    use super::wit;
    tracehost_sql::define_records!();
}

/// The host's limits for an input of few rows.
const MAX_MEMORY: usize = 1 << 30;
const MAX_TIME: Duration = Duration::from_secs(10);

pub struct Database(RefCell<real::Database>);

impl Database {
    pub fn new(view: &View) -> Self {
        Self(real::Database::new(view.0.clone()).into())
    }

    pub fn tables(&self) -> Vec<wit::Table> {
        records::tables(&self.0.borrow())
    }

    pub fn add_table(&self, table: &wit::Table, rows: &[Vec<wit::Value>]) -> Answer {
        self.0.borrow_mut().tables.add(allowed(records::description(table.clone())), records::rows(rows.into()))
    }

    pub fn read_table(&self, name: &str) -> Answer<TableReader> {
        Ok(TableReader(answer(self.0.borrow().tables.read_columns(name))?.into()))
    }

    pub fn query(&self, sql: &str, parameters: &[(String, wit::Value)]) -> Answer<Results> {
        let parameters = parameters.iter().map(|(name, value)| (name.clone(), records::value(value.clone()))).collect();
        let query = Query { sql: sql.into(), parameters, max_memory: MAX_MEMORY };
        Ok(Results(answer(self.0.borrow().start(query))?.into()))
    }
}

pub struct Results(RefCell<real::Results>);

impl Results {
    pub fn next(&self) -> Answer<wit::Step> {
        let step = self.0.borrow_mut().poll(MAX_TIME);
        allowed(step.ok_or("it computed for more than its limit of 10 s")).map(records::step)
    }
}

pub struct TableReader(RefCell<ReadAhead<Vec<Cells>>>);

impl TableReader {
    pub fn next(&self) -> Answer<Vec<wit::Cells>> {
        answer(self.0.borrow_mut().next_batch().map(records::columns))
    }
}

pub fn prompt() -> Option<String> {
    None
}

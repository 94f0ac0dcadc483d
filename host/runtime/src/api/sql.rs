//! `sql`.

use super::{Answer, State, answer, view::SharedView, wit::sql as wit};
use crate::{Typed, limits::TICK};
use std::time::{Duration, Instant};
use tracehost_sql::{Cells, Database, Query, Results};
use tracehost_view::ReadAhead;
use wasmtime::{Result, component::Resource};

mod records {
    use super::wit;
    tracehost_sql::define_records!();
}

pub type TableReader = ReadAhead<Vec<Cells>>;

/// What the host keeps of a value, beside its text.
const VALUE_BYTES: u64 = 32;

impl State {
    /// Bills the time that a query has taken. After a prompt, the first reason to stop ends only the query: that is
    /// given, and any other stops the plugin.
    fn reason_to_cancel(&mut self, taken: Duration) -> Result<Option<String>> {
        self.check_interrupt()?;
        let reason = match self.limits.bill(taken) {
            _ if self.has_pending_ctrl_c() => {
                self.interrupts.forget_one();
                "interrupted".into()
            }
            Err(error) if self.may_cancel_query => error.to_string(),
            billed => return billed.map(|()| None),
        };
        self.may_cancel_query = false;
        self.start_step(false);
        Ok(Some(reason))
    }

    /// None if the user has ended the input.
    fn read_statement(&mut self) -> Option<String> {
        let name = self.manifest.name.clone();
        let mut text = String::new();
        loop {
            let prompt = if text.is_empty() { format!("{name}> ") } else { format!("{:>1$}> ", "...", name.len()) };
            match self.ui.read_line(&name, &prompt) {
                Typed::End => return None,
                Typed::CtrlC => text.clear(),
                Typed::Line(line) if text.is_empty() && line.trim().is_empty() => {}
                Typed::Line(line) => text = text + &line + "\n",
            }
            if text.trim_start().starts_with('.') || tracehost_sql::is_complete(&text) {
                self.ui.remember(&name, text.trim());
                return Some(text);
            }
        }
    }
}

impl wit::HostDatabase for State {
    fn new(&mut self, view: Resource<SharedView>) -> Result<Resource<Database>> {
        self.open_large(Database::new(self.view(&view)?))
    }

    fn tables(&mut self, this: Resource<Database>) -> Result<Vec<wit::Table>> {
        Ok(records::tables(self.table.get(&this)?))
    }

    fn add_table(&mut self, this: Resource<Database>, table: wit::Table, rows: Vec<Vec<wit::Value>>) -> Answer<()> {
        let size = |value: &wit::Value| match value {
            wit::Value::Text(text) => VALUE_BYTES + text.len() as u64,
            _ => VALUE_BYTES,
        };
        self.limits.memory.spend(rows.iter().flatten().map(size).sum())?;
        self.limits.messages.spend(1000 + table.about.len() as u64)?;
        Ok(self.table.get_mut(&this)?.tables.add(records::description(table)?, records::rows(rows)))
    }

    fn read_table(&mut self, this: Resource<Database>, name: String) -> Answer<Resource<TableReader>> {
        self.open_if(self.table.get(&this)?.tables.read_columns(&name))
    }

    fn query(
        &mut self,
        this: Resource<Database>,
        sql: String,
        parameters: Vec<(String, wit::Value)>,
    ) -> Answer<Resource<Results>> {
        let parameters = parameters.into_iter().map(|(name, value)| (name, records::value(value))).collect();
        let max_memory = usize::try_from(self.limits.memory.left()).unwrap_or(usize::MAX);
        self.open_if(self.table.get(&this)?.start(Query { sql, parameters, max_memory }))
    }

    fn drop(&mut self, this: Resource<Database>) -> Result<()> {
        self.release_large(this)
    }
}

impl wit::HostResults for State {
    fn next(&mut self, this: Resource<Results>) -> Answer<wit::Step> {
        loop {
            let start = Instant::now();
            let step = self.table.get_mut(&this)?.poll(TICK);
            if let Some(reason) = self.reason_to_cancel(start.elapsed())? {
                self.table.get_mut(&this)?.cancel(&reason);
            } else if let Some(step) = step {
                return Ok(step.map(records::step));
            }
        }
    }

    fn drop(&mut self, this: Resource<Results>) -> Result<()> {
        self.release_large(this)
    }
}

impl wit::HostTableReader for State {
    fn next(&mut self, this: Resource<TableReader>) -> Answer<Vec<wit::Cells>> {
        answer(self.table.get_mut(&this)?.next_batch().map(records::columns))
    }

    fn drop(&mut self, this: Resource<TableReader>) -> Result<()> {
        self.release_large(this)
    }
}

impl wit::Host for State {
    fn prompt(&mut self) -> Result<Option<String>> {
        if !self.writes_to_terminal()? {
            return Ok(None);
        }
        if self.has_pending_ctrl_c() {
            self.interrupts.forget_one();
        }
        self.may_cancel_query = false;
        self.interrupts.tolerate(0);
        let statement = self.read_statement();
        if statement.is_some() {
            self.start_step(false);
            self.interrupts.tolerate(1);
            self.may_cancel_query = true;
        }
        Ok(statement)
    }
}

//! Running a query's statements on a thread, and handing their rows over.
//!
//! The caller only ever waits for a channel. So it can give up at any moment, even while SQLite is inside one slow
//! call.

use crate::{
    Database, Query, connection,
    session::{Session, failure, out_of_memory},
    sqlite::{from_sqlite, to_sqlite},
};
use rusqlite::{Batch, Connection, Error, ErrorCode, Result, Statement, fallible_iterator::FallibleIterator};
use std::{
    io,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
        mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel},
    },
    time::Duration,
};
use tracehost_tables::Value;

const MAX_BATCH_VALUES: usize = 16 << 10;
const MAX_BATCH_TEXT: usize = 4 << 20;
/// A row's texts are copied several times on their way to a plugin.
const MAX_ROW_TEXT: usize = 64 << 20;
/// SQLite recurses once for each subquery or view that lies in another.
const STACK_BYTES: usize = 256 << 20;

/// What a query gives, in its order.
#[derive(Debug, PartialEq)]
pub enum Step {
    /// A statement that gives rows has begun. These are the names of its columns.
    Columns(Vec<String>),
    /// Some of its rows, one after another.
    Rows(Vec<Value>),
    /// Every statement has ended.
    End,
}

/// A query that is under way. Dropping it stops the query.
pub struct Results {
    steps: Receiver<Result<Step, String>>,
    is_cancelled: Arc<AtomicBool>,
    /// Set once it has ended or failed.
    outcome: Option<Result<(), String>>,
}

struct Worker {
    query: Query,
    session: Session,
    views: Arc<Mutex<Vec<String>>>,
    steps: SyncSender<Result<Step, String>>,
}

impl Results {
    pub(crate) fn start(database: &Database, query: Query) -> io::Result<Self> {
        let (sender, steps) = sync_channel(1);
        let is_cancelled = Arc::<AtomicBool>::default();
        let tables = database.tables.clone();
        let session = Session { tables, max_memory: query.max_memory, is_cancelled: is_cancelled.clone() };
        let worker = Worker { query, session, views: database.views.clone(), steps: sender };
        std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || worker.work())?;
        Ok(Self { steps, is_cancelled, outcome: None })
    }

    /// The next step, if it comes within this time.
    pub fn poll(&mut self, patience: Duration) -> Option<Result<Step, String>> {
        if let Some(outcome) = &self.outcome {
            return Some(outcome.clone().map(|()| Step::End));
        }
        let step = match self.steps.recv_timeout(patience) {
            Ok(step) => step,
            Err(RecvTimeoutError::Timeout) => return None,
            Err(RecvTimeoutError::Disconnected) => Err("running it failed".into()),
        };
        match &step {
            Ok(Step::End) => self.outcome = Some(Ok(())),
            Err(problem) => self.outcome = Some(Err(problem.clone())),
            Ok(_) => {}
        }
        Some(step)
    }

    /// Stops it. From then on it fails with `reason`.
    pub fn cancel(&mut self, reason: &str) {
        self.is_cancelled.store(true, Ordering::Relaxed);
        self.outcome = Some(Err(reason.into()));
    }
}

impl Drop for Results {
    fn drop(&mut self) {
        self.is_cancelled.store(true, Ordering::Relaxed);
    }
}

impl Worker {
    fn work(self) {
        let outcome = self.run_all().map(|()| Step::End).map_err(|error| self.explain(&error));
        // Nobody may be listening any more.
        drop(self.steps.send(outcome));
    }

    fn send(&self, step: Step) -> Result<()> {
        self.steps.send(Ok(step)).map_err(|_| failure("interrupted"))
    }

    fn run_all(&self) -> Result<()> {
        if self.query.sql.contains('\0') {
            return Err(failure("it has a NUL character, and so is not SQL"));
        }
        let views = self.views.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let connection = connection::open(&self.session, &views)?;
        let outcome = self.run_statements(&connection);
        if let Ok(now) = connection::views(&connection)
            && now != views
        {
            *self.views.lock().unwrap_or_else(PoisonError::into_inner) = now;
        }
        outcome
    }

    fn run_statements(&self, connection: &Connection) -> Result<()> {
        let mut statements = Batch::new(connection, &self.query.sql);
        while let Some(mut statement) = statements.next()? {
            self.bind(&mut statement)?;
            if statement.column_count() == 0 {
                statement.raw_execute()?;
            } else {
                self.send_rows(&mut statement)?;
            }
        }
        Ok(())
    }

    /// SQLite would take a parameter that has no value for NULL.
    fn bind(&self, statement: &mut Statement) -> Result<()> {
        for position in 1..=statement.parameter_count() {
            let written = statement.parameter_name(position).unwrap_or("?");
            let given = self.query.parameters.iter().rfind(|(name, _)| *name == written[1..]);
            let (_, value) = given.ok_or_else(|| failure(format!("the parameter {written} has no value")))?;
            statement.raw_bind_parameter(position, to_sqlite(value.cell()))?;
        }
        Ok(())
    }

    fn send_rows(&self, statement: &mut Statement) -> Result<()> {
        let names: Vec<String> = statement.column_names().map(String::from).collect();
        let width = names.len();
        self.send(Step::Columns(names))?;
        let mut rows = statement.raw_query();
        let mut values = Vec::new();
        let mut text_bytes = 0;
        while let Some(row) = rows.next()? {
            for column in 0..width {
                let value = from_sqlite(row.get_ref(column)?);
                if let Value::Text(text) = &value {
                    text_bytes += text.len();
                }
                if text_bytes > MAX_BATCH_TEXT + MAX_ROW_TEXT {
                    return Err(failure(format!("a row is above the limit of {} MiB", MAX_ROW_TEXT >> 20)));
                }
                values.push(value);
            }
            if values.len() >= MAX_BATCH_VALUES || text_bytes >= MAX_BATCH_TEXT {
                self.send(Step::Rows(std::mem::take(&mut values)))?;
                text_bytes = 0;
            }
        }
        if values.is_empty() { Ok(()) } else { self.send(Step::Rows(values)) }
    }

    fn explain(&self, error: &Error) -> String {
        const READ_ONLY: &str =
            "the tables are read-only and no file can be reached: only SELECT and views are allowed";
        match error {
            Error::SqlInputError { msg, sql, offset, .. } => {
                // `sql` is what was left of the text.
                let before = self.query.sql.len().saturating_sub(sql.len()) + *offset as usize;
                let line = 1 + self.query.sql.bytes().take(before).filter(|byte| *byte == b'\n').count();
                if self.query.sql.trim().contains('\n') { format!("line {line}: {msg}") } else { msg.clone() }
            }
            _ => match error.sqlite_error_code() {
                Some(ErrorCode::AuthorizationForStatementDenied) => READ_ONLY.into(),
                Some(ErrorCode::OutOfMemory) => out_of_memory(self.query.max_memory),
                Some(ErrorCode::DiskFull | ErrorCode::CannotOpen) => {
                    format!("cannot write a temporary file to sort in: {error}; set TMPDIR to a folder with room")
                }
                _ => error.to_string(),
            },
        }
    }
}

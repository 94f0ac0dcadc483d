//! Read-only SQL over a view's [`Tables`], on SQLite.
//!
//! The tables are virtual, so a query reads only those that it names and copies none that it scans once. Each query has
//! a connection and a thread of its own, which ends soon after its [`Results`] are dropped. This crate knows no
//! plugin and no output format.

mod connection;
mod functions;
mod overlap;
mod records;
mod results;
mod session;
mod sqlite;
mod table;

pub use results::{Results, Step};
pub use sqlite::is_complete;
use std::{
    io,
    sync::{Arc, Mutex, atomic::AtomicUsize},
};
pub use tracehost_tables::{Cells, Column, Description, Kind, Spread, Tables, Value};
use tracehost_view::View;

/// One or more statements, and the values of their parameters.
pub struct Query {
    /// The statements.
    pub sql: String,
    /// By name, without its `:`, `$` or `@`.
    pub parameters: Vec<(String, Value)>,
    /// How many bytes SQLite may take. The indexes of joins and the helper functions may take as many again.
    pub max_memory: usize,
}

/// A view's tables, and the SQL views that queries have defined on them.
pub struct Database {
    /// The tables.
    pub tables: Tables,
    /// The statements that make those SQL views.
    views: Arc<Mutex<Vec<String>>>,
}

/// What the queries of this process hold outside SQLite, in bytes.
static MEMORY_HELD: AtomicUsize = AtomicUsize::new(0);

impl Database {
    /// No row is read yet.
    pub fn new(view: Arc<View>) -> Self {
        Self { tables: Tables::of(view), views: Arc::default() }
    }

    /// Starts a query.
    pub fn start(&self, query: Query) -> io::Result<Results> {
        Results::start(self, query)
    }
}

//! A [`View`] as tables, and SQL over them. `tracehost run query --schema` lists the tables.
//!
//! This exporter is one query. It has every filter of the command line.
//!
//! ```
//! use tracehost_sdk::{Exporter, NoOptions, Result, harness::Harness, output, sql::Database};
//!
//! struct Under;
//! tracehost_sdk::plugin!(Under: exporter);
//!
//! impl Exporter for Under {
//!     type Options = NoOptions;
//!     fn export(_: NoOptions) -> Result {
//!         let sql = "SELECT stack_text(stack_id), count(*) FROM samples WHERE stack_has(stack_id, :name) GROUP BY 1";
//!         let mut text = String::new();
//!         for row in Database::open()?.select(sql, &[("name", "work".into())])? {
//!             text += &format!("{} {}\n", row[0], row[1]);
//!         }
//!         output::write(text.as_bytes())
//!     }
//! }
//!
//! let recording = Harness::default().samples("app", &["main", "work"], 3).samples("app", &["main"], 1);
//! assert_eq!(recording.export::<Under>(NoOptions {}).text(), "main;work 3\n");
//! ```

use crate::{
    Result,
    host::sql as host,
    view::{Detail, Request, View},
};
pub use crate::{
    bindings::wit::sql::{Cells, Column, Step, Table, Value},
    host::sql::prompt,
};
use std::fmt;

/// It cannot be written to, and reaches no file. No row is read before a query needs it.
pub struct Database(host::Database);

/// A query that is under way. Dropping it stops the query.
pub struct Results(host::Results);

/// The request whose tables `query` and `parquet` have.
pub fn request() -> Request {
    Request::recorded().detail(Detail::Line)
}

impl Database {
    /// The tables of [`request`].
    pub fn open() -> Result<Self> {
        Ok(Self::of(&request().open()?))
    }

    /// Those of any view.
    pub fn of(view: &View) -> Self {
        Self(host::Database::new(view.handle()))
    }

    /// Each table and its columns.
    pub fn tables(&self) -> Vec<Table> {
        self.0.tables()
    }

    /// Adds a table of the plugin's own.
    pub fn add_table(&self, table: &Table, rows: &[Vec<Value>]) -> Result {
        Ok(self.0.add_table(table, rows)?)
    }

    /// All of a table, some rows at a time, by column.
    pub fn read_table(&self, name: &str) -> Result<impl Iterator<Item = Result<Vec<Cells>>> + use<>> {
        let reader = self.0.read_table(name)?;
        Ok(std::iter::from_fn(move || match reader.next() {
            Ok(columns) if columns.iter().all(|cells| cells.values.is_empty()) => None,
            Ok(columns) => Some(Ok(columns)),
            Err(problem) => Some(Err(problem.into())),
        }))
    }

    /// Starts one or more statements. `parameters` are the values of `:NAME`, by NAME.
    pub fn query(&self, sql: &str, parameters: &[(&str, Value)]) -> Result<Results> {
        let parameters: Vec<_> = parameters.iter().map(|(name, value)| (name.to_string(), value.clone())).collect();
        Ok(Results(self.0.query(sql, &parameters)?))
    }

    /// The same, with all the rows of the last statement that gives any.
    pub fn select(&self, sql: &str, parameters: &[(&str, Value)]) -> Result<Vec<Vec<Value>>> {
        let results = self.query(sql, parameters)?;
        let mut width = 1;
        let mut rows = Vec::new();
        loop {
            match results.next_step()? {
                Step::Columns(names) => {
                    width = names.len();
                    rows.clear();
                }
                Step::Rows(values) => rows.extend(values.chunks(width).map(Vec::from)),
                Step::End => return Ok(rows),
            }
        }
    }
}

impl Results {
    /// Waits for what the query gives next.
    pub fn next_step(&self) -> Result<Step> {
        Ok(self.0.next()?)
    }
}

impl Table {
    /// `columns` are names, each with `integer`, `real`, `text` or `boolean`.
    pub fn new(name: &str, about: &str, columns: &[(&str, &str)]) -> Self {
        let column = |(name, kind): &(&str, &str)| Column { name: name.to_string(), kind: kind.to_string() };
        Self { name: name.into(), about: about.into(), columns: columns.iter().map(column).collect() }
    }
}

/// A null is empty.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => Ok(()),
            Self::Integer(number) => number.fmt(f),
            Self::Real(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Integer(number)
    }
}

impl From<f64> for Value {
    fn from(number: f64) -> Self {
        Self::Real(number)
    }
}

impl From<bool> for Value {
    fn from(truth: bool) -> Self {
        Self::Integer(truth.into())
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl<T: Into<Self>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

//! The database, and running statements on it.

use crate::formats::{Format, Printer};
use tracehost_android::tables as android;
use tracehost_sdk::{
    Error, Result,
    output::File,
    sql::{self, Database, Step, Table, Value},
    view::View,
};

pub struct Session {
    pub view: View,
    pub format: Format,
    database: Database,
    parameters: Vec<(String, Value)>,
    has_android_tables: bool,
}

/// The error of a query that came from a file.
pub fn naming(file: &str, error: Error) -> Error {
    match error {
        Error::Failed(problem) if !problem.starts_with("cannot write") => Error::Failed(format!("{file}: {problem}")),
        other => other,
    }
}

impl Session {
    pub fn open(format: Format, parameters: Vec<(String, Value)>) -> Result<Self> {
        let view = sql::request().open()?;
        Ok(Self { database: Database::of(&view), view, format, parameters, has_android_tables: false })
    }

    pub fn tables(&self) -> Vec<Table> {
        let mut tables = self.database.tables();
        if !self.has_android_tables {
            tables.extend(android::descriptions());
        }
        tables
    }

    /// Finding start-ups and frames takes a pass over all slices, so it waits for a statement that could use them.
    fn add_tables_for(&mut self, sql: &str) -> Result {
        let sql = sql.to_ascii_lowercase();
        let mut signs = android::NAMES.into_iter().chain(["sqlite_", "table_list"]);
        if !self.has_android_tables && signs.any(|name| sql.contains(name)) {
            android::add(&self.view, &self.database)?;
            self.has_android_tables = true;
        }
        Ok(())
    }

    fn with_remedy(&self, error: Error) -> Error {
        let problem = error.to_string();
        let remedy = if problem.contains("no such table") {
            let names: Vec<String> = self.tables().into_iter().map(|table| table.name).collect();
            format!("there are {}", names.join(", "))
        } else if problem.contains("no such column") || problem.contains("no such function") {
            "--schema lists the columns and the helpers".into()
        } else if problem.starts_with("the parameter") {
            "give it with --param NAME=VALUE".into()
        } else {
            return error;
        };
        format!("{problem}; {remedy}").into()
    }

    /// Prints the statements' rows, and gives their number. None if no statement was one that gives rows.
    pub fn run(&mut self, sql: &str, file: &mut File) -> Result<Option<u64>> {
        self.add_tables_for(sql)?;
        let parameters: Vec<_> = self.parameters.iter().map(|(name, value)| (name.as_str(), value.clone())).collect();
        let results = self.database.query(sql, &parameters)?;
        let mut printer: Option<Printer> = None;
        let mut rows = 0;
        loop {
            match results.next_step().map_err(|error| self.with_remedy(error))? {
                Step::Columns(names) => {
                    if let Some(earlier) = printer.take() {
                        earlier.finish_before_another(file)?;
                    }
                    printer = Some(Printer::new(self.format, names));
                }
                Step::Rows(values) => {
                    if let Some(printer) = &mut printer {
                        rows += printer.add(values, file)?;
                    }
                }
                Step::End => return printer.map(|printer| printer.finish(file).map(|()| rows)).transpose(),
            }
        }
    }
}

//! Rows as text. Nothing is written before a statement has given its first rows, or has ended.

mod aligned;
mod csv;

use aligned::Aligned;
use std::collections::BTreeSet;
use tracehost_sdk::{Error, Result, output::File, sql::Value, text};

#[derive(Debug, Clone, Copy, Default, PartialEq, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    #[default]
    Table,
    Csv,
    Json,
    Markdown,
}

/// Prints the rows of one statement.
pub struct Printer {
    format: Format,
    names: Vec<String>,
    rows: u64,
    aligned: Aligned,
}

/// An object cannot have a key twice, so a repeated one gets a number, as in a subquery of SQLite.
fn json_keys(names: Vec<String>) -> Vec<String> {
    let mut taken = BTreeSet::new();
    let mut keys = Vec::new();
    for name in names {
        let mut key = name.clone();
        let mut number = 0;
        while !taken.insert(key.clone()) {
            number += 1;
            key = format!("{name}:{number}");
        }
        keys.push(text::json(&key));
    }
    keys
}

/// JSON has no infinity, which becomes null.
fn json_value(value: &Value) -> String {
    match value {
        Value::Null => "null".into(),
        Value::Integer(number) => number.to_string(),
        Value::Real(number) => serde_json::Value::from(*number).to_string(),
        Value::Text(words) => text::json(words),
    }
}

impl Printer {
    pub fn new(format: Format, names: Vec<String>) -> Self {
        let aligned = Aligned::new(format, &names);
        Self { format, names: if format == Format::Json { json_keys(names) } else { names }, rows: 0, aligned }
    }

    fn add_object(&self, row: &[Value], file: &mut File) -> Result {
        file.put(if self.rows == 0 { "[\n{" } else { ",\n{" })?;
        for (position, (key, value)) in self.names.iter().zip(row).enumerate() {
            for part in [if position == 0 { "" } else { ", " }, key, ": ", &json_value(value)] {
                file.put(part)?;
            }
        }
        file.put("}")
    }

    /// Gives the number of rows that `values` are.
    pub fn add(&mut self, values: Vec<Value>, file: &mut File) -> Result<u64> {
        let before = self.rows;
        for row in values.chunks(self.names.len()) {
            match self.format {
                Format::Table | Format::Markdown => self.aligned.add(row, file)?,
                Format::Json => self.add_object(row, file)?,
                Format::Csv => {
                    if self.rows == 0 {
                        csv::write_heading(&self.names, file)?;
                    }
                    csv::write_row(row, file)?;
                }
            }
            self.rows += 1;
        }
        Ok(self.rows - before)
    }

    pub fn finish(mut self, file: &mut File) -> Result {
        match self.format {
            Format::Table | Format::Markdown => self.aligned.flush(file),
            Format::Json => file.put(if self.rows == 0 { "[]\n" } else { "\n]\n" }),
            Format::Csv if self.rows == 0 => csv::write_heading(&self.names, file),
            Format::Csv => Ok(()),
        }
    }

    pub fn finish_before_another(self, file: &mut File) -> Result {
        let holds_one = matches!(self.format, Format::Csv | Format::Json);
        self.finish(file)?;
        if holds_one {
            return Err(Error::Usage("CSV and JSON hold the rows of one SELECT, and the query has more".into()));
        }
        file.put("\n")
    }
}

//! Rows in columns, for a terminal or as Markdown. Numbers stand to the right.

use super::Format;
use tracehost_sdk::{Result, output::File, sql::Value, text};
use unicode_width::UnicodeWidthStr;

/// How many cells are held back to find the columns' widths. A later one may be wider.
const MAX_HELD_CELLS: usize = 100_000;
/// One long text does not make every row this much wider.
const MAX_WIDTH: usize = 120;

struct Column {
    width: usize,
    has_text: bool,
}

pub struct Aligned {
    is_markdown: bool,
    columns: Vec<Column>,
    /// None once it has been written.
    heading: Option<Vec<String>>,
    held: Vec<String>,
}

impl Aligned {
    pub fn new(format: Format, names: &[String]) -> Self {
        let columns = names.iter().map(|_| Column { width: 2, has_text: false }).collect();
        let mut aligned = Self { is_markdown: format == Format::Markdown, columns, heading: None, held: Vec::new() };
        let heading = names.iter().enumerate().map(|(column, name)| aligned.fit(column, aligned.safe(name))).collect();
        Self { heading: Some(heading), ..aligned }
    }

    fn safe(&self, words: &str) -> String {
        if self.is_markdown && !words.is_empty() { text::code_span(words) } else { text::plain(words) }
    }

    fn fit(&mut self, column: usize, cell: String) -> String {
        let width = &mut self.columns[column].width;
        *width = cell.width().min(MAX_WIDTH).max(*width);
        cell
    }

    pub fn add(&mut self, row: &[Value], file: &mut File) -> Result {
        for (column, value) in row.iter().enumerate() {
            let cell = match value {
                Value::Null => "NULL".into(),
                Value::Integer(number) => number.to_string(),
                Value::Real(number) => text::Number(*number).to_string(),
                Value::Text(words) => {
                    self.columns[column].has_text = true;
                    self.safe(words)
                }
            };
            let cell = self.fit(column, cell);
            self.held.push(cell);
        }
        if self.held.len() >= MAX_HELD_CELLS { self.flush(file) } else { Ok(()) }
    }

    fn write_line(&self, cells: &[String], file: &mut File) -> Result {
        let mut padded = Vec::new();
        for (cell, column) in cells.iter().zip(&self.columns) {
            let padding = " ".repeat(column.width.saturating_sub(cell.width()));
            padded.push(if column.has_text { format!("{cell}{padding}") } else { format!("{padding}{cell}") });
        }
        if self.is_markdown {
            file.put(format!("| {} |\n", padded.join(" | ")))
        } else {
            file.put(format!("{}\n", padded.join("  ").trim_end()))
        }
    }

    pub fn flush(&mut self, file: &mut File) -> Result {
        if let Some(heading) = self.heading.take() {
            self.write_line(&heading, file)?;
            let rule = |column: &Column| {
                let end = if self.is_markdown && !column.has_text { ":" } else { "-" };
                "-".repeat(column.width - 1) + end
            };
            self.write_line(&self.columns.iter().map(rule).collect::<Vec<_>>(), file)?;
        }
        for row in std::mem::take(&mut self.held).chunks(self.columns.len()) {
            self.write_line(row, file)?;
        }
        Ok(())
    }
}

//! The columns of `--sort`, and their cells.

use serde_json::{Value, json};
use std::{collections::BTreeSet, fmt};
use tracehost_sdk::{
    NONE, Result, context,
    view::{CommandLines, Frame, Key, Label, Row, Stacks, Thread, View},
};

#[derive(Debug, Clone, PartialEq, serde::Deserialize)]
#[serde(try_from = "String")]
pub enum Column {
    Comm,
    Cmdline,
    Pid,
    Tid,
    Cpu,
    Dso,
    Symbol,
    Srcline,
    Address,
    Label(String),
}

const NAMES: [(&str, Column); 9] = [
    ("comm", Column::Comm),
    ("cmdline", Column::Cmdline),
    ("pid", Column::Pid),
    ("tid", Column::Tid),
    ("cpu", Column::Cpu),
    ("dso", Column::Dso),
    ("symbol", Column::Symbol),
    ("srcline", Column::Srcline),
    ("address", Column::Address),
];
const LABEL_PREFIX: &str = "label:";

impl TryFrom<String> for Column {
    type Error = String;

    fn try_from(word: String) -> std::result::Result<Self, String> {
        if let Some(key) = word.strip_prefix(LABEL_PREFIX) {
            return Ok(Self::Label(key.into()));
        }
        let known = NAMES.into_iter().find(|(name, _)| *name == word);
        known.map(|(_, column)| column).ok_or_else(|| format!("rows cannot be sorted by {word}"))
    }
}

impl fmt::Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Label(key) => write!(f, "{LABEL_PREFIX}{key}"),
            _ => f.write_str(NAMES.iter().find(|(_, column)| column == self).map_or("", |(name, _)| name)),
        }
    }
}

impl Column {
    /// What samples must be summed by to have this column. Those of frames need nothing.
    pub fn key(&self) -> Option<Key<'_>> {
        match self {
            Self::Comm => Some(Key::Comm),
            Self::Pid => Some(Key::Pid),
            Self::Tid | Self::Cmdline => Some(Key::Thread),
            Self::Cpu => Some(Key::Cpu),
            Self::Label(key) => Some(Key::Label(key)),
            Self::Dso | Self::Symbol | Self::Srcline | Self::Address => None,
        }
    }
}

fn warn_of_absent_labels(columns: &[Column], label_sets: &[Vec<Label>]) {
    let keys: BTreeSet<&str> = label_sets.iter().flatten().map(|label| label.key.as_str()).collect();
    for column in columns {
        if let Column::Label(key) = column
            && !keys.contains(key.as_str())
        {
            let known = if keys.is_empty() {
                "the samples have no labels".into()
            } else {
                format!("the labels are: {}", Vec::from_iter(keys.iter().copied()).join(", "))
            };
            context::warn(&format!("--sort {column} matches nothing; {known}"));
        }
    }
}

/// What cells are made from.
pub struct Cells {
    pub stacks: Stacks,
    threads: Vec<Thread>,
    command_lines: CommandLines,
    label_sets: Vec<Vec<Label>>,
}

impl Cells {
    pub fn read(view: &View, columns: &[Column]) -> Result<Self> {
        let has_labels = columns.iter().any(|column| matches!(column, Column::Label(_)));
        let label_sets = if has_labels { view.label_sets() } else { Vec::new() };
        warn_of_absent_labels(columns, &label_sets);
        Ok(Self {
            stacks: view.stacks()?,
            threads: view.threads()?,
            command_lines: if columns.contains(&Column::Cmdline) { view.command_lines() } else { Default::default() },
            label_sets,
        })
    }

    /// None if the column is not one of frames.
    pub fn of_frame(&self, column: &Column, frame: &Frame) -> Option<Value> {
        let stacks = &self.stacks;
        Some(match column {
            Column::Dso => json!(stacks.module(frame).path),
            Column::Symbol => json!(stacks.string(frame.name).unwrap_or("[unknown]")),
            Column::Srcline => json!(format!("{}:{}", stacks.string(frame.file).unwrap_or("??"), frame.line)),
            Column::Address => json!(format!("{:#x}", frame.address)),
            _ => return None,
        })
    }

    /// None if the column is one of frames.
    pub fn of_row(&self, column: &Column, row: &Row) -> Option<Value> {
        let thread = &self.threads[row.thread];
        Some(match column {
            Column::Comm => json!(thread.name),
            // As `ps` shows a process whose arguments it cannot read.
            Column::Cmdline => match self.command_lines.of(row.thread) {
                Some(line) => json!(line),
                None => json!(format!("[{}]", thread.process_name)),
            },
            Column::Pid => json!(thread.pid),
            Column::Tid => json!(thread.tid),
            Column::Cpu => json!((row.cpu != NONE).then_some(row.cpu)),
            Column::Label(key) => self.label(row, key),
            _ => return None,
        })
    }

    /// The values of a label that a sample has several times are joined by commas.
    fn label(&self, row: &Row, key: &str) -> Value {
        let labels = self.label_sets.get(row.labels as usize).into_iter().flatten();
        let values: Vec<&str> = labels.filter(|label| label.key == key).map(|label| &*label.value).collect();
        json!((!values.is_empty()).then(|| values.join(",")))
    }
}

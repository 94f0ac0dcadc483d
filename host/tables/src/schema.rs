//! What is known of a table without reading it.

use tracehost_model::intake::{Refusal, one_of};

/// The type of a column. Any of its cells may be null.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A signed number of 64 bits.
    Integer,
    /// A floating-point number.
    Real,
    /// UTF-8.
    Text,
    /// The integer 0 or 1.
    Boolean,
}

impl Kind {
    /// The plugin API's word.
    pub fn name(self) -> &'static str {
        match self {
            Self::Integer => "integer",
            Self::Real => "real",
            Self::Text => "text",
            Self::Boolean => "boolean",
        }
    }

    /// From that word.
    pub fn parse(word: &str) -> Result<Self, Refusal> {
        one_of("type", word, &[Self::Integer, Self::Real, Self::Text, Self::Boolean].map(|kind| (kind.name(), kind)))
    }
}

/// How many distinct values a column tends to have. A query's plan goes by it, and its result never does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Spread {
    /// One for each input.
    Single,
    /// A handful, as CPUs are.
    Few,
    /// Hundreds or thousands, as threads and names are.
    Many,
    /// Nearly as many as there are rows, as ids and times are.
    Unique,
}

/// A column.
#[derive(Debug, Clone)]
pub struct Column {
    /// Its name.
    pub name: String,
    /// Its type.
    pub kind: Kind,
    /// How varied it is.
    pub spread: Spread,
}

/// A table.
#[derive(Debug, Clone)]
pub struct Description {
    /// Its name.
    pub name: String,
    /// What a row is.
    pub about: String,
    /// At most [`Used::MAX_COLUMNS`].
    pub columns: Vec<Column>,
}

impl Description {
    /// Where a column stands.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name == name)
    }
}

/// The columns that a scan needs: a bit for each position.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Used(pub u64);

impl Used {
    /// Every column.
    pub const ALL: Self = Self(u64::MAX);
    /// How many columns a table may have. SQLite gives the last bit to all further ones.
    pub const MAX_COLUMNS: usize = 63;

    /// Whether it has the column at a position.
    pub fn has(self, column: usize) -> bool {
        let Self(bits) = self;
        bits >> column & 1 == 1
    }
}

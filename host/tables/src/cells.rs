//! Values, one at a time and by column.

use crate::Kind;
use tracehost_model::{StringId, Table};

/// One value of a table.
#[derive(Debug, Clone, Copy, PartialEq)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Cell<'a> {
    Null,
    Integer(i64),
    Real(f64),
    Text(&'a str),
}

/// The same, with its own text.
#[derive(Debug, Clone, PartialEq)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Value {
    Null,
    Integer(i64),
    Real(f64),
    Text(String),
}

impl Value {
    /// Borrows it.
    #[inline]
    pub fn cell(&self) -> Cell<'_> {
        match self {
            Self::Null => Cell::Null,
            Self::Integer(number) => Cell::Integer(*number),
            Self::Real(number) => Cell::Real(*number),
            Self::Text(text) => Cell::Text(text),
        }
    }
}

impl From<Cell<'_>> for Value {
    fn from(cell: Cell) -> Self {
        match cell {
            Cell::Null => Self::Null,
            Cell::Integer(number) => Self::Integer(number),
            Cell::Real(number) => Self::Real(number),
            Cell::Text(text) => Self::Text(text.into()),
        }
    }
}

impl<'a> Cell<'a> {
    /// Null if it does not fit.
    #[inline]
    pub(crate) fn integer(number: impl TryInto<i64>) -> Self {
        number.try_into().map_or(Self::Null, Self::Integer)
    }

    #[inline]
    pub(crate) fn optional(number: Option<impl TryInto<i64>>) -> Self {
        number.map_or(Self::Null, Self::integer)
    }

    /// Null for the model's "no id".
    #[inline]
    pub(crate) fn id(id: u32) -> Self {
        if id == u32::MAX { Self::Null } else { Self::Integer(id.into()) }
    }

    /// Null for a pid or a tid that is unknown.
    #[inline]
    pub(crate) fn task_number(number: i32) -> Self {
        if number < 0 { Self::Null } else { Self::Integer(number.into()) }
    }

    /// Null if it is empty.
    #[inline]
    pub(crate) fn known(text: &'a str) -> Self {
        if text.is_empty() { Self::Null } else { Self::Text(text) }
    }
}

/// Texts that are each kept once.
#[derive(Debug, Default)]
pub struct Texts {
    table: Table<StringId, String>,
    bytes: usize,
}

impl Texts {
    /// A text's id.
    pub fn intern(&mut self, text: &str) -> StringId {
        let known = self.table.rows().len();
        let id = self.table.intern(text);
        if self.table.rows().len() > known {
            self.bytes += 2 * (text.len() + size_of::<String>());
        }
        id
    }

    /// All of them, by id.
    #[inline]
    pub fn table(&self) -> &Table<StringId, String> {
        &self.table
    }

    /// About how much memory they take.
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

/// Some cells of one column, in which each text is kept once.
#[derive(Debug)]
pub struct Cells {
    kind: Kind,
    /// The bits of each number, or the id of each text. 0 for a null.
    pub values: Vec<u64>,
    /// It ends with the last null.
    pub nulls: Vec<bool>,
    /// The texts.
    pub texts: Texts,
}

impl Cells {
    /// No cells.
    pub fn new(kind: Kind) -> Self {
        Self { kind, values: Vec::new(), nulls: Vec::new(), texts: Texts::default() }
    }

    /// Adds cells of its type.
    #[inline]
    pub fn extend<'a>(&mut self, cells: impl Iterator<Item = Cell<'a>>) {
        // Most texts are the very one of the row above.
        let mut last_text: Option<&str> = None;
        let mut last_id = 0;
        for cell in cells {
            let value = match cell {
                Cell::Null => {
                    self.nulls.resize(self.values.len(), false);
                    self.nulls.push(true);
                    0
                }
                Cell::Integer(number) => number.cast_unsigned(),
                Cell::Real(number) => number.to_bits(),
                Cell::Text(text) => {
                    if !last_text.is_some_and(|last| std::ptr::eq(last, text)) {
                        last_id = self.texts.intern(text).0.into();
                        last_text = Some(text);
                    }
                    last_id
                }
            };
            self.values.push(value);
        }
    }

    /// Whether a cell is null.
    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.get(row) == Some(&true)
    }

    /// One cell.
    #[inline]
    pub fn get(&self, row: usize) -> Cell<'_> {
        let bits = self.values[row];
        match self.kind {
            _ if self.is_null(row) => Cell::Null,
            Kind::Integer | Kind::Boolean => Cell::Integer(bits.cast_signed()),
            Kind::Real => Cell::Real(f64::from_bits(bits)),
            Kind::Text => Cell::Text(&self.texts.table().rows()[bits as usize]),
        }
    }

    /// About how much memory they take.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.values[..]) + self.nulls.len() + self.texts.bytes()
    }
}

//! A table in either form: the processed one has a list for each column, and Gecko's a `schema` and rows of `data`.

use tracehost_sdk::json::Value;

#[derive(Clone, Copy)]
pub struct Table<'a>(pub &'a Value);

#[derive(Clone, Copy)]
pub enum Column<'a> {
    List(&'a Value),
    InRows { rows: &'a Value, position: usize },
}

impl<'a> Table<'a> {
    fn has_rows(self) -> bool {
        !self.0["schema"].is_null()
    }

    /// How many rows it has, whatever it says of that.
    pub fn length(self) -> usize {
        if self.has_rows() {
            return self.0["data"].length();
        }
        let longest = self.0.members().iter().map(|(_, column)| column.length()).max().unwrap_or(0);
        self.0["length"].number().map_or(longest, |stated| longest.min(stated as usize))
    }

    /// One that is missing has only nulls.
    pub fn column(self, name: &str) -> Column<'a> {
        match self.0["schema"][name].number() {
            Some(position) => Column::InRows { rows: &self.0["data"], position: position as usize },
            None if self.has_rows() => Column::List(&Value::Null),
            None => Column::List(&self.0[name]),
        }
    }
}

impl<'a> Column<'a> {
    pub fn is_missing(self) -> bool {
        matches!(self, Self::List(Value::Null))
    }

    #[inline]
    pub fn number(self, row: usize) -> Option<f64> {
        match self {
            Self::List(list) => list.number_at(row),
            Self::InRows { rows, position } => rows.at(row).number_at(position),
        }
    }

    /// A position in another table. Both null and -1 are none.
    #[inline]
    pub fn index(self, row: usize) -> Option<usize> {
        self.number(row).filter(|index| *index >= 0.0).map(|index| index as usize)
    }

    /// A cell that is no number.
    pub fn value(self, row: usize) -> &'a Value {
        match self {
            Self::List(list) => list.at(row),
            Self::InRows { rows, position } => rows.at(row).at(position),
        }
    }
}

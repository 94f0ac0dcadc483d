//! Interning.

use crate::Id;
use foldhash::HashMap;
use std::{borrow::Borrow, hash::Hash, ops::Index};

/// Rows that are stored once each and named by position.
#[derive(Debug, Clone)]
pub struct Table<I, T> {
    rows: Vec<T>,
    ids: HashMap<T, I>,
}

impl<I, T> Default for Table<I, T> {
    fn default() -> Self {
        Self { rows: Vec::new(), ids: HashMap::default() }
    }
}

impl<I: Id, T: Hash + Eq + Clone> Table<I, T> {
    /// The id of `row`, which is added if it is new.
    pub fn intern<Q>(&mut self, row: &Q) -> I
    where
        T: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = T> + ?Sized,
    {
        if let Some(id) = self.ids.get(row) {
            return *id;
        }
        let id = I::at(self.rows.len());
        self.rows.push(row.to_owned());
        self.ids.insert(row.to_owned(), id);
        id
    }

    /// Adds a row that is still being worked out, and so is shared with no other.
    pub fn push(&mut self, row: T) -> I {
        self.rows.push(row);
        I::at(self.rows.len() - 1)
    }

    /// A row that came from [`Table::push`].
    pub fn pushed(&mut self, id: I) -> &mut T {
        &mut self.rows[id.index()]
    }

    /// The id of `row`, if it is there.
    pub fn find<Q: Hash + Eq + ?Sized>(&self, row: &Q) -> Option<I>
    where
        T: Borrow<Q>,
    {
        self.ids.get(row).copied()
    }

    /// Every row, in order of id.
    pub fn rows(&self) -> &[T] {
        &self.rows
    }
}

impl<I: Id, T> Index<I> for Table<I, T> {
    type Output = T;
    fn index(&self, id: I) -> &T {
        &self.rows[id.index()]
    }
}

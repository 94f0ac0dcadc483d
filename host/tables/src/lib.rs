//! A view as relational tables: the one schema of SQL queries and of Parquet files.
//!
//! Each column is defined once, with its name, its type and how a row gives its value. No row is read before its table
//! is scanned. This crate knows no SQL engine and no file format.

mod added;
mod cells;
mod context;
mod definition;
mod inputs;
mod keyed;
mod samples;
mod scheduling;
mod schema;
mod slices;
mod tasks;
mod traced;

pub use cells::{Cell, Cells, Texts, Value};
pub use context::{Context, NamedStacks};
pub use schema::{Column, Description, Kind, Spread, Used};
use std::{io, sync::Arc};
use tracehost_view::{ReadAhead, View};

/// Some rows of a table.
pub trait Batch: Send {
    /// How many.
    fn row_count(&self) -> usize;
    /// One value. In a column that the scan does not use, it may be wrong.
    fn cell(&self, row: usize, column: usize) -> Cell<'_>;
}

/// Gives a table's batches, and then none.
pub type Batches = Box<dyn FnMut() -> io::Result<Option<Box<dyn Batch>>> + Send>;

/// Rows that each stand for several.
pub struct Counted {
    /// The rows. Some may still be equal.
    pub rows: Box<dyn Batch>,
    /// By row, for how many.
    pub counts: Vec<u64>,
}

/// One table.
pub trait Table: Send + Sync {
    /// Its name and its columns.
    fn description(&self) -> &Description;
    /// About how many rows it has.
    fn estimated_rows(&self, view: &View) -> usize;
    /// Starts reading it.
    fn open(&self, context: &Arc<Context>, used: Used) -> io::Result<Batches>;
    /// Its rows in no order, where it is known without a scan how many are equal in the `used` columns. None of those
    /// may be [`Spread::Unique`].
    fn counted(&self, _context: &Arc<Context>, _used: Used) -> io::Result<Option<Counted>> {
        Ok(None)
    }
}

/// The tables of one view.
#[derive(Clone)]
pub struct Tables {
    context: Arc<Context>,
    all: Vec<Arc<dyn Table>>,
}

impl Tables {
    /// Those that every view has.
    pub fn of(view: Arc<View>) -> Self {
        let groups = [
            inputs::tables(),
            tasks::tables(),
            samples::tables(),
            slices::tables(),
            scheduling::tables(),
            traced::tables(),
        ];
        Self { context: Context::new(view).into(), all: groups.concat() }
    }

    /// Adds a plugin's own table.
    pub fn add(&mut self, description: Description, rows: Vec<Vec<Value>>) -> Result<(), String> {
        if self.find(&description.name).is_ok() {
            return Err(format!("there is a table `{}` already", description.name));
        }
        self.all.push(Arc::new(added::Added::new(description, rows)?));
        Ok(())
    }

    /// Every table.
    pub fn all(&self) -> &[Arc<dyn Table>] {
        &self.all
    }

    /// The table of a name.
    pub fn find(&self, name: &str) -> io::Result<&Arc<dyn Table>> {
        let found = self.all.iter().find(|table| table.description().name == name);
        found.ok_or_else(|| io::Error::other(format!("there is no table `{name}`")))
    }

    /// What their rows refer to.
    pub fn context(&self) -> &Arc<Context> {
        &self.context
    }

    /// Reads a whole table by column, on another thread. Columns with no cells mark the end.
    pub fn read_columns(&self, name: &str) -> io::Result<ReadAhead<Vec<Cells>>> {
        let table = self.find(name)?;
        let kinds: Vec<Kind> = table.description().columns.iter().map(|column| column.kind).collect();
        let mut batches = table.open(&self.context, Used::ALL)?;
        ReadAhead::new(move || {
            let mut columns: Vec<Cells> = kinds.iter().map(|kind| Cells::new(*kind)).collect();
            if let Some(batch) = batches()? {
                for (index, column) in columns.iter_mut().enumerate() {
                    column.extend((0..batch.row_count()).map(|row| batch.cell(row, index)));
                }
            }
            Ok(columns)
        })
    }
}

//! A table as a list of columns and a reader of rows, and the columns that many tables share.

use crate::{Batch, Batches, Cell, Column, Context, Counted, Description, Kind, Spread, Table, Used, context::Owner};
use std::{io, sync::Arc};
use tracehost_model::{Id, Profile, Thread};
use tracehost_view::View;

pub(crate) struct Row<T> {
    pub owner: Owner,
    pub own: T,
}

/// Gives some rows, or after the last of them, none.
pub(crate) type Reader<T> = Box<dyn FnMut() -> io::Result<Vec<Row<T>>> + Send>;
type Getter<T> = for<'a> fn(&'a Row<T>, &'a Context) -> Cell<'a>;
type Opener<T> = fn(Scan) -> io::Result<Reader<T>>;
/// Rows, each with how many it stands for.
pub(crate) type Counts<T> = Vec<(Row<T>, u64)>;
type Counter<T> = fn(Scan) -> io::Result<Option<Counts<T>>>;

/// What a reader is opened for.
pub(crate) struct Scan<'a> {
    pub context: Arc<Context>,
    description: &'a Description,
    used: Used,
}

impl Scan<'_> {
    pub fn uses(&self, column: &str) -> bool {
        self.description.position(column).is_some_and(|position| self.used.has(position))
    }

    pub fn uses_only(&self, column: &str) -> bool {
        self.description.position(column).is_some_and(|position| self.used == Used(1 << position))
    }
}

/// A reader of a table that is in memory.
pub(crate) fn all_at_once<T: Send + 'static>(mut rows: Vec<Row<T>>) -> io::Result<Reader<T>> {
    Ok(Box::new(move || Ok(std::mem::take(&mut rows))))
}

pub(crate) struct Definition<T> {
    description: Description,
    getters: Vec<Getter<T>>,
    open: Opener<T>,
    size: fn(&Profile) -> usize,
    counter: Counter<T>,
}

/// The row's thread, unless that only stands for a process.
fn own_thread<'a, T>(row: &Row<T>, context: &'a Context) -> Option<&'a Thread> {
    if row.owner.is_process { None } else { context.thread(row.owner.thread) }
}

impl<T: Send + 'static> Definition<T> {
    /// A table that has `device` and `capture`.
    pub fn new(name: &str, about: &str, open: Opener<T>) -> Self {
        let description = Description { name: name.into(), about: about.into(), columns: Vec::new() };
        Self {
            description,
            getters: Vec::new(),
            open,
            size: |profile| profile.threads.rows().len(),
            counter: |_| Ok(None),
        }
        .text("device", Spread::Single, |row, context| Cell::Text(&context.origins[row.owner.source.index()].device))
        .text("capture", Spread::Single, |row, context| Cell::Text(&context.origins[row.owner.source.index()].capture))
    }

    /// Says about how many rows it has, if that may be more than there are threads.
    pub fn sized(self, size: fn(&Profile) -> usize) -> Self {
        Self { size, ..self }
    }

    /// Says how to count equal rows without reading them.
    pub fn counted_by(self, counter: Counter<T>) -> Self {
        Self { counter, ..self }
    }

    fn column(mut self, name: &str, kind: Kind, spread: Spread, getter: Getter<T>) -> Self {
        self.description.columns.push(Column { name: name.into(), kind, spread });
        self.getters.push(getter);
        self
    }

    pub fn integer(self, name: &str, spread: Spread, getter: Getter<T>) -> Self {
        self.column(name, Kind::Integer, spread, getter)
    }

    pub fn text(self, name: &str, spread: Spread, getter: Getter<T>) -> Self {
        self.column(name, Kind::Text, spread, getter)
    }

    pub fn real(self, name: &str, getter: Getter<T>) -> Self {
        self.column(name, Kind::Real, Spread::Unique, getter)
    }

    pub fn boolean(self, name: &str, getter: Getter<T>) -> Self {
        self.column(name, Kind::Boolean, Spread::Few, getter)
    }

    pub fn pid(self) -> Self {
        self.integer("pid", Spread::Many, |row, context| {
            context.thread(row.owner.thread).map_or(Cell::Null, |thread| Cell::task_number(thread.pid))
        })
    }

    /// `pid`, `tid` and `comm`.
    pub fn thread(self) -> Self {
        self.pid()
            .integer("tid", Spread::Many, |row, context| {
                own_thread(row, context).map_or(Cell::Null, |thread| Cell::task_number(thread.tid))
            })
            .text("comm", Spread::Many, |row, context| {
                context.thread(row.owner.thread).map_or(Cell::Null, |thread| Cell::Text(&thread.name))
            })
    }

    /// Those and `cpu`.
    pub fn task(self) -> Self {
        self.thread().integer("cpu", Spread::Few, |row, _| Cell::id(row.owner.cpu))
    }

    pub fn thread_id(self) -> Self {
        self.integer("thread_id", Spread::Many, |row, context| {
            Cell::optional(own_thread(row, context).map(|thread| thread.task.index()))
        })
    }

    pub fn process_id(self) -> Self {
        self.integer("process_id", Spread::Many, |row, context| {
            context.process_ids.get(row.owner.thread.index()).map_or(Cell::Null, |process| Cell::id(process.0))
        })
    }

    /// `thread_id` and `process_id`, which are not used again as tids and pids are.
    pub fn identities(self) -> Self {
        self.thread_id().process_id()
    }

    pub fn finish(self) -> Arc<dyn Table> {
        Arc::new(self)
    }
}

struct Rows<T> {
    rows: Vec<Row<T>>,
    getters: Arc<[Getter<T>]>,
    context: Arc<Context>,
}

impl<T: Send> Batch for Rows<T> {
    fn row_count(&self) -> usize {
        self.rows.len()
    }

    #[inline]
    fn cell(&self, row: usize, column: usize) -> Cell<'_> {
        self.getters[column](&self.rows[row], &self.context)
    }
}

impl<T: Send + 'static> Table for Definition<T> {
    fn description(&self) -> &Description {
        &self.description
    }

    fn estimated_rows(&self, view: &View) -> usize {
        (self.size)(view.profile())
    }

    fn open(&self, context: &Arc<Context>, used: Used) -> io::Result<Batches> {
        let mut reader = (self.open)(Scan { context: context.clone(), description: &self.description, used })?;
        let getters: Arc<[Getter<T>]> = self.getters.clone().into();
        let context = context.clone();
        Ok(Box::new(move || {
            let rows = reader()?;
            if rows.is_empty() {
                return Ok(None);
            }
            Ok(Some(Box::new(Rows { rows, getters: getters.clone(), context: context.clone() })))
        }))
    }

    fn counted(&self, context: &Arc<Context>, used: Used) -> io::Result<Option<Counted>> {
        let scan = Scan { context: context.clone(), description: &self.description, used };
        let Some(known) = (self.counter)(scan)? else { return Ok(None) };
        let (rows, counts) = known.into_iter().unzip();
        let rows = Box::new(Rows { rows, getters: self.getters.clone().into(), context: context.clone() });
        Ok(Some(Counted { rows, counts }))
    }
}

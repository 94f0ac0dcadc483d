//! A table of the view as a virtual table of SQLite. A [`Plan`] reads it in one of three ways.
//!
//! | Way | For | Memory follows |
//! |---|---|---|
//! | [`stream`] | The first scan | Nothing |
//! | [`index`] | Later ones, as in the inner loop of a join. SQLite makes no index of a virtual table itself | The rows, in the columns that are used |
//! | [`groups`] | `GROUP BY` over columns whose values repeat, which SQLite would do by sorting every row | The distinct rows |
#![expect(unsafe_code)]

mod condition;
mod groups;
mod index;
mod plan;
mod stream;

use crate::{
    session::{Session, failure},
    sqlite::to_sqlite,
};
use condition::Condition;
use groups::{GroupCursor, Groups};
use index::{Index, IndexCursor};
use plan::Plan;
use rusqlite::{
    Connection, Result, ToSql, ffi,
    types::Assign,
    vtab::{Context, CreateVTab, Filters, IndexInfo, Module, VTab, VTabConfig, VTabConnection, VTabCursor, VTabKind},
};
use std::{
    borrow::Cow,
    cell::RefCell,
    ffi::{CStr, CString, c_int},
    panic::AssertUnwindSafe,
    sync::Arc,
};
use stream::Stream;
use tracehost_tables::{Cell, Description, Table};

pub(crate) fn register(connection: &Connection, session: &Session) -> Result<()> {
    const MODULE: Module<VirtualTable> = Module::read_only_module();
    connection.create_module(c"recording", &MODULE, Some(AssertUnwindSafe(session.clone())))?;
    for table in session.tables.all() {
        connection.execute(&format!("CREATE VIRTUAL TABLE \"{}\" USING recording", table.description().name), [])?;
    }
    Ok(())
}

fn declaration(table: &Description) -> String {
    let columns = table.columns.iter().map(|column| format!("\"{}\" {}", column.name, column.kind.name()));
    format!("CREATE TABLE x({})", columns.collect::<Vec<_>>().join(", "))
}

/// What the scans of one plan have left for the next.
enum Kept {
    Nothing,
    /// It has been scanned once.
    Scanned,
    Index(Arc<Index>),
    Groups(Arc<Groups>),
}

struct Offered {
    plan: Plan,
    kept: Kept,
}

#[repr(C)]
struct VirtualTable {
    base: ffi::sqlite3_vtab,
    session: Session,
    table: Arc<dyn Table>,
    /// Every plan that SQLite has been offered, by its number.
    plans: RefCell<Vec<Offered>>,
}

// SAFETY: only `base` is not `Send`. It is SQLite's, which uses it on the connection's one thread.
unsafe impl Send for VirtualTable {}

// SAFETY: it is `repr(C)`, and starts with `sqlite3_vtab`.
unsafe impl VTab for VirtualTable {
    type Aux = AssertUnwindSafe<Session>;
    type Cursor<'a> = Cursor<'a>;

    fn connect(
        connection: &mut VTabConnection,
        session: Option<&Self::Aux>,
        _module: &str,
        _database: &str,
        name: &str,
        _arguments: &[&str],
    ) -> Result<(Cow<'static, CStr>, Self)> {
        connection.config(VTabConfig::Innocuous)?;
        let session = Session::clone(session.ok_or_else(|| failure("the tables have no session"))?);
        let table = session.tables.find(name).map_err(failure)?.clone();
        let declaration = CString::new(declaration(table.description()))?;
        Ok((declaration.into(), Self { base: ffi::sqlite3_vtab::default(), session, table, plans: RefCell::default() }))
    }

    fn best_index(&self, info: &mut IndexInfo) -> Result<bool> {
        let size = self.table.estimated_rows(&self.session.tables.context().view);
        let plan = Plan::choose(self.table.description(), size, info)?;
        let mut plans = self.plans.borrow_mut();
        info.set_idx_num(plans.len() as c_int);
        plans.push(Offered { plan, kept: Kept::Nothing });
        Ok(true)
    }

    fn open(&self) -> Result<Cursor<'_>> {
        Ok(Cursor { base: ffi::sqlite3_vtab_cursor::default(), table: self, rows: Rows::None })
    }
}

impl CreateVTab for VirtualTable {
    const KIND: VTabKind = VTabKind::Default;
}

impl VirtualTable {
    fn read(&self, Offered { plan, kept }: &mut Offered, conditions: Vec<Condition>) -> Result<Rows> {
        let table = &*self.table;
        match kept {
            Kept::Groups(groups) => Ok(Rows::Groups(GroupCursor::new(groups.clone()))),
            Kept::Index(index) => Ok(Rows::Index(IndexCursor::new(index.clone(), &conditions))),
            Kept::Nothing if plan.order.is_empty() => {
                *kept = Kept::Scanned;
                Ok(Rows::Stream(Stream::open(&self.session, table, plan, conditions)?))
            }
            Kept::Nothing => {
                let groups = Arc::new(Groups::count(&self.session, table, plan)?);
                *kept = Kept::Groups(groups.clone());
                Ok(Rows::Groups(GroupCursor::new(groups)))
            }
            Kept::Scanned => {
                let index = Arc::new(Index::build(&self.session, table, plan)?);
                *kept = Kept::Index(index.clone());
                Ok(Rows::Index(IndexCursor::new(index, &conditions)))
            }
        }
    }
}

/// A cell of what a table has [`Kept`]. SQLite need not copy its text for each row.
struct Lasting<'a>(Cell<'a>);

impl ToSql for Lasting<'_> {
    #[inline]
    fn to_sql(&self, result: Assign) -> Result<()> {
        match self.0 {
            // SAFETY: an index or groups, once kept, stay unchanged until the table is disconnected. That is when the
            // connection closes, after its statements, since no statement may drop a table.
            Cell::Text(text) => unsafe { result.assign_text(text, ffi::SQLITE_STATIC()) },
            cell => to_sqlite(cell).to_sql(result),
        }
    }
}

enum Rows {
    None,
    Stream(Stream),
    Index(IndexCursor),
    Groups(GroupCursor),
}

#[repr(C)]
struct Cursor<'a> {
    base: ffi::sqlite3_vtab_cursor,
    table: &'a VirtualTable,
    rows: Rows,
}

// SAFETY: it is `repr(C)`, and starts with `sqlite3_vtab_cursor`.
unsafe impl VTabCursor for Cursor<'_> {
    fn filter(&mut self, plan: c_int, _: Option<&CStr>, arguments: &Filters) -> Result<()> {
        let mut plans = self.table.plans.borrow_mut();
        let offered = &mut plans[plan as usize];
        let comparisons = offered.plan.comparisons.iter().zip(arguments.iter());
        let conditions = comparisons.map(|(comparison, value)| comparison.with(value)).collect();
        self.rows = self.table.read(offered, conditions)?;
        Ok(())
    }

    #[inline]
    fn next(&mut self) -> Result<()> {
        match &mut self.rows {
            Rows::None => {}
            Rows::Stream(stream) => stream.advance()?,
            Rows::Index(cursor) => cursor.advance(),
            Rows::Groups(cursor) => cursor.advance(),
        }
        Ok(())
    }

    #[inline]
    fn eof(&self) -> bool {
        match &self.rows {
            Rows::None => true,
            Rows::Stream(stream) => stream.has_ended(),
            Rows::Index(cursor) => cursor.has_ended(),
            Rows::Groups(cursor) => cursor.has_ended(),
        }
    }

    #[inline]
    fn column(&self, context: &mut Context, column: c_int) -> Result<()> {
        let column = column as usize;
        match &self.rows {
            Rows::None => Ok(()),
            Rows::Stream(stream) => context.set_result(to_sqlite(stream.cell(column))),
            Rows::Index(cursor) => context.set_result(Lasting(cursor.cell(column))),
            Rows::Groups(cursor) => context.set_result(Lasting(cursor.cell(column))),
        }
    }

    /// SQLite joins the rows of several scans by it, so it is the row's position in the whole table.
    fn rowid(&self) -> Result<i64> {
        match &self.rows {
            Rows::Stream(stream) => Ok(stream.position() as i64),
            Rows::Index(cursor) => Ok(cursor.position() as i64),
            Rows::None | Rows::Groups(_) => {
                Err(failure("these rows have no rowid; use the table's own id, such as event_id"))
            }
        }
    }
}

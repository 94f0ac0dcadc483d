//! `overlap(A, B)`: a table of the stretches that two sets of intervals share.
//!
//! The aggregate `intervals(START, DURATION [, LABEL [, KEY]])` makes such a set, and gives a blob that stands for it.
#![expect(unsafe_code)]

mod sets;
mod sweep;

use crate::{
    functions::PURE,
    session::{Session, failure},
};
use rusqlite::{
    Connection, Result, ffi,
    vtab::{Context, Filters, IndexConstraintOp, IndexInfo, Module, VTab, VTabConfig, VTabConnection, VTabCursor},
};
use sets::{Collector, Sets};
use std::{
    borrow::Cow,
    ffi::{CStr, c_int},
    panic::AssertUnwindSafe,
    sync::Arc,
};
use sweep::{Shared, Sweep};

const DECLARATION: &CStr =
    c"CREATE TABLE x(start_ns integer, duration_ns integer, a, b, key, a_set hidden, b_set hidden)";
/// The positions of the hidden columns, which take the arguments.
const ARGUMENTS: [c_int; 2] = [5, 6];
const USAGE: &str = "overlap() takes two sets, each as (SELECT intervals(start_ns, duration_ns, LABEL, KEY) FROM ...)";

pub(crate) fn register(connection: &Connection, session: &Session) -> Result<()> {
    const MODULE: Module<Overlap> = Module::eponymous_only_module();
    let sets = Arc::new(Sets::new(session));
    for arguments in 2..=4 {
        connection.create_aggregate_function("intervals", arguments, PURE, Collector(sets.clone()))?;
    }
    connection.create_module(c"overlap", &MODULE, Some(AssertUnwindSafe(sets)))
}

#[repr(C)]
struct Overlap {
    base: ffi::sqlite3_vtab,
    sets: Arc<Sets>,
}

// SAFETY: only `base` is not `Send`. It is SQLite's, which uses it on the connection's one thread.
unsafe impl Send for Overlap {}

// SAFETY: it is `repr(C)`, and starts with `sqlite3_vtab`.
unsafe impl VTab for Overlap {
    type Aux = AssertUnwindSafe<Arc<Sets>>;
    type Cursor<'a> = Cursor<'a>;

    fn connect(
        connection: &mut VTabConnection,
        sets: Option<&Self::Aux>,
        _module: &str,
        _database: &str,
        _name: &str,
        _arguments: &[&str],
    ) -> Result<(Cow<'static, CStr>, Self)> {
        connection.config(VTabConfig::Innocuous)?;
        let sets = Arc::clone(sets.ok_or_else(|| failure(USAGE))?);
        Ok((DECLARATION.into(), Self { base: ffi::sqlite3_vtab::default(), sets }))
    }

    fn best_index(&self, info: &mut IndexInfo) -> Result<bool> {
        for (argument, column) in (1..).zip(ARGUMENTS) {
            let given = info.constraints().enumerate().find(|(_, constraint)| {
                constraint.column() == column && constraint.operator() == IndexConstraintOp::SQLITE_INDEX_CONSTRAINT_EQ
            });
            let (position, constraint) = given.ok_or_else(|| failure(USAGE))?;
            if !constraint.is_usable() {
                return Ok(false);
            }
            let mut usage = info.constraint_usage(position);
            usage.set_argv_index(argument);
            usage.set_omit(true);
        }
        // It has no look-ups, so it must be the outer loop of any join.
        info.set_estimated_cost(1e15);
        info.set_estimated_rows(1_000_000);
        Ok(true)
    }

    fn open(&self) -> Result<Cursor<'_>> {
        Ok(Cursor { base: ffi::sqlite3_vtab_cursor::default(), sets: &self.sets, sweep: None, shared: None, rows: 0 })
    }
}

#[repr(C)]
struct Cursor<'a> {
    base: ffi::sqlite3_vtab_cursor,
    sets: &'a Sets,
    sweep: Option<Sweep>,
    /// None after the last.
    shared: Option<Shared>,
    rows: i64,
}

// SAFETY: it is `repr(C)`, and starts with `sqlite3_vtab_cursor`.
unsafe impl VTabCursor for Cursor<'_> {
    fn filter(&mut self, _: c_int, _: Option<&CStr>, arguments: &Filters) -> Result<()> {
        let mut sets = arguments.iter().map(|handle| self.sets.find(handle));
        let (Some(Some(a)), Some(Some(b))) = (sets.next(), sets.next()) else { return Err(failure(USAGE)) };
        if a.has_keys != b.has_keys && !a.intervals.is_empty() && !b.intervals.is_empty() {
            return Err(failure("either both sets of overlap() have a KEY, or neither has"));
        }
        self.sweep = Some(Sweep::new(a, b));
        self.rows = 0;
        self.next()
    }

    fn next(&mut self) -> Result<()> {
        self.shared = self.sweep.as_mut().and_then(Iterator::next);
        self.rows += 1;
        Ok(())
    }

    fn eof(&self) -> bool {
        self.shared.is_none()
    }

    fn column(&self, context: &mut Context, column: c_int) -> Result<()> {
        let Some(Shared { a, b }) = self.shared else { return Ok(()) };
        let start = a.start.max(b.start);
        match column {
            0 => context.set_result(start),
            1 => context.set_result(a.end.min(b.end).saturating_sub(start)),
            2 => self.sets.set_result(a.label, context),
            3 => self.sets.set_result(b.label, context),
            4 => self.sets.set_result(a.key, context),
            _ => Ok(()),
        }
    }

    fn rowid(&self) -> Result<i64> {
        Ok(self.rows)
    }
}

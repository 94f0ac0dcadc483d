//! A connection that has the tables and the helpers, and that can neither write nor reach a file.

use crate::{functions, overlap, session::Session, sqlite, table};
use rusqlite::{
    Connection, Result,
    config::DbConfig,
    hooks::{AuthAction, AuthContext, Authorization},
    limits::Limit,
};
use std::sync::atomic::Ordering;

/// Of a statement's text.
const MAX_SQL_BYTES: i32 = 1 << 20;
/// Of one text or blob.
const MAX_VALUE_BYTES: i32 = 16 << 20;
const STEPS_BETWEEN_LOOKS: i32 = 10_000;
/// What each thread of a sort keeps in memory before it spills to a temporary file, in KiB.
const SORT_MEMORY: i32 = 8 << 10;
/// Beside the query's own.
const SORT_THREADS: i32 = 2;

/// Defining and dropping a view changes SQLite's own list of them. No statement can do that by itself.
fn is_allowed(action: AuthAction, tables: &[String]) -> bool {
    use AuthAction::*;
    match action {
        Select | Recursive | Read { .. } => true,
        CreateView { .. } | CreateTempView { .. } | DropView { .. } | DropTempView { .. } => true,
        Insert { table_name } | Update { table_name, .. } | Delete { table_name } => {
            !tables.iter().any(|name| name == table_name)
        }
        Function { function_name } => !["load_extension", "fts3_tokenizer"].contains(&function_name),
        Pragma { pragma_name, .. } => {
            ["table_info", "table_list", "function_list"].iter().any(|name| name.eq_ignore_ascii_case(pragma_name))
        }
        _ => false,
    }
}

/// `views` are the statements that earlier queries defined theirs with.
pub(crate) fn open(session: &Session, views: &[String]) -> Result<Connection> {
    sqlite::limit_heap(session.max_memory);
    let mut connection = Connection::open_in_memory()?;
    connection.pragma_update(None, "cache_size", -SORT_MEMORY)?;
    connection.pragma_update(None, "threads", SORT_THREADS)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true)?;
    connection.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
    connection.set_limit(Limit::SQLITE_LIMIT_SQL_LENGTH, MAX_SQL_BYTES)?;
    connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)?;
    table::register(&connection, session)?;
    overlap::register(&connection, session)?;
    functions::register(&connection, session)?;

    let tables: Vec<String> = session.tables.all().iter().map(|table| table.description().name.clone()).collect();
    let authorize = move |context: AuthContext| {
        if is_allowed(context.action, &tables) { Authorization::Allow } else { Authorization::Deny }
    };
    connection.authorizer(Some(authorize))?;
    let is_cancelled = session.is_cancelled.clone();
    connection.progress_handler(STEPS_BETWEEN_LOOKS, Some(move || is_cancelled.load(Ordering::Relaxed)))?;
    for view in views {
        connection.execute(view, [])?;
    }
    Ok(connection)
}

/// The statements that define the connection's views. A temporary one hides another of its name.
pub(crate) fn views(connection: &Connection) -> Result<Vec<String>> {
    let mut statement = connection.prepare(
        "SELECT sql FROM sqlite_temp_schema WHERE type = 'view' AND name NOT IN \
           (SELECT name COLLATE NOCASE FROM sqlite_schema WHERE type = 'table') \
         UNION ALL SELECT sql FROM sqlite_schema WHERE type = 'view' AND name NOT IN \
           (SELECT name COLLATE NOCASE FROM sqlite_temp_schema)",
    )?;
    statement.query_map([], |row| row.get(0))?.collect()
}

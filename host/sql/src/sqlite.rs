//! SQLite's values, and the two functions that rusqlite does not wrap.

use rusqlite::{ffi, types::ValueRef};
use std::{ffi::CString, fmt::Write};
use tracehost_tables::{Cell, Value};

#[inline]
pub(crate) fn to_sqlite(cell: Cell<'_>) -> ValueRef<'_> {
    match cell {
        Cell::Null => ValueRef::Null,
        Cell::Integer(number) => ValueRef::Integer(number),
        Cell::Real(number) => ValueRef::Real(number),
        Cell::Text(text) => ValueRef::Text(text.as_bytes()),
    }
}

/// A blob becomes hexadecimal text.
pub(crate) fn from_sqlite(value: ValueRef) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => Value::Integer(number),
        ValueRef::Real(number) => Value::Real(number),
        ValueRef::Text(bytes) => Value::Text(String::from_utf8_lossy(bytes).into()),
        ValueRef::Blob(bytes) => {
            let mut digits = String::new();
            for byte in bytes {
                // Writing to a string cannot fail.
                _ = write!(digits, "{byte:02x}");
            }
            Value::Text(digits)
        }
    }
}

/// Whether text ends with the `;` of a statement, outside any string or comment.
#[expect(unsafe_code)]
pub fn is_complete(sql: &str) -> bool {
    // SAFETY: the function only reads the string, up to its NUL.
    CString::new(sql).is_ok_and(|sql| unsafe { ffi::sqlite3_complete(sql.as_ptr()) } != 0)
}

/// It holds for all connections together. `PRAGMA hard_heap_limit` could only lower it.
#[expect(unsafe_code)]
pub(crate) fn limit_heap(bytes: usize) {
    // SAFETY: the function takes a number, and locks what it changes.
    unsafe { ffi::sqlite3_hard_heap_limit64(bytes.try_into().unwrap_or(i64::MAX)) };
}

//! Functions for what is awkward in SQL, and those that only some builds of SQLite have.

mod keyed;
mod percentile;
mod stacks;

use crate::session::Session;
use regex::Regex;
use rusqlite::{
    Connection, Result,
    functions::{Context, FunctionFlags},
    types::ValueRef,
};

/// The same arguments give the same result, and nothing is changed.
pub(crate) const PURE: FunctionFlags =
    FunctionFlags::SQLITE_UTF8.union(FunctionFlags::SQLITE_DETERMINISTIC).union(FunctionFlags::SQLITE_INNOCUOUS);

type Formula = fn(f64) -> f64;

const MATH: [(&str, Formula); 8] = [
    ("ceil", f64::ceil),
    ("exp", f64::exp),
    ("floor", f64::floor),
    ("ln", f64::ln),
    ("log", f64::log10),
    ("log10", f64::log10),
    ("log2", f64::log2),
    ("sqrt", f64::sqrt),
];

/// None unless the argument is a number.
fn number(context: &Context, position: usize) -> Option<f64> {
    match context.get_raw(position) {
        ValueRef::Integer(number) => Some(number as f64),
        ValueRef::Real(number) => Some(number),
        _ => None,
    }
}

/// `TEXT REGEXP PATTERN` calls it with the pattern first.
fn regexp(context: &mut Context) -> Result<Option<bool>> {
    let compile = |pattern: ValueRef| {
        let pattern = String::from_utf8_lossy(pattern.as_bytes().unwrap_or_default());
        // The lines before an error's last draw the pattern.
        Regex::new(&pattern).map_err(|error| {
            let cause = error.to_string();
            format!("`{pattern}` is no regular expression: {}", cause.rsplit("error: ").next().unwrap_or_default())
        })
    };
    let (ValueRef::Text(_), ValueRef::Text(text)) = (context.get_raw(0), context.get_raw(1)) else { return Ok(None) };
    Ok(Some(context.get_or_create_aux(0, compile)?.is_match(&String::from_utf8_lossy(text))))
}

pub(crate) fn register(connection: &Connection, session: &Session) -> Result<()> {
    for (name, function) in MATH {
        let apply =
            move |context: &mut Context| Ok(number(context, 0).map(function).filter(|result| result.is_finite()));
        connection.create_scalar_function(name, 1, PURE, apply)?;
    }
    connection.create_scalar_function("pow", 2, PURE, |context| {
        Ok(number(context, 0).zip(number(context, 1)).map(|(base, exponent)| base.powf(exponent)))
    })?;
    connection.create_scalar_function("regexp", 2, PURE, regexp)?;
    percentile::register(connection, session)?;
    stacks::register(connection, session)?;
    keyed::register(connection, session)
}

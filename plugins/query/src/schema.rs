//! `--schema`: the tables and the helpers.

use crate::{
    formats::{Format, Printer},
    session::Session,
};
use tracehost_sdk::{
    Result,
    output::File,
    sql::{Table, Value},
    text,
};

const HELPERS: [[&str; 2]; 8] = [
    ["percentile(VALUE, PERCENT)", "An aggregate, which interpolates. median(VALUE) is that of 50"],
    ["stack_text(STACK_ID [, SEPARATOR])", "A stack's functions, outermost first"],
    ["stack_has(STACK_ID, FUNCTION)", "Whether it holds a function. * matches any text"],
    ["argument(SLICE_ID, KEY)", "A slice's argument"],
    ["field(EVENT_ID, KEY)", "An event's field"],
    ["intervals(START, DURATION [, LABEL [, KEY]])", "An aggregate, which makes a set of intervals"],
    ["overlap(SET, SET)", "A table of what two such sets share: start_ns, duration_ns, a, b, key"],
    ["TEXT REGEXP PATTERN", "Whether a regular expression matches"],
];

fn write_for_people(tables: &[Table], file: &mut File) -> Result {
    for table in tables {
        let rows: Vec<_> =
            table.columns.iter().map(|column| vec![format!("  {}", column.name), column.kind.clone()]).collect();
        file.put(format!("{}: {}\n{}\n", table.name, table.about, text::table(&rows, 0)))?;
    }
    Ok(())
}

/// Lists the table that is `wanted`, or else all.
pub fn write(session: &Session, wanted: Option<&str>, file: &mut File) -> Result {
    let mut tables = session.tables();
    if let Some(wanted) = wanted {
        tables.retain(|table| table.name.eq_ignore_ascii_case(wanted));
        if tables.is_empty() {
            return Err(format!("no such table: {wanted}").into());
        }
    }
    if session.format == Format::Table {
        write_for_people(&tables, file)?;
        let helpers = HELPERS.map(|[call, about]| vec![format!("  {call}"), about.into()]);
        return if wanted.is_some() { Ok(()) } else { file.put(format!("Helpers\n{}", text::table(&helpers, 0))) };
    }
    let mut printer = Printer::new(session.format, ["table", "column", "type"].map(String::from).into());
    for table in &tables {
        for column in &table.columns {
            printer
                .add([&table.name, &column.name, &column.kind].map(|name| Value::Text(name.clone())).into(), file)?;
        }
    }
    printer.finish(file)
}

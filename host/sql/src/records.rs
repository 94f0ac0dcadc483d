//! Between this crate's values and the plugin API's records, for the sandbox and the SDK's test harness alike.

/// Defines the conversions, in a module in which `wit` names the generated interface `sql`.
#[macro_export]
macro_rules! define_records {
    () => {
        use tracehost_sql::{Cells, Column, Database, Description, Kind, Spread, Step, Value};

        pub fn value(value: wit::Value) -> Value {
            match value {
                wit::Value::Null => Value::Null,
                wit::Value::Integer(number) => Value::Integer(number),
                wit::Value::Real(number) => Value::Real(number),
                wit::Value::Text(text) => Value::Text(text),
            }
        }

        pub fn step(step: Step) -> wit::Step {
            let describe = |value| match value {
                Value::Null => wit::Value::Null,
                Value::Integer(number) => wit::Value::Integer(number),
                Value::Real(number) => wit::Value::Real(number),
                Value::Text(text) => wit::Value::Text(text),
            };
            match step {
                Step::Columns(names) => wit::Step::Columns(names),
                Step::Rows(values) => wit::Step::Rows(values.into_iter().map(describe).collect()),
                Step::End => wit::Step::End,
            }
        }

        pub fn tables(database: &Database) -> Vec<wit::Table> {
            let column = |column: &Column| wit::Column { name: column.name.clone(), kind: column.kind.name().into() };
            let describe = |table: &Description| wit::Table {
                name: table.name.clone(),
                about: table.about.clone(),
                columns: table.columns.iter().map(column).collect(),
            };
            database.tables.all().iter().map(|table| describe(table.description())).collect()
        }

        pub fn description(table: wit::Table) -> Result<Description, tracehost_model::intake::Refusal> {
            let mut columns = Vec::new();
            for wit::Column { name, kind } in table.columns {
                let kind = Kind::parse(&kind)?;
                let spread = if kind == Kind::Real { Spread::Unique } else { Spread::Many };
                columns.push(Column { name, kind, spread });
            }
            Ok(Description { name: table.name, about: table.about, columns })
        }

        pub fn rows(rows: Vec<Vec<wit::Value>>) -> Vec<Vec<Value>> {
            rows.into_iter().map(|row| row.into_iter().map(value).collect()).collect()
        }

        pub fn columns(columns: Vec<Cells>) -> Vec<wit::Cells> {
            let describe = |cells: Cells| wit::Cells {
                texts: cells.texts.table().rows().to_vec(),
                values: cells.values,
                nulls: cells.nulls,
            };
            columns.into_iter().map(describe).collect()
        }
    };
}

//! `parquet`: a file for each table that `query` has. Each starts with `device` and `capture`, so that those of a whole
//! fleet can be read as one.

mod chunk;
mod column;
mod hybrid;
mod table;

use table::TableFile;
use tracehost_sdk::{
    Exporter, NoOptions, Result,
    sql::{self, Database},
};

struct Parquet;
tracehost_sdk::plugin!(Parquet: exporter);

impl Exporter for Parquet {
    type Options = NoOptions;

    fn export(_: NoOptions) -> Result {
        let view = sql::request().open()?;
        let database = Database::of(&view);
        tracehost_android::tables::add(&view, &database)?;
        for table in database.tables() {
            let batches = database.read_table(&table.name)?;
            let mut file = TableFile::create(&table)?;
            for batch in batches {
                file.add(batch?)?;
            }
            file.close()?;
        }
        Ok(())
    }
}

//! One Parquet file, filled some rows at a time.

use crate::{chunk, column::Column};
use parquet::{
    errors::ParquetError,
    file::{
        properties::{EnabledStatistics, WriterProperties},
        writer::SerializedFileWriter,
    },
    schema::parser::parse_message_type,
};
use tracehost_sdk::{
    Error, Result,
    output::File,
    sql::{self, Cells, Table},
};

const ROW_GROUP: u32 = 128 << 10;
/// Their values hardly repeat, so a dictionary would only take time.
const UNIQUE_COLUMNS: [&str; 4] = ["time_ns", "start_ns", "slice_id", "event_id"];

pub struct TableFile {
    writer: SerializedFileWriter<File>,
    columns: Vec<Column>,
    /// Those of the present row group.
    rows: u32,
}

fn failed(error: ParquetError) -> Error {
    error.to_string().into()
}

fn declaration(sql::Column { name, kind }: &sql::Column) -> String {
    match kind.as_str() {
        "text" => format!("optional binary {name} (UTF8);"),
        "integer" => format!("optional int64 {name};"),
        "real" => format!("optional double {name};"),
        _ => format!("optional boolean {name};"),
    }
}

impl TableFile {
    pub fn create(table: &Table) -> Result<Self> {
        let fields: String = table.columns.iter().map(declaration).collect();
        let schema = parse_message_type(&format!("message {} {{ {fields} }}", table.name)).map_err(failed)?;
        let properties = WriterProperties::builder().set_statistics_enabled(EnabledStatistics::Chunk).build();
        let file = File::create_in_folder(&format!("{}.parquet", table.name))?;
        let column = |sql::Column { name, kind }: &sql::Column| {
            Column::new(kind != "boolean" && !UNIQUE_COLUMNS.contains(&name.as_str()))
        };
        Ok(Self {
            writer: SerializedFileWriter::new(file, schema.into(), properties.into()).map_err(failed)?,
            columns: table.columns.iter().map(column).collect(),
            rows: 0,
        })
    }

    pub fn add(&mut self, batch: Vec<Cells>) -> Result {
        self.rows += batch.first().map_or(0, |cells| cells.values.len() as u32);
        for (column, cells) in self.columns.iter_mut().zip(batch) {
            column.extend(cells);
        }
        if self.rows >= ROW_GROUP { self.flush().map_err(failed) } else { Ok(()) }
    }

    fn flush(&mut self) -> parquet::errors::Result<()> {
        let descriptions = self.writer.schema_descr().columns().to_vec();
        let mut group = self.writer.next_row_group()?;
        for (column, description) in self.columns.iter_mut().zip(descriptions) {
            let (bytes, summary) = chunk::encode(column, description, self.rows)?;
            group.append_column(&bytes, summary)?;
            column.clear();
        }
        self.rows = 0;
        group.close().map(drop)
    }

    pub fn close(mut self) -> Result {
        if self.rows > 0 {
            self.flush().map_err(failed)?;
        }
        self.writer.into_inner().map_err(failed)?.close()
    }
}

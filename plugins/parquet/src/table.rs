//! One Parquet file, filled a row at a time.

pub use crate::column::{Cell, Text};
use crate::{chunk, column::Column};
use parquet::{
    errors::ParquetError,
    file::{
        properties::{EnabledStatistics, WriterProperties},
        writer::SerializedFileWriter,
    },
    schema::parser::parse_message_type,
};
use tracehost_sdk::{Error, NONE, Result, output::File};

const ROW_GROUP: u32 = 128 << 10;
/// Their values hardly repeat, so a dictionary would only take time.
const UNIQUE_COLUMNS: [&str; 4] = ["time_ns", "start_ns", "slice_id", "event_id"];

pub fn int(value: impl TryInto<i64>) -> Cell<'static> {
    Cell::Int(value.try_into().ok())
}

pub fn id(value: u32) -> Cell<'static> {
    Cell::Int((value != NONE).then_some(value.into()))
}

pub fn text(value: &Text) -> Cell<'_> {
    Cell::Text(Some(value))
}

pub fn texts<'a>(values: impl Iterator<Item = &'a String>) -> Vec<Text> {
    values.map(|value| value.as_str().into()).collect()
}

pub struct Table {
    writer: SerializedFileWriter<File>,
    columns: Vec<Column>,
    /// Those of the present row group.
    rows: u32,
}

fn failed(error: ParquetError) -> Error {
    error.to_string().into()
}

impl Table {
    /// `columns` is `NAME:TYPE ...`, where the type is `text`, `int64`, `double` or `boolean`.
    pub fn create(name: &str, columns: &str) -> Result<Self> {
        let field = |(name, kind)| {
            if kind == "text" { format!("optional binary {name} (UTF8);") } else { format!("optional {kind} {name};") }
        };
        let columns = columns.split_whitespace().filter_map(|column| column.split_once(':'));
        let fields: String = columns.clone().map(field).collect();
        let schema = parse_message_type(&format!("message {name} {{ {fields} }}")).map_err(failed)?;
        let properties = WriterProperties::builder().set_statistics_enabled(EnabledStatistics::Chunk).build();
        let file = File::create_in_folder(&format!("{name}.parquet"))?;
        let column = |(name, kind)| Column::new(kind != "boolean" && !UNIQUE_COLUMNS.contains(&name));
        Ok(Self {
            writer: SerializedFileWriter::new(file, schema.into(), properties.into()).map_err(failed)?,
            columns: columns.map(column).collect(),
            rows: 0,
        })
    }

    /// Adds a row.
    #[inline]
    pub fn push<'a>(&mut self, cells: impl IntoIterator<Item = Cell<'a>>) -> Result {
        self.add_rows(1, |columns| {
            // Unlike `for`, this goes through each part of a chain in a loop of its own.
            cells.into_iter().enumerate().for_each(|(index, cell)| columns[index].repeat(cell, 1));
        })
    }

    /// Adds `count` rows. `fill` gives each column as many cells.
    #[inline]
    pub fn add_rows(&mut self, count: u32, fill: impl FnOnce(&mut [Column])) -> Result {
        fill(&mut self.columns);
        self.rows += count;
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

//! One Parquet file, filled a row at a time.

use parquet::{
    basic::Compression,
    column::writer::ColumnWriter,
    data_type::ByteArray,
    errors::ParquetError,
    file::{
        properties::{EnabledStatistics, WriterProperties},
        writer::SerializedFileWriter,
    },
    schema::parser::parse_message_type,
};
use tracehost_sdk::{Error, NONE, Result, output::File};

const ROW_GROUP: usize = 128 << 10;
/// Their values hardly repeat, so a dictionary would only take time.
const UNIQUE_COLUMNS: [&str; 4] = ["time_ns", "start_ns", "slice_id", "event_id"];

/// One value. Every column may be null.
pub enum Cell<'a> {
    Int(Option<i64>),
    Text(Option<&'a ByteArray>),
    Double(Option<f64>),
    Bool(Option<bool>),
}

pub fn int(value: impl TryInto<i64>) -> Cell<'static> {
    Cell::Int(value.try_into().ok())
}

pub fn id(value: u32) -> Cell<'static> {
    Cell::Int((value != NONE).then_some(value.into()))
}

pub fn text(value: &ByteArray) -> Cell<'_> {
    Cell::Text(Some(value))
}

pub fn texts<'a>(values: impl Iterator<Item = &'a String>) -> Vec<ByteArray> {
    values.map(|value| value.as_str().into()).collect()
}

/// Only the list of the column's own type is used.
#[derive(Default)]
struct Column {
    present: Vec<i16>,
    ints: Vec<i64>,
    texts: Vec<ByteArray>,
    doubles: Vec<f64>,
    bools: Vec<bool>,
}

impl Column {
    fn clear(&mut self) {
        self.present.clear();
        self.ints.clear();
        self.texts.clear();
        self.doubles.clear();
        self.bools.clear();
    }
}

pub struct Table {
    writer: SerializedFileWriter<File>,
    columns: Vec<Column>,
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
        let fields: Vec<String> =
            columns.split_whitespace().filter_map(|column| column.split_once(':')).map(field).collect();
        let schema = parse_message_type(&format!("message {name} {{ {} }}", fields.concat())).map_err(failed)?;
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_statistics_enabled(EnabledStatistics::Chunk);
        for column in UNIQUE_COLUMNS {
            properties = properties.set_column_dictionary_enabled(column.into(), false);
        }
        let writer = SerializedFileWriter::new(
            File::create_in_folder(&format!("{name}.parquet"))?,
            schema.into(),
            properties.build().into(),
        )
        .map_err(failed)?;
        Ok(Self { writer, columns: fields.iter().map(|_| Column::default()).collect() })
    }

    pub fn push<'a>(&mut self, cells: impl IntoIterator<Item = Cell<'a>>) -> Result {
        for (column, cell) in self.columns.iter_mut().zip(cells) {
            let is_null = matches!(cell, Cell::Int(None) | Cell::Text(None) | Cell::Double(None) | Cell::Bool(None));
            column.present.push((!is_null).into());
            match cell {
                Cell::Int(value) => column.ints.extend(value),
                Cell::Text(value) => column.texts.extend(value.cloned()),
                Cell::Double(value) => column.doubles.extend(value),
                Cell::Bool(value) => column.bools.extend(value),
            }
        }
        if self.columns[0].present.len() == ROW_GROUP { self.flush().map_err(failed) } else { Ok(()) }
    }

    fn flush(&mut self) -> parquet::errors::Result<()> {
        let mut group = self.writer.next_row_group()?;
        for column in &mut self.columns {
            let Some(mut writer) = group.next_column()? else { break };
            let present = Some(&column.present[..]);
            match writer.untyped() {
                ColumnWriter::Int64ColumnWriter(typed) => typed.write_batch(&column.ints, present, None),
                ColumnWriter::ByteArrayColumnWriter(typed) => typed.write_batch(&column.texts, present, None),
                ColumnWriter::DoubleColumnWriter(typed) => typed.write_batch(&column.doubles, present, None),
                ColumnWriter::BoolColumnWriter(typed) => typed.write_batch(&column.bools, present, None),
                _ => Err(ParquetError::General("a column has a type that cannot be written".into())),
            }?;
            writer.close()?;
            column.clear();
        }
        group.close().map(drop)
    }

    pub fn close(mut self) -> Result {
        if !self.columns[0].present.is_empty() {
            self.flush().map_err(failed)?;
        }
        self.writer.into_inner().map_err(failed)?.close()
    }
}

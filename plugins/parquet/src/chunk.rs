//! A filled column as the pages of a column chunk: its dictionary, if it has one, and one page of data.

use crate::{
    column::{Column, NULL},
    hybrid::{self, Run},
};
use bytes::Bytes;
use parquet::{
    basic::{Compression, Encoding, Type},
    column::{
        page::{CompressedPage, Page, PageWriteSpec, PageWriter},
        writer::ColumnCloseResult,
    },
    data_type::ByteArray,
    errors::{ParquetError, Result},
    file::{
        metadata::ColumnChunkMetaData,
        statistics::Statistics,
        writer::{SerializedPageWriter, TrackedWrite},
    },
    schema::types::ColumnDescPtr,
};

/// A longer string is not worth its room in the footer as a minimum or a maximum.
const MAX_BOUND: usize = 256;

/// The column's numbers or texts, one after another.
fn put_plain(column: &Column, kind: Type, out: &mut Vec<u8>) {
    for text in &column.texts {
        out.extend_from_slice(&(text.len() as u32).to_le_bytes());
        out.extend_from_slice(text.as_bytes());
    }
    if kind == Type::BOOLEAN {
        let byte = |truths: &[u64]| truths.iter().rfold(0, |byte, truth| byte << 1 | *truth as u8);
        return out.extend(column.numbers.chunks(8).map(byte));
    }
    for bits in &column.numbers {
        out.extend_from_slice(&bits.to_le_bytes());
    }
}

fn data(column: &Column, kind: Type, rows: u32, nulls: u32) -> Vec<u8> {
    let mut presence = Vec::new();
    if nulls == 0 {
        hybrid::encode([Run { value: 1, count: rows }].into_iter(), 1, &mut presence);
    } else {
        let is_present = |run: &Run| Run { value: u32::from(run.value != NULL), ..*run };
        hybrid::encode(column.codes.iter().map(is_present), 1, &mut presence);
    }
    let mut page = [&(presence.len() as u32).to_le_bytes()[..], &presence].concat();
    if column.has_dictionary && nulls < rows {
        let entries = column.numbers.len() + column.texts.len();
        let width = entries.next_power_of_two().ilog2().max(1);
        page.push(width as u8);
        hybrid::encode(column.codes.iter().copied().filter(|run| run.value != NULL), width, &mut page);
    } else {
        put_plain(column, kind, &mut page);
    }
    page
}

/// What lets a query pass over a row group.
fn statistics(column: &Column, kind: Type, nulls: u32) -> Statistics {
    let nulls = Some(nulls.into());
    let numbers = column.numbers.iter().copied();
    match kind {
        Type::BYTE_ARRAY => {
            let texts = column.texts.iter();
            let bounds =
                texts.clone().min().zip(texts.max()).filter(|(min, max)| min.len().max(max.len()) <= MAX_BOUND);
            let (min, max) = bounds.map(|(min, max)| (ByteArray::from(&**min), ByteArray::from(&**max))).unzip();
            Statistics::byte_array(min, max, None, nulls, false)
        }
        Type::BOOLEAN => {
            let truths = numbers.map(|bits| bits != 0);
            Statistics::boolean(truths.clone().min(), truths.max(), None, nulls, false)
        }
        Type::DOUBLE => {
            let values = numbers.map(f64::from_bits).filter(|value| !value.is_nan());
            // The format wants each zero to stand for both.
            let min = values.clone().reduce(f64::min).map(|min| if min == 0.0 { -0.0 } else { min });
            let max = values.reduce(f64::max).map(|max| if max == 0.0 { 0.0 } else { max });
            Statistics::double(min, max, None, nulls, false)
        }
        _ => {
            let values = numbers.map(u64::cast_signed);
            Statistics::int64(values.clone().min(), values.max(), None, nulls, false)
        }
    }
}

fn write_page(out: &mut impl PageWriter, plain: &[u8], page: impl FnOnce(Bytes) -> Page) -> Result<PageWriteSpec> {
    let compressed = snap::raw::Encoder::new().compress_vec(plain);
    let compressed = compressed.map_err(|error| ParquetError::General(error.to_string()))?;
    out.write_page(CompressedPage::new(page(compressed.into()), plain.len()))
}

/// The chunk's bytes, and what the file's footer says of them.
pub fn encode(column: &Column, description: ColumnDescPtr, rows: u32) -> Result<(Bytes, ColumnCloseResult)> {
    let kind = description.physical_type();
    let nulls = column.nulls;
    let mut sink = TrackedWrite::new(Vec::new());
    let mut out = SerializedPageWriter::new(&mut sink);
    let mut dictionary = None;
    let mut encodings = vec![Encoding::PLAIN, Encoding::RLE];
    let mut encoding = Encoding::PLAIN;
    if column.has_dictionary && nulls < rows {
        let mut entries = Vec::new();
        put_plain(column, kind, &mut entries);
        let num_values = (column.numbers.len() + column.texts.len()) as u32;
        let page = |buf| Page::DictionaryPage { buf, num_values, encoding: Encoding::PLAIN, is_sorted: false };
        dictionary = Some(write_page(&mut out, &entries, page)?);
        encoding = Encoding::RLE_DICTIONARY;
        encodings.push(encoding);
    }
    let cells = write_page(&mut out, &data(column, kind, rows, nulls), |buf| Page::DataPage {
        buf,
        num_values: rows,
        encoding,
        def_level_encoding: Encoding::RLE,
        rep_level_encoding: Encoding::RLE,
        statistics: None,
    })?;
    let bytes = sink.into_inner()?;
    let plain_size = cells.uncompressed_size + dictionary.as_ref().map_or(0, |page| page.uncompressed_size);
    let metadata = ColumnChunkMetaData::builder(description)
        .set_compression(Compression::SNAPPY)
        .set_encodings(encodings)
        .set_num_values(rows.into())
        .set_total_compressed_size(bytes.len() as i64)
        .set_total_uncompressed_size(plain_size as i64)
        .set_dictionary_page_offset(dictionary.map(|page| page.offset as i64))
        .set_data_page_offset(cells.offset as i64)
        .set_statistics(statistics(column, kind, nulls))
        .build()?;
    let summary = ColumnCloseResult {
        bytes_written: bytes.len() as u64,
        rows_written: rows.into(),
        metadata,
        bloom_filter: None,
        column_index: None,
        offset_index: None,
    };
    Ok((bytes.into(), summary))
}

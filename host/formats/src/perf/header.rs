//! The file header: where the events, the records and the feature sections lie.

use super::attr::{Attr, Attrs};
use crate::{Error, Result, bytes::Bytes};
use tracehost_model::FileRange;

const PIPE_HEADER_SIZE: u64 = 16;
const MAX_EVENTS: u64 = 1 << 16;

pub(super) struct Header {
    pub big_endian: bool,
    pub attrs: Attrs,
    /// Each event's attribute and ids, as the file has them.
    pub raw_events: Vec<(Vec<u8>, Vec<u8>)>,
    pub data: FileRange,
    /// Each feature's number and content.
    pub features: Vec<(usize, FileRange)>,
    /// The table of tracepoint names that perf wrote before 3.12.
    pub event_types: FileRange,
    /// How the file is cut short, if it is.
    pub damage: Option<String>,
}

pub(super) fn read(file: &FileRange) -> Result<Header> {
    let head = file.slice(0, 104).to_vec()?;
    let cut = || Error::at(head.len() as u64, "the file ends inside its header");
    let big_endian = head.starts_with(b"2ELIFREP");
    let mut bytes = Bytes::new(head.get(8..).ok_or_else(cut)?, big_endian);
    let size = bytes.u64().ok_or_else(cut)?;
    let mut header = Header {
        big_endian,
        attrs: Attrs::default(),
        raw_events: Vec::new(),
        data: file.slice(PIPE_HEADER_SIZE, u64::MAX),
        features: Vec::new(),
        event_types: file.slice(0, 0),
        damage: None,
    };
    if size == PIPE_HEADER_SIZE {
        return Ok(header);
    }
    if !(72..=4096).contains(&size) {
        return Err(Error::at(8, format!("impossible header size {size}")));
    }
    let mut words = [0; 7];
    for word in &mut words {
        *word = bytes.u64().ok_or_else(cut)?;
    }
    let [attr_size, attrs_at, attrs_size, data_at, data_size, types_at, types_size] = words;
    if !(80..=4096).contains(&attr_size) || attrs_size / attr_size > MAX_EVENTS {
        return Err(Error::at(16, format!("impossible table of events ({attrs_size} bytes, {attr_size} for each)")));
    }
    let table = file.slice(attrs_at, attrs_size).to_vec()?;
    let mut id_budget = file.length;
    for entry in table.chunks_exact(attr_size as usize) {
        let (attr, ids) = entry.split_at(entry.len() - 16);
        let mut ids = Bytes::new(ids, big_endian);
        let ids = file.slice(ids.u64().unwrap_or(0), ids.u64().unwrap_or(0).min(id_budget).min(8 << 20)).to_vec()?;
        id_budget -= ids.len() as u64;
        header.attrs.add(Attr::parse(Bytes::new(attr, big_endian)).ok_or_else(cut)?, Bytes::new(&ids, big_endian));
        header.raw_events.push((attr.into(), ids));
    }
    if header.attrs.list.is_empty() {
        return Err(Error::at(attrs_at.min(file.length), "the table of events is missing"));
    }
    if data_at < size {
        return Err(Error::at(40, "the records overlap the header"));
    }
    header.event_types = file.slice(types_at, types_size);
    header.data = file.slice(data_at, if data_size == 0 { u64::MAX } else { data_size });
    if data_size == 0 {
        header.damage =
            Some("the recorder did not finish this file, so build ids and event names may be missing".into());
    } else if header.data.length < data_size {
        header.damage =
            Some(format!("the file is cut short: {} of {data_size} bytes of records are there", header.data.length));
    } else if size >= 104 {
        read_feature_table(file, bytes, data_at + data_size, &mut header)?;
    }
    Ok(header)
}

fn read_feature_table(file: &FileRange, mut bitmap: Bytes, table_at: u64, header: &mut Header) -> Result<()> {
    let mut words: Vec<u64> = std::iter::from_fn(|| bitmap.u64()).collect();
    // The bitmap is an array of longs. The host name (3) is always present, which reveals 32-bit big-endian ones.
    if header.big_endian && words.first().is_some_and(|word| word & 8 == 0) {
        for word in words.iter_mut() {
            *word = word.rotate_left(32);
        }
    }
    let table = file.slice(table_at, 256 * 16).to_vec()?;
    let mut table = Bytes::new(&table, header.big_endian);
    for feature in (0..words.len() * 64).filter(|bit| words[bit / 64] >> (bit % 64) & 1 != 0) {
        let section = table.u64().zip(table.u64()).map(|(offset, size)| (file.slice(offset, size), size));
        if section.as_ref().is_none_or(|(section, size)| section.length < *size) {
            header.damage =
                Some("the file is cut short after its records, so symbols and build ids may be missing".into());
        }
        header.features.extend(section.map(|(section, _)| (feature, section)));
    }
    Ok(())
}

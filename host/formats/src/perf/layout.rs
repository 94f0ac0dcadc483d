//! Writing all of a little-endian perf.data but its records: the header, the events and the feature sections.

use super::{
    attr::{field, has_replaceable_copies, offset},
    features::{BUILD_IDS, EVENT_NAMES, FACTS, TRACING_DATA},
    header,
    records::{Frame, kind, misc},
};
use crate::{
    Error, Result,
    bytes::{Bytes, Parsed},
};
use std::{
    collections::BTreeMap,
    io::{self, Seek, SeekFrom, Write},
};
use tracehost_model::{BuildId, FileRange};

const HEADER_SIZE: u64 = 104;
/// An offset and a size.
const SECTION_SIZE: u64 = 16;
const FEATURE_BITS: usize = 256;
/// How much of a stream's start may describe its events and its machine.
const MAX_PREAMBLE: u64 = 16 << 20;
const EXCLUDE_CALLCHAIN_USER: u64 = 1 << 22;
/// The fields of a sample up to its raw data.
const FIELDS_BEFORE_COPIES: u64 = (2 * field::RAW - 1) | field::IDENTIFIER;

struct Event {
    attr: Vec<u8>,
    ids: Vec<u8>,
    name: String,
}

#[derive(Default)]
pub(super) struct Layout {
    events: Vec<Event>,
    features: BTreeMap<usize, Vec<u8>>,
}

fn words(values: &[u64]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

impl Layout {
    /// Gives the records too. None: the recorder did not finish the file.
    pub fn read(file: &FileRange) -> Result<Option<(Self, FileRange)>> {
        let header = header::read(file)?;
        let mut layout = Self::default();
        if header.damage.is_some() {
            return Ok(None);
        }
        if header.attrs.list.is_empty() {
            let size = layout.read_preamble(&header.data.slice(0, MAX_PREAMBLE).to_vec()?);
            let size = size.ok_or_else(|| Error::at(header.data.offset, "damaged descriptions of events"))?;
            return Ok(Some((layout, header.data.slice(size, u64::MAX))));
        }
        for (attr, ids) in header.raw_events {
            layout.events.push(Event { attr, ids, name: String::new() });
        }
        for (feature, section) in header.features {
            layout.features.insert(feature, section.to_vec()?);
        }
        Ok(Some((layout, header.data)))
    }

    /// Takes the records that stand for a header in pipe mode, and gives their size.
    fn read_preamble(&mut self, bytes: &[u8]) -> Parsed<u64> {
        let mut rest = Bytes::little_endian(bytes);
        let mut size = 0;
        while let Some(frame) = Frame::parse(rest)
            && let Some(record) = rest.part(frame.stride())
        {
            let mut body = record.at(8)?;
            match frame.kind {
                kind::ATTR => {
                    let attr = body.take(body.at(4)?.u32()?.into())?.into();
                    self.events.push(Event { attr, ids: body.rest.into(), name: String::new() });
                }
                kind::EVENT_UPDATE => {
                    let id = body.at(8)?.take(8)?;
                    let event = self.events.iter_mut().find(|event| event.ids.starts_with(id))?;
                    event.name = body.at(16)?.c_string().into_owned();
                }
                kind::TRACING_DATA => {
                    self.features.insert(TRACING_DATA, record.at(frame.size as usize)?.rest.into());
                }
                kind::BUILD_ID => self.features.entry(BUILD_IDS).or_default().extend(record.rest),
                kind::FEATURE => {
                    self.features.insert(body.u64()? as usize, body.rest.into());
                }
                _ => break,
            }
            size += frame.stride();
        }
        let attr_size = self.events.first()?.attr.len();
        let is_regular = self.events.iter().all(|event| event.attr.len() == attr_size);
        (is_regular && self.features.keys().all(|feature| *feature < FEATURE_BITS)).then_some(size)
    }

    /// Describes the events as having call chains of any length, and no copied stacks.
    pub fn remove_copies(&mut self) {
        for Event { attr, .. } in &mut self.events {
            let word = |at| Bytes::little_endian(attr).at(at).and_then(|mut at| at.u64()).unwrap_or(0);
            let sample_type = word(offset::SAMPLE_TYPE);
            let flags = word(offset::FLAGS);
            if !has_replaceable_copies(sample_type) {
                continue;
            }
            let changes: [(usize, &[u8]); 5] = [
                (offset::SAMPLE_TYPE, &(sample_type & FIELDS_BEFORE_COPIES).to_le_bytes()),
                (offset::FLAGS, &(flags & !EXCLUDE_CALLCHAIN_USER).to_le_bytes()),
                (offset::SAMPLE_REGS_USER, &0u64.to_le_bytes()),
                (offset::SAMPLE_STACK_USER, &0u32.to_le_bytes()),
                (offset::SAMPLE_MAX_STACK, &u16::MAX.to_le_bytes()),
            ];
            for (at, value) in changes {
                if let Some(field) = attr.get_mut(at..at + value.len()) {
                    field.copy_from_slice(value);
                }
            }
        }
    }

    /// Adds whole records to tracehost's own section.
    pub fn add_facts(&mut self, records: &[u8]) {
        if !records.is_empty() {
            self.features.entry(FACTS).or_default().extend(records);
        }
    }

    /// Adds a user binary to the table that `perf buildid-list` prints.
    pub fn add_build_id(&mut self, path: &str, id: BuildId) {
        const HOST_PID: i32 = -1;
        const FIELDS_SIZE: usize = 36;
        let padded = (path.len() + 1).next_multiple_of(64);
        let Ok(size) = u16::try_from(FIELDS_SIZE + padded) else { return };
        let mut id_field = [0; 24];
        id_field[..id.bytes().len()].copy_from_slice(id.bytes());
        id_field[20] = id.bytes().len() as u8;
        let section = self.features.entry(BUILD_IDS).or_default();
        section.extend(0u32.to_le_bytes());
        section.extend([misc::USER | misc::BUILD_ID_SIZE, size].map(u16::to_le_bytes).concat());
        section.extend(HOST_PID.to_le_bytes());
        section.extend(id_field);
        section.extend(path.bytes().chain(std::iter::repeat(0)).take(padded));
    }

    fn attr_size(&self) -> u64 {
        self.events.first().map_or(0, |event| event.attr.len() as u64)
    }

    /// Where the table of events starts. The events' ids lie before it.
    fn table_offset(&self) -> u64 {
        HEADER_SIZE + self.events.iter().map(|event| event.ids.len() as u64).sum::<u64>()
    }

    /// Writes what comes before the records. The header is left blank.
    pub fn write_start(&self, out: &mut impl Write) -> io::Result<()> {
        out.write_all(&[0; HEADER_SIZE as usize])?;
        for event in &self.events {
            out.write_all(&event.ids)?;
        }
        let mut ids_at = HEADER_SIZE;
        for event in &self.events {
            out.write_all(&event.attr)?;
            out.write_all(&words(&[ids_at, event.ids.len() as u64]))?;
            ids_at += event.ids.len() as u64;
        }
        Ok(())
    }

    fn event_names(&self) -> Vec<u8> {
        let mut section = [self.events.len() as u32, self.attr_size() as u32].map(u32::to_le_bytes).concat();
        for Event { attr, ids, name } in &self.events {
            let padded = (name.len() + 1).next_multiple_of(8);
            section.extend(attr);
            section.extend([ids.len() as u32 / 8, padded as u32].map(u32::to_le_bytes).concat());
            section.extend(name.bytes().chain(std::iter::repeat(0)).take(padded));
            section.extend(ids);
        }
        section
    }

    /// Writes what comes after the records, and then the header.
    pub fn write_end(mut self, out: &mut (impl Write + Seek)) -> io::Result<()> {
        if self.events.iter().all(|event| !event.name.is_empty()) {
            self.features.insert(EVENT_NAMES, self.event_names());
        }
        let data_end = out.stream_position()?;
        let mut at = data_end + SECTION_SIZE * self.features.len() as u64;
        let mut bitmap = [0; FEATURE_BITS / 64];
        for (feature, section) in &self.features {
            bitmap[feature / 64] |= 1 << (feature % 64);
            out.write_all(&words(&[at, section.len() as u64]))?;
            at += section.len() as u64;
        }
        for section in self.features.values() {
            out.write_all(section)?;
        }
        let table = self.table_offset();
        let data = table + self.events.len() as u64 * (self.attr_size() + SECTION_SIZE);
        let no_event_types = [0, 0];
        out.seek(SeekFrom::Start(0))?;
        out.write_all(b"PERFILE2")?;
        out.write_all(&words(&[
            HEADER_SIZE,
            self.attr_size() + SECTION_SIZE,
            table,
            data - table,
            data,
            data_end - data,
        ]))?;
        out.write_all(&words(&no_event_types))?;
        out.write_all(&words(&bitmap))
    }
}

//! The file as a row of packets, some of which may hold others, compressed.

use crate::{Result, expansion_limit, too_expanded};
use std::{
    io::{self, BufWriter, Read, Write},
    ops::Range,
};
use tracehost_model::FileRange;
use tracehost_protobuf::{Fields, Value, perfetto::packet, varint};

/// Field 1, with a length.
const TAG: u8 = 0x0a;
const BLOCK: u64 = 256 << 10;
/// A longer packet is taken for damage.
pub(super) const MAX_PACKET: u64 = 128 << 20;

/// The sizes of the header and of the body of the packet that `bytes` start with.
fn sizes(bytes: &[u8]) -> Option<(usize, u64)> {
    let mut rest = bytes.strip_prefix(&[TAG])?;
    let length = varint(&mut rest).filter(|length| *length <= MAX_PACKET)?;
    Some((bytes.len() - rest.len(), length))
}

pub(super) fn matches(head: &[u8]) -> bool {
    let mut rest = head;
    let mut is_telling = false;
    while let Some((header, length)) = sizes(rest) {
        let body = &rest[header..rest.len().min(header + length as usize)];
        let mut fields = Fields::new(body);
        let is_cut = (body.len() as u64) < length;
        // pprof's files start with a field 1 too, which holds two small numbers.
        is_telling |= fields.by_ref().filter(|(number, value)| *number > 2 || !value.bytes().is_empty()).count() > 0;
        if !fields.rest().is_empty() && !is_cut {
            return false;
        }
        is_telling |= is_cut && length > 0x7f;
        rest = &rest[header + body.len()..];
    }
    let is_text = head.iter().all(|byte| *byte >= b' ' || byte.is_ascii_whitespace());
    // Damage after many sound packets is the reader's to report.
    is_telling && !is_text && (rest.len() < 4 || head.len() - rest.len() > 1024)
}

/// Shows `visit` each packet with its place in the file. Gives the length of the part that is whole packets.
pub(super) fn for_each(file: &FileRange, mut visit: impl FnMut(Range<u64>, Fields) -> Result<()>) -> Result<u64> {
    let mut offset = 0;
    let mut wanted = BLOCK;
    let mut buffer = Vec::new();
    loop {
        let block = file.slice(offset, wanted);
        buffer.resize(block.length as usize, 0);
        let count = tracehost_model::read_at(&block.file, block.offset, &mut buffer)?;
        let mut rest = &buffer[..count];
        let start = offset;
        let is_last = (count as u64) < wanted;
        wanted = BLOCK;
        while let Some((header, length)) = sizes(rest) {
            let Some(whole) = rest.split_off(..header + length as usize) else {
                wanted = BLOCK.max(header as u64 + length);
                break;
            };
            visit(offset..offset + whole.len() as u64, Fields::new(&whole[header..]))?;
            offset += whole.len() as u64;
        }
        if is_last || (offset == start && wanted <= count as u64) {
            return Ok(offset);
        }
    }
}

/// The packets inside a compressed one.
pub(super) fn compressed<'a>(number: u64, value: Value<'a>) -> Option<Box<dyn Read + 'a>> {
    match number {
        packet::COMPRESSED_PACKETS => Some(Box::new(flate2::read::ZlibDecoder::new(value.bytes()))),
        packet::ZSTD_COMPRESSED_PACKETS => Some(Box::new(zstd::Decoder::with_buffer(value.bytes()).ok()?)),
        _ => None,
    }
}

/// How much of `bytes` is whole packets.
pub(super) fn whole_length(bytes: &[u8]) -> usize {
    let mut rest = bytes;
    while let Some(after) = sizes(rest).and_then(|(header, length)| rest.get(header + length as usize..)) {
        rest = after;
    }
    bytes.len() - rest.len()
}

/// A trace with its compressed packets replaced by what they hold.
pub(super) struct Expanded {
    pub file: FileRange,
    /// How much of the original is whole packets.
    pub whole: u64,
    pub damaged: u64,
}

pub(super) fn expand(file: &FileRange) -> Result<Expanded> {
    let mut out = BufWriter::new(tempfile::tempfile()?);
    let mut room = expansion_limit(file.length);
    let mut inner = Vec::new();
    let mut damaged = 0;
    let whole = for_each(file, |place, fields| {
        let Some(reader) = fields.clone().find_map(|(number, value)| compressed(number, value)) else {
            io::copy(&mut file.slice(place.start, place.end - place.start), &mut out)?;
            return Ok(());
        };
        inner.clear();
        let is_sound = reader.take(MAX_PACKET).read_to_end(&mut inner).is_ok();
        room = room.checked_sub(inner.len() as u64).ok_or_else(too_expanded)?;
        let whole = whole_length(&inner);
        damaged += u64::from(!is_sound || whole < inner.len());
        Ok(out.write_all(&inner[..whole])?)
    })?;
    Ok(Expanded { file: FileRange::whole(out.into_inner().map_err(io::Error::from)?)?, whole, damaged })
}

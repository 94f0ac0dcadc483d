//! The bytes of the units in `.debug_info`. A plain section is read only where it is needed. A compressed one must be
//! inflated from its start, and most of it is dropped at once.

use super::claims::{Claim, Claims};
use crate::elf::{Content, Elf};
use object::Endian;
use std::{
    io::{self, Read},
    sync::{Arc, OnceLock},
};
use tracehost_model::FileRange;

/// In place of a unit's length, it says that a 64-bit one follows.
const LONG_LENGTH: u32 = u32::MAX;

pub(super) struct StoredUnit {
    /// Within the section.
    pub offset: u64,
    length: u64,
    /// Where to read it, if the section is plain.
    place: Option<FileRange>,
    bytes: OnceLock<Vec<u8>>,
}

impl StoredUnit {
    pub fn bytes(&self) -> &[u8] {
        self.bytes.get_or_init(|| self.place.as_ref().and_then(|place| place.to_vec().ok()).unwrap_or_default())
    }
}

/// Goes from one unit to the next.
struct Cursor {
    content: Content,
    endian: object::Endianness,
    offset: u64,
}

/// Reads a unit's length into `head`, and gives the length of its rest.
fn read_length(input: &mut dyn Read, endian: object::Endianness, head: &mut Vec<u8>) -> Option<u64> {
    input.take(4).read_to_end(head).ok()?;
    let length = endian.read_u32(*head.first_chunk()?);
    if length != LONG_LENGTH {
        return Some(length.into()).filter(|length| *length > 0);
    }
    input.take(8).read_to_end(head).ok()?;
    Some(endian.read_u64(*head.get(4..)?.first_chunk()?))
}

impl Cursor {
    fn new(elf: &Elf) -> Option<Self> {
        Some(Self { content: elf.content(gimli::SectionId::DebugInfo.name())?, endian: elf.endian, offset: 0 })
    }

    /// The next unit. If it is compressed and not `is_wanted`, it has no bytes. None: the section ends, or is damaged.
    fn next(&mut self, is_wanted: bool) -> Option<StoredUnit> {
        let offset = self.offset;
        let mut bytes = Vec::new();
        let unit = match &mut self.content {
            Content::Plain(section) => {
                let rest = read_length(&mut section.slice(offset, u64::MAX), self.endian, &mut bytes)?;
                let length = rest.checked_add(bytes.len() as u64)?;
                StoredUnit { offset, length, place: Some(section.slice(offset, length)), bytes: OnceLock::new() }
            }
            Content::Compressed(stream) => {
                let rest = read_length(stream, self.endian, &mut bytes)?;
                let length = rest.checked_add(bytes.len() as u64)?;
                let mut body = stream.take(rest);
                if is_wanted {
                    bytes.reserve(rest.min(16 << 20) as usize);
                    body.read_to_end(&mut bytes).ok()?;
                } else {
                    io::copy(&mut body, &mut io::sink()).ok()?;
                }
                StoredUnit { offset, length, place: None, bytes: bytes.into() }
            }
        };
        self.offset = offset.checked_add(unit.length)?;
        Some(unit)
    }

    /// Whether the rest cannot be inflated. Then what came before may be wrong too.
    fn is_broken(&mut self) -> bool {
        match &mut self.content {
            Content::Plain(_) => false,
            Content::Compressed(stream) => io::copy(stream, &mut io::sink()).is_err(),
        }
    }
}

pub(super) struct Units<'a> {
    elf: &'a Elf,
    /// The inflated units that have no code of their own, and so are there to be referred to. It is set once
    /// [`Units::visit`] is done.
    kept: OnceLock<Vec<Arc<StoredUnit>>>,
    /// Read only when a reference leads to none of those.
    all: OnceLock<Vec<Arc<StoredUnit>>>,
}

fn holding(units: &[Arc<StoredUnit>], offset: u64) -> Option<&StoredUnit> {
    let unit = units[..units.partition_point(|unit| unit.offset <= offset)].last()?;
    (offset - unit.offset < unit.length).then_some(unit)
}

impl<'a> Units<'a> {
    /// Those of a file that is about to be visited.
    pub fn new(elf: &'a Elf) -> Self {
        Self { elf, kept: OnceLock::new(), all: OnceLock::new() }
    }

    /// Those of a file that is only referred to.
    pub fn unvisited(elf: &'a Elf) -> Self {
        Self { kept: Vec::new().into(), ..Self::new(elf) }
    }

    /// Shows `visit` each unit that may hold an address. It must not wait for [`Units::at`]. Says whether their bytes
    /// can be believed.
    pub fn visit(&self, claims: &Claims, mut visit: impl FnMut(Arc<StoredUnit>)) -> bool {
        let mut kept = Vec::new();
        let mut is_sound = true;
        if let Some(last) = claims.last_offset()
            && let Some(mut cursor) = Cursor::new(self.elf)
        {
            while cursor.offset <= last {
                let claim = claims.of(cursor.offset);
                let Some(unit) = cursor.next(claim != Claim::None).map(Arc::new) else {
                    is_sound = !cursor.is_broken();
                    break;
                };
                if claim == Claim::Unknown && unit.place.is_none() {
                    kept.push(unit.clone());
                }
                if claim == Claim::Some || (claim == Claim::Unknown && claims.has_unclaimed()) {
                    visit(unit);
                }
            }
        }
        self.kept.get_or_init(|| kept);
        is_sound
    }

    /// The unit that holds an offset within the section.
    pub fn at(&self, offset: u64) -> Option<&StoredUnit> {
        let read_all = || {
            let Some(mut cursor) = Cursor::new(self.elf) else { return Vec::new() };
            std::iter::from_fn(|| cursor.next(true).map(Arc::new)).collect()
        };
        holding(self.kept.wait(), offset).or_else(|| holding(self.all.get_or_init(read_all), offset))
    }
}

//! The DWARF sections of one file, each read when it is first needed.

use super::{Slice, endian, stored::Units};
use crate::elf::{Content, Elf};
use gimli::{EndianSlice, RunTimeEndian, SectionId};
use std::{
    io::{BufRead, BufReader},
    sync::OnceLock,
};
use tracehost_model::{FileRange, text};

/// Nearly every name is shorter.
const USUAL_STRING: usize = 512;
const MAX_STRING: u64 = 1 << 20;

/// Some sections, decompressed.
pub(super) struct Sections {
    list: Vec<(SectionId, Vec<u8>)>,
    endian: RunTimeEndian,
}

impl Sections {
    /// All that names and lines need, but for the two largest: `.debug_info` and `.debug_str`.
    fn load(elf: &Elf) -> Self {
        use SectionId::*;
        let wanted = [DebugAbbrev, DebugAddr, DebugLine, DebugLineStr, DebugRanges, DebugRngLists, DebugStrOffsets];
        let load = |id: SectionId| Some((id, elf.section(id.name())?));
        Self { list: wanted.into_iter().filter_map(load).collect(), endian: endian(elf) }
    }

    /// Those of a `.dwo` or `.dwp` file.
    pub fn load_split(elf: &Elf) -> Self {
        use SectionId::*;
        let read = [DebugInfo, DebugAbbrev, DebugCuIndex, DebugLine, DebugRngLists, DebugStr, DebugStrOffsets];
        // A package's index is checked against these too.
        let indexed = [DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro];
        let load = |id: SectionId| Some((id, elf.section(id.dwo_name()?)?));
        Self { list: read.into_iter().chain(indexed).filter_map(load).collect(), endian: endian(elf) }
    }

    /// Any bytes, in the file's byte order.
    pub fn slice<'a>(&self, bytes: &'a [u8]) -> Slice<'a> {
        EndianSlice::new(bytes, self.endian)
    }

    pub fn get(&self, id: SectionId) -> Slice<'_> {
        let section = self.list.iter().find(|(other, _)| *other == id);
        self.slice(section.map_or(&[], |(_, bytes)| bytes))
    }

    pub fn dwarf(&self) -> gimli::Dwarf<Slice<'_>> {
        let Ok(dwarf) = gimli::Dwarf::load(|id| Ok::<_, std::convert::Infallible>(self.get(id)));
        dwarf
    }
}

enum Strings {
    InFile(FileRange),
    Inflated(Vec<u8>),
}

pub(super) struct DebugFile<'a> {
    elf: &'a Elf,
    pub units: Units<'a>,
    /// The file into which dwz moved what this one shares with others.
    pub shared: Option<Box<Self>>,
    sections: OnceLock<Sections>,
    strings: OnceLock<Strings>,
}

impl<'a> DebugFile<'a> {
    pub fn new(elf: &'a Elf, shared: Option<&'a Elf>) -> Self {
        let file =
            |elf, units, shared| Self { elf, units, shared, sections: OnceLock::new(), strings: OnceLock::new() };
        let shared = shared.map(|shared| Box::new(file(shared, Units::unvisited(shared), None)));
        file(elf, Units::new(elf), shared)
    }

    pub fn sections(&self) -> &Sections {
        self.sections.get_or_init(|| Sections::load(self.elf))
    }

    pub fn string(&self, gimli::DebugStrOffset(offset): gimli::DebugStrOffset) -> Option<String> {
        let name = SectionId::DebugStr.name();
        let strings = self.strings.get_or_init(|| match self.elf.content(name) {
            Some(Content::Plain(section)) => Strings::InFile(section),
            _ => Strings::Inflated(self.elf.section(name).unwrap_or_default()),
        });
        let mut bytes = Vec::new();
        let rest = match strings {
            Strings::Inflated(all) => all.get(offset..)?,
            Strings::InFile(section) => {
                let mut reader = BufReader::with_capacity(USUAL_STRING, section.slice(offset as u64, MAX_STRING));
                reader.read_until(0, &mut bytes).ok()?;
                &bytes
            }
        };
        (!rest.is_empty()).then(|| text::c_string(rest).into())
    }
}

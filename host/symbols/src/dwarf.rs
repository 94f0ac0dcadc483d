//! Inlined frames and source lines.

use crate::{demangle::demangle, elf::Elf};
use gimli::{EndianSlice, RunTimeEndian, SectionId::*};
use rayon::prelude::*;

/// One function at an address. Several lie at one address where calls were inlined.
#[derive(Debug, Clone, Default)]
pub(crate) struct Scope {
    pub name: Option<String>,
    pub file: Option<String>,
    pub line: u32,
}

pub(crate) fn endian(elf: &Elf) -> RunTimeEndian {
    if elf.endian == object::Endianness::Big { RunTimeEndian::Big } else { RunTimeEndian::Little }
}

/// The functions at each of the sorted `addresses`, innermost first. Empty where DWARF says nothing.
pub(crate) fn scopes(elf: &Elf, addresses: &[u64]) -> Vec<Vec<Scope>> {
    let wanted = [
        DebugInfo,
        DebugAbbrev,
        DebugAddr,
        DebugAranges,
        DebugLine,
        DebugLineStr,
        DebugRanges,
        DebugRngLists,
        DebugStr,
        DebugStrOffsets,
    ];
    let sections: Vec<_> = wanted.par_iter().map(|id| (*id, elf.section(id.name()).unwrap_or_default())).collect();
    let section = |id| {
        let bytes = sections.iter().find(|section| section.0 == id).map_or(&[][..], |section| &section.1);
        Ok::<_, gimli::Error>(EndianSlice::new(bytes, endian(elf)))
    };
    // A context cannot be shared, and parses each unit when first asked. Neighbouring addresses share units.
    let share = addresses.len().div_ceil(rayon::current_num_threads()).max(256);
    let look_up = |addresses: &[u64]| {
        let context = gimli::Dwarf::load(section).and_then(addr2line::Context::from_dwarf);
        let at = |address: &u64| {
            let mut frames = context.as_ref().ok()?.find_frames(*address).skip_all_loads().ok()?;
            let scope = |frame: addr2line::Frame<_>| Scope {
                name: frame.function.and_then(|function| Some(demangle(&function.raw_name().ok()?))),
                file: frame.location.as_ref().and_then(|location| location.file).map(String::from),
                line: frame.location.and_then(|location| location.line).unwrap_or(0),
            };
            Some(std::iter::from_fn(|| frames.next().ok()?).map(scope).collect())
        };
        addresses.iter().map(|address| at(address).unwrap_or_default()).collect::<Vec<_>>()
    };
    addresses.par_chunks(share).flat_map_iter(look_up).collect()
}

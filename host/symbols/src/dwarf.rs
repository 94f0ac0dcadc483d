//! Inlined frames and source lines.

use crate::{demangle::demangle, elf::Elf};
use gimli::{EndianSlice, RunTimeEndian, SectionId::*};
use rayon::prelude::*;
use std::collections::BTreeMap;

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

/// Which units of .debug_info can be done without. A C library has thousands, and a recording hits a few.
struct Unneeded {
    /// Their offsets.
    units: Vec<usize>,
    /// From here on, nothing is needed.
    tail: u64,
}

impl Unneeded {
    /// By .debug_aranges. A unit that it does not list may hold any address that it does not.
    fn find(elf: &Elf, addresses: &[u64]) -> Option<Self> {
        let section = elf.section(DebugAranges.name())?;
        let mut headers = gimli::DebugAranges::new(&section, endian(elf)).headers();
        let (mut needed, mut covered) = (BTreeMap::<usize, bool>::new(), vec![false; addresses.len()]);
        while let Some(header) = headers.next().ok()? {
            let (is_needed, mut entries) = (needed.entry(header.debug_info_offset().0).or_default(), header.entries());
            while let Some(range) = entries.next().ok()?.map(|entry| entry.range()) {
                let [first, end] = [range.begin, range.end].map(|edge| addresses.partition_point(|at| *at < edge));
                covered.get_mut(first..end)?.fill(true);
                *is_needed |= first < end;
            }
        }
        let tail = needed.iter().rev().take_while(|unit| !unit.1).last().filter(|_| !covered.contains(&false));
        let tail = tail.map_or(u64::MAX, |unit| *unit.0 as u64);
        Some(Self { tail, units: needed.into_iter().filter(|unit| !unit.1).map(|unit| unit.0).collect() })
    }

    /// .debug_info, in which each such unit points at no abbreviations. addr2line then passes over it.
    fn load(&self, elf: &Elf) -> Option<Vec<u8>> {
        let mut info = elf.section_start(DebugInfo.name(), self.tail)?;
        for header in self.units.iter().filter_map(|offset| offset.checked_add(12).map(|end| *offset..end)) {
            // A unit starts with a 32-bit length and a version. Version 5 has two more bytes before the pointer.
            match info.get_mut(header) {
                Some([0xff, 0xff, 0xff, 0xff, ..]) | None => {}
                Some([_, _, _, _, 5, 0, _, _, pointer @ ..] | [_, _, _, _, 0, 5, _, _, pointer @ ..]) => {
                    pointer.fill(0xff)
                }
                Some(header) => header[6..10].fill(0xff),
            }
        }
        Some(info)
    }
}

/// The sections of one file that names and lines are read from, decompressed.
struct Sections {
    list: Vec<(gimli::SectionId, Vec<u8>)>,
    endian: RunTimeEndian,
}

impl Sections {
    fn load(elf: &Elf, unneeded: Option<&Unneeded>) -> Self {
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
        let load = |id: gimli::SectionId| {
            unneeded.filter(|_| id == DebugInfo).map_or_else(|| elf.section(id.name()), |units| units.load(elf))
        };
        let list = wanted.par_iter().with_max_len(1).map(|id| (*id, load(*id).unwrap_or_default())).collect();
        Self { list, endian: endian(elf) }
    }

    fn dwarf(&self) -> gimli::Dwarf<EndianSlice<'_, RunTimeEndian>> {
        let Ok(dwarf) = gimli::Dwarf::load(|id| {
            let bytes = self.list.iter().find(|section| section.0 == id).map_or(&[][..], |section| &section.1);
            Ok::<_, std::convert::Infallible>(EndianSlice::new(bytes, self.endian))
        });
        dwarf
    }
}

/// The functions at each of the sorted `addresses`, innermost first. Empty where DWARF says nothing.
pub(crate) fn scopes(elf: &Elf, shared: Option<&Elf>, addresses: &[u64]) -> Vec<Vec<Scope>> {
    let (unneeded, shared) = (Unneeded::find(elf, addresses), shared.map(|shared| Sections::load(shared, None)));
    let mut found = look_up(&Sections::load(elf, unneeded.as_ref()), shared.as_ref(), addresses);
    // After link-time optimisation, one unit may refer to another.
    if unneeded.is_some() && found.iter().any(Option::is_none) {
        found = look_up(&Sections::load(elf, None), shared.as_ref(), addresses);
    }
    // An inlined function has no name if that is in a shared file that was not found. Its caller then stands for it.
    let named = |mut scopes: Vec<Scope>| {
        let outermost = scopes.pop();
        scopes.retain(|scope| scope.name.is_some());
        scopes.extend(outermost);
        scopes
    };
    found.into_iter().map(|scopes| named(scopes.unwrap_or_default())).collect()
}

/// None where the DWARF could not be followed.
fn look_up(sections: &Sections, shared: Option<&Sections>, addresses: &[u64]) -> Vec<Option<Vec<Scope>>> {
    // A context cannot be shared, and parses each unit when first asked. Neighbouring addresses share units.
    let share = addresses.len().div_ceil(rayon::current_num_threads()).max(256);
    let in_one_context = |addresses: &[u64]| {
        let mut dwarf = sections.dwarf();
        dwarf.sup = shared.map(|shared| shared.dwarf().into());
        let context = addr2line::Context::from_dwarf(dwarf);
        let at = |address: &u64| {
            let mut frames = context.as_ref().ok()?.find_frames(*address).skip_all_loads().ok()?;
            let scope = |frame: addr2line::Frame<_>| Scope {
                name: frame.function.and_then(|function| Some(demangle(&function.raw_name().ok()?))),
                file: frame.location.as_ref().and_then(|location| location.file).map(String::from),
                line: frame.location.and_then(|location| location.line).unwrap_or(0),
            };
            std::iter::from_fn(|| frames.next().transpose()).map(|frame| frame.ok().map(scope)).collect()
        };
        addresses.iter().map(at).collect::<Vec<_>>()
    };
    addresses.par_chunks(share).flat_map_iter(in_one_context).collect()
}

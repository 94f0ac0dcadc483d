//! Inlined frames and source lines.

use crate::{
    binaries::Binary,
    demangle::demangle,
    elf::Elf,
    qualify::Qualifier,
    split::{self, Split, Wanted},
};
use addr2line::{LookupContinuation, LookupResult};
use gimli::{EndianSlice, RunTimeEndian, SectionId::*};
use rayon::prelude::*;
use std::{collections::BTreeMap, sync::Mutex};
use tracehost_base::lock;

pub(crate) type Slice<'a> = EndianSlice<'a, RunTimeEndian>;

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
        let mut needed = BTreeMap::<usize, bool>::new();
        let mut covered = vec![false; addresses.len()];
        while let Some(header) = headers.next().ok()? {
            let gimli::DebugInfoOffset(offset) = header.debug_info_offset();
            let is_needed = needed.entry(offset).or_default();
            let mut entries = header.entries();
            while let Some(range) = entries.next().ok()?.map(|entry| entry.range()) {
                let first = addresses.partition_point(|at| *at < range.begin);
                let end = addresses.partition_point(|at| *at < range.end);
                covered.get_mut(first..end)?.fill(true);
                *is_needed |= first < end;
            }
        }
        let tail = match needed.iter().rev().take_while(|(_, is_needed)| !**is_needed).last() {
            Some((offset, _)) if !covered.contains(&false) => *offset as u64,
            _ => u64::MAX,
        };
        Some(Self {
            tail,
            units: needed.into_iter().filter(|(_, is_needed)| !is_needed).map(|(offset, _)| offset).collect(),
        })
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
pub(crate) struct Sections {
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
        let load = |id: gimli::SectionId| match unneeded {
            Some(units) if id == DebugInfo => units.load(elf),
            _ => elf.section(id.name()),
        };
        let list = wanted.par_iter().with_max_len(1).map(|id| (*id, load(*id).unwrap_or_default())).collect();
        Self { list, endian: endian(elf) }
    }

    /// Those of a `.dwo` or `.dwp` file.
    pub fn load_split(elf: &Elf) -> Self {
        let read = [DebugInfo, DebugAbbrev, DebugCuIndex, DebugLine, DebugRngLists, DebugStr, DebugStrOffsets];
        // A package's index is checked against these too.
        let indexed = [DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro];
        let load = |id: gimli::SectionId| Some((id, elf.section(id.dwo_name()?)?));
        Self { list: read.into_iter().chain(indexed).filter_map(load).collect(), endian: endian(elf) }
    }

    pub fn empty(&self) -> Slice<'_> {
        EndianSlice::new(&[], self.endian)
    }

    pub fn get(&self, id: gimli::SectionId) -> Slice<'_> {
        let section = self.list.iter().find(|(other, _)| *other == id);
        section.map_or(self.empty(), |(_, bytes)| EndianSlice::new(bytes, self.endian))
    }

    pub fn dwarf(&self) -> gimli::Dwarf<Slice<'_>> {
        let Ok(dwarf) = gimli::Dwarf::load(|id| Ok::<_, std::convert::Infallible>(self.get(id)));
        dwarf
    }
}

/// The DWARF that lies outside a binary's own debug file.
struct Outside {
    shared: Option<Sections>,
    split: Split,
    /// The split units that were needed and are not in `split`.
    missing: Mutex<Wanted>,
}

impl Outside {
    /// Gives a look-up the split units that it asks for.
    fn complete<'a, L: LookupContinuation<Buf = Slice<'a>>>(&'a self, mut lookup: LookupResult<L>) -> L::Output {
        loop {
            let (load, continuation) = match lookup {
                LookupResult::Output(output) => return output,
                LookupResult::Load { load, continuation } => (load, continuation),
            };
            let unit = self.split.unit(&load);
            if unit.is_none() {
                lock(&self.missing).insert(load.dwo_id.0, split::path_of(&load));
            }
            lookup = continuation.resume(unit);
        }
    }
}

/// The functions at each of the sorted `addresses`, innermost first, and whether split DWARF was missing for some.
/// An address has none where DWARF says nothing.
pub(crate) fn scopes(elf: &Elf, binary: &Binary, addresses: &[u64]) -> (Vec<Vec<Scope>>, bool) {
    let unneeded = Unneeded::find(elf, addresses);
    let shared = binary.shared_debug.as_ref();
    let shared = shared.map(|shared| Sections::load(shared, None));
    let mut outside = Outside { shared, split: Split::default(), missing: Mutex::default() };
    let mut sections = Sections::load(elf, unneeded.as_ref());
    let mut found = look_up(&sections, &outside, addresses);
    // After link-time optimisation, one unit may refer to another.
    if unneeded.is_some() && found.iter().any(Option::is_none) {
        sections = Sections::load(elf, None);
        found = look_up(&sections, &outside, addresses);
    }
    let wanted = std::mem::take(&mut *lock(&outside.missing));
    if !wanted.is_empty() {
        outside.split = Split::load(binary, &wanted);
        found = look_up(&sections, &outside, addresses);
    }
    let lacks_split = !lock(&outside.missing).is_empty();
    // An inlined function has no name if that is in a shared file that was not found. Its caller then stands for it.
    let named = |mut scopes: Vec<Scope>| {
        let outermost = scopes.pop();
        scopes.retain(|scope| scope.name.is_some());
        scopes.extend(outermost);
        scopes
    };
    (found.into_iter().map(|scopes| named(scopes.unwrap_or_default())).collect(), lacks_split)
}

/// None where the DWARF could not be followed.
fn look_up(sections: &Sections, outside: &Outside, addresses: &[u64]) -> Vec<Option<Vec<Scope>>> {
    // A context cannot be shared, and parses each unit when first asked. Neighbouring addresses share units.
    let share = addresses.len().div_ceil(rayon::current_num_threads()).max(256);
    let in_one_context = |addresses: &[u64]| {
        let mut dwarf = sections.dwarf();
        dwarf.sup = outside.shared.as_ref().map(|shared| shared.dwarf().into());
        let context = addr2line::Context::from_dwarf(dwarf);
        let mut qualifier = Qualifier::default();
        addresses
            .iter()
            .map(|address| scopes_at(context.as_ref().ok()?, outside, &mut qualifier, *address))
            .collect::<Vec<_>>()
    };
    addresses.par_chunks(share).flat_map_iter(in_one_context).collect()
}

fn scopes_at<'a>(
    context: &addr2line::Context<Slice<'a>>,
    outside: &'a Outside,
    qualifier: &mut Qualifier<'a>,
    address: u64,
) -> Option<Vec<Scope>> {
    let mut frames = outside.complete(context.find_frames(address)).ok()?;
    let mut scopes = Vec::new();
    let mut next = frames.next().ok()?;
    while let Some(frame) = next {
        next = frames.next().ok()?;
        let raw = frame.function.as_ref().and_then(|function| function.raw_name().ok());
        let mut name = raw.as_deref().map(demangle);
        // An inlined function that no other file can call has only its plain name. Another's may fail to demangle.
        if next.is_some()
            && raw.is_some_and(|raw| !raw.starts_with("_Z") || name.as_deref() == Some(&raw))
            && let Some((unit, call)) = outside.complete(context.find_dwarf_and_unit(address)).zip(frame.dw_die_offset)
        {
            name = qualifier.name(unit, call).or(name);
        }
        let (file, line) = frame.location.map_or((None, None), |location| (location.file, location.line));
        scopes.push(Scope { name, file: file.map(String::from), line: line.unwrap_or(0) });
    }
    Some(scopes)
}

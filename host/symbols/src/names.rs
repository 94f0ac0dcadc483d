//! Naming each distinct address, once.

use crate::{
    binaries::{Binaries, Binary},
    demangle::demangle,
    dwarf::{self, Scope},
    elf::Quality,
    symbol_table::SymbolTable,
};
use foldhash::HashMap;
use rayon::prelude::*;
use std::{
    collections::BTreeMap,
    ops::Range,
    path::PathBuf,
    sync::{Arc, OnceLock},
};
use tracehost_model::{
    Addressing, FileOffset, Id, Location, LocationId, Module, ModuleId, ModuleKind, Profile, SourceId, StringId,
    Symbol, Table,
};

/// A function at a location, with its strings interned.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Named {
    pub name: StringId,
    pub file: StringId,
    pub line: u32,
}

/// The names of all of a profile's locations.
#[derive(Debug, Default)]
pub struct Names {
    /// Function and file names.
    pub strings: Table<StringId, String>,
    /// Outermost first within each location.
    functions: Vec<Named>,
    /// By location: its address within its module's file, and its functions.
    locations: Vec<(u64, Range<u32>)>,
    /// Modules that had no symbols, each with a file of its name whose build id differed.
    pub missing: Vec<(ModuleId, Option<PathBuf>)>,
    /// Modules whose file was taken on trust, because no build id was recorded.
    pub unverified: Vec<ModuleId>,
}

/// A kernel's symbols, and what to add to a recorded address to get theirs.
struct Kernel {
    symbols: SymbolTable,
    slide: u64,
}

/// Parses the text of /proc/kallsyms.
pub type ParseKallsyms = fn(&[u8]) -> Vec<Symbol>;

struct Resolver<'a> {
    profile: &'a Profile,
    binaries: &'a Binaries,
    parse_kallsyms: ParseKallsyms,
    kernels: Vec<OnceLock<Option<Kernel>>>,
}

/// What was found for some locations of one file.
#[derive(Default)]
struct Found {
    /// Each location's address and functions, innermost first.
    places: Vec<(u64, Vec<Scope>)>,
    used_file: bool,
    has_symbols: bool,
}

impl Names {
    /// Names every location of `profile`.
    pub fn resolve(profile: &Profile, binaries: &Binaries, parse_kallsyms: ParseKallsyms) -> Self {
        let _span = tracing::debug_span!("symbolize").entered();
        let resolver = Resolver {
            profile,
            binaries,
            parse_kallsyms,
            kernels: profile.sources.iter().map(|_| OnceLock::new()).collect(),
        };
        let rows = profile.locations.rows();
        let mut by_module: BTreeMap<ModuleId, Vec<LocationId>> = BTreeMap::new();
        (0..rows.len()).for_each(|index| by_module.entry(rows[index].module).or_default().push(LocationId::at(index)));
        let resolve = |(id, mut locations): (ModuleId, Vec<LocationId>)| {
            let module = &profile.modules[id.index()];
            locations
                .sort_unstable_by_key(|location| (rows[location.index()].address, !rows[location.index()].is_return));
            let binary_at = |location: &LocationId| binaries.get(id, module, rows[location.index()].address);
            // An APK may hold several libraries.
            let groups =
                locations.chunk_by(|a, b| !module.path.ends_with(".apk") || Arc::ptr_eq(&binary_at(a), &binary_at(b)));
            let found = groups.map(|group| {
                let (binary, places) =
                    (binary_at(&group[0]), group.iter().map(|id| rows[id.index()]).collect::<Vec<_>>());
                (id, group.to_vec(), resolver.module(module, &binary, &places), binary.mismatch.clone())
            });
            found.collect::<Vec<_>>()
        };
        let results: Vec<_> =
            by_module.into_iter().collect::<Vec<_>>().into_par_iter().with_max_len(1).flat_map_iter(resolve).collect();

        let mut names = Self { locations: vec![(0, 0..0); rows.len()], ..Self::default() };
        for (id, group, found, mismatch) in results {
            let module = &profile.modules[id.index()];
            if !found.has_symbols && module.kind != ModuleKind::Unknown && module.addressing != Addressing::Opaque {
                names.missing.push((id, mismatch));
            } else if found.used_file && module.build_id.is_none() {
                names.unverified.push(id);
            }
            for (location, (address, scopes)) in group.into_iter().zip(found.places) {
                let start = names.functions.len() as u32;
                for scope in scopes.iter().rev() {
                    let [name, file] = [&scope.name, &scope.file]
                        .map(|text| text.as_ref().map_or(StringId::NONE, |text| names.strings.intern(text)));
                    names.functions.push(Named { name, file, line: scope.line });
                }
                names.locations[location.index()] = (address, start..names.functions.len() as u32);
            }
        }
        names
    }

    /// A location's address in its file, and its functions, outermost first. There is always at least one.
    pub(crate) fn at(&self, location: LocationId) -> (u64, &[Named]) {
        let (address, range) = &self.locations[location.index()];
        (*address, &self.functions[range.start as usize..range.end as usize])
    }
}

/// The symbol at each address of a module that need not be in the profile.
pub fn name_addresses(binaries: &Binaries, module: &Module, addresses: &[u64]) -> Vec<Option<String>> {
    let binary = binaries.search(None, module, addresses.first().copied().unwrap_or(0));
    let symbols = file_symbols(&binary);
    let name = |address: &u64| Some(demangle(&symbols.find(linked_address(module, &binary, *address)?)?));
    addresses.iter().map(name).collect()
}

fn file_symbols(binary: &Binary) -> SymbolTable {
    let mut symbols = SymbolTable::default();
    let code = binary.code.as_ref().filter(|code| binary.debug.as_ref().is_none_or(|debug| !Arc::ptr_eq(code, debug)));
    for elf in binary.debug.iter().chain(code) {
        elf.add_symbols(&mut symbols);
        elf.mini_debug_info().into_iter().for_each(|mini| mini.add_symbols(&mut symbols));
    }
    symbols.sorted()
}

/// The address that the module's file has for a location's. For the kernel itself, KASLR is not yet undone.
fn linked_address(module: &Module, binary: &Binary, address: u64) -> Option<u64> {
    let elf = binary.code.as_ref().or(binary.debug.as_ref())?;
    Some(match &module.addressing {
        Addressing::FileOffset => elf.address_of(FileOffset(address.wrapping_sub(binary.member_offset))).0,
        Addressing::Text => address.wrapping_add(elf.section_address(".text")?),
        Addressing::Kernel { address: start, .. } if module.kind == ModuleKind::KernelModule => {
            address.wrapping_sub(*start)
        }
        _ => address,
    })
}

fn parse_jit_map(text: &[u8]) -> Vec<Symbol> {
    let hex = |word: &str| u64::from_str_radix(word.trim_start_matches("0x"), 16).ok();
    let symbol = |line: &str| {
        let (start, rest) = line.trim().split_once([' ', '\t'])?;
        let (size, name) = rest.trim_start().split_once([' ', '\t'])?;
        Some(Symbol { start: hex(start)?, size: hex(size)?.max(1), name: name.trim_start().into() })
    };
    String::from_utf8_lossy(text).trim_start_matches('\u{feff}').lines().filter_map(symbol).collect()
}

/// A text file's bytes as UTF-8, however it was saved.
fn read_text(path: &std::path::Path) -> Option<Vec<u8>> {
    let bytes = std::fs::read(Some(path).filter(|path| path.is_file())?).ok()?;
    let needs_decoding = tracehost_model::text::utf16_order(&bytes).is_some() || !bytes.contains(&b'\n');
    Some(needs_decoding.then(|| tracehost_model::text::decode(&bytes).ok()).flatten().map_or(bytes, String::into_bytes))
}

impl Resolver<'_> {
    fn kernel(&self, source: SourceId) -> Option<&Kernel> {
        let load = || {
            let kernel = self
                .profile
                .modules
                .iter()
                .find(|module| module.source == source && module.kind == ModuleKind::Kernel)?;
            let Addressing::Kernel { anchor, address } = &kernel.addressing else { return None };
            let read =
                |path: &PathBuf| Some((self.parse_kallsyms)(&read_text(path)?)).filter(|symbols| !symbols.is_empty());
            let recorded = || {
                Some(self.profile.sources[source.index()].kernel_symbols.clone()).filter(|symbols| !symbols.is_empty())
            };
            let named = self.binaries.places.kallsyms.as_ref().and_then(read);
            let symbols =
                named.or_else(recorded).or_else(|| self.binaries.kallsyms_files(kernel).iter().find_map(read))?;
            // KASLR moves the kernel on each boot, and the copy may be of another boot.
            let anchor = symbols.iter().find(|symbol| *symbol.name == **anchor).filter(|_| *address != 0);
            Some(Kernel {
                slide: anchor.map_or(0, |symbol| symbol.start.wrapping_sub(*address)),
                symbols: SymbolTable::from_symbols(&symbols),
            })
        };
        self.kernels[source.index()].get_or_init(load).as_ref()
    }

    /// `locations` are sorted.
    fn module(&self, module: &Module, binary: &Binary, locations: &[Location]) -> Found {
        let before_return = |location: &Location| location.address.wrapping_sub(location.is_return.into());
        let symbols = file_symbols(binary);
        let slide = match &module.addressing {
            Addressing::Kernel { anchor, address: address @ 1.. } if module.kind == ModuleKind::Kernel => {
                let text = || binary.debug.as_ref()?.section_address(".text");
                binary
                    .debug
                    .as_ref()
                    .and_then(|elf| elf.address_of_symbol(anchor))
                    .or_else(text)
                    .map_or(0, |linked| linked.wrapping_sub(*address))
            }
            _ => 0,
        };
        let linked = |address: u64| linked_address(module, binary, address.wrapping_add(slide));
        let addresses: Vec<u64> = locations.iter().filter_map(|location| linked(before_return(location))).collect();
        // A kernel module's DWARF would have to be relocated first.
        let debug = binary.debug.as_ref().filter(|elf| elf.quality() == Quality::DebugInfo && !elf.is_relocatable());
        let scopes = debug.map(|elf| dwarf::scopes(elf, binary.shared_debug.as_ref(), &addresses));
        let mut scopes = scopes.unwrap_or_default().into_iter();

        let embedded =
            module.embedded.as_ref().map(|embedded| (embedded.bias, SymbolTable::from_symbols(&embedded.symbols)));
        let jit_map = match module.addressing {
            Addressing::Process(pid @ 0..) => {
                self.binaries.jit_maps(module.source, pid).iter().find_map(|path| read_text(path))
            }
            _ => None,
        };
        let jit_map = jit_map.map(|text| SymbolTable::from_symbols(&parse_jit_map(&text)));
        let in_kernel = matches!(module.addressing, Addressing::Kernel { .. });
        // Modules move apart from the kernel, so only a copy from the same boot names their addresses.
        let kernel =
            || self.kernel(module.source).filter(|kernel| module.kind == ModuleKind::Kernel || kernel.slide == 0);
        let mut found = Found {
            used_file: !symbols.is_empty(),
            has_symbols: !symbols.is_empty() || embedded.is_some() || jit_map.is_some(),
            ..Found::default()
        };
        let mut readable: HashMap<String, String> = HashMap::default();
        for location in locations {
            let address = before_return(location);
            let in_file = || symbols.find(linked(address)?);
            // simpleperf has already moved its return addresses back into the call.
            let in_recording = || {
                embedded.as_ref().and_then(|(bias, symbols)| {
                    symbols.find(location.address.wrapping_add(*bias)).or(symbols.find(address.wrapping_add(*bias)))
                })
            };
            let in_kallsyms =
                || in_kernel.then(kernel)?.and_then(|kernel| kernel.symbols.find(address.wrapping_add(kernel.slide)));
            let symbol =
                in_file().or_else(in_recording).or_else(|| jit_map.as_ref()?.find(address)).or_else(in_kallsyms);
            found.has_symbols |= symbol.is_some();
            let mut scopes =
                scopes.next().filter(|scopes| !scopes.is_empty()).unwrap_or_else(|| vec![Scope::default()]);
            if let Some((outermost, symbol)) = scopes.last_mut().zip(symbol) {
                outermost.name =
                    Some(readable.entry(symbol.into_owned()).or_insert_with_key(|symbol| demangle(symbol)).clone());
            }
            let own = linked(location.address)
                .unwrap_or(location.address.wrapping_add(embedded.as_ref().map_or(0, |embedded| embedded.0)));
            found.places.push((own, scopes));
        }
        found
    }
}

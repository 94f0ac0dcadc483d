//! Naming each distinct address, once.

use crate::{
    binaries::{Binaries, Binary},
    demangle::demangle,
    dwarf::{self, Scope},
    elf::Quality,
    findings::ModuleFindings,
    kernel::Kernels,
    symbol_table::SymbolTable,
};
use foldhash::HashMap;
use rayon::prelude::*;
use std::{collections::BTreeMap, sync::Arc};
use tracehost_model::{
    Addressing, FileOffset, FindingKind, Function, Id, Location, LocationId, Module, ModuleId, ModuleKind, Names,
    Profile, VirtualAddress,
};

struct Resolver<'a> {
    binaries: &'a Binaries,
    kernels: Kernels<'a>,
}

/// Locations that one file names. Those of several inputs share a group if they have the same binary.
struct Group {
    modules: Vec<ModuleId>,
    binary: Arc<Binary>,
    locations: Vec<LocationId>,
}

/// What was found for some locations of one file.
#[derive(Default)]
struct Found {
    /// Each location's address and functions, innermost first.
    places: Vec<(u64, Vec<Scope>)>,
    /// The positions in `places` of native code that has no name of its own.
    unnamed: Vec<usize>,
    used_file: bool,
    has_symbols: bool,
    lacks_split: bool,
}

/// One module's locations, by binary. There are several only in an APK.
fn groups_of(profile: &Profile, binaries: &Binaries, id: ModuleId, locations: Vec<LocationId>) -> Vec<Group> {
    let module = &profile.modules[id.index()];
    let binary_at = |location: LocationId| binaries.get(id, module, profile.locations[location].address);
    if !module.path.ends_with(".apk") {
        return vec![Group { modules: vec![id], binary: binary_at(locations[0]), locations }];
    }
    let mut groups: Vec<Group> = Vec::new();
    for location in locations {
        let binary = binary_at(location);
        match groups.iter_mut().find(|group| Arc::ptr_eq(&group.binary, &binary)) {
            Some(group) => group.locations.push(location),
            None => groups.push(Group { modules: vec![id], binary, locations: vec![location] }),
        }
    }
    groups
}

fn groups(profile: &Profile, binaries: &Binaries) -> Vec<Group> {
    let mut by_module: BTreeMap<ModuleId, Vec<LocationId>> = BTreeMap::new();
    for (id, location) in profile.addresses() {
        by_module.entry(location.module).or_default().push(id);
    }
    let of_module = |(id, locations)| groups_of(profile, binaries, id, locations);
    let apart: Vec<Group> =
        Vec::from_iter(by_module).into_par_iter().with_max_len(1).flat_map_iter(of_module).collect();
    let mut joined = Vec::<Group>::new();
    let mut places = HashMap::default();
    for group in apart {
        let module = &profile.modules[group.modules[0].index()];
        let needs_only_binary = module.embedded.is_none() && module.kind == ModuleKind::Native;
        let key = (Arc::as_ptr(&group.binary), &module.addressing);
        let place = if needs_only_binary { *places.entry(key).or_insert(joined.len()) } else { joined.len() };
        match joined.get_mut(place) {
            Some(first) => {
                first.modules.extend(group.modules);
                first.locations.extend(group.locations);
            }
            None => joined.push(group),
        }
    }
    joined
}

/// Names every location of `profile`.
pub fn name_locations(profile: &Profile, binaries: &Binaries) -> Names {
    let _span = tracing::debug_span!("symbolize").entered();
    let resolver = Resolver { binaries, kernels: Kernels::new(profile, binaries) };
    let resolve = |mut group: Group| {
        let at = |id: &LocationId| profile.locations[*id];
        group.locations.sort_unstable_by_key(|id| (at(id).address, !at(id).is_return));
        let places: Vec<Location> = group.locations.iter().map(at).collect();
        let found = resolver.module(&profile.modules[group.modules[0].index()], &group.binary, &places);
        (group, found)
    };
    let results: Vec<_> = groups(profile, binaries).into_par_iter().with_max_len(1).map(resolve).collect();
    let mut names = Names::for_profile(profile);
    let mut findings = ModuleFindings::new(profile);
    for (group, found) in results {
        if found.has_symbols && !found.unnamed.is_empty() {
            findings.add_stripped(found.unnamed.iter().map(|position| group.locations[*position]));
        }
        for id in group.modules {
            let module = &profile.modules[id.index()];
            if !found.has_symbols {
                findings.add_unnamed(id, &group.binary);
            } else if found.used_file && module.build_id.is_none() && !module.was_held {
                findings.add(FindingKind::UnverifiedFile, id, None);
            }
            if found.lacks_split {
                findings.add(
                    FindingKind::MissingSplitDwarf,
                    id,
                    Some("give the folder of the .dwo or .dwp files as --symfs DIR"),
                );
            }
        }
        for (location, (address, scopes)) in group.locations.into_iter().zip(found.places) {
            let functions = intern_scopes(&mut names, &scopes);
            names.set(location, address, &functions);
        }
    }
    names.set_named_frames(profile, demangle);
    names.findings = findings.finish();
    names
}

/// From scopes, innermost first, to functions, outermost first.
fn intern_scopes(names: &mut Names, scopes: &[Scope]) -> Vec<Function> {
    let mut functions = Vec::with_capacity(scopes.len());
    for scope in scopes.iter().rev() {
        let name = names.intern(scope.name.as_deref().unwrap_or_default());
        let file = names.intern(scope.file.as_deref().unwrap_or_default());
        functions.push(Function { name, file, line: scope.line, inlined: !functions.is_empty() });
    }
    functions
}

/// The symbol at each address of a module that need not be in the profile.
pub fn name_addresses(binaries: &Binaries, module: &Module, addresses: &[u64]) -> Vec<Option<String>> {
    let binary = binaries.search(None, module, addresses.first().copied().unwrap_or(0));
    let symbols = file_symbols(&binary);
    let name = |address: &u64| Some(demangle(&symbols.find(linked_address(module, &binary, *address)?)?));
    addresses.iter().map(name).collect()
}

pub(crate) fn file_symbols(binary: &Binary) -> SymbolTable {
    let mut symbols = SymbolTable::default();
    let code = binary.code.as_ref().filter(|code| binary.debug.as_ref().is_none_or(|debug| !Arc::ptr_eq(code, debug)));
    for elf in binary.debug.iter().chain(code) {
        elf.add_symbols(&mut symbols);
        if let Some(mini) = elf.mini_debug_info() {
            mini.add_symbols(&mut symbols);
        }
    }
    symbols.sorted()
}

/// The functions and lines at the sorted `addresses`, and whether split DWARF was missing for some.
pub(crate) fn file_scopes(binary: &Binary, addresses: &[u64]) -> (Vec<Vec<Scope>>, bool) {
    // A kernel module's DWARF would have to be relocated first.
    let debug = binary.debug.as_ref().filter(|elf| elf.quality() == Quality::DebugInfo && !elf.is_relocatable());
    let (mut scopes, lacks_split) = debug.map(|elf| dwarf::scopes(elf, binary, addresses)).unwrap_or_default();
    // Go's own table comes first, so that a program has the same frames whether or not it is stripped.
    if let Some((table, code)) = binary.go_table().zip(binary.code.as_deref()) {
        scopes.resize(addresses.len(), Vec::new());
        for (known, address) in scopes.iter_mut().zip(addresses) {
            if !known.is_empty() && !table.has_inlined_calls() {
                continue;
            }
            if let Some(own) = table.scopes(code, *address) {
                *known = own;
            }
        }
    }
    (scopes, lacks_split)
}

/// The address that the module's file has for a location's. For the kernel itself, KASLR is not yet undone.
fn linked_address(module: &Module, binary: &Binary, address: u64) -> Option<u64> {
    let elf = binary.code.as_ref().or(binary.debug.as_ref())?;
    Some(match &module.addressing {
        Addressing::FileOffset => {
            let VirtualAddress(linked) = elf.address_of(FileOffset(address.wrapping_sub(binary.member_offset)));
            linked
        }
        Addressing::Relative => {
            let VirtualAddress(base) = elf.base();
            address.wrapping_add(base)
        }
        Addressing::Text => address.wrapping_add(elf.section_address(".text")?),
        Addressing::Kernel { address: start, .. } if module.kind == ModuleKind::KernelModule => {
            address.wrapping_sub(*start)
        }
        _ => address,
    })
}

/// What a function with no symbol is called: its binary, and where the binary's unwind table says that it starts.
fn name_by_range(module: &Module, binary: &Binary, address: u64) -> Option<String> {
    let start = (module.kind == ModuleKind::Native).then(|| binary.unwind_tables().start_of(address))??;
    Some(format!("{}+{start:#x}", module.name.rsplit('/').next()?))
}

fn before_return(location: &Location) -> u64 {
    location.address.wrapping_sub(location.is_return.into())
}

impl Resolver<'_> {
    /// `locations` are sorted.
    fn module(&self, module: &Module, binary: &Binary, locations: &[Location]) -> Found {
        if let Some(dump) = binary.generated() {
            let place = |at: &Location| (at.address, vec![dump.scope(before_return(at)).unwrap_or_default()]);
            return Found { places: locations.iter().map(place).collect(), has_symbols: true, ..Found::default() };
        }
        binary.with_symbols(|symbols| self.in_file(module, binary, symbols, locations))
    }

    fn in_file(&self, module: &Module, binary: &Binary, symbols: &SymbolTable, locations: &[Location]) -> Found {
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
        let (scopes, lacks_split) = file_scopes(binary, &addresses);
        let has_scopes = scopes.iter().flatten().any(|scope| scope.name.is_some());
        let mut scopes = scopes.into_iter();

        let embedded =
            module.embedded.as_ref().map(|embedded| (embedded.bias, SymbolTable::from_symbols(&embedded.symbols)));
        let jit_map = match module.addressing {
            Addressing::Process(pid @ 0..) => self.binaries.perf_map(module.source, pid),
            _ => None,
        };
        let in_kernel = matches!(module.addressing, Addressing::Kernel { .. });
        // Modules move apart from the kernel, so only a copy from the same boot names their addresses.
        let kernel =
            || self.kernels.of(module.source).filter(|kernel| module.kind == ModuleKind::Kernel || kernel.slide == 0);
        let mut found = Found {
            used_file: !symbols.is_empty(),
            lacks_split,
            has_symbols: !symbols.is_empty() || has_scopes || embedded.is_some() || jit_map.is_some(),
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
            let in_jit_map = || Some(jit_map.as_ref()?.find(address)?.name.as_ref().into());
            let symbol = in_file().or_else(in_recording).or_else(in_jit_map).or_else(in_kallsyms);
            found.has_symbols |= symbol.is_some();
            let mut scopes =
                scopes.next().filter(|scopes| !scopes.is_empty()).unwrap_or_else(|| vec![Scope::default()]);
            let is_go = binary.go_table().is_some_and(|table| linked(address).is_some_and(|at| table.holds(at)));
            if !is_go && let Some(outermost) = scopes.last_mut() {
                let demangled = symbol.map(|symbol| {
                    readable.entry(symbol.into_owned()).or_insert_with_key(|symbol| demangle(symbol)).clone()
                });
                if demangled.is_none() && outermost.name.is_none() && module.kind == ModuleKind::Native {
                    found.unnamed.push(found.places.len());
                }
                let by_range = || name_by_range(module, binary, linked(address)?);
                outermost.name = demangled.or(outermost.name.take()).or_else(by_range);
            }
            let own = linked(location.address)
                .unwrap_or(location.address.wrapping_add(embedded.as_ref().map_or(0, |(bias, _)| *bias)));
            found.places.push((own, scopes));
        }
        found
    }
}

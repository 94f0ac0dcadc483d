//! Each input's kallsyms. Inputs that have the same copy share one table.

use crate::{Binaries, symbol_table::SymbolTable};
use foldhash::HashMap;
use std::{
    hash::BuildHasher,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock, PoisonError},
};
use tracehost_model::{Addressing, Id, ModuleKind, Profile, SourceId, Symbol, kallsyms_entries, text};

/// The symbols by which recorders say where the kernel lay.
const ANCHORS: [&str; 2] = ["_text", "_stext"];

/// A kernel's symbols, and what to add to a recorded address to get theirs.
pub(crate) struct Kernel {
    pub symbols: Arc<SymbolTable>,
    pub slide: u64,
}

#[derive(Clone)]
struct Parsed {
    symbols: Arc<SymbolTable>,
    anchors: Vec<Symbol>,
}

impl Parsed {
    /// From starts, sizes and names.
    fn new<'a>(entries: impl Iterator<Item = (u64, u64, &'a [u8])>, anchor: &str) -> Option<Self> {
        let mut anchors = Vec::new();
        let entries = entries.inspect(|&(start, size, name)| {
            if let Some(known) = ANCHORS.into_iter().chain([anchor]).find(|known| known.as_bytes() == name) {
                anchors.push(Symbol { start, size, name: known.into() });
            }
        });
        let symbols = SymbolTable::from_entries(entries);
        (!symbols.is_empty()).then(|| Self { symbols: symbols.into(), anchors })
    }
}

#[derive(Default)]
struct Known {
    by_path: HashMap<PathBuf, Option<Parsed>>,
    by_hash: HashMap<u64, Option<Parsed>>,
}

pub(crate) struct Kernels<'a> {
    profile: &'a Profile,
    binaries: &'a Binaries,
    of_source: Vec<OnceLock<Option<Kernel>>>,
    known: Mutex<Known>,
}

/// A text file's bytes as UTF-8, however it was saved.
pub(crate) fn read_text(path: &Path) -> Option<Vec<u8>> {
    if !path.is_file() {
        return None;
    }
    let bytes = std::fs::read(path).ok()?;
    // These files have megabytes, and their parsers take bytes, so the usual one is not copied.
    if !text::is_utf16(&bytes) && bytes.contains(&b'\n') {
        return Some(bytes);
    }
    Some(text::decode_lossy(&bytes).into_bytes())
}

impl<'a> Kernels<'a> {
    pub fn new(profile: &'a Profile, binaries: &'a Binaries) -> Self {
        let of_source = profile.sources.iter().map(|_| OnceLock::new()).collect();
        Self { profile, binaries, of_source, known: Mutex::default() }
    }

    pub fn of(&self, source: SourceId) -> Option<&Kernel> {
        self.of_source[source.index()].get_or_init(|| self.load(source)).as_ref()
    }

    fn read(&self, path: &Path, anchor: &str) -> Option<Parsed> {
        let known = &mut *self.known.lock().unwrap_or_else(PoisonError::into_inner);
        let parse = || {
            let text = read_text(path)?;
            let hash = foldhash::quality::FixedState::default().hash_one(&text);
            let entries = kallsyms_entries(&text).map(|(start, name)| (start, 0, name));
            known.by_hash.entry(hash).or_insert_with(|| Parsed::new(entries, anchor)).clone()
        };
        known.by_path.entry(path.into()).or_insert_with(parse).clone()
    }

    fn load(&self, source: SourceId) -> Option<Kernel> {
        let mut modules = self.profile.modules.iter();
        let (kernel, anchor, address) = modules.find_map(|module| match &module.addressing {
            Addressing::Kernel { anchor, address } if module.source == source && module.kind == ModuleKind::Kernel => {
                Some((module, anchor, *address))
            }
            _ => None,
        })?;
        let given = self.binaries.places.kallsyms.as_ref().and_then(|path| self.read(path, anchor));
        let symbols = self.profile.sources[source.index()].kernel_symbols.iter();
        let recorded =
            || Parsed::new(symbols.map(|symbol| (symbol.start, symbol.size, symbol.name.as_bytes())), anchor);
        let found = || self.binaries.kallsyms_files(kernel).iter().find_map(|path| self.read(path, anchor));
        let Parsed { symbols, anchors } = given.or_else(recorded).or_else(found)?;
        // KASLR moves the kernel on each boot, and the copy may be of another boot.
        let slide = match anchors.iter().find(|symbol| *symbol.name == **anchor) {
            Some(symbol) if address != 0 => symbol.start.wrapping_sub(address),
            _ => 0,
        };
        Some(Kernel { symbols, slide })
    }
}

//! Choosing each module's files, once.

use crate::{
    apk,
    disassemble::Encoding,
    elf::{Elf, Quality},
    go::GoTable,
    jitdump::{self, JitDump},
    kernel::read_text,
    names::file_symbols,
    perf_map::PerfMap,
    search::{self, Places},
    symbol_table::SymbolTable,
    this_machine,
    unwind::Tables,
};
use foldhash::HashMap;
use std::{
    io::Read,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock},
};
use tracehost_base::lock;
use tracehost_model::{BuildId, FileRange, Module, ModuleId, ModuleKind, SourceId};

/// Which of a binary's files a symbol server is asked for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ServedFile {
    /// The one with its DWARF.
    DebugInfo,
    /// The one with its code.
    Executable,
}

/// Gets files that are in no folder yet.
pub trait Fetch: Send + Sync {
    /// From a symbol server, by build id.
    fn download(&self, id: BuildId, file: ServedFile) -> Option<PathBuf>;
    /// A source file from a symbol server, by the path that the binary with this build id has for it.
    fn download_source(&self, id: BuildId, path: &str) -> Option<PathBuf>;
    /// From the target, by path. None also if there is no target.
    fn pull(&self, path: &str) -> Option<PathBuf>;
}

/// What was found for one module.
#[derive(Default)]
pub struct Binary {
    /// The best file that has the code itself, for unwinding and for turning offsets into addresses.
    pub code: Option<Arc<Elf>>,
    /// The file that says the most about it, which may be the same one.
    pub debug: Option<Arc<Elf>>,
    /// The DWARF that `debug` shares with other binaries, as in Debian's and Fedora's debug packages.
    pub shared_debug: Option<Elf>,
    /// The `.dwp` file that holds its split DWARF.
    pub package: Option<Elf>,
    /// Where its `.dwo` files may have been moved to.
    pub(crate) folders: Vec<PathBuf>,
    /// The file, if the module is a jitdump and no ELF file.
    pub jit_dump: Option<FileRange>,
    /// A file of its name that was passed over because its build id differs.
    pub mismatch: Option<PathBuf>,
    /// Where `code` starts in the mapped file, if that is an APK.
    pub member_offset: u64,
    /// The APK, if the recording named only that and not the library in it.
    pub archive: Option<FileRange>,
    parsed: Parsed,
    identity: Option<Identity>,
}

/// The tables of a binary, each read when it is first asked for.
#[derive(Default)]
struct Parsed {
    unwind_tables: OnceLock<Tables>,
    go_table: OnceLock<Option<GoTable>>,
    generated: OnceLock<Option<JitDump>>,
    symbols: OnceLock<SymbolTable>,
    encodings: OnceLock<Vec<(u64, Encoding)>>,
}

impl Binary {
    pub(crate) fn unwind_tables(&self) -> &Tables {
        self.parsed.unwind_tables.get_or_init(|| Tables::load(self))
    }

    pub(crate) fn go_table(&self) -> Option<&GoTable> {
        self.parsed.go_table.get_or_init(|| GoTable::read(self.code.as_deref()?)).as_ref()
    }

    pub(crate) fn generated(&self) -> Option<&JitDump> {
        self.parsed.generated.get_or_init(|| self.jit_dump.as_ref().map(JitDump::read)).as_ref()
    }

    /// For the unwinder, which asks again and again.
    pub(crate) fn kept_symbols(&self) -> &SymbolTable {
        self.parsed.symbols.get_or_init(|| file_symbols(self))
    }

    /// Runs `work` on its symbols, for one who asks once. No table is kept that was not there already.
    pub(crate) fn with_symbols<T>(&self, work: impl FnOnce(&SymbolTable) -> T) -> T {
        match self.parsed.symbols.get() {
            Some(kept) => work(kept),
            None => work(&file_symbols(self)),
        }
    }

    /// Where Arm code, Thumb code or data last starts at or before an address, by the symbols of a 32-bit Arm file.
    pub(crate) fn encoding_at(&self, address: u64) -> Option<(u64, Encoding)> {
        let changes = self.parsed.encodings.get_or_init(|| {
            let mut changes: Vec<_> = self.debug.iter().chain(&self.code).flat_map(|elf| elf.encodings()).collect();
            changes.sort_unstable();
            changes
        });
        changes[..changes.partition_point(|(start, _)| *start <= address)].last().copied()
    }

    fn worth(&self) -> Worth {
        Worth {
            has_code: self.code.is_some(),
            debug: self.debug.as_ref().map(|elf| elf.quality()),
            has_shared_debug: self.shared_debug.is_some(),
            has_package: self.package.is_some(),
        }
    }
}

/// How much was found of a binary. Earlier fields count for more.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Worth {
    has_code: bool,
    debug: Option<Quality>,
    has_shared_debug: bool,
    has_package: bool,
}

/// Where an input's binaries may be.
#[derive(Debug, Default, Clone)]
pub struct Origin {
    /// Its binary cache.
    pub cache: Option<PathBuf>,
    /// Whether it was recorded here. Only then is a file of this machine taken without a build id to check it by.
    pub is_this_machine: bool,
}

/// What makes two modules the same binary.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Identity {
    BuildId(BuildId),
    Path(PathBuf),
}

/// Filled by whichever thread asks first, while the others wait.
type Slot = Arc<OnceLock<Arc<Binary>>>;

/// Finds and keeps the binaries of a profile's modules.
#[derive(Default)]
pub struct Binaries {
    /// Where to look.
    pub places: Places,
    pub(crate) fetch: Option<Arc<dyn Fetch>>,
    origins: Mutex<HashMap<SourceId, Origin>>,
    named: Mutex<HashMap<ModuleId, PathBuf>>,
    found: Mutex<HashMap<(ModuleId, u64), Slot>>,
    /// The libraries that were found inside each APK.
    members: Mutex<HashMap<ModuleId, Vec<std::ops::Range<u64>>>>,
    /// The best files that any input had of each binary, so that many recordings of one program share them.
    shared: Mutex<HashMap<Identity, Arc<Binary>>>,
}

/// One module's search.
struct Search<'a> {
    module: &'a Module,
    /// Some mapped byte, which picks the library if the file is an APK.
    offset: u64,
    /// The id to insist on: the recorded one, or else that of the first file found.
    id: Option<BuildId>,
    tried: Vec<PathBuf>,
    best: Binary,
    code_path: Option<PathBuf>,
    debug_path: Option<PathBuf>,
}

impl Search<'_> {
    fn has_debug_info(&self) -> bool {
        self.best.debug.as_ref().is_some_and(|debug| debug.quality() == Quality::DebugInfo)
    }

    fn is_done(&self) -> bool {
        self.best.jit_dump.is_some() || (self.best.code.is_some() && self.has_debug_info())
    }

    /// Split units are known by their ids, so a package of another build lends no names.
    fn find_split_dwarf(&mut self, trees: &[PathBuf]) {
        let own = [&self.debug_path, &self.code_path].into_iter().flatten().cloned();
        let paths: Vec<PathBuf> = own.chain([PathBuf::from(&self.module.path)]).collect();
        let open = |path: &PathBuf| Elf::open(FileRange::open(&path.with_added_extension("dwp")).ok()?);
        self.best.package = paths.iter().find_map(open);
        self.best.folders = paths.iter().filter_map(|path| Some(path.parent()?.into())).chain(trees.to_vec()).collect();
    }

    fn try_paths(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        for path in paths {
            if self.is_done() || self.tried.contains(&path) {
                continue;
            }
            // `/a/base.apk!/lib/x.so` may be a file of its own, or still inside the archive.
            let inside = || {
                let (archive, member) = path.to_str()?.split_once("!/")?;
                apk::member_named(&FileRange::open(Path::new(archive)).ok()?, member, self.id)
            };
            if let Some(file) = FileRange::open(&path).ok().or_else(inside) {
                self.try_file(file, &path);
                // A path that held nothing may yet be filled by a download.
                self.tried.push(path);
            }
        }
    }

    fn try_file(&mut self, file: FileRange, path: &Path) {
        if self.module.kind == ModuleKind::Jit && jitdump::matches(&file) {
            self.best.jit_dump = Some(file);
            return;
        }
        let member = || match self.module.path.split_once("!/") {
            Some((_, name)) => Some((apk::member_named(&file, name, self.id)?, None)),
            None => Some((apk::member_at(&file, self.offset)?, Some(file.clone()))),
        };
        let whole = Elf::open(file.clone()).map(|elf| (elf, None));
        let Some((elf, archive)) =
            whole.or_else(|| member().and_then(|(member, archive)| Some((Elf::open(member)?, archive))))
        else {
            return;
        };
        if self.id.is_some() && elf.build_id != self.id {
            self.best.mismatch.get_or_insert(path.into());
            return;
        }
        // With no id to go by, a second file of the same name may be another program.
        if self.id.is_none() && self.best.debug.is_some() {
            return;
        }
        self.id = elf.build_id;
        let elf = Arc::new(elf);
        let improves = |kept: &Option<Arc<Elf>>| kept.as_ref().is_none_or(|kept| elf.quality() > kept.quality());
        if archive.is_some() {
            self.best.member_offset = elf.file.offset;
            self.best.archive = archive;
        }
        if elf.has_code() && improves(&self.best.code) {
            self.best.code = Some(elf.clone());
            self.code_path = Some(path.into());
        }
        if improves(&self.best.debug) {
            self.best.debug = Some(elf);
            self.debug_path = Some(path.into());
        }
    }

    fn try_debug_link(&mut self, trees: &[PathBuf]) -> Option<()> {
        if self.is_done() {
            return None;
        }
        let (name, crc) = self.best.code.as_ref()?.debug_link()?;
        let name = Path::new(&name).file_name()?;
        let beside = self.code_path.clone()?.parent()?.to_owned();
        let home = search::mirrored(self.module)?.parent()?.to_owned();
        let roots = trees.iter().map(|tree| tree.join("usr/lib/debug")).chain(["/usr/lib/debug".into()]);
        for path in [beside.join(".debug"), beside]
            .into_iter()
            .chain(roots.map(|root| root.join(&home)))
            .map(|folder| folder.join(name))
        {
            if self.id.is_some() {
                self.try_paths([path]);
            } else if let Ok(file) = FileRange::open(&path) {
                let mut reader = flate2::CrcReader::new(file.clone());
                if std::io::copy(&mut reader.by_ref(), &mut std::io::sink()).is_ok() && reader.crc().sum() == crc {
                    self.best.debug = Elf::open(file).map(Arc::new).or(self.best.debug.take());
                    self.debug_path = Some(path);
                }
            }
        }
        Some(())
    }
}

impl Binaries {
    /// Looks in `places`, and then asks `fetch`.
    pub fn new(places: Places, fetch: Option<Arc<dyn Fetch>>) -> Self {
        Self { places, fetch, ..Self::default() }
    }

    /// Says where an input's binaries may be.
    pub fn set_origin(&self, source: SourceId, origin: Origin) {
        lock(&self.origins).insert(source, origin);
    }

    /// Names a module's file outright.
    pub fn set_file(&self, module: ModuleId, path: PathBuf) {
        lock(&self.named).insert(module, path);
    }

    /// The files of a module. `offset` is any mapped byte of it; it matters when the module is an APK.
    pub fn get(&self, id: ModuleId, module: &Module, offset: u64) -> Arc<Binary> {
        let is_archive = module.path.ends_with(".apk");
        let known =
            || lock(&self.members).get(&id)?.iter().find(|range| range.contains(&offset)).map(|range| range.start);
        let key = if is_archive { known().unwrap_or(offset & !0xfff) } else { 0 };
        let slot = lock(&self.found).entry((id, key)).or_default().clone();
        let binary = slot.get_or_init(|| self.share(self.search(Some(id), module, offset))).clone();
        if binary.archive.is_some()
            && known().is_none()
            && let Some(code) = &binary.code
        {
            lock(&self.found).insert((id, binary.member_offset), slot);
            lock(&self.members)
                .entry(id)
                .or_default()
                .push(binary.member_offset..binary.member_offset + code.file.length);
        }
        binary
    }

    /// The copy of `binary` that is already open, unless that says less.
    fn share(&self, binary: Binary) -> Arc<Binary> {
        let Some(identity) = binary.identity.clone() else { return Arc::new(binary) };
        let mut shared = lock(&self.shared);
        match shared.get(&identity) {
            Some(known) if known.worth() >= binary.worth() => known.clone(),
            _ => shared.entry(identity).insert_entry(Arc::new(binary)).get().clone(),
        }
    }

    pub(crate) fn search(&self, id: Option<ModuleId>, module: &Module, offset: u64) -> Binary {
        let mut search = Search {
            module,
            offset,
            id: module.build_id,
            tried: Vec::new(),
            best: Binary::default(),
            code_path: None,
            debug_path: None,
        };
        search.try_paths(id.and_then(|id| lock(&self.named).get(&id).cloned()));
        if search::mirrored(module).is_none() || module.kind == ModuleKind::Dex {
            return search.best;
        }
        let origin = lock(&self.origins).get(&module.source).cloned().unwrap_or_default();
        let trusted = module.build_id.is_some() || origin.is_this_machine;
        search.try_paths(origin.cache.iter().flat_map(|cache| search::in_cache(cache, module)));
        search.try_paths(self.places.in_trees(module));
        if trusted && module.is_file() {
            search.try_paths([PathBuf::from(&module.path)]);
        } else if trusted
            && module.path == "[vdso]"
            && search.best.code.is_none()
            && let Some(vdso) = this_machine::own_vdso()
        {
            search.try_file(vdso, Path::new("[vdso]"));
        }
        self.search_by_id(&mut search, origin.cache.as_deref());
        if search.best.code.is_none()
            && search.best.jit_dump.is_none()
            && let Some(fetch) = &self.fetch
        {
            // The archive is what lies on the target.
            let path = module.path.split_once("!/").map_or(&*module.path, |(archive, _)| archive);
            if module.kind != ModuleKind::Kernel {
                search.try_paths(fetch.pull(path));
            }
            if module.build_id.is_none() {
                self.search_by_id(&mut search, None);
            }
        }
        if search.has_debug_info() {
            search.find_split_dwarf(&self.places.symfs);
        }
        search.best.shared_debug = self.find_shared_debug(&search, origin.cache.as_deref());
        if search.best.debug.is_some() && search.best.archive.is_none() {
            search.best.identity = search.id.map(Identity::BuildId).or(search.debug_path.map(Identity::Path));
        }
        search.best
    }

    fn find_shared_debug(&self, search: &Search, cache: Option<&Path>) -> Option<Elf> {
        let (link, id) = search.best.debug.as_ref()?.shared_debug_link()?;
        let open = |path: PathBuf| Elf::open(FileRange::open(&path).ok()?).filter(|elf| elf.build_id == Some(id));
        // A relative link starts from where the debug file really lies, which `.build-id` only points to.
        let linked = || Some(search.debug_path.as_ref()?.canonicalize().ok()?.parent()?.join(&link));
        let module =
            Module { path: link.clone(), build_id: Some(id), kind: ModuleKind::Native, ..search.module.clone() };
        let stored = self.places.store.as_deref().map(|store| search::store_path(store, id).with_extension("debug"));
        let cached = cache.into_iter().flat_map(|cache| search::in_cache(cache, &module));
        let named = cached.chain(self.places.in_trees(&module)).chain(linked()).chain(search::on_this_machine(&module));
        let indexed = || self.places.with_build_id(id).iter().cloned().find_map(open);
        named
            .chain(stored)
            .find_map(open)
            .or_else(indexed)
            .or_else(|| open(self.fetch.as_ref()?.download(id, ServedFile::DebugInfo)?))
    }

    fn search_by_id(&self, search: &mut Search, cache: Option<&Path>) {
        let module = Module { build_id: search.id, ..search.module.clone() };
        search.try_paths(cache.iter().flat_map(|cache| search::in_cache(cache, &module)));
        search.try_paths(search::on_this_machine(&module));
        search.try_debug_link(&self.places.symfs);
        let Some(id) = search.id else { return };
        if search.is_done() {
            return;
        }
        search.try_paths(self.places.with_build_id(id).iter().cloned());
        let stored = self.places.store.as_deref().map(|store| search::store_path(store, id));
        search.try_paths(stored.into_iter().flat_map(|path| [path.with_extension("debug"), path]));
        if let Some(fetch) = &self.fetch {
            if search.best.debug.as_ref().is_none_or(|debug| debug.quality() < Quality::DebugInfo) {
                search.try_paths(fetch.download(id, ServedFile::DebugInfo));
            }
            if search.best.code.is_none() {
                search.try_paths(fetch.download(id, ServedFile::Executable));
            }
        }
    }

    /// The copies of kallsyms to try for an input's kernel, best first.
    pub(crate) fn kallsyms_files(&self, kernel: &Module) -> Vec<PathBuf> {
        let origin = lock(&self.origins).get(&kernel.source).cloned().unwrap_or_default();
        let is_running =
            kernel.build_id.map_or(origin.is_this_machine, |id| Some(id) == this_machine::kernel_build_id());
        let copies = origin.cache.iter().chain(&self.places.symfs).map(|folder| folder.join("kallsyms"));
        copies
            .chain(is_running.then(|| "/proc/kallsyms".into()))
            .chain(search::cached_kallsyms(kernel.build_id))
            .collect()
    }

    /// The best copy of a process's `perf-PID.map`.
    pub(crate) fn perf_map(&self, source: SourceId, pid: i32) -> Option<PerfMap> {
        let origin = lock(&self.origins).get(&source).cloned().unwrap_or_default();
        let roots =
            origin.cache.iter().chain(&self.places.symfs).cloned().chain(origin.is_this_machine.then(|| "/".into()));
        let mut folders = roots.flat_map(|root| [root.join("tmp"), root]);
        let text = folders.find_map(|folder| read_text(&folder.join(format!("perf-{pid}.map"))))?;
        Some(PerfMap::parse(&text))
    }
}

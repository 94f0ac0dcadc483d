//! Where a module's file may lie.

use crate::elf::Elf;
use foldhash::HashMap;
use std::{
    path::{Path, PathBuf},
    sync::OnceLock,
};
use tracehost_model::{BuildId, FileRange, Module, ModuleKind, text};

/// Folders that hold binaries, in the order that they are searched.
#[derive(Debug, Default)]
pub struct Places {
    /// Trees that mirror the target, or hold its binaries under any name.
    pub symfs: Vec<PathBuf>,
    /// More trees, which are too large to search by build id.
    pub mirrors: Vec<PathBuf>,
    /// A copy of the target's /proc/kallsyms, which the user named.
    pub kallsyms: Option<PathBuf>,
    /// Binaries by build id, shared by all captures.
    pub store: Option<PathBuf>,
    by_build_id: OnceLock<HashMap<BuildId, Vec<PathBuf>>>,
}

/// Where the shared store keeps the binary with this id.
pub fn store_path(store: &Path, id: BuildId) -> PathBuf {
    store.join(id.padded())
}

/// The module's path inside a tree that mirrors the target. None if it would lead out of the tree.
pub(crate) fn mirrored(module: &Module) -> Option<PathBuf> {
    match module.kind {
        ModuleKind::Kernel => Some("vmlinux".into()),
        _ if module.path == "[vdso]" => Some("[vdso]".into()),
        _ if module.is_file() => text::contained(&module.path),
        _ => None,
    }
}

/// `xx/yyyy` for each spelling of an id, as `.build-id` folders have it.
fn split_ids(id: Option<BuildId>) -> impl Iterator<Item = String> {
    id.into_iter().flat_map(|id| id.spellings()).map(|id| format!("{}/{}", &id[..2], &id[2..]))
}

/// Where a binary cache may have it: under its path, where `build_id_list` says, or under its id and name.
pub(crate) fn in_cache(cache: &Path, module: &Module) -> Vec<PathBuf> {
    let relative = mirrored(module);
    let mut paths: Vec<PathBuf> = relative.iter().map(|relative| cache.join(relative)).collect();
    if let Some(id) = module.build_id {
        let list = std::fs::read(cache.join("build_id_list"))
            .ok()
            .and_then(|list| text::decode(&list).ok())
            .unwrap_or_default();
        let listed = list.lines().filter_map(|line| line.trim().split_once('='));
        let is_wanted =
            |key: &str| hex::decode(key.trim_start_matches("0x")).is_ok_and(|key| BuildId::new(&key) == Some(id));
        paths.extend(
            listed
                .filter(|(key, _)| is_wanted(key))
                .filter_map(|(_, path)| Some(cache.join(text::contained(&path.replace('\\', "/"))?))),
        );
        let name = relative.as_deref().and_then(Path::file_name).unwrap_or_default();
        paths.extend(id.spellings().into_iter().chain([id.padded()]).map(|id| cache.join(id).join(name)));
    }
    paths.extend(split_ids(module.build_id).map(|id| cache.join(format!(".build-id/{id}.debug"))));
    paths
}

/// Where this machine's packages and perf keep files by build id.
pub(crate) fn on_this_machine(module: &Module) -> Vec<PathBuf> {
    let perf_cache = std::env::home_dir().map(|home| home.join(".debug/.build-id"));
    let places = |id: String| {
        let cached =
            perf_cache.iter().flat_map(|cache| ["elf", "debug", "vdso"].map(|name| cache.join(&id).join(name)));
        cached.chain([format!("/usr/lib/debug/.build-id/{id}.debug").into()]).collect::<Vec<_>>()
    };
    split_ids(module.build_id).flat_map(places).collect()
}

/// Where perf keeps the kallsyms of the kernel with this id.
pub(crate) fn cached_kallsyms(id: Option<BuildId>) -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(".debug/.build-id").join(split_ids(id).next()?).join("kallsyms"))
}

impl Places {
    /// Places with these trees, and nothing else.
    pub fn new(symfs: Vec<PathBuf>) -> Self {
        Self { symfs, ..Self::default() }
    }

    /// Where the trees may have it by name. A tree may also be a binary cache.
    pub(crate) fn in_trees(&self, module: &Module) -> Vec<PathBuf> {
        let relative = mirrored(module);
        let name = relative.as_deref().and_then(Path::file_name);
        let mut names: Vec<PathBuf> = name.into_iter().map(PathBuf::from).collect();
        if let Some(name) = name
            && module.kind == ModuleKind::KernelModule
        {
            names.extend(
                ["", "system/lib/modules", "vendor/lib/modules"]
                    .map(|folder| Path::new(folder).join(name).with_extension("ko")),
            );
        }
        self.symfs
            .iter()
            .chain(&self.mirrors)
            .flat_map(|tree| in_cache(tree, module).into_iter().chain(names.iter().map(|name| tree.join(name))))
            .collect()
    }

    /// Every file in the trees that has this id. The first call reads the headers of them all.
    pub(crate) fn with_build_id(&self, id: BuildId) -> &[PathBuf] {
        let index = self.by_build_id.get_or_init(|| {
            let _span = tracing::debug_span!("index symfs").entered();
            // `--symfs /` means "this machine's paths", not "read the whole disk".
            let trees = self.symfs.iter().filter(|tree| tree.parent().is_some());
            let files =
                trees.flat_map(|tree| walkdir::WalkDir::new(tree).same_file_system(true).sort_by_file_name()).flatten();
            let mut index: HashMap<BuildId, Vec<PathBuf>> = HashMap::default();
            for file in files.filter(|file| !file.file_type().is_dir()) {
                if let Some(id) = FileRange::open(file.path()).ok().and_then(Elf::open).and_then(|elf| elf.build_id) {
                    index.entry(id).or_default().push(file.into_path());
                }
            }
            index
        });
        index.get(&id).map_or(&[], Vec::as_slice)
    }
}

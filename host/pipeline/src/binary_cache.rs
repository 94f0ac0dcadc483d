//! The binary cache: a copy of each binary that a recording hit, under its path on the target.

use crate::{
    capture::{self, BINARIES, Description},
    fetch::Fetcher,
    shared_copies::SharedCopies,
};
use anyhow::Result;
use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    io::{self, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
    sync::Arc,
};
use tracehost_base::{link_private, write_whole};
use tracehost_model::{FileRange, Module, ModuleKind, text};
use tracehost_symbols::{Binary, Elf, store_path};

const LIST: &str = "build_id_list";

pub(crate) fn copy(from: &FileRange, to: &Path) -> io::Result<()> {
    write_whole(to, |file| {
        (&*from.file).seek(SeekFrom::Start(from.offset))?;
        io::copy(&mut (&*from.file).take(from.length), file).map(drop)
    })
}

/// Gives a whole file that nothing will change a second name. False: that cannot be done.
fn link(from: Option<&Path>, range: &FileRange, to: &Path) -> bool {
    let is_same = |from: &&Path| range.offset == 0 && fs::metadata(from).is_ok_and(|file| file.len() == range.length);
    from.filter(is_same).is_some_and(|from| link_private(from, to).is_ok())
}

fn link_or_copy(from: Option<&Path>, range: &FileRange, to: &Path) -> Result<()> {
    if link(from, range, to) { Ok(()) } else { Ok(copy(range, to)?) }
}

pub(crate) struct BinaryCache<'a> {
    folder: &'a Path,
    store: PathBuf,
    shared: SharedCopies,
    fetcher: &'a Fetcher,
    /// What this gathering has put at each path.
    placed: BTreeMap<PathBuf, Option<String>>,
    /// The files that lie beside those, and are known by no build id.
    companions: BTreeSet<PathBuf>,
}

impl<'a> BinaryCache<'a> {
    pub fn new(folder: &'a Path, store: PathBuf, fetcher: &'a Fetcher) -> Self {
        let shared = SharedCopies::new(store.clone(), folder);
        Self { folder, store, shared, fetcher, placed: BTreeMap::new(), companions: BTreeSet::new() }
    }

    /// Lists what was added, and gives how many binaries that is.
    pub fn finish(self) -> Result<usize> {
        self.write_list()?;
        self.update_capture()?;
        Ok(self.placed.len())
    }

    fn place(&self, elf: &Elf, whole: Option<&Path>, relative: &Path) -> Result<()> {
        let to = self.folder.join(relative);
        let is_there = FileRange::open(&to)
            .ok()
            .and_then(Elf::open)
            .is_some_and(|old| old.build_id == elf.build_id && old.quality() >= elf.quality());
        if is_there || link(whole, &elf.file, &to) {
            return Ok(());
        }
        Ok(self.shared.place(elf, self.folder, relative, || copy(&elf.file, &to))?)
    }

    /// Adds a file that is not known by a build id, unless the cache has it.
    fn place_beside(&mut self, file: &FileRange, relative: &Path) -> Result<()> {
        self.companions.insert(relative.into());
        let to = self.folder.join(relative);
        if fs::metadata(&to).is_ok_and(|old| old.len() == file.length) { Ok(()) } else { Ok(copy(file, &to)?) }
    }

    pub fn add(&mut self, module: &Module, binary: &Binary) -> Result<()> {
        let path = if module.kind == ModuleKind::Kernel { "vmlinux" } else { &module.path };
        if let Some((relative, dump)) = text::contained(path).zip(binary.jit_dump.as_ref()) {
            return self.place_beside(dump, &relative);
        }
        let Some(mut relative) = text::contained(path) else { return Ok(()) };
        let Some(elf) = binary.code.as_ref().or(binary.debug.as_ref()) else { return Ok(()) };
        let pulled = self.fetcher.pulled(module.path.split_once("!/").map_or(&*module.path, |(archive, _)| archive));
        let id = elf.build_id.map(|id| id.padded());
        let stored = elf.build_id.map(|id| store_path(&self.store, id));
        if let Some(archive) = &binary.archive {
            let is_new = self.placed.insert(relative.clone(), None).is_none()
                && (pulled.is_some() || !self.folder.join(&relative).exists());
            return if is_new { link_or_copy(pulled.as_deref(), archive, &self.folder.join(relative)) } else { Ok(()) };
        }
        // What lies at the path on the target may be a later build.
        let is_same_build = |path: &PathBuf| {
            FileRange::open(path).ok().and_then(Elf::open).is_none_or(|other| other.build_id == elf.build_id)
        };
        let pulled = pulled.filter(is_same_build);
        // Two builds of one path: the second goes where simpleperf would put it.
        if let Some(own) = &id
            && self.placed.get(&relative).is_some_and(|other| *other != id)
        {
            relative = Path::new(own).join(relative.file_name().unwrap_or_default());
        }
        if let Some(stored) = stored.as_ref().filter(|stored| pulled.is_some() && !stored.exists()) {
            // The store only saves time, so a failure to fill it is none of the capture's.
            drop(link_or_copy(pulled.as_deref(), &elf.file, stored));
        }
        self.place(elf, pulled.or(stored).as_deref(), &relative)?;
        if let Some(package) = &binary.package {
            self.place_beside(&package.file, &relative.with_added_extension("dwp"))?;
        }
        let separate = binary.debug.as_ref().filter(|debug| !Arc::ptr_eq(debug, elf)).map(Arc::as_ref);
        for debug in separate.into_iter().chain(&binary.shared_debug) {
            if let Some(id) = debug.build_id.map(|id| id.to_string()) {
                self.place(debug, None, Path::new(&format!(".build-id/{}/{}.debug", &id[..2], &id[2..])))?;
            }
        }
        self.placed.insert(relative, id);
        Ok(())
    }

    /// If the cache is that of a finished capture, has the capture list what was added, so that `pack` takes it.
    fn update_capture(&self) -> Result<()> {
        let capture = tracehost_base::parent(self.folder);
        if !self.folder.ends_with(BINARIES) || !capture.join(capture::FILE).is_file() {
            return Ok(());
        }
        Description::add_gathered(capture, &self.placed.keys().chain(&self.companions).cloned().collect())
    }

    fn write_list(&self) -> Result<()> {
        let old = fs::read(self.folder.join(LIST)).ok().and_then(|bytes| text::decode(&bytes).ok()).unwrap_or_default();
        let old = old
            .lines()
            .filter_map(|line| line.split_once('='))
            .filter(|(_, path)| !self.placed.contains_key(Path::new(path)));
        let new = self.placed.iter().filter_map(|(path, id)| {
            Some((
                format!("0x{}", id.as_ref()?),
                path.to_str().filter(|path| !path.contains('\n'))?.replace(std::path::MAIN_SEPARATOR, "/"),
            ))
        });
        let lines: BTreeMap<String, String> = old.map(|(id, path)| (id.into(), path.into())).chain(new).collect();
        write_whole(&self.folder.join(LIST), |file| {
            file.write_all(lines.iter().map(|(id, path)| format!("{id}={path}\n")).collect::<String>().as_bytes())
        })?;
        Ok(())
    }
}

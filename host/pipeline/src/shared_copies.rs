//! One copy of each of this machine's binaries for all captures, through hard links.
//!
//! The program's own file is never linked, since a build may write into it. What is shared is the first capture's
//! copy, which nothing changes.

use crate::capture::{BINARIES, FILE};
use std::{
    fs, io,
    path::{Path, PathBuf},
};
use tracehost_base::{link_private, parent};
use tracehost_model::FileRange;
use tracehost_symbols::Elf;

/// How many folders beside a capture are looked into.
const MAX_NEIGHBOURS: usize = 2000;

pub(crate) struct SharedCopies {
    /// The user's cache of binaries.
    store: PathBuf,
    /// The binary caches of the captures beside this one. They serve where the store is on another file system.
    neighbours: Vec<PathBuf>,
}

/// What tells a file from all others. Stripping keeps a build id, but not the length.
fn fingerprint(elf: &Elf) -> io::Result<String> {
    let length = elf.file.length;
    if let Some(id) = elf.build_id {
        return Ok(format!("{id}-{length}"));
    }
    let mut hash = xxhash_rust::xxh3::Xxh3::new();
    for offset in (0..length).step_by(1 << 20) {
        hash.update(&elf.file.slice(offset, 1 << 20).to_vec()?);
    }
    Ok(format!("{:032x}-{length}", hash.digest128()))
}

#[cfg(unix)]
fn has_same_owner(one: &Path, other: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    let owner = |path| fs::symlink_metadata(path).ok().filter(|it| !it.is_symlink()).map(|it| it.uid());
    owner(one).is_some() && owner(one) == owner(other)
}

#[cfg(not(unix))]
fn has_same_owner(_: &Path, _: &Path) -> bool {
    true
}

impl SharedCopies {
    pub fn new(store: PathBuf, cache: &Path) -> Self {
        let entries = fs::read_dir(parent(parent(cache))).into_iter().flatten().flatten().take(MAX_NEIGHBOURS);
        let captures = entries.map(|entry| entry.path()).filter(|folder| folder.join(FILE).is_file());
        Self { store, neighbours: captures.map(|capture| capture.join(BINARIES)).collect() }
    }

    /// Makes `cache/relative` another name of an earlier copy of `elf`. Where there is none, `copy` makes the file,
    /// and later captures then share that.
    pub fn place(
        &self,
        elf: &Elf,
        cache: &Path,
        relative: &Path,
        copy: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<()> {
        let to = cache.join(relative);
        let wanted = fingerprint(elf)?;
        let stored = self.store.join(&wanted);
        let is_same = |path: &PathBuf| {
            let other = FileRange::open(path).ok().filter(|file| file.length == elf.file.length).and_then(Elf::open);
            // Another user could change their copy later.
            has_same_owner(path, cache) && other.is_some_and(|other| fingerprint(&other).is_ok_and(|it| it == wanted))
        };
        let earlier = [stored.clone()].into_iter().chain(self.neighbours.iter().map(|other| other.join(relative)));
        if earlier.filter(is_same).any(|path| link_private(&path, &to).is_ok()) {
            return Ok(());
        }
        copy()?;
        // The store only saves room, so a failure to fill it is none of the capture's.
        drop(link_private(&to, &stored));
        Ok(())
    }
}

//! Finding source files. A recording chooses the names, so they are looked for only where the user allows.

mod jvm;

use crate::binaries::{Binaries, Binary};
use std::{
    fs,
    path::{Component, Path, PathBuf},
    time::SystemTime,
};
use tracehost_model::{FileRange, Module};

const MAX_SIZE: u64 = 16 << 20;
/// The current folder may be a home folder, so only files that are plainly code are taken from it.
const EXTENSIONS: &str = "c cc cpp cxx c++ h hh hpp hxx h++ inc inl ipp tcc tpp def cu cuh m mm s asm rs go zig d swift \
                          f f90 f95 for adb ads pas nim hs ml java kt scala groovy cs py lua rb php jl l y \
                          js mjs cjs jsx ts mts cts tsx";

/// A source file that was found.
#[derive(Debug)]
pub struct SourceFile {
    /// Where it is.
    pub path: PathBuf,
    /// Its text.
    pub text: String,
    /// Whether it was changed after the binary was written, or if there is none, the recording.
    pub is_newer: bool,
}

/// Where source files are looked for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SourceSearch {
    /// Only in the folders that the user gave.
    GivenFolders,
    /// In the current folder and on symbol servers too.
    Everywhere,
}

/// The real path of `path`, if that is a file inside `folder` with no hidden name on the way.
fn inside(folder: &Path, path: &Path) -> Option<PathBuf> {
    let real = folder.join(path).canonicalize().ok()?;
    let folder = folder.canonicalize().ok()?;
    let is_hidden = real.strip_prefix(folder).ok()?.iter().any(|name| name.as_encoded_bytes().starts_with(b"."));
    (!is_hidden && real.is_file()).then_some(real)
}

fn is_code(path: &Path) -> bool {
    path.extension().is_some_and(|own| EXTENSIONS.split(' ').any(|known| own.eq_ignore_ascii_case(known)))
}

/// The names in a path, with each `..` applied. Either kind of slash divides them, since it may be another system's.
fn parts(file: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    for part in file.split(['/', '\\']) {
        match Path::new(part).components().next() {
            Some(Component::Normal(_)) => parts.push(part),
            Some(Component::ParentDir) => drop(parts.pop()),
            _ => {}
        }
    }
    parts
}

/// The file of `folders` that has the longest ending of the path, or for a class, that is in its package.
fn find_given(file: &str, folders: &[PathBuf]) -> Option<PathBuf> {
    let parts = parts(file);
    let mut endings = (0..parts.len()).map(|skipped| PathBuf::from_iter(&parts[skipped..]));
    let by_ending = endings.find_map(|ending| folders.iter().find_map(|folder| inside(folder, &ending)));
    let by_package = || folders.iter().find_map(|folder| jvm::find(file, folder));
    by_ending.filter(|path| !jvm::is_of_other_package(file, path)).or_else(by_package)
}

/// The same, or else that very path within `current`.
fn find(file: &str, folders: &[PathBuf], current: &Path) -> Option<PathBuf> {
    let in_current = || inside(current, Path::new(file)).or_else(|| jvm::find(file, current));
    find_given(file, folders).or_else(|| in_current().filter(|path| is_code(path)))
}

/// When a binary was written. A copy is younger than the file that it was made from.
fn build_time(module: &Module, binary: &Binary) -> Option<SystemTime> {
    let original = FileRange::open(Path::new(&module.path)).ok().and_then(crate::Elf::open);
    let original = original.filter(|elf| elf.build_id.is_some() && elf.build_id == module.build_id);
    let files = binary.code.as_deref().into_iter().chain(binary.debug.as_deref()).chain(&original);
    files.filter_map(|elf| elf.file.file.metadata().ok()?.modified().ok()).min()
}

impl Binaries {
    /// A source file of a module, from `folders`, the current folder or a symbol server.
    pub fn source(
        &self,
        module: &Module,
        binary: &Binary,
        file: &str,
        folders: &[PathBuf],
        search: SourceSearch,
        recorded: Option<SystemTime>,
    ) -> Option<SourceFile> {
        let local = match search {
            SourceSearch::GivenFolders => Some(find_given(file, folders)?),
            SourceSearch::Everywhere => find(file, folders, Path::new(".")),
        };
        let is_local = local.is_some();
        let id = binary.debug.as_ref().and_then(|elf| elf.build_id).or(module.build_id);
        let path = local.or_else(|| self.fetch.as_ref()?.download_source(id?, file))?;
        let facts = fs::metadata(&path).ok().filter(|facts| facts.len() <= MAX_SIZE)?;
        let is_newer = is_local
            && build_time(module, binary)
                .or(recorded)
                .is_some_and(|built| facts.modified().is_ok_and(|time| time > built));
        let bytes = fs::read(&path).ok()?;
        let text = tracehost_model::text::decode_lossy(&bytes);
        Some(SourceFile { path, text, is_newer })
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_recording_reaches_only_code_in_the_allowed_folders() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        for file in
            ["secret.c", "here/a.c", "here/notes.txt", "here/.ssh/key.c", "tree/b.c", "tree/src/b.c", "tree/vector"]
        {
            fs::create_dir_all(root.join(file).parent().unwrap()).unwrap();
            fs::write(root.join(file), "").unwrap();
        }
        std::os::unix::fs::symlink(root.join("secret.c"), root.join("here/link.c")).unwrap();
        let found =
            |file: &str| find(&file.replace('~', root.to_str().unwrap()), &[root.join("tree")], &root.join("here"));
        for (file, expected) in [
            ("~/here/a.c", "here/a.c"),
            ("./a.c", "here/a.c"),
            ("/build/out/../src/b.c", "tree/src/b.c"),
            ("C:\\build\\b.c", "tree/b.c"),
            ("/usr/include/vector", "tree/vector"),
        ] {
            assert_eq!(found(file), Some(root.join(expected)));
        }
        for file in ["~/secret.c", "../secret.c", "link.c", "notes.txt", ".ssh/key.c", "/elsewhere/a.c", "", "/"] {
            assert_eq!(found(file), None, "{file}");
        }
    }
}

//! Temporary files and folders that have names. They go away when they are dropped, and when a signal ends the process.

use crate::{Access, lock};
use std::{
    collections::BTreeSet,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::Mutex,
};
use tempfile::TempPath;

/// How the name of each starts.
pub const TEMPORARY_PREFIX: &str = ".tracehost";
/// Other threads may still be adding files to a folder that is being removed.
const REMOVAL_ATTEMPTS: usize = 10;

static LIVE: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

/// A path's place in [`LIVE`].
#[derive(Debug)]
struct Listing {
    path: PathBuf,
}

impl Drop for Listing {
    fn drop(&mut self) {
        lock(&LIVE).remove(&self.path);
    }
}

/// A file or folder that has just been made.
struct Made<T> {
    handle: T,
    path: TempPath,
    listing: Listing,
}

/// Makes something under a new name in `folder`.
fn make<T>(folder: &Path, create: impl FnMut(&Path) -> io::Result<T>) -> io::Result<Made<T>> {
    let mut live = lock(&LIVE);
    let (handle, path) = tempfile::Builder::new().prefix(TEMPORARY_PREFIX).make_in(folder, create)?.into_parts();
    live.insert(path.to_path_buf());
    let listing = Listing { path: path.to_path_buf() };
    Ok(Made { handle, path, listing })
}

/// Removes every temporary file and folder, and lets no more be made. The process must end next.
pub fn remove_temporaries() {
    let live = lock(&LIVE);
    for path in live.iter() {
        for _ in 0..REMOVAL_ATTEMPTS {
            if !path.exists() || fs::remove_file(path).is_ok() || fs::remove_dir_all(path).is_ok() {
                break;
            }
        }
    }
    std::mem::forget(live);
}

/// Keeps [`remove_temporaries`], and so the end of the process, waiting until `step` is done. It may make none itself.
pub fn uninterrupted<T>(step: impl FnOnce() -> T) -> T {
    let _live = lock(&LIVE);
    step()
}

/// A file that is to take another's place once it is whole.
#[derive(Debug)]
pub struct TempFile {
    /// The file, open for reading and writing.
    pub file: File,
    path: TempPath,
    _listing: Listing,
}

impl TempFile {
    /// Makes one in `folder`.
    pub fn new(folder: &Path, access: Access) -> io::Result<Self> {
        let made = make(folder, |path| access.create_new(path))?;
        Ok(Self { file: made.handle, path: made.path, _listing: made.listing })
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Renames it, replacing what is at `to`.
    pub fn persist(self, to: &Path) -> io::Result<()> {
        Ok(self.path.persist(to)?)
    }

    /// Renames it, unless something is at `to`.
    pub fn persist_new(self, to: &Path) -> io::Result<()> {
        Ok(self.path.persist_noclobber(to)?)
    }
}

/// A private folder.
#[derive(Debug)]
pub struct TempFolder {
    listing: Listing,
}

impl TempFolder {
    /// Makes one in `parent`.
    pub fn new(parent: &Path) -> io::Result<Self> {
        let made = make(parent, |path| Access::Private.create_folder(path))?;
        made.path.keep()?;
        Ok(Self { listing: made.listing })
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.listing.path
    }
}

impl Drop for TempFolder {
    fn drop(&mut self) {
        drop(fs::remove_dir_all(self.path()));
    }
}

//! The user's caches: their size, and keeping it under a limit.

use crate::ledger::{Ledger, leaves};
use anyhow::{Context, Result, anyhow};
use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};
use tracehost_base::{Access, TempFolder, is_locked, lock_folder};
use tracehost_packages::Home;

/// Each cache's folder, and what it holds.
const CACHES: [(&str, &str); 4] = [
    ("compiled", "plugins as machine code"),
    ("binaries", "binaries and debug info from targets and debuginfod"),
    ("sources", "source files from debuginfod"),
    (UNPACKED, "archives that are being read, or that a killed run left"),
];
const UNPACKED: &str = "unpacked";
/// Where folders cannot be locked, as on NFS, an unpacked archive counts as abandoned after this long.
const ABANDONED_AFTER: Duration = Duration::from_secs(6 * 3600);
const DEFAULT_LIMIT: u64 = 5 << 30;
/// An empty file whose time is that of the last pruning.
const STAMP: &str = "pruned";

/// The size of one cache.
#[derive(Debug, serde::Serialize)]
pub struct Usage {
    /// Its name.
    pub name: &'static str,
    /// What it holds.
    pub holds: &'static str,
    /// Its folder.
    pub path: String,
    /// How many files it has.
    pub files: usize,
    /// Their size.
    pub bytes: u64,
}

/// The folder that one archive is unpacked into. It is locked while it is in use, and removed afterwards.
pub(crate) struct Unpacked {
    folder: TempFolder,
    _lock: Option<File>,
}

impl Unpacked {
    pub fn new(home: &Home) -> Result<Self> {
        let parent = home.cache.join(UNPACKED);
        let make = || {
            Access::Private.create_folders(&parent)?;
            // Until it is locked, it would look abandoned.
            let _turn = lock_folder(&parent);
            let folder = TempFolder::new(&parent)?;
            std::io::Result::Ok(Self { _lock: lock_folder(folder.path()), folder })
        };
        make().with_context(|| format!("cannot write in {}", parent.display()))
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

/// Removes the unpacked archives that no run is reading, and gives their size.
fn remove_abandoned(home: &Home) -> Result<u64> {
    let parent = home.cache.join(UNPACKED);
    let turn = lock_folder(&parent);
    let is_old = |path: &Path| {
        let modified = fs::metadata(path).and_then(|found| found.modified());
        modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > ABANDONED_AFTER))
    };
    let mut freed = 0;
    for path in fs::read_dir(&parent).into_iter().flatten().flatten().map(|entry| entry.path()) {
        let is_in_use = if turn.is_some() { is_locked(&path) } else { !is_old(&path) };
        if is_in_use {
            continue;
        }
        freed += size(&files(&path));
        remove(&path)?;
    }
    Ok(freed)
}

fn remove(path: &Path) -> Result<()> {
    match if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) } {
        // Another run removed it first.
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
        removed => removed.with_context(|| format!("cannot remove {}", path.display())),
    }
}

fn size(files: &[Cached]) -> u64 {
    files.iter().map(|file| file.bytes).sum()
}

struct Cached {
    path: PathBuf,
    bytes: u64,
    last_used: SystemTime,
}

fn files(folder: &Path) -> Vec<Cached> {
    let describe = |path: PathBuf| {
        let file = fs::symlink_metadata(&path).ok().filter(fs::Metadata::is_file)?;
        let modified = file.modified().ok()?;
        Some(Cached { path, bytes: file.len(), last_used: file.accessed().unwrap_or(modified).max(modified) })
    };
    leaves(folder).filter_map(describe).collect()
}

/// The size that all caches together are kept under.
pub fn limit() -> Result<u64> {
    match std::env::var("TRACEHOST_CACHE_SIZE") {
        Ok(text) if !text.is_empty() => {
            tracehost_manifest::parse_size(&text).map_err(|problem| anyhow!("$TRACEHOST_CACHE_SIZE: {problem}"))
        }
        _ => Ok(DEFAULT_LIMIT),
    }
}

/// The size of each cache.
pub fn usage(home: &Home) -> Vec<Usage> {
    let measure = |(name, holds): (&'static str, &'static str)| {
        let folder = home.cache.join(name);
        let files = files(&folder);
        Usage { name, holds, path: folder.display().to_string(), files: files.len(), bytes: size(&files) }
    };
    CACHES.map(measure).into()
}

/// Removes the files that were used longest ago, until at most `limit` bytes are left. Gives the bytes freed.
/// An archive that another run is reading counts, and stays.
pub fn prune(home: &Home, limit: u64) -> Result<u64> {
    let mut freed = remove_abandoned(home)?;
    let mut all: Vec<Cached> = CACHES.iter().flat_map(|(name, _)| files(&home.cache.join(name))).collect();
    let mut left = size(&all);
    all.retain(|file| !file.path.starts_with(home.cache.join(UNPACKED)));
    all.sort_by_key(|file| file.last_used);
    for file in &all {
        if limit > 0 && left <= limit {
            break;
        }
        remove(&file.path)?;
        left -= file.bytes;
        freed += file.bytes;
    }
    Ledger::new(home).prune();
    Ok(freed)
}

/// Removes what killed runs left, and prunes the caches if one has gained a file since the last time.
pub fn tidy(home: &Home) -> Result<()> {
    remove_abandoned(home)?;
    let modified = |name: &str| fs::metadata(home.cache.join(name)).and_then(|file| file.modified()).ok();
    if CACHES.iter().filter_map(|(name, _)| modified(name)).max() > modified(STAMP) {
        prune(home, limit()?)?;
        // Without the stamp, the next run only looks again.
        drop(Access::Private.create(&home.cache.join(STAMP)).and_then(|stamp| stamp.set_modified(SystemTime::now())));
    }
    Ok(())
}

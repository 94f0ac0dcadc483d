//! The user's caches: their size, and keeping it under a limit.

use crate::ledger::{Ledger, leaves};
use anyhow::{Context, Result, anyhow};
use std::{
    fs,
    path::{Path, PathBuf},
    time::SystemTime,
};
use tracehost_packages::Home;

/// Each cache's folder, and what it holds.
const CACHES: [(&str, &str); 3] = [
    ("compiled", "plugins as machine code"),
    ("binaries", "binaries and debug info from targets and debuginfod"),
    ("sources", "source files from debuginfod"),
];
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
        let bytes = files.iter().map(|file| file.bytes).sum();
        Usage { name, holds, path: folder.display().to_string(), files: files.len(), bytes }
    };
    CACHES.map(measure).into()
}

/// Removes the files that were used longest ago, until at most `limit` bytes are left. Gives the bytes freed.
pub fn prune(home: &Home, limit: u64) -> Result<u64> {
    let mut all: Vec<Cached> = CACHES.iter().flat_map(|(name, _)| files(&home.cache.join(name))).collect();
    all.sort_by_key(|file| file.last_used);
    let (total, mut freed) = (all.iter().map(|file| file.bytes).sum::<u64>(), 0);
    for file in &all {
        if limit > 0 && total - freed <= limit {
            break;
        }
        match fs::remove_file(&file.path) {
            // Another run pruned it first.
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {}
            removed => removed.with_context(|| format!("cannot remove {}", file.path.display()))?,
        }
        freed += file.bytes;
    }
    Ledger::new(home).prune();
    Ok(freed)
}

/// Prunes the caches if one has gained a file since the last time.
pub fn prune_if_grown(home: &Home) -> Result<()> {
    let modified = |name: &str| fs::metadata(home.cache.join(name)).and_then(|file| file.modified()).ok();
    if CACHES.iter().filter_map(|(name, _)| modified(name)).max() > modified(STAMP) {
        prune(home, limit()?)?;
        // Without the stamp, the next run only looks again.
        drop(fs::File::create(home.cache.join(STAMP)).and_then(|stamp| stamp.set_modified(SystemTime::now())));
    }
    Ok(())
}

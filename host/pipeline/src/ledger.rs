//! Which files tracehost wrote, so that `--force` can tell an earlier output from the user's own work.
//!
//! Each output has one entry, named by a hash of its real path. An entry that cannot be saved only makes a later
//! `--force` more careful.

use serde::{Deserialize, Serialize};
use std::{
    collections::BTreeMap,
    fs,
    io::Write,
    path::{Path, PathBuf},
    time::SystemTime,
};
use xxhash_rust::xxh3::xxh3_128;

/// What changes when a file is edited or replaced.
#[derive(Serialize, Deserialize, PartialEq)]
struct Stamp {
    size: u64,
    modified: SystemTime,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    output: String,
    /// By their paths within the output. An output that is one file has the empty path.
    files: BTreeMap<String, Stamp>,
}

#[derive(Clone)]
pub(crate) struct Ledger {
    folder: PathBuf,
}

fn stamp(path: &Path) -> Option<Stamp> {
    let file = fs::symlink_metadata(path).ok().filter(fs::Metadata::is_file)?;
    Some(Stamp { size: file.len(), modified: file.modified().ok()? })
}

/// Everything at or below `root` that is no folder. Links are not followed, and what cannot be read is listed.
pub(crate) fn leaves(root: &Path) -> impl Iterator<Item = PathBuf> {
    walkdir::WalkDir::new(root).sort_by_file_name().into_iter().filter_map(|entry| match entry {
        Ok(entry) if entry.file_type().is_dir() => None,
        Ok(entry) => Some(entry.into_path()),
        Err(error) => error.path().map(PathBuf::from),
    })
}

fn within(root: &Path, file: &Path) -> String {
    file.strip_prefix(root).unwrap_or(file).to_string_lossy().into()
}

fn load(path: &Path) -> Option<Entry> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

impl Ledger {
    pub fn new(home: &tracehost_packages::Home) -> Self {
        Self { folder: home.data.join("outputs") }
    }

    fn entry_path(&self, output: &Path) -> PathBuf {
        self.folder.join(format!("{:032x}.json", xxh3_128(output.as_os_str().as_encoded_bytes())))
    }

    /// Notes that the file or folder at this real path has just been written.
    pub fn record(&self, output: &Path) {
        let files = leaves(output).filter_map(|file| Some((within(output, &file), stamp(&file)?))).collect();
        let entry = Entry { output: output.to_string_lossy().into(), files };
        drop(tracehost_base::write_whole(&self.entry_path(output), |file| {
            file.write_all(&serde_json::to_vec(&entry)?)
        }));
    }

    /// Whether the file at this real path is an output, or part of one, and unchanged since.
    pub fn wrote(&self, file: &Path) -> bool {
        let Some(now) = stamp(file) else { return false };
        file.ancestors().any(|output| {
            load(&self.entry_path(output)).is_some_and(|entry| entry.files.get(&within(output, file)) == Some(&now))
        })
    }

    /// Forgets the outputs that are gone.
    pub fn prune(&self) {
        for path in fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
            if load(&path).is_some_and(|entry| !Path::new(&entry.output).exists()) {
                drop(fs::remove_file(path));
            }
        }
    }
}

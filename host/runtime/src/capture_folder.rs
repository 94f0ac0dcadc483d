//! The folder that collectors write into.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard},
};
use tracehost_base::Access;
use tracehost_model::Measure;

/// What a collector said about one of its files.
#[derive(Debug, Clone, Default)]
pub struct Declared {
    /// The collector.
    pub plugin: String,
    /// Its format. None for a working file.
    pub format: Option<String>,
    /// The clock of its timestamps.
    pub clock: Option<String>,
    /// Set for a perf.data that the host is to finish.
    pub stack_copies: Option<StackCopies>,
}

/// What becomes of the stack copies in a perf.data once the recording has ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StackCopies {
    /// They stay.
    Keep,
    /// They are replaced by call chains.
    Unwind,
}

/// What collectors have said so far.
#[derive(Debug, Clone, Default)]
pub struct Contents {
    /// By name.
    pub artifacts: BTreeMap<String, Declared>,
    /// By `PLUGIN.KEY`.
    pub notes: BTreeMap<String, String>,
    /// By `PLUGIN.ORIGIN`.
    pub lost: BTreeMap<String, u64>,
    /// What has been counted since the host last took these for a run.
    pub measures: Vec<Measure>,
    /// The same for the processes of a launch.
    pub launched: Vec<u32>,
}

/// A capture that is being written. A file that grows bears the suffix `.part` until [`CaptureFolder::settle`].
#[derive(Debug)]
pub struct CaptureFolder {
    /// The folder.
    pub path: PathBuf,
    contents: Mutex<Contents>,
}

/// The name that a file has while it grows.
pub fn part_path(path: &Path) -> PathBuf {
    path.with_added_extension("part")
}

/// An artifact that is being streamed into. Its errors name it.
pub(crate) struct Growing(File, PathBuf);

impl io::Write for Growing {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0
            .write(bytes)
            .map_err(|error| io::Error::new(error.kind(), format!("cannot write {}: {error}", self.1.display())))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl CaptureFolder {
    /// For a folder that exists.
    pub fn new(path: PathBuf) -> Self {
        Self { path, contents: Mutex::default() }
    }

    /// What collectors have said so far.
    pub fn contents(&self) -> MutexGuard<'_, Contents> {
        tracehost_base::lock(&self.contents)
    }

    /// The final path of an artifact, which becomes the plugin's if it is nobody's yet.
    pub(crate) fn claim(&self, plugin: &str, name: &str) -> Result<PathBuf, String> {
        let relative = tracehost_manifest::guard::artifact_path(name)?;
        let artifacts = &mut self.contents().artifacts;
        let overlaps = |other: &str| Path::new(other).starts_with(&relative) || relative.starts_with(other);
        if let Some((other, owner)) = artifacts.iter().find(|(other, owner)| owner.plugin != plugin && overlaps(other))
        {
            return Err(format!("the artifact `{other}` belongs to the plugin `{}`", owner.plugin));
        }
        if artifacts.len() >= 16 << 10 {
            return Err("the capture has too many artifacts".into());
        }
        artifacts.entry(name.into()).or_insert_with(|| Declared { plugin: plugin.into(), ..Declared::default() });
        Ok(self.path.join(relative))
    }

    /// Opens an artifact to add to its end.
    pub(crate) fn append(&self, plugin: &str, name: &str) -> Result<File, String> {
        let path = self.claim(plugin, name)?;
        let open = || {
            Access::Private.create_folders(path.parent().unwrap_or(&self.path))?;
            if path.is_file() {
                fs::rename(&path, part_path(&path))?;
            }
            Access::Private.options().create(true).append(true).open(part_path(&path))
        };
        open().map_err(|error| format!("cannot write {}: {error}", path.display()))
    }

    /// The same, for a process's output.
    pub(crate) fn stream(&self, plugin: &str, name: &str) -> Result<Growing, String> {
        Ok(Growing(self.append(plugin, name)?, self.path.join(name)))
    }

    /// Where an artifact's bytes are now.
    pub(crate) fn current(&self, plugin: &str, name: &str) -> Result<PathBuf, String> {
        self.claim(plugin, name).map(|path| if part_path(&path).exists() { part_path(&path) } else { path })
    }

    /// The files that the host is to finish.
    pub fn unfinished(&self) -> Vec<(String, StackCopies)> {
        let artifacts = &self.contents().artifacts;
        let written = artifacts.iter().filter(|(name, _)| self.path.join(name).is_file());
        written.filter_map(|(name, declared)| Some((name.clone(), declared.stack_copies?))).collect()
    }

    /// Gives every file its final name.
    pub fn settle(&self) -> io::Result<()> {
        let paths: Vec<PathBuf> = self.contents().artifacts.keys().map(|name| self.path.join(name)).collect();
        for path in paths.iter().filter(|path| part_path(path).exists()) {
            fs::rename(part_path(path), path)?;
        }
        Ok(())
    }
}

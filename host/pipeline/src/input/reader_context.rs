//! What a reader may know and open of this machine.

use std::{
    fs, io,
    path::{Path, PathBuf},
};
use tracehost_formats::{Companion, FileNow, HEAD, NamedFile, ReaderContext};
use tracehost_model::{FileRange, ModuleId, Source, SourceId, Unwinder};
use tracehost_runtime::Artifact;
use tracehost_symbols::{Binaries, Origin};

/// Where one file of an input lies.
pub(super) struct Place<'a> {
    pub path: &'a Path,
    pub source: SourceId,
    pub companions: &'a [Artifact],
    pub binaries: &'a Binaries,
    /// The input's binary cache.
    pub cache: Option<PathBuf>,
    /// Whether the input is known to have been recorded here.
    pub is_this_machine: bool,
    pub allows_outside_files: bool,
}

impl Place<'_> {
    fn folder(&self) -> &Path {
        tracehost_base::parent(self.path)
    }

    fn was_recorded_here(&self, facts: &Source) -> bool {
        let is_our_name = |name: &str| tracehost_symbols::host_name().is_some_and(|ours| ours == name);
        self.is_this_machine || facts.get("device").is_some_and(is_our_name)
    }
}

impl ReaderContext for Place<'_> {
    fn unwinder(&self, facts: &Source) -> &dyn Unwinder {
        // A capture has its own copies of the binaries, which may since have changed here.
        let is_capture = self.folder().join(crate::capture::FILE).is_file();
        let is_here = if is_capture { self.is_this_machine } else { self.was_recorded_here(facts) };
        self.binaries.set_origin(self.source, Origin { cache: self.cache.clone(), is_this_machine: is_here });
        self.binaries
    }

    fn open(&self, name: &str, kind: NamedFile) -> io::Result<FileRange> {
        if let NamedFile::Numbered(number) = kind {
            return FileRange::open(&self.path.with_added_extension(number.to_string()));
        }
        let path = self.folder().join(name).canonicalize()?;
        let file = FileRange::open(&path)?;
        let is_inside = path.starts_with(self.folder().canonicalize()?);
        // Exporters copy these files, so someone else's recording must not name a private one.
        if is_inside || self.allows_outside_files || kind.matches(&file.slice(0, HEAD).to_vec()?) {
            return Ok(file);
        }
        Err(io::Error::other(
            "it lies outside the recording's folder and is not what it is said to be; \
             --allow-outside-files reads it all the same",
        ))
    }

    fn companions(&self) -> io::Result<Vec<Companion>> {
        let open =
            |artifact: &Artifact| Ok(Companion { name: artifact.name.clone(), file: FileRange::open(&artifact.path)? });
        self.companions.iter().map(open).collect()
    }

    fn set_binary(&self, module: ModuleId, name: &str) {
        self.binaries.set_file(module, self.folder().join(name));
    }

    fn file_now(&self, facts: &Source, path: &str) -> Option<FileNow> {
        if !path.starts_with('/') || !self.was_recorded_here(facts) {
            return None;
        }
        describe(&fs::metadata(path).ok()?, &fs::metadata(self.path).ok()?)
    }
}

#[cfg(unix)]
fn describe(file: &fs::Metadata, recording: &fs::Metadata) -> Option<FileNow> {
    use std::{os::unix::fs::MetadataExt, time::Duration};
    let changed =
        std::time::UNIX_EPOCH + Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec().try_into().ok()?);
    // perf links each binary into its cache as it ends, and a new link counts as a change.
    let written = if file.nlink() > 1 { file.modified().ok()? } else { changed };
    let end = recording.modified().ok()?;
    let age = |time| end.duration_since(time).ok()?.as_nanos().try_into().ok();
    Some(FileNow { inode: file.ino(), age_at_end: age(changed), content_age_at_end: age(written) })
}

#[cfg(not(unix))]
fn describe(_: &fs::Metadata, _: &fs::Metadata) -> Option<FileNow> {
    None
}

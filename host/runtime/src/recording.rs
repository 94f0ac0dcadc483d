//! Everything that exporters read.

use crate::Effort;
use std::{
    io,
    path::{Path, PathBuf},
    sync::OnceLock,
    time::SystemTime,
};
use tracehost_base::Access;
use tracehost_model::{FileRange, Names, Part, Profile, Rewrite, SourceId};
use tracehost_symbols::{Binaries, name_locations};
use tracehost_view::{Derived, Recorded};

/// A raw file of an input.
#[derive(Debug, Clone)]
pub struct Artifact {
    /// Its input.
    pub source: SourceId,
    /// Its name within that input.
    pub name: String,
    /// Where it is. It is opened only when read, since an input may have thousands.
    pub path: PathBuf,
    /// Its size when it was listed.
    pub size: u64,
    /// When it had last been written by then.
    pub written: Option<SystemTime>,
    /// The format that it was read as, and the rows that it gave.
    pub read_as: Option<(String, Part)>,
    /// What plugins get in place of the file at `path`, such as its decompressed bytes.
    pub content: Option<FileRange>,
    /// Set for a format that exporters copy. It gives the bytes without the arguments of the commands in them.
    pub remove_arguments: Option<fn(&FileRange) -> io::Result<FileRange>>,
}

impl Artifact {
    /// A file as it lies on disk.
    pub fn new(source: SourceId, name: String, path: PathBuf) -> Self {
        let metadata = std::fs::metadata(&path).ok();
        let size = metadata.as_ref().map_or(0, |file| file.len());
        let written = metadata.and_then(|file| file.modified().ok());
        Self { source, name, path, size, written, read_as: None, content: None, remove_arguments: None }
    }

    /// Has plugins get `content` in place of the file.
    pub fn set_content(&mut self, content: FileRange) {
        self.size = content.length;
        self.content = Some(content);
    }

    pub(crate) fn without_arguments(&self) -> Result<Self, String> {
        let mut cleaned = self.clone();
        if let Some(remove) = self.remove_arguments {
            let content = remove(&self.open()?).map_err(|error| format!("cannot copy {}: {error}", self.name))?;
            cleaned.set_content(content);
        }
        Ok(cleaned)
    }

    /// Its bytes.
    pub fn open(&self) -> Result<FileRange, String> {
        if let Some(content) = &self.content {
            return Ok(content.clone());
        }
        FileRange::open(&self.path).map_err(|error| format!("cannot read {}: {error}", self.path.display()))
    }
}

/// The inputs, read. Their addresses are named when an exporter first wants stacks.
pub struct Recording {
    /// The tables.
    pub profile: Profile,
    /// Their binaries.
    pub binaries: Binaries,
    /// Their raw files.
    pub artifacts: Vec<Artifact>,
    /// Who may read what is made from them, going by their own modes.
    access: Access,
    names: OnceLock<Names>,
    derived: Derived,
}

impl Recorded for Recording {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn names(&self) -> &Names {
        Recording::names(self)
    }

    fn derived(&self) -> &Derived {
        &self.derived
    }
}

impl Recording {
    /// Puts the parts together.
    pub fn new(profile: Profile, binaries: Binaries, artifacts: Vec<Artifact>, access: Access) -> Self {
        Self { profile, binaries, artifacts, access, names: OnceLock::new(), derived: Derived::default() }
    }

    /// Who may read what is made from them at a real path.
    pub fn access_at(&self, place: &Path) -> Access {
        let first_of_each = self.artifacts.chunk_by(|one, other| one.source == other.source).map(|files| &files[0]);
        let origins = first_of_each.filter_map(|file| file.path.canonicalize().ok());
        origins.fold(self.access, |access, origin| access.and(Access::beside(&origin, place)))
    }

    /// When the last of its files was written.
    pub fn written(&self) -> Option<SystemTime> {
        self.artifacts.iter().filter_map(|file| file.written).max()
    }

    /// The names of its addresses.
    pub fn names(&self) -> &Names {
        self.names.get_or_init(|| name_locations(&self.profile, &self.binaries))
    }

    /// Lets a transform replace frames.
    pub fn rewrite<E>(&mut self, rewrite: &mut Rewrite<'_, E>) -> Result<(), E> {
        let mut names = self.names.take().unwrap_or_else(|| name_locations(&self.profile, &self.binaries));
        let result = names.rewrite(&mut self.profile, rewrite);
        self.names = names.into();
        result
    }

    /// The same, only if some exporter has asked for them.
    pub fn names_if_used(&self) -> Option<&Names> {
        self.names.get()
    }

    /// How much there is, for scaling a plugin's limits.
    pub(crate) fn rows(&self) -> u64 {
        let profile = &self.profile;
        let timeline = &self.profile.timeline;
        let rows = profile.stacks.parents().len()
            + timeline.slices.len()
            + timeline.counters.len()
            + timeline.runs.len()
            + timeline.logs.len();
        let switches: usize =
            profile.processor_traces.iter().flat_map(|trace| trace.switches.values()).map(Vec::len).sum();
        (rows + switches) as u64
            + profile.sample_count.min(1 << 28).max(profile.samples.len() as u64)
            + timeline.kind_counts.iter().sum::<u64>()
            + self.artifacts.iter().map(|artifact| artifact.size / 4096).sum::<u64>()
    }

    /// How well an exporter of it should be compiled.
    pub fn effort(&self) -> Effort {
        // Slower code costs so many rows a few milliseconds.
        const FEW_ROWS: u64 = 20_000;
        if self.rows() < FEW_ROWS { Effort::Quick } else { Effort::Full }
    }
}

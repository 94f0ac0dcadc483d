//! Everything that exporters read.

use std::{path::PathBuf, sync::OnceLock};
use tracehost_model::{FileRange, Profile, SourceId};
use tracehost_symbols::{Binaries, Names, ParseKallsyms};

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
}

impl Artifact {
    pub(crate) fn open(&self) -> Result<FileRange, String> {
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
    parse_kallsyms: ParseKallsyms,
    names: OnceLock<Names>,
}

impl Recording {
    /// Puts the parts together.
    pub fn new(
        mut profile: Profile,
        binaries: Binaries,
        artifacts: Vec<Artifact>,
        parse_kallsyms: ParseKallsyms,
    ) -> Self {
        profile.stacks.finish();
        Self { profile, binaries, artifacts, parse_kallsyms, names: OnceLock::new() }
    }

    /// The names of its addresses.
    pub fn names(&self) -> &Names {
        self.names.get_or_init(|| Names::resolve(&self.profile, &self.binaries, self.parse_kallsyms))
    }

    /// The same, only if some exporter has asked for them.
    pub fn names_if_used(&self) -> Option<&Names> {
        self.names.get()
    }

    /// How much there is, for scaling a plugin's limits.
    pub(crate) fn rows(&self) -> u64 {
        let (profile, timeline) = (&self.profile, &self.profile.timeline);
        let rows = profile.stacks.parents().len() + timeline.slices.len() + timeline.counters.len();
        let switches: usize =
            profile.processor_traces.iter().flat_map(|trace| trace.switches.values()).map(Vec::len).sum();
        (rows + switches) as u64
            + profile.sample_count.min(profile.samples.len() as u64 + (1 << 28))
            + timeline.kind_counts.iter().sum::<u64>()
            + self.artifacts.iter().map(|artifact| artifact.size / 4096).sum::<u64>()
    }
}

//! What an instance is given.

use crate::{Artifact, CaptureFolder, Output, Recording};
use std::{
    io,
    path::PathBuf,
    sync::{Arc, Mutex, OnceLock},
};
use tracehost_model::{Builder, Filter, Selection};
use tracehost_symbols::Narrowing;
use tracehost_target::Device;

/// What the user said to a plugin.
#[derive(Debug, Clone, Default)]
pub struct Arguments {
    /// Its options, as a JSON object.
    pub values: serde_json::Value,
    /// The options that the user gave, as opposed to those that have their defaults.
    pub given: Vec<String>,
    /// Its subcommand, or query flag.
    pub subcommand: Option<String>,
    /// Whether the user wants details.
    pub verbose: bool,
}

/// What an instance is there for. It can reach only what its role holds.
pub enum Role {
    /// A collector, a subcommand or a doctor.
    Acting(Acting),
    /// A decoder.
    Decoding(Decoding),
    /// An exporter.
    Exporting(Box<Exporting>),
    /// A transform or a recognizer, which has only its options and what it is called with.
    Answering,
}

/// What a plugin that acts on a target is given.
pub struct Acting {
    /// The target, within the manifest's permissions.
    pub device: Arc<Device>,
    /// The capture being written, if there is one.
    pub capture: Option<Arc<CaptureFolder>>,
}

/// What a decoder is given.
pub struct Decoding {
    /// The files to read.
    pub artifacts: Vec<Artifact>,
    /// Where its rows go.
    pub builder: Arc<Mutex<Builder>>,
}

/// What an exporter is given.
pub struct Exporting {
    /// What it reads.
    pub recording: Arc<Recording>,
    /// The user's filters on that.
    pub filter: Filter,
    /// What the user wants left out of stacks.
    pub narrowing: Narrowing,
    /// Where source files are looked for, beside the current folder.
    pub source_folders: Vec<PathBuf>,
    /// What the user has been told of the filters.
    pub warnings: Vec<String>,
    /// Whether the user asked for stacks exactly as recorded.
    pub verbatim: bool,
    /// Whether the user asked for commands' arguments.
    pub with_arguments: bool,
    /// The raw files without those, once it has asked for them.
    pub cleaned_artifacts: OnceLock<Result<Vec<Artifact>, String>>,
    /// Where it writes.
    pub output: Output,
}

impl Exporting {
    /// Whether the user has left any rows out.
    pub fn is_filtered(&self) -> bool {
        self.filter != Filter::default() || self.narrowing.drops_samples()
    }

    /// The inputs' raw files, as it may see them.
    pub fn artifacts(&self) -> Result<&[Artifact], String> {
        let all = &self.recording.artifacts;
        if self.with_arguments {
            return Ok(all);
        }
        let cleaned = self.cleaned_artifacts.get_or_init(|| all.iter().map(Artifact::without_arguments).collect());
        cleaned.as_deref().map_err(String::clone)
    }

    /// The rows that pass the user's filters.
    pub fn select(&self) -> io::Result<Selection> {
        let mut selection = self.filter.select(&self.recording.profile)?;
        if self.narrowing.drops_samples() {
            selection.stacks = Some(self.narrowing.kept_stacks(&self.recording.profile, self.recording.names()).into());
        }
        Ok(selection)
    }
}

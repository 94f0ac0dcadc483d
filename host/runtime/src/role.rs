//! What an instance is given.

use crate::{Artifact, CaptureFolder, Effort, Output, Recording};
use std::{
    path::PathBuf,
    sync::{Arc, Mutex, OnceLock},
};
use tracehost_model::Builder;
use tracehost_symbols::{ProbePlan, ProbeRequest};
use tracehost_target::Target;
use tracehost_view::Current;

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
    /// A transform, a recognizer or a judge, which has only its options and what it is called with.
    Answering,
}

impl Role {
    /// How large its input is, for its limits.
    pub(crate) fn rows(&self) -> u64 {
        match self {
            Self::Acting(_) | Self::Answering => 0,
            Self::Decoding(decoding) => decoding.artifacts.iter().map(|artifact| artifact.size / 16).sum(),
            Self::Exporting(exporting) => exporting.recording.rows(),
        }
    }

    /// How well a plugin should be compiled for it.
    pub fn effort(&self) -> Effort {
        match self {
            // Bulk bytes do not pass through a collector.
            Self::Acting(_) => Effort::Quick,
            Self::Exporting(exporting) => exporting.recording.effort(),
            Self::Decoding(_) | Self::Answering => Effort::Full,
        }
    }
}

/// What a plugin that acts on a target is given.
pub struct Acting {
    /// The target, within the manifest's permissions.
    pub device: Arc<dyn Target>,
    /// The capture being written, if there is one.
    pub capture: Option<Arc<CaptureFolder>>,
    /// There is one while a recording is made.
    pub probes: Option<Arc<dyn PlanProbes>>,
}

/// Whose code is to be probed.
pub struct ProbeScope {
    /// With none, the user's command is meant.
    pub pids: Vec<u32>,
    /// With any, patterns are matched in these files alone.
    pub files: Vec<String>,
}

/// Finds a program's files on a target, and the places of probes in them.
pub trait PlanProbes: Send + Sync {
    /// The error is a message for the user.
    fn plan(&self, device: &Arc<dyn Target>, scope: &ProbeScope, request: &ProbeRequest) -> Result<ProbePlan, String>;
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
    /// The user's options on that, and the view of the `profile` interface.
    pub current: Current,
    /// Where source files are looked for, beside the current folder.
    pub source_folders: Vec<PathBuf>,
    /// The raw files without commands' arguments, once it has asked for them.
    pub cleaned_artifacts: OnceLock<Result<Vec<Artifact>, String>>,
    /// Where it writes.
    pub output: Output,
}

impl Exporting {
    /// The inputs' raw files, as it may see them.
    pub fn artifacts(&self) -> Result<&[Artifact], String> {
        let all = &self.recording.artifacts;
        if self.current.subject().options.with_arguments {
            return Ok(all);
        }
        let cleaned = self.cleaned_artifacts.get_or_init(|| all.iter().map(Artifact::without_arguments).collect());
        cleaned.as_deref().map_err(String::clone)
    }
}

//! A run from end to end: record a target into a capture, read inputs, and hand them to exporters.
//!
//! This crate decides the order of things. It parses no command line, and never branches on a plugin's name.

mod binary_cache;
pub mod cache;
mod capture;
mod clocks;
mod command;
pub mod compiling;
mod doctor;
mod export;
mod fetch;
mod findings;
mod finish;
mod gather;
mod input;

mod ledger;
mod outputs;
mod pack;
mod probes;
mod reach;
mod record;
mod recorder;
mod roles;
mod run;
mod schedule;
mod series;
mod session;
mod shared_copies;
mod stored_runs;
mod viewer;

use anyhow::Result;
pub use command::Command;
use compiling::ByEffort;
pub use run::Run;
use std::{
    path::PathBuf,
    sync::{Arc, Mutex},
};
use tracehost_base::in_parallel;
use tracehost_packages::{Catalog, Package};
use tracehost_runtime::{Arguments, Failure, FailureKind, Instance, Interrupts, Plugin, Role, Runtime, Ui};

/// The user asked for something impossible.
#[derive(Debug)]
pub struct Usage(pub String);

/// It failed, and the user has been told why.
#[derive(Debug)]
pub struct Reported {
    /// Whether all that failed were gates which could not tell.
    pub is_inconclusive: bool,
}

impl Reported {
    pub(crate) const FAILED: Self = Self { is_inconclusive: false };
}

impl std::fmt::Display for Usage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::fmt::Display for Reported {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("it failed")
    }
}

impl std::error::Error for Usage {}
impl std::error::Error for Reported {}

/// The options that hold for a whole run.
#[derive(Debug, Clone, Default)]
pub struct Settings {
    /// Trees of binaries.
    pub symfs: Vec<PathBuf>,
    /// A copy of the target's /proc/kallsyms.
    pub kallsyms: Option<PathBuf>,
    /// Whether outputs may be replaced.
    pub force: bool,
    /// Whether an input may name any file of this machine, and not only those in its own folder.
    pub allow_outside_files: bool,
    /// Whether symbol servers are left alone.
    pub offline: bool,
    /// Whether the user wants details.
    pub verbose: bool,
}

/// What every step needs.
pub struct Host {
    /// The plugins, and the user's folders.
    pub catalog: Catalog,
    /// Where messages go.
    pub ui: Arc<dyn Ui>,
    /// The user's requests to stop.
    pub interrupts: Interrupts,
    /// The options.
    pub settings: Settings,
    runtimes: ByEffort<Runtime>,
    /// The folders that archives were unpacked into, which go away with this.
    unpacked: Mutex<Vec<cache::Unpacked>>,
    told: Mutex<findings::Told>,
}

/// One plugin of a run, with what the user said to it.
pub struct Segment {
    /// The plugin.
    pub package: Package,
    /// The name or path that the user gave.
    pub word: String,
    /// Its own options.
    pub arguments: serde_json::Value,
    /// Those of them that the user gave, as opposed to those that have their defaults.
    pub given: Vec<String>,
    /// Its subcommand, or query flag.
    pub subcommand: Option<String>,
    /// `-o`.
    pub output: Option<PathBuf>,
    /// What it is to see of a recording.
    pub view: tracehost_view::Options,
    /// The options that narrow that, as a shell would take them.
    pub filters: String,
    /// `--source`.
    pub source_folders: Vec<PathBuf>,
    /// `--open`.
    pub open: bool,
    plugins: ByEffort<Plugin>,
}

impl Segment {
    /// With no options.
    pub fn new(package: Package, word: &str) -> Self {
        Self {
            package,
            word: word.into(),
            arguments: serde_json::Value::Null,
            given: Vec::new(),
            subcommand: None,
            output: None,
            view: tracehost_view::Options::default(),
            filters: String::new(),
            source_folders: Vec::new(),
            open: false,
            plugins: ByEffort::default(),
        }
    }

    fn exporter(&self) -> Option<&tracehost_manifest::Exporter> {
        self.package.manifest.exporter.as_ref()
    }

    /// Whether it is shown its inputs one at a time.
    fn is_series(&self) -> bool {
        self.exporter().is_some_and(|exporter| exporter.series)
    }

    /// Whether the user gave it an option that makes it launch what is recorded.
    pub fn launches(&self) -> bool {
        self.package.manifest.options.iter().any(|option| option.launches && self.given.contains(&option.name))
    }

    fn name(&self) -> &str {
        &self.package.manifest.name
    }
}

impl Host {
    /// Puts the parts together.
    pub fn new(catalog: Catalog, ui: Arc<dyn Ui>, interrupts: Interrupts, settings: Settings) -> Self {
        catalog.home.protect();
        Self {
            catalog,
            ui,
            interrupts,
            settings,
            runtimes: ByEffort::default(),
            unpacked: Mutex::default(),
            told: Mutex::default(),
        }
    }

    fn instance(&self, segment: &Segment, role: Role) -> Result<Instance> {
        let arguments = Arguments {
            values: segment.arguments.clone(),
            given: segment.given.clone(),
            subcommand: segment.subcommand.clone(),
            verbose: self.settings.verbose,
        };
        let plugin = self.plugin(segment, role.effort())?;
        Ok(Instance::new(plugin, arguments, role, self.ui.clone(), self.interrupts.clone()))
    }

    fn warn(&self, message: &str) {
        self.ui.message("warning", message);
    }

    /// Tells the user of every failure among `results`, and fails if there was one.
    fn report(&self, results: impl IntoIterator<Item = Result<()>>) -> Result<()> {
        let mut outcome = None::<Reported>;
        for error in results.into_iter().filter_map(Result::err) {
            if is_usage(&error) {
                return Err(error);
            } else if !error.is::<Reported>() {
                self.ui.message("error", &format!("{error:#}"));
            }
            let is_inconclusive = is_inconclusive(&error) && outcome.is_none_or(|earlier| earlier.is_inconclusive);
            outcome = Some(Reported { is_inconclusive });
        }
        outcome.map_or(Ok(()), |reported| Err(reported.into()))
    }
}

fn is_failure(error: &anyhow::Error, kind: FailureKind) -> bool {
    error.downcast_ref::<Failure>().is_some_and(|failure| failure.kind == kind)
}

/// Whether an error is the user's wrong usage, and not a failure.
pub fn is_usage(error: &anyhow::Error) -> bool {
    error.is::<Usage>() || is_failure(error, FailureKind::Usage)
}

/// Whether an error is only that of gates which could not tell.
pub fn is_inconclusive(error: &anyhow::Error) -> bool {
    let is_reported_so = error.downcast_ref::<Reported>().is_some_and(|reported| reported.is_inconclusive);
    is_reported_so || is_failure(error, FailureKind::Inconclusive)
}

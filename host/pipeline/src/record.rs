//! Where a recording's capture goes: claiming its folder, and replacing an earlier capture only by a whole one.

use crate::{
    Host,
    ledger::Ledger,
    outputs::{check_earlier_capture, real_path},
    recorder::{Plan, Recorder},
};
use anyhow::{Context, Result, ensure};
use std::{
    fs,
    path::{Path, PathBuf},
};
use tracehost_base::{Access, make_private};
use tracehost_runtime::{Recording, replace_folder};
use tracehost_target::Spec;

/// What a recording left, even if it failed.
#[derive(Default)]
pub(crate) struct Outcome {
    /// The capture's folder, if anything was recorded.
    pub path: Option<PathBuf>,
    pub recording: Option<Recording>,
    /// Whether the folder has moved since `recording` was read, so that the files which that names are gone.
    pub has_moved: bool,
    /// How the command failed, if that is to fail the run.
    pub command_failure: Option<String>,
}

impl Host {
    /// Fails unless a capture may be made at `path`. Gives the folder to record into, which it makes: an earlier
    /// capture is replaced only by a whole one.
    fn claim(&self, path: &Path, plan: &Plan) -> Result<PathBuf> {
        let is_taken =
            fs::read_dir(path).map_or(path.symlink_metadata().is_ok(), |mut entries| entries.next().is_some());
        let making = |path: &Path| format!("cannot make the capture {}", path.display());
        if !is_taken {
            Access::Private.create_folders(path).with_context(|| making(path))?;
            // An empty folder that was there may be another user's. The files in it are private all the same.
            drop(make_private(path));
            return Ok(path.into());
        }
        check_earlier_capture(path, &Ledger::new(&self.catalog.home))?;
        let subcommand = plan.segments[0]
            .package
            .manifest
            .subcommands
            .iter()
            .find(|found| Some(&found.name) == plan.segments[0].subcommand.as_ref());
        let flag = subcommand.and_then(|found| found.replace.as_deref()).unwrap_or("force");
        ensure!(plan.replace, "{} exists already; pass --{flag} to replace it, or choose another name", path.display());
        let path = path.canonicalize()?;
        let fresh = (1..)
            .map(|number| path.with_added_extension(format!("new{number}")))
            .find(|path| path.symlink_metadata().is_err())
            .unwrap_or_default();
        Access::Private.create_folder(&fresh).with_context(|| making(&fresh)).map(|()| fresh)
    }

    /// Records `spec` into a capture at `path`.
    pub(crate) fn record(&self, spec: &Spec, path: &Path, plan: &Plan, outcome: &mut Outcome) -> Result<()> {
        let found = fs::metadata(path).ok();
        let folder = self.claim(path, plan)?;
        let discard = || {
            drop(fs::remove_dir_all(&folder));
            if let Some(found) = &found {
                drop(fs::create_dir(path).and_then(|()| fs::set_permissions(path, found.permissions())));
            }
        };
        let mut hints = Vec::new();
        let mut is_kept = false;
        let mut is_whole = false;
        let result = self.with_device(spec, Some(&folder), |device| {
            let mut recorder = Recorder::new(self, device, &folder, plan);
            if let Err(problem) = recorder.steps(plan, path) {
                recorder.problems.push(problem);
            }
            is_kept = recorder.has_started;
            if is_kept {
                outcome.recording = recorder.finish(plan);
            } else {
                // With the folder gone, the file of a recorder that gave up is not salvaged.
                drop(fs::remove_dir_all(&folder));
            }
            hints = recorder.hints;
            is_whole = recorder.problems.is_empty();
            outcome.command_failure = recorder.command_failure;
            let Some(last) = recorder.problems.pop() else { return Ok(()) };
            drop(self.report(recorder.problems.into_iter().map(Err)));
            Err(last)
        });
        if !is_kept {
            discard();
            return result;
        }
        let replaced = if folder != path && is_whole { self.replace_capture(&folder, path) } else { Ok(()) };
        let path = if is_whole && replaced.is_ok() { path } else { &folder };
        outcome.has_moved = path != folder;
        if let Some(source) = outcome.recording.as_mut().and_then(|recording| recording.profile.sources.last_mut()) {
            source.name = path.display().to_string();
        }
        self.ui.wrote("capture", path);
        if is_whole {
            for hint in &hints {
                self.ui.message("note", hint);
            }
        }
        outcome.path = Some(path.into());
        result.and(replaced.context("cannot replace the earlier capture"))
    }

    fn replace_capture(&self, new: &Path, path: &Path) -> Result<()> {
        // Files may have been put there during the recording.
        if path.exists() {
            check_earlier_capture(path, &Ledger::new(&self.catalog.home))?;
        }
        Ok(replace_folder(new, &real_path(path))?)
    }
}

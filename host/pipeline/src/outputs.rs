//! Where a run may write, and what `--force` may replace. Every output and capture is checked here.
//!
//! An input or a part of a capture is never replaced. A folder is replaced only if tracehost wrote all of it. A single
//! file that it did not write is replaced only under a name that the user knew, and a copy of it is kept.

use crate::{
    Host, Segment, Usage,
    capture::{self, Description},
    ledger::{Ledger, leaves},
};
use anyhow::{Result, anyhow, ensure};
use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};
use tracehost_base::{Access, parent};
use tracehost_packages::Reach;
use tracehost_runtime::{Destination, Ui};

/// As many links in a row as Linux follows.
const MAX_LINKS: usize = 40;

/// Where a path leads, whether or not anything is there yet.
pub(crate) fn real_path(path: &Path) -> PathBuf {
    let mut path = path.to_path_buf();
    for _ in 0..MAX_LINKS {
        if let Ok(real) = path.canonicalize() {
            return real;
        }
        match fs::read_link(&path) {
            Ok(target) => path = parent(&path).join(target),
            Err(_) => break,
        }
    }
    match path.file_name() {
        Some(name) => real_path(parent(&path)).join(name),
        None => path,
    }
}

/// The real paths that a run reads, and those that it has chosen to write.
#[derive(Default)]
pub(crate) struct Claims {
    read: Vec<PathBuf>,
    written: Vec<PathBuf>,
    captures: Vec<PathBuf>,
}

impl Claims {
    pub fn read(&mut self, path: &Path) {
        if path != Path::new("-") {
            self.read.push(real_path(path));
        }
    }

    fn check_not_read(&self, path: &Path, real: &Path) -> Result<()> {
        match self.read.iter().find(|input| input.starts_with(real)) {
            Some(input) if input == real => {
                Err(Usage(format!("{} is both an input and an output", path.display())).into())
            }
            Some(input) => {
                Err(Usage(format!("the output {} holds the input {}", path.display(), input.display())).into())
            }
            None => Ok(()),
        }
    }

    /// Claims a folder for a capture. Call it before [`Claims::write`].
    pub fn capture(&mut self, path: &Path) -> Result<()> {
        let real = real_path(path);
        self.check_not_read(path, &real)?;
        self.captures.push(real);
        Ok(())
    }

    /// Claims a path for an exporter's output.
    pub fn write(&mut self, path: &Path) -> Result<()> {
        let real = real_path(path);
        let name = path.display();
        self.check_not_read(path, &real)?;
        let overlaps = |other: &PathBuf| other.starts_with(&real) || real.starts_with(other);
        ensure!(
            !self.written.iter().any(overlaps),
            Usage(format!("two exporters would write {name}; give one of them -o"))
        );
        ensure!(
            !self.captures.iter().any(|capture| capture.starts_with(&real)),
            Usage(format!("{name} would be both the capture and an output; give one of them another -o"))
        );
        self.written.push(real);
        Ok(())
    }

    /// Whether the path lies in a folder that is an input.
    pub fn is_in_an_input(&self, path: &Path) -> bool {
        let real = real_path(path);
        self.read.iter().any(|input| real.starts_with(input))
    }
}

/// Decides whether what exists at an output's path may be replaced.
#[derive(Clone)]
pub(crate) struct Guard {
    pub ledger: Ledger,
    force: bool,
    /// Whether the user typed the name, or it is the documented default of a plugin that is trusted here.
    pub is_known_name: bool,
    /// Where copies of replaced files go.
    kept: PathBuf,
    ui: Arc<dyn Ui>,
}

impl Host {
    pub(crate) fn guard(&self, segment: &Segment) -> Guard {
        let is_known_name = segment.output.is_some() || segment.package.reach == Reach::Local;
        Guard { is_known_name, ..self.guard_of_known_name() }
    }

    pub(crate) fn guard_of_known_name(&self) -> Guard {
        Guard {
            ledger: Ledger::new(&self.catalog.home),
            force: self.settings.force,
            is_known_name: true,
            kept: self.catalog.home.data.join("replaced"),
            ui: self.ui.clone(),
        }
    }
}

/// The capture that the file at this real path is a part of.
fn owning_capture(file: &Path) -> Option<&Path> {
    file.ancestors().skip(1).find(|folder| {
        let Ok(relative) = file.strip_prefix(folder) else { return false };
        Description::load(folder).is_ok_and(|capture| capture.lists(folder, relative))
    })
}

impl Guard {
    /// Fails if the output could not be written, so that this is known before anything is recorded.
    pub fn check(&self, destination: &Destination) -> Result<()> {
        let Some(path) = destination.place() else { return Ok(()) };
        let real = real_path(path);
        let checked = match fs::symlink_metadata(&real) {
            Ok(found) if found.is_dir() && matches!(destination, Destination::File(_)) => Err("it is a folder".into()),
            Ok(found) if !found.is_dir() && matches!(destination, Destination::Folder(_)) => {
                Err("it is not a folder".into())
            }
            Ok(_) => self.check_replacing(&real),
            Err(_) => Ok(()),
        };
        let writable = checked.and_then(|()| tempfile::tempfile_in(parent(&real)).map_err(|error| error.to_string()));
        writable.map(drop).map_err(|problem| anyhow!("cannot write {}: {problem}", path.display()))
    }

    fn check_replacing(&self, real: &Path) -> Result<(), String> {
        if !self.force {
            return Err("it exists already; pass --force to replace it, or choose another name with -o".into());
        }
        let Some(foreign) = leaves(real).find(|file| !self.ledger.wrote(file)) else { return Ok(()) };
        let problem = if real.is_dir() {
            format!("it is not an earlier output: tracehost did not write {} as it is now", foreign.display())
        } else if let Some(capture) = owning_capture(real) {
            format!("it is part of the capture {}", capture.display())
        } else if !self.is_known_name {
            "it is not an earlier output".into()
        } else {
            return Ok(());
        };
        Err(format!("{problem}, so it is never replaced; choose another name with -o"))
    }

    /// Checks again just before `real` is replaced, and keeps a copy of a file that tracehost did not write.
    pub fn before_replacing(&self, real: &Path) -> io::Result<()> {
        self.check_replacing(real).map_err(io::Error::other)?;
        if real.is_dir() || self.ledger.wrote(real) || fs::metadata(real)?.len() == 0 {
            return Ok(());
        }
        let keep = || {
            Access::Private.create_folders(&self.kept)?;
            let make = |folder: &Path| Access::Private.create_folder(folder);
            let ((), folder) = tempfile::Builder::new().prefix("").make_in(&self.kept, make)?.keep()?;
            let copy = folder.join(real.file_name().unwrap_or_default());
            io::copy(&mut fs::File::open(real)?, &mut Access::Private.create_new(&copy)?).map(|_| copy)
        };
        let copy = keep().map_err(|error| {
            io::Error::other(format!(
                "it is not an earlier output, and {} has no room for a copy: {error}",
                self.kept.display()
            ))
        })?;
        let message = format!("{} was not an earlier output; it is kept as {}", real.display(), copy.display());
        self.ui.message("warning", &message);
        Ok(())
    }
}

/// Fails unless `path` is a capture that holds nothing but what tracehost wrote.
pub(crate) fn check_earlier_capture(path: &Path, ledger: &Ledger) -> Result<()> {
    let refusal =
        |problem: String| anyhow!("{} {problem}, so it is never replaced; choose another name", path.display());
    let real = real_path(path);
    let capture = Description::load(&real).ok().filter(|capture| !capture.id.is_empty() && !capture.plugins.is_empty());
    let capture = capture.ok_or_else(|| refusal("exists and is not a capture".into()))?;
    for file in leaves(&real) {
        let relative = file.strip_prefix(&real)?;
        if !capture.lists(&real, relative) && !ledger.wrote(&file) {
            return Err(refusal(format!("holds {}, which tracehost did not write", relative.display())));
        }
    }
    for artifact in capture.artifacts.iter().filter(|artifact| real.join(&artifact.name).exists()) {
        if capture::damage(&real, artifact).is_some() {
            return Err(refusal(format!("holds {}, which has changed since it was recorded", artifact.name)));
        }
    }
    Ok(())
}

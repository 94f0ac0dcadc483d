//! The vendor folder: a copy of each pinned plugin that is not built in, so that a clone needs no network.

use crate::{
    Catalog, Package, Project, Source,
    lock::{Lock, Pin},
    package::sha256,
    read_if_there,
};
use anyhow::{Context, Result, bail};
use std::path::PathBuf;

/// Where a pin's copy lies, if the project has a vendor folder.
pub(crate) fn path(project: &Project, pin: &Pin) -> Option<PathBuf> {
    Some(project.root.join(project.vendor.as_ref()?).join(format!("{}-{}.wasm", pin.name, pin.version)))
}

/// The file that a pin was made from, if it has one.
fn original(project: &Project, pin: &Pin) -> Option<PathBuf> {
    if let Source::Path(path) = &pin.source { Some(project.root.join(path)) } else { None }
}

fn has_copy(project: &Project, pin: &Pin) -> Result<bool> {
    let Some(path) = path(project, pin) else { return Ok(false) };
    Ok(read_if_there(&path)?.is_some_and(|bytes| sha256(&bytes) == pin.sha256))
}

/// The command that writes a project's vendor folder again.
pub(crate) fn repair(project: &Project) -> String {
    let folder = project.root.join(project.vendor.as_deref().unwrap_or_default());
    let shown = std::env::current_dir().ok().and_then(|here| Some(folder.strip_prefix(here).ok()?.to_owned()));
    let word = shown.filter(|path| !path.as_os_str().is_empty()).unwrap_or(folder).to_string_lossy().into_owned();
    format!("tracehost fetch --vendor {}", shlex::try_quote(&word).unwrap_or_default())
}

impl Catalog {
    /// Fails if a clone of the project would lack a file that the pin needs. This machine's store does not count.
    pub(crate) fn check_files(&self, pin: &Pin, project: &Project) -> Result<()> {
        let files: Vec<PathBuf> = [path(project, pin), original(project, pin)].into_iter().flatten().collect();
        match &files[..] {
            _ if pin.source == Source::Builtin || files.iter().any(|file| file.exists()) => Ok(()),
            [] => Ok(()),
            [first, ..] if project.vendor.is_some() => bail!(
                "--locked: {} is missing, and tracehost.lock pins {}. To put it there, run:\n    {}",
                first.display(),
                pin.describe(),
                repair(project)
            ),
            [first, ..] => {
                bail!("--locked: {} is missing, and tracehost.lock pins {}", first.display(), pin.describe())
            }
        }
    }

    /// Makes the vendor folder of `to` hold a pin's bytes. Those in the folder of `from` are used if they are right.
    pub(crate) fn copy_to_vendor_folder(&self, pin: &Pin, from: &Project, to: &Project) -> Result<()> {
        let Some(copy) = path(to, pin) else { return Ok(()) };
        if pin.source == Source::Builtin || has_copy(to, pin)? {
            return Ok(());
        }
        let vendor = if has_copy(from, pin)? { from.vendor.clone() } else { None };
        let package = self.pinned(pin, Some(&Project { vendor, ..from.clone() }))?;
        crate::save(&copy, &package.bytes()?)
    }

    /// Called before `new` replaces `old`. A copy that was wrong before is no reason to refuse another pin's change.
    pub(crate) fn fill_vendor_folder(&self, project: &Project, old: &Lock, new: &Lock) -> Result<()> {
        for pin in new.pins.values() {
            match self.copy_to_vendor_folder(pin, project, project) {
                Err(error) if old.pins.get(&pin.name) == Some(pin) => {
                    self.prompt.warn(&format!("the vendor folder lacks {}: {error:#}", pin.describe()));
                }
                result => result?,
            }
        }
        Ok(())
    }

    /// Called after `new` has replaced `old`. It removes only the exact bytes that `old` pinned.
    pub(crate) fn clear_vendor_folder(&self, project: &Project, old: &Lock, new: &Lock) -> Result<()> {
        let vendored =
            new.pins.values().filter(|pin| pin.source != Source::Builtin).filter_map(|pin| path(project, pin));
        let originals = old.pins.values().chain(new.pins.values()).filter_map(|pin| original(project, pin));
        let kept: Vec<PathBuf> = vendored.chain(originals).filter_map(|file| file.canonicalize().ok()).collect();
        for pin in old.pins.values() {
            let Some(copy) = path(project, pin) else { return Ok(()) };
            if !has_copy(project, pin)? || kept.contains(&copy.canonicalize()?) {
                continue;
            }
            if pin.source != Source::Builtin {
                // It may be the last copy. A home that cannot be written is no reason to keep it.
                drop(Package::open(&copy).and_then(|package| self.home.store(&package)));
            }
            std::fs::remove_file(&copy).with_context(|| format!("cannot remove {}", copy.display()))?;
            self.prompt.status("Removed", &copy.display().to_string());
        }
        Ok(())
    }
}

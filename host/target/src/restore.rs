//! Putting a target back, for this run or for one that died.

use crate::{
    Device, Error, Result,
    device::PROCESSES,
    files::write_script,
    join,
    journal::{Entry, Journal},
    process::lock,
    quote,
    shell::script,
    supervisor::Supervisor,
};
use std::{path::PathBuf, sync::atomic::AtomicU64};

/// What was done about the journals of dead runs.
#[derive(Debug, Default)]
pub struct Restored {
    /// How many runs were undone.
    pub runs: usize,
    /// Recordings that were brought home.
    pub salvaged: Vec<PathBuf>,
    /// What could not be undone. It stays in its journal.
    pub problems: Vec<String>,
}

/// Whether a reboot puts the file back by itself.
fn is_volatile(path: &str) -> bool {
    ["/sys/", "/proc/", "/d/", "/dev/"].iter().any(|prefix| path.starts_with(prefix))
}

impl Device {
    /// Ends the run's processes and undoes its settings. The run goes on, with its workspace and with root.
    pub fn undo_changes(&self) -> Result<()> {
        let mut slot = lock(&self.journal).take();
        let result = slot.as_mut().map_or(Ok(()), |journal| self.undo(journal));
        *lock(&self.journal) = slot;
        result
    }

    /// Ends the run and puts the target back. Recordings that nobody fetched are brought home first.
    /// On an error, the journal keeps what is left for `tracehost restore`.
    pub fn end(&self) -> Result<Vec<PathBuf>> {
        let (undone, mut salvaged) = (self.undo_changes(), Vec::new());
        let Some(journal) = lock(&self.journal).take() else { return Ok(salvaged) };
        let cleared =
            if matches!(undone, Err(Error::Link(_))) { Ok(()) } else { self.clear_workspace(&journal, &mut salvaged) };
        std::mem::take(&mut *lock(&self.supervisors)).into_iter().for_each(Supervisor::leave);
        undone.and(cleared)?;
        if journal.outstanding().iter().any(|(_, entry)| *entry == Entry::Root { daemon: true }) {
            self.transport.restart_daemon(false)?;
        }
        journal.remove()?;
        Ok(salvaged)
    }

    /// Undoes a dead run. Leaving root would cut our own connection, so that falls to the end of this run.
    pub(crate) fn adopt(&self, mut orphan: Journal, restored: &mut Restored) -> Result<()> {
        for (_, entry) in orphan.outstanding() {
            if let Entry::Root { daemon } = entry {
                if daemon && orphan.header.boot_id == self.facts.boot_id {
                    self.journal(entry)?;
                }
                self.request_root()?;
            }
        }
        match self.undo(&mut orphan).and_then(|()| self.clear_workspace(&orphan, &mut restored.salvaged)) {
            Ok(()) => restored.runs += orphan.remove().map(|()| 1)?,
            Err(error @ Error::Link(_)) => return Err(error),
            Err(error) => restored.problems.push(error.to_string()),
        }
        Ok(())
    }

    fn undo(&self, journal: &mut Journal) -> Result<()> {
        let same_boot = journal.header.boot_id == self.facts.boot_id;
        if same_boot {
            self.script(&script(&[PROCESSES, "stop_all \"$1\""], [&journal.header.workspace]), "ending processes")?;
        }
        let mut problems = Vec::new();
        for (position, entry) in journal.outstanding() {
            let (text, doing, applies) = match &entry {
                Entry::Write { path, hex } => {
                    // A setting that has gone, as with its CPU or its folder, needs no putting back.
                    let write = write_script(path, &hex::decode(hex).map_err(std::io::Error::other)?);
                    (
                        format!("[ ! -e {} ] || {write}", quote(path)),
                        format!("put {path} back"),
                        same_boot || !is_volatile(path),
                    )
                }
                // A tracefs instance is busy for a moment after its last reader has been killed.
                Entry::RemoveFolder { path } => {
                    let remove = "while [ -d \"$1\" ] && ! rmdir \"$1\" 2>/dev/null && pause 40; do :; done; [ ! -d \"$1\" ] || rmdir \"$1\"";
                    (script(&[PROCESSES, remove], [path]), format!("remove {path}"), same_boot || !is_volatile(path))
                }
                Entry::Run { argv } => {
                    (format!("exec {} </dev/null", join(argv)), format!("run `{}`", join(argv)), same_boot)
                }
                Entry::Root { .. } | Entry::Done { .. } => continue,
            };
            match if applies {
                self.script(&text, &doing).and_then(|output| output.checked(|| doing)).map(drop)
            } else {
                Ok(())
            } {
                Ok(()) => journal.mark_done(position),
                Err(error @ Error::Link(_)) => return Err(error),
                Err(error) => problems.push(error.to_string()),
            }
        }
        if problems.is_empty() { Ok(()) } else { Err(Error::Refused(problems.join("; "))) }
    }

    fn clear_workspace(&self, journal: &Journal, salvaged: &mut Vec<PathBuf>) -> Result<()> {
        let header = &journal.header;
        if !header.workspace.ends_with(&format!("/tracehost-{}", header.run)) {
            return Err(Error::Refused(format!("its journal names {}, which is not a workspace", header.workspace)));
        }
        if let Some(capture) = header.capture.as_ref().filter(|capture| capture.is_dir()) {
            let staging = format!("{}/out", header.workspace);
            for name in self
                .walk(&staging)?
                .into_iter()
                .flatten()
                .filter(|name| !name.ends_with(".old") && !capture.join(name).exists())
            {
                self.pull(&format!("{staging}/{name}"), &capture.join(&name), &AtomicU64::default())?;
                salvaged.push(capture.join(name));
            }
        }
        let remove = format!("[ ! -d {0} ] || rm -r {0} </dev/null", quote(&header.workspace));
        self.script(&remove, "removing the workspace")?.checked(|| format!("remove {}", header.workspace)).map(drop)
    }
}

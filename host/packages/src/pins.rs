//! Keeping tracehost.lock in step with tracehost.toml.

use crate::{
    Catalog, Dependency, Package, Project, Source,
    lock::{self, Lock, Pin},
    package::sha256,
    read_if_there,
};
use anyhow::{Result, ensure};
use std::{collections::BTreeSet, path::Path};

pub(crate) fn satisfies(pin: &Pin, dependency: &Dependency) -> bool {
    dependency.source().is_ok_and(|source| source == pin.source)
        && dependency.version.as_ref().is_none_or(|wanted| wanted.matches(&pin.version))
}

/// Why a project's pin of `name` has to be made again, if it has.
fn outdated(project: &Project, name: &str, dependency: &Dependency, pin: Option<&Pin>) -> Option<String> {
    let Some(pin) = pin else { return Some(format!("it does not have `{name}`")) };
    if !satisfies(pin, dependency) {
        return Some(format!("it pins {}, and tracehost.toml asks for {}", pin.describe(), dependency.to_toml()));
    }
    let Source::Path(path) = &pin.source else { return None };
    let bytes = read_if_there(&project.root.join(path)).ok()??;
    (sha256(&bytes) != pin.sha256).then(|| format!("it pins {}, and that file now has other bytes", pin.describe()))
}

impl Catalog {
    /// The project's lock, in step with its `tracehost.toml`: for one plugin, or for all.
    pub(crate) fn synced(&self, project: &Project, only: Option<&str>) -> Result<Lock> {
        let old = lock::load(&project.lock_path())?;
        let mut new = old.clone();
        new.retain(|name, _| project.plugins.contains_key(name));
        for (name, dependency) in &project.plugins {
            let is_wanted = self.policy.locked || only.is_none_or(|only| only == name);
            if is_wanted && let Some(problem) = outdated(project, name, dependency, old.get(name)) {
                ensure!(!self.policy.locked, "--locked: {} would change: {problem}", project.lock_path().display());
                let retry = format!("tracehost update {name} --yes");
                let (_, pin) = self.pin_newest(name, dependency, &project.root, old.get(name), &retry)?;
                new.insert(name.clone(), pin);
            }
        }
        self.save(project, &old, &new)?;
        Ok(new)
    }

    pub(crate) fn save(&self, project: &Project, old: &Lock, new: &Lock) -> Result<()> {
        for name in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
            let (verb, change) = match (old.get(name), new.get(name)) {
                (Some(old), Some(new)) if old != new => {
                    ("Updating", format!("{} -> {}", old.describe(), new.describe()))
                }
                (Some(old), None) => ("Removing", old.describe()),
                (None, Some(new)) => ("Locking", new.describe()),
                _ => continue,
            };
            ensure!(
                !self.policy.locked,
                "--locked: {} would change: {} {change}",
                project.lock_path().display(),
                verb.to_lowercase()
            );
            self.prompt.status(verb, &change);
        }
        if old == new { Ok(()) } else { lock::save(&project.lock_path(), new) }
    }

    /// The newest plugin that `dependency` allows, stored, once the user has accepted whatever `old` did not grant.
    /// `retry` is the command that accepts without asking.
    pub(crate) fn pin_newest(
        &self,
        name: &str,
        dependency: &Dependency,
        base: &Path,
        old: Option<&Pin>,
        retry: &str,
    ) -> Result<(Package, Pin)> {
        let (package, pin) = self.fetch_newest(name, dependency, base, old)?;
        self.accept(&package, &pin, old, retry)?;
        self.home.store(&package)?;
        // A pin keeps the oldest host that is known to have its bytes.
        let unchanged = old.filter(|old| **old == Pin { host: old.host.clone(), ..pin.clone() });
        Ok((package, unchanged.cloned().unwrap_or(pin)))
    }
}

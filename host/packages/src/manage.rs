//! The commands: getting a plugin to run, and changing which plugins there are.

use crate::{
    Catalog, Dependency, Package, Project, Reach, Request, Source,
    catalog::Choice,
    home::Installed,
    lock::{self, Lock, Pin},
    trust::AGAIN_WITH_YES,
};
use anyhow::{Context, Result, ensure};
use semver::Version;
use std::{fs::File, path::Path};

fn check_listed(project: &Project, name: &str) -> Result<()> {
    let file = project.root.join("tracehost.toml");
    ensure!(project.plugins.contains_key(name), "`{name}` is not among the plugins of {}", file.display());
    Ok(())
}

impl Catalog {
    /// The project as it is now, and what keeps other commands from changing it.
    fn take_project(&self) -> Result<(Project, Option<File>)> {
        let project =
            self.project.as_ref().context("there is no tracehost.toml here or above; `tracehost add` makes one")?;
        Project::open_exclusively(&project.root)
    }

    /// The plugin that `NAME[@REQ]` or a path to a `.wasm` means, ready to run: pinned, fetched, and with its reach.
    pub fn find(&self, wanted: &str) -> Result<Package> {
        if wanted.ends_with(".wasm") || wanted.contains(['/', '\\']) {
            return self.with_reach(Package::open(Path::new(wanted))?, Reach::None);
        }
        let request: Request = wanted.parse()?;
        let pins = match &self.project {
            Some(project) if self.policy.locked || project.plugins.contains_key(&request.name) => {
                let (project, _turn) = self.take_project()?;
                self.synced(&project, Some(&request.name))?
            }
            _ => Lock::new(),
        };
        match self.choose(&request, &pins)? {
            Choice::Project(pin) => self.pinned(&pin, self.project.as_ref()),
            Choice::User(pin) => self.pinned(&pin, None),
            Choice::Builtin(package) => Ok(package),
        }
    }

    fn pinned(&self, pin: &Pin, project: Option<&Project>) -> Result<Package> {
        let package = self.with_reach_of_pin(self.fetch_pinned(pin, project)?, pin)?;
        // A read-only home only means that it is fetched again next time.
        drop(self.home.store(&package));
        let origin = format!("{}, {}", if project.is_some() { "project" } else { "user" }, pin.source);
        Ok(Package { origin, ..package })
    }

    /// Pins a plugin in the project, which is made in the current folder if there is none.
    pub fn add(&self, name: &str, mut dependency: Dependency) -> Result<Package> {
        let (project, _turn) = if self.project.is_some() {
            self.take_project()?
        } else {
            let here = std::env::current_dir()?;
            let is_ignored = Project::root_above(&here).as_ref() == Some(&here) && !self.accepts_project(&here)?;
            ensure!(!is_ignored, "another user's project is not changed");
            Project::open_exclusively(&here)?
        };
        dependency.path = dependency.path.map(|path| project.relative(Path::new(&path))).transpose()?;
        if let Some(url) = dependency.git.as_mut().filter(|url| Path::new(url).is_dir()) {
            *url = project.relative(Path::new(url))?;
        }
        if let Some(known) = project.plugins.get(name)
            && dependency.source()? == Source::Builtin
        {
            dependency = Dependency { version: dependency.version.or(known.version.clone()), ..known.clone() };
        }
        let old = lock::load(&project.lock_path())?;
        let same_source = old.get(name).filter(|pin| dependency.source().is_ok_and(|source| source == pin.source));
        let (package, pin) = self.pin_newest(name, &dependency, &project.root, same_source, AGAIN_WITH_YES)?;
        if matches!(pin.source, Source::Builtin | Source::Registry(_)) && dependency.version.is_none() {
            dependency.version =
                Some(Version { build: semver::BuildMetadata::EMPTY, ..pin.version.clone() }.to_string().parse()?);
        }
        let mut new = old.clone();
        new.insert(name.into(), pin);
        self.save(&project, &old, &new)?;
        project.set_plugin(name, Some(&dependency)).map(|()| package)
    }

    /// Takes a plugin out of the project.
    pub fn remove(&self, name: &str) -> Result<()> {
        let (project, _turn) = &self.take_project()?;
        check_listed(project, name)?;
        let old = lock::load(&project.lock_path())?;
        self.save(project, &old, &old.clone().into_iter().filter(|entry| entry.0 != name).collect())?;
        project.set_plugin(name, None)
    }

    /// Moves one pin, or all, to the newest that `tracehost.toml` allows, or to exactly `precise`.
    pub fn update(&self, only: Option<&str>, precise: Option<&str>) -> Result<()> {
        let (project, _turn) = &self.take_project()?;
        if let Some(name) = only {
            check_listed(project, name)?;
        }
        let old = lock::load(&project.lock_path())?;
        let mut new = old.clone();
        new.retain(|name, _| project.plugins.contains_key(name));
        for (name, listed) in project.plugins.iter().filter(|(name, _)| only.is_none_or(|only| only == *name)) {
            let dependency = match precise {
                None => listed.clone(),
                Some(commit) if listed.git.is_some() => {
                    Dependency { rev: Some(commit.into()), tag: None, branch: None, ..listed.clone() }
                }
                Some(version) => {
                    let version: Version = version
                        .parse()
                        .with_context(|| format!("`{version}` is not a whole version, such as 1.2.3"))?;
                    ensure!(
                        listed.version.as_ref().is_none_or(|wanted| wanted.matches(&version)),
                        "tracehost.toml does not allow {name} {version}"
                    );
                    Dependency { version: Some(format!("={version}").parse()?), ..listed.clone() }
                }
            };
            let (_, pin) = self.pin_newest(
                name,
                &dependency,
                &project.root,
                old.get(name),
                &format!("tracehost update {name} --yes"),
            )?;
            new.insert(name.clone(), Pin { source: listed.source()?, ..pin });
        }
        self.save(project, &old, &new)
    }

    /// Brings every pinned plugin into the store, and into `vendor`, which the project then names.
    pub fn fetch(&self, vendor: Option<&Path>) -> Result<usize> {
        let (project, _turn) = &self.take_project()?;
        let lock = self.synced(project, None)?;
        // The vendor folder is being written, so what it holds now must not be in the way.
        let mut reading = project.clone();
        if vendor.is_some() && !self.policy.offline {
            reading.vendor = None;
        }
        for pin in lock.values() {
            let package =
                self.pinned(pin, Some(&reading)).or_else(|error| self.pinned(pin, Some(project)).ok().ok_or(error))?;
            self.home.store(&package)?;
            if let Some(folder) = vendor {
                crate::save(&Self::vendored(folder, pin), &package.bytes)?;
            }
        }
        if let Some(folder) = vendor
            && !lock.is_empty()
        {
            let folder = project.relative(folder)?;
            if project.vendor.as_ref() != Some(&folder) {
                project.set_vendor(&folder)?;
            }
        }
        Ok(lock.len())
    }

    /// Makes a plugin the user's own, in every folder.
    pub fn install(&self, name: &str, mut dependency: Dependency) -> Result<Package> {
        for path in dependency.path.iter_mut().chain(dependency.git.iter_mut().filter(|url| Path::new(url).is_dir())) {
            *path = std::path::absolute(&*path)?.to_string_lossy().into();
        }
        let _turn = self.home.lock_installed();
        let (mut versions, source) = (self.home.installed(name)?.versions, dependency.source()?);
        let (package, pin) = self.pin_newest(
            name,
            &dependency,
            Path::new("."),
            versions.iter().find(|pin| pin.source == source),
            AGAIN_WITH_YES,
        )?;
        self.prompt.status("Installed", &pin.describe());
        versions.retain(|other| other.version != pin.version);
        versions.insert(0, pin);
        let installed =
            Installed { description: package.manifest.description.clone(), roles: package.manifest.roles(), versions };
        self.home.set_installed(name, installed).map(|()| package)
    }

    /// Removes the user's versions that match.
    pub fn uninstall(&self, request: &Request) -> Result<()> {
        let _turn = self.home.lock_installed();
        let mut installed = self.home.installed(&request.name)?;
        let gone: Vec<_> = installed.versions.extract_if(.., |pin| request.allows(&pin.version)).collect();
        ensure!(!gone.is_empty(), "no such version of `{}` is installed; see `tracehost list`", request.name);
        for pin in &gone {
            self.prompt.status("Removed", &pin.describe());
        }
        self.home.set_installed(&request.name, installed)
    }
}

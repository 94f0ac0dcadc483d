//! The commands that change which plugins there are.

use crate::{Catalog, Dependency, Package, Project, Reach, Request, Source, home::Installed, lock, write_whole};
use anyhow::{Context, Result, ensure};
use semver::Version;
use std::path::Path;

const AGAIN_WITH_YES: &str = "the same command with --yes";

impl Catalog {
    fn project(&self) -> Result<&Project> {
        self.project.as_ref().context("there is no tracehost.toml here or above; `tracehost add` makes one")
    }

    fn listing(&self, name: &str) -> Result<&Project> {
        let project = self.project()?;
        ensure!(
            project.plugins.contains_key(name),
            "`{name}` is not among the plugins of {}",
            project.root.join("tracehost.toml").display()
        );
        Ok(project)
    }

    /// Pins a plugin in the project, which is made in the current folder if there is none.
    pub fn add(&self, name: &str, mut dependency: Dependency) -> Result<Package> {
        let project = self
            .project
            .clone()
            .map_or_else(|| std::env::current_dir().map(|root| Project { root, ..Project::default() }), Ok)?;
        dependency.path = dependency.path.map(|path| project.relative(Path::new(&path))).transpose()?;
        if let Some(url) = dependency.git.as_mut().filter(|url| Path::new(url).is_dir()) {
            *url = project.relative(Path::new(url))?;
        }
        if let Some(known) =
            project.plugins.get(name).filter(|_| dependency.source().is_ok_and(|source| source == Source::Builtin))
        {
            dependency = Dependency { version: dependency.version.or(known.version.clone()), ..known.clone() };
        }
        let old = lock::load(&project.lock_path())?;
        let same_source = old.get(name).filter(|pin| dependency.source().is_ok_and(|source| source == pin.source));
        let (package, pin) = self.accepted(name, &dependency, &project.root, same_source, AGAIN_WITH_YES)?;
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
        let project = self.listing(name)?;
        let old = lock::load(&project.lock_path())?;
        self.save(project, &old, &old.clone().into_iter().filter(|entry| entry.0 != name).collect())?;
        project.set_plugin(name, None)
    }

    /// Moves one pin, or all, to the newest that `tracehost.toml` allows, or to exactly `precise`.
    pub fn update(&self, only: Option<&str>, precise: Option<&str>) -> Result<()> {
        let project = only.map_or_else(|| self.project(), |name| self.listing(name))?;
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
            let (_, pin) = self.accepted(
                name,
                &dependency,
                &project.root,
                old.get(name),
                &format!("tracehost update {name} --yes"),
            )?;
            new.insert(name.clone(), lock::Pin { source: listed.source()?, ..pin });
        }
        self.save(project, &old, &new)
    }

    /// Brings every pinned plugin into the store, and into `vendor`, which the project then names.
    pub fn fetch(&self, vendor: Option<&Path>) -> Result<usize> {
        let project = self.project()?;
        let lock = self.synced(project, None)?;
        // The vendor folder is being written, so what it holds now must not be in the way.
        let reading = Project {
            vendor: project.vendor.clone().filter(|_| vendor.is_none() || self.policy.offline),
            ..project.clone()
        };
        for pin in lock.values() {
            let package =
                self.pinned(pin, Some(&reading)).or_else(|error| self.pinned(pin, Some(project)).ok().ok_or(error))?;
            self.home.store(&package)?;
            vendor.map(|folder| write_whole(&Self::vendored(folder, pin), &package.bytes)).transpose()?;
        }
        if let Some(folder) = vendor
            .filter(|_| !lock.is_empty())
            .map(|folder| project.relative(folder))
            .transpose()?
            .filter(|folder| project.vendor.as_ref() != Some(folder))
        {
            project.set_vendor(&folder)?;
        }
        Ok(lock.len())
    }

    /// Makes a plugin the user's own, in every folder.
    pub fn install(&self, name: &str, mut dependency: Dependency) -> Result<Package> {
        for path in dependency.path.iter_mut().chain(dependency.git.iter_mut().filter(|url| Path::new(url).is_dir())) {
            *path = std::path::absolute(&*path)?.to_string_lossy().into();
        }
        let (mut versions, source) = (self.home.installed(name)?.versions, dependency.source()?);
        let (package, pin) = self.accepted(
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
        let mut installed = self.home.installed(&request.name)?;
        let gone: Vec<_> = installed.versions.extract_if(.., |pin| request.allows(&pin.version)).collect();
        ensure!(!gone.is_empty(), "no such version of `{}` is installed; see `tracehost list`", request.name);
        gone.iter().for_each(|pin| self.prompt.status("Removed", &pin.describe()));
        self.home.set_installed(&request.name, installed)
    }

    /// Records, for this user, how far exactly these bytes are trusted.
    pub fn grant(&self, package: &Package, reach: Reach) -> Result<()> {
        ensure!(package.manifest.uses_target(), "{} acts on no target, so it needs no grant", package.title());
        if reach > self.home.granted(&package.sha256)? {
            let place = if reach == Reach::Local { "this machine, as you" } else { "the devices that you record" };
            self.ask(
                &format!("{} acts on {place}", package.title()),
                package.manifest.permissions.lines(),
                AGAIN_WITH_YES,
            )?;
        }
        self.home.grant(package, reach)
    }
}

//! Getting a plugin's bytes: from this machine if they are here, and otherwise from their source.

use crate::{
    Catalog, Dependency, Package, Project, Source, git::Fetched, lock::Pin, package::sha256, read_if_there,
    registry::Repository, vendor,
};
use anyhow::{Context, Result, anyhow, bail, ensure};
use std::path::Path;

fn not_built_in(name: &str) -> String {
    format!("`{name}` is not built in, so it needs a `path`, `git` or `registry`")
}

impl Catalog {
    fn online(&self, what: &str) -> Result<()> {
        ensure!(
            !self.policy.offline,
            "--offline: {what} would have to be fetched. Where there is a network, run:\n    tracehost fetch --vendor DIR"
        );
        self.prompt.status("Fetching", what);
        Ok(())
    }

    /// The newest plugin that `dependency` allows, and its pin.
    pub(crate) fn fetch_newest(
        &self,
        name: &str,
        dependency: &Dependency,
        base: &Path,
        old: Option<&Pin>,
    ) -> Result<(Package, Pin)> {
        let source = dependency.source()?;
        let wanted = dependency.version.clone().unwrap_or_default();
        let mut commit = None;
        let mut digest = None;
        let package = match &source {
            Source::Builtin => Package::builtin(name).with_context(|| not_built_in(name))?,
            Source::Path(path) => Package::open(&base.join(path))?.named(name, None)?,
            Source::Git { url, reference, file } => {
                self.online(url)?;
                let fetched =
                    Fetched::new(url, reference.as_ref().map(|(key, value)| (key.as_str(), value.as_str())), base)?;
                commit = Some(fetched.commit.clone());
                fetched.package(name, file.as_deref())?
            }
            Source::Registry(registry) => {
                self.online(&format!("{name} from {registry}"))?;
                let repository = Repository::new(registry, name)?;
                let mut versions = repository.versions()?;
                versions.sort_by(|a, b| b.cmp(a));
                let newest = || versions.iter().take(5).map(ToString::to_string).collect::<Vec<_>>().join(", ");
                let version = versions.iter().find(|version| wanted.matches(version)).ok_or_else(|| {
                    anyhow!("no version of `{name}` in {registry} matches {wanted}; the newest are {}", newest())
                })?;
                let (package, manifest) = repository.pull(version, None)?;
                digest = Some(manifest);
                let is_replaced = old
                    .is_some_and(|old| old.source == source && old.version == *version && old.sha256 != package.sha256);
                ensure!(
                    !is_replaced,
                    "{registry} now has other bytes for {name} {version} than were pinned; if you trust them, remove the plugin and add it again"
                );
                package.named(name, Some(version))?
            }
        };
        let remark =
            if source == Source::Builtin { "; a built-in plugin has the version that its host has" } else { "" };
        ensure!(
            dependency.version.is_none() || wanted.matches(&package.manifest.version),
            "{} ({}) does not match {wanted}{remark}",
            package.title(),
            package.origin
        );
        let pin = Pin { commit, digest, ..Pin::new(&package, &source) };
        Ok((package, pin))
    }

    /// A pin's bytes, if they can be had with no network.
    pub(crate) fn find_locally(&self, pin: &Pin, project: Option<&Project>) -> Result<Option<Package>> {
        if pin.source == Source::Builtin {
            return Ok(Package::builtin(&pin.name));
        }
        let vendored = project.and_then(|project| vendor::path(project, pin));
        let own = if let Source::Path(path) = &pin.source {
            Some(project.map_or(path.into(), |project| project.root.join(path)))
        } else {
            None
        };
        for (path, must_match) in vendored
            .map(|path| (path, self.policy.locked || self.policy.offline))
            .into_iter()
            .chain(own.map(|path| (path, false)))
        {
            match read_if_there(&path)? {
                Some(bytes) if sha256(&bytes) == pin.sha256 => {
                    return Package::new(bytes, &path.display().to_string()).map(Some);
                }
                Some(bytes) if must_match => {
                    bail!(
                        "{} has sha256 {}, and tracehost.lock pins {}. To put the pinned bytes back, run:\n    {}",
                        path.display(),
                        sha256(&bytes),
                        pin.sha256,
                        project.map(vendor::repair).unwrap_or_default()
                    )
                }
                _ => {}
            }
        }
        self.home.stored(&pin.sha256).map(|bytes| Package::new(bytes, "the store")).transpose()
    }

    /// Exactly the bytes of a pin, fetched if need be.
    pub(crate) fn fetch_pinned(&self, pin: &Pin, project: Option<&Project>) -> Result<Package> {
        let name = &pin.name;
        let package = match (self.find_locally(pin, project)?, &pin.source) {
            (Some(package), _) => package,
            (None, Source::Builtin) => bail!(not_built_in(name)),
            (None, Source::Path(path)) => {
                bail!("{path} is gone or has changed, and the store does not have {}", pin.describe())
            }
            (None, Source::Git { url, file, .. }) => {
                self.online(&pin.describe())?;
                let commit = pin.commit.as_deref().with_context(|| format!("the pin of `{name}` has no commit"))?;
                Fetched::new(url, Some(("rev", commit)), project.map_or(Path::new("."), |project| &project.root))?
                    .package(name, file.as_deref())?
            }
            (None, Source::Registry(registry)) => {
                self.online(&pin.describe())?;
                let (package, _digest) = Repository::new(registry, name)?.pull(&pin.version, pin.digest.as_deref())?;
                package
            }
        };
        ensure!(
            package.sha256 == pin.sha256,
            "{} has sha256 {}, and {} is pinned",
            package.origin,
            package.sha256,
            pin.sha256
        );
        package.named(name, Some(&pin.version))
    }
}

//! From a name to checked bytes. The project's choice beats the user's, which beats the built-in plugin.

use crate::{
    Dependency, Home, Package, Project, Reach, Request, Source,
    git::Fetched,
    lock::{self, Lock, Pin},
    package::{BUILTIN, sha256},
    read_if_there,
    registry::Repository,
};
use anyhow::{Context, Result, anyhow, bail, ensure};
use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};
use tracehost_manifest::toml_file::suggest;

/// What a command may do to get a plugin.
#[derive(Debug, Clone, Copy, Default)]
pub struct Policy {
    /// The lock file must not change.
    pub locked: bool,
    /// No network may be used.
    pub offline: bool,
    /// Permissions are accepted without asking.
    pub yes: bool,
}

/// The user.
pub trait Prompt: Send + Sync {
    /// Shows a step, as a verb and its object.
    fn status(&self, verb: &str, message: &str);
    /// Asks for a yes or no. None: there is no terminal to ask on.
    fn confirm(&self, question: &str) -> Option<bool>;
}

/// One line of `tracehost list`.
#[derive(Debug, Clone, serde::Serialize)]
pub struct Listed {
    /// The plugin.
    pub name: String,
    /// Its version, or what is required of it if it is not pinned yet.
    pub version: String,
    /// Empty if it has not been fetched.
    pub roles: String,
    /// Empty if it has not been fetched.
    pub description: String,
    /// `project`, `user` or `built-in`.
    pub scope: &'static str,
    /// Where it comes from.
    pub source: String,
    /// Whether another of its name wins.
    pub shadowed: bool,
}

/// All the plugins that can be named from one folder.
pub struct Catalog {
    /// The user's folders.
    pub home: Home,
    /// The project that the folder belongs to.
    pub project: Option<Project>,
    pub(crate) policy: Policy,
    pub(crate) prompt: Box<dyn Prompt>,
}

impl Catalog {
    /// For the current folder.
    pub fn new(policy: Policy, prompt: Box<dyn Prompt>) -> Result<Self> {
        let project = std::env::current_dir().ok().map(|folder| Project::find(&folder)).transpose()?.flatten();
        Ok(Self { home: Home::locate()?, project, policy, prompt })
    }

    /// The plugin that `NAME[@REQ]` or a path to a `.wasm` means.
    pub fn find(&self, wanted: &str) -> Result<Package> {
        if wanted.ends_with(".wasm") || wanted.contains(['/', '\\']) {
            return self.trusted(Package::open(Path::new(wanted))?, Reach::None);
        }
        let request: Request = wanted.parse()?;
        let (name, mut seen) = (&request.name, Vec::new());
        if let Some(project) =
            self.project.as_ref().filter(|project| self.policy.locked || project.plugins.contains_key(name))
        {
            let lock = self.synced(project, Some(name))?;
            match lock.get(name) {
                Some(pin) if request.allows(&pin.version) => return self.pinned(pin, Some(project)),
                Some(pin) if self.policy.locked => {
                    bail!("--locked: tracehost.lock pins {}, which is not {wanted}", pin.describe())
                }
                pin => seen.extend(pin.map(|pin| pin.version.to_string())),
            }
        }
        let installed = self.home.installed(name)?.versions;
        let allowed = installed.iter().filter(|pin| request.allows(&pin.version));
        match if request.version.is_some() { allowed.max_by_key(|pin| &pin.version) } else { installed.first() } {
            Some(pin) if !self.policy.locked => return self.pinned(pin, None),
            Some(pin) if Package::builtin(name).is_none() => bail!(
                "--locked: {} is installed for this user, and no tracehost.lock pins it; run `tracehost add`",
                pin.describe()
            ),
            _ => seen.extend(installed.iter().map(|pin| pin.version.to_string())),
        }
        match Package::builtin(name) {
            Some(package) if request.allows(&package.manifest.version) => return Ok(package),
            package => seen.extend(package.map(|package| package.manifest.version.to_string())),
        }
        ensure!(seen.is_empty(), "no version of `{name}` here matches {wanted}; there is {}", seen.join(", "));
        let names = self.names();
        let near = suggest(name, names.iter().map(String::as_str))
            .map_or("see `tracehost list`".into(), |near| format!("did you mean `{near}`?"));
        bail!("there is no plugin `{name}`; {near}")
    }

    /// The name of every plugin.
    pub fn names(&self) -> BTreeSet<String> {
        let pinned = self.project.iter().flat_map(|project| project.plugins.keys().cloned());
        pinned.chain(self.home.installed_names()).chain(BUILTIN.iter().map(|entry| entry.0.into())).collect()
    }

    /// Every plugin, without fetching any.
    pub fn list(&self) -> Result<Vec<Listed>> {
        let row = |name: &str, version: String, scope, source: &Source, package: Option<Package>| {
            let (roles, description) = package
                .map(|package| (package.manifest.roles(), package.manifest.description.clone()))
                .unwrap_or_default();
            Listed {
                name: name.into(),
                version,
                roles,
                description,
                scope,
                source: source.to_string(),
                shadowed: false,
            }
        };
        let mut rows = Vec::new();
        if let Some(project) = &self.project {
            let lock = lock::load(&project.lock_path())?;
            for (name, dependency) in &project.plugins {
                let pin = lock.get(name).filter(|pin| satisfies(pin, dependency));
                let version = pin.map_or_else(
                    || dependency.version.clone().unwrap_or_default().to_string(),
                    |pin| pin.version.to_string(),
                );
                rows.push(row(
                    name,
                    version,
                    "project",
                    &dependency.source()?,
                    pin.and_then(|pin| self.at_hand(pin, Some(project)).ok()?),
                ));
            }
        }
        for name in self.home.installed_names() {
            let installed = self.home.installed(&name)?;
            let (roles, description) = (&installed.roles, &installed.description);
            rows.extend(installed.versions.iter().map(|pin| Listed {
                roles: roles.clone(),
                description: description.clone(),
                ..row(&name, pin.version.to_string(), "user", &pin.source, None)
            }));
        }
        let builtin = BUILTIN.iter().filter_map(|entry| Some((entry.0, Package::builtin(entry.0)?)));
        rows.extend(builtin.map(|(name, package)| {
            row(name, package.manifest.version.to_string(), "built-in", &Source::Builtin, Some(package))
        }));
        rows.sort_by(|a, b| a.name.cmp(&b.name));
        (1..rows.len()).for_each(|at| rows[at].shadowed = rows[at].name == rows[at - 1].name);
        Ok(rows)
    }

    /// Only bytes of this binary, or the user's own grant, reach this machine. No lock file can.
    fn trusted(&self, package: Package, least: Reach) -> Result<Package> {
        let is_builtin = BUILTIN.iter().any(|entry| entry.1 == package.sha256);
        Ok(Package {
            reach: if is_builtin { Reach::Local } else { self.home.granted(&package.sha256)?.max(least) },
            ..package
        })
    }

    /// The project's lock, in step with its `tracehost.toml`: for one plugin, or for all.
    pub(crate) fn synced(&self, project: &Project, only: Option<&str>) -> Result<Lock> {
        let old = lock::load(&project.lock_path())?;
        let mut new = old.clone();
        new.retain(|name, _| project.plugins.contains_key(name));
        for (name, dependency) in
            project.plugins.iter().filter(|(name, _)| self.policy.locked || only.is_none_or(|only| only == *name))
        {
            let is_rebuilt = |pin: &Pin| matches!(&pin.source, Source::Path(path) if read_if_there(&project.root.join(path)).ok().flatten().is_some_and(|bytes| sha256(&bytes) != pin.sha256));
            let problem = match old.get(name) {
                None => format!("it does not have `{name}`"),
                Some(pin) if !satisfies(pin, dependency) => {
                    format!("it pins {}, and tracehost.toml asks for {}", pin.describe(), dependency.to_toml())
                }
                Some(pin) if is_rebuilt(pin) => {
                    format!("it pins {}, and that file now has other bytes", pin.describe())
                }
                Some(_) => continue,
            };
            ensure!(!self.policy.locked, "--locked: {} would change: {problem}", project.lock_path().display());
            new.insert(
                name.clone(),
                self.accepted(
                    name,
                    dependency,
                    &project.root,
                    old.get(name),
                    &format!("tracehost update {name} --yes"),
                )?
                .1,
            );
        }
        self.save(project, &old, &new).map(|()| new)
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

    fn online(&self, what: &str) -> Result<()> {
        ensure!(
            !self.policy.offline,
            "--offline: {what} would have to be fetched. Where there is a network, run:\n    tracehost fetch --vendor DIR"
        );
        self.prompt.status("Fetching", what);
        Ok(())
    }

    /// The newest plugin that `dependency` allows, stored, once the user has accepted whatever `old` did not grant.
    /// `retry` is the command that accepts without asking.
    pub(crate) fn accepted(
        &self,
        name: &str,
        dependency: &Dependency,
        base: &Path,
        old: Option<&Pin>,
        retry: &str,
    ) -> Result<(Package, Pin)> {
        let (source, wanted) = (dependency.source()?, dependency.version.clone().unwrap_or_default());
        let (mut commit, mut digest) = (None, None);
        let package = match &source {
            Source::Builtin => Package::builtin(name)
                .with_context(|| format!("`{name}` is not built in, so it needs a `path`, `git` or `registry`"))?,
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
        ensure!(
            dependency.version.is_none() || wanted.matches(&package.manifest.version),
            "{} ({}) does not match {wanted}",
            package.title(),
            package.origin
        );
        let pin = Pin { commit, digest, ..Pin::new(&package, &source) };
        match (&pin.permissions, old.and_then(|old| old.permissions.as_ref())) {
            // So that it is still trusted once this binary has been replaced by a newer one.
            _ if source == Source::Builtin => self.home.grant(&package, Reach::Local)?,
            (Some(wanted), Some(had)) if !wanted.beyond(had).is_empty() => {
                self.ask(&format!("{} wants more than was granted", package.title()), wanted.beyond(had), retry)?
            }
            (Some(wanted), None) => {
                self.ask(&format!("{} acts on the devices that you record", package.title()), wanted.lines(), retry)?
            }
            _ => {}
        }
        self.home.store(&package)?;
        // A pin keeps the oldest host that is known to have its bytes.
        Ok((package, old.filter(|old| **old == Pin { host: old.host.clone(), ..pin.clone() }).cloned().unwrap_or(pin)))
    }

    pub(crate) fn ask(&self, heading: &str, lines: Vec<String>, retry: &str) -> Result<()> {
        let list: String = lines.iter().map(|line| format!("\n    {line}")).collect();
        let text = format!(
            "{heading}. It asks to:{}",
            if lines.is_empty() { "\n    use only its own temporary files" } else { &list }
        );
        if self.policy.yes {
            self.prompt.status("Granting", &text);
            return Ok(());
        }
        match self.prompt.confirm(&format!("{text}\nA program that it runs can do all that you can there. Allow it?")) {
            Some(true) => Ok(()),
            Some(false) => bail!("nothing was granted, and nothing has changed"),
            None => bail!("{text}\nThere is no terminal to ask on. To accept, run:\n    {retry}"),
        }
    }

    pub(crate) fn vendored(folder: &Path, pin: &Pin) -> PathBuf {
        folder.join(format!("{}-{}.wasm", pin.name, pin.version))
    }

    /// A pin's bytes, if they can be had with no network.
    fn at_hand(&self, pin: &Pin, project: Option<&Project>) -> Result<Option<Package>> {
        if let Some(package) = Package::builtin(&pin.name).filter(|package| package.sha256 == pin.sha256) {
            return Ok(Some(package));
        }
        let vendored =
            project.and_then(|project| Some(Self::vendored(&project.root.join(project.vendor.as_ref()?), pin)));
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
                    bail!("{} has sha256 {}, and tracehost.lock pins {}", path.display(), sha256(&bytes), pin.sha256)
                }
                _ => {}
            }
        }
        self.home.stored(&pin.sha256).map(|bytes| Package::new(bytes, "the store")).transpose()
    }

    /// Exactly the bytes of a pin, fetched if need be.
    pub(crate) fn pinned(&self, pin: &Pin, project: Option<&Project>) -> Result<Package> {
        let name = &pin.name;
        let package = match (self.at_hand(pin, project)?, &pin.source) {
            (Some(package), _) => package,
            (None, Source::Builtin) => bail!(
                "the pinned {} is built into tracehost {}, and is neither in this one, the store nor a vendor folder. Install that version, or run:\n    tracehost update {name}",
                pin.describe(),
                pin.host.as_deref().unwrap_or("of another version")
            ),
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
                Repository::new(registry, name)?.pull(&pin.version, pin.digest.as_deref())?.0
            }
        };
        ensure!(
            package.sha256 == pin.sha256,
            "{} has sha256 {}, and {} is pinned",
            package.origin,
            package.sha256,
            pin.sha256
        );
        let package = package.named(name, Some(&pin.version))?;
        let more = package.manifest.permissions.beyond(&pin.permissions.clone().unwrap_or_default());
        ensure!(
            more.is_empty(),
            "{} wants more than its pin grants: {}. To accept, run:\n    tracehost update {name} --yes",
            package.title(),
            more.join(", ")
        );
        if package.reach == Reach::Local && self.home.granted(&package.sha256)? != Reach::Local {
            drop(self.home.grant(&package, Reach::Local));
        }
        // A read-only home only means that it is fetched again next time.
        drop(self.home.store(&package));
        let origin = format!("{}, {}", if project.is_some() { "project" } else { "user" }, pin.source);
        self.trusted(
            Package { origin, ..package },
            if pin.permissions.is_some() { Reach::Devices } else { Reach::None },
        )
    }
}

fn satisfies(pin: &Pin, dependency: &Dependency) -> bool {
    dependency.source().is_ok_and(|source| source == pin.source)
        && dependency.version.as_ref().is_none_or(|wanted| wanted.matches(&pin.version))
}

//! A project's pin of tracehost itself, which is also the pin of every built-in plugin.

use crate::{
    Project,
    lock::{Lock, Pin},
};
use anyhow::{Result, bail};
use semver::{Version, VersionReq};
use std::{fmt, sync::LazyLock};

/// What `update` calls it.
pub(crate) const NAME: &str = "tracehost";

/// That of this tracehost.
pub(crate) static VERSION: LazyLock<Version> =
    LazyLock::new(|| env!("CARGO_PKG_VERSION").parse().expect("cargo has checked it"));

/// What a project that moves to this tracehost asks for, such as `0.2`.
pub(crate) fn requirement() -> String {
    format!("{}.{}", VERSION.major, VERSION.minor)
}

/// How a project's tracehost differs from this one.
#[derive(Debug, PartialEq)]
pub(crate) enum Difference {
    /// The lock names another version.
    Pinned(Version),
    /// There is no such line in the lock, and tracehost.toml does not allow this version.
    Required(VersionReq),
    /// The version is the same, and this built-in plugin is not.
    Build(String),
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ours = &*VERSION;
        match self {
            Self::Pinned(version) => write!(f, "tracehost.lock pins tracehost {version}, and this is {ours}"),
            Self::Required(wanted) => {
                write!(f, "tracehost.toml asks for tracehost {}, and this is {ours}", plain(wanted))
            }
            Self::Build(name) => {
                write!(f, "tracehost.lock was written by another build of tracehost {ours}, whose `{name}` differs")
            }
        }
    }
}

fn plain(wanted: &VersionReq) -> String {
    wanted.to_string().trim_start_matches('^').into()
}

impl Difference {
    pub fn advice(&self) -> String {
        let other = match self {
            Self::Pinned(version) => format!("install tracehost {version}"),
            Self::Required(wanted) => format!("install tracehost {}", plain(wanted)),
            Self::Build(_) => "use that build".into(),
        };
        format!(
            "Built-in plugins follow the host. Either {other}, or move the project to this one with `tracehost update`. \
             To leave other plugins' pins as they are, run:\n    tracehost update {NAME}"
        )
    }
}

fn allows(project: &Project, version: &Version) -> bool {
    project.host.as_ref().is_none_or(|wanted| wanted.matches(version))
}

/// None: the project pins this tracehost, or none, or its lock is merely behind its tracehost.toml.
pub(crate) fn difference(project: &Project, lock: &Lock) -> Option<Difference> {
    match (&lock.host, &project.host) {
        (Some(pinned), _) if *pinned != *VERSION && allows(project, pinned) => Some(Difference::Pinned(pinned.clone())),
        (_, Some(wanted)) if !wanted.matches(&VERSION) => Some(Difference::Required(wanted.clone())),
        (Some(pinned), _) if *pinned == *VERSION => {
            let other = lock.pins.values().find(|pin| pin.following_host() != **pin)?;
            Some(Difference::Build(other.name.clone()))
        }
        _ => None,
    }
}

/// Whether tracehost.toml asks for a tracehost such as this one, and the lock has none that will do.
pub(crate) fn is_outdated(project: &Project, lock: &Lock) -> bool {
    let is_satisfied = lock.host.as_ref().is_some_and(|pinned| allows(project, pinned));
    project.host.is_some() && allows(project, &VERSION) && !is_satisfied
}

/// Fails unless this tracehost may change the project's lock, which would then name it. Only `update` moves a project
/// to an older tracehost, or to one that it does not ask for.
pub(crate) fn check_allowed(project: &Project, lock: &Lock) -> Result<()> {
    let difference = match (&project.host, difference(project, lock)) {
        (Some(wanted), _) if !wanted.matches(&VERSION) => Difference::Required(wanted.clone()),
        (_, Some(Difference::Pinned(pinned))) if pinned > *VERSION => Difference::Pinned(pinned),
        _ => return Ok(()),
    };
    bail!("tracehost.lock has to change, but {difference}. {}", difference.advice())
}

/// The same lock for this tracehost. Only the pins of built-in plugins change.
pub(crate) fn moved_here(lock: Lock) -> Lock {
    let follow = |(name, pin): (String, Pin)| (name, pin.following_host());
    Lock { host: Some(VERSION.clone()), pins: lock.pins.into_iter().map(follow).collect() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_host_is_named_by_the_lock_unless_that_is_behind_the_project() {
        let ours = VERSION.to_string();
        let pinned = |text: &str| Some(Difference::Pinned(text.parse().unwrap()));
        let required = |text: &str| Some(Difference::Required(text.parse().unwrap()));
        for (wanted, locked, expected, is_behind) in [
            (None, None, None, false),
            (None, Some("0.1.0"), pinned("0.1.0"), false),
            (Some("*"), Some(&*ours), None, false),
            (Some("*"), Some("9.0.1"), pinned("9.0.1"), false),
            (Some("9"), Some("9.0.1"), pinned("9.0.1"), false),
            (Some("9"), Some(&*ours), required("9"), false),
            (Some("9"), None, required("9"), false),
            (Some(&*ours), Some("0.1.0"), None, true),
            (Some(&*ours), None, None, true),
        ] {
            let project = Project { host: wanted.map(|text| text.parse().unwrap()), ..Project::default() };
            let lock = Lock { host: locked.map(|text| text.parse().unwrap()), ..Lock::default() };
            assert_eq!(difference(&project, &lock), expected, "{wanted:?} {locked:?}");
            assert_eq!(is_outdated(&project, &lock), is_behind, "{wanted:?} {locked:?}");
        }
    }
}

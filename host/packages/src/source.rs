//! Where a plugin comes from, as `tracehost.toml` and `tracehost.lock` write it.

use anyhow::{Result, bail, ensure};
use semver::VersionReq;
use serde::{Deserialize, Serialize};
use std::fmt;

/// A plugin's entry in `tracehost.toml`, or the same on the command line.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Dependency {
    /// Which versions will do.
    pub version: Option<VersionReq>,
    /// An OCI registry, and the folder in it.
    pub registry: Option<String>,
    /// A git repository.
    pub git: Option<String>,
    /// A tag of that repository.
    pub tag: Option<String>,
    /// A branch of it.
    pub branch: Option<String>,
    /// A commit of it.
    pub rev: Option<String>,
    /// The component's path in it.
    pub file: Option<String>,
    /// A `.wasm`.
    pub path: Option<String>,
}

/// Where a plugin comes from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Source {
    /// This binary.
    Builtin,
    /// A `.wasm`, relative to the project.
    Path(String),
    /// A component that is committed to a repository.
    Git {
        /// The repository.
        url: String,
        /// `tag`, `branch` or `rev`, with its value. None for the default branch.
        reference: Option<(String, String)>,
        /// The component, if its name is not enough to find it by.
        file: Option<String>,
    },
    /// An OCI registry, and the folder in it.
    Registry(String),
}

impl Dependency {
    /// Its source, if its keys make sense together.
    pub fn source(&self) -> Result<Source> {
        let references = [("tag", &self.tag), ("branch", &self.branch), ("rev", &self.rev)];
        let mut references = references.into_iter().filter_map(|(key, value)| Some((key.to_string(), value.clone()?)));
        let reference = references.next();
        ensure!(references.next().is_none(), "give only one of `tag`, `branch` and `rev`");
        ensure!(
            self.git.is_some() || (reference.is_none() && self.file.is_none()),
            "`tag`, `branch`, `rev` and `file` need `git`"
        );
        let source = match (&self.path, &self.git, &self.registry) {
            (None, None, None) => Source::Builtin,
            (Some(path), None, None) => Source::Path(path.clone()),
            (None, Some(url), None) => Source::Git { url: url.clone(), reference, file: self.file.clone() },
            (None, None, Some(registry)) => Source::Registry(registry.trim_end_matches('/').into()),
            _ => bail!("give only one of `path`, `git` and `registry`"),
        };
        ensure!(
            Source::try_from(source.to_string()).ok().as_ref() == Some(&source),
            "a `#` cannot stand in `git`, `tag`, `branch` or `file`"
        );
        Ok(source)
    }

    /// The same, except that a built-in plugin may have whichever version this tracehost has.
    pub(crate) fn following_host(&self) -> Self {
        let is_builtin = self.source().is_ok_and(|source| source == Source::Builtin);
        if is_builtin { Self::default() } else { self.clone() }
    }

    pub(crate) fn to_toml(&self) -> toml_edit::Value {
        let version = self.version.as_ref().map(|version| version.to_string().trim_start_matches('^').to_string());
        let keys = ["version", "registry", "git", "tag", "branch", "rev", "file", "path"];
        let values = [&version, &self.registry, &self.git, &self.tag, &self.branch, &self.rev, &self.file, &self.path];
        let table: toml_edit::InlineTable =
            keys.into_iter().zip(values).filter_map(|(key, value)| Some((key, value.as_ref()?))).collect();
        match version {
            Some(version) if table.len() == 1 => version.into(),
            _ => table.into(),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Builtin => f.write_str("builtin"),
            Self::Path(path) => write!(f, "path+{path}"),
            Self::Registry(registry) => write!(f, "registry+{registry}"),
            Self::Git { url, reference, file } => {
                write!(f, "git+{url}")?;
                if let Some((key, value)) = reference {
                    write!(f, "#{key}={value}")?;
                }
                if let Some(file) = file {
                    write!(f, "#file={file}")?;
                }
                Ok(())
            }
        }
    }
}

impl From<Source> for String {
    fn from(source: Source) -> Self {
        source.to_string()
    }
}

impl TryFrom<String> for Source {
    type Error = String;
    fn try_from(text: String) -> Result<Self, String> {
        Ok(match text.split_once('+') {
            None if text == "builtin" => Self::Builtin,
            Some(("path", path)) => Self::Path(path.into()),
            Some(("registry", registry)) => Self::Registry(registry.into()),
            Some(("git", rest)) => {
                let mut parts = rest.split('#');
                let url = parts.next().unwrap_or_default().into();
                let mut reference = None;
                let mut file = None;
                for (key, value) in parts.filter_map(|part| part.split_once('=')) {
                    if key == "file" {
                        file.get_or_insert(value.into());
                    } else {
                        reference.get_or_insert((key.into(), value.into()));
                    }
                }
                Self::Git { url, reference, file }
            }
            _ => return Err(format!("{text:?} is not a source")),
        })
    }
}

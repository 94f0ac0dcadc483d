//! Finding plugins: built in, installed for the user, or pinned by a project, from a path, git or a registry.
//!
//! A [`Catalog`] turns a name into a [`Package`]: checked bytes, and how far they are trusted. This crate never
//! runs a plugin.

pub mod author;
mod catalog;
mod git;
mod home;
mod lock;
mod manage;
mod package;
mod project;
mod registry;
mod source;

pub use catalog::{Catalog, Listed, Policy, Prompt};
pub use home::Home;
pub use package::{Package, Reach, Request};
pub use project::Project;
pub use registry::publish;
pub use source::{Dependency, Source};
use std::{io::Write, path::Path};

/// Writes a file so that it appears whole. Of several writers that race, any may win.
fn write_whole(path: &Path, bytes: &[u8]) -> anyhow::Result<()> {
    let write = || {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        std::fs::create_dir_all(folder)?;
        let mut file =
            tempfile::Builder::new().prefix(".tracehost").make_in(folder, |path| std::fs::File::create_new(path))?;
        file.write_all(bytes)?;
        Ok::<_, std::io::Error>(file.persist(path).map(drop)?)
    };
    write().map_err(|error| anyhow::anyhow!("cannot write {}: {error}", path.display()))
}

/// A file's bytes. None if it does not exist.
fn read_if_there(path: &Path) -> anyhow::Result<Option<Vec<u8>>> {
    match tracehost_model::FileRange::open(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
        Ok(file) if file.length > package::MAX_SIZE => {
            anyhow::bail!("{} is above the limit of {} MiB", path.display(), package::MAX_SIZE >> 20)
        }
        file => file
            .and_then(|file| file.to_vec())
            .map(Some)
            .map_err(|error| anyhow::anyhow!("cannot read {}: {error}", path.display())),
    }
}

fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    read_if_there(path)?.ok_or_else(|| anyhow::anyhow!("{} does not exist", path.display()))
}

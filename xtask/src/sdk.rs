//! The copy of the SDK that `tracehost new` writes: its crates as a workspace of their own, in one committed archive.

use crate::root;
use anyhow::{Context, Result};
use std::{fs, path::Path};
use toml_edit::DocumentMut;

pub const ARCHIVE: &str = "host/packages/builtin/sdk.tar";
/// The host's are for the SDK's test harness.
const CRATES: [&str; 9] =
    ["sdk", "wit", "protobuf", "libraries", "host/manifest", "host/model", "host/sql", "host/tables", "host/view"];
const OTHER_FILES: [&str; 3] = ["LICENSE-APACHE", "LICENSE-MIT", "rustfmt.toml"];
const SOURCE_EXTENSIONS: [&str; 6] = ["js", "rs", "sh", "svg", "toml", "wit"];

fn path_of(dependency: &toml_edit::Item) -> Option<&str> {
    dependency.get("path")?.as_str()
}

/// The root Cargo.toml, with only those crates as members, and no profiles.
fn workspace_manifest() -> Result<String> {
    let mut document: DocumentMut = fs::read_to_string(root().join("Cargo.toml"))?.parse()?;
    document.retain(|key, _| key == "workspace");
    let workspace = document["workspace"].as_table_mut().context("Cargo.toml has no workspace")?;
    workspace.remove("exclude");
    let dependencies = workspace["dependencies"].as_table_mut().context("Cargo.toml has no dependencies")?;
    let is_bundled = |path: &str| CRATES.iter().any(|folder| Path::new(path).starts_with(folder));
    dependencies.retain(|_, dependency| path_of(dependency).is_none_or(is_bundled));
    let members: toml_edit::Array = dependencies.iter().filter_map(|(_, dependency)| path_of(dependency)).collect();
    workspace["members"] = toml_edit::value(members);
    Ok(document.to_string())
}

/// The same bytes on any machine.
pub fn archive() -> Result<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    let mut add = |name: &str, bytes: &[u8]| {
        let mut header = tar::Header::new_ustar();
        header.set_mode(0o644);
        header.set_size(bytes.len() as u64);
        archive.append_data(&mut header, name, bytes)
    };
    add("Cargo.toml", workspace_manifest()?.as_bytes())?;
    for name in OTHER_FILES {
        add(name, &fs::read(root().join(name))?)?;
    }
    for entry in CRATES.iter().flat_map(|folder| walkdir::WalkDir::new(root().join(folder)).sort_by_file_name()) {
        let path = entry?.into_path();
        if path.extension().is_some_and(|extension| SOURCE_EXTENSIONS.iter().any(|source| extension == *source)) {
            add(&path.strip_prefix(root())?.to_string_lossy().replace('\\', "/"), &fs::read(&path)?)?;
        }
    }
    Ok(archive.into_inner()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_committed_archive_has_the_sources_as_they_are() {
        assert!(fs::read(root().join(ARCHIVE)).unwrap() == archive().unwrap(), "run `cargo xtask plugins`");
    }
}

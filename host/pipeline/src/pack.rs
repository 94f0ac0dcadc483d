//! `tracehost pack`: a capture as one file.

use crate::{
    Host,
    capture::{self, Description},
    outputs::real_path,
};
use anyhow::{Context, Result, ensure};
use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};
use tracehost_runtime::Destination;

const LEVEL: i32 = 3;

fn write_archive(capture: &Path, name: &Path, file: &mut File) -> io::Result<u64> {
    let mut encoder = zstd::Encoder::new(file, LEVEL)?;
    encoder.include_checksum(true)?;
    let (mut archive, mut skipped) = (tar::Builder::new(encoder), 0);
    archive.sparse(false);
    for entry in walkdir::WalkDir::new(capture).sort_by_file_name() {
        let entry = entry?;
        let inner = entry.path().strip_prefix(capture).map_err(io::Error::other)?;
        if entry.file_type().is_file() {
            archive.append_path_with_name(entry.path(), name.join(inner))?;
        } else if !entry.file_type().is_dir() {
            skipped += 1;
        }
    }
    archive.into_inner()?.finish()?;
    Ok(skipped)
}

impl Host {
    /// Writes a capture with its binaries as a tar archive, compressed with zstd.
    pub fn pack(&self, capture: &Path, output: Option<PathBuf>) -> Result<()> {
        ensure!(
            capture.join(capture::FILE).is_file(),
            "{} is not a capture: it has no {}",
            capture.display(),
            capture::FILE
        );
        Description::load(capture).with_context(|| format!("cannot read {}", capture.display()))?;
        let real = real_path(capture);
        let name = Path::new(real.file_name().unwrap_or("capture".as_ref()));
        let output = output.unwrap_or_else(|| name.with_added_extension("tar.zst"));
        let target = real_path(&output);
        ensure!(!target.starts_with(&real), "{} would be inside the capture; give -o another place", output.display());
        let guard = self.guard_of_name(true);
        guard.check(&Destination::File(output.clone()))?;
        if target.exists() {
            guard.before_replacing(&target)?;
        }
        let mut skipped = 0;
        tracehost_base::write_whole(&target, |file| {
            skipped = write_archive(&real, name, file)?;
            Ok(())
        })?;
        guard.ledger.record(&target);
        if skipped > 0 {
            self.warn(&format!("{skipped} links or special files in {} were left out", capture.display()));
        }
        self.ui.wrote("output", &output);
        Ok(())
    }
}

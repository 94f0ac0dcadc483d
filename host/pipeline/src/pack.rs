//! `tracehost pack`: a capture as one file.

use crate::{
    Host,
    capture::{self, Description},
    findings::name_some,
    ledger::leaves,
    outputs::real_path,
};
use anyhow::{Context, Result, ensure};
use std::{
    collections::BTreeSet,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};
use tracehost_formats::{HEAD, READERS, unpack};
use tracehost_model::FileRange;
use tracehost_runtime::Destination;

const LEVEL: i32 = 3;
const MAX_NAMES_SHOWN: usize = 20;

/// What lies in a capture's folder, by its path within that.
#[derive(Default)]
struct Contents {
    own: Vec<PathBuf>,
    others: Vec<PathBuf>,
}

impl Contents {
    fn sort(folder: &Path, description: &Description) -> Result<Self> {
        let mut contents = Self::default();
        for path in leaves(folder) {
            let relative = path.strip_prefix(folder)?;
            let is_file = fs::symlink_metadata(&path).is_ok_and(|found| found.is_file());
            let is_recording =
                description.artifacts.iter().any(|artifact| Path::new(&artifact.name).starts_with(relative));
            // A link may lead to any file of this machine.
            ensure!(
                is_file || !is_recording,
                "its {} is a link or a special file; put a copy there",
                relative.display()
            );
            if is_file && description.owns(folder, relative) {
                contents.own.push(relative.into());
            } else {
                contents.others.push(relative.into());
            }
        }
        Ok(contents)
    }
}

/// Adds a member that is private when it is unpacked, and does not say who made it.
fn append(archive: &mut tar::Builder<impl io::Write>, path: &Path, name: &Path) -> io::Result<()> {
    let found = fs::metadata(path)?;
    let mut header = tar::Header::new_gnu();
    header.set_metadata(&found);
    header.set_uid(0);
    header.set_gid(0);
    if found.is_dir() {
        header.set_mode(0o700);
        archive.append_data(&mut header, name, io::empty())
    } else {
        header.set_mode(0o600);
        archive.append_data(&mut header, name, io::Read::take(File::open(path)?, found.len()))
    }
}

fn write_archive(capture: &Path, files: &[PathBuf], name: &Path, out: &mut File) -> io::Result<()> {
    let mut encoder = zstd::Encoder::new(out, LEVEL)?;
    encoder.include_checksum(true)?;
    let mut archive = tar::Builder::new(encoder);
    // In this order, a folder comes before what it holds.
    let members: BTreeSet<&Path> = files.iter().flat_map(|file| file.ancestors()).collect();
    for member in members {
        let path = capture.join(member);
        append(&mut archive, &path, &name.join(member))
            .map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))?;
    }
    archive.into_inner()?.finish().map(drop)
}

/// The recordings that have copies of the threads' stacks. One that cannot be read may have them.
fn with_stack_memory(folder: &Path, description: &Description) -> Vec<String> {
    let has_stack_memory = |path: &Path| {
        let file = unpack::plain(FileRange::open(path)?, &mut Vec::new())?;
        let head = file.slice(0, HEAD).to_vec()?;
        let reader = READERS.iter().find(|reader| (reader.matches)(&head));
        reader.map_or(Ok(false), |reader| (reader.has_stack_memory)(&file))
    };
    let files = description.artifacts.iter().flat_map(|artifact| capture::files(folder, &artifact.name));
    files.filter(|(_, path)| has_stack_memory(path).unwrap_or(true)).map(|(name, _)| name).collect()
}

/// How the capture's recordings differ from what was recorded.
fn damage(folder: &Path, description: &Description) -> Result<Vec<String>> {
    let mut found = Vec::new();
    for artifact in &description.artifacts {
        let Some(damage) = capture::damage(folder, artifact) else { continue };
        ensure!(
            !folder.join(&artifact.name).is_dir(),
            "{damage}, so its own files cannot be told from others; take out what was added"
        );
        found.push(damage);
    }
    Ok(found)
}

impl Host {
    /// Writes a capture's own files as a private tar archive, compressed with zstd.
    pub fn pack(&self, capture: &Path, output: Option<PathBuf>) -> Result<()> {
        let reading = || format!("cannot read {}", capture.display());
        fs::read_dir(capture).with_context(reading)?;
        ensure!(
            capture.join(capture::FILE).is_file(),
            "{} is not a capture: it has no {}",
            capture.display(),
            capture::FILE
        );
        let description = Description::load(capture).with_context(reading)?;
        let real = real_path(capture);
        let name = Path::new(real.file_name().unwrap_or("capture".as_ref()));
        let output = output.unwrap_or_else(|| name.with_added_extension("tar.zst"));
        let target = real_path(&output);
        ensure!(!target.starts_with(&real), "{} would be inside the capture; give -o another place", output.display());
        let destination = Destination::File(output.clone());
        ensure!(destination.place().is_some(), "{} is a pipe or a device; give -o a file", output.display());
        let guard = self.guard_of_known_name();
        guard.check(&destination)?;
        let packing = || format!("cannot pack {}", capture.display());
        let contents = Contents::sort(&real, &description).with_context(packing)?;
        let damage = damage(&real, &description).with_context(packing)?;
        if target.exists() {
            guard.before_replacing(&target)?;
        }
        tracehost_base::write_whole(&target, |file| write_archive(&real, &contents.own, name, file))?;
        // Some file systems have no owners.
        drop(tracehost_base::hand_to_sudo_user(&target));
        guard.ledger.record(&target);
        self.ui.wrote("output", &output);
        self.report_archive(capture, &description, &contents);
        ensure!(damage.is_empty(), "{} is packed as it is: {}", capture.display(), damage.join("; "));
        Ok(())
    }

    /// Says what the archive lacks, and what is in it that the user may not want to hand over.
    fn report_archive(&self, capture: &Path, description: &Description, contents: &Contents) {
        if !contents.others.is_empty() {
            let names = contents.others.iter().map(|path| path.display().to_string());
            let shown = if self.settings.verbose { usize::MAX } else { MAX_NAMES_SHOWN };
            self.warn_of_input(&format!("left out, as no part of the capture: {}", name_some(names, shown)));
        }
        let recordings = with_stack_memory(capture, description);
        if !recordings.is_empty() {
            self.warn_of_input(&format!(
                "the archive holds stack memory, in {}. That may have passwords, keys and the environment in it",
                recordings.join(" and ")
            ));
        }
        self.ui.message("note", "the archive holds the recorded command lines, and copies of the programs that ran");
    }
}

//! Reading the one recording or capture in a zip or tar archive.

use super::{Loader, Plain};
use crate::{
    cache::Unpacked,
    capture::{self, BINARIES},
};
use anyhow::{Context, Result, bail, ensure};
use std::{
    io::{self, BufReader, Read},
    path::{Path, PathBuf},
};
use tracehost_base::{Access, lock};
use tracehost_formats::{READERS, expansion_limit, foreign_folder, foreign_format, too_expanded};
use tracehost_model::{FileRange, Finding, FindingKind, count_of, text};

const MAX_MEMBERS: u64 = 100_000;
/// How many files are tried as recordings.
const MAX_CANDIDATES: usize = 1000;
const ZIP: &[u8] = b"PK\x03\x04";
/// Where a tar header says what it is.
const TAR_MAGIC: std::ops::Range<usize> = 257..262;

pub(super) fn matches(head: &[u8]) -> bool {
    head.starts_with(ZIP) || head.get(TAR_MAGIC) == Some(b"ustar")
}

/// Writes members as plain files below one folder. It makes no links, so no path leads out of it.
struct Extraction<'a> {
    folder: &'a Path,
    room: u64,
    members: u64,
    skipped: u64,
}

impl Extraction<'_> {
    fn add(&mut self, name: &[u8], content: impl Read) -> Result<()> {
        self.members += 1;
        ensure!(self.members <= MAX_MEMBERS, "it has more than {MAX_MEMBERS} members");
        let name = String::from_utf8_lossy(name);
        let Some(relative) = text::contained(&name) else {
            self.skipped += 1;
            return Ok(());
        };
        let path = self.folder.join(relative);
        let write = || {
            Access::Private.create_folders(tracehost_base::parent(&path))?;
            io::copy(&mut content.take(self.room + 1), &mut Access::Private.create(&path)?)
        };
        let size = write().with_context(|| format!("cannot unpack its member {}", text::one_line(&name)))?;
        self.room = self.room.checked_sub(size).ok_or_else(too_expanded)?;
        Ok(())
    }

    fn untar(&mut self, file: FileRange) -> Result<()> {
        for entry in tar::Archive::new(BufReader::new(file)).entries()? {
            let entry = entry?;
            let kind = entry.header().entry_type();
            if kind.is_file() || kind.is_gnu_sparse() {
                let name = entry.path_bytes().into_owned();
                self.add(&name, entry)?;
            } else if !kind.is_dir() && !kind.is_pax_global_extensions() {
                self.skipped += 1;
            }
        }
        Ok(())
    }

    fn unzip(&mut self, file: FileRange) -> Result<()> {
        let mut buffer = vec![0; rawzip::RECOMMENDED_BUFFER_SIZE];
        let zip = rawzip::ZipArchive::from_file(file.file.try_clone()?, &mut buffer)?;
        let mut entries = zip.entries(&mut buffer);
        while let Some(entry) = entries.next_entry()? {
            if entry.is_dir() {
                continue;
            }
            let member = zip.get_entry(entry.wayfinder())?;
            let path = entry.file_path();
            // Some Windows programs write their own separator.
            let name = String::from_utf8_lossy(path.as_ref()).replace('\\', "/");
            let content: Box<dyn Read> = match entry.compression_method() {
                _ if entry.mode().is_symlink() => {
                    self.skipped += 1;
                    continue;
                }
                rawzip::CompressionMethod::STORE => Box::new(member.reader()),
                rawzip::CompressionMethod::DEFLATE => Box::new(flate2::read::DeflateDecoder::new(member.reader())),
                other => bail!("its member {name:?} is compressed with {other:?}; unpack the archive first"),
            };
            self.add(name.as_bytes(), member.verifying_reader(content))?;
        }
        Ok(())
    }
}

/// Every file and folder below `root`, outside binary caches and the folders that macOS adds.
fn members(root: &Path) -> Vec<PathBuf> {
    let is_wanted = |entry: &walkdir::DirEntry| entry.file_name() != BINARIES && entry.file_name() != "__MACOSX";
    let entries = walkdir::WalkDir::new(root).sort_by_file_name().into_iter().filter_entry(is_wanted);
    entries.flatten().map(walkdir::DirEntry::into_path).collect()
}

impl Loader<'_> {
    pub(super) fn add_archive(&mut self, mut archive: Plain) -> Result<()> {
        let folder = Unpacked::new(&self.host.catalog.home)?;
        let root = folder.path().to_owned();
        lock(&self.host.unpacked).push(folder);
        // What came out of a compressed file has been measured against that file's size already.
        let room = if archive.is_copy && !archive.head.starts_with(ZIP) {
            archive.file.length
        } else {
            expansion_limit(archive.file.length)
        };
        archive.report_damage(self.builder().source());
        let mut extraction = Extraction { folder: &root, room, members: 0, skipped: 0 };
        if archive.head.starts_with(ZIP) {
            extraction.unzip(archive.file).context("it is a zip archive that cannot be unpacked")?;
        } else {
            extraction.untar(archive.file).context("it is a tar archive that cannot be unpacked")?;
        }
        if extraction.skipped > 0 {
            let members = count_of(extraction.skipped, "member");
            let problem = format!("links, and paths that lead out of the archive, are not unpacked: {members}");
            self.builder().source().add(Finding::new(FindingKind::Anomaly, problem));
        }
        let found = self.recordings_in(&root);
        let name = |path: &PathBuf| text::one_line(&path.strip_prefix(&root).unwrap_or(path).to_string_lossy());
        match &found[..] {
            [] => bail!("it is an archive with no recording in it"),
            [folder] if folder.is_dir() => self.add_folder(folder),
            [file] => self.add_file(file, Plain::open(file)?).with_context(|| name(file)),
            _ => {
                let names: Vec<String> = found.iter().take(8).map(name).collect();
                bail!("it holds {} recordings ({}); unpack it and give one", found.len(), names.join(", "))
            }
        }
    }

    /// Captures; or else files that the host reads; or else what decoders read; or else what an error can name.
    fn recordings_in(&self, root: &Path) -> Vec<PathBuf> {
        let (folders, files): (Vec<_>, Vec<_>) = members(root).into_iter().partition(|path| path.is_dir());
        let mut found: Vec<PathBuf> =
            folders.iter().filter(|folder| folder.join(capture::FILE).is_file()).cloned().collect();
        if !found.is_empty() {
            return found;
        }
        let mut others = Vec::new();
        let is_companion = |path: &Path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            READERS.iter().any(|reader| (reader.is_companion)(&name))
        };
        for path in files.into_iter().filter(|path| !is_companion(path)).take(MAX_CANDIDATES) {
            match Plain::open(&path) {
                Ok(plain) if plain.reader().is_some() => found.push(path),
                Ok(_) => others.push(path),
                Err(_) => {}
            }
        }
        if found.is_empty() {
            let is_known =
                |folder: &Path| self.decoders.for_folder(folder).is_some() || foreign_folder(folder).is_some();
            found.extend(folders.into_iter().find(|folder| is_known(folder)));
        }
        let files_that = |fits: &dyn Fn(&Plain) -> bool| -> Vec<PathBuf> {
            others.iter().filter(|path| Plain::open(path).is_ok_and(|plain| fits(&plain))).cloned().collect()
        };
        if found.is_empty() {
            found = files_that(&|plain| self.decoders.for_file(plain).is_some());
        }
        if found.is_empty() {
            found = files_that(&|plain| foreign_format(&plain.head).is_some());
        }
        found
    }
}

//! The restore journal: one file of JSON lines for each run, on the host.
//!
//! The first line is the [`Header`]. Each later one is an [`Entry`], which is on disk before its change is made. A
//! run holds a lock on its file, so a file that can be locked belongs to a run that died.

use serde::{Deserialize, Serialize};
use std::{
    fs::{self, File},
    io::{self, BufRead, Read, Write},
    path::{Path, PathBuf},
    time::Duration,
};

const VERSION: u32 = 1;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Header {
    pub version: u32,
    pub target: String,
    pub boot_id: String,
    pub run: String,
    /// The run's temporary folder on the target. It also lists the run's processes.
    pub workspace: String,
    /// Where to put recordings that are still in the workspace.
    pub capture: Option<PathBuf>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "undo", rename_all = "kebab-case")]
pub(crate) enum Entry {
    /// Write these bytes, given in hexadecimal, back to a file.
    Write {
        path: String,
        hex: String,
        /// Whether it is undone without root, as it was done.
        #[serde(default)]
        unprivileged: bool,
    },
    RemoveFolder {
        path: String,
    },
    Run {
        argv: Vec<String>,
        #[serde(default)]
        unprivileged: bool,
    },
    /// The run became root, so undoing needs root too. With `daemon`, it did so by `adb root`.
    Root {
        daemon: bool,
    },
    /// The entry at this position has been undone.
    Done {
        entry: usize,
    },
}

pub(crate) struct Journal {
    pub header: Header,
    entries: Vec<Entry>,
    file: File,
    path: PathBuf,
}

/// A journal that a dead run left.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pending {
    /// Its target, as `--target` takes it.
    pub target: String,
    /// Its file.
    pub path: PathBuf,
}

fn explain(path: &Path, error: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("the restore journal {}: {error}", path.display()))
}

/// The journals in `folder` that dead runs left.
pub fn pending(folder: &Path) -> io::Result<Vec<Pending>> {
    let mut found = Vec::new();
    for path in journal_files(folder) {
        let Ok(file) = File::open(&path) else { continue };
        if is_dead(&file) {
            found.push(Pending { target: read_header(&file, &path)?.target, path });
        }
    }
    Ok(found)
}

/// The journals in a folder, newest first.
fn journal_files(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "jsonl"));
    paths.sort_by(|a, b| b.cmp(a));
    paths
}

/// Whether no run holds a journal. The lock that asks is shared, so that those who ask do not disturb each other.
fn is_dead(file: &File) -> bool {
    file.try_lock_shared().is_ok() && file.unlock().is_ok()
}

/// Locks the journal of a dead run, and waits for any process that is only looking at it.
fn take_over(file: &File) -> bool {
    for _ in 0..1000 {
        if file.try_lock().is_ok() {
            return true;
        }
        if !is_dead(file) {
            break;
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    false
}

fn damaged(path: &Path, error: impl std::fmt::Display) -> io::Error {
    explain(path, format_args!("{error}; if its device needs no restoring, delete it"))
}

fn read_header(file: &File, path: &Path) -> io::Result<Header> {
    let read = || {
        let mut line = String::new();
        io::BufReader::new(file).read_line(&mut line)?;
        let header: serde_json::Value = serde_json::from_str(&line)?;
        if header["version"].as_u64().is_some_and(|version| version > VERSION.into()) {
            return Err(io::Error::other("a newer tracehost wrote it, so run `tracehost restore` with that one"));
        }
        Ok(serde_json::from_value(header)?)
    };
    read().map_err(|error| damaged(path, error))
}

impl Journal {
    pub fn create(
        folder: &Path,
        target: String,
        boot_id: String,
        run: String,
        workspace: String,
        capture: Option<PathBuf>,
    ) -> io::Result<Self> {
        let header = Header {
            version: VERSION,
            target,
            boot_id,
            run,
            workspace,
            capture: capture.filter(|path| path.to_str().is_some()),
        };
        // Names sort by age. The file gets its name only once it is locked and has its header.
        let path = folder.join(format!(
            "{:020}-{}.jsonl",
            std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros(),
            header.run
        ));
        let create = || {
            tracehost_base::Access::Private.create_folders(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.as_file().lock()?;
            write_line(file.as_file_mut(), &header)?;
            Ok::<_, io::Error>(file.persist(&path)?)
        };
        Ok(Self { file: create().map_err(|error| explain(&path, error))?, header, entries: Vec::new(), path })
    }

    /// Locks and reads the `wanted` journals whose runs are dead, newest first. Others are left for their own targets.
    pub fn orphans(folder: &Path, wanted: impl Fn(&Header) -> bool) -> io::Result<Vec<Self>> {
        let mut orphans = Vec::new();
        for path in journal_files(folder) {
            let Ok(file) = File::options().read(true).append(true).open(&path) else { continue };
            if !is_dead(&file) {
                continue;
            }
            let header = read_header(&file, &path)?;
            // Another run may have restored and removed it meanwhile.
            if wanted(&header) && take_over(&file) && path.exists() {
                let entries = read_entries(&file).map_err(|error| damaged(&path, error))?;
                orphans.push(Self { header, entries, file, path });
            }
        }
        Ok(orphans)
    }

    /// Where this run's recordings are saved when its capture is gone.
    pub fn salvage_folder(&self) -> PathBuf {
        tracehost_base::parent(&self.path).with_file_name("salvaged").join(&self.header.run)
    }

    /// Adds an entry, and gives its position.
    pub fn add(&mut self, entry: Entry) -> io::Result<usize> {
        write_line(&mut self.file, &entry).map_err(|error| explain(&self.path, error))?;
        self.entries.push(entry);
        Ok(self.entries.len() - 1)
    }

    /// What is still to be undone, newest first.
    pub fn outstanding(&self) -> Vec<(usize, Entry)> {
        let open = |(index, entry): &(usize, Entry)| {
            !matches!(entry, Entry::Done { .. }) && !self.entries.contains(&Entry::Done { entry: *index })
        };
        self.entries.iter().cloned().enumerate().rev().filter(open).collect()
    }

    /// Notes that an entry is undone. Undoing twice does no harm, so a full disk does not stop a restore.
    pub fn mark_done(&mut self, entry: usize) {
        if self.add(Entry::Done { entry }).is_err() {
            self.entries.push(Entry::Done { entry });
        }
    }

    pub fn remove(self) -> io::Result<()> {
        fs::remove_file(&self.path).map_err(|error| explain(&self.path, error))
    }
}

impl Drop for Journal {
    /// Closing the file would leave it locked while a child that another thread is starting has a copy of it.
    fn drop(&mut self) {
        drop(self.file.unlock());
    }
}

fn read_entries(mut file: &File) -> io::Result<Vec<Entry>> {
    let mut text = Vec::new();
    io::Seek::rewind(&mut file)?;
    file.read_to_end(&mut text)?;
    // A last line without its newline was being written, so its change was never made.
    text.truncate(memchr::memrchr(b'\n', &text).map_or(0, |at| at + 1));
    // Windows cannot shorten a file that is open for appending; a torn line then fails the next read instead.
    drop(file.set_len(text.len() as u64));
    Ok(text.split_inclusive(|byte| *byte == b'\n').skip(1).map(serde_json::from_slice).collect::<Result<_, _>>()?)
}

fn write_line(file: &mut File, value: &impl Serialize) -> io::Result<()> {
    file.write_all(&[serde_json::to_vec(value)?, b"\n".to_vec()].concat())?;
    file.sync_data()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_1_journal_opens_whole_and_a_torn_last_line_is_ignored() {
        let folder = tempfile::tempdir().unwrap();
        let text = r#"{"version":1,"target":"adb:X","boot_id":"b","run":"r","workspace":"/w","capture":null}
{"undo":"root","daemon":true}
{"undo":"write","path":"/a","hex":"310a"}
{"undo":"remove-folder","path":"/b"}
{"undo":"run","argv":["x"]}
{"undo":"done","entry":2}
{"undo":"wri"#;
        fs::write(folder.path().join("1-r.jsonl"), text).unwrap();
        let journal = Journal::orphans(folder.path(), |_| true).unwrap().remove(0);
        let write = Entry::Write { path: "/a".into(), hex: "310a".into(), unprivileged: false };
        assert_eq!(
            journal.outstanding(),
            [
                (3, Entry::Run { argv: vec!["x".into()], unprivileged: false }),
                (1, write),
                (0, Entry::Root { daemon: true })
            ]
        );
    }

    #[test]
    fn each_of_several_threads_gets_its_own_orphan_while_the_others_look() {
        let folder = tempfile::tempdir().unwrap();
        let names: Vec<String> = (0..8).map(|number| format!("adb:{number}")).collect();
        for name in &names {
            let run = name.replace(':', "");
            drop(Journal::create(folder.path(), name.clone(), "b".into(), run, "/w".into(), None).unwrap());
        }
        std::thread::scope(|scope| {
            for name in &names {
                scope.spawn(|| {
                    for _ in 0..20 {
                        pending(folder.path()).unwrap();
                        assert_eq!(Journal::orphans(folder.path(), |header| header.target == *name).unwrap().len(), 1);
                    }
                });
            }
        });
    }

    #[test]
    fn a_copy_of_its_file_does_not_keep_a_journal_locked() {
        let folder = tempfile::tempdir().unwrap();
        let journal =
            Journal::create(folder.path(), "local".into(), "b".into(), "r".into(), "/w".into(), None).unwrap();
        let _inherited = journal.file.try_clone().unwrap();
        drop(journal);
        assert_eq!(pending(folder.path()).unwrap().len(), 1);
    }

    #[test]
    fn a_journal_is_an_orphan_only_once_its_run_is_gone() {
        let folder = tempfile::tempdir().unwrap();
        let journal =
            Journal::create(folder.path(), "local".into(), "b".into(), "r".into(), "/w".into(), None).unwrap();
        assert_eq!(pending(folder.path()).unwrap(), []);
        drop(journal);
        assert_eq!(pending(folder.path()).unwrap()[0].target, "local");
    }
}

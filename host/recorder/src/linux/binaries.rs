//! The files that recorded processes map.
//!
//! Each is opened while its process lives, and identified by its build id. The host later pulls most by their paths.
//! The rest are sent with the recording: those in a container, in memory, or deleted or replaced meanwhile.

use super::{
    build_id::{self, BuildId},
    elf, procfs,
    records::{Identity, Mapping},
};
use alloc::{
    collections::{BTreeMap, BTreeSet},
    format,
    string::String,
    vec::Vec,
};
use core::cell::OnceCell;
use rustix::{
    fd::{AsFd, BorrowedFd, OwnedFd},
    fs::{AtFlags, CWD, FileType, Mode, OFlags, Stat},
};

const DELETED: &[u8] = b" (deleted)";
const MAX_FILES: usize = 16_000;
const MAX_ROOTS: usize = 64;

/// What tells that a file is another, or was written to.
#[derive(Debug, Clone, Copy, PartialEq)]
struct Version {
    device: u64,
    inode: u64,
    size: u64,
    modified: (i64, u64),
}

impl Version {
    #[allow(clippy::unnecessary_cast, reason = "the fields' types differ between architectures")]
    fn of(stat: Stat) -> Self {
        let modified = (stat.st_mtime as i64, stat.st_mtime_nsec as u64);
        Self { device: stat.st_dev as u64, inode: stat.st_ino as u64, size: stat.st_size as u64, modified }
    }

    fn of_file(file: &OwnedFd) -> Option<Self> {
        rustix::fs::fstat(file).ok().map(Self::of)
    }

    fn at_path(path: &[u8]) -> Option<Self> {
        rustix::fs::stat(path).ok().map(Self::of)
    }
}

struct Binary {
    file: OwnedFd,
    version: Version,
    build_id: Option<BuildId>,
    /// Its path in the recording.
    path: Vec<u8>,
    /// The processes that mapped it.
    users: Vec<i32>,
}

#[derive(Default)]
pub struct Binaries {
    held: Vec<Binary>,
    /// By the path and identity that the kernel reported.
    known: BTreeMap<(Vec<u8>, Identity), usize>,
    /// The paths that a file without a build id has been given.
    taken_paths: BTreeSet<Vec<u8>>,
    /// The root folders of recorded processes, for those of their children that end before they can be looked at.
    roots: Vec<(Version, OwnedFd)>,
    own_vdso: OnceCell<Option<BuildId>>,
}

fn is_jitdump(path: &[u8]) -> bool {
    let name = path.rsplit(|byte| *byte == b'/').next().unwrap_or_default();
    name.starts_with(b"jit-") && name.ends_with(b".dump")
}

/// Opens a path if it is the regular file that was mapped. Opening a device could have effects.
fn open_if_mapped(folder: BorrowedFd, path: &[u8], identity: Identity) -> Option<OwnedFd> {
    let stat = rustix::fs::statat(folder, path, AtFlags::empty()).ok()?;
    if !FileType::from_raw_mode(stat.st_mode).is_file() {
        return None;
    }
    let file = rustix::fs::openat(folder, path, OFlags::RDONLY | OFlags::NONBLOCK, Mode::empty()).ok()?;
    let is_same = match identity {
        Identity::Unknown => true,
        // Overlay file systems and btrfs report other devices in a mapping than in `stat`.
        Identity::Inode { number, .. } => Version::of_file(&file)?.inode == number,
        Identity::BuildId(id) => build_id::of_file(&file) == Some(id),
    };
    is_same.then_some(file)
}

impl Binaries {
    fn note_root(&mut self, pid: i32) {
        let root = format!("/proc/{pid}/root/");
        let Some(version) = Version::at_path(root.as_bytes()) else { return };
        let is_same = |other: &Version| (other.device, other.inode) == (version.device, version.inode);
        if !self.roots.iter().any(|(other, _)| is_same(other))
            && let Ok(folder) = procfs::open(&root)
        {
            if self.roots.len() == MAX_ROOTS {
                self.roots.remove(0);
            }
            self.roots.push((version, folder));
        }
    }

    fn open(&mut self, mapping: &Mapping, path: &[u8]) -> Option<OwnedFd> {
        let Mapping { pid, start, length, identity, .. } = *mapping;
        self.note_root(pid);
        let in_process = |rest: String| format!("/proc/{pid}/{rest}").into_bytes();
        let mut places = Vec::from([[&in_process("root".into())[..], path].concat(), path.into()]);
        if identity == Identity::Unknown {
            return places.iter().find_map(|place| open_if_mapped(CWD, place, identity));
        }
        places.extend([in_process(format!("map_files/{start:x}-{:x}", start + length)), in_process("exe".into())]);
        // Only root may open map_files. A process often keeps its memfd open, though.
        if path.starts_with(b"/memfd:") {
            places.extend(procfs::list(&format!("/proc/{pid}/fd")).iter().map(|fd| in_process(format!("fd/{fd}"))));
        }
        let in_roots = || self.roots.iter().find_map(|(_, root)| open_if_mapped(root.as_fd(), &path[1..], identity));
        places.iter().find_map(|place| open_if_mapped(CWD, place, identity)).or_else(in_roots)
    }

    /// Opens the mapped file, and gives its position in `held`.
    fn hold(&mut self, mapping: &Mapping) -> Option<usize> {
        let path = mapping.path.strip_suffix(DELETED).unwrap_or(&mapping.path);
        let file = self.open(mapping, path)?;
        let version = Version::of_file(&file)?;
        if self.held.len() >= MAX_FILES || !(elf::is_elf(&file) || is_jitdump(path)) {
            return None;
        }
        // The kernel and /proc/PID/maps describe one file in two ways.
        if let Some(index) = self.held.iter().position(|held| held.version == version && held.path == path) {
            return Some(index);
        }
        let build_id = build_id::of_file(&file);
        // Without a build id, only their paths can tell two files apart.
        let is_ambiguous = build_id.is_none() && !self.taken_paths.insert(path.into());
        let path = if is_ambiguous || path.starts_with(b"/memfd:") {
            [format!("/proc/{}/file-{}", mapping.pid, self.held.len()).as_bytes(), path].concat()
        } else {
            path.into()
        };
        self.held.push(Binary { file, version, build_id, path, users: Vec::new() });
        Some(self.held.len() - 1)
    }

    /// Holds the mapping's file, and gives the mapping that file's build id and its path in the recording.
    pub fn identify(&mut self, mapping: &mut Mapping) -> Option<&OwnedFd> {
        let is_as_wide = (mapping.start > u32::MAX.into()) == cfg!(target_pointer_width = "64");
        if mapping.path == build_id::VDSO
            && is_as_wide
            && let Some(id) = self.own_vdso.get_or_init(build_id::of_own_vdso)
        {
            mapping.identity = Identity::BuildId(*id);
        }
        if mapping.is_anonymous() || !mapping.path.starts_with(b"/") {
            return None;
        }
        let key = (mapping.path.clone(), mapping.identity);
        let is_current = |index: &usize| {
            let held = &self.held[*index];
            is_jitdump(&held.path) || Version::of_file(&held.file) == Some(held.version)
        };
        let known = self.known.get(&key).copied().filter(is_current);
        let Some(index) = known.or_else(|| self.hold(mapping)) else {
            // The file that lies at this path now must not lend its names to the one that was mapped.
            if let Identity::Inode { number, .. } = mapping.identity
                && Version::at_path(&mapping.path).is_some_and(|now| now.inode != number)
            {
                mapping.path.extend(DELETED);
            }
            return None;
        };
        // With no identity, the same path may be another file the next time.
        if mapping.identity != Identity::Unknown {
            self.known.insert(key, index);
        }
        let held = &mut self.held[index];
        if held.users.last() != Some(&mapping.pid) {
            held.users.push(mapping.pid);
        }
        mapping.path.clone_from(&held.path);
        // Its inode would make a reader doubt the file that is sent in its place.
        mapping.identity = held.build_id.map_or(Identity::Unknown, Identity::BuildId);
        Some(&held.file)
    }

    fn used_by(&self, processes: &BTreeSet<i32>) -> impl Iterator<Item = &Binary> {
        self.held.iter().filter(|held| held.users.iter().any(|pid| processes.contains(pid)))
    }

    /// The paths of the files that have no build id, and are still as they were when they ran.
    pub fn unchanged_without_id(&self, processes: &BTreeSet<i32>) -> impl Iterator<Item = &[u8]> {
        let is_wanted = |held: &&Binary| held.build_id.is_none() && Version::of_file(&held.file) == Some(held.version);
        self.used_by(processes).filter(is_wanted).map(|held| &held.path[..])
    }

    /// The files that the host needs and cannot pull, each with its path in the recording.
    pub fn to_send(&self, processes: &BTreeSet<i32>, mut warn: impl FnMut(String)) -> Vec<(Vec<u8>, &OwnedFd)> {
        let mut files = Vec::new();
        for held in self.used_by(processes) {
            let now = Version::of_file(&held.file);
            if is_jitdump(&held.path) {
                files.push((held.path.clone(), &held.file));
            } else if now != Some(held.version)
                && (held.build_id.is_none() || build_id::of_file(&held.file) != held.build_id)
            {
                let path = String::from_utf8_lossy(&held.path);
                let effect = if held.build_id.is_some() { "is not named" } else { "may get wrong names" };
                warn(format!("{path} was overwritten during the recording, so what ran before {effect}"));
            } else if Version::at_path(&held.path) != now {
                files.push((held.path.clone(), &held.file));
            }
        }
        files
    }
}

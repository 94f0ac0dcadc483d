//! The `perf-PID.map` files in which JIT compilers name their code.
//!
//! A process in a container writes its file under its own pid and in its own /tmp, and both go away with it. A file
//! that was written only for this recording is removed as soon as it is open. A runtime that then closes its map and
//! opens it again makes a new file, so the name is watched until the process ends.

use super::{procfs, requests};
use alloc::{collections::BTreeMap, format, string::String, vec::Vec};
use rustix::{
    fd::OwnedFd,
    fs::{AtFlags, unlinkat},
};

/// How many folders and files are held open at most.
const MAX_PROCESSES: usize = 4096;
/// How many removed files of one process are held open. Its next file stays in place until it ends.
const MAX_REMOVED: usize = 4;
/// Each runtime that can be made to write a map, and what only its maps have near their start.
const SIGNS: [(&str, &str); 2] = [("python", " py::"), ("node", " Builtin:")];

struct Map {
    /// None once the file is known to stay, or is gone.
    folder: Option<OwnedFd>,
    name: String,
    /// Its earlier files, oldest first.
    removed: Vec<OwnedFd>,
    file: Option<OwnedFd>,
    may_be_temporary: bool,
}

pub struct PerfMaps {
    maps: BTreeMap<i32, Map>,
    ended: Vec<(i32, OwnedFd)>,
    /// Those of the runtimes whose maps are temporary.
    signs: Vec<&'static str>,
}

impl Map {
    fn look(&mut self, signs: &[&str]) {
        let Some(folder) = &self.folder else { return };
        self.file = self.file.take().or_else(|| procfs::open_regular(folder, &self.name));
        let Some(file) = &self.file else { return };
        if self.may_be_temporary {
            let mut start = [0; 256];
            let size = rustix::io::pread(file, &mut start, 0).unwrap_or(0);
            if !start[..size].contains(&b'\n') {
                return;
            }
            if signs.iter().any(|sign| String::from_utf8_lossy(&start).contains(sign)) {
                if self.removed.len() < MAX_REMOVED && unlinkat(folder, &self.name, AtFlags::empty()).is_ok() {
                    self.removed.extend(self.file.take());
                }
                return;
            }
        }
        self.folder = None;
    }

    /// Removes what is left: a file past the limit, or the empty one of a runtime that ran nothing more.
    fn remove_last(&mut self) {
        if let Some((folder, file)) = self.folder.take().zip(self.file.as_ref())
            && self.may_be_temporary
            && (!self.removed.is_empty() || rustix::fs::fstat(file).is_ok_and(|stat| stat.st_size == 0))
        {
            _ = unlinkat(folder, &self.name, AtFlags::empty());
        }
    }
}

impl PerfMaps {
    pub fn new(temporary: &[&str]) -> Self {
        let signs = SIGNS.iter().filter(|(runtime, _)| temporary.contains(runtime)).map(|(_, sign)| *sign);
        Self { maps: BTreeMap::new(), ended: Vec::new(), signs: signs.collect() }
    }

    /// Called when a process may be about to write a map.
    pub fn expect(&mut self, pid: i32) {
        if self.maps.contains_key(&pid) || self.maps.len() >= MAX_PROCESSES {
            return;
        }
        // One that has ended already most likely had our own /tmp.
        let folder = procfs::open(&format!("/proc/{pid}/root/tmp/")).or_else(|_| procfs::open("/tmp/")).ok();
        let name = format!("perf-{}.map", procfs::own_pid(pid));
        let may_be_temporary = !self.signs.is_empty() && !requests::asks_for_perf_map(pid);
        self.maps.insert(pid, Map { folder, name, removed: Vec::new(), file: None, may_be_temporary });
    }

    /// Opens the files that have appeared.
    pub fn look(&mut self) {
        for map in self.maps.values_mut() {
            map.look(&self.signs);
        }
    }

    /// Called when a process ends or runs another program. Its file will not appear any more.
    pub fn end(&mut self, pid: i32) {
        let Some(mut map) = self.maps.remove(&pid) else { return };
        map.look(&self.signs);
        map.remove_last();
        if self.ended.len() < MAX_PROCESSES {
            self.ended.extend(map.removed.into_iter().chain(map.file).map(|file| (pid, file)));
        }
    }

    /// Called when a process that was never sampled has ended.
    pub fn discard(&mut self, pid: i32) {
        self.ended.retain(|(owner, _)| *owner != pid);
    }

    /// The files of the programs that had this pid in the recording, oldest first.
    pub fn found(&self, pid: i32) -> impl Iterator<Item = &OwnedFd> {
        let ended = self.ended.iter().filter(move |(owner, _)| *owner == pid).map(|(_, file)| file);
        ended.chain(self.maps.get(&pid).into_iter().flat_map(|map| map.removed.iter().chain(&map.file)))
    }
}

impl Drop for PerfMaps {
    fn drop(&mut self) {
        self.look();
        for map in self.maps.values_mut() {
            map.remove_last();
        }
    }
}

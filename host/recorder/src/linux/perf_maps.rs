//! The `perf-PID.map` files in which JIT compilers name their code.
//!
//! A process in a container writes its file under its own pid and in its own /tmp, and both go away with it.

use super::procfs;
use alloc::{collections::BTreeMap, format, string::String};
use rustix::{
    fd::OwnedFd,
    fs::{FileType, Mode, OFlags},
};

/// How many folders and files are held open at most.
const MAX_PROCESSES: usize = 512;

enum Map {
    /// It may yet be written.
    Awaited {
        folder: OwnedFd,
        name: String,
    },
    Open(OwnedFd),
}

#[derive(Default)]
pub struct PerfMaps(BTreeMap<i32, Map>);

impl Map {
    fn try_open(&mut self) {
        let Self::Awaited { folder, name } = self else { return };
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK;
        if let Ok(file) = rustix::fs::openat(&*folder, name.as_str(), flags, Mode::empty())
            && rustix::fs::fstat(&file).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_file())
        {
            *self = Self::Open(file);
        }
    }
}

impl PerfMaps {
    /// Called when a process maps anonymous memory for code.
    pub fn expect(&mut self, pid: i32) {
        if self.0.contains_key(&pid) || self.0.len() >= MAX_PROCESSES {
            return;
        }
        let Ok(folder) = procfs::open(&format!("/proc/{pid}/root/tmp/")) else { return };
        let pids = procfs::field(&format!("/proc/{pid}/status"), "NSpid").unwrap_or_else(|| format!("{pid}"));
        let own_pid = pids.split_whitespace().last().unwrap_or_default();
        let mut map = Map::Awaited { folder, name: format!("perf-{own_pid}.map") };
        map.try_open();
        self.0.insert(pid, map);
    }

    /// Opens the files that have appeared.
    pub fn look(&mut self) {
        self.0.values_mut().for_each(Map::try_open);
    }

    /// Called when a process ends. Its file will not appear any more.
    pub fn end(&mut self, pid: i32) {
        if let Some(mut map) = self.0.remove(&pid) {
            map.try_open();
            if matches!(map, Map::Open(_)) {
                self.0.insert(pid, map);
            }
        }
    }

    /// Each process's file, by the pid that the recording has for it.
    pub fn found(&self) -> impl Iterator<Item = (i32, &OwnedFd)> {
        self.0.iter().filter_map(|(pid, map)| match map {
            Map::Open(file) => Some((*pid, file)),
            Map::Awaited { .. } => None,
        })
    }
}

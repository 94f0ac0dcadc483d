//! With its perf map, V8 writes a log for each isolate into the current folder. Where the map is only for this
//! recording, the log is removed as soon as it appears, which is before the program's own code runs.

use super::{
    procfs, requests,
    sys::{self, MILLISECOND},
};
use alloc::{collections::BTreeMap, format, string::String};
use rustix::{fd::OwnedFd, fs::AtFlags};

/// For how long after a new thread a log may appear.
const WATCH_DURATION: u64 = 300 * MILLISECOND;
const MIN_PAUSE: u64 = 2 * MILLISECOND;
/// A Node that ended before its options were read is judged by its log. The perf map alone gives a few KB, and `--prof`
/// gives hundreds.
const BARE_LOG_SIZE: i64 = 32 << 10;

struct Node {
    /// Its current folder, as last seen.
    folder: Option<OwnedFd>,
    /// How the names of its logs end.
    suffix: String,
    largest_to_remove: i64,
    watch_until: u64,
}

#[derive(Default)]
pub struct NodeLogs {
    nodes: BTreeMap<i32, Node>,
    next_look: u64,
}

fn current_folder(pid: i32) -> Option<OwnedFd> {
    procfs::open(&format!("/proc/{pid}/cwd/")).ok()
}

impl Node {
    fn remove_logs(&self) {
        let Some(folder) = &self.folder else { return };
        for name in procfs::list_open(folder) {
            if !name.starts_with("isolate-0x") || !name.ends_with(&self.suffix) {
                continue;
            }
            let stat = rustix::fs::statat(folder, &name, AtFlags::empty());
            if stat.is_ok_and(|stat| stat.st_size <= self.largest_to_remove) {
                _ = rustix::fs::unlinkat(folder, name, AtFlags::empty());
            }
        }
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.remove_logs();
    }
}

impl NodeLogs {
    /// Called once for each Node, when its options are in place.
    pub fn add(&mut self, pid: i32) {
        let largest_to_remove = match requests::asks_for_v8_log(pid) {
            Some(true) => return,
            Some(false) => i64::MAX,
            None => BARE_LOG_SIZE,
        };
        let folder = current_folder(pid).or_else(|| procfs::open(".").ok());
        let suffix = format!("-{}-v8.log", procfs::own_pid(pid));
        self.nodes.insert(pid, Node { folder, suffix, largest_to_remove, watch_until: sys::now() + WATCH_DURATION });
    }

    /// A worker has an isolate of its own.
    pub fn note_thread(&mut self, pid: i32) {
        if let Some(node) = self.nodes.get_mut(&pid) {
            node.watch_until = sys::now() + WATCH_DURATION;
        }
    }

    pub fn end(&mut self, pid: i32) {
        self.nodes.remove(&pid);
    }

    /// Gives the time at which it wants to be called again.
    pub fn look(&mut self, now: u64) -> Option<u64> {
        let mut watched = self.nodes.iter_mut().filter(|(_, node)| now < node.watch_until).peekable();
        watched.peek()?;
        if now >= self.next_look {
            for (pid, node) in watched {
                node.remove_logs();
                node.folder = current_folder(*pid).or(node.folder.take());
            }
            // A folder may have very many files.
            self.next_look = now + MIN_PAUSE.max(20 * (sys::now() - now));
        }
        Some(self.next_look)
    }
}

//! The processes of a run whose parents did not wait for them. They become the runner's, and what they used is the run's.

use super::process;
use crate::linux::procfs;
use rustix::{io::Errno, process::WaitIdOptions};

/// What those of one run that have ended used.
#[derive(Default)]
pub struct Orphans {
    /// The run's first process.
    first: i32,
    /// In the order of [`process::Usage::KEYS`].
    pub counts: [u64; 6],
    /// In the order of [`procfs::IO_KEYS`].
    pub io: [u64; 4],
    pub max_rss_bytes: u64,
}

/// Reaps those that have ended between runs. `held` is a process that someone else waits for.
pub fn discard(held: Option<i32>) {
    while let Ok(Some(pid)) = process::ended_child(WaitIdOptions::NOHANG)
        && Some(pid) != held
    {
        _ = process::reap(pid);
    }
}

/// That of this process, with the children that it has reaped. A zombie's own file is root's.
fn own_io() -> Option<[u64; 4]> {
    Some(procfs::io_counts(&procfs::open("/proc/self/io").ok()?)?.map(|(_, count)| count))
}

impl Orphans {
    pub fn of_run(first: i32) -> Self {
        Self { first, ..Self::default() }
    }

    /// Whether the first process has ended. With no `NOHANG` among the options, it waits for that.
    pub fn has_run_ended(&mut self, options: WaitIdOptions) -> bool {
        loop {
            match process::ended_child(options) {
                Ok(Some(pid)) if pid != self.first => self.reap(pid),
                Err(Errno::INTR) => {}
                Ok(None) => return false,
                Ok(Some(_)) | Err(_) => return true,
            }
        }
    }

    /// One that is older than the first process was left behind by an earlier run.
    fn is_of_run(&self, pid: i32) -> bool {
        let birth = |pid| Some((procfs::start_time(pid)?, pid));
        birth(pid) > birth(self.first)
    }

    fn reap(&mut self, pid: i32) {
        let is_of_run = self.is_of_run(pid);
        // Reading the file adds to what it says, by as much as two readings differ.
        let io_at_first = own_io();
        let io_before = own_io();
        let Ok((_, usage)) = process::reap(pid) else { return };
        if !is_of_run {
            return;
        }
        self.max_rss_bytes = self.max_rss_bytes.max(usage.max_rss_bytes());
        for (sum, count) in self.counts.iter_mut().zip(usage.counts()) {
            *sum += count;
        }
        if let (Some(at_first), Some(before), Some(after)) = (io_at_first, io_before, own_io()) {
            for (index, sum) in self.io.iter_mut().enumerate() {
                let of_reading = before[index] - at_first[index];
                *sum += after[index].saturating_sub(before[index] + of_reading);
            }
        }
    }
}

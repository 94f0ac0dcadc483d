//! The recorded processes: who made whom, which were sampled, and their command lines.

use super::{output::Output, procfs, records::Fields};
use crate::stream;
use alloc::{
    collections::{BTreeMap, BTreeSet},
    format,
    vec::Vec,
};

/// A record's size has 16 bits.
const MAX_COMMAND_LINE: usize = 60 << 10;

#[derive(Default)]
pub struct Processes {
    parents: BTreeMap<i32, i32>,
    sampled: BTreeSet<i32>,
    /// Those that were born during the recording, and have not been seen to end.
    living: BTreeSet<i32>,
    /// Those whose command line is still to be read, each with the time since which it holds.
    unread: BTreeMap<i32, u64>,
}

impl Processes {
    pub fn note_fork(&mut self, pid: i32, parent: i32) {
        self.parents.insert(pid, parent);
        self.living.insert(pid);
    }

    /// Also called for a process that was there before, with the time 0.
    pub fn note_exec(&mut self, pid: i32, time: u64) {
        self.unread.insert(pid, time);
    }

    pub fn note_exit(&mut self, pid: i32) {
        self.living.remove(&pid);
        self.unread.remove(&pid);
    }

    pub fn note_sample(&mut self, pid: i32) {
        self.sampled.insert(pid);
    }

    pub fn was_sampled(&self, pid: i32) -> bool {
        self.sampled.contains(&pid)
    }

    /// The kernel reports an `exec` before it has put the new arguments in place, so this tries until they are there.
    pub fn write_command_lines(&mut self, output: &mut Output) {
        self.unread.retain(|pid, time| {
            let Some(mut arguments) = procfs::read_start(&format!("/proc/{pid}/cmdline"), MAX_COMMAND_LINE) else {
                return false;
            };
            if arguments.is_empty() {
                // The kernel's own threads never have any.
                return *time != 0;
            }
            arguments.truncate(MAX_COMMAND_LINE);
            output.push_unpadded(
                stream::COMMAND_LINE,
                &Fields::default().u64(*pid as u64).u64(*time).bytes(&arguments).buffer,
            );
            false
        });
    }

    /// The processes that were sampled, with those that they may have inherited mappings from.
    pub fn relevant(&self) -> BTreeSet<i32> {
        let mut relevant = BTreeSet::new();
        for sampled in &self.sampled {
            let mut next = Some(*sampled);
            while let Some(pid) = next
                && relevant.insert(pid)
            {
                next = self.parents.get(&pid).copied();
            }
        }
        relevant
    }

    /// The processes that were born during the recording, and still run.
    pub fn survivors(&self) -> Vec<i32> {
        self.living.iter().copied().filter(|pid| procfs::is_alive(*pid)).collect()
    }
}

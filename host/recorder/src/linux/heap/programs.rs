//! The programs that the command ran, to tell which of them never loaded the library.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    vec::Vec,
};

#[derive(Default)]
pub struct Programs {
    /// The name of what each of these processes is to run.
    expected: BTreeMap<i32, Vec<u8>>,
    /// The processes that loaded it before their parents had told of them.
    early: BTreeSet<i32>,
}

impl Programs {
    pub fn expect_exec(&mut self, pid: i32, name: Vec<u8>) {
        self.expected.insert(pid, name);
    }

    pub fn expect_spawned(&mut self, pid: i32, name: Vec<u8>) {
        if !self.early.remove(&pid) {
            self.expect_exec(pid, name);
        }
    }

    pub fn exec_failed(&mut self, pid: i32) {
        self.expected.remove(&pid);
    }

    pub fn loaded(&mut self, pid: i32) {
        if self.expected.remove(&pid).is_none() {
            self.early.insert(pid);
        }
    }

    pub fn is_expected(&self, pid: i32) -> bool {
        self.expected.contains_key(&pid)
    }

    pub fn unseen(&self) -> impl Iterator<Item = &[u8]> {
        self.expected.values().map(Vec::as_slice)
    }
}

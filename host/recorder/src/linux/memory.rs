//! Reading the memory of a process that is recorded.

use super::{lending, sys};
use rustix::{fd::OwnedFd, io::Errno};

/// How one program's memory can be read. It does not outlast an `exec`.
#[derive(Default)]
pub enum Memory {
    #[default]
    Direct,
    Borrowed(OwnedFd),
    Denied,
}

impl Memory {
    /// Copies up to the first unmapped page, and says how much that was. `tid` is any thread of the process.
    pub fn read(&mut self, tid: i32, address: u64, buffer: &mut [u8]) -> Option<usize> {
        match self {
            Self::Direct => match sys::read_memory(tid, address, buffer) {
                Err(Errno::PERM | Errno::NOSYS) => {
                    *self = lending::borrow(tid).map_or(Self::Denied, Self::Borrowed);
                    self.read(tid, address, buffer)
                }
                read => read.ok(),
            },
            Self::Borrowed(file) => rustix::io::pread(file, buffer, address).ok().filter(|count| *count > 0),
            Self::Denied => None,
        }
    }
}

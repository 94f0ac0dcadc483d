//! The system calls that make, replace and reap a process.
#![expect(unsafe_code)]

use crate::linux::sys::{self, SECOND, checked};
use alloc::{ffi::CString, vec::Vec};
use core::ffi::{CStr, c_char, c_long};
use rustix::{
    fd::{AsRawFd, BorrowedFd},
    io::{Errno, Result},
    process::{Signal, WaitIdOptions},
};
use syscalls::{Sysno, syscall};

/// `struct rusage`: two times of two numbers each, and then fourteen counts.
#[derive(Default, Clone, Copy)]
pub struct Usage([c_long; 18]);

impl Usage {
    pub fn of_this_process() -> Self {
        const RUSAGE_SELF: usize = 0;
        let mut usage = Self::default();
        // SAFETY: the kernel writes one `struct rusage`.
        _ = unsafe { syscall!(Sysno::getrusage, RUSAGE_SELF, usage.0.as_mut_ptr()) };
        usage
    }

    fn at(&self, index: usize) -> u64 {
        self.0[index] as u64
    }

    pub fn max_rss_bytes(&self) -> u64 {
        self.at(4) * 1024
    }

    /// What only grows, in the order of [`Usage::KEYS`].
    pub fn counts(&self) -> [u64; 6] {
        let time = |index| self.at(index) * SECOND + self.at(index + 1) * 1000;
        [time(0), time(2), self.at(8), self.at(9), self.at(16), self.at(17)]
    }

    pub const KEYS: [&str; 6] = ["user", "system", "minor-faults", "major-faults", "sleeps", "preemptions"];
}

pub fn set_name(name: &str) {
    const PR_SET_NAME: usize = 15;
    let name = CString::new(name).unwrap_or_default();
    // SAFETY: the kernel reads up to the NUL.
    _ = unsafe { syscall!(Sysno::prctl, PR_SET_NAME, name.as_ptr(), 0, 0, 0) };
}

/// Gives the child's pid in the parent, and none in the child.
pub fn fork() -> Result<Option<i32>> {
    // SAFETY: the agent has one thread, so the copy finds no lock held.
    let pid = checked(unsafe { syscall!(Sysno::clone, Signal::CHILD.as_raw(), 0, 0, 0, 0) })?;
    Ok((pid != 0).then_some(pid as i32))
}

/// Rust's runtime ignores SIGPIPE, and a command would inherit that.
pub fn reset_signals() {
    let default_action = [0u64; 4];
    // SAFETY: the kernel reads a `struct sigaction`, which is no larger, and in which zeros are the default.
    _ = unsafe { syscall!(Sysno::rt_sigaction, Signal::PIPE.as_raw(), default_action.as_ptr(), 0, 8) };
    _ = sys::set_blocked(0);
}

pub fn is_ignored(signal: Signal) -> bool {
    const SIG_IGN: usize = 1;
    let mut action = [0usize; 8];
    // SAFETY: the kernel writes one `struct sigaction`, which is no larger, and which starts with its handler.
    _ = unsafe { syscall!(Sysno::rt_sigaction, signal.as_raw(), 0, action.as_mut_ptr(), 8) };
    action[0] == SIG_IGN
}

pub fn set_stdin(fd: BorrowedFd) -> Result<()> {
    // SAFETY: descriptor 0 stays open, and only what it stands for changes.
    checked(unsafe { syscall!(Sysno::dup3, fd.as_raw_fd(), 0, 0) }).map(drop)
}

/// Strings as `execve` takes them.
pub struct List<'a>(Vec<*const c_char>, core::marker::PhantomData<&'a CStr>);

impl<'a> List<'a> {
    pub fn new(words: impl IntoIterator<Item = &'a CStr>) -> Self {
        let addresses = words.into_iter().map(CStr::as_ptr);
        Self(addresses.chain([core::ptr::null()]).collect(), core::marker::PhantomData)
    }
}

/// Returns only if it fails.
pub fn exec(path: &CStr, arguments: &List, environment: &List) -> Errno {
    // SAFETY: both lists end with a null pointer, and their strings outlive them.
    let result = unsafe { syscall!(Sysno::execve, path.as_ptr(), arguments.0.as_ptr(), environment.0.as_ptr()) };
    checked(result).err().unwrap_or(Errno::INVAL)
}

/// `siginfo_t`, as it is of a child.
#[derive(Default)]
#[repr(C)]
struct ChildSignal {
    _kind: [i32; 3],
    _alignment: [usize; 0],
    pid: i32,
    _rest: [i32; 28],
}

/// Any child that has ended. It stays a zombie, so that /proc still has its accounts.
pub fn ended_child(options: WaitIdOptions) -> Result<Option<i32>> {
    const P_ALL: usize = 0;
    let options = options | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
    let mut signal = ChildSignal::default();
    // SAFETY: the kernel writes one `siginfo_t`, which is no larger.
    checked(unsafe { syscall!(Sysno::waitid, P_ALL, 0, &raw mut signal, options.bits(), 0) })?;
    Ok((signal.pid != 0).then_some(signal.pid))
}

/// Waits for a child that has ended. Gives its exit status, or 128 plus the signal that ended it.
pub fn reap(pid: i32) -> Result<(i32, Usage)> {
    let mut status = 0i32;
    let mut usage = Usage::default();
    // SAFETY: the kernel writes an integer and a `struct rusage`.
    checked(unsafe { syscall!(Sysno::wait4, pid, &raw mut status, 0, usage.0.as_mut_ptr()) })?;
    let signal = status & 0x7f;
    Ok((if signal == 0 { status >> 8 & 0xff } else { 128 + signal }, usage))
}

//! The system calls: perf_event_open(2), its ioctls and its ring buffer.
#![expect(unsafe_code)]

use crate::events::ATTR_SIZE;
use std::{
    io,
    os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd},
    sync::atomic::{AtomicU64, Ordering},
};

const FD_CLOEXEC: libc::c_ulong = 8;
const IOCTL_TYPE: u32 = b'$' as u32;
/// Where `data_head` stands in the ring's first page. `data_tail` follows it.
const DATA_HEAD: usize = 1024;

fn checked(result: i64) -> io::Result<i64> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// One event, on one CPU.
pub struct Counter(OwnedFd);

impl Counter {
    pub fn open(attr: &[u8; ATTR_SIZE], pid: i32, cpu: i32) -> io::Result<Self> {
        let mut attr = *attr;
        // SAFETY: the kernel reads as many bytes as the size field says, which is the array's, and may write that field.
        let fd =
            checked(
                unsafe { libc::syscall(libc::SYS_perf_event_open, attr.as_mut_ptr(), pid, cpu, -1, FD_CLOEXEC) } as i64
            )?;
        // SAFETY: the descriptor is new, so nothing else owns it.
        Ok(Self(unsafe { OwnedFd::from_raw_fd(fd as RawFd) }))
    }

    fn control(&self, number: u32, argument: libc::c_long) -> io::Result<()> {
        // SAFETY: requests without a size take an integer and touch no memory of ours.
        checked(unsafe { libc::ioctl(self.0.as_raw_fd(), libc::_IO(IOCTL_TYPE, number), argument) }.into()).map(drop)
    }

    pub fn switch(&self, on: bool) -> io::Result<()> {
        self.control(if on { 0 } else { 1 }, 0)
    }

    pub fn write_into(&self, other: &Self) -> io::Result<()> {
        self.control(5, other.0.as_raw_fd().into())
    }

    pub fn id(&self) -> io::Result<u64> {
        let mut id = 0u64;
        // SAFETY: PERF_EVENT_IOC_ID writes one u64.
        checked(unsafe { libc::ioctl(self.0.as_raw_fd(), libc::_IOR::<*mut u64>(IOCTL_TYPE, 7), &raw mut id) }.into())
            .map(|_| id)
    }
}

/// A counter's buffer: a page of positions, then the data.
pub struct Ring {
    fd: RawFd,
    base: *mut u8,
    page: usize,
    size: usize,
}

impl Ring {
    pub fn map(counter: &Counter, pages: usize) -> io::Result<Self> {
        // SAFETY: sysconf has no preconditions.
        let (page, fd) = (unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize, counter.0.as_raw_fd());
        // SAFETY: the kernel chooses the address, so no memory of ours is replaced.
        let base = unsafe {
            libc::mmap(
                std::ptr::null_mut(),
                (pages + 1) * page,
                libc::PROT_READ | libc::PROT_WRITE,
                libc::MAP_SHARED,
                fd,
                0,
            )
        };
        if base == libc::MAP_FAILED {
            Err(io::Error::last_os_error())
        } else {
            Ok(Self { fd, base: base.cast(), page, size: pages * page })
        }
    }

    /// Moves the records that have arrived to `out`.
    pub fn take(&mut self, out: &mut Vec<u8>) {
        // SAFETY: both positions are aligned u64s inside the mapping, which the kernel too accesses atomically.
        let [head, tail] =
            [DATA_HEAD, DATA_HEAD + 8].map(|at| unsafe { AtomicU64::from_ptr(self.base.add(at).cast()) });
        let (from, to) = (tail.load(Ordering::Relaxed), head.load(Ordering::Acquire));
        let (start, length) =
            ((from % self.size as u64) as usize, to.wrapping_sub(from).min(self.size as u64) as usize);
        let first = length.min(self.size - start);
        for (start, length) in [(start, first), (0, length - first)] {
            // SAFETY: the range lies within the data pages, and the kernel leaves it alone until the tail passes it.
            out.extend_from_slice(unsafe { std::slice::from_raw_parts(self.base.add(self.page + start), length) });
        }
        tail.store(to, Ordering::Release);
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and no reference into it outlives `take`.
        unsafe { libc::munmap(self.base.cast(), self.page + self.size) };
    }
}

fn poll(fds: impl Iterator<Item = RawFd>, milliseconds: i32) -> Vec<libc::pollfd> {
    let mut fds: Vec<_> = fds.map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 }).collect();
    // SAFETY: the pointer and the count are the vector's.
    unsafe { libc::poll(fds.as_mut_ptr(), fds.len() as libc::nfds_t, milliseconds) };
    fds
}

/// Waits until some ring has data, for a tenth of a second at most.
pub fn wait(rings: &[Ring]) {
    // A ring whose first thread has ended is always ready, though other threads still write to it.
    if poll(rings.iter().map(|ring| ring.fd), 100).iter().any(|fd| fd.revents & libc::POLLHUP != 0) {
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
}

/// Whether the counted threads, and all that they started, have ended.
pub fn all_ended(counters: &[Counter]) -> bool {
    poll(counters.iter().map(|counter| counter.0.as_raw_fd()), 0).iter().all(|fd| fd.revents & libc::POLLHUP != 0)
}

/// Each thread takes a descriptor for each CPU.
pub fn allow_many_files() {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both calls get a pointer to a live `rlimit`.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) == 0 {
            libc::setrlimit(libc::RLIMIT_NOFILE, &libc::rlimit { rlim_cur: limit.rlim_max, ..limit });
        }
    }
}

/// This machine's monotonic and boot clocks, in nanoseconds.
pub fn clocks() -> [u64; 2] {
    [libc::CLOCK_MONOTONIC, libc::CLOCK_BOOTTIME].map(|clock| {
        // SAFETY: zeros are a valid `timespec`, and the call gets a pointer to a live one.
        let time = unsafe {
            let mut time: libc::timespec = std::mem::zeroed();
            libc::clock_gettime(clock, &mut time);
            time
        };
        time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
    })
}

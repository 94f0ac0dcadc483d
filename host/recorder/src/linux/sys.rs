//! The system calls that rustix does not offer, and the perf ring buffer.
#![expect(unsafe_code)]

use alloc::{string::String, vec::Vec};
use core::sync::atomic::{AtomicU64, Ordering, fence};
use rustix::{
    event::{PollFd, PollFlags, Timespec},
    fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd},
    io::{Errno, Result},
    mm::{MapFlags, ProtFlags},
    process::{Resource, Rlimit, Signal},
    time::{ClockId, clock_gettime},
};
use syscalls::{Sysno, syscall};

/// PERF_ATTR_SIZE_VER5. An older kernel takes it too, as long as the fields that it lacks are zero.
pub const ATTR_SIZE: usize = 112;
/// In nanoseconds.
pub const MILLISECOND: u64 = 1_000_000;
pub const SECOND: u64 = 1000 * MILLISECOND;
const PERF_IOCTL_TYPE: u8 = b'$';
/// Where `data_head` stands in a ring's first page. `data_tail` follows it.
const DATA_HEAD: usize = 1024;

pub fn checked(result: core::result::Result<usize, syscalls::Errno>) -> Result<usize> {
    result.map_err(|error| Errno::from_raw_os_error(error.into_raw()))
}

/// What `strerror` says.
pub fn describe(error: Errno) -> &'static str {
    syscalls::Errno::new(error.raw_os_error()).description().unwrap_or("Unknown error")
}

/// Ends the process.
pub fn exit(status: u8) -> ! {
    loop {
        // SAFETY: the call takes an integer, and does not return.
        _ = unsafe { syscall!(Sysno::exit_group, status) };
    }
}

/// A descriptor that this process was started with.
pub fn inherited(number: u16) -> BorrowedFd<'static> {
    // SAFETY: nothing here closes such a descriptor.
    unsafe { BorrowedFd::borrow_raw(number.into()) }
}

pub fn stdin() -> BorrowedFd<'static> {
    inherited(0)
}

pub fn stdout() -> BorrowedFd<'static> {
    inherited(1)
}

pub fn stderr() -> BorrowedFd<'static> {
    inherited(2)
}

/// This machine's clocks at one moment: the name of each, and its time in nanoseconds.
pub fn clocks() -> [(&'static str, u64); 4] {
    let moment = now();
    let at_moment = |clock| moment.wrapping_add(offset_from_monotonic(clock));
    [
        ("monotonic", moment),
        ("boottime", at_moment(ClockId::Boottime)),
        ("realtime", at_moment(ClockId::Realtime)),
        ("monotonic-raw", at_moment(ClockId::MonotonicRaw)),
    ]
}

/// The process may be preempted between two readings, so the tightest of several attempts is taken.
fn offset_from_monotonic(clock: ClockId) -> u64 {
    let mut tightest = u64::MAX;
    let mut offset = 0;
    for _ in 0..8 {
        let before = now();
        let time = read_clock(clock);
        let after = now();
        if after - before < tightest {
            tightest = after - before;
            offset = time.wrapping_sub(before.midpoint(after));
        }
    }
    offset
}

/// The monotonic clock, in nanoseconds.
pub fn now() -> u64 {
    read_clock(ClockId::Monotonic)
}

/// How long the recorder has been on a CPU, in nanoseconds.
pub fn cpu_time() -> u64 {
    read_clock(ClockId::ThreadCPUTime)
}

pub fn read_clock(clock: ClockId) -> u64 {
    let time = clock_gettime(clock);
    time.tv_sec as u64 * SECOND + time.tv_nsec as u64
}

/// Copies another process's memory, up to its first unmapped page, and says how much that was.
pub fn read_memory(pid: i32, address: u64, buffer: &mut [u8]) -> Result<usize> {
    let own = [buffer.as_mut_ptr() as usize, buffer.len()];
    let other = [usize::try_from(address).map_err(|_| Errno::FAULT)?, buffer.len()];
    // SAFETY: both are laid out as `struct iovec`, and the kernel writes only within our buffer.
    checked(unsafe { syscall!(Sysno::process_vm_readv, pid, own.as_ptr(), 1, other.as_ptr(), 1, 0) })
}

/// The address of a thread's list of robust mutexes. glibc keeps it just above the thread's stack.
pub fn robust_list(tid: i32) -> Result<u64> {
    let mut head_and_size = [0usize; 2];
    let [head, size] = head_and_size.each_mut().map(core::ptr::from_mut);
    // SAFETY: the kernel writes one word to each.
    checked(unsafe { syscall!(Sysno::get_robust_list, tid, head, size) })?;
    Ok(head_and_size[0] as u64)
}

/// What `uname` says.
pub struct Machine {
    pub name: String,
    pub kernel: String,
    pub arch: String,
}

pub fn machine() -> Machine {
    let mut fields = [[0u8; 65]; 6];
    // SAFETY: `struct new_utsname` is six arrays of 65 bytes.
    _ = unsafe { syscall!(Sysno::uname, fields.as_mut_ptr()) };
    let [_system, name, kernel, _version, arch, _domain] =
        fields.map(|field| String::from_utf8_lossy(&field).trim_end_matches('\0').into());
    Machine { name, kernel, arch }
}

/// Signals as the kernel takes a set of them.
pub fn signal_mask(signals: &[Signal]) -> u64 {
    signals.iter().map(|signal| 1 << (signal.as_raw() - 1)).sum()
}

/// Blocks exactly these signals.
pub fn set_blocked(mask: u64) -> Result<()> {
    const SIG_SETMASK: usize = 2;
    // SAFETY: the call reads the 8 bytes of the mask.
    checked(unsafe { syscall!(Sysno::rt_sigprocmask, SIG_SETMASK, &raw const mask, 0, 8) }).map(drop)
}

/// A descriptor that is readable once one of these blocked signals has come.
pub fn signal_descriptor(mask: u64) -> Result<OwnedFd> {
    let flags = rustix::fs::OFlags::CLOEXEC.bits();
    // SAFETY: the call reads the 8 bytes of the mask. The descriptor is new, so nothing else owns it.
    unsafe {
        let fd = checked(syscall!(Sysno::signalfd4, -1isize, &raw const mask, 8, flags))?;
        Ok(OwnedFd::from_raw_fd(fd as i32))
    }
}

/// Blocks the signals that ask for an end, and gives a descriptor that is readable once one has come.
pub fn stop_signals() -> Result<OwnedFd> {
    let mask = signal_mask(&[Signal::INT, Signal::TERM, Signal::PIPE]);
    set_blocked(mask)?;
    signal_descriptor(mask)
}

/// Waits until one of `fds` is ready, or the time has passed.
pub fn poll(fds: &mut [PollFd], nanoseconds: u64) {
    let limit = Timespec { tv_sec: (nanoseconds / SECOND) as _, tv_nsec: (nanoseconds % SECOND) as _ };
    // An interrupted wait is a short one.
    _ = rustix::event::poll(fds, Some(&limit));
}

/// Whether a descriptor is readable within this time.
pub fn is_readable(fd: &OwnedFd, milliseconds: u32) -> bool {
    let mut fds = [PollFd::new(fd, PollFlags::IN)];
    poll(&mut fds, u64::from(milliseconds) * MILLISECOND);
    fds[0].revents().contains(PollFlags::IN)
}

/// Takes as many descriptors and as much priority as this user may have, and asks to be woken on time. A recorder
/// that waits for a CPU loses data.
pub fn raise_limits() {
    for resource in [Resource::Nofile, Resource::Memlock] {
        let maximum = rustix::process::getrlimit(resource).maximum;
        _ = rustix::process::setrlimit(resource, Rlimit { current: maximum, maximum });
    }
    _ = rustix::process::setpriority_process(None, -20);
    const PR_SET_TIMERSLACK: usize = 29;
    // SAFETY: this request takes an integer, in nanoseconds.
    _ = unsafe { syscall!(Sysno::prctl, PR_SET_TIMERSLACK, 1, 0, 0, 0) };
}

/// One event, of one thread or of all, on one CPU.
pub struct Counter(OwnedFd);

impl AsFd for Counter {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Counter {
    pub fn open(mut attr: [u8; ATTR_SIZE], pid: i32, cpu: i32) -> Result<Self> {
        // SAFETY: the kernel reads as many bytes as the size field says, which is the array's, and may write that
        // field. The descriptor is new, so nothing else owns it.
        unsafe {
            let fd = checked(syscall!(Sysno::perf_event_open, attr.as_mut_ptr(), pid, cpu, -1isize, 0))?;
            Ok(Self(OwnedFd::from_raw_fd(fd as i32)))
        }
    }

    fn control(&self, request: u8, argument: i32) -> Result<()> {
        let request = rustix::ioctl::opcode::none(PERF_IOCTL_TYPE, request);
        // SAFETY: requests without a size take an integer and touch no memory of ours.
        checked(unsafe { syscall!(Sysno::ioctl, self.0.as_raw_fd(), request, argument) }).map(drop)
    }

    pub fn enable(&self) -> Result<()> {
        const PERF_EVENT_IOC_ENABLE: u8 = 0;
        self.control(PERF_EVENT_IOC_ENABLE, 0)
    }

    pub fn disable(&self) -> Result<()> {
        const PERF_EVENT_IOC_DISABLE: u8 = 1;
        self.control(PERF_EVENT_IOC_DISABLE, 0)
    }

    pub fn write_into(&self, other: &Self) -> Result<()> {
        const PERF_EVENT_IOC_SET_OUTPUT: u8 = 5;
        self.control(PERF_EVENT_IOC_SET_OUTPUT, other.0.as_raw_fd())
    }

    /// The three words of a counter that was opened to give its times.
    pub fn read_timed(&self) -> Result<[u64; 3]> {
        let mut words = [[0u8; 8]; 3];
        rustix::io::read(&self.0, words.as_flattened_mut())?;
        Ok(words.map(u64::from_ne_bytes))
    }

    pub fn read(&self) -> Result<Reading> {
        let mut words = [[0u8; 8]; 3];
        let size = rustix::io::read(&self.0, words.as_flattened_mut())?;
        let [count, id, lost] = words.map(u64::from_ne_bytes);
        Ok(Reading { count, id, lost: (size == size_of_val(&words)).then_some(lost) })
    }
}

/// What a counter says, of its own thread and of all that inherited it.
pub struct Reading {
    pub count: u64,
    /// The ioctl for it came only with Linux 3.12.
    pub id: u64,
    /// How many records did not fit in the ring. Linux says since 6.0.
    pub lost: Option<u64>,
}

/// A counter's buffer: a page of positions, then the data.
pub struct Ring {
    base: *mut u8,
    page: usize,
    size: usize,
    /// For a record that wraps around the end.
    joined: Vec<u8>,
    /// Whether it had no room for a large record when it last held any. The kernel reports a loss only with the next
    /// record, so one may be outstanding.
    pub was_full: bool,
}

impl Ring {
    /// `pages` is a power of two.
    pub fn map(counter: &Counter, pages: usize) -> Result<Self> {
        let page = rustix::param::page_size();
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel chooses the address, so no memory of ours is replaced.
        let base = unsafe {
            rustix::mm::mmap(core::ptr::null_mut(), (pages + 1) * page, access, MapFlags::SHARED, counter, 0)
        }?;
        Ok(Self { base: base.cast(), page, size: pages * page, joined: Vec::new(), was_full: false })
    }

    fn position_at(&self, at: usize) -> &AtomicU64 {
        // SAFETY: both positions are aligned u64s inside the mapping, which the kernel too accesses atomically.
        unsafe { AtomicU64::from_ptr(self.base.add(at).cast()) }
    }

    fn head(&self) -> &AtomicU64 {
        self.position_at(DATA_HEAD)
    }

    fn tail(&self) -> &AtomicU64 {
        self.position_at(DATA_HEAD + 8)
    }

    /// Whether more than a quarter of it waits to be read.
    pub fn is_filling(&self) -> bool {
        let waiting = self.head().load(Ordering::Relaxed).wrapping_sub(self.tail().load(Ordering::Relaxed));
        waiting as u32 as usize > self.size / 4
    }

    /// Hands over each record that has arrived, and frees its room.
    pub fn drain(&mut self, mut take: impl FnMut(&[u8])) {
        let data_start = self.base.wrapping_add(self.page);
        // SAFETY: each range lies within the data pages, and the kernel leaves it alone until the tail passes it.
        let data = |start: usize, length: usize| unsafe { core::slice::from_raw_parts(data_start.add(start), length) };
        let mut position = self.tail().load(Ordering::Relaxed);
        let end = self.head().load(Ordering::Acquire);
        if position != end {
            self.was_full = end.wrapping_sub(position) as u32 as usize + usize::from(u16::MAX) > self.size;
        }
        // A 32-bit kernel's positions wrap at 4 GB, so only their low bits are compared.
        while position as u32 != end as u32 {
            let start = position as usize % self.size;
            let header = data(start, 8);
            let length = usize::from(u16::from_ne_bytes([header[6], header[7]])).max(8);
            let before_end = length.min(self.size - start);
            if before_end == length {
                take(data(start, length));
            } else {
                self.joined.clear();
                self.joined.extend_from_slice(data(start, before_end));
                self.joined.extend_from_slice(data(0, length - before_end));
                take(&self.joined);
            }
            position += length as u64;
            fence(Ordering::SeqCst);
            self.tail().store(position, Ordering::Relaxed);
        }
        self.tail().store(end, Ordering::Release);
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and no reference into it outlives `drain`.
        _ = unsafe { rustix::mm::munmap(self.base.cast(), self.page + self.size) };
    }
}

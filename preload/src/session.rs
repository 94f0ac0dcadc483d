//! This process's connection to the recorder.

use crate::{
    sys::{self, SECOND},
    unwind::Lanes,
};
use core::{
    mem::MaybeUninit,
    ptr::{self, NonNull},
    sync::atomic::{
        AtomicPtr, AtomicU64,
        Ordering::{Acquire, Relaxed, Release},
    },
    time::Duration,
};
use rustix::{
    fd::{AsFd, OwnedFd},
    fs::{self, MemfdFlags, SealFlags},
    io::{IoSlice, retry_on_intr},
    mm::{self, Advice, MapFlags, ProtFlags},
    net::{
        self, AddressFamily, SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags,
        SocketType,
        sockopt::{self, Timeout},
    },
};
use tracehost_ring::{Reservation, Shared, record};

/// How long a new process waits for the recorder's answer.
const CONNECT_LIMIT: Duration = Duration::from_secs(10);
/// How long a thread waits for a recorder that reads nothing. Until that reads again, no thread waits.
const STALL_LIMIT: u64 = SECOND;
const RETRY_NANOSECONDS: u32 = 200_000;

/// Valid as all zeros. The kernel makes it so in a child that was forked without the C library, which then records
/// nothing instead of writing into its parent's ring.
struct Private {
    shared: AtomicPtr<Shared>,
    /// One more than how far the recorder had read when a wait for it was given up.
    stalled_at: AtomicU64,
    lanes: Lanes,
}

static PRIVATE: AtomicPtr<Private> = AtomicPtr::new(ptr::null_mut());

#[derive(Clone, Copy)]
pub struct Session {
    pub shared: &'static Shared,
    private: &'static Private,
}

/// Gives the recorder the block, and waits until it has set that up.
fn offer(socket_path: &[u8], block: &OwnedFd) -> rustix::io::Result<bool> {
    let socket = net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
    for direction in [Timeout::Send, Timeout::Recv] {
        sockopt::set_socket_timeout(&socket, direction, Some(CONNECT_LIMIT))?;
    }
    let address = SocketAddrUnix::new(socket_path)?;
    retry_on_intr(|| net::connect(&socket, &address))?;
    let files = [block.as_fd()];
    let mut room = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut room);
    control.push(SendAncillaryMessage::ScmRights(&files));
    retry_on_intr(|| net::sendmsg(&socket, &[IoSlice::new(&[0])], &mut control, SendFlags::NOSIGNAL))?;
    Ok(retry_on_intr(|| rustix::io::read(&socket, &mut [0]))? == 1)
}

/// # Safety
/// Nothing refers to the mapping any more.
unsafe fn unmap<T>(start: *mut T) {
    if !start.is_null() {
        // SAFETY: it was mapped with this size.
        _ = unsafe { mm::munmap(start.cast(), size_of::<T>()) };
    }
}

fn share(socket_path: &[u8], facts: u32) -> Option<NonNull<Shared>> {
    let block = fs::memfd_create(c"tracehost-heap", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING).ok()?;
    // Beyond this limit, making the file would send the program SIGXFSZ.
    let limit = rustix::process::getrlimit(rustix::process::Resource::Fsize).current;
    if limit.is_some_and(|limit| limit < size_of::<Shared>() as u64) {
        return None;
    }
    fs::ftruncate(&block, size_of::<Shared>() as u64).ok()?;
    fs::fcntl_add_seals(&block, SealFlags::SHRINK).ok()?;
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: the kernel chooses the address.
    let start = unsafe { mm::mmap(ptr::null_mut(), size_of::<Shared>(), access, MapFlags::SHARED, &block, 0) }.ok()?;
    let start = NonNull::new(start.cast::<Shared>())?;
    // SAFETY: the block is valid as all zeros.
    let shared = unsafe { start.as_ref() };
    shared.facts.store(facts, Relaxed);
    shared.library_address.store(share as *const () as u64, Relaxed);
    shared.allocator_address.store(crate::real::MALLOC.address() as u64, Relaxed);
    if offer(socket_path, &block) == Ok(true) {
        return Some(start);
    }
    // SAFETY: it has not been published.
    unsafe { unmap(start.as_ptr()) };
    None
}

/// A child that cannot share a block of its own, as for want of a descriptor, says so in its parent's.
fn report_unrecorded(parent: &Shared) {
    if let Some(mut room) = parent.ring.reserve(2) {
        room.extend([sys::now(), rustix::process::getpid().as_raw_pid() as u64]);
        room.commit(record::UNRECORDED_CHILD);
    }
}

impl Session {
    /// None: nothing is being recorded.
    #[inline]
    pub fn get() -> Option<Self> {
        // SAFETY: both mappings are valid as zeros, and are unmapped only in a child that has no other thread.
        let private = unsafe { PRIVATE.load(Acquire).as_ref() }?;
        // SAFETY: as above.
        let shared = unsafe { private.shared.load(Relaxed).as_ref() }?;
        (shared.settings.is_closed.load(Relaxed) == 0).then_some(Self { shared, private })
    }

    /// Starts one, in place of any that was inherited.
    ///
    /// # Safety
    /// No other thread uses one.
    pub unsafe fn open(socket_path: &[u8], facts: u32) -> Option<Self> {
        static SHARED: AtomicPtr<Shared> = AtomicPtr::new(ptr::null_mut());
        // SAFETY: nothing refers to it after this.
        unsafe { unmap(PRIVATE.swap(ptr::null_mut(), Relaxed)) };
        let private = sys::map_zeros(size_of::<Private>())?.cast::<Private>();
        // SAFETY: the advice changes only what a child sees, and zeros are valid. Linux before 4.14 refuses it.
        _ = unsafe { mm::madvise(private.as_ptr().cast(), size_of::<Private>(), Advice::LinuxWipeOnFork) };
        PRIVATE.store(private.as_ptr(), Release);
        let Some(shared) = share(socket_path, facts) else {
            // SAFETY: an ancestor's block is still mapped.
            report_unrecorded(unsafe { SHARED.load(Relaxed).as_ref() }?);
            return None;
        };
        // SAFETY: nothing refers to the parent's block after this, and the other was just mapped.
        unsafe {
            unmap(SHARED.swap(shared.as_ptr(), Relaxed));
            private.as_ref().shared.store(shared.as_ptr(), Release);
        }
        Self::get()
    }

    pub fn lanes(self) -> &'static Lanes {
        &self.private.lanes
    }

    pub fn count_dropped(self) {
        self.shared.dropped.fetch_add(1, Relaxed);
    }

    /// Tries until `attempt` succeeds, for as long as the recorder is at work.
    #[cold]
    pub fn keep_trying<T>(self, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
        let Shared { ring, served, settings, .. } = self.shared;
        let mut read = ring.words_read();
        let mut deadline = sys::now() + STALL_LIMIT;
        loop {
            let last_served = served.load(Acquire);
            if let Some(result) = attempt() {
                return Some(result);
            }
            if ring.words_read() != read {
                read = ring.words_read();
                deadline = sys::now() + STALL_LIMIT;
            }
            if sys::now() > deadline {
                self.private.stalled_at.store(read + 1, Relaxed);
            }
            if self.private.stalled_at.load(Relaxed) == read + 1 || settings.is_closed.load(Relaxed) != 0 {
                return None;
            }
            sys::wait(served, last_served, RETRY_NANOSECONDS);
        }
    }

    /// Room for a record. None: it has been counted as dropped.
    #[inline]
    pub fn reserve(self, words: usize) -> Option<Reservation<'static>> {
        let attempt = || self.shared.ring.reserve(words as u16);
        let room = attempt().or_else(|| self.keep_trying(attempt));
        if room.is_none() {
            self.count_dropped();
        }
        room
    }

    /// Waits until the recorder has read all records so far, and has then listed the process's code anew.
    pub fn synchronize(self) {
        let request = self.shared.requested.fetch_add(1, Release).wrapping_add(1);
        let is_served = || self.shared.served.load(Acquire).wrapping_sub(request).cast_signed() >= 0;
        self.keep_trying(|| is_served().then_some(()));
    }
}

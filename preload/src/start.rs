//! What happens once in a process: at its first call, after a fork, and at its exit.

use crate::{hooks, real, recording, session::Session, sys, thread::THREAD, unwind};
use core::{
    ffi::CStr,
    sync::atomic::{
        AtomicPtr, AtomicU8, AtomicU32,
        Ordering::{Acquire, Relaxed, Release},
    },
};
use tracehost_ring::{SOCKET_SUFFIX, fact};

const NOT_STARTED: u8 = 0;
const STARTING: u8 = 1;
const STARTED: u8 = 2;
/// The size of `sun_path`.
const MAX_SOCKET_PATH: usize = 108;

static STATE: AtomicU8 = AtomicU8::new(NOT_STARTED);
static OWN_PATH: AtomicPtr<core::ffi::c_char> = AtomicPtr::new(c"".as_ptr().cast_mut());
static FACTS: AtomicU32 = AtomicU32::new(0);

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = at_load;

#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = at_exit;

/// The path that this library was loaded from.
pub fn own_path() -> &'static CStr {
    // SAFETY: it is the loader's copy, and a preloaded library is never unloaded.
    unsafe { CStr::from_ptr(OWN_PATH.load(Relaxed)) }
}

/// Other libraries' constructors run before ours, so any hook may be the first.
#[inline(always)]
pub fn ensure() {
    if STATE.load(Acquire) != STARTED {
        start();
    }
}

#[cold]
fn start() {
    if THREAD.is_paused() {
        return;
    }
    if STATE.compare_exchange(NOT_STARTED, STARTING, Acquire, Acquire).is_ok() {
        THREAD.paused(set_up);
        STATE.store(STARTED, Release);
    }
    while STATE.load(Acquire) != STARTED {
        rustix::thread::sched_yield();
    }
}

fn set_up() {
    // SAFETY: it is this thread's `errno`, which `main` expects to be 0.
    let errno = unsafe { sys::__errno_location().read() };
    real::look_up_all();
    let has_own_malloc = has_own_malloc();
    hooks::look_up_operators(has_own_malloc);
    let own_path = sys::file_at(set_up as *const () as usize).unwrap_or_default();
    OWN_PATH.store(own_path.as_ptr().cast_mut(), Relaxed);
    let mut facts = 0;
    for (bit, holds) in [
        (fact::OWN_MALLOC, has_own_malloc),
        (fact::X86_64, cfg!(target_arch = "x86_64")),
        (fact::AARCH64, cfg!(target_arch = "aarch64")),
    ] {
        facts |= if holds { bit } else { 0 };
    }
    FACTS.store(facts, Relaxed);
    // The program must not find an error of our searches. glibc frees the message at the second call.
    sys::dlerror();
    sys::dlerror();
    // SAFETY: the handler is a function of this library, and the others may be null.
    unsafe {
        if let Some(register) = real::REGISTER_ATFORK.get() {
            register(0, 0, in_child, 0);
        } else if let Some(register) = real::PTHREAD_ATFORK.get() {
            register(0, 0, in_child);
        }
    }
    connect(facts);
    // SAFETY: as above.
    unsafe { sys::__errno_location().write(errno) };
}

/// Whether calls of `malloc` go to the executable. One that is not position-independent may only have a stub for it,
/// so it takes a call to tell.
fn has_own_malloc() -> bool {
    let Some((malloc, free)) = real::first::MALLOC.get().zip(real::first::FREE.get()) else { return false };
    // SAFETY: the block is freed by the allocator that made it.
    !THREAD.counts_bytes_of(|| unsafe { free(malloc(1)) })
}

fn connect(facts: u32) {
    let mut room = [0; MAX_SOCKET_PATH];
    let library = own_path().to_bytes();
    let Some(path) = room.get_mut(..library.len() + SOCKET_SUFFIX.len()) else { return };
    let (start, end) = path.split_at_mut(library.len());
    start.copy_from_slice(library);
    end.copy_from_slice(SOCKET_SUFFIX.as_bytes());
    // SAFETY: at the start other threads wait for this one, and a forked child has none.
    if let Some(session) = unsafe { Session::open(path, facts) } {
        recording::set_up(session);
    }
}

extern "C" fn at_load() {
    ensure();
}

extern "C" fn in_child() {
    // A signal handler may fork in the middle of a record, which must then keep its memory.
    if !THREAD.is_paused() {
        THREAD.paused(|| connect(FACTS.load(Relaxed) | fact::FORKED));
        THREAD.start_anew();
    }
}

extern "C" fn at_exit() {
    let Some(session) = Session::get() else { return };
    // libstdc++ keeps a reserve for throwing exceptions when memory has run out, and offers this to leak checkers.
    if let Some(free_reserve) = real::FREE_CXX_RESERVE.get() {
        // SAFETY: it takes nothing, and may be called at exit.
        unsafe { free_reserve() };
    }
    unwind::before_code_goes(session);
}

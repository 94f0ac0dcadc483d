//! System calls, and the few functions of the C library that glibc and musl both have.

use core::{
    ffi::{CStr, c_char, c_int, c_void},
    ptr::{self, NonNull},
};
use rustix::{
    fd::BorrowedFd,
    mm::{self, MapFlags, ProtFlags},
    thread::Timespec,
    time::{ClockId, clock_gettime},
};
use syscalls::{Errno, Sysno, syscall};

/// In nanoseconds.
pub const SECOND: u64 = 1_000_000_000;
/// No page is smaller.
pub const PAGE: usize = 4096;
pub const RTLD_DEFAULT: *mut c_void = ptr::null_mut();
pub const RTLD_NEXT: *mut c_void = ptr::without_provenance_mut(usize::MAX);

/// `Dl_info`.
#[repr(C)]
#[derive(Default)]
struct SymbolInfo {
    file_name: *const c_char,
    file_base: usize,
    symbol_name: usize,
    symbol_address: usize,
}

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> usize;
    fn dladdr(address: usize, info: *mut SymbolInfo) -> c_int;
    pub safe fn dlerror() -> *const c_char;
    pub safe fn getauxval(kind: usize) -> usize;
    pub safe fn pthread_self() -> usize;
    pub safe fn __errno_location() -> *mut c_int;
}

// What the compiler's own code calls on 32-bit Arm, and a C compiler would link in.
#[cfg(target_arch = "arm")]
core::arch::global_asm!(
    ".arm",
    ".globl __aeabi_read_tp, __aeabi_unwind_cpp_pr0, __aeabi_unwind_cpp_pr1",
    ".hidden __aeabi_read_tp, __aeabi_unwind_cpp_pr0, __aeabi_unwind_cpp_pr1",
    ".type __aeabi_read_tp, %function",
    "__aeabi_read_tp:",
    "mrc p15, 0, r0, c13, c0, 3",
    // The unwinder has its own routines for these two kinds of table, and never calls ours.
    "__aeabi_unwind_cpp_pr0:",
    "__aeabi_unwind_cpp_pr1:",
    "bx lr",
);

/// The address of a symbol, or 0.
pub fn symbol(handle: *mut c_void, name: &CStr) -> usize {
    // SAFETY: the handle is one of the two constants or came from `dlopen`, and the name ends with a NUL.
    unsafe { dlsym(handle, name.as_ptr()) }
}

/// The path of the loaded file that holds an address.
pub fn file_at(address: usize) -> Option<&'static CStr> {
    let mut info = SymbolInfo::default();
    // SAFETY: it fills in the record. The name lasts as long as the file is loaded, and callers ask only of files that
    // are in use.
    unsafe {
        (dladdr(address, &raw mut info) != 0 && !info.file_name.is_null()).then(|| CStr::from_ptr(info.file_name))
    }
}

pub fn abort(message: &str) -> ! {
    // SAFETY: standard error is only borrowed for one write.
    _ = rustix::io::write(unsafe { BorrowedFd::borrow_raw(2) }, message.as_bytes());
    loop {
        // SAFETY: the call takes an integer, and does not return.
        _ = unsafe { syscall!(Sysno::exit_group, 134) };
    }
}

/// The monotonic clock, in nanoseconds.
#[inline]
pub fn now() -> u64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as u64 * SECOND + time.tv_nsec as u64
}

/// Sleeps while a word of shared memory has a value, for at most this long. Every sandbox allows a futex.
pub fn wait(word: &core::sync::atomic::AtomicU32, value: u32, nanoseconds: u32) {
    let limit = Timespec { tv_sec: 0, tv_nsec: nanoseconds.into() };
    _ = rustix::thread::futex::wait(word, rustix::thread::futex::Flags::empty(), value, Some(&limit));
}

/// Private memory that is all zeros, and takes room only where it is touched.
pub fn map_zeros(bytes: usize) -> Option<NonNull<c_void>> {
    let flags = MapFlags::PRIVATE | MapFlags::NORESERVE;
    // SAFETY: the kernel chooses the address, so no memory of the program's is replaced.
    NonNull::new(unsafe { mm::mmap_anonymous(ptr::null_mut(), bytes, ProtFlags::READ | ProtFlags::WRITE, flags) }.ok()?)
}

/// Whether the eight bytes at an address can be read.
pub fn is_readable(address: usize) -> bool {
    const NO_SUCH_REQUEST: usize = usize::MAX;
    // SAFETY: the kernel reads the mask before it refuses the request, so nothing changes.
    let result = unsafe { syscall!(Sysno::rt_sigprocmask, NO_SUCH_REQUEST, address, 0, 8) };
    address != 0 && result == Err(Errno::EINVAL)
}

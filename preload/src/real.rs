//! The functions that the program would have called.

use crate::sys::{self, RTLD_DEFAULT, RTLD_NEXT};
use core::{
    ffi::{CStr, c_char, c_int, c_void},
    marker::PhantomData,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

pub type Block = *mut c_void;
pub type Words = *const *const c_char;

/// Another definition of a function of the type `F`.
pub struct Real<F> {
    pub name: &'static CStr,
    address: AtomicUsize,
    signature: PhantomData<F>,
}

impl<F: Copy> Real<F> {
    pub const fn new(name: &'static CStr) -> Self {
        Self { name, address: AtomicUsize::new(0), signature: PhantomData }
    }

    /// Takes the one that follows ours.
    pub fn look_up(&self) {
        self.look_up_in(RTLD_NEXT);
    }

    pub fn look_up_in(&self, handle: *mut c_void) {
        self.address.store(sys::symbol(handle, self.name), Relaxed);
    }

    #[inline]
    pub fn address(&self) -> usize {
        self.address.load(Relaxed)
    }

    /// None if there is none, and until it has been looked up.
    #[inline]
    pub fn get(&self) -> Option<F> {
        // SAFETY: `F` is a pointer to the function that the standards give this name, and none is 0.
        unsafe { core::mem::transmute_copy(&self.address()) }
    }

    /// The same, but it is looked up if need be.
    pub fn find(&self) -> Option<F> {
        if self.address() == 0 {
            self.look_up();
        }
        self.get()
    }
}

pub type Mmap = unsafe extern "C" fn(Block, usize, c_int, c_int, c_int, usize, usize, usize) -> Block;

// These are looked up as they are first called.
pub static MMAP: Real<Mmap> = Real::new(c"mmap");
pub static MMAP64: Real<Mmap> = Real::new(c"mmap64");
pub static MUNMAP: Real<unsafe extern "C" fn(Block, usize) -> c_int> = Real::new(c"munmap");
pub static MREMAP: Real<unsafe extern "C" fn(Block, usize, usize, c_int, Block) -> Block> = Real::new(c"mremap");
pub static MPROTECT: Real<unsafe extern "C" fn(Block, usize, c_int) -> c_int> = Real::new(c"mprotect");

/// The definitions that the program's own calls reach. They are ours, unless the executable has its own allocator. A
/// hook that stands in for a missing function goes through them, so that no block is freed by another allocator.
pub mod first {
    use super::{Block, RTLD_DEFAULT, Real};

    pub static MALLOC: Real<unsafe extern "C" fn(usize) -> Block> = Real::new(c"malloc");
    pub static FREE: Real<unsafe extern "C" fn(Block)> = Real::new(c"free");
    pub static REALLOC: Real<unsafe extern "C" fn(Block, usize) -> Block> = Real::new(c"realloc");
    pub static MEMALIGN: Real<unsafe extern "C" fn(usize, usize) -> Block> = Real::new(c"memalign");

    pub(super) fn look_up() {
        MALLOC.look_up_in(RTLD_DEFAULT);
        FREE.look_up_in(RTLD_DEFAULT);
        REALLOC.look_up_in(RTLD_DEFAULT);
        MEMALIGN.look_up_in(RTLD_DEFAULT);
    }
}

macro_rules! functions {
    ($($constant:ident = $name:literal: fn($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        $(pub static $constant: Real<unsafe extern "C" fn($($parameter),*) $(-> $result)?> = Real::new($name);)*

        /// The first four come first, since a search that fails allocates its message.
        pub fn look_up_all() {
            $($constant.look_up();)*
            first::look_up();
        }
    };
}

functions! {
    MALLOC = c"malloc": fn(usize) -> Block;
    FREE = c"free": fn(Block);
    CALLOC = c"calloc": fn(usize, usize) -> Block;
    REALLOC = c"realloc": fn(Block, usize) -> Block;
    ALIGNED_ALLOC = c"aligned_alloc": fn(usize, usize) -> Block;
    MEMALIGN = c"memalign": fn(usize, usize) -> Block;
    POSIX_MEMALIGN = c"posix_memalign": fn(*mut Block, usize, usize) -> c_int;
    VALLOC = c"valloc": fn(usize) -> Block;
    PVALLOC = c"pvalloc": fn(usize) -> Block;
    MALLOCX = c"mallocx": fn(usize, c_int) -> Block;
    RALLOCX = c"rallocx": fn(Block, usize, c_int) -> Block;
    DALLOCX = c"dallocx": fn(Block, c_int);
    SDALLOCX = c"sdallocx": fn(Block, usize, c_int);
    DLOPEN = c"dlopen": fn(*const c_char, c_int) -> *mut c_void;
    DLCLOSE = c"dlclose": fn(*mut c_void) -> c_int;
    EXECVE = c"execve": fn(*const c_char, Words, Words) -> c_int;
    EXECVPE = c"execvpe": fn(*const c_char, Words, Words) -> c_int;
    POSIX_SPAWN = c"posix_spawn": fn(*mut c_int, *const c_char, Block, Block, Words, Words) -> c_int;
    POSIX_SPAWNP = c"posix_spawnp": fn(*mut c_int, *const c_char, Block, Block, Words, Words) -> c_int;
    REGISTER_ATFORK = c"__register_atfork": fn(usize, usize, extern "C" fn(), usize) -> c_int;
    PTHREAD_ATFORK = c"pthread_atfork": fn(usize, usize, extern "C" fn()) -> c_int;
    FREE_CXX_RESERVE = c"_ZN9__gnu_cxx9__freeresEv": fn();
}

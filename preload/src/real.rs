//! The functions that the program would have called.

use crate::sys::{self, RTLD_NEXT};
use core::{
    ffi::{CStr, c_char, c_int, c_void},
    marker::PhantomData,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

pub type Block = *mut c_void;
pub type Words = *const *const c_char;

/// The next definition of a function of the type `F`.
pub struct Real<F> {
    pub name: &'static CStr,
    address: AtomicUsize,
    signature: PhantomData<F>,
}

impl<F: Copy> Real<F> {
    pub const fn new(name: &'static CStr) -> Self {
        Self { name, address: AtomicUsize::new(0), signature: PhantomData }
    }

    pub fn look_up(&self) {
        self.address.store(sys::symbol(RTLD_NEXT, self.name), Relaxed);
    }

    #[inline]
    pub fn address(&self) -> usize {
        self.address.load(Relaxed)
    }

    /// None if there is none, and until it has been looked up.
    #[inline]
    pub fn get(&self) -> Option<F> {
        // SAFETY: `F` is the type that the standards give the function of this name.
        unsafe { as_function(self.address()) }
    }

    /// The same, but it is looked up if need be.
    pub fn find(&self) -> Option<F> {
        if self.address() == 0 {
            self.look_up();
        }
        self.get()
    }
}

/// # Safety
/// `F` is a function pointer, and the address is 0 or that of such a function.
#[inline]
pub unsafe fn as_function<F: Copy>(address: usize) -> Option<F> {
    // SAFETY: an optional function pointer is one word, with 0 for none.
    unsafe { core::mem::transmute_copy(&address) }
}

pub type Mmap = unsafe extern "C" fn(Block, usize, c_int, c_int, c_int, usize, usize, usize) -> Block;

// These are looked up as they are first called.
pub static MMAP: Real<Mmap> = Real::new(c"mmap");
pub static MMAP64: Real<Mmap> = Real::new(c"mmap64");
pub static MUNMAP: Real<unsafe extern "C" fn(Block, usize) -> c_int> = Real::new(c"munmap");
pub static MREMAP: Real<unsafe extern "C" fn(Block, usize, usize, c_int, Block) -> Block> = Real::new(c"mremap");
pub static MPROTECT: Real<unsafe extern "C" fn(Block, usize, c_int) -> c_int> = Real::new(c"mprotect");

macro_rules! functions {
    ($($constant:ident = $name:literal: fn($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        $(pub static $constant: Real<unsafe extern "C" fn($($parameter),*) $(-> $result)?> = Real::new($name);)*

        /// The first four come first, since a search that fails allocates its message.
        pub fn look_up_all() {
            $($constant.look_up();)*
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

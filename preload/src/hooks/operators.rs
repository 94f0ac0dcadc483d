//! C++'s `new` and `delete`.
//!
//! Those of the C++ library call `malloc`, where they are seen. Those of jemalloc and tcmalloc do not, and are recorded
//! here. An exception may pass through these frames, so none holds any state while a throwing function runs.

use super::malloc::{free, malloc, memalign};
use crate::{
    real::{self, Block, Real, as_function},
    recording::{allocate, release},
    start, sys,
    thread::THREAD,
};
use core::{
    ffi::{CStr, c_int},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

/// Every form takes at most three words, and ignores those that it does not have.
type New = unsafe extern "C" fn(usize, usize, usize) -> Block;
type Delete = unsafe extern "C" fn(Block, usize, usize);

struct Operator<F> {
    real: Real<F>,
    /// Whether the library that defines `malloc` defines it too.
    is_allocators: AtomicBool,
}

impl<F: Copy> Operator<F> {
    const fn new(symbol: &'static str) -> Self {
        let Ok(name) = CStr::from_bytes_with_nul(symbol.as_bytes()) else { panic!() };
        Self { real: Real::new(name), is_allocators: AtomicBool::new(false) }
    }

    fn look_up(&self, allocator: Option<&CStr>) {
        self.real.look_up();
        self.is_allocators.store(self.real.address() != 0 && sys::file_at(self.real.address()) == allocator, Relaxed);
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Plain,
    /// Its second argument is an alignment.
    Aligned,
}

/// The same function of a C++ library that was loaded later, or for one plugin alone.
#[cold]
fn of_later_library(name: &CStr) -> Option<New> {
    const RTLD_LAZY_NOLOAD: c_int = 1 | 4;
    let open = real::DLOPEN.get()?;
    let handles = [c"libstdc++.so.6", c"libc++.so.1"].map(|file| unsafe { open(file.as_ptr(), RTLD_LAZY_NOLOAD) });
    let handle = handles.into_iter().find(|handle| !handle.is_null())?;
    unsafe { as_function(sys::symbol(handle, name)) }
}

/// `quiet` is the form of `operator` that does not throw.
#[inline(always)]
unsafe fn new(operator: &Operator<New>, quiet: &Operator<New>, form: Form, words: [usize; 3]) -> Block {
    start::ensure();
    let [size, second, third] = words;
    let Some(real) = operator.real.get() else {
        let block = if form == Form::Aligned { memalign(second, size.max(1)) } else { malloc(size.max(1)) };
        return match block.is_null().then(|| of_later_library(operator.real.name)) {
            Some(Some(real)) => unsafe { real(size, second, third) },
            Some(None) if !core::ptr::eq(operator, quiet) => sys::abort("out of memory in operator new\n"),
            _ => block,
        };
    };
    if operator.is_allocators.load(Relaxed)
        && let Some(quiet) = quiet.real.get()
    {
        let block = allocate(size, || unsafe { quiet(size, second, third) });
        if !block.is_null() {
            return block;
        }
    }
    unsafe { real(size, second, third) }
}

#[inline(always)]
unsafe fn delete(operator: &Operator<Delete>, block: Block, second: usize, third: usize) {
    match operator.real.get() {
        Some(real) if operator.is_allocators.load(Relaxed) => {
            release(block);
            THREAD.paused(|| unsafe { real(block, second, third) });
        }
        Some(real) => unsafe { real(block, second, third) },
        None => unsafe { free(block) },
    }
}

/// A mangled name, in which `size_t` stands between two parts.
#[cfg(target_pointer_width = "64")]
macro_rules! mangled {
    ($start:literal $(, $end:literal)?) => { concat!($start $(, "m", $end)?) };
}

#[cfg(target_pointer_width = "32")]
macro_rules! mangled {
    ($start:literal $(, $end:literal)?) => { concat!($start $(, "j", $end)?) };
}

macro_rules! operators {
    (
        new { $($new:ident($form:ident, $quiet:ident) = $new_name:expr;)* }
        delete { $($delete:ident = $delete_name:expr;)* }
    ) => {
        $(
            static $new: Operator<New> = Operator::new(concat!($new_name, "\0"));
            const _: () = {
                #[unsafe(export_name = $new_name)]
                unsafe extern "C" fn hook(size: usize, second: usize, third: usize) -> Block {
                    unsafe { new(&$new, &$quiet, Form::$form, [size, second, third]) }
                }
            };
        )*
        $(
            static $delete: Operator<Delete> = Operator::new(concat!($delete_name, "\0"));
            const _: () = {
                #[unsafe(export_name = $delete_name)]
                unsafe extern "C" fn hook(block: Block, second: usize, third: usize) {
                    unsafe { delete(&$delete, block, second, third) }
                }
            };
        )*

        pub fn look_up() {
            // A search that fails is slow, and a C program would have twenty.
            if sys::symbol(sys::RTLD_NEXT, NEW.real.name) == 0 {
                return;
            }
            let allocator = sys::file_at(real::MALLOC.address());
            $($new.look_up(allocator);)*
            $($delete.look_up(allocator);)*
        }
    };
}

operators! {
    new {
        NEW(Plain, NEW_QUIET) = mangled!("_Znw", "");
        NEW_QUIET(Plain, NEW_QUIET) = mangled!("_Znw", "RKSt9nothrow_t");
        NEW_ALIGNED(Aligned, NEW_ALIGNED_QUIET) = mangled!("_Znw", "St11align_val_t");
        NEW_ALIGNED_QUIET(Aligned, NEW_ALIGNED_QUIET) = mangled!("_Znw", "St11align_val_tRKSt9nothrow_t");
        NEW_ARRAY(Plain, NEW_ARRAY_QUIET) = mangled!("_Zna", "");
        NEW_ARRAY_QUIET(Plain, NEW_ARRAY_QUIET) = mangled!("_Zna", "RKSt9nothrow_t");
        NEW_ARRAY_ALIGNED(Aligned, NEW_ARRAY_ALIGNED_QUIET) = mangled!("_Zna", "St11align_val_t");
        NEW_ARRAY_ALIGNED_QUIET(Aligned, NEW_ARRAY_ALIGNED_QUIET) = mangled!("_Zna", "St11align_val_tRKSt9nothrow_t");
    }
    delete {
        DELETE = mangled!("_ZdlPv");
        DELETE_QUIET = mangled!("_ZdlPvRKSt9nothrow_t");
        DELETE_SIZED = mangled!("_ZdlPv", "");
        DELETE_ALIGNED = mangled!("_ZdlPvSt11align_val_t");
        DELETE_ALIGNED_QUIET = mangled!("_ZdlPvSt11align_val_tRKSt9nothrow_t");
        DELETE_SIZED_ALIGNED = mangled!("_ZdlPv", "St11align_val_t");
        DELETE_ARRAY = mangled!("_ZdaPv");
        DELETE_ARRAY_QUIET = mangled!("_ZdaPvRKSt9nothrow_t");
        DELETE_ARRAY_SIZED = mangled!("_ZdaPv", "");
        DELETE_ARRAY_ALIGNED = mangled!("_ZdaPvSt11align_val_t");
        DELETE_ARRAY_ALIGNED_QUIET = mangled!("_ZdaPvSt11align_val_tRKSt9nothrow_t");
        DELETE_ARRAY_SIZED_ALIGNED = mangled!("_ZdaPv", "St11align_val_t");
    }
}

//! C++'s `new` and `delete`.
//!
//! Those of the C++ library only call `malloc` and `free`, and mostly ours do that in their place. Those of jemalloc
//! and tcmalloc do not, and are recorded here. An exception may pass through these frames, so none holds any state
//! while a throwing function runs.

use super::malloc::{counted_free, counted_malloc, first_free, first_memalign};
use crate::{
    real::{self, Block, Real},
    recording::{allocate, release},
    start, sys,
    thread::THREAD,
};
use core::{
    ffi::{CStr, c_int},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

const CXX_LIBRARIES: [&CStr; 2] = [c"libstdc++.so.6", c"libc++abi.so.1"];
/// What `malloc` gives.
const DEFAULT_ALIGNMENT: usize = 16;

/// Whether the program has replaced neither an operator nor `malloc`.
static ARE_STANDARD: AtomicBool = AtomicBool::new(false);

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

    /// True: nothing but the C++ library and this one defines it.
    fn look_up(&self, hook: usize, has_next: bool, allocator: Option<&CStr>) -> bool {
        if has_next {
            self.real.look_up();
        }
        let file = (self.real.address() != 0).then(|| sys::file_at(self.real.address())).flatten();
        self.is_allocators.store(file.is_some() && file == allocator, Relaxed);
        let is_standard = |file: &CStr| CXX_LIBRARIES.iter().any(|name| file.to_bytes().ends_with(name.to_bytes()));
        file.is_none_or(is_standard) && sys::symbol(sys::RTLD_DEFAULT, self.real.name) == hook
    }

    /// The next definition, or else that of a C++ library which was loaded later, or for one plugin alone.
    fn find(&self) -> Option<F> {
        const RTLD_LAZY_NOLOAD: c_int = 1 | 4;
        if self.real.address() == 0 {
            let open = real::DLOPEN.get()?;
            let mut handles = CXX_LIBRARIES.iter().map(|file| unsafe { open(file.as_ptr(), RTLD_LAZY_NOLOAD) });
            self.real.look_up_in(THREAD.paused(|| handles.find(|handle| !handle.is_null()))?);
        }
        self.real.get()
    }
}

/// One form of `new`.
struct Form {
    operator: &'static Operator<New>,
    /// The same, or the one that differs only in that it does not throw.
    quiet: &'static Operator<New>,
    /// Whether its second argument is an alignment. The list below gives this, and then the quiet form.
    is_aligned: bool,
}

#[inline(always)]
unsafe fn new(size: usize, second: usize, third: usize, form: &'static Form) -> Block {
    if !form.is_aligned && ARE_STANDARD.load(Relaxed) {
        let block = counted_malloc(size.max(1));
        if !block.is_null() {
            return block;
        }
    }
    unsafe { other_new(size, second, third, form) }
}

#[inline(never)]
unsafe extern "C" fn other_new(size: usize, second: usize, third: usize, form: &Form) -> Block {
    start::ensure();
    let as_standard = || first_memalign(if form.is_aligned { second } else { DEFAULT_ALIGNMENT }, size.max(1));
    let block = match form.quiet.real.get() {
        _ if ARE_STANDARD.load(Relaxed) => as_standard(),
        Some(quiet) if form.operator.is_allocators.load(Relaxed) => {
            allocate(size, || unsafe { quiet(size, second, third) })
        }
        _ => core::ptr::null_mut(),
    };
    if !block.is_null() {
        return block;
    }
    if let Some(real) = form.operator.find() {
        return unsafe { real(size, second, third) };
    }
    let block = as_standard();
    if block.is_null() && !core::ptr::eq(form.operator, form.quiet) {
        sys::abort("out of memory in operator new\n");
    }
    block
}

#[inline(always)]
unsafe fn delete(block: Block, second: usize, third: usize, operator: &Operator<Delete>) {
    unsafe {
        if ARE_STANDARD.load(Relaxed) { counted_free(block) } else { other_delete(block, second, third, operator) }
    }
}

#[inline(never)]
unsafe extern "C" fn other_delete(block: Block, second: usize, third: usize, operator: &Operator<Delete>) {
    start::ensure();
    match operator.find() {
        Some(real) if operator.is_allocators.load(Relaxed) => {
            release(block);
            THREAD.paused(|| unsafe { real(block, second, third) });
        }
        Some(real) => unsafe { real(block, second, third) },
        None => unsafe { first_free(block) },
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
        new { $($new:ident($is_aligned:literal, $quiet:ident) = $new_name:expr;)* }
        delete { $($delete:ident = $delete_name:expr;)* }
    ) => {
        $(
            mod $new {
                use super::*;

                pub static OPERATOR: Operator<New> = Operator::new(concat!($new_name, "\0"));
                static FORM: Form = Form { operator: &OPERATOR, quiet: &$quiet::OPERATOR, is_aligned: $is_aligned };

                #[unsafe(export_name = $new_name)]
                pub unsafe extern "C" fn hook(size: usize, second: usize, third: usize) -> Block {
                    unsafe { new(size, second, third, &FORM) }
                }
            }
        )*
        $(
            mod $delete {
                use super::*;

                pub static OPERATOR: Operator<Delete> = Operator::new(concat!($delete_name, "\0"));

                #[unsafe(export_name = $delete_name)]
                pub unsafe extern "C" fn hook(block: Block, second: usize, third: usize) {
                    unsafe { delete(block, second, third, &OPERATOR) }
                }
            }
        )*

        pub fn look_up(has_own_malloc: bool) {
            // A search that fails is slow, and a C program would have twenty.
            let has_next = sys::symbol(sys::RTLD_NEXT, one::OPERATOR.real.name) != 0;
            let allocator = sys::file_at(real::MALLOC.address());
            let mut are_standard = !has_own_malloc;
            $(are_standard &= $new::OPERATOR.look_up($new::hook as *const () as usize, has_next, allocator);)*
            $(are_standard &= $delete::OPERATOR.look_up($delete::hook as *const () as usize, has_next, allocator);)*
            ARE_STANDARD.store(are_standard, Relaxed);
        }
    };
}

operators! {
    new {
        one(false, one_quiet) = mangled!("_Znw", "");
        one_quiet(false, one_quiet) = mangled!("_Znw", "RKSt9nothrow_t");
        one_aligned(true, one_aligned_quiet) = mangled!("_Znw", "St11align_val_t");
        one_aligned_quiet(true, one_aligned_quiet) = mangled!("_Znw", "St11align_val_tRKSt9nothrow_t");
        array(false, array_quiet) = mangled!("_Zna", "");
        array_quiet(false, array_quiet) = mangled!("_Zna", "RKSt9nothrow_t");
        array_aligned(true, array_aligned_quiet) = mangled!("_Zna", "St11align_val_t");
        array_aligned_quiet(true, array_aligned_quiet) = mangled!("_Zna", "St11align_val_tRKSt9nothrow_t");
    }
    delete {
        delete_one = mangled!("_ZdlPv");
        delete_one_quiet = mangled!("_ZdlPvRKSt9nothrow_t");
        delete_one_sized = mangled!("_ZdlPv", "");
        delete_one_aligned = mangled!("_ZdlPvSt11align_val_t");
        delete_one_aligned_quiet = mangled!("_ZdlPvSt11align_val_tRKSt9nothrow_t");
        delete_one_sized_aligned = mangled!("_ZdlPv", "St11align_val_t");
        delete_array = mangled!("_ZdaPv");
        delete_array_quiet = mangled!("_ZdaPvRKSt9nothrow_t");
        delete_array_sized = mangled!("_ZdaPv", "");
        delete_array_aligned = mangled!("_ZdaPvSt11align_val_t");
        delete_array_aligned_quiet = mangled!("_ZdaPvSt11align_val_tRKSt9nothrow_t");
        delete_array_sized_aligned = mangled!("_ZdaPv", "St11align_val_t");
    }
}

//! The malloc family, and jemalloc's additions to it.
//!
//! A real function is missing only while it is being looked up, when the loader copes with a failed allocation.

use crate::{
    real::{self, Block, first},
    recording::{self, allocate, reallocate, release},
    start, sys,
    thread::THREAD,
};
use core::{ffi::c_int, ptr::null_mut};

const ENOMEM: c_int = 12;
/// The bits of jemalloc's flags that hold the logarithm of an alignment.
const MALLOCX_ALIGNMENT: c_int = 0x3f;
const MALLOCX_ZERO: c_int = 0x40;

#[inline(always)]
fn real_malloc(size: usize) -> Block {
    real::MALLOC.get().map_or(null_mut(), |malloc| unsafe { malloc(size) })
}

#[inline(always)]
unsafe fn real_free(block: Block) {
    if let Some(free) = real::FREE.get() {
        unsafe { free(block) };
    }
}

pub fn first_memalign(alignment: usize, size: usize) -> Block {
    start::ensure();
    first::MEMALIGN.get().map_or(null_mut(), |first| unsafe { first(alignment, size) })
}

unsafe fn first_realloc(block: Block, size: usize) -> Block {
    start::ensure();
    first::REALLOC.get().map_or(null_mut(), |first| unsafe { first(block, size) })
}

pub unsafe fn first_free(block: Block) {
    start::ensure();
    if let Some(first) = first::FREE.get() {
        unsafe { first(block) };
    }
}

#[unsafe(no_mangle)]
extern "C" fn malloc(size: usize) -> Block {
    counted_malloc(size)
}

/// No allocator's `malloc` or `free` calls another hook, so this and [`counted_free`] only jump to them.
#[inline(always)]
pub fn counted_malloc(size: usize) -> Block {
    if THREAD.passes(size) { real_malloc(size) } else { sampled_malloc(size) }
}

#[cold]
#[inline(never)]
extern "C" fn sampled_malloc(size: usize) -> Block {
    recording::sample(size, &mut || real_malloc(size))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free(block: Block) {
    unsafe { counted_free(block) }
}

#[inline(always)]
pub unsafe fn counted_free(block: Block) {
    unsafe { if recording::may_be_sampled(block) { sampled_free(block) } else { real_free(block) } }
}

#[cold]
#[inline(never)]
unsafe extern "C" fn sampled_free(block: Block) {
    recording::release_if_sampled(block);
    unsafe { real_free(block) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free_sized(block: Block, _size: usize) {
    unsafe { first_free(block) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free_aligned_sized(block: Block, _alignment: usize, _size: usize) {
    unsafe { first_free(block) }
}

#[unsafe(no_mangle)]
extern "C" fn calloc(count: usize, size: usize) -> Block {
    allocate(count.saturating_mul(size), || real::CALLOC.get().map_or(null_mut(), |real| unsafe { real(count, size) }))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn realloc(block: Block, size: usize) -> Block {
    reallocate(block, size, || real::REALLOC.get().map_or(null_mut(), |real| unsafe { real(block, size) }))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn reallocarray(block: Block, count: usize, size: usize) -> Block {
    let Some(bytes) = count.checked_mul(size) else {
        unsafe { sys::__errno_location().write(ENOMEM) };
        return null_mut();
    };
    unsafe { first_realloc(block, bytes) }
}

#[unsafe(no_mangle)]
extern "C" fn aligned_alloc(alignment: usize, size: usize) -> Block {
    allocate(size, || real::ALIGNED_ALLOC.get().map_or(null_mut(), |real| unsafe { real(alignment, size) }))
}

#[unsafe(no_mangle)]
extern "C" fn memalign(alignment: usize, size: usize) -> Block {
    allocate(size, || real::MEMALIGN.get().map_or(null_mut(), |real| unsafe { real(alignment, size) }))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn posix_memalign(result: *mut Block, alignment: usize, size: usize) -> c_int {
    let mut status = ENOMEM;
    allocate(size, || {
        status = real::POSIX_MEMALIGN.get().map_or(ENOMEM, |real| unsafe { real(result, alignment, size) });
        if status == 0 { unsafe { result.read() } } else { null_mut() }
    });
    status
}

#[unsafe(no_mangle)]
extern "C" fn valloc(size: usize) -> Block {
    allocate(size, || real::VALLOC.get().map_or(null_mut(), |real| unsafe { real(size) }))
}

#[unsafe(no_mangle)]
extern "C" fn pvalloc(size: usize) -> Block {
    allocate(size, || real::PVALLOC.get().map_or(null_mut(), |real| unsafe { real(size) }))
}

// Some libraries call the next four wherever they exist, so they must also work without jemalloc.

#[unsafe(no_mangle)]
extern "C" fn mallocx(size: usize, flags: c_int) -> Block {
    start::ensure();
    if let Some(real) = real::MALLOCX.get() {
        return allocate(size, || unsafe { real(size, flags) });
    }
    let block = first_memalign(size_of::<usize>().max(1 << (flags & MALLOCX_ALIGNMENT)), size);
    if flags & MALLOCX_ZERO != 0 && !block.is_null() {
        unsafe { block.write_bytes(0, size) };
    }
    block
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rallocx(block: Block, size: usize, flags: c_int) -> Block {
    match real::RALLOCX.get() {
        Some(real) => reallocate(block, size, || unsafe { real(block, size, flags) }),
        None => unsafe { first_realloc(block, size) },
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn dallocx(block: Block, flags: c_int) {
    let Some(real) = real::DALLOCX.get() else { return unsafe { first_free(block) } };
    release(block);
    unsafe { real(block, flags) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sdallocx(block: Block, size: usize, flags: c_int) {
    let Some(real) = real::SDALLOCX.get() else { return unsafe { first_free(block) } };
    release(block);
    unsafe { real(block, size, flags) };
}

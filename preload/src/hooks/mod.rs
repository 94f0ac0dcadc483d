//! The functions that take the place of the C library's, and of the allocator's.
//!
//! Each has the contract of the function that it stands for, and passes its arguments on unchanged. That is the reason
//! for every call of a [`Real`](crate::real::Real) here.
#![expect(clippy::undocumented_unsafe_blocks, reason = "all have the reason above")]

mod exec;
mod malloc;
mod mmap;
mod operators;

pub use operators::look_up as look_up_operators;

use crate::{real, session::Session, start, unwind};
use core::ffi::{c_int, c_void};

#[unsafe(no_mangle)]
unsafe extern "C" fn dlclose(handle: *mut c_void) -> c_int {
    start::ensure();
    if let Some(session) = Session::get() {
        unwind::before_code_goes(session);
    }
    let status = real::DLCLOSE.get().map_or(-1, |close| unsafe { close(handle) });
    unwind::forget_code();
    status
}

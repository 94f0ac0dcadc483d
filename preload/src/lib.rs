//! The library that `heap` preloads. It passes each call on to the program's allocator, and writes those that it
//! samples into a ring that the recorder reads.
//!
//! One build serves glibc and musl: it takes only `dlsym` and a few such functions from the C library, and makes its own
//! system calls, which leave `errno` alone. It has no heap, holds no descriptor, starts no thread and takes no lock of
//! the loader's. Whatever goes wrong, the program's call still goes through.
#![cfg(feature = "freestanding")]
#![no_std]
#![feature(thread_local)]
#![expect(unsafe_code)]

mod hooks;
mod real;
mod recording;
mod sampled;
mod session;
mod start;
mod sys;
mod thread;
mod unwind;

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    sys::abort("tracehost's heap library failed\n")
}

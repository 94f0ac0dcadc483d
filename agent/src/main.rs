//! The recorder as a static program with no C library: an entry point, a heap and a panic handler.
#![no_std]
#![no_main]
#![expect(unsafe_code)]

extern crate alloc;

use alloc::vec::Vec;
use core::ffi::{CStr, c_char};
use talc::{ClaimOnOom, Span, Talc, Talck, locking::AssumeUnlockable};

/// Only the pages that are touched take memory.
static mut HEAP: [u8; 64 << 20] = [0; 64 << 20];

/// The program has one thread and no signal handler, so the heap needs no lock.
#[global_allocator]
static ALLOCATOR: Talck<AssumeUnlockable, ClaimOnOom> =
    // SAFETY: nothing else uses the array.
    Talc::new(unsafe { ClaimOnOom::new(Span::from_array(&raw mut HEAP)) }).lock();

// The kernel starts a program with the count of its arguments on the stack, and their addresses after it.
#[cfg(target_arch = "x86_64")]
core::arch::global_asm!(".globl _start", "_start:", "xor ebp, ebp", "mov rdi, rsp", "call {}", sym start);
#[cfg(target_arch = "aarch64")]
core::arch::global_asm!(".globl _start", "_start:", "mov x29, 0", "mov x0, sp", "bl {}", sym start);
#[cfg(target_arch = "arm")]
core::arch::global_asm!(".globl _start", "_start:", "mov r11, 0", "mov r0, sp", "bl {}", sym start);

/// # Safety
/// `stack` is the stack pointer with which the kernel started the program.
unsafe extern "C" fn start(stack: *const usize) -> ! {
    // SAFETY: the kernel put that many addresses of NUL-terminated strings there, and nothing changes them.
    let arguments: Vec<&CStr> = unsafe {
        let addresses = core::slice::from_raw_parts(stack.add(1).cast::<*const c_char>(), *stack);
        addresses.iter().map(|address| CStr::from_ptr(*address)).collect()
    };
    let arguments: Vec<&str> = arguments.iter().skip(1).map(|word| word.to_str().unwrap_or_default()).collect();
    tracehost_recorder::exit(tracehost_recorder::run(&arguments))
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    tracehost_recorder::abort(format_args!("the agent failed: {info}\n"))
}

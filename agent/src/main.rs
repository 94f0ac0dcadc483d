//! The recorder as a static program with no C library: an entry point, a heap and a panic handler.
#![no_std]
#![no_main]
#![expect(unsafe_code)]

extern crate alloc;

use alloc::vec::Vec;
use core::{
    alloc::Layout,
    ffi::{CStr, c_char},
};
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous};
use talc::{OomHandler, Span, Talc, Talck, locking::AssumeUnlockable};

/// The heap grows by at least this much. Only the pages that are touched take memory.
const HEAP_STEP: usize = 16 << 20;

struct Growing;

impl OomHandler for Growing {
    fn handle_oom(heap: &mut Talc<Self>, layout: Layout) -> Result<(), ()> {
        let size = layout.size().checked_add(HEAP_STEP).ok_or(())?;
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel chooses the address, so nothing else uses the memory.
        unsafe {
            let start = mmap_anonymous(core::ptr::null_mut(), size, access, MapFlags::PRIVATE).map_err(drop)?;
            heap.claim(Span::from_base_size(start.cast(), size)).map(drop)
        }
    }
}

/// The program has one thread and no signal handler, so the heap needs no lock.
#[global_allocator]
static ALLOCATOR: Talck<AssumeUnlockable, Growing> = Talc::new(Growing).lock();

// The kernel starts a program with the count of its arguments on the stack, then their addresses, and then those
// of its environment.
#[cfg(target_arch = "x86_64")]
core::arch::global_asm!(".globl _start", "_start:", "xor ebp, ebp", "mov rdi, rsp", "call {}", sym start);
#[cfg(target_arch = "aarch64")]
core::arch::global_asm!(".globl _start", "_start:", "mov x29, 0", "mov x0, sp", "bl {}", sym start);
#[cfg(target_arch = "arm")]
core::arch::global_asm!(".globl _start", "_start:", "mov r11, 0", "mov r0, sp", "bl {}", sym start);

/// # Safety
/// `stack` is the stack pointer with which the kernel started the program.
unsafe extern "C" fn start(stack: *const usize) -> ! {
    // SAFETY: the kernel put two such lists there, and the first has that many addresses.
    let arguments = unsafe { strings(stack.add(1).cast()) };
    // SAFETY: as above.
    let environment = unsafe { strings(stack.add(*stack + 2).cast()) };
    tracehost_recorder::exit(tracehost_recorder::run(arguments.get(1..).unwrap_or_default(), &environment))
}

/// # Safety
/// `list` holds the addresses of NUL-terminated strings that never change, and then a null pointer.
unsafe fn strings(list: *const *const c_char) -> Vec<&'static CStr> {
    // SAFETY: nothing after the null pointer is read.
    let addresses = (0..).map(|index| unsafe { *list.add(index) }).take_while(|address| !address.is_null());
    // SAFETY: each is such a string.
    addresses.map(|address| unsafe { CStr::from_ptr(address) }).collect()
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    tracehost_recorder::abort(format_args!("the agent failed: {info}\n"))
}

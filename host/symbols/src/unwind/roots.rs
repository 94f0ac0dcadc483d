//! The functions with which programs and threads start, by name.

use tracehost_model::FrameRole;

const ROOTS: &[&str] = &[
    // Entry points, and the loaders' own.
    "_start",
    "_start_c",
    "_start_main",
    "_dl_start_user",
    "_dlstart",
    "__dl__start",
    // What calls `main` in glibc, musl, uClibc and Bionic.
    "__libc_start_main",
    "__libc_start_main_impl",
    "__libc_start_call_main",
    "libc_start_main_stage2",
    "__uClibc_main",
    "__libc_init",
    // Threads and contexts.
    "clone",
    "clone3",
    "__clone",
    "__clone3",
    "__GI___clone",
    "__GI___clone3",
    "__bionic_clone",
    "thread_start",
    "start_thread",
    "__start_thread",
    "_ZL15__pthread_startPv",
    "__pthread_start(void*)",
    "__start_context",
];

/// Go's functions that leave a goroutine's stack for good, so that what they call starts a stack of its own.
pub(super) const GO_STACK_STARTS: [&str; 4] = ["runtime.mcall", "runtime.morestack", "runtime.clone", "runtime.goexit"];

pub(super) fn role_of(symbol: &str) -> FrameRole {
    match symbol.split('@').next().unwrap_or(symbol) {
        "main" => FrameRole::Main,
        name if ROOTS.contains(&name) => FrameRole::Root,
        _ => FrameRole::Inner,
    }
}

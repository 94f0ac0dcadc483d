//! tracehost against a real adbd, sshd and kernel. Run it with `cargo xtask device-test`, which boots the guest.
//! The ignored tests take minutes: add `--ignored` to run those.

mod binaries;
mod calls;
mod conformance;
mod faults;
mod ftrace;
mod guest;
mod heapprofd;
mod oprofile;
mod perf;
mod production;
mod relay;
mod restore;
mod rings;
mod simpleperf;
mod stat;
#[path = "../support/mod.rs"]
mod support;
mod system_calls;
mod traced;
mod waits;

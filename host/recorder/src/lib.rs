//! tracehost's own recorder. It is built into the static agent that the host pushes to a target, and into the
//! `tracehost` binary, which becomes it when it is run under the name [`AGENT`].
//!
//! It writes a perf.data in pipe mode, with the extra records of [`stream`]. It uses no C library, so the agent's
//! bytes depend on the Rust compiler alone. This crate knows no plugin, target or capture.
#![cfg_attr(not(test), no_std)]

extern crate alloc;

pub mod heap_stream;
#[cfg(target_os = "linux")]
mod linux;
pub mod pack;
pub mod site;
pub mod snapshot;
pub mod stream;

#[cfg(target_os = "linux")]
pub use linux::{Lender, clocks, exit, output::abort, run};

/// The name of the agent's file and process.
pub const AGENT: &str = "tracehost-agent";
/// The name of the process that starts the user's command, and of each run until its `exec`.
pub const LAUNCHER: &str = "tracehost-run";

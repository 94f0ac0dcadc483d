//! The whole product, through its binary, with nothing but Rust. Nothing here needs leave to profile.

mod command_line;
mod docs;
mod exporters;
mod guards;
mod inputs;
#[cfg(unix)]
mod outputs;
mod pinning;
mod projects;
mod promises;
#[cfg(target_os = "linux")]
mod recording;
#[path = "../support/mod.rs"]
mod support;

/// The committed capture, as an input.
const EXAMPLE: &str = "-i $ROOT/examples/capture";

//! Recording with the target's own Perfetto, on Android or Linux.
//!
//! The plugin's manifest must permit it to run `sh`, `perfetto`, `getprop` and `setprop`, and to read
//! `/data/misc/perfetto-traces/tracehost-*`.

mod client;
pub mod config;
pub mod service;
mod session;

pub use session::{Probes, Session, Setup};

//! The whole product, through its binary, with nothing but Rust. Nothing here needs leave to profile.

// The binary is not built a second time for this module's own test.
#[cfg(target_os = "linux")]
#[path = "../../host/cli/src/allocator.rs"]
mod allocator;
mod android_metrics;
mod archives;
mod authoring;
mod cases;
mod clocks;
mod command_line;
mod damage;
mod decoders;
mod docs;
mod exporters;
mod findings;
mod flame_graphs;
mod frame_timeline;
mod gate;
mod guards;
mod heapprofd;
mod host_pin;
mod inputs;
mod memory;
mod narrowing;
#[cfg(unix)]
mod outputs;
mod perf_records;
mod perfetto;
mod pinning;
#[cfg(unix)]
mod privacy;
mod projects;
mod promises;
mod query;
mod recognition;
#[cfg(target_os = "linux")]
mod recording;
#[cfg(target_os = "linux")]
mod rings;
mod runs;
mod slices;
#[path = "../support/mod.rs"]
mod support;
mod system_calls;
mod text_stacks;
mod trace_text;
mod trend;
mod vendoring;
mod view;
mod waits;
mod weights;

/// The committed capture, as an input.
const EXAMPLE: &str = "-i $ROOT/examples/capture";

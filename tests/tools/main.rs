//! tracehost against the real tools that it stands beside: perf, LLDB, a registry, debuginfod, viewers and compilers.
//! `.ci/install` installs them. Only processes that a test starts are profiled.

mod agent;
mod authoring;
mod intel_pt;
mod perf_script;
mod recording;
mod registry;
#[path = "../support/mod.rs"]
mod support;
mod symbols;
mod viewers;

/// The committed capture, as an input.
const EXAMPLE: &str = "-i $ROOT/examples/capture";
/// Builds `work`, without frame pointers.
const BUILD_WORK: &str = "cc -O2 -g -fomit-frame-pointer -o work $ROOT/tests/programs/work.c";

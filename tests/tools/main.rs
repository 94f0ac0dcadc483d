//! tracehost against the real tools that it stands beside: perf, LLDB, a registry, debuginfod, viewers and compilers.
//! `.ci/install` installs them. Only processes that a test starts are profiled.

mod agent;
mod annotate;
mod art;
mod authoring;
mod callgrind;
mod comparisons;
mod findings;
mod firefox;
mod fleets;
mod frames;
mod heap;
mod heapprofd;
mod intel_pt;
mod javascript;
mod jfr;
mod page;
mod perf_script;
mod pprof;
mod published;
mod publishing;
mod query;
mod recording;
mod registry;
mod runtimes;
mod secrets;
mod stacks;
#[path = "../support/mod.rs"]
mod support;
mod symbols;
mod totals;
mod trace_processor;
mod truth;
mod viewers;

/// The committed capture, as an input.
const EXAMPLE: &str = "-i $ROOT/examples/capture";
/// Builds `work`, without frame pointers.
const BUILD_WORK: &str = "cc -O2 -g -fomit-frame-pointer -o work $ROOT/tests/programs/work.c";

/// Builds the tutorial's program, `orders`, with its source beside it.
const BUILD_ORDERS: &str = "cp $ROOT/examples/tutorial/orders.cpp .; c++ -O2 -g -o orders orders.cpp";

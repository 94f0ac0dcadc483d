//! Hardware instruction traces, with what a decoder needs beside them.

use crate::{FileRange, ModuleId};
use std::collections::BTreeMap;

/// The trace of one CPU or of one thread.
#[derive(Debug, Clone, Default)]
pub struct TraceBuffer {
    /// The CPU, if it was recorded by CPU.
    pub cpu: Option<u32>,
    /// The thread, if it was recorded by thread.
    pub tid: Option<i32>,
    /// Its bytes, in order.
    pub pieces: Vec<FileRange>,
    /// How many times data was dropped.
    pub gaps: u32,
}

/// A binary in memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Image {
    /// The binary.
    pub module: ModuleId,
    /// The address of the mapping that was seen.
    pub address: u64,
    /// The offset in the file of that mapping. None if `address` is the binary's load address already.
    pub offset: Option<crate::FileOffset>,
}

/// A traced process, or the kernel as pid -1.
#[derive(Debug, Clone, Default)]
pub struct TracedProcess {
    /// Its id.
    pub pid: i32,
    /// Its threads.
    pub tids: Vec<i32>,
    /// What it had loaded.
    pub images: Vec<Image>,
}

/// A thread entering or leaving a CPU.
#[derive(Debug, Clone, Copy)]
pub struct Switch {
    /// In perf's time.
    pub time: u64,
    /// Whether it leaves.
    pub leaving: bool,
    /// Its process and thread.
    pub task: (i32, i32),
    /// The process and thread on the other side of the switch, or -1.
    pub other: (i32, i32),
}

/// One recording's hardware trace.
#[derive(Debug, Clone, Default)]
pub struct ProcessorTrace {
    /// The facts that the plugin API lists.
    pub properties: BTreeMap<String, String>,
    /// The buffers.
    pub buffers: Vec<TraceBuffer>,
    /// The processes.
    pub processes: Vec<TracedProcess>,
    /// Each CPU's switches, in time order.
    pub switches: BTreeMap<u32, Vec<Switch>>,
}

//! The options of `record` and `check`. They are spelled as `perf record` spells them.

use super::Result;
use alloc::{format, vec::Vec};
use core::str::FromStr;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum CallGraph {
    #[default]
    None,
    FramePointers,
    /// Copies this many bytes of each stack, beside the frame-pointer chain. None: as many as suit the rings.
    Dwarf(Option<u32>),
}

#[derive(Debug, Default)]
pub struct Options<'a> {
    /// None: standard output.
    pub output: Option<&'a str>,
    /// Whether to use the records of [`crate::stream`], which only tracehost reads.
    pub pack: bool,
    pub events: Vec<&'a str>,
    pub frequency: Option<u64>,
    pub period: Option<u64>,
    pub pids: Vec<i32>,
    /// Whether the descendants that those already have are recorded too.
    pub children: bool,
    /// Whether the process is a command that has yet to be run.
    pub is_launched: bool,
    /// The runtimes that were made to write perf maps for this recording alone.
    pub temporary_maps: Vec<&'a str>,
    /// Whether JVMs are asked for their perf maps.
    pub asks_jvms: bool,
    pub all_cpus: bool,
    pub monotonic: bool,
    pub call_graph: CallGraph,
    pub raw_samples: bool,
    pub switch_events: bool,
    pub syscalls: bool,
    /// Whether standard input lists uprobes.
    pub probes: bool,
    /// The group in tracefs of the probes that are defined.
    pub probe_group: Option<&'a str>,
    /// Of each CPU's ring.
    pub ring_bytes: Option<usize>,
    /// Uses only what Linux 3.10 has, whatever the kernel offers.
    pub oldest_kernel: bool,
    pub command_line: &'a [&'a str],
}

pub fn number<T: FromStr>(text: &str) -> Result<T> {
    text.parse().map_err(|_| format!("`{text}` is not a number in range"))
}

pub fn pid_list(text: &str) -> Result<Vec<i32>> {
    text.split(',').map(number).collect()
}

/// A count of pages, or of kilobytes with a `K`.
fn ring_bytes(text: &str) -> Result<usize> {
    Ok(match text.strip_suffix('K') {
        Some(kilobytes) => number::<usize>(kilobytes)?.saturating_mul(1024),
        None => number::<usize>(text)?.saturating_mul(rustix::param::page_size()),
    })
}

fn call_graph(text: &str) -> Result<CallGraph> {
    match text.split(',').collect::<Vec<_>>()[..] {
        ["fp"] => Ok(CallGraph::FramePointers),
        ["dwarf"] => Ok(CallGraph::Dwarf(None)),
        ["dwarf", size] => Ok(CallGraph::Dwarf(Some(number(size)?))),
        _ => Err(format!("`{text}` is neither fp nor dwarf")),
    }
}

impl<'a> Options<'a> {
    pub fn parse(command_line: &'a [&'a str]) -> Result<Self> {
        let mut options = Self { command_line, ..Self::default() };
        let mut words = command_line.iter().copied();
        while let Some(flag) = words.next() {
            let mut value = || words.next().ok_or_else(|| format!("{flag} needs a value"));
            match flag {
                "-o" => options.output = Some(value()?),
                "-e" => options.events.extend(value()?.split(',')),
                "-F" => options.frequency = Some(number(value()?)?),
                "-c" => options.period = Some(number(value()?)?),
                "-p" => options.pids.extend(pid_list(value()?)?),
                "-m" => options.ring_bytes = Some(ring_bytes(value()?)?),
                "-k" if value()? == "monotonic" => options.monotonic = true,
                "--call-graph" => options.call_graph = call_graph(value()?)?,
                "--temporary-maps" => options.temporary_maps.extend(value()?.split(',')),
                "--children" => options.children = true,
                "--launched" => options.is_launched = true,
                "--ask-jvms" => options.asks_jvms = true,
                "-a" => options.all_cpus = true,
                "-R" => options.raw_samples = true,
                "--switch-events" => options.switch_events = true,
                "--syscalls" => options.syscalls = true,
                "--probes" => options.probes = true,
                "--probe-group" => options.probe_group = Some(value()?),
                "--pack" => options.pack = true,
                "--oldest-kernel" => options.oldest_kernel = true,
                _ => return Err(format!("the option {flag} is unknown, or has a wrong value")),
            }
        }
        if options.events.is_empty() {
            return Err("-e is needed".into());
        }
        Ok(options)
    }
}

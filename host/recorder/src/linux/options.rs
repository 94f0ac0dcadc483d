//! The options of `record` and `check`. They are spelled as `perf record` spells them.

use super::Result;
use alloc::{format, vec::Vec};
use core::str::FromStr;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum CallGraph {
    #[default]
    None,
    FramePointers,
    /// Copies this many bytes of each stack, beside the frame-pointer chain.
    Dwarf(u32),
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
    pub all_cpus: bool,
    pub monotonic: bool,
    pub call_graph: CallGraph,
    pub raw_samples: bool,
    pub switch_events: bool,
    /// Of each CPU's ring.
    pub pages: Option<usize>,
    /// Uses only what Linux 3.10 has, whatever the kernel offers.
    pub oldest_kernel: bool,
    pub command_line: &'a [&'a str],
}

pub fn number<T: FromStr>(text: &str) -> Result<T> {
    text.parse().map_err(|_| format!("`{text}` is not a number in range"))
}

fn call_graph(text: &str) -> Result<CallGraph> {
    match text.split_once(',').unwrap_or((text, "8192")) {
        ("fp", _) => Ok(CallGraph::FramePointers),
        ("dwarf", size) => Ok(CallGraph::Dwarf(number(size)?)),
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
                "-p" => options.pids.extend(value()?.split(',').map(number::<i32>).collect::<Result<Vec<_>>>()?),
                "-m" => options.pages = Some(number(value()?)?),
                "-k" if value()? == "monotonic" => options.monotonic = true,
                "--call-graph" => options.call_graph = call_graph(value()?)?,
                "-a" => options.all_cpus = true,
                "-R" => options.raw_samples = true,
                "--switch-events" => options.switch_events = true,
                "--pack" => options.pack = true,
                "--oldest-kernel" => options.oldest_kernel = true,
                // Plugins built for API 1.0 ask for the start to be announced, which it always is.
                "--announce" => {}
                _ => return Err(format!("the option {flag} is unknown, or has a wrong value")),
            }
        }
        if options.events.is_empty() {
            return Err("-e is needed".into());
        }
        Ok(options)
    }
}

//! The user's options, and what each recorder makes of them. Nothing here touches a target.

use crate::{
    events,
    policy::{CallGraph, Rate},
    tool::Tool,
};
use tracehost_android::apps;
use tracehost_sdk::{Error, Result, recorder::Scope};

const DEFAULT_FREQUENCY: u64 = 2000;
/// Where only system calls are asked for. More would slow a program that makes few of them as much as tracing those does.
const FREQUENCY_BESIDE_SYSCALLS: u64 = 500;
/// A record's size has 16 bits. simpleperf refuses this size itself.
const LARGEST_COPY: u64 = 65528;

#[derive(serde::Deserialize, Default)]
#[serde(default, rename_all = "kebab-case")]
pub struct Options {
    pub event: Vec<String>,
    pub freq: Option<u64>,
    pub count: Option<u64>,
    pub call_graph: Option<String>,
    pub stack_size: Option<u64>,
    pub buffer_size: Option<u64>,
    pub keep_stacks: bool,
    pub pid: Vec<u64>,
    pub process: Vec<String>,
    pub no_children: bool,
    pub all_cpus: bool,
    pub app: Option<String>,
    pub launch: Option<String>,
    pub raw_samples: bool,
    pub off_cpu: bool,
    pub syscalls: bool,
    pub calls: Vec<String>,
    pub usdt: Vec<String>,
    pub binary: Vec<String>,
    pub keep_env: bool,
    pub no_attach: bool,
    pub keep_governor: bool,
    pub tool: Option<String>,
    pub push: Option<String>,
}

impl Options {
    pub fn check(&self) -> Result {
        let problem = if self.freq == Some(0) || self.count == Some(0) {
            "--freq and --count must be above 0".into()
        } else if self.stack_size.is_some_and(|size| !(8..=64 << 10).contains(&size)) {
            "--stack-size must be from 8 to 64K".into()
        } else if self.buffer_size.is_some_and(|size| !(128 << 10..=1 << 30).contains(&size)) {
            "--buffer-size must be from 128K to 1G".into()
        } else if self.launch.is_some() && self.app.is_none() {
            "--launch needs --app PACKAGE".into()
        } else if !self.binary.is_empty() && !self.has_probes() {
            "--binary needs --calls or --usdt".into()
        } else if let Some(option) = self.tracing_option()
            && (self.app.is_some() || self.tool.as_ref().is_some_and(|tool| tool != "builtin"))
        {
            format!(
                "{option} needs tracehost's own recorder, so it takes no other --tool, and --process in place of --app"
            )
        } else if let Some(app) = self.app.as_ref().filter(|app| !apps::is_package(app)) {
            format!("`{app}` is not the name of a package")
        } else {
            return Ok(());
        };
        Err(Error::Usage(problem))
    }

    pub fn has_probes(&self) -> bool {
        !self.calls.is_empty() || !self.usdt.is_empty()
    }

    /// The first of the options that trace calls, if one was given.
    pub fn tracing_option(&self) -> Option<&'static str> {
        let options =
            [("--syscalls", self.syscalls), ("--calls", !self.calls.is_empty()), ("--usdt", !self.usdt.is_empty())];
        options.into_iter().find_map(|(name, is_given)| is_given.then_some(name))
    }

    pub fn events(&self) -> Vec<String> {
        self.event.iter().flat_map(|list| events::split(list)).collect()
    }

    pub fn rate(&self) -> Rate {
        let wants_only_syscalls = self.syscalls && self.event.is_empty() && !self.off_cpu;
        let default = if wants_only_syscalls { FREQUENCY_BESIDE_SYSCALLS } else { DEFAULT_FREQUENCY };
        match self.count {
            Some(count) => Rate::Period(count),
            None => Rate::Frequency(self.freq.unwrap_or(default)),
        }
    }

    pub fn call_graph(&self, tool: Tool, scope: &Scope, arch: &str) -> CallGraph {
        let can_unwind = tool.is_simpleperf()
            || ["x86_64", "aarch64"].contains(&arch)
            || (tool == Tool::Builtin && arch.starts_with("arm"));
        match self.call_graph.as_deref() {
            Some("none") => CallGraph::None,
            Some("fp") => CallGraph::FramePointers,
            None if !can_unwind => CallGraph::FramePointers,
            _ => CallGraph::Dwarf(self.copied_bytes(tool, scope)),
        }
    }

    fn copied_bytes(&self, tool: Tool, scope: &Scope) -> Option<u64> {
        let is_busy = *scope == Scope::AllCpus || self.off_cpu || self.syscalls;
        match (self.stack_size, tool) {
            (Some(size), Tool::Simpleperf { .. }) => Some(size.min(LARGEST_COPY - 8) / 8 * 8),
            (Some(size), _) => Some(size.min(LARGEST_COPY) / 8 * 8),
            // simpleperf unwinds as it records, so there the largest copy costs no disk.
            (None, Tool::Simpleperf { .. }) => None,
            // The agent chooses by the size of the buffers that it gets.
            (None, Tool::Builtin) => is_busy.then_some(16 << 10),
            (None, Tool::Perf(..)) => Some(if is_busy { 8 << 10 } else { 16 << 10 }),
        }
    }

    /// A warning for each option that was given, and that this recorder will not follow.
    pub fn ignored(&self, tool: Tool, call_graph: CallGraph) -> Vec<&'static str> {
        let events = self.events();
        let discrete = events.iter().filter(|event| events::is_discrete(event)).count();
        let is_perf_before = |major, minor| matches!(tool, Tool::Perf(..)) && !tool.is_perf_since(major, minor);
        let copies = matches!(call_graph, CallGraph::Dwarf(_)) && !is_perf_before(3, 12);
        let warnings = [
            (
                self.freq.is_some() && discrete > 0 && discrete == events.len(),
                "--freq is ignored: each tracepoint and context switch is recorded; --count N keeps one in N",
            ),
            (
                is_perf_before(4, 4) && self.count.is_none() && (1..events.len()).contains(&discrete),
                "perf before 4.4 has one rate for all events, so only some tracepoints and context switches are recorded",
            ),
            (
                is_perf_before(4, 16) && self.count.is_some_and(|count| count > 1) && discrete > 0,
                "--count is ignored for tracepoints by perf before 4.16",
            ),
            (
                matches!(tool, Tool::Perf(..)) && self.off_cpu && self.count.is_some() && discrete > 0,
                "--count is ignored for tracepoints by perf with --off-cpu",
            ),
            (
                self.call_graph.as_deref() == Some("dwarf") && !copies,
                "--call-graph dwarf is ignored by perf before 3.12, so frame pointers are used",
            ),
            (
                self.no_children && self.pid.is_empty() && self.process.is_empty(),
                "--no-children is ignored without -p or --process",
            ),
            (self.stack_size.is_some() && !copies, "--stack-size is ignored: only --call-graph dwarf copies stacks"),
            (self.keep_stacks && !copies, "--keep-stacks is ignored: only --call-graph dwarf copies stacks"),
            (
                self.keep_stacks && copies && tool.is_simpleperf(),
                "--keep-stacks is ignored: simpleperf unwinds on the device",
            ),
        ];
        warnings.into_iter().filter(|(applies, _)| *applies).map(|(_, warning)| warning).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn system_calls_lower_the_default_rate_only_where_no_profile_is_asked_for() {
        let syscalls = || Options { syscalls: true, ..Options::default() };
        for (options, expected) in [
            (syscalls(), 500),
            (Options { freq: Some(4000), ..syscalls() }, 4000),
            (Options { off_cpu: true, ..syscalls() }, 2000),
            (Options { event: vec!["cycles".into()], ..syscalls() }, 2000),
        ] {
            assert!(matches!(options.rate(), Rate::Frequency(rate) if rate == expected), "{expected}");
        }
    }

    #[test]
    fn each_option_that_is_ignored_gets_a_warning() {
        let events = |list: &str| Options { event: vec![list.into()], ..Options::default() };
        let copying = || Options { keep_stacks: true, stack_size: Some(4096), ..Options::default() };
        for (options, tool, expected) in [
            (copying(), Tool::Builtin, &[][..]),
            (copying(), Tool::Simpleperf { modern: true }, &["--keep-stacks"]),
            (Options { call_graph: Some("fp".into()), ..copying() }, Tool::Builtin, &["--stack-size", "--keep-stacks"]),
            (Options { call_graph: Some("dwarf".into()), ..Options::default() }, Tool::Perf(3, 4), &["--call-graph"]),
            (Options { freq: Some(99), ..events("cs") }, Tool::Builtin, &["--freq"]),
            (Options { freq: Some(99), ..events("cs,cycles") }, Tool::Perf(6, 1), &[]),
            (events("cs,cycles"), Tool::Perf(4, 1), &["perf"]),
        ] {
            let warnings = options.ignored(tool, options.call_graph(tool, &Scope::Command, "x86_64"));
            assert_eq!(warnings.iter().flat_map(|warning| warning.split(' ').next()).collect::<Vec<_>>(), expected);
        }
    }
}

//! Which flags for which recorder. Nothing here touches a target.

use tracehost_plugin_shared::recorder::{ANNOUNCER, Scope};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Tool {
    /// Linux perf, with its version.
    Perf(u32, u32),
    /// Android's. Since Android 9 it can choose its clock and say when it has started.
    Simpleperf { modern: bool },
    /// The host's own, which takes perf's flags.
    Builtin,
}

#[derive(Debug, Clone)]
pub struct Plan {
    pub tool: Tool,
    pub program: String,
    pub output: String,
    pub scope: Scope,
    /// Empty for the default.
    pub events: Vec<String>,
    pub has_cycles: bool,
    pub frequency: u64,
    pub call_graph: String,
    pub stack_size: u64,
    pub raw_samples: bool,
    pub off_cpu: bool,
    pub is_root: bool,
    pub realtime: bool,
    pub sets_clock: bool,
    pub kernel_chains: bool,
}

/// Reads `perf version 6.1.76`. A build that does not say is taken to be old.
pub fn perf_version(text: &str) -> Tool {
    let mut numbers = text.split(|c: char| !c.is_ascii_digit()).filter_map(|number| number.parse().ok());
    Tool::Perf(numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
}

impl Plan {
    fn is_simpleperf(&self) -> bool {
        matches!(self.tool, Tool::Simpleperf { .. })
    }

    fn since(&self, major: u32, minor: u32) -> bool {
        matches!(self.tool, Tool::Perf(has_major, has_minor) if (has_major, has_minor) >= (major, minor))
    }

    pub fn announces(&self) -> bool {
        self.tool != Tool::Simpleperf { modern: false }
    }

    fn event_names(&self) -> Vec<String> {
        let default = match (self.has_cycles, self.is_simpleperf()) {
            (false, _) => "cpu-clock",
            (true, true) => "cpu-cycles",
            (true, false) => "cycles",
        };
        if self.events.is_empty() { vec![default.into()] } else { self.events.clone() }
    }

    /// The boot clock is ftrace's, but the kernel cannot read it from the interrupt of a hardware counter.
    pub fn clock(&self) -> Option<&'static str> {
        let is_timer =
            self.event_names().iter().all(|event| event.starts_with("cpu-clock") || event.starts_with("task-clock"));
        let can = self.since(4, 1) || matches!(self.tool, Tool::Builtin | Tool::Simpleperf { modern: true });
        (can && self.sets_clock).then_some(if is_timer && self.tool != Tool::Builtin {
            "boottime"
        } else {
            "monotonic"
        })
    }

    pub fn argv(&self) -> Vec<String> {
        let (simple, frequency) = (self.is_simpleperf(), self.frequency.to_string());
        let (events, dwarf) = (self.event_names(), format!("dwarf,{}", self.stack_size));
        let mut argv = vec![&*self.program, "record", "-o", &self.output, if simple { "-f" } else { "-F" }, &frequency];
        argv.extend(events.iter().flat_map(|event| ["-e", event]));
        argv.extend(self.scope.flags());
        argv.extend(self.clock().into_iter().flat_map(|clock| [if simple { "--clockid" } else { "-k" }, clock]));
        let is_old = matches!(self.tool, Tool::Perf(..)) && !self.since(3, 12);
        let optional: [(bool, &[&str]); 15] = [
            (self.call_graph != "none" && is_old, &["-g"]),
            (self.call_graph == "fp" && !is_old, &["--call-graph", "fp"]),
            // simpleperf unwinds as it records, so there the largest copy costs no disk.
            (
                self.call_graph == "dwarf" && !is_old,
                &["--call-graph", if simple && self.stack_size == 0 { "dwarf" } else { &dwarf }],
            ),
            (!self.kernel_chains, &["--user-callchains"]),
            (self.off_cpu, &[if simple { "--trace-offcpu" } else { "--off-cpu" }]),
            (self.raw_samples && !simple, &["-R"]),
            (self.realtime && !simple, &["-r", "80"]),
            // Otherwise perf would leave copies of binaries in the target's ~/.debug.
            (self.since(0, 0), &["-N"]),
            // Without this, binaries that only call chains pass through get no build id.
            (self.since(4, 6), &["--buildid-all"]),
            (self.since(4, 9), &["--sample-cpu"]),
            // Watching for BPF programs adds a second to perf's exit.
            (self.since(5, 1) && self.scope != Scope::AllCpus, &["--no-bpf-event"]),
            // Only root may lock enough memory for a second of copied stacks.
            (!simple && self.is_root && self.call_graph == "dwarf", &["-m", "2048"]),
            (self.tool == Tool::Simpleperf { modern: true }, &["--start_profiling_fd", "1"]),
            (self.since(0, 0), &ANNOUNCER),
            (self.tool == Tool::Builtin, &["--announce"]),
        ];
        argv.into_iter()
            .chain(optional.into_iter().filter(|flags| flags.0).flat_map(|flags| flags.1.iter().copied()))
            .map(String::from)
            .collect()
    }

    /// Gives up whatever the recorder's log objects to, if the user did not ask for it. False: nothing is left to try.
    pub fn retreat(&mut self, log: &str) -> bool {
        let says = |signs: &[&str]| signs.iter().any(|sign| log.contains(sign));
        if self.realtime && says(&["realtime priority"]) {
            self.realtime = false;
        } else if self.clock().is_some() && says(&["clockid"]) {
            self.sets_clock = false;
        } else if self.events.is_empty() && self.has_cycles && says(&["not supported", "doesn't support", "No such"]) {
            self.has_cycles = false;
        } else if self.kernel_chains && self.since(5, 3) && !self.is_root && says(&["perf_event_paranoid"]) {
            // perf leaves the kernel's samples out by itself, but not its part of call chains.
            self.kernel_chains = false;
        } else {
            return false;
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(tool: Tool, scope: Scope) -> Plan {
        Plan {
            tool,
            scope,
            program: "p".into(),
            output: "o".into(),
            events: Vec::new(),
            has_cycles: true,
            frequency: 2000,
            call_graph: "dwarf".into(),
            stack_size: 8192,
            raw_samples: true,
            off_cpu: false,
            is_root: false,
            realtime: true,
            sets_clock: true,
            kernel_chains: true,
        }
    }

    #[test]
    fn each_recorder_gets_only_the_flags_that_it_has() {
        for (tool, scope, flags) in [
            (
                perf_version("perf version 6.1.76"),
                Scope::Processes("1,2".into()),
                "-F 2000 -e cycles -p 1,2 -k monotonic --call-graph dwarf,8192 -R -r 80 -N --buildid-all --sample-cpu --no-bpf-event",
            ),
            (perf_version("perf version 3.4"), Scope::AllCpus, "-F 2000 -e cycles -a -g -R -r 80 -N"),
            (
                Tool::Simpleperf { modern: true },
                Scope::App("a.b".into()),
                "-f 2000 -e cpu-cycles --app a.b --clockid monotonic --call-graph dwarf,8192 --start_profiling_fd 1",
            ),
            (Tool::Simpleperf { modern: false }, Scope::AllCpus, "-f 2000 -e cpu-cycles -a --call-graph dwarf,8192"),
        ] {
            assert_eq!(
                plan(tool, scope).argv().join(" ").split(" -- ").next(),
                Some(&*format!("p record -o o {flags}"))
            );
        }
    }

    #[test]
    fn only_defaults_are_given_up() {
        let mut default = plan(Tool::Perf(6, 1), Scope::AllCpus);
        let mut chosen = Plan { events: vec!["cycles".into()], ..default.clone() };
        assert!(
            default.retreat("The cycles event is not supported.")
                && default.argv().join(" ").contains("-e cpu-clock -a -k boottime")
        );
        assert!(!chosen.retreat("The cycles event is not supported."));
        assert!(
            chosen.retreat("Could not set realtime priority.") && !chosen.retreat("Could not set realtime priority.")
        );
    }
}

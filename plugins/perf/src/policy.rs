//! Which flags for which recorder. Nothing here touches a target.

use crate::{calls::Calls, events, runtimes::RUNTIMES, tool::Tool};
use tracehost_android::simpleperf;
use tracehost_sdk::recorder::{ANNOUNCER, LOG_DESCRIPTOR, Scope};

const SWITCH_TRACEPOINT: &str = "sched:sched_switch";
const SWITCH_EVENT: &str = "context-switches";
const USUAL_PAGE: u64 = 4096;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Rate {
    /// Samples a second. Discrete events are all sampled.
    Frequency(u64),
    /// Events for each sample.
    Period(u64),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum CallGraph {
    None,
    FramePointers,
    /// Copies this many bytes of each stack. None: as many as simpleperf does by itself.
    Dwarf(Option<u64>),
}

/// What is recorded of waits, from the most to the least.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Waits {
    /// A stack and the thread's state at each switch out, and a record of each switch.
    Tracepoint,
    /// The same without the state, where tracefs cannot be read.
    SoftwareEvent,
    /// No stacks, where the kernel's events may not be sampled.
    SwitchRecords,
    None,
}

#[derive(Debug, Clone)]
pub struct Plan {
    pub tool: Tool,
    pub program: String,
    /// Where the recorder writes. The agent streams instead.
    pub output: String,
    pub scope: Scope,
    /// Empty for the default.
    pub events: Vec<String>,
    pub has_cycles: bool,
    pub rate: Rate,
    pub call_graph: CallGraph,
    pub is_default_call_graph: bool,
    /// Of each CPU, in bytes.
    pub buffer_size: Option<u64>,
    /// Whether the scope is the user's command.
    pub is_launched: bool,
    /// Whether the children that the scope's processes already have are recorded too.
    pub follows_children: bool,
    /// Whether the command's runtimes were made to write perf maps.
    pub has_temporary_maps: bool,
    pub asks_jvms: bool,
    pub raw_samples: bool,
    pub calls: Calls,
    pub waits: Waits,
    pub is_root: bool,
    pub realtime: bool,
    pub sets_clock: bool,
    pub build_ids_in_mappings: bool,
    /// False once the recorder was refused the kernel's side, and does not leave it out by itself.
    pub samples_kernel: bool,
}

fn add(argv: &mut Vec<String>, words: &[&str]) {
    argv.extend(words.iter().map(|word| word.to_string()));
}

fn add_those_that_apply(argv: &mut Vec<String>, optional: &[(bool, &[&str])]) {
    for (applies, flags) in optional {
        if *applies {
            add(argv, flags);
        }
    }
}

impl Plan {
    fn event_names(&self) -> Vec<String> {
        if self.events.is_empty() {
            vec![if self.has_cycles { "cycles" } else { "cpu-clock" }.into()]
        } else {
            self.events.clone()
        }
    }

    /// The event that gives the stacks of waits, unless the user has asked for it already.
    fn wait_event(&self) -> Option<&'static str> {
        let event = match self.waits {
            Waits::Tracepoint => SWITCH_TRACEPOINT,
            Waits::SoftwareEvent => SWITCH_EVENT,
            Waits::SwitchRecords | Waits::None => return None,
        };
        (!self.events.iter().any(|other| other == event)).then_some(event)
    }

    /// The kernel refuses the boot clock to hardware counters and tracepoints, and JIT compilers use this one.
    pub fn clock(&self) -> Option<&'static str> {
        let can =
            self.tool.is_perf_since(4, 1) || matches!(self.tool, Tool::Builtin | Tool::Simpleperf { modern: true });
        (can && self.sets_clock).then_some("monotonic")
    }

    pub fn argv(&self) -> Vec<String> {
        let mut argv = vec![self.program.clone(), "record".into()];
        match self.tool {
            Tool::Builtin => self.add_builtin_flags(&mut argv),
            Tool::Perf(..) => self.add_perf_flags(&mut argv),
            Tool::Simpleperf { modern } => self.add_simpleperf_flags(&mut argv, modern),
        }
        argv
    }

    fn add_rate(&self, argv: &mut Vec<String>, frequency_flag: &str) {
        match self.rate {
            Rate::Frequency(hertz) => add(argv, &[frequency_flag, &hertz.to_string()]),
            Rate::Period(count) => add(argv, &["-c", &count.to_string()]),
        }
    }

    /// The flags that all recorders spell nearly alike.
    fn add_common_flags(&self, argv: &mut Vec<String>, clock_flag: &str) {
        add(argv, &self.scope.flags());
        if let Some(size) = self.buffer_size.map(u64::next_power_of_two) {
            let takes_size = self.tool == Tool::Builtin || self.tool.is_perf_since(3, 13);
            add(argv, &["-m", &if takes_size { format!("{}K", size >> 10) } else { (size / USUAL_PAGE).to_string() }]);
        }
        if let Some(clock) = self.clock() {
            add(argv, &[clock_flag, clock]);
        }
        let is_old_perf = matches!(self.tool, Tool::Perf(..)) && !self.tool.is_perf_since(3, 12);
        match self.call_graph {
            CallGraph::None => {}
            _ if is_old_perf => add(argv, &["-g"]),
            CallGraph::FramePointers => add(argv, &["--call-graph", "fp"]),
            CallGraph::Dwarf(None) => add(argv, &["--call-graph", "dwarf"]),
            CallGraph::Dwarf(Some(size)) => add(argv, &["--call-graph", &format!("dwarf,{size}")]),
        }
    }

    fn add_builtin_flags(&self, argv: &mut Vec<String>) {
        add(argv, &["--pack"]);
        self.add_rate(argv, "-F");
        for event in self.event_names().into_iter().chain(self.wait_event().map(|event| format!("{event}/period=1/"))) {
            add(argv, &["-e", &event]);
        }
        self.add_common_flags(argv, "-k");
        argv.extend_from_slice(&self.calls.flags);
        let optional: [(bool, &[&str]); 6] = [
            (self.waits != Waits::None, &["--switch-events"]),
            (self.raw_samples, &["-R"]),
            (self.is_launched, &["--launched"]),
            (self.follows_children, &["--children"]),
            (self.has_temporary_maps, &["--temporary-maps", RUNTIMES]),
            (self.asks_jvms, &["--ask-jvms"]),
        ];
        add_those_that_apply(argv, &optional);
    }

    /// A tracepoint can have only the common rate. So beside one, that is 1, and the other events state their own.
    fn add_perf_events(&self, argv: &mut Vec<String>) {
        let names = self.event_names();
        let (is_frequency, term) = match self.rate {
            Rate::Frequency(hertz) => (true, format!("freq={hertz}")),
            Rate::Period(count) => (false, format!("period={count}")),
        };
        let takes_each = |event: &String| is_frequency && events::is_discrete(event);
        let is_mixed = self.wait_event().is_some() || (names.iter().any(takes_each) && self.tool.is_perf_since(4, 4));
        if is_mixed || names.iter().all(takes_each) {
            add(argv, &["-c", "1"]);
        } else {
            self.add_rate(argv, "-F");
        }
        for event in &names {
            add(
                argv,
                &["-e", &if is_mixed && !takes_each(event) { events::with_rate(event, &term) } else { event.clone() }],
            );
        }
        if let Some(event) = self.wait_event() {
            add(argv, &["-e", event]);
        }
        // With the period among its fields, a tracepoint is sampled every time.
        if !is_mixed && matches!(self.rate, Rate::Period(2..)) && self.tool.is_perf_since(4, 16) {
            add(argv, &["--no-period"]);
        }
    }

    fn add_perf_flags(&self, argv: &mut Vec<String>) {
        let since = |major, minor| self.tool.is_perf_since(major, minor);
        add(argv, &["-o", &self.output]);
        self.add_perf_events(argv);
        self.add_common_flags(argv, "-k");
        let maps_have_ids = since(5, 12) && self.build_ids_in_mappings;
        let optional: [(bool, &[&str]); 9] = [
            (!self.samples_kernel, &["--user-callchains"]),
            (self.waits != Waits::None, &["--switch-events"]),
            (self.raw_samples, &["-R"]),
            (self.realtime, &["-r", "80"]),
            // Only this tells a binary from the one that replaced it during the recording.
            (maps_have_ids, &["--buildid-mmap"]),
            // Without this, binaries that only call chains pass through get no build id.
            (since(4, 6) && !maps_have_ids, &["--buildid-all"]),
            (since(4, 9), &["--sample-cpu"]),
            // Watching for BPF programs adds a second to perf's exit.
            (since(5, 1) && self.scope != Scope::AllCpus, &["--no-bpf-event"]),
            // Only root may lock enough memory for a second of copied stacks.
            (
                self.is_root && self.buffer_size.is_none() && matches!(self.call_graph, CallGraph::Dwarf(_)),
                &["-m", "2048"],
            ),
        ];
        add_those_that_apply(argv, &optional);
        // Otherwise perf would leave copies of binaries in the target's ~/.debug.
        add(argv, &["-N"]);
        add(argv, &ANNOUNCER);
    }

    /// A rate applies to the events that follow it.
    fn add_simpleperf_flags(&self, argv: &mut Vec<String>, modern: bool) {
        add(argv, &["-o", &self.output]);
        self.add_rate(argv, "-f");
        let is_frequency = matches!(self.rate, Rate::Frequency(_));
        let (every_time, at_rate): (Vec<_>, Vec<_>) =
            self.event_names().into_iter().partition(|event| is_frequency && events::is_discrete(event));
        for event in &at_rate {
            let (_, modifiers) = events::name_and_modifiers(event);
            let has_side = !modifiers.is_empty();
            let side = if self.samples_kernel || has_side { "" } else { ":u" };
            add(argv, &["-e", &(simpleperf::event_name(event) + side)]);
        }
        for event in &every_time {
            add(argv, &["-c", "1", "-e", &simpleperf::event_name(event)]);
        }
        self.add_common_flags(argv, "--clockid");
        if self.waits != Waits::None {
            add(argv, &["--trace-offcpu"]);
        }
        if modern {
            add(argv, &["--start_profiling_fd", LOG_DESCRIPTOR]);
        }
    }

    /// Gives up whatever the recorder's log objects to, as far as the user would want. False: nothing is left to try.
    pub fn retreat(&mut self, log: &str) -> bool {
        let says = |signs: &[&str]| signs.iter().any(|sign| log.contains(sign));
        let is_unsupported = says(&["not supported", "doesn't support", "No such"]);
        let is_simpleperf = self.tool.is_simpleperf();
        if self.realtime && says(&["realtime priority"]) {
            self.realtime = false;
        } else if self.clock().is_some() && says(&["clockid"]) {
            self.sets_clock = false;
        } else if self.build_ids_in_mappings && says(&["build id in mmap", "buildid-mmap"]) {
            self.build_ids_in_mappings = false;
        } else if self.is_default_call_graph && self.call_graph != CallGraph::FramePointers && says(&["copy stacks"]) {
            self.call_graph = CallGraph::FramePointers;
        } else if is_simpleperf && self.waits != Waits::None && says(&["sched_switch", "tracepoint events"]) {
            self.waits = Waits::None;
        } else if !is_simpleperf && self.waits == Waits::Tracepoint && says(&["sched_switch", "tracefs", "tracepoint"])
        {
            self.waits = Waits::SoftwareEvent;
        } else if self.waits == Waits::SoftwareEvent && says(&[SWITCH_EVENT, "perf_event_paranoid"]) {
            self.waits = Waits::SwitchRecords;
        } else if is_simpleperf && self.samples_kernel && !self.is_root && (is_unsupported || says(&["kernel samples"]))
        {
            // simpleperf has the same words for an event that is missing and for one whose kernel side is denied.
            self.samples_kernel = false;
        } else if self.events.is_empty() && self.has_cycles && is_unsupported {
            self.has_cycles = false;
            self.samples_kernel = true;
        } else if self.samples_kernel
            && self.tool.is_perf_since(5, 3)
            && !self.is_root
            && says(&["perf_event_paranoid"])
        {
            // perf leaves the kernel's samples out by itself, but not its part of call chains.
            self.samples_kernel = false;
        } else {
            return false;
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIMPLEPERF: Tool = Tool::Simpleperf { modern: true };

    fn plan(tool: Tool, events: &[&str]) -> Plan {
        Plan {
            tool,
            scope: Scope::Processes("1,2".into()),
            program: "p".into(),
            output: "o".into(),
            events: events.iter().map(|event| event.to_string()).collect(),
            has_cycles: true,
            rate: Rate::Frequency(2000),
            call_graph: CallGraph::Dwarf(Some(8192)),
            is_default_call_graph: true,
            buffer_size: None,
            is_launched: false,
            follows_children: false,
            has_temporary_maps: false,
            asks_jvms: false,
            raw_samples: false,
            calls: Calls::default(),
            waits: Waits::None,
            is_root: false,
            realtime: false,
            sets_clock: true,
            build_ids_in_mappings: true,
            samples_kernel: true,
        }
    }

    fn flags(plan: &Plan) -> String {
        plan.argv()[2..].join(" ").split(" -- ").next().unwrap().into()
    }

    #[test]
    fn each_recorder_gets_only_the_flags_that_it_has() {
        let common = "-F 2000 -e cycles -p 1,2 -k monotonic --call-graph dwarf,8192";
        for (tool, expected) in [
            (Tool::Builtin, format!("--pack {common}")),
            (Tool::Perf(6, 1), format!("-o o {common} --buildid-mmap --sample-cpu --no-bpf-event -N")),
            (Tool::Perf(4, 9), format!("-o o {common} --buildid-all --sample-cpu -N")),
            (Tool::Perf(3, 4), "-o o -F 2000 -e cycles -p 1,2 -g -N".into()),
            (
                SIMPLEPERF,
                "-o o -f 2000 -e cpu-cycles -p 1,2 --clockid monotonic --call-graph dwarf,8192 --start_profiling_fd 9"
                    .into(),
            ),
            (Tool::Simpleperf { modern: false }, "-o o -f 2000 -e cpu-cycles -p 1,2 --call-graph dwarf,8192".into()),
        ] {
            assert_eq!(flags(&plan(tool, &[])), expected);
        }
    }

    #[test]
    fn a_buffers_size_is_a_power_of_two_in_each_recorders_unit() {
        for (tool, expected) in [(Tool::Builtin, "4096K"), (Tool::Perf(6, 1), "4096K"), (SIMPLEPERF, "1024")] {
            let flags = flags(&Plan { buffer_size: Some(3 << 20), is_root: true, ..plan(tool, &[]) });
            assert!(flags.contains(&format!("-m {expected} ")) && flags.matches("-m ").count() == 1, "{flags}");
        }
    }

    #[test]
    fn each_tracepoint_and_context_switch_is_sampled() {
        for (tool, events, expected) in [
            (Tool::Perf(3, 4), &["sched:sched_switch", "cs"][..], "-c 1 -e sched:sched_switch -e cs "),
            (Tool::Perf(6, 1), &["a:b_c", "cycles", "cs"], "-c 1 -e a:b_c -e cycles/freq=2000,name=cycles/ -e cs "),
            (SIMPLEPERF, &["cs", "cycles"], "-f 2000 -e cpu-cycles -c 1 -e context-switches "),
        ] {
            assert!(flags(&plan(tool, events)).contains(expected), "{expected}");
        }
    }

    #[test]
    fn only_defaults_are_given_up() {
        let mut default = plan(Tool::Perf(6, 1), &[]);
        let mut chosen = plan(Tool::Perf(6, 1), &["cycles"]);
        assert!(default.retreat("The cycles event is not supported.") && flags(&default).contains("-e cpu-clock "));
        assert!(!chosen.retreat("The cycles event is not supported."));
        chosen.realtime = true;
        assert!(
            chosen.retreat("Could not set realtime priority.") && !chosen.retreat("Could not set realtime priority.")
        );
    }

    #[test]
    fn simpleperf_tries_user_space_before_another_event() {
        let mut plan = plan(SIMPLEPERF, &[]);
        let mut tried = Vec::new();
        while plan.retreat("Event type 'x' is not supported on the device") {
            tried.push(plan.argv()[7].clone());
        }
        assert_eq!(tried, ["cpu-cycles:u", "cpu-clock", "cpu-clock:u"]);
    }
}

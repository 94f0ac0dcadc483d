//! Counting with tracehost's own agent. What that cannot count of a command comes from the kernel's accounts of it.

use crate::{counts, intervals};
use tracehost_sdk::{
    Error, Result, context,
    recorder::{GaveUp, Scope, paranoid_fix, refusal},
    runs::Measure,
    target::{self, Process},
};

/// In the order in which they are shown.
const DEFAULT_EVENTS: [&str; 10] = [
    "task-clock",
    "page-faults",
    "context-switches",
    "cpu-migrations",
    "cycles",
    "instructions",
    "branches",
    "branch-misses",
    "cache-references",
    "cache-misses",
];
/// These are no perf events.
const IO: [&str; 4] = ["read-bytes", "written-bytes", "disk-read-bytes", "disk-written-bytes"];
/// The perf events that the kernel also accounts to each process.
const ACCOUNTED: [&str; 4] = ["task-clock", "page-faults", "major-faults", "context-switches"];

pub struct Agent {
    scope: Scope,
    /// Those that the user asked for. Empty for the default.
    events: Vec<String>,
    /// None: there is no agent for this target.
    argv: Option<Vec<String>>,
    has_runs: bool,
    /// Where it writes the counts of each interval.
    intervals: Option<String>,
    process: Option<Process>,
}

fn is_android_shell() -> bool {
    target::property("android").is_some() && target::property("root").is_none()
}

/// Android keeps perf events from the shell until this property is off.
fn open_android_perf() -> Result {
    const PROPERTY: &str = "security.perf_harden";
    if !is_android_shell() {
        return Ok(());
    }
    let hardened = target::run(&["getprop", PROPERTY])?;
    if hardened.trim() == "0" {
        return Ok(());
    }
    target::on_restore(&["setprop", PROPERTY, hardened.trim()])?;
    target::run(&["setprop", PROPERTY, "0"])?;
    // It is init that then changes the kernel's setting, which the shell may not be allowed to read.
    for _ in 0..10 {
        context::sleep(100);
        if paranoid_fix(2).is_none() {
            break;
        }
    }
    Ok(())
}

impl Agent {
    pub fn prepare(scope: Scope, events: Vec<String>, interval: Option<String>, has_runs: bool) -> Result<Self> {
        open_android_perf()?;
        let events = events.iter().map(|event| counts::usual_name(event)).collect();
        let mut agent = Self { scope, events, argv: None, has_runs, intervals: None, process: None };
        let needs_agent = agent.scope != Scope::Command || interval.is_some();
        let mut argv = match target::push_agent() {
            Ok(program) => vec![program, "count".into()],
            Err(problem) if needs_agent || agent.events.iter().any(|event| !agent.is_accounted(event)) => {
                return Err(problem.into());
            }
            Err(_) => return Ok(agent),
        };
        argv.extend(agent.scope.flags().into_iter().chain(has_runs.then_some("--stay")).map(String::from));
        for event in agent.wanted().into_iter().filter(|event| !IO.contains(event)) {
            let is_optional = agent.events.is_empty() || agent.is_accounted(event);
            argv.extend([if is_optional { "--if-there" } else { "-e" }.into(), event.into()]);
        }
        for event in IO.into_iter().filter(|event| !agent.wanted().contains(event)) {
            argv.extend(["--without".into(), event.into()]);
        }
        if let Some(milliseconds) = interval {
            let path = target::staging(intervals::ARTIFACT)?;
            intervals::declare("monotonic")?;
            argv.extend(["--interval".into(), milliseconds, "-o".into(), path.clone()]);
            // The tracks of a process are shown with its side.
            if context::setting("has-baseline").is_some() {
                argv.push("--by-run".into());
            }
            agent.intervals = Some(path);
        }
        Ok(Self { argv: Some(argv), ..agent })
    }

    fn wanted(&self) -> Vec<&str> {
        if self.events.is_empty() {
            DEFAULT_EVENTS.into_iter().chain(IO).collect()
        } else {
            self.events.iter().map(String::as_str).collect()
        }
    }

    /// Whether an event is known of each run without any counter.
    fn is_accounted(&self, event: &str) -> bool {
        self.scope == Scope::Command && (ACCOUNTED.contains(&event) || IO.contains(&event))
    }

    fn explain(&self, problem: &str) -> Error {
        let needs_level = if self.scope == Scope::AllCpus { 0 } else { 1 };
        if problem.contains("perf_event_paranoid") && paranoid_fix(needs_level).is_some() {
            refusal(&GaveUp { status: 1, log: problem.into() }, needs_level, "")
        } else if problem.contains("perf_event_paranoid") && is_android_shell() {
            format!("{problem}. On Android this needs `adb root`; an app is counted without, by --app").into()
        } else if problem.contains("is unknown") || problem.contains("not supported") {
            format!("{problem}; `tracehost run perf list --tool builtin` shows the target's events").into()
        } else {
            problem.into()
        }
    }

    fn ask(&self, order: &str) -> Result<String> {
        let Some(process) = &self.process else { return Ok(String::new()) };
        let reply = process.ask(order)?;
        match reply.strip_prefix("ok") {
            Some(answer) => Ok(answer.trim().into()),
            None => Err(self.explain(reply.trim_start_matches("error "))),
        }
    }

    pub fn start(&mut self) -> Result {
        if let Some(argv) = &self.argv {
            let process = target::invocation(argv).converse()?;
            if !self.has_runs && self.scope != Scope::AllCpus {
                process.ends_recording();
            }
            self.process = Some(process);
        }
        let counted = self.ask("open")?;
        if counted.is_empty() && self.events.is_empty() {
            context::note("perf events cannot be opened here, so only what the kernel accounts to each run is counted");
        }
        let is_counted = |event: &&String| self.is_accounted(event) || counted.split(' ').any(|name| name == *event);
        match self.events.iter().filter(|event| IO.contains(&event.as_str())).find(|event| !is_counted(event)) {
            Some(event) => Err(format!("{event} cannot be counted here: the kernel does not say").into()),
            None => Ok(()),
        }
    }

    pub fn begin(&self, pid: Option<u32>) -> Result {
        match pid {
            Some(pid) if self.scope == Scope::Command => self.ask(&format!("attach {pid}")),
            _ => self.ask("begin"),
        }
        .map(drop)
    }

    /// What was counted since [`Agent::begin`], in the order in which it was asked for.
    pub fn read(&self, usage: Vec<Measure>) -> Result<Vec<Measure>> {
        let io = usage.iter().filter(|measure| self.scope == Scope::Command && IO.contains(&measure.name.as_str()));
        let totals: String = io.map(|measure| format!(" {}={:.0}", measure.name, measure.value)).collect();
        let mut counted: Vec<Measure> =
            self.ask(&format!("read{totals}"))?.split(' ').filter_map(counts::parse).collect();
        let mut measures = Vec::new();
        for event in self.wanted() {
            let is_its = |measure: &mut Measure| measure.name == event || counts::family(&measure.name) == event;
            let own = counted.extract_if(.., is_its).next();
            let accounted = usage.iter().find(|measure| measure.name == event).cloned();
            measures.extend(match own {
                _ if !self.is_accounted(event) => own,
                // A counter may be of user space alone, and /proc is gone with the process.
                Some(own) if own.name == event && !IO.contains(&event) => Some(own),
                _ => accounted,
            });
        }
        // A pattern of tracepoints stands for several.
        measures.extend(counted.into_iter().filter(|measure| !IO.contains(&measure.name.as_str())));
        Ok(measures)
    }

    pub fn stop(&self) -> Result {
        if let Some(process) = &self.process {
            process.signal("INT")?;
            process.wait(10_000)?;
        }
        Ok(())
    }

    pub fn fetch(&self) -> Result {
        match &self.intervals {
            Some(path) => Ok(target::pull(path, intervals::ARTIFACT)?),
            None => Ok(()),
        }
    }
}

//! `perf`: samples stacks with Linux perf, simpleperf, or the host's own recorder.

mod device;
mod policy;

use policy::{Plan, Tool};
use tracehost_plugin_shared::{
    kernel,
    recorder::{Recorder, Scope, refusal},
    text::shell,
};
use tracehost_sdk::{Collector, Command, Error, Result, capture, context, target};

const ARTIFACT: &str = "perf.data";
const NO_CYCLES: &str = "this target has no cycle counter, so cpu-clock is sampled";

struct Perf {
    plan: Plan,
    recorder: Option<Recorder>,
}
tracehost_sdk::plugin!(Perf: collector, command);

#[derive(serde::Deserialize, Default)]
#[serde(default, rename_all = "kebab-case")]
struct Options {
    event: Vec<String>,
    freq: u64,
    call_graph: Option<String>,
    stack_size: Option<u64>,
    pid: Vec<u64>,
    all_cpus: bool,
    app: Option<String>,
    raw_samples: bool,
    off_cpu: bool,
    keep_governor: bool,
    tool: Option<String>,
    push: Option<String>,
}

impl Collector for Perf {
    type Options = Options;

    fn prepare(options: Options) -> Result<Self> {
        if options.freq == 0 || options.stack_size.is_some_and(|size| !(8..=64 << 10).contains(&size)) {
            return Err(Error::Usage("--freq must be above 0, and --stack-size from 8 to 64K".into()));
        }
        let (is_root, kind) = (target::request_root()?, target::property("kind").unwrap_or_default());
        let (tool, program) = device::recorder(options.tool.as_deref(), options.push.is_some())?;
        let is_simpleperf = matches!(tool, Tool::Simpleperf { .. });
        if options.app.is_some() && !is_simpleperf {
            return Err("--app needs simpleperf; with perf, give the app's process with --pid".into());
        }
        if tool == Tool::Builtin && (options.off_cpu || options.raw_samples) {
            return Err("--off-cpu and --raw-samples need Linux perf: install it".into());
        }
        if !is_root && kind != "local" {
            context::warn(
                "there is no root here, so expect no kernel symbols, only this user's processes or debuggable apps, and CPUs that change speed",
            );
        }
        if is_simpleperf && target::property("android").is_some() {
            device::protect_properties()?;
        }
        if is_root && kind == "adb" && !options.keep_governor {
            device::hold_cpus()?;
        }
        kernel::reveal_addresses()?;
        let scope = Scope::choose(&options.pid, options.all_cpus, options.app.as_deref());
        let can_unwind = is_simpleperf || matches!(target::property("arch").as_deref(), Some("x86_64" | "aarch64"));
        let default_stack = if is_simpleperf {
            0
        } else if scope == Scope::AllCpus {
            8 << 10
        } else {
            16 << 10
        };
        let plan = Plan {
            tool,
            program,
            output: target::staging(ARTIFACT)?,
            // simpleperf measures time off the CPU only against a clock.
            has_cycles: !options.event.is_empty() || (!options.off_cpu && device::has_cycles()?),
            events: options.event,
            frequency: options.freq,
            call_graph: options.call_graph.unwrap_or(if can_unwind { "dwarf" } else { "fp" }.into()),
            stack_size: options.stack_size.map_or(default_stack, |size| size.min(65528) & !7),
            raw_samples: options.raw_samples,
            off_cpu: options.off_cpu,
            is_root,
            realtime: is_root && scope == Scope::AllCpus && tool != Tool::Builtin,
            sets_clock: true,
            kernel_chains: true,
            scope,
        };
        capture::declare(ARTIFACT, "perf", plan.clock())?;
        Ok(Self { plan, recorder: None })
    }

    fn start(&mut self) -> Result {
        let plan = &mut self.plan;
        plan.scope.settle();
        while self.recorder.is_none() {
            match Recorder::start(&plan.argv(), plan.announces(), &plan.scope)? {
                Ok(recorder) => self.recorder = Some(recorder),
                Err(log) if plan.retreat(&log) => context::debug(&log),
                Err(log) => return Err(refusal(&log, if plan.scope == Scope::AllCpus { 0 } else { 1 })),
            }
        }
        if !plan.has_cycles && !plan.off_cpu {
            context::note(NO_CYCLES);
        }
        capture::annotate("command", &plan.argv().join(" "));
        Ok(capture::declare(ARTIFACT, "perf", plan.clock())?)
    }

    fn stop(&mut self) -> Result {
        self.recorder.as_ref().map_or(Ok(()), Recorder::stop)
    }

    fn fetch(&mut self) -> Result {
        self.recorder.as_ref().map_or(Ok(()), |recorder| recorder.fetch(&self.plan.output, ARTIFACT))?;
        context::hint(&stock_report(&self.plan));
        Ok(())
    }
}

/// The command with which the recorder's own tool reports the capture.
fn stock_report(plan: &Plan) -> String {
    let path = |name: &str| shell(&format!("{}/{name}", context::setting("capture").unwrap_or_default()));
    let tool = if matches!(plan.tool, Tool::Simpleperf { .. }) { "simpleperf" } else { "perf" };
    let mut command = format!("{tool} report -i {} --symfs {}", path(ARTIFACT), path("binary_cache"));
    let is_user_only = !plan.events.is_empty() && plan.events.iter().all(|event| event.ends_with(":u"));
    if !is_user_only && kernel::shows_addresses() == Ok(true) {
        command += &format!(" --kallsyms {}", path("binary_cache/kallsyms"));
    }
    let prefix = match target::property("arch").filter(|arch| Some(arch) != context::setting("host-arch").as_ref()) {
        Some(arch) if arch.starts_with("aarch64") || arch.starts_with("arm64") => "aarch64-linux-gnu-".into(),
        Some(arch) if arch.starts_with("arm") => "arm-linux-gnueabihf-".into(),
        Some(arch) => format!("{arch}-linux-gnu-"),
        None => String::new(),
    };
    if tool == "perf" {
        command += &format!(" --objdump {}", shell(&format!("{prefix}objdump")));
    }
    format!("to see it with {tool} itself, run:\n    {command}")
}

impl Command for Perf {
    type Options = Options;

    fn run(_list: &str, options: Options) -> Result {
        let (_, program) = device::recorder(options.tool.as_deref(), options.push.is_some())?;
        // Some builds list their events and then exit with an error.
        let outcome = target::invocation(&[&program, "list"]).run()?;
        if outcome.stdout.trim_ascii().is_empty() {
            return Err(format!("`{program} list` printed no events: {}", outcome.text().trim()).into());
        }
        context::print(&String::from_utf8_lossy(&outcome.stdout));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tracehost_sdk::{harness::Harness, target::Outcome};

    fn record(status: i32, log: &'static str) -> String {
        let perf = move |argv: &[String], _: &mut _| {
            let (status, text) = if argv[1] == "--version" { (0, "perf version 6.1") } else { (status, log) };
            Outcome { status, stdout: text.into(), stderr: Vec::new() }
        };
        let harness = Harness::default()
            .fact("kind", "local")
            .fact("has-command", "true")
            .fact("command-pid", "7")
            .scripted("perf", perf);
        let seen = harness
            .file("/proc/sys/kernel/perf_event_paranoid", "3\n")
            .collect::<Perf>(Options { freq: 99, ..Options::default() });
        seen.result.unwrap_err().to_string()
    }

    #[test]
    fn a_refusal_by_the_kernel_ends_with_the_command_that_fixes_it() {
        assert!(
            record(255, "Consider adjusting perf_event_paranoid").ends_with("sudo sysctl kernel.perf_event_paranoid=1")
        );
    }

    #[test]
    fn a_missing_recording_fails_with_the_recorders_log() {
        assert!(record(0, "STARTED\ndisk is full").ends_with("the recorder said: disk is full"));
    }
}

//! `perf`: samples stacks with tracehost's own recorder, Linux perf or simpleperf.

mod calls;
mod device;
mod doctor;
mod events;
mod options;
mod policy;
mod runtimes;
mod tool;

use calls::Calls;
use options::Options;
use policy::{Plan, Waits};
use tool::{Found, Tool};
use tracehost_android::{
    apps::{self, App},
    simpleperf,
};
use tracehost_sdk::{
    Check, Collector, Command, Doctor, EachRun, Error, Result, capture, context, kernel, processes,
    recorder::{GaveUp, Readiness, Recorder, Scope, paranoid_fix, refusal},
    runs::Measure,
    target,
    text::shell,
};

const ARTIFACT: &str = "perf.data";
const ANNOUNCEMENT_LIMIT_MS: u32 = 10_000;
const NO_ROOT: &str = "there is no root here, so expect no kernel symbols, only this user's processes or profileable \
                       apps, and CPUs that change speed";

struct Perf {
    options: Options,
    plan: Plan,
    app: Option<App>,
    recorder: Option<Recorder>,
    /// How many launches have been recorded, each into a file of its own.
    launches: u32,
}
tracehost_sdk::plugin!(Perf: collector, each_run, command, doctor);

fn choose_scope(options: &Options, tool: Tool, is_root: bool) -> Result<Scope> {
    let pids = processes::picked(&options.pid, &options.process)?;
    let scope = Scope::choose(&pids, options.all_cpus, options.app.as_deref());
    let is_confined = tool.is_simpleperf() && !is_root;
    let package = options.process.first().and_then(|name| name.split(':').next()).unwrap_or_default();
    match scope {
        Scope::App(_) if !tool.is_simpleperf() => {
            Err("--app needs simpleperf; with another recorder, give the app's name with --process".into())
        }
        Scope::AllCpus if is_confined => Err(apps::needs_app()),
        // The shell reaches an app's processes only as that app.
        Scope::Processes(list) if is_confined && package.contains('.') && apps::is_package(package) => {
            Ok(Scope::AppProcesses { package: package.into(), pids: list })
        }
        scope => Ok(scope),
    }
}

/// The most that may be possible. The recorder's refusals lower it.
fn choose_waits(options: &Options, tool: Tool) -> Result<Waits> {
    let is_clock = |event: &String| matches!(events::name_and_modifiers(event), ("cpu-clock" | "task-clock", _));
    let events = options.events();
    match tool {
        _ if !options.off_cpu => Ok(Waits::None),
        Tool::Simpleperf { .. } if events.len() > 1 || !events.iter().all(is_clock) => {
            Err(Error::Usage("with simpleperf, --off-cpu takes one event: cpu-clock or task-clock".into()))
        }
        Tool::Perf(..) if !tool.is_perf_since(4, 4) => {
            Err("--off-cpu needs perf 4.4 or later; use --tool builtin".into())
        }
        // perf would quietly sample the switches of user space, of which there are none.
        Tool::Perf(..) if paranoid_fix(1).is_some() => Ok(Waits::SwitchRecords),
        _ => Ok(Waits::Tracepoint),
    }
}

fn make_plan(options: &Options, recorder: Found, is_root: bool) -> Result<Plan> {
    let Found { tool, program } = recorder;
    let scope = choose_scope(options, tool, is_root)?;
    let events = options.events();
    let kernel = target::property("kernel").map(|release| tool::version(&release));
    Ok(Plan {
        calls: Calls::prepare(options, &scope, is_root)?,
        tool,
        program,
        output: target::staging(ARTIFACT)?,
        // Time off the CPU can only be added to time on it.
        has_cycles: !events.is_empty() || (!options.off_cpu && device::has_cycles()?),
        events,
        rate: options.rate(),
        call_graph: options.call_graph(tool, &scope, &target::property("arch").unwrap_or_default()),
        is_default_call_graph: options.call_graph.is_none(),
        buffer_size: options.buffer_size,
        is_launched: scope == Scope::Command,
        follows_children: matches!(scope, Scope::Processes(_)) && !options.no_children,
        // Only the agent removes those files.
        has_temporary_maps: scope == Scope::Command && tool == Tool::Builtin && !options.keep_env,
        asks_jvms: !options.no_attach,
        raw_samples: options.raw_samples,
        waits: choose_waits(options, tool)?,
        is_root,
        realtime: is_root && scope == Scope::AllCpus,
        sets_clock: tool != Tool::Builtin || kernel >= Some((4, 1)),
        build_ids_in_mappings: true,
        samples_kernel: true,
        scope,
    })
}

impl Perf {
    /// The app, if each run is a launch of it.
    fn launched_app(&self) -> Option<&App> {
        self.app.as_ref().filter(|app| app.is_launched_each_run())
    }

    fn artifact(&self) -> String {
        if self.launches == 0 { ARTIFACT.into() } else { format!("perf-{}.data", self.launches + 1) }
    }

    /// Whether the recorder says when it has found the app.
    fn announces(&self) -> bool {
        self.plan.tool == Tool::Simpleperf { modern: true }
    }

    fn start_recorder(&mut self) -> Result {
        let readiness = self.readiness()?;
        while self.recorder.is_none() {
            let sites = self.plan.calls.sites.as_deref().map(str::as_bytes);
            match Recorder::start_with_input(&self.plan.argv(), sites, &readiness, &self.plan.scope)? {
                Ok(recorder) => self.recorder = Some(recorder),
                Err(gave_up) if self.plan.retreat(&gave_up.log) => context::debug(&gave_up.log),
                Err(gave_up) => return Err(self.explain(&gave_up)),
            }
        }
        if self.launches == 0 {
            self.report_fallbacks();
            capture::annotate("command", &self.plan.argv().join(" "));
            if self.plan.waits != Waits::None {
                capture::annotate("off-cpu", "true");
            }
        }
        Ok(capture::declare(&self.artifact(), "perf", self.plan.clock())?)
    }

    fn stop_recorder(&mut self) -> Result {
        let Some(recorder) = &self.recorder else { return Ok(()) };
        // A simpleperf that still waits for the app heeds no signal. Restoring the target ends it.
        if let Some(app) = &self.app
            && self.announces()
            && !recorder.has_announced()
        {
            let problem =
                format!("{} did not start during the recording; simpleperf said: {}", app.package, recorder.log());
            self.recorder = None;
            return Err(problem.into());
        }
        recorder.stop()?;
        relay_warnings(&recorder.log());
        if self.plan.has_temporary_maps {
            runtimes::report_lost_names()?;
        }
        Ok(())
    }

    fn fetch_file(&self) -> Result {
        match &self.recorder {
            Some(recorder) if self.plan.tool != Tool::Builtin => recorder.fetch(&self.plan.output, &self.artifact()),
            _ => Ok(()),
        }
    }

    fn readiness(&self) -> Result<Readiness> {
        let has_process = match &self.app {
            Some(app) => app.make_ready()?,
            None => true,
        };
        Ok(match self.plan.tool {
            Tool::Builtin => Readiness::Streaming(ARTIFACT),
            Tool::Perf(..) => Readiness::Printed,
            Tool::Simpleperf { modern: false } => Readiness::Silent,
            Tool::Simpleperf { .. } if has_process => Readiness::InFile(target::scratch("log")?),
            Tool::Simpleperf { .. } => Readiness::AwaitingApp(target::scratch("log")?),
        })
    }

    fn explain(&self, gave_up: &GaveUp) -> Error {
        let next_step = if gave_up.log.contains("debuggable") {
            apps::profileable_apps()
        } else if gave_up.log.to_lowercase().contains("event") {
            "`tracehost run perf list` shows the target's events, and `tracehost doctor` what it allows.".into()
        } else {
            "`tracehost doctor` checks the target. Another recorder may work: see --tool and --push.".into()
        };
        refusal(gave_up, if self.plan.scope == Scope::AllCpus { 0 } else { 1 }, &next_step)
    }

    /// Says what had to be given up for the recorder to start.
    fn report_fallbacks(&self) {
        let plan = &self.plan;
        if !plan.has_cycles && !self.options.off_cpu {
            context::debug("this target has no cycle counter, so cpu-clock is sampled");
        }
        if !plan.samples_kernel && plan.tool.is_simpleperf() {
            context::note("this device denies the shell kernel samples, so only user space is sampled");
        }
        let fix = paranoid_fix(1).map_or("record as root".into(), |fix| format!("run `{}`", fix.command));
        match plan.waits {
            Waits::None if self.options.off_cpu => {
                context::warn("--off-cpu is ignored: simpleperf may not trace context switches here; it needs root");
            }
            Waits::SwitchRecords => context::warn(&format!(
                "--off-cpu gets the length of each wait, but not its stack: the kernel hides that from this user; {fix}"
            )),
            Waits::SoftwareEvent => context::debug(
                "sched:sched_switch needs both root and a mounted tracefs, so disk waits are not told from sleeps",
            ),
            Waits::Tracepoint | Waits::None => {}
        }
    }
}

/// Passes on what a recorder said that the user should know.
fn relay_warnings(log: &str) {
    context::debug(log);
    for line in log.lines() {
        if let Some(warning) = line.strip_prefix("warning: ").filter(|warning| !warning.contains("frequency rate")) {
            context::warn(warning);
        } else if let Some(children) = line.strip_prefix("left running: ") {
            let remedy =
                if context::setting("has-duration").is_some() { "" } else { "; --duration goes on recording them" };
            context::warn(&format!("the command left processes running when the recording ended: {children}{remedy}"));
        } else if line.contains("Maximum frequency rate") || line.contains("Adjust sample freq") {
            context::warn("kernel.perf_event_max_sample_rate is below --freq, so fewer samples were taken");
        }
    }
}

impl Collector for Perf {
    type Options = Options;

    fn prepare(mut options: Options) -> Result<Self> {
        options.check()?;
        // A call is as often slow for what it waits for as for what it does.
        options.off_cpu |= options.has_probes();
        if options.tracing_option().is_some() {
            options.tool = Some("builtin".into());
        }
        let is_root = target::request_root()?;
        let kind = target::property("kind").unwrap_or_default();
        let recorder = match tool::chosen(options.tool.as_deref(), options.push.is_some())? {
            Some(recorder) => recorder,
            None => tool::default(&options.events())?,
        };
        let plan = make_plan(&options, recorder, is_root)?;
        for warning in options.ignored(plan.tool, plan.call_graph) {
            context::warn(warning);
        }
        if !is_root && kind != "local" {
            context::debug(NO_ROOT);
        }
        let app = match &plan.scope {
            Scope::App(package) | Scope::AppProcesses { package, .. } => {
                Some(App::prepare(package, options.launch.as_deref(), options.push.is_some())?)
            }
            _ => None,
        };
        if plan.tool.is_simpleperf() {
            simpleperf::protect_device()?;
        } else {
            capture::unwind_stacks(ARTIFACT, options.keep_stacks)?;
        }
        let has_tracepoints = options.off_cpu || plan.events.iter().any(|event| events::is_discrete(event));
        if matches!(plan.tool, Tool::Perf(..)) && has_tracepoints {
            device::protect_from_perf()?;
        }
        if plan.has_temporary_maps {
            runtimes::turn_on_perf_maps()?;
        }
        if is_root && kind == "adb" && !options.keep_governor {
            device::hold_cpus()?;
        }
        kernel::reveal_addresses()?;
        capture::declare(ARTIFACT, "perf", plan.clock())?;
        Ok(Self { options, plan, app, recorder: None, launches: 0 })
    }

    fn start(&mut self) -> Result {
        self.plan.scope.settle();
        if self.plan.follows_children && self.plan.tool != Tool::Builtin {
            processes::add_children(&mut self.plan.scope);
        }
        if self.launched_app().is_some() { Ok(()) } else { self.start_recorder() }
    }

    fn stop(&mut self) -> Result {
        self.stop_recorder()
    }

    fn fetch(&mut self) -> Result {
        if self.recorder.is_none() {
            return Ok(());
        }
        self.fetch_file()?;
        if context::setting("has-exporter").is_none() {
            context::hint(&stock_report(&self.plan));
        }
        Ok(())
    }
}

/// simpleperf follows only the processes that an app has at first, so each launch needs one of its own.
impl EachRun for Perf {
    fn before(&mut self, _pid: Option<u32>) -> Result {
        if self.launched_app().is_none() {
            return Ok(());
        }
        self.plan.output = target::staging(&self.artifact())?;
        self.start_recorder()
    }

    fn after(&mut self, _usage: Vec<Measure>) -> Result {
        let Some(app) = self.launched_app() else { return Ok(()) };
        app.measure_launch()?;
        // A short launch may be over before simpleperf has said that it records.
        for _ in (0..ANNOUNCEMENT_LIMIT_MS).step_by(100) {
            if self.recorder.as_ref().is_none_or(Recorder::has_announced) || !self.announces() {
                break;
            }
            context::sleep(100);
        }
        self.stop_recorder()?;
        self.fetch_file()?;
        self.recorder = None;
        self.launches += 1;
        Ok(())
    }
}

impl Doctor for Perf {
    fn examine() -> Result<Vec<Check>> {
        doctor::examine()
    }
}

/// The command with which the recorder's own tool reports the capture.
fn stock_report(plan: &Plan) -> String {
    let path = |name: &str| shell(&format!("{}/{name}", context::setting("capture").unwrap_or_default()));
    let tool = if plan.tool.is_simpleperf() { "simpleperf" } else { "perf" };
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
        // An installed recorder knows more events than the agent, and is used for those.
        let named = tool::chosen(options.tool.as_deref(), options.push.is_some())?;
        let order = if target::property("android").is_some() { ["simpleperf", "perf"] } else { ["perf", "simpleperf"] };
        let Found { program, tool } = match named {
            Some(recorder) => recorder,
            None => tool::installed(&order)?.map_or_else(|| tool::default(&[]), Ok)?,
        };
        if matches!(tool, Tool::Perf(..)) {
            device::protect_from_perf()?;
        }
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
        let seen = harness.file("/proc/sys/kernel/perf_event_paranoid", "3\n").collect::<Perf>(Options::default());
        seen.result.unwrap_err().to_string()
    }

    #[test]
    fn a_refusal_by_the_kernel_ends_with_the_command_that_fixes_it() {
        assert!(
            record(255, "Consider adjusting perf_event_paranoid").ends_with("sudo sysctl kernel.perf_event_paranoid=1")
        );
    }

    #[test]
    fn a_recorder_that_dies_of_a_signal_is_reported_with_it_and_with_a_next_step() {
        let message = record(132, "");
        assert!(message.contains("killed by SIGILL (status 132)") && message.ends_with("see --tool and --push."));
    }

    #[test]
    fn a_missing_recording_fails_with_the_recorders_log() {
        assert!(record(0, "STARTED\ndisk is full").ends_with("the recorder said: disk is full"));
    }
}

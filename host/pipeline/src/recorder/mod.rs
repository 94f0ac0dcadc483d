//! One target's recording: the collectors' steps in order, and the description of the capture that they leave.

mod measured;
mod runs;

use crate::{
    Command, Host, Segment,
    capture::{self, Description, Machine, Used},
    clocks,
    ledger::leaves,
    probes::ProbePlanner,
    schedule::Side,
};
use anyhow::{Context, Result, anyhow, bail, ensure};
use runs::Begun;
use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};
use tracehost_model::{FindingKind, Profile, SIGNIFICANT_SHARE, Source, count_of};
use tracehost_runtime::{Acting, CaptureFolder, Failure, FailureKind, Instance, Recording, Role, Step};
use tracehost_target::{Launch, Runner, Spec, Target};

/// What to record.
pub(crate) struct Plan<'a> {
    /// Collectors, or one subcommand that makes a capture.
    pub segments: &'a [&'a Segment],
    /// The plugins to try first as decoders.
    pub all: &'a [Segment],
    /// The exporters that say when a baseline has been run often enough.
    pub judges: &'a [&'a Segment],
    pub command: &'a Command,
    pub duration: Option<Duration>,
    /// Whether standard output is an exporter's, so that the command's must go elsewhere.
    pub divert: bool,
    pub has_exporter: bool,
    pub replace: bool,
}

impl Plan<'_> {
    fn deadline(&self, start: Instant) -> Option<Instant> {
        start.checked_add(self.duration?)
    }

    /// Whether the runs are a collector's launches of an app.
    fn repeats_launches(&self) -> bool {
        self.command.argv.is_empty() && self.command.asks_for_runs()
    }

    /// The end of the sentence that says what is being recorded.
    fn until(&self) -> String {
        let name = self.command.name();
        match (self.duration, self.command.repeat) {
            _ if self.repeats_launches() => {
                format!("for {}", count_of(self.command.repeat.unwrap_or(1).into(), "start"))
            }
            (Some(duration), _) => format!("for {}", humantime::format_duration(duration)),
            _ if self.command.argv.is_empty() => "until Ctrl-C".into(),
            _ if self.command.is_open_ended() => format!("until `{name}` and its baseline have run often enough"),
            (None, Some(count)) => format!("until `{name}` has run {count} times"),
            (None, None) => format!("until `{name}` ends"),
        }
    }
}

pub(crate) struct Recorder<'a> {
    host: &'a Host,
    device: &'a Arc<dyn Target>,
    folder: Arc<CaptureFolder>,
    description: Description,
    /// Those that can still be called.
    instances: Vec<Instance>,
    pub hints: Vec<String>,
    pub problems: Vec<anyhow::Error>,
    pub has_started: bool,
    /// The status of the last run, unless the recording ended before the runs did.
    status: Option<i32>,
    /// How the command failed, if that is to fail the run.
    pub command_failure: Option<String>,
    /// The run that was under way as the recording ended.
    unfinished: Option<Begun>,
    load: measured::Load,
}

impl<'a> Recorder<'a> {
    pub fn new(host: &'a Host, device: &'a Arc<dyn Target>, folder: &Path, plan: &Plan) -> Self {
        let facts = device.facts().clone();
        let target = Machine {
            name: device.spec().to_string(),
            hostname: facts.host,
            arch: facts.arch,
            kernel: facts.kernel,
            android: facts.android,
            boot_id: facts.boot_id,
        };
        let used = |segment: &&Segment| Used {
            name: segment.name().into(),
            version: segment.package.manifest.version.to_string(),
            sha256: segment.package.sha256.clone(),
        };
        let description = Description::new(target, plan.segments.iter().map(used).collect());
        Self {
            host,
            device,
            folder: CaptureFolder::new(folder.into()).into(),
            description,
            instances: Vec::new(),
            hints: Vec::new(),
            problems: Vec::new(),
            has_started: false,
            status: None,
            command_failure: None,
            unfinished: None,
            load: measured::Load::default(),
        }
    }

    fn name(&self) -> String {
        self.description.target.name.clone()
    }

    /// Saves capture.json as it should read if the host were to die now.
    fn checkpoint(&mut self) -> Result<()> {
        self.description.absorb(&self.folder);
        self.description.problems = vec!["the recording was cut off".into()];
        self.description.save(&self.folder.path)
    }

    pub fn steps(&mut self, plan: &Plan, path: &Path) -> Result<()> {
        let probes = Arc::new(ProbePlanner::new(self.host, plan.command)?);
        for segment in plan.segments {
            let capture = Some(self.folder.clone());
            let acting = Acting { device: self.device.clone(), capture, probes: Some(probes.clone()) };
            let mut instance = self.host.instance(segment, Role::Acting(acting))?;
            instance.set("capture", path.display().to_string());
            if !plan.command.argv.is_empty() {
                instance.set("has-command", "true".into());
                instance.set("command-program", plan.command.name());
            }
            if let Some(program) = plan.command.baseline.first() {
                instance.set("has-baseline", "true".into());
                instance.set("baseline-program", program.to_string_lossy().into());
            }
            if plan.duration.is_some() {
                instance.set("has-duration", "true".into());
            }
            if plan.has_exporter {
                instance.set("has-exporter", "true".into());
            }
            if plan.repeats_launches() {
                instance.set("repeats", "true".into());
                instance.set("warmup", plan.command.warmup.to_string());
            }
            self.instances.push(instance);
        }
        if plan.segments[0].subcommand.is_some() {
            self.instances[0].call(Step::Command).with_context(|| self.name())?;
            self.has_started = true;
            return Ok(());
        }
        for program in plan.command.by_side().iter().map(|argv| &argv[0]) {
            let is_there = self.device.which(program)?.is_some();
            ensure!(is_there, "{}: there is no program `{}` to run", self.name(), program.display());
        }
        self.warn_of_shared_root(plan);
        for index in 0..self.instances.len() {
            self.instances[index].call(Step::Prepare).with_context(|| self.name())?;
        }
        self.checkpoint()?;
        #[cfg(target_os = "linux")]
        if self.device.spec() == Spec::Local
            && let Some(lender) = tracehost_recorder::Lender::new()
        {
            std::thread::spawn(|| lender.serve());
        }
        let runner = if plan.command.argv.is_empty() { None } else { Some(self.start_runner(plan)?) };
        let held = match &runner {
            Some(runner) if plan.command.runs_once() => Some(self.hold(runner, plan.command, Side::Command)?),
            _ => None,
        };
        let command_pid = held.as_ref().map(|run| run.pid).or(runner.as_ref().map(|runner| runner.pid));
        for index in 0..self.instances.len() {
            if let Some(pid) = command_pid {
                self.instances[index].set("command-pid", pid.to_string());
            }
            if let Err(failure) = self.instances[index].call(Step::Start) {
                self.problems.push(anyhow::Error::from(failure).context(self.name()));
                self.instances.truncate(index);
                break;
            }
            self.has_started = true;
        }
        tracehost_target::finish_reading_kallsyms();
        let has_begun = self.problems.is_empty();
        if has_begun && let Err(problem) = self.record(plan, runner.as_ref(), held) {
            self.problems.push(problem);
        }
        self.wind_down(plan, runner.as_ref());
        if has_begun && (runner.is_some() || plan.repeats_launches()) {
            self.note_runs(plan.command);
        }
        Ok(())
    }

    fn start_runner(&self, plan: &Plan) -> Result<Runner> {
        let command = plan.command;
        if command.warmup > 0 {
            self.warm_up(plan)?;
        }
        let variables = self.instances.iter().flat_map(Instance::command_variables).cloned().collect();
        let launch = Launch { divert: plan.divert, is_repeated: !command.runs_once() || command.warmup > 0, variables };
        self.device.start_runner(&command.by_side(), &launch).with_context(|| self.name())
    }

    /// Keeps how the runs ended, how long the command's took in all, and in what conditions, among the capture's notes.
    fn note_runs(&self, command: &Command) {
        let notes = &mut self.folder.contents().notes;
        let mut note = |key: &str, value: String| notes.insert(key.into(), value);
        note("command-status", self.status.map_or("stopped".into(), |status| status.to_string()));
        if self.status.is_some() {
            let own = self.description.runs.iter().filter(|run| !run.baseline);
            note("command-ns", own.filter_map(|run| run.wall_ns).fold(0, u64::saturating_add).to_string());
        }
        if let Some(load) = self.load.per_cpu() {
            note("machine-load", format!("{load:.2}"));
        }
        if !command.baseline.is_empty() {
            note("baseline", if command.is_open_ended() { "open-ended" } else { "fixed" }.into());
        }
    }

    /// `adb root` makes adbd itself root, and with it the programs of every plugin.
    fn warn_of_shared_root(&self, plan: &Plan) {
        let (asking, others): (Vec<&Segment>, Vec<&Segment>) =
            plan.segments.iter().partition(|segment| segment.package.manifest.permissions.root);
        if matches!(self.device.spec(), Spec::Adb(_))
            && !self.device.is_root()
            && let (Some(asking), Some(_)) = (asking.first(), others.first())
        {
            let others: Vec<String> = others.iter().map(|segment| format!("`{}`", segment.name())).collect();
            self.host.warn(&format!(
                "`{}` may ask for root. If {} allows `adb root`, the programs of {} will run as root too, \
                 without that permission; record them in a run of their own to avoid it",
                asking.name(),
                self.name(),
                others.join(" and ")
            ));
        }
    }

    fn read_clocks(&mut self) {
        self.description.absorb(&self.folder);
        if let Some(snapshot) = clocks::read(&**self.device, &self.description) {
            self.description.clocks.push(snapshot);
        }
    }

    /// Returns when the recording is to end.
    fn record(&mut self, plan: &Plan, runner: Option<&Runner>, held: Option<Begun>) -> Result<()> {
        self.read_clocks();
        self.checkpoint()?;
        let names: Vec<&str> = plan.segments.iter().map(|segment| segment.name()).collect();
        let what = format!("{} on {} {}", names.join(" + "), self.name(), plan.until());
        // Without a command, it is the user who must know when to begin.
        if runner.is_some() {
            self.host.ui.verbose_status("Recording", &what);
        } else {
            self.host.ui.status("Recording", &what);
        }
        if plan.repeats_launches() {
            return self.run_launches(plan);
        }
        self.run_on_start()?;
        let Some(runner) = runner else {
            self.wait_until_over(plan.deadline(Instant::now()));
            return Ok(());
        };
        self.run_command(plan, runner, held)
    }

    /// Calls a step of every collector that can still be called. One's failure does not stop the others.
    /// `failures` keeps each one's first, since a second most often has the same cause, unless that stops the plugin.
    fn call_all(&mut self, step: Step, failures: &mut [Option<Failure>]) {
        for (instance, first) in self.instances.iter_mut().zip(failures) {
            if self.host.interrupts.count() > 1
                || first.as_ref().is_some_and(|failure| failure.kind == FailureKind::Trap)
            {
                continue;
            }
            match (instance.call(step), &first) {
                (Err(failure), Some(_)) if failure.kind != FailureKind::Trap => {
                    self.host.ui.message("debug", &failure.message)
                }
                (Err(failure), _) if self.host.interrupts.count() <= 1 => *first = Some(failure),
                _ => {}
            }
        }
    }

    /// Stops and fetches. When the link breaks, the collectors' failures all have that one cause.
    fn wind_down(&mut self, plan: &Plan, runner: Option<&Runner>) {
        let mut is_cut = false;
        let mut notice_cut = |device: &dyn Target| {
            let is_new = !is_cut && !device.is_alive();
            if is_new && device.reconnect() {
                drop(device.stop_processes());
            }
            is_cut |= is_new;
            is_cut
        };
        let device = &**self.device;
        notice_cut(device);
        let mut failures = vec![None; self.instances.len()];
        self.call_all(Step::Stop, &mut failures);
        if !notice_cut(device) {
            self.read_clocks();
            if let Some((runner, run)) = runner.zip(self.unfinished.take()) {
                match self.host.end_command(device, runner, run.pid, plan.command) {
                    Ok(measured) => self.keep_run(run, &measured.unwrap_or_default()),
                    Err(error) => self.host.warn(&format!("{}: {error:#}", self.name())),
                }
            }
        }
        self.call_all(Step::Fetch, &mut failures);
        // A collector may declare an artifact only as it fetches it.
        if self.description.clocks.is_empty() && !notice_cut(device) {
            self.read_clocks();
        }
        let is_cut = notice_cut(device);
        let mut problems = Vec::new();
        for failure in failures.iter().flatten() {
            let problem = anyhow!("{}: {failure}", self.name());
            if is_cut && failure.kind != FailureKind::Trap {
                self.host.ui.message("debug", &problem.to_string());
            } else {
                problems.push(problem);
            }
        }
        if is_cut {
            problems.push(anyhow!(
                "{}: the connection broke, or the target rebooted, during the recording; what had arrived is kept",
                self.name()
            ));
        }
        if self.host.interrupts.count() > 1 {
            problems.push(anyhow!("interrupted before the recording was finished"));
        }
        self.problems.extend(problems);
    }

    /// Puts the losses that only the recordings themselves tell of into the description.
    fn note_losses(&mut self, profile: &Profile) {
        let lost: u64 = profile.sources.iter().map(Source::lost).sum();
        let unaccounted = lost.saturating_sub(self.description.lost.values().sum());
        if unaccounted > 0 {
            self.description.lost.insert(capture::LOST_IN_ARTIFACTS.into(), unaccounted);
        }
        for finding in profile.sources.iter().flat_map(|source| &source.findings) {
            if finding.kind == FindingKind::LostSamples && finding.share > Some(SIGNIFICANT_SHARE) {
                self.description.problems.push(format!("{}{}", finding.count, capture::LOST_SAMPLES_PROBLEM));
                self.description.complete = false;
            }
        }
    }

    /// Undoes the collectors' changes, gathers the binaries, and writes the final capture.json.
    pub fn finish(&mut self, plan: &Plan) -> Option<Recording> {
        for instance in self.instances.drain(..) {
            let (_, hints) = instance.finish();
            self.hints.extend(hints);
        }
        // A failure here is met again, and reported, when the session ends.
        drop(self.device.undo_changes());
        let path = self.folder.path.clone();
        let prepared = self.folder.settle().with_context(|| format!("cannot finish {}", path.display()));
        self.description.absorb(&self.folder);
        self.description.problems = self.problems.iter().map(|problem| format!("{problem:#}")).collect();
        self.description.complete = self.problems.is_empty();
        let unfinished = self.folder.unfinished();
        let description = &self.description;
        let host = self.host;
        let gather = || {
            prepared?;
            if host.interrupts.count() > 1 {
                bail!("its binaries were not gathered; to do that, run `tracehost binary-cache -i {}`", path.display());
            }
            host.gather_capture(&path, description, &unfinished, self.device, plan.all)
        };
        // Hashing runs beside the gathering, except for the files which that rewrites.
        let is_rewritten = |name: &str| unfinished.iter().any(|(other, _)| other == name);
        let (artifacts, gathered) = std::thread::scope(|scope| {
            let artifacts = scope.spawn(|| description.measured(&path, |name| !is_rewritten(name)));
            let gathered = gather();
            (artifacts.join().unwrap_or_else(|_| description.artifacts.clone()), gathered)
        });
        self.description.artifacts = artifacts;
        self.description.artifacts = self.description.measured(&path, is_rewritten);
        if gathered.is_ok() {
            let cache = path.join(capture::BINARIES);
            let name = |file: PathBuf| Some(capture::gathered_name(file.strip_prefix(&cache).ok()?));
            self.description.gathered = Some(leaves(&cache).filter_map(name).collect());
        }
        let recording = match gathered {
            Ok(recording) => Some(recording),
            Err(error) => {
                self.description.problems.push(format!("{error:#}"));
                self.description.complete = false;
                if self.problems.is_empty() {
                    self.problems.push(error);
                }
                None
            }
        };
        if let Some(recording) = &recording {
            self.note_losses(&recording.profile);
        }
        if let Err(error) = self.description.save(&path)
            && self.problems.is_empty()
        {
            self.problems.push(error);
        }
        recording
    }
}

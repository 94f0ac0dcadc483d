//! One target's recording: the collectors' steps in order, and the description of the capture that they leave.

use crate::{
    Command, Host, Segment,
    capture::{self, Description, Target, Used},
    clocks,
    ledger::leaves,
};
use anyhow::{Context, Result, anyhow, bail, ensure};
use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};
use tracehost_model::{FindingKind, Profile, SIGNIFICANT_SHARE, Source};
use tracehost_runtime::{Acting, CaptureFolder, Failure, Instance, Recording, Role, Step};
use tracehost_target::{Device, Held, Launch, Spec};

/// How often the end of a recording is looked for.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// How long the status of a command may come after its recorder has seen it end.
const STATUS_DELAY: Duration = Duration::from_secs(1);

/// What to record.
pub(crate) struct Plan<'a> {
    /// Collectors, or one subcommand that makes a capture.
    pub segments: &'a [&'a Segment],
    /// The plugins to try first as decoders.
    pub all: &'a [Segment],
    pub command: &'a Command,
    pub duration: Option<Duration>,
    /// Whether standard output is an exporter's, so that the command's must go elsewhere.
    pub divert: bool,
    pub has_exporter: bool,
    pub replace: bool,
}

pub(crate) struct Recorder<'a> {
    host: &'a Host,
    device: &'a Arc<Device>,
    folder: Arc<CaptureFolder>,
    description: Description,
    /// Those that can still be called.
    instances: Vec<Instance>,
    pub hints: Vec<String>,
    pub problems: Vec<anyhow::Error>,
    pub has_started: bool,
    /// The status of a command that ended by itself.
    pub status: Option<i32>,
}

impl<'a> Recorder<'a> {
    pub fn new(host: &'a Host, device: &'a Arc<Device>, folder: &Path, plan: &Plan) -> Self {
        let facts = device.facts.clone();
        let target = Target {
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
        for segment in plan.segments {
            let acting = Acting { device: self.device.clone(), capture: Some(self.folder.clone()) };
            let mut instance = self.host.instance(segment, Role::Acting(acting))?;
            instance.set("capture", path.display().to_string());
            if !plan.command.argv.is_empty() {
                instance.set("has-command", "true".into());
            }
            if plan.duration.is_some() {
                instance.set("has-duration", "true".into());
            }
            if plan.has_exporter {
                instance.set("has-exporter", "true".into());
            }
            self.instances.push(instance);
        }
        if plan.segments[0].subcommand.is_some() {
            self.instances[0].call(Step::Command).with_context(|| self.name())?;
            self.has_started = true;
            return Ok(());
        }
        if let Some(program) = plan.command.argv.first() {
            let is_there = self.device.which(program)?.is_some();
            ensure!(is_there, "{}: there is no program `{}` to run", self.name(), plan.command.name());
        }
        self.warn_of_shared_root(plan);
        for index in 0..self.instances.len() {
            self.instances[index].call(Step::Prepare).with_context(|| self.name())?;
        }
        self.checkpoint()?;
        let variables = self.instances.iter().flat_map(Instance::command_variables).cloned().collect();
        let launch = Launch { divert: plan.divert, repeat: plan.command.repeat, variables };
        #[cfg(target_os = "linux")]
        if self.device.spec() == Spec::Local
            && let Some(lender) = tracehost_recorder::Lender::new()
        {
            std::thread::spawn(|| lender.serve());
        }
        let held = match &plan.command.argv[..] {
            [] => None,
            argv => Some(self.device.hold(argv, launch).with_context(|| self.name())?),
        };
        for index in 0..self.instances.len() {
            if let Some(held) = &held {
                self.instances[index].set("command-pid", held.pid.to_string());
            }
            if let Err(failure) = self.instances[index].call(Step::Start) {
                self.problems.push(anyhow::Error::from(failure).context(self.name()));
                self.instances.truncate(index);
                break;
            }
            self.has_started = true;
        }
        let mut released = None;
        if self.problems.is_empty() {
            released = held.as_ref();
            if let Err(problem) = self.wait(plan, released) {
                self.problems.push(problem);
            }
        }
        self.wind_down(plan, released);
        Ok(())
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
        if let Some(snapshot) = clocks::read(self.device, &self.description) {
            self.description.clocks.push(snapshot);
        }
    }

    fn wait(&mut self, plan: &Plan, held: Option<&Held>) -> Result<()> {
        self.read_clocks();
        self.checkpoint()?;
        let until = match (plan.duration, held) {
            (Some(duration), _) => format!("for {}", humantime::format_duration(duration)),
            (_, Some(_)) => match plan.command.repeat {
                Some(count) => format!("until `{}` has run {count} times", plan.command.name()),
                None => format!("until `{}` ends", plan.command.name()),
            },
            _ => "until Ctrl-C".into(),
        };
        let names: Vec<&str> = plan.segments.iter().map(|segment| segment.name()).collect();
        let what = format!("{} on {} {until}", names.join(" + "), self.name());
        // Without a command, it is the user who must know when to begin.
        if held.is_some() {
            self.host.ui.verbose_status("Recording", &what);
        } else {
            self.host.ui.status("Recording", &what);
        }
        for instance in &mut self.instances {
            instance.run_on_start().with_context(|| self.device.spec().to_string())?;
        }
        if let Some(held) = held {
            self.device.signal(&held.spawned, "CONT").with_context(|| self.name())?;
        }
        self.wait_for_end(plan, held);
        Ok(())
    }

    fn wait_for_end(&mut self, plan: &Plan, mut command: Option<&Held>) {
        let start = Instant::now();
        // With a duration, what the command leaves running is recorded for as long as a recorder follows it.
        let outlasts_command = plan.duration.is_some() && self.instances.iter().any(Instance::has_ending_process);
        while self.host.interrupts.count() == 0 && self.device.is_alive() {
            let left = plan.duration.map_or(Duration::MAX, |duration| duration.saturating_sub(start.elapsed()));
            let has_ended = self.instances.iter().any(Instance::has_ended);
            let turn = left.min(if has_ended { STATUS_DELAY } else { POLL_INTERVAL });
            match command.map(|held| held.spawned.process.wait(turn)) {
                None if !has_ended => std::thread::sleep(turn),
                None | Some(Ok(None)) => {}
                Some(Ok(Some(status))) if self.host.interrupts.count() == 0 => {
                    self.note_status(plan, status, start.elapsed());
                    command = None;
                    if !outlasts_command {
                        return;
                    }
                }
                Some(_) => return,
            }
            if has_ended || turn.is_zero() {
                return;
            }
        }
    }

    fn note_status(&mut self, plan: &Plan, status: i32, length: Duration) {
        if status != 0 && !plan.command.fails_run {
            self.host.warn(&format!("`{}` ended with status {status}", plan.command.name()));
        }
        self.status = Some(status);
        self.folder.contents().notes.insert("command-ns".into(), length.as_nanos().to_string());
    }

    /// Calls a step of every collector that can still be called. One's failure does not stop the others.
    /// `failures` keeps each one's first, since a second most often has the same cause.
    fn call_all(&mut self, step: Step, failures: &mut [Option<Failure>]) {
        for (instance, first) in self.instances.iter_mut().zip(failures) {
            if self.host.interrupts.count() > 1 || first.as_ref().is_some_and(|failure| failure.is_trap) {
                continue;
            }
            match (instance.call(step), &first) {
                (Err(failure), Some(_)) => self.host.ui.message("debug", &failure.message),
                (Err(failure), None) if self.host.interrupts.count() <= 1 => *first = Some(failure),
                _ => {}
            }
        }
    }

    /// Stops and fetches. When the link breaks, the collectors' failures all have that one cause.
    fn wind_down(&mut self, plan: &Plan, command: Option<&Held>) {
        let mut is_cut = false;
        let mut notice_cut = |device: &Device| {
            let is_new = !is_cut && !device.is_alive();
            if is_new && device.reconnect() {
                drop(device.stop_processes());
            }
            is_cut |= is_new;
            is_cut
        };
        notice_cut(self.device);
        let mut failures = vec![None; self.instances.len()];
        self.call_all(Step::Stop, &mut failures);
        if !notice_cut(self.device) {
            self.read_clocks();
            if let Some(held) = command {
                if let Err(error) = self.host.end_command(self.device, held, plan.command) {
                    self.host.warn(&format!("{}: {error:#}", self.name()));
                }
                plan.command.annotate(self.device, self.status, &self.folder);
            }
        }
        self.call_all(Step::Fetch, &mut failures);
        // A collector may declare an artifact only as it fetches it.
        if self.description.clocks.is_empty() && !notice_cut(self.device) {
            self.read_clocks();
        }
        let mut problems: Vec<_> =
            failures.iter().flatten().map(|failure| anyhow!("{}: {failure}", self.name())).collect();
        if notice_cut(self.device) {
            for problem in problems.drain(..) {
                self.host.ui.message("debug", &problem.to_string());
            }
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

//! One target's recording: the collectors' steps in order, and the capture that they leave.

use crate::{
    Host, Segment,
    capture::{self, Description, Target, Used},
    clocks,
};
use anyhow::{Context, Result, anyhow, bail, ensure};
use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};
use tracehost_runtime::{Acting, CaptureFolder, Destination, Failure, Instance, Recording, Role, Step, replace_folder};
use tracehost_target::{Device, Held, Spec};

/// What to record.
pub(crate) struct Plan<'a> {
    /// Collectors, or one subcommand that makes a capture.
    pub segments: &'a [&'a Segment],
    /// The plugins to try first as decoders.
    pub all: &'a [Segment],
    pub command: &'a [String],
    pub duration: Option<Duration>,
    /// Whether standard output is an exporter's, so that the command's must go elsewhere.
    pub divert: bool,
    pub replace: bool,
}

/// What a recording left, even if it failed.
#[derive(Default)]
pub(crate) struct Outcome {
    /// The capture's folder, if anything was recorded.
    pub path: Option<PathBuf>,
    pub recording: Option<Recording>,
}

struct Recorder<'a> {
    host: &'a Host,
    device: &'a Arc<Device>,
    folder: Arc<CaptureFolder>,
    description: Description,
    /// Those that can still be called.
    instances: Vec<Instance>,
    hints: Vec<String>,
    problems: Vec<anyhow::Error>,
    has_started: bool,
}

impl Host {
    /// Fails unless a capture may be made at `path`. Gives the folder to record into, which it makes: an earlier
    /// capture is replaced only by a whole one.
    fn claim(&self, path: &Path, plan: &Plan) -> Result<PathBuf> {
        let is_taken =
            fs::read_dir(path).map_or(path.symlink_metadata().is_ok(), |mut entries| entries.next().is_some());
        let making = |path: &Path| format!("cannot make the capture {}", path.display());
        if !is_taken {
            return fs::create_dir_all(path).map(|()| path.into()).with_context(|| making(path));
        }
        let mut decoders = plan.segments.iter().filter_map(|segment| segment.package.manifest.decoder.as_ref());
        let is_capture =
            path.join(capture::FILE).is_file() || decoders.any(|decoder| crate::input::holds(decoder, path).is_some());
        ensure!(
            is_capture,
            "{} exists and is not a capture, so it is never replaced; choose another name",
            path.display()
        );
        let subcommand = plan.segments[0]
            .package
            .manifest
            .subcommands
            .iter()
            .find(|found| Some(&found.name) == plan.segments[0].subcommand.as_ref());
        let flag = subcommand.and_then(|found| found.replace.as_deref()).unwrap_or("force");
        ensure!(plan.replace, "{} exists already; pass --{flag} to replace it, or choose another name", path.display());
        let path = path.canonicalize()?;
        Destination::Folder(path.clone()).check(true)?;
        let fresh = (1..)
            .map(|number| path.with_added_extension(format!("new{number}")))
            .find(|path| path.symlink_metadata().is_err())
            .unwrap_or_default();
        fs::create_dir(&fresh).with_context(|| making(&fresh)).map(|()| fresh)
    }

    /// Records `spec` into a capture at `path`.
    pub(crate) fn record(&self, spec: &Spec, path: &Path, plan: &Plan, outcome: &mut Outcome) -> Result<()> {
        let folder = self.claim(path, plan)?;
        let (mut hints, mut is_kept, mut is_whole) = (Vec::new(), false, false);
        let result = self.with_device(spec, Some(&folder), |device| {
            let mut recorder = Recorder::new(self, device, &folder, plan);
            let steps = recorder.steps(plan, path);
            recorder.problems.extend(steps.err());
            is_kept = recorder.has_started;
            if is_kept {
                outcome.recording = recorder.finish(plan);
            } else {
                // With the folder gone, the file of a recorder that gave up is not brought home.
                drop(fs::remove_dir_all(&folder));
            }
            (hints, is_whole) = (recorder.hints, recorder.problems.is_empty());
            let last = recorder.problems.pop().map_or(Ok(()), Err);
            drop(self.report(recorder.problems.into_iter().map(Err)));
            last
        });
        if !is_kept {
            drop(fs::remove_dir_all(&folder));
            return result;
        }
        let replaced = if folder != path && is_whole {
            path.canonicalize().and_then(|path| replace_folder(&folder, &path))
        } else {
            Ok(())
        };
        let path = if is_whole && replaced.is_ok() { path } else { &folder };
        if path != folder {
            // What was read names files in the folder that has just moved.
            outcome.recording = None;
        }
        self.ui.wrote("capture", path);
        hints.iter().filter(|_| is_whole).for_each(|hint| self.ui.message("note", hint));
        outcome.path = Some(path.into());
        result.and(replaced.context("cannot replace the earlier capture"))
    }
}

impl<'a> Recorder<'a> {
    fn new(host: &'a Host, device: &'a Arc<Device>, folder: &Path, plan: &Plan) -> Self {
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
        let (instances, hints, problems, has_started) = Default::default();
        Self {
            host,
            device,
            folder: CaptureFolder::new(folder.into()).into(),
            description,
            instances,
            hints,
            problems,
            has_started,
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

    fn steps(&mut self, plan: &Plan, path: &Path) -> Result<()> {
        for segment in plan.segments {
            let acting = Acting { device: self.device.clone(), capture: Some(self.folder.clone()) };
            let mut instance = self.host.instance(segment, Role::Acting(acting))?;
            instance.set("capture", path.display().to_string());
            if !plan.command.is_empty() {
                instance.set("has-command", "true".into());
            }
            self.instances.push(instance);
        }
        if plan.segments[0].subcommand.is_some() {
            self.instances[0].call(Step::Command).with_context(|| self.name())?;
            self.has_started = true;
            return Ok(());
        }
        if let Some(program) = plan.command.first() {
            ensure!(self.device.which(program)?.is_some(), "{}: there is no program `{program}` to run", self.name());
        }
        for index in 0..self.instances.len() {
            self.instances[index].call(Step::Prepare).with_context(|| self.name())?;
        }
        self.checkpoint()?;
        let held = (!plan.command.is_empty())
            .then(|| self.device.hold(plan.command, plan.divert))
            .transpose()
            .with_context(|| self.name())?;
        for index in 0..self.instances.len() {
            held.iter().for_each(|held| self.instances[index].set("command-pid", held.pid.to_string()));
            if let Err(failure) = self.instances[index].call(Step::Start) {
                self.problems.push(anyhow::Error::from(failure).context(self.name()));
                self.instances.truncate(index);
                break;
            }
            self.has_started = true;
        }
        if self.problems.is_empty() {
            let waited = self.wait(plan, held.as_ref());
            self.problems.extend(waited.err());
        }
        self.wind_down();
        Ok(())
    }

    fn read_clocks(&mut self) {
        self.description.absorb(&self.folder);
        self.description.clocks.extend(clocks::read(self.device, &self.description));
    }

    fn wait(&mut self, plan: &Plan, held: Option<&Held>) -> Result<()> {
        self.read_clocks();
        self.checkpoint()?;
        let until = match (plan.duration, held) {
            (Some(duration), _) => format!("for {}", humantime::format_duration(duration)),
            (_, Some(_)) => format!("until `{}` ends", plan.command[0]),
            _ => "until Ctrl-C".into(),
        };
        let names: Vec<&str> = plan.segments.iter().map(|segment| segment.name()).collect();
        self.host.ui.status("Recording", &format!("{} on {} {until}", names.join(" + "), self.name()));
        held.map(|held| self.device.signal(&held.spawned, "CONT")).transpose().with_context(|| self.name())?;
        let start = Instant::now();
        while self.host.interrupts.count() == 0
            && self.device.is_alive()
            && !self.instances.iter().any(Instance::has_ended)
        {
            let turn = plan
                .duration
                .map_or(Duration::MAX, |duration| duration.saturating_sub(start.elapsed()))
                .min(Duration::from_millis(50));
            match held.map(|held| held.spawned.process.wait(turn)) {
                _ if turn.is_zero() => break,
                None => std::thread::sleep(turn),
                Some(Ok(None)) => {}
                Some(Ok(Some(status @ 1..))) if self.host.interrupts.count() == 0 => {
                    self.host.warn(&format!("`{}` ended with status {status}", plan.command[0]));
                    break;
                }
                Some(_) => break,
            }
        }
        Ok(())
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
    fn wind_down(&mut self) {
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
        }
        self.call_all(Step::Fetch, &mut failures);
        let mut problems: Vec<_> =
            failures.iter().flatten().map(|failure| anyhow!("{}: {failure}", self.name())).collect();
        if notice_cut(self.device) {
            problems.drain(..).for_each(|problem| self.host.ui.message("debug", &problem.to_string()));
            problems.push(anyhow!(
                "{}: the connection broke, or the target rebooted, during the recording; what had arrived is kept",
                self.name()
            ));
        }
        problems.extend(
            (self.host.interrupts.count() > 1).then(|| anyhow!("interrupted before the recording was finished")),
        );
        self.problems.extend(problems);
    }

    /// Undoes the collectors' changes, gathers the binaries, and writes the final capture.json.
    fn finish(&mut self, plan: &Plan) -> Option<Recording> {
        self.hints = self.instances.drain(..).flat_map(|instance| instance.finish().1).collect();
        // A failure here is met again, and reported, when the session ends.
        drop(self.device.undo_changes());
        let path = self.folder.path.clone();
        let prepared = self.folder.settle().with_context(|| format!("cannot finish {}", path.display()));
        self.description.absorb(&self.folder);
        self.description.problems = self.problems.iter().map(|problem| format!("{problem:#}")).collect();
        self.description.complete = self.problems.is_empty();
        let (description, host) = (&self.description, self.host);
        let gather = || {
            prepared?;
            if host.interrupts.count() > 1 {
                bail!("its binaries were not gathered; to do that, run `tracehost binary-cache -i {}`", path.display());
            }
            host.gather_capture(&path, description, self.device, plan.all)
        };
        let (artifacts, gathered) = std::thread::scope(|scope| {
            let artifacts = scope.spawn(|| description.measured(&path));
            let gathered = gather();
            (artifacts.join().unwrap_or_else(|_| description.artifacts.clone()), gathered)
        });
        self.description.artifacts = artifacts;
        let recording = match gathered {
            Ok(recording) => Some(recording),
            Err(error) => {
                self.description.problems.push(format!("{error:#}"));
                self.description.complete = false;
                self.problems.extend(self.problems.is_empty().then_some(error));
                None
            }
        };
        let unaccounted =
            recording.iter().flat_map(|recording| &recording.profile.sources).map(|source| source.lost).sum::<u64>();
        let unaccounted = unaccounted.saturating_sub(self.description.lost.values().sum());
        self.description.lost.extend((unaccounted > 0).then(|| ("artifacts".into(), unaccounted)));
        let saved = self.description.save(&path);
        self.problems.extend(saved.err().filter(|_| self.problems.is_empty()));
        recording
    }
}

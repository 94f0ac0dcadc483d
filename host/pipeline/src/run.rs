//! `tracehost run`: checking all that can be checked early, then recording and exporting.

use crate::{
    Command, Host, Segment,
    export::{Place, destination},
    in_parallel,
    input::Loader,
    outputs::Claims,
    reach::needed_reach,
    record::Outcome,
    recorder::Plan,
    roles::Roles,
};
use anyhow::{Context, Result, anyhow};
use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, SystemTime},
};
use tracehost_base::Access;
use tracehost_manifest::OptionType;
use tracehost_model::{BYTES_READ, FindingKind};
use tracehost_packages::Reach;
use tracehost_runtime::{Acting, Destination, Effort, Progress, Recording, Role, Step};
use tracehost_target::{Spec, adb::Server};

/// What the user asked for.
#[derive(Default)]
pub struct Run {
    /// The plugins, in order.
    pub segments: Vec<Segment>,
    /// `-i`.
    pub inputs: Vec<PathBuf>,
    /// The targets that the command line or the environment names.
    pub targets: Vec<Spec>,
    /// What follows `--`.
    pub command: Command,
    /// `--duration`.
    pub duration: Option<Duration>,
}

/// A target's name as part of a file's.
fn file_word(spec: &Spec) -> String {
    let name = spec.to_string();
    name.split_once(':').map_or(&*name, |(_, rest)| rest).replace(|c: char| !c.is_ascii_alphanumeric(), "-")
}

impl Host {
    /// Does a whole run.
    pub fn run(&self, run: &Run) -> Result<()> {
        let roles = Roles::of(run, self.settings.force)?;
        let targets = match &run.targets[..] {
            _ if roles.acting.is_empty() => Vec::new(),
            [] if run.command.argv.is_empty() => vec![default_target(&roles.acting)],
            [] => vec![Spec::Local],
            named => named.to_vec(),
        };
        let suffixes: Vec<Option<String>> =
            if targets.len() > 1 { targets.iter().map(|spec| Some(file_word(spec))).collect() } else { vec![None] };
        let prints = self.check_outputs(run, &roles, &suffixes)?;
        self.places()?;
        if roles.acting.is_empty() {
            let whole = || self.export_all(&roles, self.read(run, &roles.inputs, &roles.whole_exporters())?, None);
            let first = if roles.whole_exporters().is_empty() { Ok(()) } else { whole() };
            return self.report([first, self.export_each_series(run, &roles, &roles.inputs, None)]);
        }
        let needed = targets.iter().map(needed_reach).max().unwrap_or(Reach::Local);
        for segment in &roles.acting {
            self.require_reach(segment, needed)?;
        }
        if roles.makes_capture && targets.contains(&Spec::Local) {
            tracehost_target::read_kallsyms_early();
        }
        // Compiling later would compete with what is being measured.
        self.compile(&[&roles.acting[..], &roles.exporters].concat(), Effort::Quick)?;
        self.compile(&roles.transforms, Effort::Full)?;
        self.interrupts.tolerate(2);
        if !roles.makes_capture {
            let act = |device: &Arc<dyn tracehost_target::Target>| {
                let mut instance = self.instance(
                    roles.acting[0],
                    Role::Acting(Acting { device: device.clone(), capture: None, probes: None }),
                )?;
                instance.call(Step::Command).with_context(|| device.spec().to_string())
            };
            return self.report(targets.iter().map(|spec| self.with_device(spec, None, act)));
        }
        let is_judge = |segment: &&Segment| segment.exporter().is_some_and(|exporter| exporter.judge);
        let judges: Vec<&Segment> = roles.exporters.iter().copied().filter(is_judge).collect();
        let plan = Plan {
            segments: &roles.acting,
            all: &run.segments,
            judges: &judges,
            command: &run.command,
            duration: run.duration,
            divert: prints,
            has_exporter: !roles.exporters.is_empty(),
            replace: roles.replace,
        };
        let jobs: Vec<_> = targets.iter().zip(suffixes.iter().map(Option::as_deref)).collect();
        self.record_and_export(run, &roles, &plan, &jobs)
    }

    /// Records each target side by side, then exports each capture. A job's suffix tells its files from the others'.
    fn record_and_export(&self, run: &Run, roles: &Roles, plan: &Plan, jobs: &[(&Spec, Option<&str>)]) -> Result<()> {
        let base = roles.capture.clone().unwrap_or_else(|| fresh_capture_name(jobs[0].0));
        let recorded = in_parallel(jobs, jobs.len(), |(spec, suffix)| {
            let mut outcome = Outcome::default();
            let result =
                self.record(spec, &suffix.map_or(base.clone(), |suffix| base.join(suffix)), plan, &mut outcome);
            (self.report([result]), outcome)
        });
        if jobs.len() > 1 || roles.capture.is_none() {
            // It is empty if every device failed.
            drop(std::fs::remove_dir(&base));
        }
        // The target is restored, so from here on a signal ends the process, even while an output blocks.
        self.interrupts.tolerate(0);
        let mut results = Vec::new();
        for ((result, mut outcome), (_, suffix)) in recorded.into_iter().zip(jobs) {
            let command_failure = outcome.command_failure.take();
            let inputs = outcome.path.clone().map(|path| [&roles.inputs[..], &[path]].concat());
            results.push(self.export_outcome(run, roles, outcome, result.is_ok(), *suffix));
            if let Some(inputs) = inputs
                && self.interrupts.count() <= 1
            {
                results.push(self.export_each_series(run, roles, &inputs, *suffix));
            }
            results.push(result);
            results.extend(command_failure.map(|message| Err(anyhow!(message))));
        }
        self.report(results)
    }

    fn export_outcome(
        &self,
        run: &Run,
        roles: &Roles,
        outcome: Outcome,
        is_whole: bool,
        suffix: Option<&str>,
    ) -> Result<()> {
        let Some(path) = outcome.path else { return Ok(()) };
        if self.interrupts.count() > 1 {
            return Ok(());
        }
        let has_exporters = !roles.whole_exporters().is_empty();
        let recording = match outcome.recording {
            Some(recording) if !has_exporters || (roles.inputs.is_empty() && !outcome.has_moved) => recording,
            _ if !has_exporters => return Ok(()),
            _ => self.read(run, &[&roles.inputs[..], &[path]].concat(), &[])?,
        };
        if !is_whole && let Some(capture) = recording.profile.sources.last() {
            // Its problems were this run's errors.
            let problems = capture.findings.iter().filter(|finding| finding.kind == FindingKind::IncompleteCapture);
            self.skip_findings(&recording.profile, problems);
        }
        let is_empty = recording.profile.time_range.is_none() && recording.profile.sample_count == 0;
        if !is_whole && is_empty { Ok(()) } else { self.export_all(roles, recording, suffix) }
    }

    /// Fails if any output could not be written, or would destroy something. Says whether one is standard output.
    fn check_outputs(&self, run: &Run, roles: &Roles, suffixes: &[Option<String>]) -> Result<bool> {
        let mut claims = Claims::default();
        let plugin_files: Vec<PathBuf> = run.segments.iter().flat_map(files_read_by).collect();
        for path in roles.inputs.iter().chain(&self.settings.kallsyms).chain(&plugin_files) {
            claims.read(path);
        }
        if let Some(capture) = &roles.capture {
            claims.capture(capture)?;
        }
        let mut prints = false;
        for segment in &roles.exporters {
            let Some(exporter) = &segment.package.manifest.exporter else { continue };
            for suffix in suffixes {
                let destination = destination(segment, exporter, suffix.as_deref())?;
                prints |= destination == Destination::Stdout;
                let Some(path) = destination.place() else { continue };
                claims.write(path)?;
                let mut guard = self.guard(segment);
                guard.is_known_name &= !claims.is_in_an_input(path);
                guard.check(&destination)?;
            }
        }
        Ok(prints)
    }

    /// Reads the inputs, while `to_compile` are compiled.
    pub(crate) fn read(&self, run: &Run, inputs: &[PathBuf], to_compile: &[&Segment]) -> Result<Recording> {
        self.compile_during(to_compile, || {
            let _progress = Progress::of(&self.ui, "Reading", BYTES_READ.clone());
            let mut loader = Loader::new(self, &run.segments, None)?;
            loader.add_all(inputs)?;
            loader.finish()
        })
    }

    pub(crate) fn transform(&self, roles: &Roles, recording: &mut Recording) -> Result<()> {
        for segment in &roles.transforms {
            let mut instance = self.instance(segment, Role::Answering)?;
            recording.rewrite(&mut |frames| instance.rewrite(frames))?;
            let (_, hints) = instance.finish();
            for hint in &hints {
                self.ui.message("note", hint);
            }
        }
        Ok(())
    }

    fn export_each_series(&self, run: &Run, roles: &Roles, inputs: &[PathBuf], suffix: Option<&str>) -> Result<()> {
        let export = |segment: &&Segment| {
            self.export_series(run, roles, inputs, &Place::new(segment, suffix)?)?;
            if segment.open { self.open(segment, suffix) } else { Ok(()) }
        };
        self.report(roles.exporters.iter().filter(|segment| segment.is_series()).map(export))
    }

    /// Runs the exporters that see all inputs at once.
    fn export_all(&self, roles: &Roles, mut recording: Recording, suffix: Option<&str>) -> Result<()> {
        let exporters = &roles.whole_exporters();
        self.skip_findings_of_wanted_traces(exporters, &recording.profile);
        self.report_input_findings(&recording.profile);
        self.transform(roles, &mut recording)?;
        if exporters.len() > 1 {
            for trace in &recording.profile.timeline.traces {
                trace.expect_several_readings();
            }
        }
        // Each reports its failure when it is run.
        drop(self.compile(exporters, recording.effort()));
        let recording = Arc::new(recording);
        let mut results = Vec::new();
        for segment in exporters {
            results.push(Place::new(segment, suffix).and_then(|place| self.export(&place, &recording)));
        }
        if recording.names_if_used().is_some() {
            results.push(self.report_findings_of_names(exporters, &recording));
        }
        let mut opened = Vec::new();
        for (segment, result) in exporters.iter().zip(&results) {
            if segment.open && result.is_ok() {
                opened.push(self.open(segment, suffix));
            }
        }
        let reading = self.fail_if_unread(&recording);
        // Freeing millions of rows one by one would only delay the exit.
        if suffix.is_none() {
            std::mem::forget(recording);
        }
        self.report(results.into_iter().chain(opened).chain([reading]))
    }
}

/// The attached device. Where there is none, the processes that the user picked are this machine's.
fn default_target(collectors: &[&Segment]) -> Spec {
    let picks_processes = |segment: &&Segment| {
        let options = &segment.package.manifest.options;
        options.iter().any(|option| option.picks_processes && segment.given.contains(&option.name))
    };
    let has_device = || Server::from_environment().and_then(|server| server.devices()).is_ok_and(|all| !all.is_empty());
    let is_local = cfg!(target_os = "linux") && collectors.iter().any(picks_processes) && !has_device();
    if is_local { Spec::Local } else { Spec::Adb(None) }
}

/// A plugin's own file, and those that the user gave to its options.
fn files_read_by(segment: &Segment) -> Vec<PathBuf> {
    let manifest = &segment.package.manifest;
    let options = manifest.options.iter().chain(manifest.subcommands.iter().flat_map(|subcommand| &subcommand.options));
    let mut files = Vec::new();
    for option in options.filter(|option| option.kind == OptionType::File && segment.given.contains(&option.name)) {
        let value = &segment.arguments[&option.name];
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        files.extend(values.iter().filter_map(|value| value.as_str()).map(PathBuf::from));
    }
    if segment.word.ends_with(".wasm") {
        files.push(segment.word.clone().into());
    }
    files
}

/// `capture-DATE-TIME`, in UTC, or for a script, which has no time, `capture`. The folder is made here, so that two
/// runs cannot choose the same.
fn fresh_capture_name(spec: &Spec) -> PathBuf {
    let time =
        humantime::format_rfc3339_seconds(SystemTime::now()).to_string().replace(['-', ':', 'Z'], "").replace('T', "-");
    let stem = if let Spec::Script(_) = spec { "capture".into() } else { format!("capture-{time}") };
    let mut name = PathBuf::from(&stem);
    let mut number = 1;
    while Access::Private.create_folder(&name).is_err_and(|error| error.kind() == std::io::ErrorKind::AlreadyExists) {
        number += 1;
        name = format!("{stem}-{number}").into();
    }
    name
}

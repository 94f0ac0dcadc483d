//! `tracehost run`: sorting the segments into roles, checking all that can be checked early, and running them.

use crate::{
    Command, Host, Segment, Usage,
    export::destination,
    in_parallel,
    input::Loader,
    outputs::Claims,
    record::{Outcome, Plan},
};
use anyhow::{Context, Result, anyhow, bail};
use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};
use tracehost_base::Access;
use tracehost_manifest::OptionType;
use tracehost_model::{BYTES_READ, FindingKind};
use tracehost_packages::Reach;
use tracehost_runtime::{Acting, Destination, Progress, Recording, Role, Step};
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

/// The segments by what they do in this run.
#[derive(Default)]
struct Roles<'a> {
    /// Collectors, or one subcommand.
    acting: Vec<&'a Segment>,
    transforms: Vec<&'a Segment>,
    exporters: Vec<&'a Segment>,
    inputs: Vec<PathBuf>,
    /// Where the user wants the capture.
    capture: Option<PathBuf>,
    makes_capture: bool,
    replace: bool,
}

fn usage<T>(message: String) -> Result<T> {
    Err(Usage(message).into())
}

/// A target's name as part of a file's.
fn file_word(spec: &Spec) -> String {
    let name = spec.to_string();
    name.split_once(':').map_or(&*name, |(_, rest)| rest).replace(|c: char| !c.is_ascii_alphanumeric(), "-")
}

impl Run {
    fn roles(&self, force: bool) -> Result<Roles<'_>> {
        let mut roles = Roles { inputs: self.inputs.clone(), replace: force, ..Roles::default() };
        let asks_to_record = !self.command.argv.is_empty() || self.duration.is_some();
        for (index, segment) in self.segments.iter().enumerate() {
            let manifest = &segment.package.manifest;
            let name = segment.name();
            if let Some(word) = &segment.subcommand {
                let subcommand = manifest.subcommands.iter().find(|found| found.name == *word);
                let folder =
                    subcommand.and_then(|found| segment.arguments[found.capture.as_ref()?].as_str()).map(PathBuf::from);
                if index > 0 || asks_to_record || (folder.is_none() && self.segments.len() + self.inputs.len() > 1) {
                    return usage(format!(
                        "`{name} {word}` takes no command or --duration, and is joined only by exporters of its capture"
                    ));
                }
                roles.exporters.extend(folder.as_ref().map(|_| segment));
                if subcommand.is_none_or(|found| found.target) {
                    roles.acting.push(segment);
                    roles.replace |= subcommand
                        .and_then(|found| found.replace.as_ref())
                        .is_some_and(|flag| segment.arguments[flag] == true);
                    roles.makes_capture = folder.is_some();
                    roles.capture = folder;
                } else if roles.inputs.is_empty() {
                    roles.inputs.extend(folder);
                }
            } else if manifest.collector.is_some() && (self.inputs.is_empty() || asks_to_record) {
                if roles.acting.iter().any(|other| other.name() == name || other.subcommand.is_some()) {
                    return usage(format!("`{name}` stands twice, or after a subcommand"));
                }
                match (&roles.capture, &segment.output) {
                    (Some(one), Some(other)) if one != other => {
                        return usage("collectors share one capture, so give -o to one of them".into());
                    }
                    (_, Some(path)) if path == Path::new("-") => {
                        return usage("a capture is a folder, so it cannot go to standard output".into());
                    }
                    _ => roles.capture = roles.capture.or(segment.output.clone()),
                }
                roles.acting.push(segment);
                roles.makes_capture = true;
            } else if manifest.exporter.is_some() && manifest.collector.is_none() {
                roles.exporters.push(segment);
            } else if manifest.transform.is_some() {
                roles.transforms.push(segment);
            } else if manifest.decoder.is_none() {
                let problem = if manifest.collector.is_some() {
                    "records, so with -i it needs a command or --duration"
                } else {
                    "needs a subcommand"
                };
                return usage(format!("`{name}` {problem}"));
            }
        }
        let first = self.segments.first().map_or("", Segment::name);
        match (roles.acting.is_empty(), roles.exporters.is_empty(), roles.inputs.is_empty()) {
            (true, true, _) => usage(format!("`{first}` only reads here; add an exporter, such as `+ report`")),
            (true, _, true) => usage(format!(
                "`{first}` has nothing to read: give a recording with -i, or put a collector before it, as in `perf + {first}`"
            )),
            (true, ..) if asks_to_record => usage("a command and --duration need a collector, such as `perf`".into()),
            _ if roles.inputs.iter().filter(|input| *input == Path::new("-")).count() > 1 => {
                usage("standard input can be read only once".into())
            }
            _ => Ok(roles),
        }
    }
}

impl Host {
    /// Does a whole run.
    pub fn run(&self, run: &Run) -> Result<()> {
        let roles = run.roles(self.settings.force)?;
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
            return self.export_all(&roles, self.read(run, &roles.inputs, &roles.exporters)?, None);
        }
        for segment in &roles.acting {
            targets.iter().try_for_each(|spec| check_reach(segment, spec))?;
        }
        // Compiling later would compete with what is being measured.
        for segment in roles.acting.iter().chain(&roles.transforms).chain(&roles.exporters) {
            self.plugin(segment)?;
        }
        self.interrupts.tolerate(2);
        if !roles.makes_capture {
            let act = |device: &Arc<tracehost_target::Device>| {
                let mut instance =
                    self.instance(roles.acting[0], Role::Acting(Acting { device: device.clone(), capture: None }))?;
                instance.call(Step::Command).with_context(|| device.spec().to_string())
            };
            return self.report(targets.iter().map(|spec| self.with_device(spec, None, act)));
        }
        let plan = Plan {
            segments: &roles.acting,
            all: &run.segments,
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
        let base = roles.capture.clone().unwrap_or_else(fresh_capture_name);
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
        for ((result, outcome), (_, suffix)) in recorded.into_iter().zip(jobs) {
            let status = outcome.status;
            results.push(self.export_outcome(run, roles, outcome, result.is_ok(), *suffix).and(result));
            if run.command.fails_run
                && let Some(status @ 1..) = status
            {
                results.push(Err(anyhow!("`{}` ended with status {status}", run.command.name())));
            }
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
        let recording = match outcome.recording {
            Some(recording) if roles.inputs.is_empty() => recording,
            _ if roles.exporters.is_empty() => return Ok(()),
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
    fn read(&self, run: &Run, inputs: &[PathBuf], to_compile: &[&Segment]) -> Result<Recording> {
        std::thread::scope(|scope| {
            scope.spawn(|| to_compile.iter().for_each(|segment| drop(self.plugin(segment))));
            let _progress = Progress::of(&self.ui, "Reading", BYTES_READ.clone());
            let mut loader = Loader::new(self, &run.segments, None)?;
            inputs.iter().try_for_each(|input| loader.add(input))?;
            loader.finish()
        })
    }

    fn export_all(&self, roles: &Roles, mut recording: Recording, suffix: Option<&str>) -> Result<()> {
        let exporters = &roles.exporters;
        self.report_input_findings(&recording.profile);
        for segment in &roles.transforms {
            let mut instance = self.instance(segment, Role::Answering)?;
            recording.rewrite(&mut |frames| instance.rewrite(frames))?;
            for hint in instance.finish().1.iter() {
                self.ui.message("note", hint);
            }
        }
        let recording = Arc::new(recording);
        let results: Vec<Result<()>> =
            exporters.iter().map(|segment| self.export(segment, &recording, suffix)).collect();
        if let Some(names) = recording.names_if_used() {
            self.report_findings(&recording.profile, &names.findings);
        }
        let opened: Vec<Result<()>> = exporters
            .iter()
            .zip(&results)
            .filter(|(segment, result)| segment.open && result.is_ok())
            .map(|(segment, _)| self.open(segment, suffix))
            .collect();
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

pub(crate) fn check_reach(segment: &Segment, spec: &Spec) -> Result<()> {
    let (needed, place, flag) = if *spec == Spec::Local {
        (Reach::Local, "this machine", " --local")
    } else {
        (Reach::Devices, "any target", "")
    };
    if segment.package.reach < needed {
        let word = tracehost_target::quote(&segment.word);
        bail!(
            "{} ({}) has not been granted {place}. To see what it asks for and allow it, run:\n    tracehost grant {word}{flag}",
            segment.package.title(),
            segment.package.origin
        );
    }
    Ok(())
}

/// `capture-DATE-TIME`, in UTC. The folder is made here, so that two runs cannot choose the same.
fn fresh_capture_name() -> PathBuf {
    let time =
        humantime::format_rfc3339_seconds(SystemTime::now()).to_string().replace(['-', ':', 'Z'], "").replace('T', "-");
    let mut names = (1..).map(|number| {
        PathBuf::from(if number == 1 { format!("capture-{time}") } else { format!("capture-{time}-{number}") })
    });
    names
        .find(|name| {
            !Access::Private.create_folder(name).is_err_and(|error| error.kind() == std::io::ErrorKind::AlreadyExists)
        })
        .unwrap_or_default()
}

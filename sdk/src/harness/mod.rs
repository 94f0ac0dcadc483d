//! Runs a plugin natively, against a scripted target and a made-up recording.
//!
//! ```
//! # use tracehost_sdk::{Collector, NoOptions, Result, harness::Harness, target};
//! # struct Fan;
//! # impl Collector for Fan {
//! #     type Options = NoOptions;
//! #     fn prepare(_: NoOptions) -> Result<Self> { target::set("/sys/fan", "9").map(|()| Self) }
//! #     fn start(&mut self) -> Result { Ok(()) }
//! #     fn stop(&mut self) -> Result { Ok(()) }
//! # }
//! let seen = Harness::default().file("/sys/fan", "1\n").collect::<Fan>(NoOptions {});
//! assert_eq!(seen.result, Ok(()));
//! assert_eq!(seen.writes, [("/sys/fan".to_string(), "9\n".to_string())]);
//! ```
//!
//! Only the target is made up. Beneath it run the host's own model, view and checks, so a test sees what a real run
//! would. Where the host would stop the plugin, the harness panics: for a call that its role or the permissions in its
//! `plugin.toml` do not allow, an id that it was not given, or a string that is not of its set.
//!
//! It applies no defaults from `plugin.toml`, and none of the limits on time, memory and output. Its recording has
//! samples and a timeline, and no trace events, binaries or processor trace. No rows come from an artifact, so leaving
//! one out changes nothing.

mod decoded;
pub(crate) mod host;
mod recording;
mod role;

use crate::{
    Check, Collector, Command, Decoder, Doctor, EachRun, Exporter, Result, Series, Transform, rows, runs::Measure,
    target::Outcome, transform,
};
pub use decoded::{Decoded, DecodedArgument, DecodedFlow, DecodedSlice};
use role::Role;
use std::{cell::RefCell, collections::BTreeMap};
use tracehost_manifest::{Manifest, guard::Guard};
use tracehost_view::Current;

/// What a scripted program does when it is run or started: it gets its arguments and the target's files.
type Program = Box<dyn Fn(&[String], &mut BTreeMap<String, Vec<u8>>) -> Outcome>;

/// A scripted target and recording.
#[derive(Default)]
pub struct Harness {
    files: BTreeMap<String, Vec<u8>>,
    programs: BTreeMap<String, Program>,
    facts: BTreeMap<String, String>,
    options: serde_json::Map<String, serde_json::Value>,
    /// The files that the user gave, by option.
    user_files: BTreeMap<String, Vec<Vec<u8>>>,
    inputs: Vec<(String, Vec<u8>)>,
    recording: recording::Recording,
    current: Option<Current>,
    /// None while no plugin runs.
    role: Option<Role>,
    manifest: Option<Manifest>,
    guard: Option<Guard>,
    /// The paths that the exporter has made files with.
    output_files: Vec<Option<String>>,
    is_committed: bool,
    decoding: decoded::Decoding,
    seen: Seen,
}

/// What the plugin did.
#[derive(Debug)]
#[non_exhaustive]
pub struct Seen {
    /// The first failure of any step.
    pub result: Result,
    /// The programs that it ran or started, in order.
    pub commands: Vec<Vec<String>>,
    /// What it gave programs as standard input, or asked them, in order.
    pub stdin: Vec<Vec<u8>>,
    /// What it counted.
    pub measures: Vec<Measure>,
    /// What it found as a doctor.
    pub checks: Vec<Check>,
    /// The programs that it journalled.
    pub on_restore: Vec<Vec<String>>,
    /// Each variable of the user's command that it added to, and what it added.
    pub variables: Vec<(String, String)>,
    /// The signals that it sent.
    pub signals: Vec<String>,
    /// The settings that it wrote, as path and value.
    pub writes: Vec<(String, String)>,
    /// The files of its capture.
    pub artifacts: BTreeMap<String, Vec<u8>>,
    /// Its messages, as `level: text`.
    pub messages: Vec<String>,
    /// Its output files by path. What it printed, and an output that is one file, are under the empty path.
    pub outputs: BTreeMap<String, Vec<u8>>,
    /// The names of the images, events, threads and tracks that it added, in order of id.
    pub added: Vec<String>,
    /// The samples that it decoded.
    pub samples: Vec<rows::Sample>,
    /// The slices that it added whole, with [`rows::add_slices`] or [`rows::add_slices_with_arguments`].
    pub slices: Vec<rows::Slice>,
    /// All of its slices as the host has them, in time order.
    pub paired_slices: Vec<DecodedSlice>,
    /// The arrows between those.
    pub flows: Vec<DecodedFlow>,
    /// The counter values that it added as events.
    pub counter_events: Vec<rows::CounterEvent>,
    /// The counter values that it decoded.
    pub counters: Vec<rows::Counter>,
    /// The frames that it decoded, by id.
    pub frames: Vec<rows::Frame>,
    /// The samples that it decoded with those frames.
    pub stacks: Vec<Decoded>,
    /// The scheduling that it decoded.
    pub runs: Vec<rows::Run>,
    /// The log lines that it decoded.
    pub logs: Vec<rows::Log>,
    /// What it put in the place of each frame, as a transform.
    pub rewritten: Vec<Vec<transform::Frame>>,
}

impl Default for Seen {
    fn default() -> Self {
        Self {
            result: Ok(()),
            commands: Vec::new(),
            stdin: Vec::new(),
            measures: Vec::new(),
            checks: Vec::new(),
            on_restore: Vec::new(),
            variables: Vec::new(),
            signals: Vec::new(),
            writes: Vec::new(),
            artifacts: BTreeMap::new(),
            messages: Vec::new(),
            outputs: BTreeMap::new(),
            added: Vec::new(),
            samples: Vec::new(),
            slices: Vec::new(),
            paired_slices: Vec::new(),
            flows: Vec::new(),
            counter_events: Vec::new(),
            counters: Vec::new(),
            frames: Vec::new(),
            stacks: Vec::new(),
            runs: Vec::new(),
            logs: Vec::new(),
            rewritten: Vec::new(),
        }
    }
}

impl Seen {
    /// What it printed or wrote as its one file.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(self.outputs.get("").map_or(&[], Vec::as_slice)).into()
    }

    /// Each of [`Seen::stacks`] as `thread;outer;inner value`. A frame with no name is its address.
    pub fn folded(&self) -> Vec<String> {
        let label = |id: &usize| match &self.frames[*id] {
            frame if frame.function.is_empty() => format!(";{:#x}", frame.address),
            frame => format!(";{}", frame.function),
        };
        let line =
            |row: &Decoded| format!("{}{} {}", row.thread, String::from_iter(row.stack.iter().map(label)), row.weight);
        self.stacks.iter().map(line).collect()
    }
}

thread_local! {
    static CURRENT: RefCell<Harness> = RefCell::default();
}

fn with<T>(body: impl FnOnce(&mut Harness) -> T) -> T {
    CURRENT.with_borrow_mut(body)
}

impl Harness {
    /// Puts a file on the target.
    pub fn file(mut self, path: &str, content: impl Into<Vec<u8>>) -> Self {
        self.files.insert(path.into(), content.into());
        self
    }

    /// Puts a program on the target that prints `stdout` and succeeds.
    pub fn program(self, name: &str, stdout: impl Into<Vec<u8>>) -> Self {
        let stdout = stdout.into();
        self.scripted(name, move |_, _| Outcome { status: 0, stdout: stdout.clone(), stderr: Vec::new() })
    }

    /// Puts a program on the target that `script` plays. One that is started and has status 0 runs until signalled.
    /// One that converses answers with the lines of its output, in turn.
    pub fn scripted(
        mut self,
        name: &str,
        script: impl Fn(&[String], &mut BTreeMap<String, Vec<u8>>) -> Outcome + 'static,
    ) -> Self {
        self.programs.insert(name.into(), Box::new(script));
        self
    }

    /// Sets one of the target's properties or the run's settings, such as `root` or `command-pid`.
    pub fn fact(mut self, name: &str, value: &str) -> Self {
        self.facts.insert(name.into(), value.into());
        self
    }

    /// Sets an option, as [`context::options`](crate::context::options) gives it.
    pub fn option(mut self, name: &str, value: impl Into<serde_json::Value>) -> Self {
        self.options.insert(name.into(), value.into());
        self
    }

    /// Adds a file that the user gave to an option, as [`context::read_file`](crate::context::read_file) gives it.
    pub fn user_file(mut self, option: &str, content: impl Into<Vec<u8>>) -> Self {
        self.user_files.entry(option.into()).or_default().push(content.into());
        self
    }

    /// Adds a raw input file.
    pub fn artifact(mut self, name: &str, content: impl Into<Vec<u8>>) -> Self {
        self.inputs.push((name.into(), content.into()));
        self
    }

    fn play(mut self, role: Role, steps: impl FnOnce() -> Result) -> Seen {
        self.take_role(role);
        CURRENT.set(self);
        let result = steps();
        Seen { result, ..CURRENT.take().seen }
    }

    /// Runs a collector's four steps.
    pub fn collect<C: Collector>(self, options: C::Options) -> Seen {
        self.play(Role::Acting, || {
            let mut collector = C::prepare(options)?;
            collector.start()?;
            collector.stop().and(collector.fetch())
        })
    }

    /// The same, around one run of a command in the process `pid`, to which the kernel has accounted `usage`.
    pub fn collect_run<C: EachRun>(self, options: C::Options, pid: u32, usage: Vec<Measure>) -> Seen {
        self.fact("has-command", "true").play(Role::Acting, || {
            let mut collector = C::prepare(options)?;
            collector.start()?;
            let run = collector.before(Some(pid)).and_then(|()| collector.after(usage));
            run.and(collector.stop()).and(collector.fetch())
        })
    }

    /// Runs a collector's checks for `tracehost doctor`. An asset that it pushes has the path `/assets/NAME`.
    pub fn examine<D: Doctor>(self) -> Seen {
        self.play(Role::Examining, || {
            let checks = D::examine()?;
            with(|h| h.seen.checks = checks);
            Ok(())
        })
    }

    /// Runs a decoder.
    pub fn decode<D: Decoder>(self) -> Seen {
        self.play(Role::Decoding, || {
            let decoded = D::decode();
            let finished = with(|h| std::mem::take(&mut h.decoding).finish(&mut h.seen));
            decoded.and(Ok(finished?))
        })
    }

    /// Runs a transform on some frames.
    pub fn transform<T: Transform>(self, options: T::Options, frames: &[transform::Frame]) -> Seen {
        self.play(Role::Answering, || {
            let mut transform = T::new(options)?;
            let rewritten = frames.iter().map(|frame| transform.rewrite(frame)).collect::<Result<_>>()?;
            with(|h| h.seen.rewritten = rewritten);
            Ok(())
        })
    }

    /// Runs an exporter.
    pub fn export<E: Exporter>(self, options: E::Options) -> Seen {
        self.play(Role::Exporting, || E::export(options))
    }

    /// Runs a series, whose one input is the made-up recording.
    pub fn export_series<S: Series>(self, options: S::Options) -> Seen {
        self.play(Role::Exporting, || {
            let mut series = S::new(options, 1)?;
            while let Some(input) = series.step(0)? {
                assert_eq!(input, 0, "the host would stop the plugin: it asked for an input that there is not");
            }
            Ok(())
        })
    }

    /// Runs a subcommand.
    pub fn command<C: Command>(self, subcommand: &str, options: C::Options) -> Seen {
        self.play(Role::Acting, || C::run(subcommand, options))
    }
}

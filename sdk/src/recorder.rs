//! Running `perf record`, or something like it, on the target until told to stop.
//!
//! A collector chooses a [`Scope`] in `prepare`. In `start` it calls [`Recorder::start`], which returns once samples are
//! being taken, so the user's command loses none. [`Recorder::stop`] and [`Recorder::fetch`] serve the other two steps.
//! When a recorder gives up, [`refusal`] makes an error that ends with the fix.
//!
//! ```no_run
//! use tracehost_sdk::{Result, recorder::{ANNOUNCER, Readiness, Recorder, Scope, refusal}};
//!
//! fn start(mut scope: Scope, output: &str) -> Result<Recorder> {
//!     scope.settle();
//!     let words = ["perf", "record", "-o", output].into_iter().chain(scope.flags()).chain(ANNOUNCER);
//!     let argv: Vec<String> = words.map(String::from).collect();
//!     Recorder::start(&argv, &Readiness::Printed, &scope)?.map_err(|gave_up| refusal(&gave_up, 1, "Is perf installed?"))
//! }
//! ```
//!
//! The plugin's manifest must permit what is used: to run the recorder, and `sh` for [`script`] and the log files of
//! [`Readiness`], and to read `/proc/sys/kernel/perf_event_paranoid` for [`paranoid_fix`] and [`refusal`].

use crate::{
    Error, Result, capture, context, runs,
    target::{self, Process},
};

/// What a recorder prints once it is under way.
pub const STARTED: &str = "STARTED";

/// perf starts its command only after its events are on, which makes this one the signal that they are.
pub const ANNOUNCER: [&str; 4] = ["--", "sh", "-c", "echo STARTED; exec sleep 2147483"];

/// The descriptor on which a recorder that is started with [`Readiness::InFile`] has that file.
pub const LOG_DESCRIPTOR: &str = "9";

/// perf.data's header alone.
const EMPTY_FILE_SIZE: u64 = 104;
const START_LIMIT_MS: u32 = 90_000;
/// A process that a signal ended has this status plus the signal's number.
const SIGNALLED: i32 = 128;
const SIGINT: i32 = 2;
const SIGTERM: i32 = 15;

/// The command that runs a shell script with these arguments. Comments are left out, since an old adbd takes only
/// short commands.
pub fn script(text: &str, arguments: &[&str]) -> Vec<String> {
    let lines: Vec<&str> = text.lines().map(str::trim).filter(|line| !line.starts_with('#')).collect();
    ["sh", "-c", &lines.join("\n"), "sh"].iter().chain(arguments).map(|word| word.to_string()).collect()
}

/// Whom to record.
#[derive(Debug, Clone, PartialEq)]
pub enum Scope {
    /// These processes, as perf's list.
    Processes(String),
    /// The user's command, until it is launched and [`Scope::settle`] finds its process.
    Command,
    /// An Android package.
    App(String),
    /// Some processes of an Android package.
    AppProcesses {
        /// The package.
        package: String,
        /// The processes, as perf's list.
        pids: String,
    },
    /// Everything.
    AllCpus,
}

impl Scope {
    /// From the options, or else the command, or else everything.
    pub fn choose(pids: &[u64], all_cpus: bool, app: Option<&str>) -> Self {
        match app {
            Some(app) => Self::App(app.into()),
            None if all_cpus => Self::AllCpus,
            None if !pids.is_empty() => Self::Processes(pids.iter().map(u64::to_string).collect::<Vec<_>>().join(",")),
            None if context::setting("has-command").is_some() => Self::Command,
            None => Self::AllCpus,
        }
    }

    /// Call it in `start`, when the command is being held.
    pub fn settle(&mut self) {
        if *self == Self::Command
            && let Some(pid) = context::setting("command-pid")
        {
            *self = Self::Processes(pid);
        }
    }

    /// The recorder's flags for it.
    pub fn flags(&self) -> Vec<&str> {
        match self {
            Self::Processes(list) => vec!["-p", list],
            Self::Command => Vec::new(),
            Self::App(package) => vec!["--app", package],
            Self::AppProcesses { package, pids } => vec!["--app", package, "-p", pids],
            Self::AllCpus => vec!["-a"],
        }
    }
}

/// How to tell that a recorder is under way.
#[derive(Debug, Clone, PartialEq)]
pub enum Readiness {
    /// It prints [`STARTED`].
    Printed,
    /// It begins to stream its standard output, which goes into this artifact.
    Streaming(&'static str),
    /// It writes [`STARTED`] to [`LOG_DESCRIPTOR`]. That and all its other output go to this file, since an app's
    /// SELinux domain may not write to adbd's socket.
    InFile(String),
    /// The same, but it says that only once the app runs. Until then it is ready if it waits for the app.
    AwaitingApp(String),
    /// It says nothing, and is taken to be under way if it lasts a second.
    Silent,
}

/// How a recorder ended that never got under way.
#[derive(Debug)]
pub struct GaveUp {
    /// Its exit status.
    pub status: i32,
    /// What it printed.
    pub log: String,
}

/// A recorder that is under way.
pub struct Recorder {
    process: Process,
    log_file: Option<String>,
}

/// How a process ended, as the end of a sentence.
pub fn describe_status(status: i32) -> String {
    let signal = status - SIGNALLED;
    let names = [(4, "SIGILL"), (6, "SIGABRT"), (7, "SIGBUS"), (9, "SIGKILL"), (11, "SIGSEGV"), (31, "SIGSYS")];
    match names.iter().find(|(number, _)| *number == signal) {
        Some((_, name)) => format!("was killed by {name} (status {status})"),
        // The recorder ignores SIGHUP, and perf ends with that signal's status after a usage error.
        None if (SIGINT..=64).contains(&signal) => format!("was killed by signal {signal} (status {status})"),
        None => format!("ended with status {status}"),
    }
}

/// Names the folder of the run's temporary files, if a failure came from its being full.
pub fn full_staging_folder(log: &str) -> Option<String> {
    const FULL: &str = "No space left";
    let probe = target::scratch("room").ok()?;
    // A recorder whose log lies on the full disk cannot say so.
    if !log.contains(FULL) && !target::set(&probe, "?").is_err_and(|error| error.to_string().contains(FULL)) {
        return None;
    }
    let (folder, _) = probe.rsplit_once("/tracehost-")?;
    Some(format!("the target's {folder} is full, and the recording was being staged there"))
}

impl Recorder {
    /// Starts it, and waits until it is under way or has given up.
    pub fn start(argv: &[String], readiness: &Readiness, scope: &Scope) -> Result<std::result::Result<Self, GaveUp>> {
        Self::start_with_input(argv, None, readiness, scope)
    }

    /// The same, with bytes for its standard input.
    pub fn start_with_input(
        argv: &[String],
        input: Option<&[u8]>,
        readiness: &Readiness,
        scope: &Scope,
    ) -> Result<std::result::Result<Self, GaveUp>> {
        let recorder = Self::spawn(argv, input, readiness)?;
        let mut waited = 0;
        let mut turn = 2;
        while !recorder.is_ready(readiness, waited) {
            if let Some(status) = recorder.process.wait(turn)?
                && !recorder.is_ready(readiness, 0)
            {
                return Ok(Err(GaveUp { status, log: recorder.log() }));
            }
            waited += turn;
            turn = (turn + 1 + turn / 4).min(250);
            if waited > START_LIMIT_MS {
                return Err(format!("`{}` did not start within 90 s: {}", argv[0], recorder.log()).into());
            }
        }
        recorder.process.watch();
        // With a duration, the recording goes on for as long as the command's children do.
        let ends_recording = match context::setting("command-pid") {
            Some(pid) => *scope == Scope::Processes(pid) && context::setting("has-duration").is_some(),
            None => *scope != Scope::AllCpus && !runs::are_launches(),
        };
        if ends_recording {
            recorder.process.ends_recording();
        }
        Ok(Ok(recorder))
    }

    fn spawn(argv: &[String], input: Option<&[u8]>, readiness: &Readiness) -> Result<Self> {
        let log_file = match readiness {
            Readiness::InFile(file) | Readiness::AwaitingApp(file) => Some(file.clone()),
            _ => None,
        };
        let invocation = match &log_file {
            Some(file) => {
                // What an earlier attempt wrote must not be taken for this one's.
                target::set(file, "")?;
                let script = format!(r#"exec "$@" >"$0" 2>&1 {LOG_DESCRIPTOR}>&1"#);
                target::invocation(&[&["sh".into(), "-c".into(), script, file.clone()], argv].concat())
            }
            None => target::invocation(argv),
        };
        if let Readiness::Streaming(artifact) = readiness {
            invocation.pipe_to(artifact);
        }
        if let Some(input) = input {
            invocation.stdin(input);
        }
        Ok(Self { process: invocation.spawn()?, log_file })
    }

    fn is_ready(&self, readiness: &Readiness, waited_ms: u32) -> bool {
        match readiness {
            Readiness::Printed | Readiness::InFile(_) => self.has_announced(),
            Readiness::Streaming(artifact) => capture::size(artifact).is_some_and(|size| size > 0),
            Readiness::AwaitingApp(_) => {
                let output = self.output();
                output.contains(STARTED) || output.contains("Waiting for process") || waited_ms > 10_000
            }
            Readiness::Silent => waited_ms >= 1000,
        }
    }

    fn output(&self) -> String {
        let in_file = self.log_file.as_ref().and_then(|file| target::read_text(file).ok()?);
        self.process.log() + &in_file.unwrap_or_default()
    }

    /// Whether it has said [`STARTED`].
    pub fn has_announced(&self) -> bool {
        self.output().contains(STARTED)
    }

    /// What it has printed.
    pub fn log(&self) -> String {
        self.output().replace(STARTED, "").trim().into()
    }

    /// Interrupts it, and waits while it finishes its file.
    pub fn stop(&self) -> Result {
        self.process.signal("INT")?;
        let status = self.process.wait(600_000)?.ok_or("the recorder did not finish within ten minutes")?;
        // perf ends by raising the signal again, or by that which it sent to its command.
        if [0, SIGNALLED + SIGINT, SIGNALLED + SIGTERM].contains(&status) {
            return Ok(());
        }
        let log = self.log();
        Err(match full_staging_folder(&log) {
            Some(problem) => format!("{problem}; make room there, or record with `perf --tool builtin`, which streams"),
            None => format!("the recorder {}: {log}\nWhat it had written is kept.", describe_status(status)),
        }
        .into())
    }

    /// Copies its file into the capture.
    pub fn fetch(&self, path: &str, artifact: &str) -> Result {
        let pulled = target::pull(path, artifact).and_then(|()| match capture::size(artifact) {
            Some(size) if size > EMPTY_FILE_SIZE => Ok(()),
            _ => capture::remove(artifact).and(Err("the recording is empty".into())),
        });
        pulled.map_err(|problem| format!("{problem}; the recorder said: {}", self.log()).into())
    }
}

/// How to lower `kernel.perf_event_paranoid`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ParanoidFix {
    /// The level that the target has.
    pub level: i32,
    /// What the user should run.
    pub command: String,
}

/// How to make the kernel allow what needs this `perf_event_paranoid` level. None: the level is not what forbids it.
pub fn paranoid_fix(needs_level: i32) -> Option<ParanoidFix> {
    let level: i32 = target::read_text("/proc/sys/kernel/perf_event_paranoid").ok()??.parse().ok()?;
    if level <= needs_level || target::property("root").is_some() {
        return None;
    }
    let command = match target::property("android") {
        Some(_) if needs_level > 0 => "adb shell setprop security.perf_harden 0".into(),
        Some(_) => "adb root".into(),
        None => format!("sudo sysctl kernel.perf_event_paranoid={needs_level}"),
    };
    Some(ParanoidFix { level, command })
}

/// The error for a recorder that gave up. It ends with the command that helps if the kernel refused, or else with
/// `next_step`.
pub fn refusal(gave_up: &GaveUp, needs_level: i32, next_step: &str) -> Error {
    let GaveUp { status, log } = gave_up;
    let signs = ["perf_event_paranoid", "Permission denied", "No permission", "perf_harden"];
    if signs.iter().any(|sign| log.contains(sign))
        && let Some(ParanoidFix { level, command }) = paranoid_fix(needs_level)
    {
        let cause = format!("the kernel refuses to profile, because kernel.perf_event_paranoid is {level}");
        return format!("{cause}. To allow it, run:\n    {command}").into();
    }
    if let Some(problem) = full_staging_folder(log) {
        return format!("{problem}; make room there").into();
    }
    let said = if log.is_empty() { ", and printed nothing".into() } else { format!(": {log}") };
    format!("the recorder {}{said}\n{next_step}", describe_status(*status)).into()
}

//! Running `perf record`, or something like it, until told to stop.

use tracehost_sdk::{
    Error, Result, capture, context,
    target::{self, Process},
};

/// What a recorder prints once it is under way.
pub const STARTED: &str = "STARTED";

/// perf starts its command only after its events are on, which makes this one the signal that they are.
pub const ANNOUNCER: [&str; 4] = ["--", "sh", "-c", "echo STARTED; exec sleep 2147483"];

/// perf.data's header alone.
const EMPTY: u64 = 104;

/// Whom to record.
#[derive(Debug, Clone, PartialEq)]
pub enum Scope {
    /// These processes, as perf's list.
    Processes(String),
    /// The user's command, until it is launched and [`Scope::settle`] finds its process.
    Command,
    /// An Android package.
    App(String),
    /// Everything.
    AllCpus,
}

impl Scope {
    /// From the options, or else the command, or else everything.
    pub fn choose(pids: &[u64], all_cpus: bool, app: Option<&str>) -> Self {
        let listed =
            Some(pids.iter().map(u64::to_string).collect::<Vec<_>>().join(",")).filter(|list| !list.is_empty());
        match (app, listed.filter(|_| !all_cpus)) {
            (Some(app), _) => Self::App(app.into()),
            (_, Some(list)) => Self::Processes(list),
            _ if !all_cpus && context::setting("has-command").is_some() => Self::Command,
            _ => Self::AllCpus,
        }
    }

    /// Call it in `start`, when the command is being held.
    pub fn settle(&mut self) {
        if let Some(pid) = context::setting("command-pid").filter(|_| *self == Self::Command) {
            *self = Self::Processes(pid);
        }
    }

    /// The recorder's flags for it.
    pub fn flags(&self) -> Vec<&str> {
        match self {
            Self::Processes(list) => vec!["-p", list],
            Self::Command => Vec::new(),
            Self::App(package) => vec!["--app", package],
            Self::AllCpus => vec!["-a"],
        }
    }
}

/// A recorder that is under way.
pub struct Recorder(Process);

fn log_of(process: &Process) -> String {
    process.log().replace(STARTED, "").trim().into()
}

impl Recorder {
    /// Starts it. With `announces`, waits for [`STARTED`]; otherwise only sees that it lasts a second.
    /// The inner error is the log of a recorder that gave up.
    pub fn start(argv: &[String], announces: bool, scope: &Scope) -> Result<std::result::Result<Self, String>> {
        let process = target::spawn(argv, None)?;
        let (mut waited, mut turn) = (0, 5);
        while if announces { !process.log().contains(STARTED) } else { waited < 1000 } {
            if process.wait(turn)?.is_some() && !process.log().contains(STARTED) {
                return Ok(Err(log_of(&process)));
            }
            (waited, turn) = (waited + turn, (turn + turn / 4).min(250));
            if waited > 90_000 {
                return Err(format!("`{}` did not start within 90 s: {}", argv[0], log_of(&process)).into());
            }
        }
        if *scope != Scope::AllCpus && context::setting("command-pid").is_none() {
            process.ends_recording();
        }
        Ok(Ok(Self(process)))
    }

    /// Interrupts it, and waits while it finishes its file.
    pub fn stop(&self) -> Result {
        self.0.signal("INT")?;
        match self.0.wait(600_000)? {
            // perf ends by raising the signal again, or by that which it sent to its command.
            Some(0 | 130 | 143) => Ok(()),
            Some(status) => Err(format!("the recorder failed with status {status}: {}", log_of(&self.0)).into()),
            None => Err("the recorder did not finish within ten minutes".into()),
        }
    }

    /// Brings its file home.
    pub fn fetch(&self, path: &str, artifact: &str) -> Result {
        let pulled = target::pull(path, artifact).and_then(|()| match capture::size(artifact) {
            Some(size) if size > EMPTY => Ok(()),
            _ => capture::remove(artifact).and(Err("the recording is empty".into())),
        });
        context::debug(&log_of(&self.0));
        pulled.map_err(|problem| format!("{problem}; the recorder said: {}", log_of(&self.0)).into())
    }
}

/// The error for a recorder that gave up, with the command that helps if the kernel refused it.
pub fn refusal(log: &str, needs_level: i32) -> Error {
    let is_refusal = ["perf_event_paranoid", "Permission denied", "No permission", "perf_harden"]
        .iter()
        .any(|sign| log.contains(sign));
    let level = target::read_text("/proc/sys/kernel/perf_event_paranoid")
        .ok()
        .flatten()
        .and_then(|level| level.parse::<i32>().ok());
    let Some(level) = level.filter(|level| is_refusal && *level > needs_level && target::property("root").is_none())
    else {
        return format!("the recorder gave up: {log}").into();
    };
    let fix = match target::property("android") {
        Some(_) if needs_level > 0 => "adb shell setprop security.perf_harden 0".into(),
        Some(_) => "adb root".into(),
        None => format!("sudo sysctl kernel.perf_event_paranoid={needs_level}"),
    };
    format!(
        "the kernel refuses to profile, because kernel.perf_event_paranoid is {level}. To allow it, run:\n    {fix}"
    )
    .into()
}

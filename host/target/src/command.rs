//! The user's command: starting it held, repeating it, and asking it to end.

use crate::{
    Addition, Channel, Device, Error, Process, Result, Sink, Spawned, Spec, Stdout,
    device::PROCESSES,
    local,
    shell::{join_bytes, script},
};
use std::{
    ffi::OsStr,
    process::{Command, Stdio},
    sync::atomic::Ordering,
    time::Duration,
};

/// How to run the user's command.
#[derive(Debug, Clone, Default)]
pub struct Launch {
    /// Whether what it prints goes to standard error.
    pub divert: bool,
    /// How many times to run it, one after another, unless one fails.
    pub repeat: Option<u32>,
    /// What collectors add to its environment.
    pub variables: Vec<Addition>,
}

/// The user's command, stopped just before `exec`.
pub struct Held {
    /// Its process id.
    pub pid: u32,
    /// The command.
    pub spawned: Spawned,
    /// On this machine: an idle process in the process group that we share with the command, and its input.
    witness: Option<(Process, Sink)>,
}

impl Held {
    /// Whether a signal was sent to our whole process group, as Ctrl-C at a terminal is.
    fn was_signalled_with_us(&self) -> bool {
        self.witness.as_ref().is_some_and(|(process, _)| matches!(process.wait(Duration::from_millis(30)), Ok(Some(_))))
    }
}

fn local_shell(text: &str, stdin: Stdio, stdout: Stdio) -> Result<Channel> {
    Ok(local::channel(Command::new("/bin/sh").args(["-c", text]).stdin(stdin).stdout(stdout).spawn()?))
}

impl Device {
    /// Starts the user's command, without root, and stops it just before `exec`. On this machine it shares the
    /// terminal.
    pub fn hold(&self, argv: &[impl AsRef<OsStr>], launch: Launch) -> Result<Held> {
        self.has_spawned.store(true, Ordering::Relaxed);
        let pid_file = format!("{}/pids/command", self.workspace);
        let is_local = self.spec() == Spec::Local;
        let start = if is_local { "enrol \"$1\" shared" } else { "enrol \"$1\"; exec </dev/null" };
        let prelude = script(&[PROCESSES, include_str!("scripts/repeat.sh"), start], [&pid_file, &self.workspace]);
        let runner = launch.repeat.map_or("exec".into(), |count| format!("run_repeatedly \"$2/runs\" {count}"));
        let variables: String = launch.variables.iter().map(Addition::to_script).collect();
        let text = format!("{prelude}\nkill -s STOP $$\n{variables}{runner}{}", join_bytes(argv));

        let mut witness = None;
        let channel = if is_local {
            let stdout = if launch.divert { std::io::stderr().into() } else { Stdio::inherit() };
            let idle = local_shell("read -r _", Stdio::piped(), Stdio::null())?;
            witness = Some(Process::start_with_input(idle, Stdout::Tail, None));
            local_shell(&text, Stdio::inherit(), stdout)?
        } else {
            self.transport.shell(&text)?
        };
        let stdout: Sink = if launch.divert { Box::new(std::io::stderr()) } else { Box::new(std::io::stdout()) };
        let (process, _) = Process::start_with_input(channel, Stdout::To(stdout), Some(Box::new(std::io::stderr())));
        let wait = "until alive \"$1\" && [ \"$state\" = T ]; do pause 400 || exit; done; echo \"$pid\"";
        let pid = self.script(&script(&[PROCESSES, wait], [&pid_file]), "starting the command")?.text().parse();
        let pid = pid.map_err(|_| Error::Refused("the command did not start".into()))?;
        Ok(Held { pid, spawned: Spawned { process, pid_file }, witness })
    }

    /// Sends a signal, by name, to the command and to every process that it started. Those that got the user's own
    /// signal along with us are not sent a second, which many programs take as an order to quit at once.
    pub fn signal_command(&self, held: &Held, name: &str) -> Result<()> {
        let spared_pid = if held.was_signalled_with_us() { std::process::id().to_string() } else { String::new() };
        let body = r#"spared=; [ -z "$3" ] || { stat_of "$3" && spared=$group; }
            enrol_family "$1"
            for file in "$1"/pids/command*; do
              alive "$file" && [ "$group" != "$spared" ] && kill -s "$2" "$pid" && kill -s CONT "$pid"
            done 2>/dev/null"#;
        self.script(&script(&[PROCESSES, body], [&self.workspace, name, &spared_pid]), "ending the command").map(drop)
    }

    /// Kills the command and every process that it started.
    pub fn kill_command(&self) -> Result<()> {
        let body =
            r#"enrol_family "$1"; for file in "$1"/pids/command*; do alive "$file" && kill -s KILL "$pid"; done"#;
        self.script(&script(&[PROCESSES, body], [&self.workspace]), "killing the command").map(drop)
    }

    /// Whether the command, or a process that was signalled with it, still runs.
    pub fn command_is_running(&self) -> Result<bool> {
        let body = r#"for file in "$1"/pids/command*; do alive "$file" && exit; done"#;
        Ok(self.script(&script(&[PROCESSES, body], [&self.workspace]), "waiting for the command")?.status == 0)
    }

    /// The process id of each run of a repeated command, and after those, one that was made when the last had ended.
    pub fn repeat_pids(&self) -> Result<Vec<u32>> {
        let text = self.read_text(&format!("{}/runs", self.workspace))?.unwrap_or_default();
        Ok(text.lines().filter_map(|line| line.trim().parse().ok()).collect())
    }
}

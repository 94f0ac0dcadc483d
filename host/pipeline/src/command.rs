//! The user's command: what is noted of it, and how it is ended when the recording ends first.

use crate::Host;
use anyhow::Result;
use std::{
    ffi::OsString,
    time::{Duration, Instant},
};
use tracehost_runtime::CaptureFolder;
use tracehost_target::{Device, Held};

/// How long a command has to end, unless the user says otherwise.
const DEFAULT_GRACE_PERIOD: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// What follows `--`, and how to run it.
#[derive(Debug, Clone, Default)]
pub struct Command {
    /// The program and its arguments. Empty if there is no command.
    pub argv: Vec<OsString>,
    /// `--repeat`.
    pub repeat: Option<u32>,
    /// `--fail-with-command`.
    pub fails_run: bool,
    /// `--grace`.
    pub grace: Option<Duration>,
}

impl Command {
    pub(crate) fn name(&self) -> String {
        self.argv.first().map(|program| program.to_string_lossy().into()).unwrap_or_default()
    }

    /// Keeps how the command ended, and which processes were its runs, among the capture's notes.
    /// `status` is None if the recording ended first.
    pub(crate) fn annotate(&self, device: &Device, status: Option<i32>, folder: &CaptureFolder) {
        let status = status.map_or("stopped".into(), |status| status.to_string());
        folder.contents().notes.insert("command-status".into(), status);
        if self.repeat.is_some()
            && let Ok(pids) = device.repeat_pids()
        {
            let pids: Vec<String> = pids.iter().map(u32::to_string).collect();
            folder.contents().notes.insert(tracehost_model::COMMAND_RUNS.into(), pids.join(" "));
        }
    }
}

impl Host {
    /// Asks a command that still runs to end, and kills it after its grace period or at the next interrupt.
    pub(crate) fn end_command(&self, device: &Device, held: &Held, command: &Command) -> Result<()> {
        if matches!(held.spawned.process.wait(Duration::ZERO), Ok(Some(_))) {
            return Ok(());
        }
        let name = command.name();
        let grace = command.grace.unwrap_or(DEFAULT_GRACE_PERIOD);
        let seen = self.interrupts.count();
        let signal = if seen > 0 && self.interrupts.was_ctrl_c() { "INT" } else { "TERM" };
        device.signal_command(held, signal)?;
        let period = humantime::format_duration(grace);
        self.ui.status("Stopping", &format!("`{name}` with SIG{signal}; it has {period} to end, or until Ctrl-C"));
        let start = Instant::now();
        while device.command_is_running()? {
            let is_cut_short = self.interrupts.count() > 1 || self.interrupts.count() > seen;
            if is_cut_short || start.elapsed() >= grace {
                device.kill_command()?;
                let reason = if is_cut_short {
                    "was killed".into()
                } else {
                    format!("was killed after {period}; --grace allows longer")
                };
                self.warn(&format!("`{name}` did not end on SIG{signal}, and {reason}"));
                break;
            }
            std::thread::sleep(POLL_INTERVAL);
        }
        // That interrupt was meant for the command, so the recording is still finished.
        if self.interrupts.count() == 2 {
            self.interrupts.forget_one();
        }
        // Its last output may still be on its way.
        drop(held.spawned.process.wait(Duration::from_secs(1)));
        Ok(())
    }
}

//! One recording: starting perfetto, waiting for its data sources, stopping it and fetching its trace.

use super::{
    client::Client,
    config,
    service::{self, State},
};
use crate::version;
use tracehost_sdk::{
    Error, Result, capture, context,
    recorder::{describe_status, full_staging_folder, script},
    target::{self, Process},
};

const START_LIMIT_MS: u32 = 60_000;
const POLL_INTERVAL_MS: u32 = 50;

/// How to tell that the data sources have started.
#[derive(Clone, Copy, PartialEq)]
enum Readiness {
    /// perfetto writes a zero byte, which it can since Perfetto 53.
    Notified,
    /// perfetto has connected, and traced_probes has then answered another session.
    ProbesAnswer,
    /// perfetto has connected, and there is no traced_probes to ask.
    Connected,
}

/// Whether a config has sources of `traced_probes` that it cannot do without.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Probes {
    /// It has.
    Required,
    /// It may need only other producers.
    Optional,
}

/// What to record, and with what.
pub struct Setup {
    /// That of `perfetto` on the target.
    pub path: String,
    /// A `TraceConfig`.
    pub config: Vec<u8>,
    /// What perfetto needs to read that, such as `--txt`.
    pub flags: Vec<&'static str>,
    /// Whether it needs `traced_probes`.
    pub probes: Probes,
    /// The trace's name in the capture.
    pub artifact: &'static str,
}

/// A tracing session. Its methods are a collector's steps.
pub struct Session {
    setup: Setup,
    client: Client,
    readiness: Readiness,
    process: Option<Process>,
}

/// What perfetto has printed.
fn said(process: &Process) -> String {
    process.log().replace(['\0', '\u{1}', '\u{2}'], "").trim().into()
}

fn failure(process: &Process, status: i32) -> Error {
    let log = said(process);
    if log.contains("Could not connect to the traced socket") {
        return service::unreachable().into();
    }
    match full_staging_folder(&log) {
        Some(problem) => format!("{problem}; make room there").into(),
        None => format!("perfetto {}: {log}", describe_status(status)).into(),
    }
}

/// Fails if perfetto has. A config with a short duration may also have run its course.
fn has_ended(process: &Process, wait_ms: u32) -> Result<bool> {
    match process.wait(wait_ms)? {
        None => Ok(false),
        Some(status @ 1..) => Err(failure(process, status)),
        // It exits with 0 when the service refuses the config.
        Some(_) if process.log().contains("Service error") => Err(format!("perfetto said: {}", said(process)).into()),
        Some(_) => Ok(true),
    }
}

impl Session {
    /// Gets the service running, and declares the artifact.
    pub fn prepare(mut setup: Setup) -> Result<Self> {
        let client = Client::prepare(version::level(), &setup.path, target::staging(setup.artifact)?)?;
        if !client.can_write_into_file() {
            config::keep_in_memory(&mut setup.config);
        }
        let state = service::start(&client)?;
        let is_enough = state == State::WithoutProbes && setup.probes == Probes::Optional;
        if let Some(problem) = state.problem()
            && !is_enough
        {
            return Err(problem.into());
        }
        let readiness = if target::invocation(&["perfetto", "--help"]).run()?.text().contains("--notify-fd") {
            setup.flags.extend(["--notify-fd", "1"]);
            Readiness::Notified
        } else if state == State::Ready {
            Readiness::ProbesAnswer
        } else {
            Readiness::Connected
        };
        capture::declare(setup.artifact, "perfetto", Some("boottime"))?;
        Ok(Self { setup, client, readiness, process: None })
    }

    fn await_start(&self, process: &Process) -> Result {
        let sign = if self.readiness == Readiness::Notified { "\0" } else { "Connected to the Perfetto" };
        for _ in 0..START_LIMIT_MS / POLL_INTERVAL_MS {
            if has_ended(process, POLL_INTERVAL_MS)? {
                return Ok(());
            }
            if !process.log().contains(sign) {
                continue;
            }
            if self.readiness == Readiness::ProbesAnswer && !service::await_probes(&self.client)? {
                context::warn("traced_probes did not confirm that it has started, so the trace may begin late");
            }
            return has_ended(process, 0).map(drop);
        }
        Err(format!("perfetto did not start within a minute: {}", said(process)).into())
    }

    /// Returns once the data sources of the producers that were running have started.
    pub fn start(&mut self) -> Result {
        let process = self.client.recorder(&self.setup.config, &self.setup.flags)?.spawn()?;
        self.await_start(&process)?;
        process.ends_recording();
        self.process = Some(process);
        Ok(())
    }

    /// Has perfetto finish its trace.
    pub fn stop(&self) -> Result {
        let Some(process) = &self.process else { return Ok(()) };
        process.signal("TERM")?;
        let status = process.wait(600_000)?.ok_or("perfetto did not finish within ten minutes")?;
        if status == 0 { Ok(()) } else { Err(failure(process, status)) }
    }

    /// Whether perfetto has exited with success, so that its trace ends with a whole packet.
    pub fn has_ended_well(&self) -> Result<bool> {
        let Some(process) = &self.process else { return Ok(false) };
        Ok(process.wait(0)? == Some(0))
    }

    /// Moves the trace into the capture.
    pub fn fetch(&self) -> Result {
        let Some(process) = &self.process else { return Ok(()) };
        let artifact = self.setup.artifact;
        let said = said(process);
        target::pull(&self.client.output, artifact).map_err(|problem| format!("{problem}; perfetto said: {said}"))?;
        target::run(&script(r#"rm -f "$1""#, &[&self.client.output]))?;
        if capture::size(artifact).unwrap_or(0) == 0 {
            capture::remove(artifact)?;
            return Err(format!("the trace is empty; perfetto said: {said}").into());
        }
        context::debug(&said);
        Ok(())
    }
}

//! A script that is running on a target, whatever the transport.

use crate::{Error, Result};
use std::{
    io::{self, Write},
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    time::Duration,
};
use tracehost_base::lock;

/// The most output that is kept in memory. Beyond it, the oldest is dropped from a log and a result fails.
const MAX_OUTPUT: usize = 64 << 20;
const MAX_LOG: usize = 64 << 10;

/// Somewhere for a stream to go.
pub type Sink = Box<dyn Write + Send>;
/// Copies standard output and standard error until the script ends, and gives its status.
pub type Pump = Box<dyn FnOnce(&mut (dyn Write + Send), &mut (dyn Write + Send)) -> Result<i32> + Send>;

/// What a transport gives for a script that it has started.
pub struct Channel {
    /// Its standard input, which dropping closes.
    pub input: Sink,
    /// Its output.
    pub pump: Pump,
    /// Makes `pump` return.
    pub abort: Box<dyn Fn() + Send + Sync>,
}

/// How a script ended.
#[derive(Debug, Clone, Default)]
pub struct Output {
    /// Its exit status, or 128 plus the signal that ended it.
    pub status: i32,
    /// Its standard output, unless that was piped.
    pub stdout: Vec<u8>,
    /// The end of its standard error.
    pub stderr: Vec<u8>,
}

impl Output {
    /// Its standard output as text, trimmed.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).trim().into()
    }

    /// Itself if it succeeded, or else an error that says what was being done and what it printed.
    pub fn checked(self, doing: impl FnOnce() -> String) -> Result<Self> {
        let said = String::from_utf8_lossy(&self.stderr);
        match (self.status, said.trim()) {
            (0, _) => Ok(self),
            (status, "") => Err(Error::Refused(format!("cannot {} (status {status})", doing()))),
            (_, said) => Err(Error::Refused(format!("cannot {}: {said}", doing()))),
        }
    }
}

#[derive(Default)]
struct State {
    output: Output,
    /// How many bytes of standard output there have been.
    received: u64,
    ended: Option<std::result::Result<(), (bool, String)>>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

struct Collector {
    shared: Arc<Shared>,
    is_stdout: bool,
    is_log: bool,
}

impl Write for Collector {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let state = &mut *lock(&self.shared.state);
        let kept = if self.is_stdout { &mut state.output.stdout } else { &mut state.output.stderr };
        kept.extend_from_slice(bytes);
        if self.is_log && kept.len() > 2 * MAX_LOG {
            kept.drain(..kept.len() - MAX_LOG);
        } else if kept.len() > MAX_OUTPUT {
            return Err(io::Error::other("a program printed more than 64 MiB"));
        }
        state.received += if self.is_stdout { bytes.len() as u64 } else { 0 };
        self.shared.changed.notify_all();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A script whose output a thread is collecting. Dropping it closes its channel.
pub struct Process {
    shared: Arc<Shared>,
    abort: Box<dyn Fn() + Send + Sync>,
}

impl Process {
    /// Collects the output of `channel`, or sends a stream to its sink, and gives its input too.
    /// With `is_log`, only the end of standard output is kept.
    pub fn start(channel: Channel, stdout: Option<Sink>, stderr: Option<Sink>, is_log: bool) -> (Self, Sink) {
        let shared = Arc::new(Shared::default());
        let collector = |is_stdout, is_log| Box::new(Collector { shared: shared.clone(), is_stdout, is_log }) as Sink;
        let (mut stdout, mut stderr) =
            (stdout.unwrap_or_else(|| collector(true, is_log)), stderr.unwrap_or_else(|| collector(false, true)));
        let (pump, reporter) = (channel.pump, shared.clone());
        std::thread::spawn(move || {
            let status = pump(&mut stdout, &mut stderr).and_then(|status| Ok(stdout.flush().map(|()| status)?));
            let state = &mut *lock(&reporter.state);
            state.ended = Some(
                status
                    .map(|status| state.output.status = status)
                    .map_err(|error| (matches!(error, Error::Link(_)), error.to_string())),
            );
            reporter.changed.notify_all();
        });
        (Self { shared, abort: channel.abort }, channel.input)
    }

    fn wait_for(&self, limit: Duration, done: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        let waited = self
            .shared
            .changed
            .wait_timeout_while(lock(&self.shared.state), limit, |state| state.ended.is_none() && !done(state));
        waited.unwrap_or_else(PoisonError::into_inner).0
    }

    /// Its status. None: it still runs after `limit`.
    pub fn wait(&self, limit: Duration) -> Result<Option<i32>> {
        let state = self.wait_for(limit, |_| false);
        match state.ended.clone() {
            None => Ok(None),
            Some(Ok(())) => Ok(Some(state.output.status)),
            Some(Err((true, message))) => Err(Error::Link(message)),
            Some(Err((false, message))) => Err(io::Error::other(message).into()),
        }
    }

    /// Waits for its end, and fails after `limit`.
    pub fn finish(self, limit: Duration, what: &str) -> Result<Output> {
        match self.wait(limit)? {
            Some(_) => Ok(std::mem::take(&mut lock(&self.shared.state).output)),
            None => Err(Error::Timeout { what: what.into(), limit }),
        }
    }

    /// Its first line, or whatever it has printed when it ends or `limit` passes.
    pub(crate) fn first_line(&self, limit: Duration) -> String {
        self.wait_for(limit, |state| state.output.stdout.contains(&b'\n'))
            .output
            .text()
            .lines()
            .next()
            .unwrap_or_default()
            .into()
    }

    pub(crate) fn received(&self) -> u64 {
        lock(&self.shared.state).received
    }

    /// What it has printed on both streams.
    pub fn log(&self) -> String {
        let output = &lock(&self.shared.state).output;
        String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if lock(&self.shared.state).ended.is_none() {
            (self.abort)();
        }
    }
}

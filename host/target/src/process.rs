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
    ended: Option<End>,
}

#[derive(Clone)]
enum End {
    Exited,
    LinkBroke(String),
    Failed(String),
}

/// What becomes of a script's standard output.
pub enum Stdout {
    /// All of it is kept, as its result.
    Whole,
    /// Only its end is kept, as a log.
    Tail,
    /// It is passed on.
    To(Sink),
}

#[derive(Clone, Copy, PartialEq)]
enum Stream {
    WholeStdout,
    StdoutTail,
    StderrTail,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

struct Collector {
    shared: Arc<Shared>,
    stream: Stream,
}

impl Write for Collector {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let state = &mut *lock(&self.shared.state);
        let is_stdout = self.stream != Stream::StderrTail;
        let kept = if is_stdout { &mut state.output.stdout } else { &mut state.output.stderr };
        kept.extend_from_slice(bytes);
        if self.stream != Stream::WholeStdout && kept.len() > 2 * MAX_LOG {
            kept.drain(..kept.len() - MAX_LOG);
        } else if kept.len() > MAX_OUTPUT {
            return Err(io::Error::other("a program printed more than 64 MiB"));
        }
        if is_stdout {
            state.received += bytes.len() as u64;
        }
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
    /// Collects the output of `channel`, and closes its input.
    pub fn start(channel: Channel, stdout: Stdout) -> Self {
        let (process, _input) = Self::start_with_input(channel, stdout, None);
        process
    }

    /// The same, but gives its input, and may send its standard error to a sink.
    pub fn start_with_input(channel: Channel, stdout: Stdout, stderr: Option<Sink>) -> (Self, Sink) {
        let shared = Arc::new(Shared::default());
        let collector = |stream| Box::new(Collector { shared: shared.clone(), stream }) as Sink;
        let mut stdout = match stdout {
            Stdout::Whole => collector(Stream::WholeStdout),
            Stdout::Tail => collector(Stream::StdoutTail),
            Stdout::To(sink) => sink,
        };
        let mut stderr = stderr.unwrap_or_else(|| collector(Stream::StderrTail));
        let pump = channel.pump;
        let reporter = shared.clone();
        std::thread::spawn(move || {
            let status = pump(&mut stdout, &mut stderr).and_then(|status| Ok(stdout.flush().map(|()| status)?));
            let state = &mut *lock(&reporter.state);
            state.ended = Some(match status {
                Ok(status) => {
                    state.output.status = status;
                    End::Exited
                }
                Err(error @ Error::Link(_)) => End::LinkBroke(error.to_string()),
                Err(error) => End::Failed(error.to_string()),
            });
            reporter.changed.notify_all();
        });
        (Self { shared, abort: channel.abort }, channel.input)
    }

    fn wait_for(&self, limit: Duration, done: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        let waited = self
            .shared
            .changed
            .wait_timeout_while(lock(&self.shared.state), limit, |state| state.ended.is_none() && !done(state));
        let (state, _timeout) = waited.unwrap_or_else(PoisonError::into_inner);
        state
    }

    /// Its status. None: it still runs after `limit`.
    pub fn wait(&self, limit: Duration) -> Result<Option<i32>> {
        let state = self.wait_for(limit, |_| false);
        match state.ended.clone() {
            None => Ok(None),
            Some(End::Exited) => Ok(Some(state.output.status)),
            Some(End::LinkBroke(message)) => Err(Error::Link(message)),
            Some(End::Failed(message)) => Err(io::Error::other(message).into()),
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

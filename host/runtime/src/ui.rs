//! What a run says to its user, and hears from them.

use crate::Crash;
use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering},
        mpsc,
    },
    time::{Duration, Instant},
};

/// Where messages go. An implementation must treat every text as untrusted.
pub trait Ui: Send + Sync {
    /// A step, as a verb and its object.
    fn status(&self, verb: &str, message: &str);
    /// A step that only programs, and users who asked for details, are told of.
    fn verbose_status(&self, verb: &str, message: &str) {
        self.message("debug", &format!("{verb} {message}"));
    }
    /// A message at the level `debug`, `note`, `warning` or `error`.
    fn message(&self, level: &str, message: &str);
    /// Where a plugin was stopped. The error that says why follows.
    fn crashed(&self, crash: &Crash);
    /// How far a long step has come. None: it is over.
    fn progress(&self, verb: &str, amount: Option<Amount>);
    /// A file or folder that is now whole. `kind` is `capture` or `output`.
    fn wrote(&self, kind: &str, path: &Path);
    /// Lets the user type a line for a plugin, with that plugin's history at hand.
    fn read_line(&self, plugin: &str, prompt: &str) -> Typed;
    /// Adds to that history.
    fn remember(&self, plugin: &str, entry: &str);
}

/// What the user did at a prompt.
pub enum Typed {
    /// They entered this.
    Line(String),
    /// They gave up what they had typed.
    CtrlC,
    /// They ended the input, or nobody is there.
    End,
}

/// How far a long step has come.
#[derive(Debug, Clone, Copy)]
pub struct Amount {
    /// The bytes so far.
    pub bytes: u64,
    /// The bytes in all, if that is known.
    pub total: Option<u64>,
    /// The time so far.
    pub elapsed: Duration,
}

/// How many times the user has asked the run to stop.
#[derive(Debug, Clone, Default)]
pub struct Interrupts {
    count: Arc<AtomicU32>,
    tolerated: Arc<AtomicU32>,
    was_ctrl_c: Arc<AtomicBool>,
}

impl Interrupts {
    /// Counts one more. False: the run does not act on this one, so the process should end at once.
    pub fn raise(&self, is_ctrl_c: bool) -> bool {
        self.was_ctrl_c.store(is_ctrl_c, Ordering::Relaxed);
        self.count.fetch_add(1, Ordering::Relaxed) < self.tolerated.load(Ordering::Relaxed)
    }

    /// Says how many more, from now on, the run acts on by itself.
    pub fn tolerate(&self, more: u32) {
        self.tolerated.store(self.count() + more, Ordering::Relaxed);
    }

    /// Takes one back, because it has been answered by something less than stopping.
    pub fn forget_one(&self) {
        self.count.fetch_sub(1, Ordering::Relaxed);
    }

    /// Whether the last one was SIGINT.
    pub fn was_ctrl_c(&self) -> bool {
        self.was_ctrl_c.load(Ordering::Relaxed)
    }

    /// The count so far.
    pub fn count(&self) -> u32 {
        self.count.load(Ordering::Relaxed)
    }
}

/// A count of bytes that is shown while it lives.
pub struct Progress {
    /// The bytes so far.
    pub bytes: Arc<AtomicU64>,
    /// The bytes in all, or 0.
    total: Arc<AtomicU64>,
    stop: Option<mpsc::Sender<()>>,
    thread: Option<std::thread::JoinHandle<()>>,
}

impl Progress {
    /// Starts showing it, once the step has lasted half a second.
    pub fn show(ui: &Arc<dyn Ui>, verb: &'static str) -> Self {
        Self::of(ui, verb, Arc::default())
    }

    /// The same for a count that is kept elsewhere, from its present value on.
    pub fn of(ui: &Arc<dyn Ui>, verb: &'static str, bytes: Arc<AtomicU64>) -> Self {
        let (stop, stopped) = mpsc::channel();
        let total = Arc::<AtomicU64>::default();
        let ui = ui.clone();
        let counted = bytes.clone();
        let expected = total.clone();
        let start = Instant::now();
        let before = bytes.load(Ordering::Relaxed);
        let thread = std::thread::spawn(move || {
            while stopped.recv_timeout(Duration::from_millis(500)) == Err(mpsc::RecvTimeoutError::Timeout) {
                let bytes = counted.load(Ordering::Relaxed) - before;
                let total = Some(expected.load(Ordering::Relaxed)).filter(|total| *total > 0);
                ui.progress(verb, Some(Amount { bytes, total, elapsed: start.elapsed() }));
            }
            ui.progress(verb, None);
        });
        Self { bytes, total, stop: Some(stop), thread: Some(thread) }
    }

    /// Says how many bytes there are in all.
    pub fn expect(&self, total: u64) {
        self.total.store(total, Ordering::Relaxed);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.stop = None;
        drop(self.thread.take().map(std::thread::JoinHandle::join));
    }
}

//! What a run says to its user, and hears from them.

use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU32, AtomicU64, Ordering},
        mpsc,
    },
    time::Duration,
};

/// Where messages go. An implementation must treat every text as untrusted.
pub trait Ui: Send + Sync {
    /// A step, as a verb and its object.
    fn status(&self, verb: &str, message: &str);
    /// A message at the level `debug`, `note`, `warning` or `error`.
    fn message(&self, level: &str, message: &str);
    /// How far a long step has come. None: it is over.
    fn progress(&self, verb: &str, bytes: Option<u64>);
    /// A file or folder that is now whole. `kind` is `capture` or `output`.
    fn wrote(&self, kind: &str, path: &Path);
}

/// How many times the user has asked the run to stop.
#[derive(Debug, Clone, Default)]
pub struct Interrupts {
    count: Arc<AtomicU32>,
    tolerated: Arc<AtomicU32>,
}

impl Interrupts {
    /// Counts one more. False: the run does not act on this one, so the process should end at once.
    pub fn raise(&self) -> bool {
        self.count.fetch_add(1, Ordering::Relaxed) < self.tolerated.load(Ordering::Relaxed)
    }

    /// Says how many more, from now on, the run acts on by itself.
    pub fn tolerate(&self, more: u32) {
        self.tolerated.store(self.count() + more, Ordering::Relaxed);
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
    stop: Option<mpsc::Sender<()>>,
    thread: Option<std::thread::JoinHandle<()>>,
}

impl Progress {
    /// Starts showing it, once the step has lasted half a second.
    pub fn show(ui: &Arc<dyn Ui>, verb: &'static str) -> Self {
        let (bytes, (stop, stopped)) = (Arc::<AtomicU64>::default(), mpsc::channel());
        let (ui, counted) = (ui.clone(), bytes.clone());
        let thread = std::thread::spawn(move || {
            while stopped.recv_timeout(Duration::from_millis(500)) == Err(mpsc::RecvTimeoutError::Timeout) {
                ui.progress(verb, Some(counted.load(Ordering::Relaxed)));
            }
            ui.progress(verb, None);
        });
        Self { bytes, stop: Some(stop), thread: Some(thread) }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.stop = None;
        drop(self.thread.take().map(std::thread::JoinHandle::join));
    }
}

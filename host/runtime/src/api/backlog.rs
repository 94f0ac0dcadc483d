//! Adding a decoder's batches of slices to the model on another thread, while it parses the next.

use std::{
    sync::{Arc, Mutex, mpsc},
    thread::JoinHandle,
};
use tracehost_base::lock;
use tracehost_model::{
    Builder,
    intake::{Intake, Refusal},
};

/// How many batches may wait.
const MAX_WAITING: usize = 2;

type Checked = Result<(), Refusal>;
type Batch = Box<dyn FnOnce(&mut Intake) -> Checked + Send>;

struct Worker {
    batches: mpsc::SyncSender<Batch>,
    /// It ends at the first refusal.
    thread: JoinHandle<Checked>,
}

/// Batches that have not been added yet. They are added in order, at the latest when this is dropped.
#[derive(Default)]
pub(crate) struct Backlog(Option<Worker>);

impl Worker {
    fn start(builder: Arc<Mutex<Builder>>) -> Self {
        let (batches, waiting) = mpsc::sync_channel::<Batch>(MAX_WAITING);
        let thread = std::thread::spawn(move || {
            for batch in waiting {
                batch(&mut lock(&builder).intake())?;
            }
            Ok(())
        });
        Self { batches, thread }
    }
}

impl Backlog {
    /// Fails if an earlier batch was refused.
    pub fn push(&mut self, builder: &Arc<Mutex<Builder>>, batch: Batch) -> Checked {
        let worker = self.0.get_or_insert_with(|| Worker::start(builder.clone()));
        if worker.batches.send(batch).is_err() { self.finish() } else { Ok(()) }
    }

    /// Waits until all have been added. Fails if one was refused.
    pub fn finish(&mut self) -> Checked {
        let Some(Worker { batches, thread }) = self.0.take() else { return Ok(()) };
        drop(batches);
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl Drop for Backlog {
    fn drop(&mut self) {
        // The plugin has been stopped for another cause already.
        drop(self.finish());
    }
}

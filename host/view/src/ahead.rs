//! Making a reader's next batch on another thread, while the exporter works on the last.

use std::{io, sync::mpsc, thread::JoinHandle};

/// The thread ends when this is dropped.
pub struct ReadAhead<B> {
    /// None once the thread has been told to end.
    batches: Option<mpsc::Receiver<io::Result<B>>>,
    thread: Option<JoinHandle<()>>,
    has_begun: bool,
}

impl<B: Send + 'static> ReadAhead<B> {
    /// `make` is called again and again, also after the last row.
    pub fn new(mut make: impl FnMut() -> io::Result<B> + Send + 'static) -> io::Result<Self> {
        let (sender, batches) = mpsc::sync_channel(1);
        let thread = std::thread::Builder::new().spawn(move || while sender.send(make()).is_ok() {})?;
        Ok(Self { batches: Some(batches), thread: Some(thread), has_begun: false })
    }

    /// Waits for the next batch.
    pub fn next_batch(&mut self) -> io::Result<B> {
        let _span = (!self.has_begun).then(|| tracing::debug_span!("first-batch").entered());
        self.has_begun = true;
        let batch = self.batches.as_ref().and_then(|batches| batches.recv().ok());
        batch.unwrap_or_else(|| Err(io::Error::other("reading the rows failed")))
    }
}

impl<B> Drop for ReadAhead<B> {
    fn drop(&mut self) {
        self.batches = None;
        // A panic has been printed, and `next_batch` gives an error for it.
        drop(self.thread.take().map(JoinHandle::join));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::Arc;

    #[test]
    fn batches_come_in_order_and_the_thread_lets_go_of_what_it_holds() {
        let held = Arc::new(10);
        let mut numbers = 0..;
        let copy = held.clone();
        let mut ahead = ReadAhead::new(move || Ok(numbers.next().unwrap() + *copy)).unwrap();
        assert_eq!([(); 3].map(|()| ahead.next_batch().unwrap()), [10, 11, 12]);
        drop(ahead);
        assert_eq!(Arc::strong_count(&held), 1);
    }

    #[test]
    fn a_panic_is_not_the_end_of_the_rows() {
        assert!(ReadAhead::<u8>::new(|| panic!("a fault")).unwrap().next_batch().is_err());
    }
}

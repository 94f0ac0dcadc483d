//! Merging the kernel events of all CPUs by time, on a thread of its own.

use super::{
    bundles::{self, Block, Event},
    scan::{Chunk, Scan},
};
use std::{
    cmp::Reverse,
    collections::{BinaryHeap, binary_heap::PeekMut},
    io,
    sync::{Arc, mpsc},
    thread::JoinHandle,
};

const BATCH: usize = 4096;
const MAX_PENDING_BATCHES: usize = 16;
/// How many events may wait for their turn. Past that, they are given out of order.
const MAX_WAITING: usize = 2 << 20;

#[derive(Default)]
pub(super) struct Batch {
    pub blocks: Vec<Arc<Block>>,
    pub events: Vec<Event>,
    /// Events that could not be decoded.
    pub damaged: u64,
    pub is_out_of_order: bool,
}

/// A chunk whose events are being given out.
struct Open {
    block: Arc<Block>,
    events: std::vec::IntoIter<Event>,
    /// The number of the last batch that has its block.
    listed_in: Option<u64>,
    /// Where that batch has it.
    block_index: u32,
}

/// An open chunk's next event. Those of one time come in the file's order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Next {
    time: u64,
    offset: u64,
    /// Where it is among the open chunks.
    slot: usize,
}

struct Merger {
    open: Vec<Option<Open>>,
    free_slots: Vec<usize>,
    next: BinaryHeap<Reverse<Next>>,
    waiting: usize,
    batch: Batch,
    batch_number: u64,
    out: mpsc::SyncSender<Batch>,
}

impl Merger {
    fn open(&mut self, chunk: &Chunk, scan: &Scan) -> io::Result<()> {
        let bytes = scan.file.slice(chunk.place.start, chunk.place.end - chunk.place.start).to_vec()?;
        let block = Block { bytes, symbols: chunk.symbols as u32 };
        let (events, damaged) = bundles::decode(&block);
        self.batch.damaged += damaged;
        let Some(first) = events.first() else { return Ok(()) };
        let slot = self.free_slots.pop().unwrap_or(self.open.len());
        self.next.push(Reverse(Next { time: first.time, offset: chunk.place.start, slot }));
        self.waiting += events.len();
        self.open.resize_with(self.open.len().max(slot + 1), || None);
        self.open[slot] =
            Some(Open { block: Arc::new(block), events: events.into_iter(), listed_in: None, block_index: 0 });
        Ok(())
    }

    fn send(&mut self) -> io::Result<()> {
        self.batch_number += 1;
        let fresh = Batch { events: Vec::with_capacity(BATCH), ..Batch::default() };
        self.out.send(std::mem::replace(&mut self.batch, fresh)).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    /// Gives out the events before `limit`, or all.
    fn drain(&mut self, limit: Option<u64>) -> io::Result<()> {
        loop {
            if self.batch.events.len() == BATCH {
                self.send()?;
            }
            let Some(mut top) = self.next.peek_mut() else { break };
            let Reverse(Next { time, slot, .. }) = *top;
            if limit.is_some_and(|limit| time >= limit) {
                if self.waiting <= MAX_WAITING {
                    break;
                }
                self.batch.is_out_of_order = true;
            }
            let Some(open) = &mut self.open[slot] else { break };
            if open.listed_in != Some(self.batch_number) {
                open.listed_in = Some(self.batch_number);
                open.block_index = self.batch.blocks.len() as u32;
                self.batch.blocks.push(open.block.clone());
            }
            self.batch.events.extend(open.events.next().map(|event| Event { block: open.block_index, ..event }));
            self.waiting -= 1;
            match open.events.as_slice().first() {
                Some(event) => {
                    let Reverse(next) = &mut *top;
                    next.time = event.time;
                }
                None => {
                    PeekMut::pop(top);
                    self.open[slot] = None;
                    self.free_slots.push(slot);
                }
            }
        }
        Ok(())
    }

    fn run(&mut self, scan: &Scan) -> io::Result<()> {
        for chunk in &scan.chunks {
            self.drain(Some(chunk.start))?;
            self.open(chunk, scan)?;
        }
        self.drain(None)?;
        self.send()
    }
}

/// Batches that a thread makes. It ends when this is dropped.
pub(super) struct Batches {
    receiver: mpsc::Receiver<Batch>,
    /// None once it has been joined.
    thread: Option<JoinHandle<io::Result<()>>>,
}

impl Batches {
    /// All kernel events in time order.
    pub fn merged(scan: Arc<Scan>) -> io::Result<Self> {
        Self::spawn(move |out| {
            let mut merger = Merger {
                open: Vec::new(),
                free_slots: Vec::new(),
                next: BinaryHeap::new(),
                waiting: 0,
                batch: Batch::default(),
                batch_number: 0,
                out,
            };
            merger.run(&scan)
        })
    }

    fn spawn(make: impl FnOnce(mpsc::SyncSender<Batch>) -> io::Result<()> + Send + 'static) -> io::Result<Self> {
        let (sender, receiver) = mpsc::sync_channel(MAX_PENDING_BATCHES);
        Ok(Self { receiver, thread: Some(std::thread::Builder::new().spawn(move || make(sender))?) })
    }

    /// None only if the thread has given all events.
    pub fn next(&mut self) -> io::Result<Option<Batch>> {
        if let Ok(batch) = self.receiver.recv() {
            return Ok(Some(batch));
        }
        match self.thread.take().map(JoinHandle::join) {
            None => Ok(None),
            Some(Ok(ended)) => ended.map(|()| None),
            Some(Err(panic)) => std::panic::resume_unwind(panic),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[should_panic(expected = "a fault in the merge")]
    fn a_panic_of_the_merging_thread_is_not_the_end_of_the_trace() {
        drop(Batches::spawn(|_| panic!("a fault in the merge")).unwrap().next());
    }

    #[test]
    fn an_error_of_the_merging_thread_follows_its_batches() {
        let mut batches = Batches::spawn(|out| {
            out.send(Batch::default()).unwrap();
            Err(io::ErrorKind::UnexpectedEof.into())
        })
        .unwrap();
        assert!(batches.next().unwrap().is_some());
        assert!(batches.next().is_err());
    }
}

//! Decoding bundles of kernel events, and merging those of all CPUs by time, on a thread of its own.

use super::scan::{Chunk, Scan};
use std::{
    cmp::Reverse,
    collections::{BinaryHeap, binary_heap::PeekMut},
    io,
    sync::{Arc, mpsc},
    thread::JoinHandle,
};
use tracehost_protobuf::{
    Fields, Value,
    perfetto::{compact_sched, ftrace_bundle, ftrace_event, packet},
    varint,
};

const BATCH: usize = 8192;
const MAX_PENDING_BATCHES: usize = 4;
/// How many events may wait for their turn. Past that, they are given out of order.
const MAX_WAITING: usize = 2 << 20;

/// Where some bytes are in a [`Block`].
#[derive(Clone, Copy, Default)]
pub(super) struct Extent {
    start: u32,
    end: u32,
}

#[derive(Clone, Copy)]
pub(super) enum Body {
    /// A message that is this field of `FtraceEvent`.
    Full {
        field: u32,
        message: Extent,
    },
    /// The compact encodings leave out who was running.
    Switch {
        state: u32,
        priority: i16,
        comm: Extent,
    },
    Waking {
        target_cpu: u32,
        priority: i16,
        comm: Extent,
    },
    /// Events were lost before this time.
    Gap,
}

#[derive(Clone, Copy)]
pub(super) struct Event {
    pub time: u64,
    pub cpu: u32,
    /// Who was running; in the compact encodings, who is switched in or woken.
    pub tid: i32,
    pub flags: u8,
    /// An index into its batch's blocks.
    pub block: u32,
    pub body: Body,
}

impl Event {
    #[inline]
    fn gap(time: u64, cpu: u32) -> Self {
        Self { time, cpu, tid: 0, flags: 0, block: 0, body: Body::Gap }
    }
}

/// A chunk's bytes.
pub(super) struct Block {
    bytes: Vec<u8>,
    pub symbols: u32,
}

impl Block {
    #[inline]
    pub fn get(&self, extent: Extent) -> &[u8] {
        &self.bytes[extent.start as usize..extent.end as usize]
    }

    #[inline]
    fn extent(&self, part: &[u8]) -> Extent {
        // An absent field is an empty slice from elsewhere.
        if part.is_empty() {
            return Extent::default();
        }
        let start = part.as_ptr().addr() - self.bytes.as_ptr().addr();
        Extent { start: start as u32, end: (start + part.len()) as u32 }
    }
}

#[derive(Default)]
pub(super) struct Batch {
    pub blocks: Vec<Arc<Block>>,
    pub events: Vec<Event>,
    /// Events that could not be decoded.
    pub damaged: u64,
    pub is_out_of_order: bool,
}

pub(super) fn is_of_another_machine(packet: &Fields) -> bool {
    packet.get(packet::MACHINE_ID).uint() != 0
}

pub(super) fn time_of(event: Value) -> u64 {
    event.fields().get(ftrace_event::TIMESTAMP).uint()
}

pub(super) fn compact_start(compact: Value) -> u64 {
    let first = |field| compact.fields().get(field).varints().next().filter(|time| *time != 0).unwrap_or(u64::MAX);
    first(compact_sched::SWITCH_TIMESTAMP).min(first(compact_sched::WAKING_TIMESTAMP))
}

struct Decoder<'a> {
    block: &'a Block,
    events: Vec<Event>,
    damaged: u64,
}

impl Decoder<'_> {
    #[inline]
    fn full(&mut self, cpu: u32, fields: Fields) {
        let mut event = Event::gap(0, cpu);
        for (number, value) in fields {
            match (number, value) {
                (ftrace_event::TIMESTAMP, _) => event.time = value.uint(),
                (ftrace_event::PID, _) => event.tid = value.int32(),
                (ftrace_event::COMMON_FLAGS, _) => event.flags = value.uint() as u8,
                (_, Value::Bytes(bytes)) => {
                    event.body = Body::Full { field: number as u32, message: self.block.extent(bytes) }
                }
                _ => {}
            }
        }
        match event.body {
            Body::Gap => self.damaged += 1,
            _ => self.events.push(event),
        }
    }

    fn compact(&mut self, cpu: u32, fields: Fields) {
        let mut columns = Columns::new(fields, self.block);
        self.compact_events(cpu, &mut columns, compact_sched::SWITCH_TIMESTAMP, Columns::switch);
        self.compact_events(cpu, &mut columns, compact_sched::WAKING_TIMESTAMP, Columns::waking);
    }

    /// Each time is a difference from the one before.
    #[inline]
    fn compact_events<'c>(
        &mut self,
        cpu: u32,
        columns: &mut Columns<'c>,
        times: u64,
        read: impl Fn(&mut Columns<'c>, Event) -> Option<Event>,
    ) {
        let mut time = 0u64;
        while let Some(delta) = columns.next(times) {
            time = time.wrapping_add(delta);
            match read(columns, Event::gap(time, cpu)) {
                Some(event) => self.events.push(event),
                None => self.damaged += 1,
            }
        }
    }

    fn bundle(&mut self, mut fields: Fields) {
        let cpu = fields.get(ftrace_bundle::CPU).uint() as u32;
        let first = self.events.len();
        let mut has_gap = false;
        for (number, value) in &mut fields {
            match number {
                ftrace_bundle::EVENT => self.full(cpu, value.fields()),
                ftrace_bundle::COMPACT_SCHED => self.compact(cpu, value.fields()),
                ftrace_bundle::LOST_EVENTS => has_gap = value.uint() != 0,
                _ => {}
            }
        }
        self.damaged += u64::from(!fields.rest().is_empty());
        if has_gap && let Some(time) = self.events[first..].iter().map(|event| event.time).min() {
            self.events.insert(first, Event::gap(time, cpu));
        }
    }
}

/// A `CompactSched`, whose fields are packed lists.
struct Columns<'a> {
    /// What is left of each, by its number.
    lists: [&'a [u8]; compact_sched::WAKING_COMMON_FLAGS as usize + 1],
    names: Vec<Extent>,
}

impl<'a> Columns<'a> {
    fn new(fields: Fields<'a>, block: &Block) -> Self {
        let mut columns = Self { lists: Default::default(), names: Vec::new() };
        for (number, value) in fields {
            if number == compact_sched::INTERN_TABLE {
                columns.names.push(block.extent(value.bytes()));
            } else if let Some(list) = columns.lists.get_mut(number as usize) {
                *list = value.bytes();
            }
        }
        columns
    }

    #[inline]
    fn next(&mut self, column: u64) -> Option<u64> {
        varint(&mut self.lists[column as usize])
    }

    #[inline]
    fn name(&mut self, column: u64) -> Option<Extent> {
        let index = self.next(column)?;
        self.names.get(index as usize).copied()
    }

    /// The next switch, at the time and on the CPU of `at`.
    #[inline]
    fn switch(&mut self, at: Event) -> Option<Event> {
        let state = self.next(compact_sched::SWITCH_PREV_STATE)? as u32;
        let tid = self.next(compact_sched::SWITCH_NEXT_PID)? as i32;
        let priority = self.next(compact_sched::SWITCH_NEXT_PRIO)? as i16;
        let comm = self.name(compact_sched::SWITCH_NEXT_COMM_INDEX)?;
        Some(Event { tid, body: Body::Switch { state, priority, comm }, ..at })
    }

    #[inline]
    fn waking(&mut self, at: Event) -> Option<Event> {
        let tid = self.next(compact_sched::WAKING_PID)? as i32;
        let target_cpu = self.next(compact_sched::WAKING_TARGET_CPU)? as u32;
        let priority = self.next(compact_sched::WAKING_PRIO)? as i16;
        let flags = self.next(compact_sched::WAKING_COMMON_FLAGS).unwrap_or(0) as u8;
        let comm = self.name(compact_sched::WAKING_COMM_INDEX)?;
        Some(Event { tid, flags, body: Body::Waking { target_cpu, priority, comm }, ..at })
    }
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
    position: usize,
}

struct Merger {
    /// By the chunk's position.
    open: foldhash::HashMap<usize, Open>,
    next: BinaryHeap<Reverse<Next>>,
    waiting: usize,
    batch: Batch,
    batch_number: u64,
    out: mpsc::SyncSender<Batch>,
}

impl Merger {
    fn open(&mut self, position: usize, chunk: &Chunk, scan: &Scan) -> io::Result<()> {
        let bytes = scan.file.slice(chunk.place.start, chunk.place.end - chunk.place.start).to_vec()?;
        let block = Block { bytes, symbols: chunk.symbols as u32 };
        let mut decoder = Decoder { block: &block, events: Vec::with_capacity(block.bytes.len() / 16), damaged: 0 };
        for (_, packet) in Fields::new(&block.bytes) {
            if !is_of_another_machine(&packet.fields()) {
                for bundle in packet.fields().every(packet::FTRACE_EVENTS) {
                    decoder.bundle(bundle.fields());
                }
            }
        }
        let Decoder { mut events, damaged, .. } = decoder;
        self.batch.damaged += damaged;
        events.sort_by_key(|event| event.time);
        if let Some(first) = events.first() {
            self.next.push(Reverse(Next { time: first.time, offset: chunk.place.start, position }));
            self.waiting += events.len();
            self.open.insert(
                position,
                Open { block: Arc::new(block), events: events.into_iter(), listed_in: None, block_index: 0 },
            );
        }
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
            let Reverse(Next { time, position, .. }) = *top;
            if limit.is_some_and(|limit| time >= limit) {
                if self.waiting <= MAX_WAITING {
                    break;
                }
                self.batch.is_out_of_order = true;
            }
            let Some(open) = self.open.get_mut(&position) else { break };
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
                    self.open.remove(&position);
                }
            }
        }
        Ok(())
    }

    fn run(&mut self, scan: &Scan) -> io::Result<()> {
        for (position, chunk) in scan.chunks.iter().enumerate() {
            self.drain(Some(chunk.start))?;
            self.open(position, chunk, scan)?;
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
            let open = foldhash::HashMap::default();
            let mut merger =
                Merger { open, next: BinaryHeap::new(), waiting: 0, batch: Batch::default(), batch_number: 0, out };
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

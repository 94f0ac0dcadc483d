//! Decoding bundles of kernel events, and merging those of all CPUs by time, on a thread of its own.

use super::scan::{Chunk, Scan};
use std::{
    cmp::Reverse,
    collections::{BinaryHeap, binary_heap::PeekMut},
    io,
    sync::{Arc, mpsc},
};
use tracehost_protobuf::{
    Fields, Value,
    perfetto::{compact_sched, ftrace_bundle, ftrace_event, packet},
    varint,
};

const BATCH: usize = 8192;
/// How many events may wait for their turn. Past that, they are given out of order.
const MAX_WAITING: usize = 2 << 20;

/// Where some bytes are in a [`Block`].
#[derive(Clone, Copy, Default)]
pub(super) struct Span(u32, u32);

#[derive(Clone, Copy)]
pub(super) enum Body {
    /// A message that is this field of `FtraceEvent`.
    Full {
        field: u32,
        message: Span,
    },
    /// The compact encodings leave out who was running.
    Switch {
        state: u32,
        priority: i16,
        comm: Span,
    },
    Waking {
        target_cpu: u32,
        priority: i16,
        comm: Span,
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

/// A chunk's bytes.
pub(super) struct Block {
    bytes: Vec<u8>,
    pub symbols: usize,
}

impl Block {
    #[inline]
    pub fn get(&self, span: Span) -> &[u8] {
        &self.bytes[span.0 as usize..span.1 as usize]
    }

    #[inline]
    fn span(&self, part: &[u8]) -> Span {
        // An absent field is an empty slice from elsewhere.
        if part.is_empty() {
            return Span::default();
        }
        let start = part.as_ptr().addr() - self.bytes.as_ptr().addr();
        Span(start as u32, (start + part.len()) as u32)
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
        let mut event = Event { time: 0, cpu, tid: 0, flags: 0, block: 0, body: Body::Gap };
        for (number, value) in fields {
            match (number, value) {
                (ftrace_event::TIMESTAMP, _) => event.time = value.uint(),
                (ftrace_event::PID, _) => event.tid = value.int32(),
                (ftrace_event::COMMON_FLAGS, _) => event.flags = value.uint() as u8,
                (_, Value::Bytes(bytes)) => {
                    event.body = Body::Full { field: number as u32, message: self.block.span(bytes) }
                }
                _ => {}
            }
        }
        match event.body {
            Body::Gap => self.damaged += 1,
            _ => self.events.push(event),
        }
    }

    /// Each column is a packed list. Times are differences from the one before.
    fn compact(&mut self, cpu: u32, fields: Fields) {
        let (mut columns, mut names) = ([&[][..]; compact_sched::WAKING_COMMON_FLAGS as usize + 1], Vec::new());
        for (number, value) in fields {
            match columns.get_mut(number as usize) {
                Some(_) if number == compact_sched::INTERN_TABLE => names.push(self.block.span(value.bytes())),
                Some(column) => *column = value.bytes(),
                None => {}
            }
        }
        let mut next = |column: u64| varint(&mut columns[column as usize]);
        for is_switch in [true, false] {
            let mut time = 0u64;
            while let Some(delta) =
                next(if is_switch { compact_sched::SWITCH_TIMESTAMP } else { compact_sched::WAKING_TIMESTAMP })
            {
                time = time.wrapping_add(delta);
                let read =
                    if is_switch { compact_switch(&mut next, &names) } else { compact_waking(&mut next, &names) };
                match read {
                    Some((tid, flags, body)) => self.events.push(Event { time, cpu, tid, flags, block: 0, body }),
                    None => self.damaged += 1,
                }
            }
        }
    }

    fn bundle(&mut self, mut fields: Fields) {
        let (cpu, first, mut has_gap) = (fields.get(ftrace_bundle::CPU).uint() as u32, self.events.len(), false);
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
            self.events.insert(first, Event { time, cpu, tid: 0, flags: 0, block: 0, body: Body::Gap });
        }
    }
}

#[inline]
fn compact_switch(next: &mut impl FnMut(u64) -> Option<u64>, names: &[Span]) -> Option<(i32, u8, Body)> {
    let (state, tid) = (next(compact_sched::SWITCH_PREV_STATE)? as u32, next(compact_sched::SWITCH_NEXT_PID)? as i32);
    let priority = next(compact_sched::SWITCH_NEXT_PRIO)? as i16;
    let comm = *names.get(next(compact_sched::SWITCH_NEXT_COMM_INDEX)? as usize)?;
    Some((tid, 0, Body::Switch { state, priority, comm }))
}

#[inline]
fn compact_waking(next: &mut impl FnMut(u64) -> Option<u64>, names: &[Span]) -> Option<(i32, u8, Body)> {
    let (tid, target_cpu) = (next(compact_sched::WAKING_PID)? as i32, next(compact_sched::WAKING_TARGET_CPU)? as u32);
    let (priority, flags) =
        (next(compact_sched::WAKING_PRIO)? as i16, next(compact_sched::WAKING_COMMON_FLAGS).unwrap_or(0));
    let comm = *names.get(next(compact_sched::WAKING_COMM_INDEX)? as usize)?;
    Some((tid, flags as u8, Body::Waking { target_cpu, priority, comm }))
}

/// A chunk whose events are being given out.
struct Open {
    block: Arc<Block>,
    events: std::vec::IntoIter<Event>,
    /// The number of the last batch that has its block, and where.
    listed: Option<(u64, u32)>,
}

struct Merger {
    /// By the chunk's position.
    open: foldhash::HashMap<usize, Open>,
    /// The time of each open chunk's next event, its place in the file and its position.
    next: BinaryHeap<Reverse<(u64, u64, usize)>>,
    waiting: usize,
    batch: Batch,
    batch_number: u64,
    out: mpsc::SyncSender<io::Result<Batch>>,
}

impl Merger {
    fn open(&mut self, position: usize, chunk: &Chunk, scan: &Scan) -> io::Result<()> {
        let bytes = scan.file.slice(chunk.place.start, chunk.place.end - chunk.place.start).to_vec()?;
        let block = Block { bytes, symbols: chunk.symbols };
        let mut decoder = Decoder { block: &block, events: Vec::with_capacity(block.bytes.len() / 16), damaged: 0 };
        for packet in
            Fields::new(&block.bytes).map(|field| field.1.fields()).filter(|packet| !is_of_another_machine(packet))
        {
            packet.every(packet::FTRACE_EVENTS).for_each(|bundle| decoder.bundle(bundle.fields()));
        }
        let Decoder { mut events, damaged, .. } = decoder;
        self.batch.damaged += damaged;
        events.sort_by_key(|event| event.time);
        if let Some(first) = events.first() {
            self.next.push(Reverse((first.time, chunk.place.start, position)));
            self.waiting += events.len();
            self.open.insert(position, Open { block: Arc::new(block), events: events.into_iter(), listed: None });
        }
        Ok(())
    }

    fn send(&mut self) -> io::Result<()> {
        self.batch_number += 1;
        let fresh = Batch { events: Vec::with_capacity(BATCH), ..Batch::default() };
        self.out.send(Ok(std::mem::replace(&mut self.batch, fresh))).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    /// Gives out the events before `limit`, or all.
    fn drain(&mut self, limit: Option<u64>) -> io::Result<()> {
        loop {
            if self.batch.events.len() == BATCH {
                self.send()?;
            }
            let Some(mut top) = self.next.peek_mut() else { break };
            let Reverse((time, _, position)) = *top;
            if limit.is_some_and(|limit| time >= limit) {
                if self.waiting <= MAX_WAITING {
                    break;
                }
                self.batch.is_out_of_order = true;
            }
            let Some(open) = self.open.get_mut(&position) else { break };
            let block = match open.listed {
                Some((number, index)) if number == self.batch_number => index,
                _ => {
                    self.batch.blocks.push(open.block.clone());
                    open.listed.insert((self.batch_number, self.batch.blocks.len() as u32 - 1)).1
                }
            };
            self.batch.events.extend(open.events.next().map(|event| Event { block, ..event }));
            self.waiting -= 1;
            match open.events.as_slice().first() {
                Some(next) => top.0.0 = next.time,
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

/// All kernel events in time order. The thread ends when the receiver is dropped.
pub(super) fn merged(scan: Arc<Scan>) -> mpsc::Receiver<io::Result<Batch>> {
    let (out, batches) = mpsc::sync_channel(4);
    std::thread::spawn(move || {
        let (open, next, batch) = (foldhash::HashMap::default(), BinaryHeap::new(), Batch::default());
        let mut merger = Merger { open, next, waiting: 0, batch, batch_number: 0, out };
        if let Err(error) = merger.run(&scan) {
            drop(merger.out.send(Err(error)));
        }
    });
    batches
}

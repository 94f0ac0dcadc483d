//! Events that are kept as spooled rows with their raw payloads, so that their file need not be parsed again.

use super::{Reviver, Stored, replay::PayloadFields};
use std::{io, sync::Arc};
use tracehost_model::{
    Blob, BlobReader, Blobs, EventStream, KindId, Order, Row, Spool, SpoolReader, ThreadId, Time, TraceEvent,
};

const BATCH: usize = 4096;
/// How much of the rows, and of their payloads, stays in memory.
const BUFFER_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct KeptEvent {
    time: Time,
    /// Its flag letters, and then its payload.
    bytes: Blob,
    context: u64,
    kind: KindId,
    cpu: u32,
    thread: ThreadId,
    flag_count: u32,
}

impl Row for KeptEvent {
    type Key = Time;
    const BLOCK_BYTES: usize = BUFFER_BYTES;

    fn key(&self) -> Time {
        self.time
    }
}

/// Collects events.
pub(super) struct Keeper {
    events: Spool<KeptEvent>,
    bytes: Blobs,
    joined: Vec<u8>,
}

impl Keeper {
    pub fn new() -> Self {
        Self { events: Spool::default(), bytes: Blobs::with_memory(BUFFER_BYTES), joined: Vec::new() }
    }

    pub fn add(&mut self, event: &TraceEvent, payload: Stored) {
        self.joined.clear();
        self.joined.extend_from_slice(event.flags);
        self.joined.extend_from_slice(payload.bytes);
        self.events.push(KeptEvent {
            time: event.time,
            bytes: self.bytes.push(&self.joined),
            context: payload.context,
            kind: event.kind,
            cpu: event.cpu,
            thread: event.thread,
            flag_count: event.flags.len() as u32,
        });
    }

    pub fn finish(self, reviver: Arc<dyn Reviver>) -> Kept {
        Kept { events: self.events, bytes: self.bytes, reviver }
    }
}

/// A trace's events that did not become runs, slices or counters.
pub(super) struct Kept {
    events: Spool<KeptEvent>,
    bytes: Blobs,
    reviver: Arc<dyn Reviver>,
}

struct Stream {
    kept: Arc<Kept>,
    events: SpoolReader<KeptEvent>,
    bytes: BlobReader,
}

impl Kept {
    pub fn open(self: Arc<Self>) -> io::Result<Box<dyn EventStream>> {
        Ok(Box::new(Stream { events: self.events.read(Order::Any)?, bytes: BlobReader::sequential(), kept: self }))
    }
}

impl EventStream for Stream {
    fn next_batch(&mut self, visit: &mut dyn FnMut(TraceEvent<'_>)) -> io::Result<bool> {
        for count in 0..BATCH {
            let Some(event) = self.events.next_row()? else { return Ok(count > 0) };
            let KeptEvent { time, bytes, context, kind, cpu, thread, flag_count } = event;
            let (flags, bytes) = self.bytes.get(&self.kept.bytes, bytes)?.split_at(flag_count as usize);
            self.kept.reviver.revive(Stored { context, bytes }, &mut |payload| {
                let fields = &PayloadFields { payload, meaning: None };
                visit(TraceEvent { time, kind, cpu, thread, flags, fields, modelled: false });
            });
        }
        Ok(true)
    }
}

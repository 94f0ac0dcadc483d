//! Events that are kept as spooled rows with their raw payloads, so that their file need not be parsed again.

use super::{Reviver, replay::PayloadFields};
use std::{io, sync::Arc};
use tracehost_model::{
    Blob, BlobReader, Blobs, EventStream, Fields, KindId, Order, Row, Spool, SpoolReader, ThreadId, Time, TraceEvent,
    Value,
};

const BATCH: usize = 4096;
/// How much of the rows, and of their payloads, stays in memory.
const BUFFER_BYTES: usize = 256 << 10;

/// Which events a cursor wants.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wanted {
    All,
    Unmodelled,
}

impl Wanted {
    #[inline]
    pub fn takes(self, is_modelled: bool) -> bool {
        self == Self::All || !is_modelled
    }
}

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct KeptEvent {
    time: Time,
    /// Its flag letters, and then its payload.
    bytes: Blob,
    kind: KindId,
    cpu: u32,
    thread: ThreadId,
    flag_count: u16,
    /// 0 or 1.
    modelled: u16,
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
    kept: Kept,
    joined: Vec<u8>,
}

impl Keeper {
    pub fn new(reviver: Arc<dyn Reviver>) -> Self {
        let kept = Kept { events: Spool::default(), bytes: Blobs::with_memory(BUFFER_BYTES), reviver };
        Self { kept, joined: Vec::new() }
    }

    /// `store` appends the event's payload.
    #[inline]
    pub fn add(&mut self, event: &TraceEvent, store: impl FnOnce(&mut Vec<u8>)) {
        let flag_count = u16::try_from(event.flags.len()).unwrap_or(u16::MAX);
        self.joined.clear();
        self.joined.extend_from_slice(&event.flags[..flag_count.into()]);
        store(&mut self.joined);
        self.kept.events.push(KeptEvent {
            time: event.time,
            bytes: self.kept.bytes.push(&self.joined),
            kind: event.kind,
            cpu: event.cpu,
            thread: event.thread,
            flag_count,
            modelled: event.modelled.into(),
        });
    }

    pub fn finish(self) -> Kept {
        self.kept
    }
}

/// Some or all of a trace's events.
pub(super) struct Kept {
    events: Spool<KeptEvent>,
    bytes: Blobs,
    reviver: Arc<dyn Reviver>,
}

struct Stream {
    kept: Arc<Kept>,
    wanted: Wanted,
    events: SpoolReader<KeptEvent>,
    bytes: BlobReader,
}

impl Kept {
    pub fn open(self: Arc<Self>, wanted: Wanted) -> io::Result<Box<dyn EventStream>> {
        let events = self.events.read(Order::Any)?;
        Ok(Box::new(Stream { kept: self, wanted, events, bytes: BlobReader::sequential() }))
    }
}

impl EventStream for Stream {
    fn next_batch(&mut self, visit: &mut dyn FnMut(TraceEvent<'_>)) -> io::Result<bool> {
        for count in 0..BATCH {
            let Some(event) = self.events.next_row()? else { return Ok(count > 0) };
            let KeptEvent { time, bytes, kind, cpu, thread, flag_count, .. } = event;
            let modelled = event.modelled != 0;
            if self.wanted.takes(modelled) {
                let (flags, stored) = self.bytes.get(&self.kept.bytes, bytes)?.split_at(flag_count.into());
                let fields = &StoredFields { stored, reviver: &*self.kept.reviver };
                visit(TraceEvent { time, kind, cpu, thread, flags, fields, modelled });
            }
        }
        Ok(true)
    }
}

/// A payload that is made again only if its fields are asked for.
struct StoredFields<'a> {
    stored: &'a [u8],
    reviver: &'a dyn Reviver,
}

impl Fields for StoredFields<'_> {
    fn print(&self, out: &mut Vec<u8>) {
        self.reviver.revive(self.stored, &mut |payload| PayloadFields { payload, meaning: None }.print(out));
    }

    fn for_each(&self, visit: &mut dyn FnMut(&str, Value<'_>)) {
        self.reviver.revive(self.stored, &mut |payload| PayloadFields { payload, meaning: None }.for_each(visit));
    }
}

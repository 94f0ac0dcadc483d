//! Reading a trace's events again, for the exporters that want them.
//!
//! The first cursor parses the file. If another is expected, or has come before, it also keeps the events that it wants,
//! and later cursors read those. Most want only the few events that did not become runs, slices or counters.

use super::{
    Events, Opener, Payload, Raw,
    kept::{Keeper, Kept, Wanted},
    meaning::{Interpreter, Meaning},
    text_fields,
};
use std::{
    io,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
};
use tracehost_model::{
    ClockMap, EventCount, EventSource, EventStream, Fields, KindId, ThreadHistory, Time, TraceEvent, Value,
};

pub(super) struct Trace {
    pub open: Opener,
    pub clock: ClockMap,
    pub threads: ThreadHistory,
    /// By the container's own numbers.
    pub kinds: Vec<KindId>,
    pub counts: Option<Vec<EventCount>>,
    pub has_unmodelled: bool,
    pub last_early: Option<Time>,
    pub kept: Copies,
    /// Whether the next cursor is not the only one.
    pub is_shared: AtomicBool,
}

pub(super) struct Replay(pub Arc<Trace>);

/// The events that cursors have kept.
#[derive(Default)]
pub(super) struct Copies {
    all: OnceLock<Arc<Kept>>,
    unmodelled: OnceLock<Arc<Kept>>,
}

impl Copies {
    fn of(&self, wanted: Wanted) -> &OnceLock<Arc<Kept>> {
        match wanted {
            Wanted::All => &self.all,
            Wanted::Unmodelled => &self.unmodelled,
        }
    }
}

struct Stream {
    trace: Arc<Trace>,
    wanted: Wanted,
    /// None once they have ended.
    events: Option<Box<dyn Events>>,
    /// By the container's own numbers.
    interpreters: Vec<Option<Interpreter>>,
    keeper: Option<Keeper>,
}

impl Replay {
    fn read(&self, wanted: Wanted) -> io::Result<Box<dyn EventStream>> {
        let Self(trace) = self;
        if let Some(kept) = trace.kept.of(wanted).get().or(trace.kept.all.get()) {
            return kept.clone().open(wanted);
        }
        let has_any = wanted == Wanted::All || trace.has_unmodelled;
        let events = has_any.then(|| (trace.open)()).transpose().map_err(io::Error::other)?;
        let is_shared = trace.is_shared.swap(true, Ordering::Relaxed);
        let keeper = match &events {
            Some(events) if is_shared => events.reviver().map(Keeper::new),
            _ => None,
        };
        Ok(Box::new(Stream { trace: trace.clone(), wanted, events, interpreters: Vec::new(), keeper }))
    }
}

impl EventSource for Replay {
    fn expect_several_readings(&self) {
        let Self(trace) = self;
        trace.is_shared.store(true, Ordering::Relaxed);
    }

    fn last_early_time(&self) -> Option<Time> {
        let Self(trace) = self;
        trace.last_early
    }

    fn counts(&self) -> Option<&[EventCount]> {
        let Self(trace) = self;
        trace.counts.as_deref()
    }

    fn open(&self) -> io::Result<Box<dyn EventStream>> {
        self.read(Wanted::All)
    }

    fn open_unmodelled(&self) -> io::Result<Box<dyn EventStream>> {
        self.read(Wanted::Unmodelled)
    }
}

impl Stream {
    #[inline]
    fn show(&mut self, raw: &Raw, visit: &mut dyn FnMut(TraceEvent<'_>)) {
        // The kind or the thread is missing only if the file has changed since it was first read.
        let Some(&kind) = self.trace.kinds.get(raw.kind).filter(|kind| **kind != KindId::NONE) else { return };
        if self.interpreters.len() <= raw.kind {
            self.interpreters.resize_with(raw.kind + 1, || None);
        }
        let meaning = self.interpreters[raw.kind].get_or_insert_with(|| Interpreter::new(raw)).read(raw.payload);
        let modelled = meaning.as_ref().is_some_and(Meaning::becomes_a_row);
        if !self.wanted.takes(modelled) {
            return;
        }
        let time = self.trace.clock.convert(raw.time).known().unwrap_or(Time::ZERO);
        let Some(thread) = self.trace.threads.at(raw.tid, time) else { return };
        let fields = &PayloadFields { payload: raw.payload, meaning };
        let event = TraceEvent { time, kind, cpu: raw.cpu, thread, flags: raw.flags, fields, modelled };
        if let Some(keeper) = &mut self.keeper {
            keeper.add(&event, |out| fields.store(out));
        }
        visit(event);
    }
}

impl EventStream for Stream {
    fn next_batch(&mut self, visit: &mut dyn FnMut(TraceEvent<'_>)) -> io::Result<bool> {
        let Some(mut events) = self.events.take() else { return Ok(false) };
        if events.advance(&mut |raw| self.show(raw, visit)).map_err(io::Error::other)? {
            self.events = Some(events);
        } else if let Some(keeper) = self.keeper.take() {
            self.trace.kept.of(self.wanted).get_or_init(|| keeper.finish().into());
        }
        Ok(true)
    }
}

/// An event's fields, whatever its container.
pub(super) struct PayloadFields<'a> {
    pub payload: Payload<'a>,
    pub meaning: Option<Meaning<'a>>,
}

impl PayloadFields<'_> {
    fn with_kernel_text(&self, text: &[u8], take: impl FnOnce(&[u8])) {
        let rewritten = self.meaning.as_ref().and_then(|meaning| text_fields::as_kernel_prints(text, meaning));
        take(rewritten.as_deref().unwrap_or(text));
    }

    /// Appends the payload in a form from which a reviver makes it again, and which then needs no meaning.
    fn store(&self, out: &mut Vec<u8>) {
        match self.payload {
            Payload::Binary(record) => out.extend_from_slice(record.data),
            Payload::Decoded(event) => event.store(out),
            Payload::Text(_) => self.print(out),
        }
    }
}

impl Fields for PayloadFields<'_> {
    fn print(&self, out: &mut Vec<u8>) {
        match self.payload {
            Payload::Binary(record) => record.print(out),
            Payload::Decoded(event) => event.print(out),
            Payload::Text(text) => self.with_kernel_text(text, |text| out.extend_from_slice(text)),
        }
    }

    fn for_each(&self, visit: &mut dyn FnMut(&str, Value<'_>)) {
        match self.payload {
            Payload::Binary(record) => record.for_each(visit),
            Payload::Decoded(event) => event.for_each(visit),
            Payload::Text(text) => self.with_kernel_text(text, |text| text_fields::for_each(text, visit)),
        }
    }
}

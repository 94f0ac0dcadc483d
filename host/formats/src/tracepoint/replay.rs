//! Reading a trace's events again, for the exporters that want them.
//!
//! Most of those want only the events that did not become runs, slices or counters. These are usually few, so
//! they are kept as soon as a second cursor is expected or opened, and later ones parse nothing. The others are the
//! bulk of a trace, and copying them would cost about as much as parsing them again.

use super::{
    Events, Opener, Payload, Raw, Reviver,
    kept::{Keeper, Kept},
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
use tracehost_model::{ClockMap, EventSource, EventStream, Fields, KindId, ThreadHistory, Time, TraceEvent, Value};

/// How many events a trace has.
#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    pub all: u64,
    pub unmodelled: u64,
}

pub(super) struct Trace {
    pub open: Opener,
    pub clock: ClockMap,
    pub threads: ThreadHistory,
    /// By the container's own numbers.
    pub kinds: Vec<KindId>,
    pub counts: Counts,
    pub kept: OnceLock<Arc<Kept>>,
    /// Whether the next cursor is not the only one.
    pub is_shared: AtomicBool,
}

pub(super) struct Replay(pub Arc<Trace>);

/// Which events a cursor wants.
#[derive(Clone, Copy, PartialEq)]
enum Wanted {
    All,
    Unmodelled,
}

struct Stream {
    trace: Arc<Trace>,
    wanted: Wanted,
    /// None once they have ended.
    events: Option<Box<dyn Events>>,
    /// By the container's own numbers.
    interpreters: Vec<Option<Interpreter>>,
    keeping: Option<(Keeper, Arc<dyn Reviver>)>,
}

impl Replay {
    fn parse(&self, wanted: Wanted) -> io::Result<Box<dyn EventStream>> {
        let Self(trace) = self;
        let Counts { all, unmodelled } = trace.counts;
        let has_any = wanted == Wanted::All || unmodelled > 0;
        let events = has_any.then(|| (trace.open)()).transpose().map_err(io::Error::other)?;
        let is_shared = trace.is_shared.swap(true, Ordering::Relaxed);
        let is_worth_keeping = is_shared && trace.kept.get().is_none() && unmodelled <= all / 2;
        let reviver = match &events {
            Some(events) if is_worth_keeping => events.reviver(),
            _ => None,
        };
        let keeping = reviver.map(|reviver| (Keeper::new(), reviver));
        Ok(Box::new(Stream { trace: trace.clone(), wanted, events, interpreters: Vec::new(), keeping }))
    }
}

impl EventSource for Replay {
    fn expect_several_readings(&self) {
        let Self(trace) = self;
        trace.is_shared.store(true, Ordering::Relaxed);
    }

    fn open(&self) -> io::Result<Box<dyn EventStream>> {
        self.parse(Wanted::All)
    }

    fn open_unmodelled(&self) -> io::Result<Box<dyn EventStream>> {
        let Self(trace) = self;
        match trace.kept.get() {
            Some(kept) => kept.clone().open(),
            None => self.parse(Wanted::Unmodelled),
        }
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
        if modelled && self.wanted == Wanted::Unmodelled {
            return;
        }
        let time = self.trace.clock.convert(raw.time).known().unwrap_or(Time::ZERO);
        let Some(thread) = self.trace.threads.at(raw.tid, time) else { return };
        let fields = &PayloadFields { payload: raw.payload, meaning };
        let event = TraceEvent { time, kind, cpu: raw.cpu, thread, flags: raw.flags, fields, modelled };
        if !modelled && let Some((keeper, _)) = &mut self.keeping {
            keeper.add(&event, raw.payload.stored());
        }
        visit(event);
    }
}

impl EventStream for Stream {
    fn next_batch(&mut self, visit: &mut dyn FnMut(TraceEvent<'_>)) -> io::Result<bool> {
        let Some(mut events) = self.events.take() else { return Ok(false) };
        if events.advance(&mut |raw| self.show(raw, visit)).map_err(io::Error::other)? {
            self.events = Some(events);
        } else if let Some((keeper, reviver)) = self.keeping.take() {
            self.trace.kept.get_or_init(|| keeper.finish(reviver).into());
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

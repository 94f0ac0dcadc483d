//! Trace events, as the kernel's text or with typed fields.

use super::Values;
use crate::{View, cached};
use std::{io, sync::Arc};
use tracehost_model::{EventCount, EventStream, Id, Time, TraceEvent, Value};

/// Which trace events are read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Traced {
    /// Each one.
    All,
    /// Those that did not become runs, slices or counters.
    Unmodelled,
}

impl Traced {
    /// From the plugin API's `unmodelled`.
    pub fn new(is_unmodelled: bool) -> Self {
        if is_unmodelled { Self::Unmodelled } else { Self::All }
    }
}

/// Trace events by column, with fields of some form.
#[derive(Debug, Default)]
#[expect(missing_docs, reason = "the plugin API says what each is")]
pub struct TraceEvents<T> {
    pub time: Vec<u64>,
    pub kind: Vec<u32>,
    pub cpu: Vec<u32>,
    pub thread: Vec<u32>,
    pub fields: T,
}

/// With their fields as the kernel prints them.
pub type PrintedEvents = TraceEvents<Vec<String>>;
/// With their fields' values, which are whole numbers or text.
pub type TypedEvents = TraceEvents<Values>;

impl<T> TraceEvents<T> {
    #[inline]
    fn push(&mut self, event: &TraceEvent, view: &View) {
        self.time.push(view.time(event.time));
        self.kind.push(event.kind.0);
        self.cpu.push(event.cpu);
        self.thread.push(event.thread.0);
    }
}

/// How far the reading of the traces has come.
struct Position {
    which: Traced,
    /// By kind of event: whether it passes.
    kinds: Vec<bool>,
    trace: usize,
    stream: Option<Box<dyn EventStream>>,
}

impl Position {
    fn new(view: &View, which: Traced) -> Self {
        let names = view.profile().timeline.kinds.rows();
        let kinds = names.iter().map(|name| view.options.filter.keeps_event_kind(name)).collect();
        Self { which, kinds, trace: 0, stream: None }
    }

    /// Shows `visit` at least one more event that passes the filters, unless there are no more.
    fn advance(&mut self, view: &View, mut visit: impl FnMut(&TraceEvent)) -> io::Result<bool> {
        let mut found = false;
        while !found && let Some(trace) = view.profile().timeline.traces.get(self.trace) {
            if view.leaves_out_trace(self.trace) {
                self.trace += 1;
                continue;
            }
            let stream = match &mut self.stream {
                Some(stream) => stream,
                None if self.which == Traced::Unmodelled => self.stream.insert(trace.open_unmodelled()?),
                None => self.stream.insert(trace.open()?),
            };
            let has_more = stream.next_batch(&mut |event| {
                if self.kinds[event.kind.index()] && view.selection.keeps_moment(event.thread, event.time) {
                    found = true;
                    visit(&event);
                }
            })?;
            if !has_more {
                self.stream = None;
                self.trace += 1;
            }
        }
        Ok(found)
    }
}

/// Reads each trace in turn, in its own order.
pub struct EventReader {
    view: Arc<View>,
    position: Position,
    /// Text marks where every CPU has data, as the kernel's does. This is the time after which that is still to do.
    last_early_time: Option<Time>,
}

impl EventReader {
    /// From the first event on.
    pub fn new(view: Arc<View>, which: Traced) -> Self {
        // A mark would count for the events of all the traces before it.
        let last_early_time = match &view.profile().timeline.traces[..] {
            [only] => only.last_early_time(),
            _ => None,
        };
        Self { position: Position::new(&view, which), view, last_early_time }
    }

    /// Shows `visit` the next events, and says whether there were any.
    pub fn visit_next(&mut self, visit: impl FnMut(&TraceEvent)) -> io::Result<bool> {
        self.position.advance(&self.view, visit)
    }

    /// The next events, printed.
    pub fn next_printed(&mut self) -> io::Result<PrintedEvents> {
        let mut events = PrintedEvents::default();
        let mut printed = Vec::new();
        self.position.advance(&self.view, |event| {
            events.push(event, &self.view);
            printed.clear();
            event.fields.print(&mut printed);
            events.fields.push(String::from_utf8_lossy(&printed).into());
        })?;
        Ok(events)
    }

    /// The next events, as whole lines of the kernel's text.
    pub fn next_text(&mut self) -> io::Result<Vec<u8>> {
        let profile = self.view.profile();
        let mut text = Vec::new();
        let mut fields = Vec::new();
        self.position.advance(&self.view, |event| {
            let name = &profile.timeline.kinds[event.kind];
            if self.last_early_time.take_if(|time| *time < event.time).is_some() {
                text.extend(format!("##### CPU {} buffer started ####\n", event.cpu).bytes());
            }
            // Writing to a vector cannot fail.
            drop(event.write_line(name, &profile.threads[event.thread], &mut fields, &mut text));
        })?;
        Ok(text)
    }

    /// The next events, typed.
    pub fn next_typed(&mut self) -> io::Result<TypedEvents> {
        let mut events = TypedEvents::default();
        self.position.advance(&self.view, |event| {
            events.push(event, &self.view);
            events.fields.begin_row();
            event.fields.for_each(&mut |name, value| match value {
                Value::Bool(truth) => events.fields.push(name, Value::Unsigned(truth.into())),
                Value::Float(number) => events.fields.push(name, number.to_string().as_str().into()),
                _ => events.fields.push(name, value),
            });
        })?;
        Ok(events)
    }
}

impl View {
    fn leaves_out_trace(&self, position: usize) -> bool {
        self.request.left_out.iter().any(|part| part.traces.contains(&position))
    }

    /// The events that pass, by kind, thread and CPU, if those are known without reading the traces again.
    pub fn known_event_counts(&self) -> Option<Vec<EventCount>> {
        if !self.selection.keeps_all_times() {
            return None;
        }
        let kinds = Position::new(self, Traced::All).kinds;
        let passes = |count: &&EventCount| kinds[count.kind.index()] && self.selection.keeps_thread(count.thread);
        let mut counts = Vec::new();
        for (position, trace) in self.profile().timeline.traces.iter().enumerate() {
            if !self.leaves_out_trace(position) {
                counts.extend(trace.counts()?.iter().filter(passes));
            }
        }
        Some(counts)
    }

    /// Each kind of trace event, and how many of it pass.
    pub fn event_kinds(&self) -> io::Result<impl Iterator<Item = (&String, u64)>> {
        let timeline = &self.profile().timeline;
        let counts = cached(&self.event_counts, || {
            let mut position = Position::new(self, Traced::All);
            if self.selection.keeps_all() && self.request.left_out.is_empty() {
                let counts = timeline.kind_counts.iter().zip(position.kinds);
                return Ok(counts.map(|(count, passes)| if passes { *count } else { 0 }).collect());
            }
            let mut counts = vec![0; timeline.kind_counts.len()];
            match self.known_event_counts() {
                Some(known) => {
                    for EventCount { kind, count, .. } in known {
                        counts[kind.index()] += count;
                    }
                }
                None => while position.advance(self, |event| counts[event.kind.index()] += 1)? {},
            }
            Ok(counts)
        })?;
        Ok(timeline.kinds.rows().iter().zip(counts.iter().copied()))
    }
}

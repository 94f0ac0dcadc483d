//! `timeline.event-reader`.

use super::{Answer, State, answer, unsigned, wit::timeline as wit};
use crate::Recording;
use std::io;
use tracehost_model::{EventStream, Id, Selection, StringId, Table, TraceEvent, Value};
use wasmtime::{Result, component::Resource};

#[derive(Default)]
pub struct EventReader {
    unmodelled: bool,
    next_trace: usize,
    stream: Option<Box<dyn EventStream>>,
}

impl EventReader {
    /// Shows `visit` at least one more event that passes the filters, unless there are no more.
    pub(super) fn advance(
        &mut self,
        recording: &Recording,
        selection: &Selection,
        mut visit: impl FnMut(&TraceEvent),
    ) -> io::Result<bool> {
        let mut found = false;
        while !found {
            if selection.left_out.iter().any(|part| part.traces.contains(&self.next_trace)) {
                (self.stream, self.next_trace) = (None, self.next_trace + 1);
                continue;
            }
            let stream = match (&mut self.stream, recording.profile.timeline.traces.get(self.next_trace)) {
                (Some(stream), _) => stream,
                (None, Some(trace)) => self.stream.insert(trace.open()?),
                (None, None) => break,
            };
            let more = stream.next_batch(&mut |event| {
                let passes = selection.kinds[event.kind.index()] && selection.keeps_moment(event.thread, event.time);
                if passes && !(self.unmodelled && event.modelled) {
                    found = true;
                    visit(&event);
                }
            })?;
            if !more {
                (self.stream, self.next_trace) = (None, self.next_trace + 1);
            }
        }
        Ok(found)
    }
}

impl wit::HostEventReader for State {
    fn new(&mut self, unmodelled: bool) -> Result<Resource<EventReader>> {
        self.open_large(EventReader { unmodelled, ..EventReader::default() })
    }

    fn next(&mut self, this: Resource<EventReader>) -> Answer<wit::Events> {
        let ((recording, selection), mut printed) = (self.recording()?, Vec::new());
        let mut events =
            wit::Events { time: Vec::new(), kind: Vec::new(), cpu: Vec::new(), thread: Vec::new(), fields: Vec::new() };
        let read = self.table.get_mut(&this)?.advance(&recording, &selection, |event| {
            events.time.push(unsigned(event.time));
            events.kind.push(event.kind.0);
            events.cpu.push(event.cpu);
            events.thread.push(event.thread.0);
            printed.clear();
            event.fields.print(&mut printed);
            events.fields.push(String::from_utf8_lossy(&printed).into());
        });
        answer(read.map(|_| events))
    }

    fn next_text(&mut self, this: Resource<EventReader>) -> Answer<Vec<u8>> {
        let ((recording, selection), mut text, mut fields) = (self.recording()?, Vec::new(), Vec::new());
        let profile = &recording.profile;
        let write = |event: &TraceEvent| {
            let (name, thread) = (&profile.timeline.kinds[event.kind], &profile.threads[event.thread]);
            // Writing to a vector cannot fail.
            drop(event.write_line(name, thread, &mut fields, &mut text));
        };
        answer(self.table.get_mut(&this)?.advance(&recording, &selection, write).map(|_| text))
    }

    fn next_typed(&mut self, this: Resource<EventReader>) -> Answer<wit::TypedEvents> {
        let ((recording, selection), mut names) = (self.recording()?, Table::<StringId, String>::default());
        let mut events = wit::TypedEvents {
            time: Vec::new(),
            kind: Vec::new(),
            cpu: Vec::new(),
            thread: Vec::new(),
            field_count: Vec::new(),
            fields: Vec::new(),
            names: Vec::new(),
            text: Vec::new(),
        };
        let read = self.table.get_mut(&this)?.advance(&recording, &selection, |event| {
            events.time.push(unsigned(event.time));
            events.kind.push(event.kind.0);
            events.cpu.push(event.cpu);
            events.thread.push(event.thread.0);
            let before = events.fields.len();
            event.fields.for_each(&mut |name, value| {
                let (type_, value) = match value {
                    Value::Signed(number) => (b'i', number as u64),
                    Value::Unsigned(number) => (b'u', number),
                    Value::Bool(truth) => (b'u', truth.into()),
                    Value::Float(number) => {
                        let text = number.to_string();
                        events.text.extend_from_slice(text.as_bytes());
                        (b's', text.len() as u64)
                    }
                    Value::Text(text) => {
                        events.text.extend_from_slice(text);
                        (b's', text.len() as u64)
                    }
                };
                events.fields.push(wit::Field { name: names.intern(name).0, type_, value });
            });
            events.field_count.push((events.fields.len() - before) as u32);
        });
        answer(read.map(|_| wit::TypedEvents { names: names.rows().to_vec(), ..events }))
    }

    fn drop(&mut self, this: Resource<EventReader>) -> Result<()> {
        self.release_large(this)
    }
}

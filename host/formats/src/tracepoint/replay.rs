//! Reading a trace again, for exporters that want every event.

use super::{
    Events, Opener, Payload,
    meaning::{Interpreter, Meaning, short_task},
};
use foldhash::HashMap;
use std::{
    io::{self, Write},
    sync::Arc,
};
use tracehost_model::{ClockMap, EventSource, EventStream, Fields, KindId, ThreadHistory, Time, TraceEvent, Value};

#[derive(Clone)]
pub(super) struct Replay {
    pub open: Opener,
    pub clock: ClockMap,
    pub threads: Arc<ThreadHistory>,
    pub kinds: Vec<KindId>,
}

struct Stream {
    replay: Replay,
    events: Option<Box<dyn Events>>,
    interpreters: HashMap<usize, Interpreter>,
}

impl EventSource for Replay {
    fn open(&self) -> io::Result<Box<dyn EventStream>> {
        let events = Some((self.open)().map_err(io::Error::other)?);
        Ok(Box::new(Stream { replay: self.clone(), events, interpreters: HashMap::default() }))
    }
}

impl EventStream for Stream {
    fn next_batch(&mut self, visit: &mut dyn FnMut(TraceEvent<'_>)) -> io::Result<bool> {
        let Self { replay, events: Some(events), interpreters } = self else { return Ok(false) };
        let more = events.advance(&mut |event| {
            let time = replay.clock.convert(event.time).known().unwrap_or(Time::ZERO);
            // Either is missing only if the file has changed since it was first read.
            let kind = replay.kinds.get(event.kind).filter(|kind| **kind != KindId::NONE);
            let Some((&kind, thread)) = kind.zip(replay.threads.at(event.tid, time)) else { return };
            let meaning = interpreters.entry(event.kind).or_insert_with(|| Interpreter::new(event)).read(event.payload);
            let modelled = meaning.as_ref().is_some_and(Meaning::becomes_a_row);
            let fields = &Interpreted { payload: event.payload, meaning };
            visit(TraceEvent { time, kind, cpu: event.cpu, thread, flags: event.flags, fields, modelled });
        });
        if !more.map_err(io::Error::other)? {
            self.events = None;
        }
        Ok(true)
    }
}

struct Interpreted<'a> {
    payload: Payload<'a>,
    meaning: Option<Meaning<'a>>,
}

impl Fields for Interpreted<'_> {
    fn print(&self, out: &mut Vec<u8>) {
        match self.payload {
            Payload::Binary(record) => record.print(out),
            Payload::Decoded(event) => event.print(out),
            Payload::Text(text) => match self.meaning.as_ref().and_then(|meaning| as_kernel_prints(text, meaning)) {
                Some(line) => out.extend(line),
                None => out.extend_from_slice(text),
            },
        }
    }

    fn for_each(&self, visit: &mut dyn FnMut(&str, Value<'_>)) {
        match self.payload {
            Payload::Binary(record) => record.for_each(visit),
            Payload::Decoded(event) => event.for_each(visit),
            Payload::Text(text) => pairs(text, visit),
        }
    }
}

/// The `name=value` pairs of a text event. A value runs up to the next new name, and what precedes all is `text`.
fn pairs(text: &[u8], visit: &mut dyn FnMut(&str, Value<'_>)) {
    const MAX_FIELDS: usize = 64;
    // Each name, where it starts, and where its value starts.
    let (mut names, mut offset) = (vec![("text", 0, 0)], 0);
    for word in text.split(|byte| *byte == b' ') {
        let length = word.iter().take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_').count();
        let name = str::from_utf8(&word[..length]).unwrap_or_default();
        let is_new = names.len() < MAX_FIELDS && names[1..].iter().all(|known| known.0 != name);
        if length > 0 && word.get(length) == Some(&b'=') && is_new {
            names.push((name, offset, offset + length + 1));
        }
        offset += word.len() + 1;
    }
    for (index, (name, _, start)) in names.iter().enumerate() {
        let value = text[*start..names.get(index + 1).map_or(text.len(), |next| next.1)].trim_ascii_end();
        match str::from_utf8(value).ok().and_then(|value| value.parse().ok()) {
            Some(number) => visit(name, Value::Signed(number)),
            None if index == 0 && value.is_empty() => {}
            None => visit(name, Value::Text(value)),
        }
    }
}

/// trace-cmd prints scheduler events in ways of its own. None: `text` is the kernel's already.
fn as_kernel_prints(text: &[u8], meaning: &Meaning) -> Option<Vec<u8>> {
    let mut out = Vec::new();
    match meaning {
        Meaning::Switch { from, state, to } if !text.starts_with(b"prev_comm=") || !text.contains(&b'>') => {
            super::meaning::print_switch(from, *state, to, &mut out);
        }
        Meaning::Wake(task) if !text.starts_with(b"comm=") => {
            let rest = String::from_utf8_lossy(short_task(text)?.1).replace("CPU:", "target_cpu=");
            let comm = String::from_utf8_lossy(task.comm);
            write!(out, "comm={comm} pid={} prio={}{rest}", task.tid, task.priority).ok()?;
        }
        _ => return None,
    }
    Some(out)
}

//! Reading a trace again, for exporters that want every event.

use super::{
    Container, Events, Payload,
    meaning::{Interpreter, Meaning, short_task},
};
use foldhash::HashMap;
use std::{
    io::{self, Write},
    sync::Arc,
};
use tracehost_model::{ClockMap, EventSource, EventStream, KindId, ThreadId, TraceEvent};

#[derive(Clone)]
pub(super) struct Replay {
    pub container: Container,
    pub clock: ClockMap,
    pub threads: Arc<HashMap<i32, ThreadId>>,
    pub kinds: Vec<KindId>,
}

struct Stream {
    replay: Replay,
    events: Option<Box<dyn Events>>,
    interpreters: HashMap<usize, Interpreter>,
    fields: Vec<u8>,
}

impl EventSource for Replay {
    fn open(&self) -> io::Result<Box<dyn EventStream>> {
        let events = Some(self.container.open().map_err(io::Error::other)?);
        Ok(Box::new(Stream { replay: self.clone(), events, interpreters: HashMap::default(), fields: Vec::new() }))
    }
}

impl EventStream for Stream {
    fn next_batch(&mut self, visit: &mut dyn FnMut(TraceEvent<'_>)) -> io::Result<bool> {
        let Self { replay, events: Some(events), interpreters, fields } = self else { return Ok(false) };
        let more = events.advance(&mut |event| {
            // Either is missing only if the file has changed since it was first read.
            let kind = replay.kinds.get(event.kind).filter(|kind| **kind != KindId::NONE);
            let Some((&kind, &thread)) = kind.zip(replay.threads.get(&event.tid)) else { return };
            let meaning = interpreters.entry(event.kind).or_insert_with(|| Interpreter::new(event)).read(event.payload);
            fields.clear();
            match event.payload {
                Payload::Binary(record) => record.print(fields),
                Payload::Text(text) if as_kernel_prints(text, meaning.as_ref(), fields).is_none() => {
                    fields.extend_from_slice(text)
                }
                Payload::Text(_) => {}
            }
            let time = replay.clock.convert(event.time);
            visit(TraceEvent {
                time,
                kind,
                cpu: event.cpu,
                thread,
                flags: event.flags,
                fields,
                modelled: !matches!(meaning, None | Some(Meaning::Birth { .. })),
            });
        });
        if !more.map_err(io::Error::other)? {
            self.events = None;
        }
        Ok(true)
    }
}

/// trace-cmd prints scheduler events in ways of its own. None: `text` is the kernel's already.
fn as_kernel_prints(text: &[u8], meaning: Option<&Meaning>, out: &mut Vec<u8>) -> Option<()> {
    let name = String::from_utf8_lossy;
    match meaning? {
        Meaning::Switch { from, state, to } if !text.starts_with(b"prev_comm=") || !text.contains(&b'>') => write!(
            out,
            "prev_comm={} prev_pid={} prev_prio={} prev_state={} ==> next_comm={} next_pid={} next_prio={}",
            name(from.comm),
            from.tid,
            from.priority,
            char::from(*state),
            name(to.comm),
            to.tid,
            to.priority
        ),
        Meaning::Wake(task) if !text.starts_with(b"comm=") => {
            let rest = name(short_task(text)?.1).replace("CPU:", "target_cpu=");
            write!(out, "comm={} pid={} prio={}{rest}", name(task.comm), task.tid, task.priority)
        }
        _ => return None,
    }
    .ok()
}

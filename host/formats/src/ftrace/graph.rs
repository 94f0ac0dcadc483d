//! The graph tracer's own layout: `TIME | CPU) COMM-TID | DURATION | CALL`. Only the call is always there.

use super::line::Line;
use crate::bytes::split_number;
use foldhash::HashMap;
use memchr::{memchr, memmem};
use tracehost_model::Time;

/// The thread on each CPU, for a trace that shows only when that changes.
#[derive(Default)]
pub(super) struct Graph {
    running: HashMap<u32, i32>,
}

fn column(text: &[u8]) -> Option<(&[u8], &[u8])> {
    memchr(b'|', text).map(|bar| (text[..bar].trim_ascii(), &text[bar + 1..]))
}

fn seconds(text: &[u8]) -> Option<u64> {
    let (time, rest) = super::line::seconds(text)?;
    (rest.is_empty() && text.contains(&b'.')).then_some(time)
}

fn cpu(text: &[u8]) -> Option<(u32, &[u8])> {
    let (cpu, rest) = split_number(text.trim_ascii_start())?;
    Some((u32::try_from(cpu).ok()?, rest.strip_prefix(b")")?))
}

fn task(text: &[u8]) -> Option<(&[u8], i32)> {
    let dash = text.iter().rposition(|byte| *byte == b'-')?;
    let (tid, rest) = split_number(&text[dash + 1..])?;
    rest.is_empty().then_some((&text[..dash], tid as i32))
}

/// `text` is the duration and the call.
fn name_and_fields(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let (_, call) = column(text)?;
    let call = call.trim_ascii();
    match call.strip_prefix(b"/* ").and_then(|text| text.strip_suffix(b"*/")) {
        // Other events are shown as comments.
        Some(comment) => Some(super::line::name_and_fields_of_comment(comment.trim_ascii_end())),
        None if call.starts_with(b"}") => Some((b"funcgraph_exit", text)),
        None if call.contains(&b'(') => Some((b"funcgraph_entry", text)),
        None => None,
    }
}

impl Graph {
    pub fn parse<'a>(&self, line: &'a [u8]) -> Option<Line<'a>> {
        let (first, after_first) = column(line)?;
        let (time, rest) =
            seconds(first).map_or((Time::UNKNOWN, line), |time| (Time::from_unsigned(time), after_first));
        let (cpu, mut rest) = cpu(rest)?;
        let mut named = None;
        if let Some((text, after)) = column(rest)
            && let Some(task) = task(text)
        {
            named = Some(task);
            rest = after;
        }
        let (comm, tid) = named.unwrap_or_else(|| (b"", self.running.get(&cpu).copied().unwrap_or(-1)));
        // The latency flags have a column of their own.
        if let Some((flags, after)) = column(rest).filter(|(text, _)| (4..=5).contains(&text.len()))
            && !flags.ends_with(b"us")
            && column(after).is_some()
        {
            rest = after;
        }
        let (name, fields) = name_and_fields(rest)?;
        Some(Line { comm, tid, pid: None, cpu, flags: b"", time, name, fields })
    }

    /// Whether a line that is no event is one of the layout's own: a switch of threads, its rules, or an interrupt.
    pub fn is_decoration(&mut self, line: &[u8]) -> bool {
        let line = line.trim_ascii();
        if let Some((cpu, rest)) = cpu(line)
            && let Some(arrow) = memmem::find(rest, b" => ")
            && let Some((_, tid)) = task(rest[arrow + 4..].trim_ascii())
        {
            self.running.insert(cpu, tid);
            return true;
        }
        line.starts_with(b"----------") || memmem::find(line, b"==========").is_some()
    }
}

//! Trace events. They are many, and few exporters want them, so their file is read again for those that do.

use crate::{KindId, Thread, ThreadId, Time, Value};
use std::io::{self, Write};

/// An event's fields, which are decoded only when asked for.
pub trait Fields {
    /// Appends them as the kernel prints them.
    fn print(&self, out: &mut Vec<u8>);
    /// Shows each one's name and value to `visit`.
    fn for_each(&self, visit: &mut dyn FnMut(&str, Value<'_>));
}

/// One event of a trace, valid until the next is read.
#[derive(Clone, Copy)]
pub struct TraceEvent<'a> {
    /// When it happened.
    pub time: Time,
    /// Its kind.
    pub kind: KindId,
    /// Where it happened.
    pub cpu: u32,
    /// Who was running.
    pub thread: ThreadId,
    /// The kernel's flag letters, or nothing.
    pub flags: &'a [u8],
    /// Its fields.
    pub fields: &'a dyn Fields,
    /// Whether it became part of a run, a slice or a counter.
    pub modelled: bool,
}

impl TraceEvent<'_> {
    /// Appends the event as one line of the kernel's text, with the tgid column. `fields` is working space.
    pub fn write_line(&self, name: &str, thread: &Thread, fields: &mut Vec<u8>, out: &mut Vec<u8>) -> io::Result<()> {
        let comm = if thread.is_idle_task() { "<idle>" } else { &thread.name };
        let comm = if comm.contains(char::is_control) { &comm.replace(char::is_control, "?") } else { comm };
        write!(out, "{comm:>16}-{:<7} ", thread.tid.max(0))?;
        if thread.pid > 0 {
            write!(out, "({:>7})", thread.pid)?;
        } else {
            write!(out, "(-------)")?;
        }
        write!(out, " [{:03}] ", if self.cpu == crate::NO_CPU { 0 } else { self.cpu })?;
        out.extend_from_slice(if self.flags.is_empty() { b"...." } else { self.flags });
        let microseconds = self.time.since(Time::ZERO).saturating_add(500) / 1000;
        write!(out, " {:>5}.{:06}: ", microseconds / 1_000_000, microseconds % 1_000_000)?;
        fields.clear();
        self.fields.print(fields);
        // The kernel prints these few without their names.
        let is_bare = match name {
            "sys_enter" | "sys_exit" => fields.starts_with(b"sys_"),
            "print" => fields.starts_with(b"tracing_mark_write: "),
            "kernel_stack" | "user_stack" => fields.starts_with(b"<"),
            _ => name == "function" && !fields.starts_with(b" "),
        };
        if !is_bare {
            write!(out, "{name}: ")?;
        }
        for (index, line) in fields.split(|byte| *byte == b'\n').enumerate() {
            // In a DCTV file, a tab keeps each further line of an event from passing for an event or a comment.
            let is_frame = line.starts_with(b" => ") || line.starts_with(b"=> ");
            if index > 0 && !is_frame && !line.starts_with(b"\t") {
                out.push(b'\t');
            }
            out.extend_from_slice(line);
            out.push(b'\n');
        }
        Ok(())
    }
}

/// How many events of a kind a thread had on a CPU.
#[derive(Debug, Clone, Copy)]
#[expect(missing_docs, reason = "the names say it")]
pub struct EventCount {
    pub kind: KindId,
    pub cpu: u32,
    pub thread: ThreadId,
    pub count: u64,
}

/// A trace that can be read again.
pub trait EventSource: Send + Sync {
    /// Says that more than one reading may follow, so the first should keep what it can.
    fn expect_several_readings(&self);
    /// The time of the last event from before every CPU has data, if it has any. Nothing was built from those.
    fn last_early_time(&self) -> Option<Time>;
    /// What a reading would count, if that is known without one. Several may be of the same kind, thread and CPU.
    fn counts(&self) -> Option<&[EventCount]>;
    /// Starts from the first event.
    fn open(&self) -> io::Result<Box<dyn EventStream>>;
    /// The same for only the events that are not [`modelled`](TraceEvent::modelled), which is often much faster.
    fn open_unmodelled(&self) -> io::Result<Box<dyn EventStream>>;
}

/// One reading of an [`EventSource`].
pub trait EventStream: Send {
    /// Shows the next events to `visit`, and says whether there were any.
    fn next_batch(&mut self, visit: &mut dyn FnMut(TraceEvent<'_>)) -> io::Result<bool>;
}

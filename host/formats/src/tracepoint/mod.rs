//! The kernel's trace events, whichever container holds them: ftrace's files, perf.data or a Perfetto trace.
//!
//! A container gives [`Raw`] events. [`meaning`] picks out those that the model knows, and [`import`] tells the
//! builder of them, with [`calls`] for kernel functions, [`syscalls`], [`probes`] for a program's functions, and [`binder`]
//! for Android's calls between processes.
//!
//! The events themselves are only counted then ([`tally`]): the first exporter that wants them has the container read
//! again ([`replay`]), and they are [`kept`] for any others.

mod binder;
pub(crate) mod calls;
mod expression;
pub(crate) mod format;
mod import;
mod kept;
pub(crate) mod marker;
pub(crate) mod meaning;
pub(crate) mod numeric;
mod printf;
pub(crate) mod probes;
mod replay;
pub(crate) mod schema;
pub(crate) mod syscalls;
mod tally;
mod text_fields;

use crate::Result;
pub(crate) use import::{Importer, Switches};
use std::sync::Arc;
use tracehost_model::{Builder, Fields, Time};

/// An event that its container has taken apart itself.
pub(crate) trait Decoded: Fields {
    fn meaning(&self) -> Option<meaning::Meaning<'_>>;
    /// Appends what its container's [`Reviver`] needs to make it again.
    fn store(&self, out: &mut Vec<u8>);
}

/// An event's fields.
#[derive(Clone, Copy)]
pub(crate) enum Payload<'a> {
    Text(&'a [u8]),
    Binary(format::Record<'a>),
    Decoded(&'a dyn Decoded),
}

/// Makes a container's payloads again from their stored form.
pub(crate) trait Reviver: Send + Sync {
    fn revive(&self, stored: &[u8], visit: &mut dyn FnMut(Payload));
}

/// One event as a container holds it.
pub(crate) struct Raw<'a> {
    /// On the container's own clock. Unknown if it has no times.
    pub time: Time,
    pub cpu: u32,
    pub tid: i32,
    pub pid: Option<i32>,
    /// Empty if the container does not say here.
    pub comm: &'a [u8],
    pub flags: &'a [u8],
    /// The same small number for every event of one name.
    pub kind: usize,
    pub name: &'a str,
    pub payload: Payload<'a>,
    /// Whether events of this CPU were dropped just before.
    pub after_gap: bool,
    /// Whether it is from before every CPU has data, as at the start of a ring buffer that has wrapped. What it begins
    /// may have ended on another CPU, so nothing is built from it.
    pub is_early: bool,
}

/// A container being read.
pub(crate) trait Events: Send {
    /// Shows some more events to `visit`, and says whether there may be more still.
    fn advance(&mut self, visit: &mut dyn FnMut(&Raw)) -> Result<bool>;
    /// The clock of its times, if it names one that a snapshot can have.
    fn clock(&self) -> Option<&'static str> {
        None
    }
    /// None if reading the container again is no slower than reading a copy of its events.
    fn reviver(&self) -> Option<Arc<dyn Reviver>> {
        None
    }
    /// Tells the builder what the container says besides its events.
    fn finish(&mut self, builder: &mut Builder) -> Result<()>;
}

/// Starts reading a container from its first event.
pub(crate) type Opener = Arc<dyn Fn() -> Result<Box<dyn Events>> + Send + Sync>;

/// Reads all of a container that sees whole CPUs.
pub(crate) fn import(open: Opener, builder: &mut Builder) -> Result<()> {
    let _span = tracing::debug_span!("trace").entered();
    let mut events = open()?;
    if let Some(clock) = events.clock() {
        builder.use_clock(clock);
    }
    let mut importer = Importer::new(Switches::OfCpus, builder);
    while events.advance(&mut |event| importer.add(event, builder))? {}
    events.finish(builder)?;
    importer.finish(open, builder)
}

/// The kernel's four columns: interrupts off, reschedule wanted, interrupt context, preemption depth.
#[inline]
pub(crate) fn flag_letters(flags: u8, depth: u8) -> [u8; 4] {
    let resched = [b'.', b'n', b'p', b'N'][usize::from(flags >> 2 & 1 | flags >> 4 & 2)];
    let context = if flags & 0x40 != 0 { b'z' } else { [b'.', b'h', b's', b'H'][usize::from(flags >> 3 & 3)] };
    [if flags & 1 != 0 { b'd' } else { b'.' }, resched, context, b".123456789abcdef"[usize::from(depth & 15)]]
}

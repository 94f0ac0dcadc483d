//! ftrace, as trace.dat ([`dat`], [`pages`]) or as text ([`text`], [`line`]).
//!
//! Both give [`Raw`] events. [`meaning`] picks out those that the model knows, and [`builder`] turns them into
//! runs, slices and counters. The events themselves are not kept: an exporter that wants them has the file read
//! again ([`replay`]).

mod builder;
mod dat;
mod expression;
mod format;
mod line;
mod meaning;
mod pages;
mod printf;
mod replay;
mod text;
mod thread_table;

use crate::{Result, sniff::Kind};
use tracehost_model::{ClockMap, FileRange, Profile, SourceId};

pub(crate) use dat::event_names;
pub(crate) use text::looks_like_text;

/// An event's fields.
#[derive(Clone, Copy)]
enum Payload<'a> {
    Text(&'a [u8]),
    Binary(format::Record<'a>),
}

/// One event as a container holds it.
struct Raw<'a> {
    time: u64,
    cpu: u32,
    tid: i32,
    pid: Option<i32>,
    /// Empty if the container does not say here.
    comm: &'a [u8],
    flags: &'a [u8],
    /// The same small number for every event of one name.
    kind: usize,
    name: &'a str,
    payload: Payload<'a>,
    /// Whether events of this CPU were dropped just before.
    after_gap: bool,
}

/// What a container says besides its events.
#[derive(Default)]
struct Notes {
    lost: u64,
    warnings: Vec<String>,
    properties: Vec<(&'static str, String)>,
    /// Thread names from the kernel's cache.
    names: Vec<(i32, String)>,
}

/// A container being read.
trait Events: Send {
    /// Shows some more events to `visit`, and says whether there may be more still.
    fn advance(&mut self, visit: &mut dyn FnMut(&Raw)) -> Result<bool>;
    fn finish(&mut self) -> Notes;
}

fn open(file: FileRange, kind: Kind) -> Result<Box<dyn Events>> {
    Ok(match kind {
        Kind::TraceDat => Box::new(pages::Merger::new(dat::read(&file)?)?),
        _ => Box::new(text::Reader::new(file)?),
    })
}

/// Reads a trace into `profile`. The source's `threads` properties, which are `ps` tables, supply names and pids.
pub fn read(file: FileRange, kind: Kind, source: SourceId, clock: &ClockMap, profile: &mut Profile) -> Result<()> {
    let _span = tracing::debug_span!("trace").entered();
    let mut events = open(file.clone(), kind)?;
    let mut builder = builder::Builder::new(source, profile);
    while events.advance(&mut |event| builder.add(event, clock.convert(event.time)))? {}
    let (threads, kinds) = builder.finish(events.finish())?;
    profile.timeline.traces.push(Box::new(replay::Replay {
        file,
        kind,
        clock: clock.clone(),
        threads: threads.into(),
        kinds,
    }));
    Ok(())
}

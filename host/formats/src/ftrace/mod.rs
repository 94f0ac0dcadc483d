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

use crate::Result;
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

/// Where a trace's events are.
#[derive(Clone)]
pub enum Container {
    /// A trace.dat. Some CPUs' pages may lie in files of their own, as a recording that was cut off leaves them.
    Dat(FileRange, Vec<(u32, FileRange)>),
    /// Text.
    Text(FileRange),
}

impl Container {
    fn open(&self) -> Result<Box<dyn Events>> {
        Ok(match self {
            Self::Dat(file, loose) => {
                let mut dat = dat::read(file)?;
                loose.iter().for_each(|(cpu, pages)| dat.add_pages(*cpu, pages.clone(), dat::Compression::None));
                Box::new(pages::Merger::new(dat)?)
            }
            Self::Text(file) => Box::new(text::Reader::new(file.clone())?),
        })
    }
}

/// Reads a trace into `profile`. The source's `threads` properties, which are `ps` tables, supply names and pids.
pub fn read(container: Container, source: SourceId, clock: &ClockMap, profile: &mut Profile) -> Result<()> {
    let _span = tracing::debug_span!("trace").entered();
    let mut events = container.open()?;
    let mut builder = builder::Builder::new(source, profile);
    while events.advance(&mut |event| builder.add(event, clock.convert(event.time)))? {}
    let (threads, kinds) = builder.finish(events.finish())?;
    profile.timeline.traces.push(Box::new(replay::Replay {
        container,
        clock: clock.clone(),
        threads: threads.into(),
        kinds,
    }));
    Ok(())
}

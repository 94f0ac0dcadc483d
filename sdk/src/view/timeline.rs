//! A view's scheduling, slices, counters, logs and trace events.

use super::{Flow, SliceTotal, View};
use crate::{
    Result,
    bindings::wit::timeline::{Arguments, Slices},
    host::timeline as host,
    profile::rows_of,
    text::Number,
    timeline::{self, Counter, Event, EventKind, Log, Run, Track, TypedEvent, Wait},
};
use std::{fmt, mem::take};

/// The order in which rows come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// By rising start, and an enclosing slice before those inside it.
    Time,
    /// Any, which may be faster.
    Any,
}

/// Which trace events are read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Traced {
    /// Each one.
    All,
    /// Those that did not become runs, slices or counters.
    Unmodelled,
}

/// The value of a slice's argument.
#[derive(Debug, Clone, PartialEq, serde::Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Argument {
    /// A signed number.
    Signed(i64),
    /// An unsigned one.
    Unsigned(u64),
    /// One with a fraction.
    Float(f64),
    /// True or false.
    Bool(bool),
    /// Text.
    Text(String),
}

impl fmt::Display for Argument {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Signed(number) => number.fmt(f),
            Self::Unsigned(number) => number.fmt(f),
            Self::Float(number) => Number(*number).fmt(f),
            Self::Bool(value) => value.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

/// A named stretch of time.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Slice {
    /// What flows know it by.
    pub id: u32,
    /// When it began.
    pub start: u64,
    /// When it ended.
    pub end: u64,
    /// An index into [`View::tracks`].
    pub track: usize,
    /// Its name.
    pub name: String,
    /// Its keys and values, from [`View::slices_with_arguments`]; otherwise none.
    pub arguments: Vec<(String, Argument)>,
}

impl Slice {
    /// The value of the argument with this key.
    pub fn argument(&self, key: &str) -> Option<&Argument> {
        self.arguments.iter().find(|(name, _)| name == key).map(|(_, value)| value)
    }
}

struct SliceBatch {
    slices: Slices,
    ids: Vec<u32>,
    /// By slice. Empty if they were not asked for.
    arguments: Vec<Vec<(String, Argument)>>,
}

impl SliceBatch {
    fn read(reader: &host::SliceReader) -> std::result::Result<Self, String> {
        Ok(Self { slices: reader.next()?, ids: reader.ids(), arguments: Vec::new() })
    }

    fn read_with_arguments(reader: &host::SliceReader) -> std::result::Result<Self, String> {
        let batch = Self::read(reader)?;
        Ok(Self { arguments: by_slice(&reader.typed_arguments()?), ..batch })
    }

    fn len(&self) -> usize {
        self.ids.len()
    }

    fn slice(&mut self, at: usize) -> Slice {
        Slice {
            id: self.ids[at],
            start: self.slices.start[at],
            end: self.slices.end[at],
            track: self.slices.track[at] as usize,
            name: take(&mut self.slices.name[at]),
            arguments: self.arguments.get_mut(at).map(take).unwrap_or_default(),
        }
    }
}

fn by_slice(all: &Arguments) -> Vec<Vec<(String, Argument)>> {
    let mut text = &all.text[..];
    let mut fields = all.fields.iter();
    let mut slices = Vec::with_capacity(all.count.len());
    for count in &all.count {
        let mut own = Vec::new();
        for field in fields.by_ref().take(*count as usize) {
            let value = match field.type_ {
                b'i' => Argument::Signed(field.value as i64),
                b'u' => Argument::Unsigned(field.value),
                b'f' => Argument::Float(f64::from_bits(field.value)),
                b'b' => Argument::Bool(field.value != 0),
                _ => {
                    let bytes = text.split_off(..field.value as usize).unwrap_or_default();
                    Argument::Text(String::from_utf8_lossy(bytes).into())
                }
            };
            own.push((all.names[field.name as usize].clone(), value));
        }
        slices.push(own);
    }
    slices
}

impl View {
    /// The rows of the timeline that hold slices or counters.
    pub fn tracks(&self) -> Vec<Track> {
        self.0.tracks()
    }

    /// For each of those: whether a slice that lies within another there is a part of it.
    pub fn nesting_tracks(&self) -> Vec<bool> {
        self.0.nesting_tracks()
    }

    /// For each of those: whether its slices count in sums. With `--tid`, a process's are only there to be drawn.
    pub fn counted_tracks(&self) -> Vec<bool> {
        self.0.counted_tracks()
    }

    /// The kernel functions in which threads were blocked.
    pub fn blocked_reasons(&self) -> Vec<String> {
        self.0.blocked_reasons()
    }

    /// The names of trace events, and how many of each pass the filters.
    pub fn event_kinds(&self) -> Result<Vec<EventKind>> {
        Ok(self.0.event_kinds()?)
    }

    /// Each name's slices, the longest first.
    pub fn slice_totals(&self) -> Result<Vec<SliceTotal>> {
        Ok(self.0.slice_totals()?)
    }

    /// Scheduling.
    pub fn runs(&self, order: Order) -> Result<impl Iterator<Item = Result<Run>> + use<>> {
        Ok(timeline::runs_of(self.0.read_runs(order == Order::Time)?))
    }

    /// Each thread's waits, in their order.
    pub fn waits(&self) -> Result<impl Iterator<Item = Result<Wait>> + use<>> {
        Ok(timeline::waits_of(self.0.read_waits()?))
    }

    /// Slices.
    pub fn slices(&self, order: Order) -> Result<impl Iterator<Item = Result<Slice>> + use<>> {
        let reader = self.0.read_slices(order == Order::Time)?;
        Ok(rows_of(move || SliceBatch::read(&reader), SliceBatch::len, SliceBatch::slice))
    }

    /// Slices with their keys and values.
    pub fn slices_with_arguments(&self, order: Order) -> Result<impl Iterator<Item = Result<Slice>> + use<>> {
        let reader = self.0.read_slices(order == Order::Time)?;
        Ok(rows_of(move || SliceBatch::read_with_arguments(&reader), SliceBatch::len, SliceBatch::slice))
    }

    /// Which slices led to which.
    pub fn flows(&self) -> Result<impl Iterator<Item = Result<Flow>> + use<>> {
        let reader = self.0.read_flows()?;
        Ok(rows_of(move || reader.next(), Vec::len, |batch, at| batch[at]))
    }

    /// Counter values.
    pub fn counters(&self, order: Order) -> Result<impl Iterator<Item = Result<Counter>> + use<>> {
        Ok(timeline::counters_of(self.0.read_counters(order == Order::Time)?))
    }

    /// Log lines, in time order.
    pub fn logs(&self) -> Result<impl Iterator<Item = Result<Log>> + use<>> {
        Ok(timeline::logs_of(self.0.read_logs()?))
    }

    /// Shows `visit` each trace event with its fields' values.
    pub fn for_each_event(&self, which: Traced, visit: impl FnMut(TypedEvent<'_>) -> Result) -> Result {
        timeline::visit_events(&self.0.read_events(which == Traced::Unmodelled), visit)
    }

    /// Trace events, with their fields as the kernel prints them.
    pub fn printed_events(&self, which: Traced) -> impl Iterator<Item = Result<Event>> + use<> {
        timeline::events_of(self.0.read_events(which == Traced::Unmodelled))
    }

    /// Every trace event as the kernel's text, in blocks of whole lines.
    pub fn trace_text(&self) -> impl Iterator<Item = Result<Vec<u8>>> + use<> {
        timeline::text_of(self.0.read_events(false))
    }
}

//! Counters and log lines.

use super::{Size, fill};
use crate::{View, ahead::ReadAhead};
use std::{io, sync::Arc};
use tracehost_model::{BlobReader, Counter, Log, Order, SourceId, Span, SpoolReader, TrackId};

impl View {
    /// The parts that pass of a stretch on a track.
    #[inline]
    pub(super) fn pieces_on(&self, track: TrackId, span: Span) -> impl Iterator<Item = Span> {
        let track = &self.profile().timeline.tracks[track];
        self.selection.pieces_in(track.source, track.thread, span)
    }

    /// From the first of those to the last.
    #[inline]
    pub(super) fn clip_on(&self, track: TrackId, span: Span) -> Option<Span> {
        self.pieces_on(track, span).reduce(Span::union)
    }
}

/// Counter values by column.
#[derive(Debug, Default)]
#[expect(missing_docs, reason = "the plugin API says what each is")]
pub struct Counters {
    pub time: Vec<u64>,
    pub track: Vec<u32>,
    pub value: Vec<f64>,
}

/// Reads counter values.
pub struct CounterReader {
    batches: ReadAhead<Counters>,
}

fn next_counters(view: &View, rows: &mut SpoolReader<Counter>) -> io::Result<Counters> {
    let mut counters = Counters::default();
    fill(rows, |counter| {
        if view.clip_on(counter.track, Span::at(counter.time)).is_some() {
            counters.time.push(view.time(counter.time));
            counters.track.push(counter.track.0);
            counters.value.push(counter.value);
        }
        Ok(Size::of_rows(counters.time.len()))
    })?;
    Ok(counters)
}

impl CounterReader {
    /// From the first on.
    pub fn new(view: Arc<View>, order: Order) -> io::Result<Self> {
        let mut rows = view.profile().timeline.counters.read_without(order, &view.left_out(|part| &part.counters))?;
        Ok(Self { batches: ReadAhead::new(move || next_counters(&view, &mut rows))? })
    }

    /// The next ones.
    pub fn next_batch(&mut self) -> io::Result<Counters> {
        self.batches.next_batch()
    }
}

/// A line of a log.
#[derive(Debug)]
#[expect(missing_docs, reason = "the plugin API says what each is")]
pub struct LogLine {
    pub time: u64,
    pub source: SourceId,
    pub thread: u32,
    pub level: u8,
    pub tag: String,
    pub message: String,
}

/// Reads log lines, in time order.
pub struct LogReader {
    view: Arc<View>,
    rows: SpoolReader<Log>,
    texts: BlobReader,
}

impl LogReader {
    /// From the first on.
    pub fn new(view: Arc<View>) -> io::Result<Self> {
        let rows = view.profile().timeline.logs.read_without(Order::Time, &view.left_out(|part| &part.logs))?;
        Ok(Self { view, rows, texts: BlobReader::default() })
    }

    /// The next ones.
    pub fn next_batch(&mut self) -> io::Result<Vec<LogLine>> {
        let view = &self.view;
        let mut lines = Vec::new();
        let mut bytes = 0;
        fill(&mut self.rows, |log| {
            if view.selection.pieces_in(log.source, log.thread, Span::at(log.time)).next().is_some() {
                let (tag, message) = view.profile().timeline.log_text(&log, &mut self.texts)?;
                bytes += tag.len() + message.len();
                let Log { time, source, thread, level, .. } = log;
                lines.push(LogLine { time: view.time(time), source, thread: thread.0, level, tag, message });
            }
            Ok(Size { rows: lines.len(), bytes })
        })?;
        Ok(lines)
    }
}

//! `timeline`.

use super::{Answer, BATCH, State, answer, wit::timeline as wit};
use crate::Recording;
use std::io;
use tracehost_model::{
    Counter, EventStream, Filter, Id, Row, Run, Selection, Slice, SpoolReader, TraceEvent, TrackKind,
};
use wasmtime::{Result, component::Resource};

pub type RunReader = SpoolReader<Run>;
pub type SliceReader = SpoolReader<Slice>;
pub type CounterReader = SpoolReader<Counter>;

#[derive(Default)]
pub struct EventReader {
    unmodelled: bool,
    next_trace: usize,
    stream: Option<Box<dyn EventStream>>,
}

/// Offers rows to `take` until it has taken a batch of them.
fn fill<T: Row>(reader: &mut SpoolReader<T>, mut take: impl FnMut(T) -> io::Result<bool>) -> io::Result<()> {
    let mut taken = 0;
    while taken < BATCH
        && let Some(row) = reader.next_row()?
    {
        taken += usize::from(take(row)?);
    }
    Ok(())
}

impl EventReader {
    /// Shows `visit` at least one more event that passes the filters, unless there are no more.
    fn advance(
        &mut self,
        recording: &Recording,
        selection: &Selection,
        mut visit: impl FnMut(&TraceEvent),
    ) -> io::Result<bool> {
        let mut found = false;
        while !found {
            let stream = match (&mut self.stream, recording.profile.timeline.traces.get(self.next_trace)) {
                (Some(stream), _) => stream,
                (None, Some(trace)) => self.stream.insert(trace.open()?),
                (None, None) => break,
            };
            let more = stream.next_batch(&mut |event| {
                let passes = selection.kinds[event.kind.index()]
                    && selection.keeps_thread(event.thread)
                    && selection.clip(event.time, event.time).is_some();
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

impl wit::HostRunReader for State {
    fn new(&mut self, ordered: bool) -> Result<Resource<RunReader>> {
        let reader = self.recording()?.0.profile.timeline.runs.read(ordered)?;
        self.open_large(reader)
    }

    fn next(&mut self, this: Resource<RunReader>) -> Answer<wit::Runs> {
        let (_, selection) = self.recording()?;
        let (start, end, woken, waker, cpu, thread, priority, end_state) = Default::default();
        let mut runs = wit::Runs { start, end, woken, waker, cpu, thread, priority, end_state };
        let filled = fill(self.table.get_mut(&this)?, |run| {
            let Some((start, end)) = selection.clip(run.start, run.end).filter(|_| selection.keeps_thread(run.thread))
            else {
                return Ok(false);
            };
            runs.start.push(start);
            runs.end.push(end);
            runs.woken.push(if start == run.start { run.woken } else { 0 });
            runs.waker.push(run.waker.0);
            runs.cpu.push(run.cpu);
            runs.thread.push(run.thread.0);
            runs.priority.push(run.priority.into());
            runs.end_state.push(if end == run.end { run.end_state as u8 } else { 0 });
            Ok(true)
        });
        answer(filled.map(|()| runs))
    }

    fn drop(&mut self, this: Resource<RunReader>) -> Result<()> {
        self.release_large(this)
    }
}

impl wit::HostSliceReader for State {
    fn new(&mut self, ordered: bool) -> Result<Resource<SliceReader>> {
        let reader = self.recording()?.0.profile.timeline.slices.read(ordered)?;
        self.open_large(reader)
    }

    fn next(&mut self, this: Resource<SliceReader>) -> Answer<wit::Slices> {
        let (recording, selection) = self.recording()?;
        let timeline = &recording.profile.timeline;
        let mut slices = wit::Slices { start: Vec::new(), end: Vec::new(), track: Vec::new(), name: Vec::new() };
        let filled = fill(self.table.get_mut(&this)?, |slice| {
            let passes = selection.keeps_thread(timeline.tracks[slice.track].thread);
            let Some((start, end)) = selection.clip(slice.start, slice.end).filter(|_| passes) else {
                return Ok(false);
            };
            slices.start.push(start);
            slices.end.push(end);
            slices.track.push(slice.track.0);
            slices.name.push(timeline.slice_name(&slice)?);
            Ok(true)
        });
        answer(filled.map(|()| slices))
    }

    fn drop(&mut self, this: Resource<SliceReader>) -> Result<()> {
        self.release_large(this)
    }
}

impl wit::HostCounterReader for State {
    fn new(&mut self, ordered: bool) -> Result<Resource<CounterReader>> {
        let reader = self.recording()?.0.profile.timeline.counters.read(ordered)?;
        self.open_large(reader)
    }

    fn next(&mut self, this: Resource<CounterReader>) -> Answer<wit::Counters> {
        let (recording, selection) = self.recording()?;
        let mut counters = wit::Counters { time: Vec::new(), track: Vec::new(), value: Vec::new() };
        let filled = fill(self.table.get_mut(&this)?, |counter| {
            let passes = selection.clip(counter.time, counter.time).is_some()
                && selection.keeps_thread(recording.profile.timeline.tracks[counter.track].thread);
            if passes {
                counters.time.push(counter.time);
                counters.track.push(counter.track.0);
                counters.value.push(counter.value);
            }
            Ok(passes)
        });
        answer(filled.map(|()| counters))
    }

    fn drop(&mut self, this: Resource<CounterReader>) -> Result<()> {
        self.release_large(this)
    }
}

impl wit::HostEventReader for State {
    fn new(&mut self, unmodelled: bool) -> Result<Resource<EventReader>> {
        self.open_large(EventReader { unmodelled, ..EventReader::default() })
    }

    fn next(&mut self, this: Resource<EventReader>) -> Answer<wit::Events> {
        let (recording, selection) = self.recording()?;
        let mut events =
            wit::Events { time: Vec::new(), kind: Vec::new(), cpu: Vec::new(), thread: Vec::new(), fields: Vec::new() };
        let read = self.table.get_mut(&this)?.advance(&recording, &selection, |event| {
            events.time.push(event.time);
            events.kind.push(event.kind.0);
            events.cpu.push(event.cpu);
            events.thread.push(event.thread.0);
            events.fields.push(String::from_utf8_lossy(event.fields).into());
        });
        answer(read.map(|_| events))
    }

    fn next_text(&mut self, this: Resource<EventReader>) -> Answer<Vec<u8>> {
        let ((recording, selection), mut text) = (self.recording()?, Vec::new());
        let profile = &recording.profile;
        // Writing to a vector cannot fail.
        let write = |event: &TraceEvent| {
            drop(event.write_line(&profile.timeline.kinds[event.kind], &profile.threads[event.thread], &mut text))
        };
        answer(self.table.get_mut(&this)?.advance(&recording, &selection, write).map(|_| text))
    }

    fn drop(&mut self, this: Resource<EventReader>) -> Result<()> {
        self.release_large(this)
    }
}

impl wit::Host for State {
    fn tracks(&mut self) -> Result<Vec<wit::Track>> {
        let describe = |track: &tracehost_model::Track| {
            let kind = match track.kind {
                TrackKind::Thread => "thread",
                TrackKind::Async => "async",
                TrackKind::Counter => "counter",
            };
            wit::Track {
                source: track.source.0,
                name: track.name.clone(),
                kind: kind.into(),
                unit: track.unit.clone(),
                thread: track.thread.0,
                cpu: track.cpu,
            }
        };
        Ok(self.recording()?.0.profile.timeline.tracks.rows().iter().map(describe).collect())
    }

    fn event_kinds(&mut self) -> Result<Vec<wit::EventKind>> {
        let (recording, selection) = self.recording()?;
        let timeline = &recording.profile.timeline;
        let mut counts = timeline.kind_counts.clone();
        if self.exporting("timeline")?.filter != Filter::default() {
            counts.fill(0);
            let mut reader = EventReader::default();
            while reader.advance(&recording, &selection, |event| counts[event.kind.index()] += 1)? {}
        }
        Ok(timeline
            .kinds
            .rows()
            .iter()
            .zip(counts)
            .map(|(name, count)| wit::EventKind { name: name.clone(), count })
            .collect())
    }
}

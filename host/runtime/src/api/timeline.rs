//! `timeline`.

use super::{
    Answer, BATCH, State, answer, selection::left_out, trace_events::EventReader, unsigned, wit::timeline as wit,
};
use std::io;
use tracehost_model::{
    BlobReader, Counter, Filter, Id, Log, NO_CPU, Order, Row, Run, Selection, Slice, Span, SpoolReader, StringId,
    ThreadId, ThreadState, Time, TrackKind, Wait,
};
use wasmtime::{Result, component::Resource};

/// How many bytes of text make a batch whole, however few its rows are.
const BATCH_BYTES: usize = 16 << 20;

pub type RunReader = SpoolReader<Run>;
pub type CounterReader = SpoolReader<Counter>;

pub struct SliceReader {
    rows: SpoolReader<Slice>,
    texts: BlobReader,
    last_batch: Vec<Slice>,
}

pub struct WaitReader {
    runs: SpoolReader<Run>,
    /// How many of the waits that outlasted the recording have been given.
    open_waits: usize,
}

pub struct LogReader {
    rows: SpoolReader<Log>,
    texts: BlobReader,
}

fn order(ordered: bool) -> Order {
    if ordered { Order::Time } else { Order::Any }
}

/// Offers rows to `take` until it has a batch. It says how many rows it has, and how many bytes of text it just took.
fn fill<T: Row>(reader: &mut SpoolReader<T>, mut take: impl FnMut(T) -> io::Result<(usize, usize)>) -> io::Result<()> {
    let mut bytes = 0;
    while let Some(row) = reader.next_row()? {
        let (rows, text) = take(row)?;
        bytes += text;
        if rows >= BATCH || bytes >= BATCH_BYTES {
            break;
        }
    }
    Ok(())
}

impl wit::HostRunReader for State {
    fn new(&mut self, ordered: bool) -> Result<Resource<RunReader>> {
        let (recording, selection) = self.recording()?;
        let reader =
            recording.profile.timeline.runs.read_without(order(ordered), &left_out(&selection, |part| &part.runs))?;
        self.open_large(reader)
    }

    fn next(&mut self, this: Resource<RunReader>) -> Answer<wit::Runs> {
        let (_, selection) = self.recording()?;
        let mut runs = wit::Runs {
            start: Vec::new(),
            end: Vec::new(),
            woken: Vec::new(),
            waker: Vec::new(),
            cpu: Vec::new(),
            thread: Vec::new(),
            priority: Vec::new(),
            end_state: Vec::new(),
        };
        let filled = fill(self.table.get_mut(&this)?, |run| {
            for Span { start, end } in selection.pieces(run.thread, run.span()) {
                runs.start.push(unsigned(start));
                runs.end.push(unsigned(end));
                runs.woken.push(if start == run.start { unsigned(run.woken) } else { 0 });
                runs.waker.push(run.waker.0);
                runs.cpu.push(run.cpu);
                runs.thread.push(run.thread.0);
                runs.priority.push(run.priority);
                runs.end_state.push(if end == run.end { run.end_state.letter().unwrap_or(0) } else { 0 });
            }
            Ok((runs.start.len(), 0))
        });
        answer(filled.map(|()| runs))
    }

    fn drop(&mut self, this: Resource<RunReader>) -> Result<()> {
        self.release_large(this)
    }
}

impl wit::Waits {
    /// Adds what passes of the wait before `run`. An open wait outlasted the recording, and led to no run.
    fn add(&mut self, run: &Run, is_open: bool, selection: &Selection) {
        for Wait { span, state } in run.wait() {
            let reason = if state == ThreadState::RUNNABLE { StringId::NONE } else { run.blocked_reason };
            let is_unfinished = is_open && span.end == run.start;
            for Span { start, end } in selection.pieces(run.thread, span).filter(|piece| piece.length() > 0) {
                self.start.push(unsigned(start));
                self.end.push(unsigned(end));
                self.thread.push(run.thread.0);
                self.state.push(state.0);
                self.waker.push(if run.woken == Time::UNKNOWN { ThreadId::NONE.0 } else { run.waker.0 });
                self.cpu.push(run.cpu);
                self.reason.push(reason.0);
                self.unfinished.push(is_unfinished);
            }
        }
    }
}

impl wit::HostWaitReader for State {
    fn new(&mut self) -> Result<Resource<WaitReader>> {
        let runs = self.recording()?.0.profile.timeline.runs.read(Order::Any)?;
        self.open_large(WaitReader { runs, open_waits: 0 })
    }

    fn next(&mut self, this: Resource<WaitReader>) -> Answer<wit::Waits> {
        let (recording, selection) = self.recording()?;
        let mut waits = wit::Waits {
            start: Vec::new(),
            end: Vec::new(),
            thread: Vec::new(),
            state: Vec::new(),
            waker: Vec::new(),
            cpu: Vec::new(),
            reason: Vec::new(),
            unfinished: Vec::new(),
        };
        let reader = self.table.get_mut(&this)?;
        let filled = fill(&mut reader.runs, |run| {
            waits.add(&run, false, &selection);
            Ok((waits.start.len(), 0))
        });
        while waits.start.len() < BATCH
            && let Some(run) = recording.profile.timeline.open_waits.get(reader.open_waits)
        {
            waits.add(&Run { cpu: NO_CPU, ..*run }, true, &selection);
            reader.open_waits += 1;
        }
        answer(filled.map(|()| waits))
    }

    fn drop(&mut self, this: Resource<WaitReader>) -> Result<()> {
        self.release_large(this)
    }
}

impl wit::HostSliceReader for State {
    fn new(&mut self, ordered: bool) -> Result<Resource<SliceReader>> {
        let (recording, selection) = self.recording()?;
        let left_out = left_out(&selection, |part| &part.slices);
        let rows = recording.profile.timeline.slices.read_without(order(ordered), &left_out)?;
        self.open_large(SliceReader { rows, texts: BlobReader::default(), last_batch: Vec::new() })
    }

    fn next(&mut self, this: Resource<SliceReader>) -> Answer<wit::Slices> {
        let (recording, selection) = self.recording()?;
        let timeline = &recording.profile.timeline;
        let mut slices = wit::Slices { start: Vec::new(), end: Vec::new(), track: Vec::new(), name: Vec::new() };
        let SliceReader { rows, texts, last_batch } = self.table.get_mut(&this)?;
        last_batch.clear();
        let filled = fill(rows, |slice| {
            let track = &timeline.tracks[slice.track];
            let mut pieces = selection.pieces_in(track.source, track.thread, slice.span());
            let Some(first) = pieces.next() else { return Ok((last_batch.len(), 0)) };
            let name = timeline.slice_name(&slice, texts)?;
            slices.start.push(unsigned(first.start));
            slices.end.push(unsigned(pieces.last().unwrap_or(first).end));
            slices.track.push(slice.track.0);
            slices.name.push(String::from_utf8_lossy(name).into());
            last_batch.push(slice);
            Ok((last_batch.len(), name.len()))
        });
        answer(filled.map(|()| slices))
    }

    fn arguments(&mut self, this: Resource<SliceReader>) -> Answer<Vec<(u32, String, String)>> {
        let (recording, _) = self.recording()?;
        let with_arguments = self.exporting("timeline")?.with_arguments;
        let (reader, mut all) = (self.table.get_mut(&this)?, Vec::new());
        for (row, slice) in (0..).zip(&reader.last_batch) {
            let read = recording.profile.timeline.slice_arguments(slice, &mut reader.texts, |key, value| {
                let value = value.to_string();
                if with_arguments || !super::sources::holds_command_line(key, &value) {
                    all.push((row, key.into(), value));
                }
            });
            if let Err(error) = read {
                return answer(Err(error));
            }
        }
        Ok(Ok(all))
    }

    fn drop(&mut self, this: Resource<SliceReader>) -> Result<()> {
        self.release_large(this)
    }
}

impl wit::HostLogReader for State {
    fn new(&mut self) -> Result<Resource<LogReader>> {
        let (recording, selection) = self.recording()?;
        let rows =
            recording.profile.timeline.logs.read_without(Order::Time, &left_out(&selection, |part| &part.logs))?;
        self.open_large(LogReader { rows, texts: BlobReader::default() })
    }

    fn next(&mut self, this: Resource<LogReader>) -> Answer<Vec<wit::Log>> {
        let (recording, selection) = self.recording()?;
        let (LogReader { rows, texts }, mut logs) = (self.table.get_mut(&this)?, Vec::new());
        let filled = fill(rows, |log| {
            if !selection.keeps_moment(log.thread, log.time) {
                return Ok((logs.len(), 0));
            }
            let (tag, message) = recording.profile.timeline.log_text(&log, texts)?;
            let length = tag.len() + message.len();
            logs.push(wit::Log { time: unsigned(log.time), thread: log.thread.0, level: log.level, tag, message });
            Ok((logs.len(), length))
        });
        answer(filled.map(|()| logs))
    }

    fn drop(&mut self, this: Resource<LogReader>) -> Result<()> {
        self.release_large(this)
    }
}

impl wit::HostCounterReader for State {
    fn new(&mut self, ordered: bool) -> Result<Resource<CounterReader>> {
        let (recording, selection) = self.recording()?;
        let left_out = left_out(&selection, |part| &part.counters);
        let reader = recording.profile.timeline.counters.read_without(order(ordered), &left_out)?;
        self.open_large(reader)
    }

    fn next(&mut self, this: Resource<CounterReader>) -> Answer<wit::Counters> {
        let (recording, selection) = self.recording()?;
        let mut counters = wit::Counters { time: Vec::new(), track: Vec::new(), value: Vec::new() };
        let filled = fill(self.table.get_mut(&this)?, |counter| {
            let track = &recording.profile.timeline.tracks[counter.track];
            if selection.pieces_in(track.source, track.thread, Span::at(counter.time)).next().is_some() {
                counters.time.push(unsigned(counter.time));
                counters.track.push(counter.track.0);
                counters.value.push(counter.value);
            }
            Ok((counters.time.len(), 0))
        });
        answer(filled.map(|()| counters))
    }

    fn drop(&mut self, this: Resource<CounterReader>) -> Result<()> {
        self.release_large(this)
    }
}

impl wit::Host for State {
    fn tracks(&mut self) -> Result<Vec<wit::Track>> {
        let describe = |track: &tracehost_model::Track| {
            let kind = match track.kind {
                TrackKind::Thread => "thread",
                TrackKind::Nested | TrackKind::Async => "async",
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

    fn blocked_reasons(&mut self) -> Result<Vec<String>> {
        Ok(self.recording()?.0.profile.timeline.blocked_reasons.rows().to_vec())
    }

    fn event_kinds(&mut self) -> Result<Vec<wit::EventKind>> {
        let (recording, selection) = self.recording()?;
        let timeline = &recording.profile.timeline;
        let mut counts = timeline.kind_counts.clone();
        if self.exporting("timeline")?.filter != Filter::default() || !selection.left_out.is_empty() {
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

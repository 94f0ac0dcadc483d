//! Runs and waits.

use super::{Size, fill};
use crate::{MAX_BATCH_ROWS, View, ahead::ReadAhead};
use std::{io, sync::Arc};
use tracehost_model::{NO_CPU, Order, Run, SpoolReader, StringId, ThreadId, ThreadState, Wait};

/// Runs by column.
#[derive(Debug, Default)]
#[expect(missing_docs, reason = "the plugin API says what each is")]
pub struct Runs {
    pub start: Vec<u64>,
    pub end: Vec<u64>,
    pub woken: Vec<u64>,
    pub waker: Vec<u32>,
    pub cpu: Vec<u32>,
    pub thread: Vec<u32>,
    pub priority: Vec<i32>,
    pub end_state: Vec<u8>,
}

/// Reads runs.
pub struct RunReader {
    batches: ReadAhead<Runs>,
}

fn next_runs(view: &View, rows: &mut SpoolReader<Run>) -> io::Result<Runs> {
    let mut runs = Runs::default();
    fill(rows, |run| {
        for piece in view.selection.pieces(run.thread, run.span()) {
            runs.start.push(view.time(piece.start));
            runs.end.push(view.time(piece.end));
            runs.woken.push(if piece.start == run.start { view.time(run.woken) } else { 0 });
            runs.waker.push(run.waker.0);
            runs.cpu.push(run.cpu);
            runs.thread.push(run.thread.0);
            runs.priority.push(run.priority);
            runs.end_state.push(if piece.end == run.end { run.end_state.letter().unwrap_or(0) } else { 0 });
        }
        Ok(Size::of_rows(runs.start.len()))
    })?;
    Ok(runs)
}

impl RunReader {
    /// From the first on.
    pub fn new(view: Arc<View>, order: Order) -> io::Result<Self> {
        let mut rows = view.profile().timeline.runs.read_without(order, &view.left_out(|part| &part.runs))?;
        Ok(Self { batches: ReadAhead::new(move || next_runs(&view, &mut rows))? })
    }

    /// The next ones. A run that the filters cut has no wake-up or end state on that side.
    pub fn next_batch(&mut self) -> io::Result<Runs> {
        self.batches.next_batch()
    }
}

/// Waits by column.
#[derive(Debug, Default)]
#[expect(missing_docs, reason = "the plugin API says what each is")]
pub struct Waits {
    pub start: Vec<u64>,
    pub end: Vec<u64>,
    pub thread: Vec<u32>,
    pub state: Vec<u8>,
    pub waker: Vec<u32>,
    pub cpu: Vec<u32>,
    pub reason: Vec<u32>,
    pub unfinished: Vec<bool>,
}

/// What came of a wait.
#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Ran,
    /// It outlasted the recording.
    Open,
}

impl Waits {
    /// Adds what passes of the wait before `run`.
    #[inline]
    fn add(&mut self, run: &Run, outcome: Outcome, view: &View) {
        for Wait { span, state } in run.wait() {
            let reason = if state == ThreadState::RUNNABLE { StringId::NONE } else { run.blocked_reason };
            let waker = if run.woken.known().is_some() { run.waker } else { ThreadId::NONE };
            for piece in view.selection.pieces(run.thread, span).filter(|piece| piece.start < piece.end) {
                self.start.push(view.time(piece.start));
                self.end.push(view.time(piece.end));
                self.thread.push(run.thread.0);
                self.state.push(state.0);
                self.waker.push(waker.0);
                self.cpu.push(if outcome == Outcome::Open { NO_CPU } else { run.cpu });
                self.reason.push(reason.0);
                self.unfinished.push(outcome == Outcome::Open && span.end == run.start);
            }
        }
    }
}

/// Reads each thread's waits, in their order.
pub struct WaitReader {
    view: Arc<View>,
    runs: SpoolReader<Run>,
    /// How many of the waits that outlasted the recording have been given.
    open_waits: usize,
}

impl WaitReader {
    /// From the first on.
    pub fn new(view: Arc<View>) -> io::Result<Self> {
        let runs = view.profile().timeline.runs.read_without(Order::Any, &view.left_out(|part| &part.runs))?;
        Ok(Self { runs, view, open_waits: 0 })
    }

    /// The next ones.
    pub fn next_batch(&mut self) -> io::Result<Waits> {
        let mut waits = Waits::default();
        fill(&mut self.runs, |run| {
            waits.add(&run, Outcome::Ran, &self.view);
            Ok(Size::of_rows(waits.start.len()))
        })?;
        while waits.start.len() < MAX_BATCH_ROWS
            && let Some(run) = self.view.profile().timeline.open_waits.get(self.open_waits)
        {
            waits.add(run, Outcome::Open, &self.view);
            self.open_waits += 1;
        }
        Ok(waits)
    }
}

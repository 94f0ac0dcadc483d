//! `view`, which is the host's own.

use super::{
    Answer, allowed, answer,
    profile::Stacks,
    records,
    timeline::{CounterReader, EventReader, LogReader, RunReader, SliceReader, WaitReader},
    wit::{profile, runs, timeline, view as wit},
    with_current,
};
use std::{cell::RefCell, sync::Arc};
use tracehost_model::{SourceId, ThreadId};
use tracehost_view::{self as real, CommandLines, Detail, Events, Keys, OpenStacks, Traced, Wall, Weight, order};

pub struct Request(RefCell<real::Request>);

impl Request {
    pub fn new() -> Self {
        with_current(|_| Self(RefCell::default()))
    }

    pub fn detail(&self, detail: &str) {
        self.0.borrow_mut().detail = allowed(Detail::parse(detail));
    }

    pub fn verbatim(&self) {
        self.0.borrow_mut().verbatim = true;
    }

    pub fn events(&self, events: &str) {
        self.0.borrow_mut().events = allowed(Events::parse(events));
    }

    pub fn wall(&self, place: &str) {
        self.0.borrow_mut().wall = allowed(Wall::parse(place));
    }

    pub fn keep_idle_threads(&self) {
        self.0.borrow_mut().keeps_idle_threads = true;
    }

    pub fn or_slices(&self) {
        self.0.borrow_mut().or_slices = true;
    }

    pub fn event(&self, name: &str) {
        self.0.borrow_mut().event = Some(name.into());
    }

    pub fn weight(&self, weight: &str) {
        self.0.borrow_mut().weight = allowed(Weight::parse(weight));
    }

    pub fn unfiltered(&self) {
        self.0.borrow_mut().is_unfiltered = true;
    }

    pub fn both_sides(&self) {
        self.0.borrow_mut().has_both_sides = true;
    }

    pub fn leave_out(&self, artifact: u32) {
        super::profile::leave_out(artifact);
    }
}

pub struct Cursor(RefCell<real::Cursor>);

impl Cursor {
    pub fn next(&self) -> Answer<wit::Batch> {
        answer(self.0.borrow_mut().next_batch().map(records::batch))
    }
}

pub struct FlowReader(RefCell<real::FlowReader>);

impl FlowReader {
    pub fn next(&self) -> Answer<Vec<wit::Flow>> {
        answer(self.0.borrow_mut().next_batch().map(records::flows))
    }
}

pub struct View(pub(super) Arc<real::View>);

impl View {
    pub fn open(request: &Request) -> Answer<Self> {
        let view = with_current(|current| real::View::open(current.subject(), request.0.borrow().clone()));
        Ok(Self(answer(view)?.into()))
    }

    pub fn sources(&self) -> Vec<profile::Source> {
        records::sources(&self.0)
    }

    pub fn command_runs(&self, source: u32) -> Vec<runs::CommandRun> {
        records::command_runs(&self.0, source)
    }

    pub fn measures(&self, source: u32) -> Vec<runs::Measure> {
        records::measures(&self.0, source)
    }

    pub fn shows_baseline(&self) -> bool {
        self.0.options().shows_baseline
    }

    pub fn threads(&self) -> Answer<Vec<wit::Thread>> {
        answer(records::threads(&self.0))
    }

    pub fn command_lines(&self) -> (Vec<u32>, Vec<String>) {
        let CommandLines { of_thread, lines } = self.0.command_lines();
        (of_thread, lines)
    }

    pub fn modules(&self) -> Vec<profile::Module> {
        records::modules(&self.0)
    }

    pub fn time_origin(&self) -> i64 {
        self.0.time_origin()
    }

    pub fn time_range(&self) -> Option<(u64, u64)> {
        self.0.time_range()
    }

    pub fn passing_times(&self, source: u32, thread: u32) -> Vec<(u64, u64)> {
        self.0.passing_times(SourceId(source), ThreadId(thread))
    }

    pub fn nesting_tracks(&self) -> Vec<bool> {
        self.0.nesting_tracks()
    }

    pub fn counted_tracks(&self) -> Vec<bool> {
        self.0.counted_tracks()
    }

    pub fn findings(&self) -> Answer<Vec<wit::Finding>> {
        answer(records::findings(&self.0))
    }

    pub fn gate_faults(&self, limit: f64) -> Vec<String> {
        self.0.gate_faults(limit)
    }

    pub fn events(&self) -> Answer<Vec<wit::Event>> {
        answer(records::events(&self.0))
    }

    pub fn label_sets(&self) -> Vec<Vec<wit::Label>> {
        records::label_sets(&self.0)
    }

    pub fn stacks(&self) -> Answer<Stacks> {
        answer(OpenStacks::of(&self.0).map(Stacks))
    }

    pub fn totals(&self, keys: &[String]) -> Answer<Cursor> {
        Ok(Cursor(answer(Keys::parse(keys).and_then(|keys| self.0.totals(&keys)))?.into()))
    }

    pub fn samples(&self) -> Answer<Cursor> {
        Ok(Cursor(answer(self.0.samples())?.into()))
    }

    pub fn tracks(&self) -> Vec<timeline::Track> {
        records::tracks(&self.0)
    }

    pub fn blocked_reasons(&self) -> Vec<String> {
        self.0.profile().timeline.blocked_reasons.rows().to_vec()
    }

    pub fn event_kinds(&self) -> Answer<Vec<timeline::EventKind>> {
        answer(records::event_kinds(&self.0))
    }

    pub fn slice_totals(&self) -> Answer<Vec<wit::SliceTotal>> {
        answer(records::slice_totals(&self.0))
    }

    pub fn read_runs(&self, ordered: bool) -> Answer<RunReader> {
        Ok(RunReader(answer(real::RunReader::new(self.0.clone(), order(ordered)))?.into()))
    }

    pub fn read_waits(&self) -> Answer<WaitReader> {
        Ok(WaitReader(answer(real::WaitReader::new(self.0.clone()))?.into()))
    }

    pub fn read_slices(&self, ordered: bool) -> Answer<SliceReader> {
        Ok(SliceReader(answer(real::SliceReader::new(self.0.clone(), order(ordered)))?.into()))
    }

    pub fn read_flows(&self) -> Answer<FlowReader> {
        Ok(FlowReader(answer(real::FlowReader::new(self.0.clone()))?.into()))
    }

    pub fn read_counters(&self, ordered: bool) -> Answer<CounterReader> {
        Ok(CounterReader(answer(real::CounterReader::new(self.0.clone(), order(ordered)))?.into()))
    }

    pub fn read_logs(&self) -> Answer<LogReader> {
        Ok(LogReader(answer(real::LogReader::new(self.0.clone()))?.into()))
    }

    pub fn read_events(&self, unmodelled: bool) -> EventReader {
        EventReader(real::EventReader::new(self.0.clone(), Traced::new(unmodelled)).into())
    }
}

/// The view that the functions of `profile` and `timeline` read.
pub(super) fn current() -> View {
    View(allowed(with_current(real::Current::view)))
}

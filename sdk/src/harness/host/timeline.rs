//! `timeline`.

use super::{Answer, allowed, answer, records, view::current, wit::timeline as wit};
use std::cell::RefCell;
use tracehost_view as real;

pub struct RunReader(pub(super) RefCell<real::RunReader>);
pub struct WaitReader(pub(super) RefCell<real::WaitReader>);
pub struct SliceReader(pub(super) RefCell<real::SliceReader>);
pub struct CounterReader(pub(super) RefCell<real::CounterReader>);
pub struct LogReader(pub(super) RefCell<real::LogReader>);
pub struct EventReader(pub(super) RefCell<real::EventReader>);

impl RunReader {
    pub fn new(ordered: bool) -> Self {
        allowed(current().read_runs(ordered))
    }

    pub fn next(&self) -> Answer<wit::Runs> {
        answer(self.0.borrow_mut().next_batch().map(records::runs))
    }
}

impl WaitReader {
    pub fn new() -> Self {
        allowed(current().read_waits())
    }

    pub fn next(&self) -> Answer<wit::Waits> {
        answer(self.0.borrow_mut().next_batch().map(records::waits))
    }
}

impl SliceReader {
    pub fn new(ordered: bool) -> Self {
        allowed(current().read_slices(ordered))
    }

    pub fn next(&self) -> Answer<wit::Slices> {
        answer(self.0.borrow_mut().next_batch().map(records::slices))
    }

    pub fn arguments(&self) -> Answer<Vec<(u32, String, String)>> {
        answer(self.0.borrow_mut().printed_arguments())
    }

    pub fn typed_arguments(&self) -> Answer<wit::Arguments> {
        answer(self.0.borrow_mut().arguments().map(records::arguments))
    }

    pub fn ids(&self) -> Vec<u32> {
        self.0.borrow().ids()
    }
}

impl CounterReader {
    pub fn new(ordered: bool) -> Self {
        allowed(current().read_counters(ordered))
    }

    pub fn next(&self) -> Answer<wit::Counters> {
        answer(self.0.borrow_mut().next_batch().map(records::counters))
    }
}

impl LogReader {
    pub fn new() -> Self {
        allowed(current().read_logs())
    }

    pub fn next(&self) -> Answer<Vec<wit::Log>> {
        answer(self.0.borrow_mut().next_batch().map(records::logs))
    }
}

impl EventReader {
    pub fn new(unmodelled: bool) -> Self {
        current().read_events(unmodelled)
    }

    pub fn next(&self) -> Answer<wit::Events> {
        answer(self.0.borrow_mut().next_printed().map(records::printed_events))
    }

    pub fn next_text(&self) -> Answer<Vec<u8>> {
        answer(self.0.borrow_mut().next_text())
    }

    pub fn next_typed(&self) -> Answer<wit::TypedEvents> {
        answer(self.0.borrow_mut().next_typed().map(records::typed_events))
    }
}

pub fn tracks() -> Vec<wit::Track> {
    current().tracks()
}

pub fn event_kinds() -> Vec<wit::EventKind> {
    allowed(current().event_kinds())
}

pub fn blocked_reasons() -> Vec<String> {
    current().blocked_reasons()
}

//! `timeline`.

use super::{Answer, State, answer, records, wit::timeline as wit};
use tracehost_view::{CounterReader, EventReader, LogReader, RunReader, SliceReader, Traced, WaitReader, order};
use wasmtime::{Result, component::Resource};

impl wit::HostRunReader for State {
    fn new(&mut self, ordered: bool) -> Result<Resource<RunReader>> {
        let reader = RunReader::new(self.current_view()?, order(ordered))?;
        self.open_large(reader)
    }

    fn next(&mut self, this: Resource<RunReader>) -> Answer<wit::Runs> {
        answer(self.table.get_mut(&this)?.next_batch().map(records::runs))
    }

    fn drop(&mut self, this: Resource<RunReader>) -> Result<()> {
        self.release_large(this)
    }
}

impl wit::HostWaitReader for State {
    fn new(&mut self) -> Result<Resource<WaitReader>> {
        let reader = WaitReader::new(self.current_view()?)?;
        self.open_large(reader)
    }

    fn next(&mut self, this: Resource<WaitReader>) -> Answer<wit::Waits> {
        answer(self.table.get_mut(&this)?.next_batch().map(records::waits))
    }

    fn drop(&mut self, this: Resource<WaitReader>) -> Result<()> {
        self.release_large(this)
    }
}

impl wit::HostSliceReader for State {
    fn new(&mut self, ordered: bool) -> Result<Resource<SliceReader>> {
        let reader = SliceReader::new(self.current_view()?, order(ordered))?;
        self.open_large(reader)
    }

    fn next(&mut self, this: Resource<SliceReader>) -> Answer<wit::Slices> {
        answer(self.table.get_mut(&this)?.next_batch().map(records::slices))
    }

    fn arguments(&mut self, this: Resource<SliceReader>) -> Answer<Vec<(u32, String, String)>> {
        answer(self.table.get_mut(&this)?.printed_arguments())
    }

    fn typed_arguments(&mut self, this: Resource<SliceReader>) -> Answer<wit::Arguments> {
        answer(self.table.get_mut(&this)?.arguments().map(records::arguments))
    }

    fn ids(&mut self, this: Resource<SliceReader>) -> Result<Vec<u32>> {
        Ok(self.table.get(&this)?.ids())
    }

    fn drop(&mut self, this: Resource<SliceReader>) -> Result<()> {
        self.release_large(this)
    }
}

impl wit::HostLogReader for State {
    fn new(&mut self) -> Result<Resource<LogReader>> {
        let reader = LogReader::new(self.current_view()?)?;
        self.open_large(reader)
    }

    fn next(&mut self, this: Resource<LogReader>) -> Answer<Vec<wit::Log>> {
        answer(self.table.get_mut(&this)?.next_batch().map(records::logs))
    }

    fn drop(&mut self, this: Resource<LogReader>) -> Result<()> {
        self.release_large(this)
    }
}

impl wit::HostCounterReader for State {
    fn new(&mut self, ordered: bool) -> Result<Resource<CounterReader>> {
        let reader = CounterReader::new(self.current_view()?, order(ordered))?;
        self.open_large(reader)
    }

    fn next(&mut self, this: Resource<CounterReader>) -> Answer<wit::Counters> {
        answer(self.table.get_mut(&this)?.next_batch().map(records::counters))
    }

    fn drop(&mut self, this: Resource<CounterReader>) -> Result<()> {
        self.release_large(this)
    }
}

impl wit::HostEventReader for State {
    fn new(&mut self, unmodelled: bool) -> Result<Resource<EventReader>> {
        let reader = EventReader::new(self.current_view()?, Traced::new(unmodelled));
        self.open_large(reader)
    }

    fn next(&mut self, this: Resource<EventReader>) -> Answer<wit::Events> {
        answer(self.table.get_mut(&this)?.next_printed().map(records::printed_events))
    }

    fn next_text(&mut self, this: Resource<EventReader>) -> Answer<Vec<u8>> {
        answer(self.table.get_mut(&this)?.next_text())
    }

    fn next_typed(&mut self, this: Resource<EventReader>) -> Answer<wit::TypedEvents> {
        answer(self.table.get_mut(&this)?.next_typed().map(records::typed_events))
    }

    fn drop(&mut self, this: Resource<EventReader>) -> Result<()> {
        self.release_large(this)
    }
}

impl wit::Host for State {
    fn tracks(&mut self) -> Result<Vec<wit::Track>> {
        Ok(records::tracks(&*self.current_view()?))
    }

    fn blocked_reasons(&mut self) -> Result<Vec<String>> {
        Ok(self.recording()?.profile.timeline.blocked_reasons.rows().to_vec())
    }

    fn event_kinds(&mut self) -> Result<Vec<wit::EventKind>> {
        Ok(records::event_kinds(&*self.current_view()?)?)
    }
}

//! `view`.

use super::{
    Answer, State, answer, records,
    wit::{profile, runs, timeline, view as wit},
};
use std::sync::Arc;
use tracehost_model::{SourceId, ThreadId};
use tracehost_view::{
    CommandLines, CounterReader, Cursor, Detail, EventReader, Events, FlowReader, Keys, LogReader, OpenStacks, Request,
    RunReader, SliceReader, Traced, View, WaitReader, Wall, Weight, order,
};
use wasmtime::{Result, component::Resource};

pub type SharedView = Arc<View>;

impl State {
    fn request(&mut self, this: &Resource<Request>) -> Result<&mut Request> {
        Ok(self.table.get_mut(this)?)
    }

    pub(super) fn view(&self, this: &Resource<SharedView>) -> Result<SharedView> {
        Ok(self.table.get(this)?.clone())
    }
}

impl wit::HostRequest for State {
    fn new(&mut self) -> Result<Resource<Request>> {
        self.exporting("view")?;
        Ok(self.table.push(Request::default())?)
    }

    fn detail(&mut self, this: Resource<Request>, detail: String) -> Result<()> {
        self.request(&this)?.detail = Detail::parse(&detail)?;
        Ok(())
    }

    fn verbatim(&mut self, this: Resource<Request>) -> Result<()> {
        self.request(&this)?.verbatim = true;
        Ok(())
    }

    fn events(&mut self, this: Resource<Request>, events: String) -> Result<()> {
        self.request(&this)?.events = Events::parse(&events)?;
        Ok(())
    }

    fn wall(&mut self, this: Resource<Request>, place: String) -> Result<()> {
        self.request(&this)?.wall = Wall::parse(&place)?;
        Ok(())
    }

    fn keep_idle_threads(&mut self, this: Resource<Request>) -> Result<()> {
        self.request(&this)?.keeps_idle_threads = true;
        Ok(())
    }

    fn or_slices(&mut self, this: Resource<Request>) -> Result<()> {
        self.request(&this)?.or_slices = true;
        Ok(())
    }

    fn event(&mut self, this: Resource<Request>, name: String) -> Result<()> {
        self.request(&this)?.event = Some(super::shortened(&name).into());
        Ok(())
    }

    fn weight(&mut self, this: Resource<Request>, weight: String) -> Result<()> {
        self.request(&this)?.weight = Weight::parse(&weight)?;
        Ok(())
    }

    fn unfiltered(&mut self, this: Resource<Request>) -> Result<()> {
        self.request(&this)?.is_unfiltered = true;
        Ok(())
    }

    fn both_sides(&mut self, this: Resource<Request>) -> Result<()> {
        self.request(&this)?.has_both_sides = true;
        Ok(())
    }

    fn leave_out(&mut self, this: Resource<Request>, artifact: u32) -> Result<()> {
        let part = self.rows_of_artifact(artifact)?;
        self.request(&this)?.left_out.extend(part);
        Ok(())
    }

    fn drop(&mut self, this: Resource<Request>) -> Result<()> {
        self.release(this)
    }
}

impl wit::HostView for State {
    fn open(&mut self, request: Resource<Request>) -> Answer<Resource<SharedView>> {
        let request = self.request(&request)?.clone();
        let view = View::open(self.exporting("view")?.current.subject(), request);
        self.open_if(view.map(Arc::new))
    }

    fn sources(&mut self, this: Resource<SharedView>) -> Result<Vec<profile::Source>> {
        Ok(records::sources(&*self.view(&this)?))
    }

    fn command_runs(&mut self, this: Resource<SharedView>, source: u32) -> Result<Vec<runs::CommandRun>> {
        Ok(records::command_runs(&*self.view(&this)?, source))
    }

    fn measures(&mut self, this: Resource<SharedView>, source: u32) -> Result<Vec<runs::Measure>> {
        Ok(records::measures(&*self.view(&this)?, source))
    }

    fn shows_baseline(&mut self, this: Resource<SharedView>) -> Result<bool> {
        Ok(self.view(&this)?.options().shows_baseline)
    }

    fn threads(&mut self, this: Resource<SharedView>) -> Answer<Vec<wit::Thread>> {
        answer(records::threads(&*self.view(&this)?))
    }

    fn command_lines(&mut self, this: Resource<SharedView>) -> Result<(Vec<u32>, Vec<String>)> {
        let CommandLines { of_thread, lines } = self.view(&this)?.command_lines();
        Ok((of_thread, lines))
    }

    fn modules(&mut self, this: Resource<SharedView>) -> Result<Vec<profile::Module>> {
        Ok(records::modules(&*self.view(&this)?))
    }

    fn time_origin(&mut self, this: Resource<SharedView>) -> Result<i64> {
        Ok(self.view(&this)?.time_origin())
    }

    fn time_range(&mut self, this: Resource<SharedView>) -> Result<Option<(u64, u64)>> {
        Ok(self.view(&this)?.time_range())
    }

    fn passing_times(&mut self, this: Resource<SharedView>, source: u32, thread: u32) -> Result<Vec<(u64, u64)>> {
        Ok(self.view(&this)?.passing_times(SourceId(source), ThreadId(thread)))
    }

    fn nesting_tracks(&mut self, this: Resource<SharedView>) -> Result<Vec<bool>> {
        Ok(self.view(&this)?.nesting_tracks())
    }

    fn counted_tracks(&mut self, this: Resource<SharedView>) -> Result<Vec<bool>> {
        Ok(self.view(&this)?.counted_tracks())
    }

    fn findings(&mut self, this: Resource<SharedView>) -> Answer<Vec<wit::Finding>> {
        answer(records::findings(&*self.view(&this)?))
    }

    fn gate_faults(&mut self, this: Resource<SharedView>, limit: f64) -> Result<Vec<String>> {
        Ok(self.view(&this)?.gate_faults(limit))
    }

    fn events(&mut self, this: Resource<SharedView>) -> Answer<Vec<wit::Event>> {
        answer(records::events(&*self.view(&this)?))
    }

    fn label_sets(&mut self, this: Resource<SharedView>) -> Result<Vec<Vec<wit::Label>>> {
        Ok(records::label_sets(&*self.view(&this)?))
    }

    fn stacks(&mut self, this: Resource<SharedView>) -> Answer<Resource<OpenStacks>> {
        self.open_if(OpenStacks::of(&self.view(&this)?))
    }

    fn totals(&mut self, this: Resource<SharedView>, keys: Vec<String>) -> Answer<Resource<Cursor>> {
        let view = self.view(&this)?;
        self.open_if(Keys::parse(&keys).and_then(|keys| view.totals(&keys)))
    }

    fn samples(&mut self, this: Resource<SharedView>) -> Answer<Resource<Cursor>> {
        self.open_if(self.view(&this)?.samples())
    }

    fn tracks(&mut self, this: Resource<SharedView>) -> Result<Vec<timeline::Track>> {
        Ok(records::tracks(&*self.view(&this)?))
    }

    fn blocked_reasons(&mut self, this: Resource<SharedView>) -> Result<Vec<String>> {
        Ok(self.view(&this)?.profile().timeline.blocked_reasons.rows().to_vec())
    }

    fn event_kinds(&mut self, this: Resource<SharedView>) -> Answer<Vec<timeline::EventKind>> {
        answer(records::event_kinds(&*self.view(&this)?))
    }

    fn slice_totals(&mut self, this: Resource<SharedView>) -> Answer<Vec<wit::SliceTotal>> {
        answer(records::slice_totals(&*self.view(&this)?))
    }

    fn read_runs(&mut self, this: Resource<SharedView>, ordered: bool) -> Answer<Resource<RunReader>> {
        self.open_if(RunReader::new(self.view(&this)?, order(ordered)))
    }

    fn read_waits(&mut self, this: Resource<SharedView>) -> Answer<Resource<WaitReader>> {
        self.open_if(WaitReader::new(self.view(&this)?))
    }

    fn read_slices(&mut self, this: Resource<SharedView>, ordered: bool) -> Answer<Resource<SliceReader>> {
        self.open_if(SliceReader::new(self.view(&this)?, order(ordered)))
    }

    fn read_flows(&mut self, this: Resource<SharedView>) -> Answer<Resource<FlowReader>> {
        self.open_if(FlowReader::new(self.view(&this)?))
    }

    fn read_counters(&mut self, this: Resource<SharedView>, ordered: bool) -> Answer<Resource<CounterReader>> {
        self.open_if(CounterReader::new(self.view(&this)?, order(ordered)))
    }

    fn read_logs(&mut self, this: Resource<SharedView>) -> Answer<Resource<LogReader>> {
        self.open_if(LogReader::new(self.view(&this)?))
    }

    fn read_events(&mut self, this: Resource<SharedView>, unmodelled: bool) -> Result<Resource<EventReader>> {
        self.open_large(EventReader::new(self.view(&this)?, Traced::new(unmodelled)))
    }

    fn drop(&mut self, this: Resource<SharedView>) -> Result<()> {
        self.release_large(this)
    }
}

impl wit::HostCursor for State {
    fn next(&mut self, this: Resource<Cursor>) -> Answer<wit::Batch> {
        answer(self.table.get_mut(&this)?.next_batch().map(records::batch))
    }

    fn drop(&mut self, this: Resource<Cursor>) -> Result<()> {
        self.release_large(this)
    }
}

impl wit::HostFlowReader for State {
    fn next(&mut self, this: Resource<FlowReader>) -> Answer<Vec<wit::Flow>> {
        answer(self.table.get_mut(&this)?.next_batch().map(records::flows))
    }

    fn drop(&mut self, this: Resource<FlowReader>) -> Result<()> {
        self.release_large(this)
    }
}

impl wit::Host for State {}

//! `profile`.

use super::{Answer, State, answer, records, wit::profile as wit};
use tracehost_model::{SourceId, intake::described_image};
use tracehost_view::{Detail, Keys, OpenStacks, WholeCursor};
use wasmtime::{Result, component::Resource};

impl wit::HostCursor for State {
    fn next(&mut self, this: Resource<WholeCursor>) -> Answer<wit::Batch> {
        answer(self.table.get_mut(&this)?.next_batch().map(records::whole_batch))
    }

    fn states(&mut self, this: Resource<WholeCursor>) -> Result<Vec<u8>> {
        Ok(self.table.get(&this)?.states.clone())
    }

    fn drop(&mut self, this: Resource<WholeCursor>) -> Result<()> {
        self.release_large(this)
    }
}

impl wit::HostStacks for State {
    fn open(&mut self, detail: String, verbatim: bool) -> Answer<Resource<OpenStacks>> {
        let current = self.current()?;
        let detail = Detail::parse(&detail).map_err(std::io::Error::other);
        let stacks = detail.and_then(|detail| current.open_stacks(detail, verbatim));
        self.open_if(stacks)
    }

    fn strings(&mut self, this: Resource<OpenStacks>) -> Result<Vec<String>> {
        Ok(self.table.get(&this)?.strings())
    }

    fn frames(&mut self, this: Resource<OpenStacks>) -> Result<Vec<wit::Frame>> {
        Ok(records::frames(self.table.get(&this)?))
    }

    fn node_count(&mut self, this: Resource<OpenStacks>) -> Result<u32> {
        Ok(self.table.get(&this)?.stacks.tree.parents().len() as u32)
    }

    fn nodes(&mut self, this: Resource<OpenStacks>, first: u32) -> Result<wit::Nodes> {
        Ok(records::nodes(self.table.get(&this)?, first))
    }

    fn totals(&mut self, this: Resource<OpenStacks>, keys: Vec<String>) -> Answer<Resource<WholeCursor>> {
        let stacks = self.table.get(&this)?.clone();
        let current = self.current()?;
        let cursor = Keys::parse(&keys).and_then(|keys| current.totals(&stacks, &keys));
        self.open_if(cursor)
    }

    fn samples(&mut self, this: Resource<OpenStacks>) -> Answer<Resource<WholeCursor>> {
        let stacks = self.table.get(&this)?.clone();
        let cursor = self.current()?.samples(&stacks);
        self.open_if(cursor)
    }

    fn drop(&mut self, this: Resource<OpenStacks>) -> Result<()> {
        self.release_large(this)
    }
}

impl wit::Host for State {
    fn sources(&mut self) -> Result<Vec<wit::Source>> {
        Ok(records::sources(&*self.current_view()?))
    }

    fn events(&mut self) -> Result<Vec<wit::Event>> {
        Ok(self.current()?.events()?.into_iter().map(records::listed_event).collect())
    }

    fn threads(&mut self) -> Result<Vec<wit::Thread>> {
        Ok(records::listed_threads(&*self.current_view()?)?)
    }

    fn modules(&mut self) -> Result<Vec<wit::Module>> {
        Ok(records::modules(&*self.current_view()?))
    }

    fn time_range(&mut self) -> Result<Option<(u64, u64)>> {
        Ok(self.current_view()?.time_range())
    }

    fn symbolize(&mut self, path: String, addressing: String, addresses: Vec<u64>) -> Result<Vec<Option<String>>> {
        let module = described_image(SourceId(0), &path, &addressing)?;
        Ok(tracehost_symbols::name_addresses(&self.recording()?.binaries, &module, &addresses))
    }

    fn event_roles(&mut self) -> Result<Vec<String>> {
        Ok(self.current()?.events()?.iter().map(|listed| listed.event.role.name().into()).collect())
    }

    fn thread_identities(&mut self) -> Result<Vec<u32>> {
        Ok(self.current_view()?.threads()?.map(|shown| shown.thread.task.0).collect())
    }

    fn has_waits(&mut self) -> Result<bool> {
        Ok(self.current()?.has_waits()?)
    }

    fn choose_event(&mut self, name: String) -> Result<bool> {
        Ok(self.current()?.choose_event(&name)?)
    }

    fn set_idle_threads_aside(&mut self) -> Result<u32> {
        Ok(self.current()?.set_idle_threads_aside()? as u32)
    }

    fn leave_out(&mut self, artifact: u32) -> Result<()> {
        let part = self.rows_of_artifact(artifact)?;
        self.current()?.left_out().extend(part);
        Ok(())
    }

    fn lift_filters(&mut self) -> Result<()> {
        self.current()?.lift_filters();
        Ok(())
    }
}

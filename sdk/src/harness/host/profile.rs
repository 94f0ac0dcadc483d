//! `profile`.

use super::{Answer, allowed, answer, artifacts, records, view::current, wit::profile as wit, with_current};
use std::cell::RefCell;
use tracehost_model::{SourceId, intake::described_image};
use tracehost_view::{Current, Detail, Keys, OpenStacks, WholeCursor};

pub struct Stacks(pub(super) OpenStacks);

pub struct Cursor(RefCell<WholeCursor>);

impl Cursor {
    pub fn next(&self) -> Answer<wit::Batch> {
        answer(self.0.borrow_mut().next_batch().map(records::whole_batch))
    }

    pub fn states(&self) -> Vec<u8> {
        self.0.borrow().states.clone()
    }
}

impl Stacks {
    pub fn open(detail: &str, verbatim: bool) -> Answer<Self> {
        let detail = Detail::parse(detail).map_err(|refusal| refusal.to_string())?;
        answer(with_current(|current| current.open_stacks(detail, verbatim)).map(Self))
    }

    pub fn strings(&self) -> Vec<String> {
        self.0.strings()
    }

    pub fn frames(&self) -> Vec<wit::Frame> {
        records::frames(&self.0)
    }

    pub fn node_count(&self) -> u32 {
        self.0.stacks.tree.parents().len() as u32
    }

    pub fn nodes(&self, first: u32) -> wit::Nodes {
        records::nodes(&self.0, first)
    }

    pub fn totals(&self, keys: &[String]) -> Answer<Cursor> {
        let keys = answer(Keys::parse(keys))?;
        Ok(Cursor(answer(with_current(|current| current.totals(&self.0, &keys)))?.into()))
    }

    pub fn samples(&self) -> Answer<Cursor> {
        Ok(Cursor(answer(with_current(|current| current.samples(&self.0)))?.into()))
    }
}

pub fn sources() -> Vec<wit::Source> {
    current().sources()
}

pub fn events() -> Vec<wit::Event> {
    allowed(with_current(Current::events)).into_iter().map(records::listed_event).collect()
}

pub fn event_roles() -> Vec<String> {
    allowed(with_current(Current::events)).iter().map(|listed| listed.event.role.name().into()).collect()
}

pub fn threads() -> Vec<wit::Thread> {
    allowed(records::listed_threads(&current().0))
}

pub fn thread_identities() -> Vec<u32> {
    allowed(current().threads()).iter().map(|thread| thread.identity).collect()
}

pub fn modules() -> Vec<wit::Module> {
    current().modules()
}

pub fn time_range() -> Option<(u64, u64)> {
    current().time_range()
}

/// There are no binaries to name addresses by.
pub fn symbolize(path: &str, addressing: &str, addresses: &[u64]) -> Vec<Option<String>> {
    allowed(with_current(|_| described_image(SourceId(0), path, addressing)));
    vec![None; addresses.len()]
}

pub fn has_waits() -> bool {
    allowed(with_current(|current| current.has_waits()))
}

pub fn choose_event(name: &str) -> bool {
    allowed(with_current(|current| current.choose_event(name)))
}

pub fn set_idle_threads_aside() -> u32 {
    allowed(with_current(Current::set_idle_threads_aside)) as u32
}

/// The made-up rows came from no artifact, so there is only the index to check.
pub fn leave_out(artifact: u32) {
    artifacts::range(artifact, 0, 0);
}

pub fn lift_filters() {
    with_current(Current::lift_filters);
}

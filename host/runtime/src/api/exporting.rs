//! What the interfaces of an exporter share.

use super::{Answer, State, answer};
use crate::Recording;
use std::{io, sync::Arc};
use tracehost_model::Part;
use tracehost_view::{Current, View};
use wasmtime::{Result, bail, component::Resource};

/// How many views, stack trees and readers one plugin may have open. Each may be large.
const MAX_OPEN: usize = 16;

impl State {
    pub(super) fn recording(&mut self) -> Result<Arc<Recording>> {
        Ok(self.exporting("profile")?.recording.clone())
    }

    pub(super) fn current(&mut self) -> Result<&mut Current> {
        Ok(&mut self.exporting("profile")?.current)
    }

    pub(super) fn current_view(&mut self) -> Result<Arc<View>> {
        Ok(self.current()?.view()?)
    }

    /// The rows that an artifact gave, to be left out. Each time counts as a message, so that the list has an end.
    pub(super) fn rows_of_artifact(&mut self, index: u32) -> Result<Option<Part>> {
        self.limits.messages.spend(100)?;
        Ok(self.artifact(index)?.read_as.as_ref().map(|(_, part)| part.clone()))
    }

    pub(super) fn open_large<T: Send + 'static>(&mut self, value: T) -> Result<Resource<T>> {
        self.open_readers += 1;
        if self.open_readers > MAX_OPEN {
            bail!("it has more than {MAX_OPEN} views, stack trees and readers open");
        }
        Ok(self.table.push(value)?)
    }

    pub(super) fn open_if<T: Send + 'static>(&mut self, value: io::Result<T>) -> Answer<Resource<T>> {
        match value {
            Ok(value) => self.open_large(value).map(Ok),
            Err(error) => answer(Err(error)),
        }
    }

    pub(super) fn release_large<T: 'static>(&mut self, resource: Resource<T>) -> Result<()> {
        self.open_readers -= 1;
        self.release(resource)
    }
}

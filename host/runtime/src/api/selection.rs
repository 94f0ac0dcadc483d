//! The part of a recording that an exporter sees: the user's filters, and its own changes to them.

use super::{State, not_granted};
use crate::{Recording, Role};
use std::{ops::Range, sync::Arc};
use tracehost_model::{Filter, Part, Selection, matches_event};
use wasmtime::{Result, bail};

/// The positions in one table of the rows that the exporter has left out.
pub(super) fn left_out(selection: &Selection, table: fn(&Part) -> &Range<usize>) -> Vec<Range<usize>> {
    selection.left_out.iter().map(|part| table(part).clone()).collect()
}

impl State {
    /// What an exporter reads, and the part of it that passes the filters.
    pub(super) fn recording(&mut self) -> Result<(Arc<Recording>, Arc<Selection>)> {
        let Role::Exporting(exporting) = &self.role else { return Err(not_granted("profile")) };
        let selection = match &self.selection {
            Some(selection) => selection,
            None => self.selection.insert(exporting.select()?.into()),
        };
        Ok((exporting.recording.clone(), selection.clone()))
    }

    pub(super) fn change_selection<T>(&mut self, change: impl FnOnce(&Recording, &mut Selection) -> T) -> Result<T> {
        let (recording, selection) = self.recording()?;
        let mut selection = Selection::clone(&selection);
        let result = change(&recording, &mut selection);
        self.selection = Some(selection.into());
        Ok(result)
    }

    pub(super) fn select_event(&mut self, name: &str) -> Result<bool> {
        if !self.exporting("profile")?.filter.events.is_empty() {
            return Ok(false);
        }
        self.change_selection(|recording, selection| {
            let events = recording.profile.events.rows();
            let is_exact = events.iter().any(|event| event.name == name);
            let wanted = |other: &str| if is_exact { other == name } else { matches_event(name, other) };
            let exists = events.iter().any(|event| wanted(&event.name));
            if exists {
                selection.choose_events(&recording.profile, wanted);
            }
            exists
        })
    }

    pub(super) fn leave_artifact_out(&mut self, index: u32) -> Result<()> {
        let Some((_, part)) = self.artifact(index)?.read_as.clone() else { return Ok(()) };
        self.change_selection(|recording, selection| {
            if selection.left_out.len() >= recording.artifacts.len() {
                bail!("it left out more artifacts than there are");
            }
            selection.left_out.push(part);
            Ok(())
        })?
    }

    pub(super) fn clear_filters(&mut self) -> Result<()> {
        let exporting = self.exporting("profile")?;
        exporting.filter = Filter::default();
        exporting.narrowing.focus.clear();
        exporting.narrowing.ignore.clear();
        self.selection = None;
        Ok(())
    }
}

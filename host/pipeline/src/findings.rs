//! Telling the user what the inputs lacked.

use crate::{Host, Reported, jit};
use anyhow::Result;
use std::collections::BTreeSet;
use tracehost_model::{Addressing, Id, ModuleId, ModuleKind, Source, text};
use tracehost_runtime::Recording;

/// How many binaries or inputs a summary names.
const MAX_NAMES_SHOWN: usize = 4;

/// The first `shown` names, and how many more there are.
pub(crate) fn name_some(names: impl ExactSizeIterator<Item = String>, shown: usize) -> String {
    let hidden = names.len().saturating_sub(shown);
    let list = names.take(shown).collect::<Vec<_>>().join(", ");
    if hidden == 0 { list } else { format!("{list} and {hidden} more (-v names them)") }
}

impl Host {
    /// A message that quotes a recording, whose names may hold newlines.
    pub(crate) fn say_of_input(&self, level: &str, message: &str) {
        self.ui.message(level, &text::one_line(message));
    }

    pub(crate) fn warn_of_input(&self, message: &str) {
        self.say_of_input("warning", message);
    }

    /// Fails if the reading of any file stopped midway. Call it once the outputs are written.
    pub(crate) fn fail_if_unread(&self, recording: &Recording) -> Result<()> {
        let mut outcome = Ok(());
        for source in &recording.profile.sources {
            for failure in &source.failures {
                self.say_of_input("error", &format!("{} was read only in part: {failure}", source.name));
                outcome = Err(Reported.into());
            }
        }
        outcome
    }

    /// Says what the inputs lacked. Of a whole fleet, a few speak for the rest.
    pub(crate) fn tell_of_reading(&self, recording: &Recording) {
        let has_gaps = |source: &&Source| !source.warnings.is_empty() || source.lost > 0 || !source.dropped.is_empty();
        let mut sources: Vec<&Source> = recording.profile.sources.iter().filter(has_gaps).collect();
        let shown = if self.settings.verbose { sources.len() } else { sources.len().min(MAX_NAMES_SHOWN) };
        if shown < sources.len() {
            sources.sort_by_key(|source| source.warnings.is_empty() && source.lost == 0);
        }
        for source in &sources[..shown] {
            self.tell_of_source(source);
        }
        if shown < sources.len() {
            self.warn_of_input(&format!("{} more inputs are not whole; -v says how", sources.len() - shown));
        }
    }

    fn tell_of_source(&self, source: &Source) {
        let name = &source.name;
        for warning in &source.warnings {
            self.warn_of_input(&format!("{name}: {warning}"));
        }
        if source.lost > 0 {
            self.warn_of_input(&format!(
                "{name}: {} samples or events were lost while it was recorded; \
                 record with a larger buffer (--buffer-size), a lower frequency or fewer events",
                source.lost
            ));
        }
        let dropped: Vec<String> = source.dropped.iter().map(|(what, count)| format!("{count} {what}")).collect();
        if !dropped.is_empty() {
            let shown = if self.settings.verbose { dropped.len() } else { dropped.len().min(MAX_NAMES_SHOWN) };
            let more = if shown < dropped.len() { "; and more, which -v lists" } else { "" };
            self.say_of_input("note", &format!("{name}: left out: {}{more}", dropped[..shown].join("; ")));
        }
    }

    /// Says which binaries lacked symbols, if any were wanted.
    pub(crate) fn tell_of_symbols(&self, recording: &Recording, with_unverified: bool) {
        let Some(names) = recording.names_if_used() else { return };
        let module = |id: &ModuleId| &recording.profile.modules[id.index()];
        let shown = if self.settings.verbose { usize::MAX } else { MAX_NAMES_SHOWN };
        let list = |names: BTreeSet<String>| (!names.is_empty()).then(|| name_some(names.into_iter(), shown));
        let missing = |wanted: &dyn Fn(&tracehost_model::Module) -> bool| {
            let name = |(id, other): &(ModuleId, Option<_>)| {
                format!(
                    "{}{}",
                    module(id).name,
                    if other.is_some() { " (the file found has another build id)" } else { "" }
                )
            };
            list(names.missing.iter().filter(|entry| wanted(module(&entry.0))).map(name).collect())
        };
        let is_kernel =
            |module: &tracehost_model::Module| matches!(module.kind, ModuleKind::Kernel | ModuleKind::KernelModule);
        if let Some(list) =
            missing(&|module| !is_kernel(module) && !matches!(module.addressing, Addressing::Process(_)))
        {
            self.warn_of_input(&format!("there are no symbols for {list}; give a folder that holds them with --symfs DIR, or set DEBUGINFOD_URLS"));
        }
        if let Some(list) = missing(&is_kernel) {
            self.warn_of_input(&format!("there are no symbols for {list}; give the target's /proc/kallsyms with --kallsyms FILE, or its vmlinux with --symfs DIR"));
        }
        if let Some(list) = list(names.missing_split.iter().map(|id| module(id).name.clone()).collect()) {
            self.warn_of_input(&format!(
                "inlined functions are missing in {list}; give the folder of its .dwo or .dwp files with --symfs DIR"
            ));
        }
        for hint in
            jit::hints(&recording.profile, names.missing.iter().map(|(id, _)| module(id))).iter().take(MAX_NAMES_SHOWN)
        {
            self.say_of_input("note", hint);
        }
        if let Some(list) = list(names.unverified.iter().map(|id| module(id).name.clone()).collect()) {
            self.say_of_input(
                if with_unverified { "note" } else { "debug" },
                &format!("no build id was recorded for {list}, so the files used are unverified"),
            );
        }
    }
}

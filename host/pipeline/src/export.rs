//! Running exporters, and telling the user what the inputs lacked.

use crate::{Host, Segment, Usage, filters, jit, outputs::real_path};
use anyhow::{Result, anyhow, bail};
use std::{collections::BTreeSet, path::Path, sync::Arc};
use tracehost_manifest::{Content, Exporter};
use tracehost_model::{Addressing, Id, ModuleId, ModuleKind, Profile, Source};
use tracehost_runtime::{Destination, Exporting, Instance, Output, Progress, Recording, Role, Step};

/// How many binaries or inputs a summary names.
const NAMED: usize = 4;

fn has(profile: &Profile, content: Content) -> bool {
    let timeline = &profile.timeline;
    match content {
        Content::Samples => profile.sample_count > 0,
        Content::Timeline => timeline.runs.len() + timeline.slices.len() + timeline.counters.len() > 0,
        Content::Events => timeline.kind_counts.iter().any(|count| *count > 0),
        Content::ProcessorTrace => !profile.processor_traces.is_empty(),
    }
}

fn describe(content: &Content) -> &'static str {
    match content {
        Content::Samples => "samples",
        Content::Timeline => "scheduling, slices or counters",
        Content::Events => "trace events",
        Content::ProcessorTrace => "instruction trace",
    }
}

/// Where a segment's output goes. `suffix` tells one device's from another's.
pub(crate) fn destination(segment: &Segment, exporter: &Exporter, suffix: Option<&str>) -> Result<Destination> {
    let path =
        segment.output.as_deref().or(exporter.output.as_deref().map(Path::new)).filter(|path| *path != Path::new("-"));
    let Some(path) = path else {
        return if exporter.folder || segment.open {
            Err(Usage(format!("`{}` needs a path for its output here, not standard output", segment.name())).into())
        } else {
            Ok(Destination::Stdout)
        };
    };
    let path = match suffix.zip(path.file_name()).map(|(suffix, name)| (suffix, name.to_string_lossy())) {
        Some((suffix, name)) => path.with_file_name(
            name.split_once('.').map_or(format!("{name}-{suffix}"), |(stem, rest)| format!("{stem}-{suffix}.{rest}")),
        ),
        None => path.into(),
    };
    Ok(if exporter.folder { Destination::Folder(path) } else { Destination::File(path) })
}

impl Host {
    fn check_content(&self, segment: &Segment, exporter: &Exporter, profile: &Profile) -> Result<()> {
        let fits = |exporter: &Exporter| exporter.accepts.iter().any(|content| has(profile, *content));
        if exporter.accepts.is_empty() || fits(exporter) {
            return Ok(());
        }
        let builtin = self
            .catalog
            .list()?
            .into_iter()
            .filter(|row| row.scope == "built-in" && !row.shadowed)
            .filter_map(|row| self.catalog.find(&row.name).ok());
        let others: Vec<String> = builtin
            .filter(|other| other.manifest.exporter.as_ref().is_some_and(fits))
            .map(|other| format!("`{}`", other.manifest.name))
            .collect();
        let (inputs, wanted): (Vec<_>, Vec<_>) = (
            profile.sources.iter().map(|source| &*source.name).collect(),
            exporter.accepts.iter().map(describe).collect(),
        );
        let advice = if others.is_empty() {
            "`report` shows what there is".into()
        } else {
            format!("what it holds fits {}", others.join(", "))
        };
        bail!(
            "{} has no {}, so `{}` has nothing to write; {advice}",
            inputs.join(" + "),
            wanted.join(", and no "),
            segment.name()
        )
    }

    /// Sets an exporter up, and says what is amiss with its filters.
    fn exporter_instance(&self, segment: &Segment, recording: &Arc<Recording>, output: Output) -> Result<Instance> {
        let mut exporting = Exporting {
            recording: recording.clone(),
            filter: segment.filter.clone(),
            narrowing: segment.narrowing.clone(),
            source_folders: segment.source_folders.clone(),
            warnings: Vec::new(),
            verbatim: segment.verbatim,
            output,
        };
        let findings = filters::check(&exporting)?;
        for warning in &findings.warnings {
            self.warn(warning);
        }
        if let Some(note) = &findings.note {
            self.ui.message("note", note);
        }
        exporting.warnings = findings.warnings;
        let is_filtered = exporting.is_filtered();
        let mut instance = self.instance(segment, Role::Exporting(exporting.into()))?;
        if is_filtered {
            instance.set("filtered", "true".into());
        }
        Ok(instance)
    }

    pub(crate) fn export(&self, segment: &Segment, recording: &Arc<Recording>, suffix: Option<&str>) -> Result<()> {
        let exporter = segment
            .package
            .manifest
            .exporter
            .as_ref()
            .ok_or_else(|| anyhow!("`{}` has no [exporter] table", segment.name()))?;
        self.check_content(segment, exporter, &recording.profile)?;
        let destination = destination(segment, exporter, suffix)?;
        let real = match (&destination, destination.place().map(real_path)) {
            (Destination::File(_), Some(path)) => Destination::File(path),
            (Destination::Folder(_), Some(path)) => Destination::Folder(path),
            _ => destination.clone(),
        };
        let guard = self.guard(segment);
        let ledger = guard.ledger.clone();
        let output = Output::new(real.clone(), Box::new(move |path| guard.before_replacing(path)));
        let written = output.written.clone();
        let mut instance = self.exporter_instance(segment, recording, output)?;
        let progress = destination.place().map(|_| Progress::of(&self.ui, "Writing", written));
        // The first interrupt stops the plugin, so that its unfinished output is removed.
        self.interrupts.tolerate(1);
        let result = instance.call(Step::Export);
        let (Role::Exporting(exporting), hints) = instance.finish() else { return Ok(result?) };
        let mut output = exporting.output;
        let result = result
            .map_err(anyhow::Error::from)
            .and_then(|()| if output.committed { Ok(()) } else { output.commit().map_err(|problem| anyhow!(problem)) });
        let (is_written, pipe_closed) = (output.committed, output.pipe_closed);
        drop((output, progress));
        self.interrupts.tolerate(0);
        if is_written && let Some(path) = real.place() {
            ledger.record(path);
        }
        if is_written && let Some(path) = destination.path() {
            self.ui.wrote("output", path);
        }
        for hint in &hints {
            self.ui.message("note", hint);
        }
        if pipe_closed { Ok(()) } else { result }
    }

    /// Says what the inputs lacked. Of a whole fleet, a few speak for the rest.
    pub(crate) fn tell_of_reading(&self, recording: &Recording) {
        let has_gaps = |source: &&Source| !source.warnings.is_empty() || source.lost > 0 || !source.dropped.is_empty();
        let mut sources: Vec<&Source> = recording.profile.sources.iter().filter(has_gaps).collect();
        let shown = if self.settings.verbose { sources.len() } else { sources.len().min(NAMED) };
        if shown < sources.len() {
            sources.sort_by_key(|source| source.warnings.is_empty() && source.lost == 0);
        }
        for source in &sources[..shown] {
            self.tell_of_source(source);
        }
        if shown < sources.len() {
            self.warn(&format!("{} more inputs are not whole; -v says how", sources.len() - shown));
        }
    }

    fn tell_of_source(&self, source: &Source) {
        let name = &source.name;
        for warning in &source.warnings {
            self.warn(&format!("{name}: {warning}"));
        }
        if source.lost > 0 {
            self.warn(&format!(
                "{name}: {} samples or events were lost while it was recorded; \
                 record with a larger buffer (--buffer-size), a lower frequency or fewer events",
                source.lost
            ));
        }
        let dropped: Vec<String> = source.dropped.iter().map(|(what, count)| format!("{count} {what}")).collect();
        if !dropped.is_empty() {
            let shown = if self.settings.verbose { dropped.len() } else { dropped.len().min(NAMED) };
            let more = if shown < dropped.len() { "; and more, which -v lists" } else { "" };
            self.ui.message("note", &format!("{name}: left out: {}{more}", dropped[..shown].join("; ")));
        }
    }

    /// Says which binaries lacked symbols, if any were wanted.
    pub(crate) fn tell_of_symbols(&self, recording: &Recording, with_unverified: bool) {
        let Some(names) = recording.names_if_used() else { return };
        let module = |id: &ModuleId| &recording.profile.modules[id.index()];
        let list = |names: BTreeSet<String>| {
            let shown = if self.settings.verbose { names.len() } else { NAMED };
            let more = if names.len() > shown {
                format!(" and {} more (-v names them)", names.len() - shown)
            } else {
                String::new()
            };
            Some(names.into_iter().take(shown).collect::<Vec<_>>().join(", ") + &more).filter(|list| !list.is_empty())
        };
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
            self.warn(&format!("there are no symbols for {list}; give a folder that holds them with --symfs DIR, or set DEBUGINFOD_URLS"));
        }
        if let Some(list) = missing(&is_kernel) {
            self.warn(&format!("there are no symbols for {list}; give the target's /proc/kallsyms with --kallsyms FILE, or its vmlinux with --symfs DIR"));
        }
        if let Some(list) = list(names.missing_split.iter().map(|id| module(id).name.clone()).collect()) {
            self.warn(&format!(
                "inlined functions are missing in {list}; give the folder of its .dwo or .dwp files with --symfs DIR"
            ));
        }
        for hint in jit::hints(&recording.profile, names.missing.iter().map(|(id, _)| module(id))).iter().take(NAMED) {
            self.ui.message("note", hint);
        }
        if let Some(list) = list(names.unverified.iter().map(|id| module(id).name.clone()).collect()) {
            self.ui.message(
                if with_unverified { "note" } else { "debug" },
                &format!("no build id was recorded for {list}, so the files used are unverified"),
            );
        }
    }
}

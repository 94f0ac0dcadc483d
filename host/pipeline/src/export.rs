//! Running exporters.

use crate::{Host, Segment, Usage, outputs::real_path};
use anyhow::{Result, anyhow, bail};
use std::{
    path::Path,
    sync::{Arc, OnceLock},
};
use tracehost_base::Access;
use tracehost_manifest::{Content, Exporter};
use tracehost_model::{FindingKind, Profile};
use tracehost_runtime::{Destination, Exporting, Instance, Output, Progress, Recording, Role, Step};
use tracehost_view::{Current, Request, Subject, View};

fn has(profile: &Profile, content: Content) -> bool {
    let timeline = &profile.timeline;
    match content {
        // Where nothing was sampled, the derived event `slices` has the samples.
        Content::Samples => profile.sample_count > 0 || !timeline.slices.is_empty(),
        Content::Timeline => timeline.runs.len() + timeline.slices.len() + timeline.counters.len() > 0,
        Content::Events => timeline.kind_counts.iter().any(|count| *count > 0),
        Content::ProcessorTrace => !profile.processor_traces.is_empty(),
    }
}

fn describe(content: &Content) -> &'static str {
    match content {
        Content::Samples => "samples or slices",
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

/// What an exporter's views are of.
fn subject_of(segment: &Segment, exporter: &Exporter, recording: &Arc<Recording>) -> Arc<Subject> {
    let subject = Subject::new(recording.clone(), segment.view.clone(), segment.name());
    Arc::new(match &exporter.accepts[..] {
        [Content::Samples] => subject.needing_samples(),
        accepted if accepted.contains(&Content::Timeline) => subject.writing_timeline(),
        _ => subject,
    })
}

/// An exporter, and where it writes.
pub(crate) struct Place<'a> {
    pub segment: &'a Segment,
    exporter: &'a Exporter,
    /// As the user knows it.
    destination: Destination,
    /// With its links followed.
    real: Destination,
}

impl<'a> Place<'a> {
    pub fn new(segment: &'a Segment, suffix: Option<&str>) -> Result<Self> {
        let exporter = segment.exporter().ok_or_else(|| anyhow!("`{}` has no [exporter] table", segment.name()))?;
        let destination = destination(segment, exporter, suffix)?;
        let real = match (&destination, destination.place().map(real_path)) {
            (Destination::File(_), Some(path)) => Destination::File(path),
            (Destination::Folder(_), Some(path)) => Destination::Folder(path),
            _ => destination.clone(),
        };
        Ok(Self { segment, exporter, destination, real })
    }

    /// What the exporter is given. Its output becomes as private as the recording is.
    pub fn role(&self, recording: &Arc<Recording>, mut output: Output) -> Role {
        output.access =
            output.access.and(self.real.place().map_or(Access::Private, |place| recording.access_at(place)));
        let exporting = Exporting {
            recording: recording.clone(),
            current: Current::new(subject_of(self.segment, self.exporter, recording)),
            source_folders: self.segment.source_folders.clone(),
            cleaned_artifacts: OnceLock::new(),
            output,
        };
        Role::Exporting(exporting.into())
    }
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
        let inputs: Vec<&str> = profile.sources.iter().map(|source| &*source.name).collect();
        let wanted: Vec<&str> = exporter.accepts.iter().map(describe).collect();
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

    /// A hardware trace is not left out of a run that has an exporter for it.
    pub(crate) fn skip_findings_of_wanted_traces(&self, exporters: &[&Segment], profile: &Profile) {
        let mut tables = exporters.iter().filter_map(|segment| segment.exporter());
        if tables.any(|exporter| exporter.accepts.contains(&Content::ProcessorTrace)) {
            let findings = profile.sources.iter().flat_map(|source| &source.findings);
            self.skip_findings(profile, findings.filter(|finding| finding.kind == FindingKind::UndecodedTrace));
        }
    }

    /// An instance that knows which of the host's options the user gave it.
    pub(crate) fn exporter_instance(&self, segment: &Segment, role: Role) -> Result<Instance> {
        let settings = [
            ("filtered", segment.view.is_filtered()),
            ("narrowed", segment.view.narrowing.is_active()),
            ("has-source", !segment.source_folders.is_empty()),
            ("with-arguments", segment.view.with_arguments),
        ];
        let mut instance = self.instance(segment, role)?;
        for (name, is_set) in settings {
            if is_set {
                instance.set(name, "true".into());
            }
        }
        if !segment.filters.is_empty() {
            instance.set("filters", segment.filters.clone());
        }
        Ok(instance)
    }

    /// Prints what could not be named. Its share is the largest among the samples that any one exporter was shown.
    pub(crate) fn report_findings_of_names(&self, exporters: &[&Segment], recording: &Arc<Recording>) -> Result<()> {
        let mut findings = Vec::new();
        let mut has_unfiltered = false;
        for segment in exporters {
            let Some(exporter) = &segment.package.manifest.exporter else { continue };
            if segment.view.is_filtered() || !std::mem::replace(&mut has_unfiltered, true) {
                let view = View::open(&subject_of(segment, exporter, recording), Request::default())?;
                findings.extend(view.findings_of_names()?);
            }
        }
        findings.sort_by(|one, other| other.share.unwrap_or(1.0).total_cmp(&one.share.unwrap_or(1.0)));
        self.report_findings(&recording.profile, &findings);
        Ok(())
    }

    pub(crate) fn report_view_findings(&self, exporting: &Exporting) {
        self.report_findings(&exporting.recording.profile, &exporting.current.subject().findings());
    }

    pub(crate) fn new_output(&self, place: &Place) -> Output {
        let guard = self.guard(place.segment);
        Output::new(place.real.clone(), Access::Usual, Box::new(move |path| guard.before_replacing(path)))
    }

    pub(crate) fn export(&self, place: &Place, recording: &Arc<Recording>) -> Result<()> {
        self.check_content(place.segment, place.exporter, &recording.profile)?;
        let output = self.new_output(place);
        let written = output.written.clone();
        let mut instance = self.exporter_instance(place.segment, place.role(recording, output))?;
        let progress = place.destination.place().map(|_| Progress::of(&self.ui, "Writing", written));
        let result = instance.call(Step::Export);
        drop(progress);
        self.finish_export(place, instance, result.map_err(Into::into))
    }

    /// Makes the output of an exporter that ended with `result` appear, and passes on what it found.
    pub(crate) fn finish_export(&self, place: &Place, instance: Instance, result: Result<()>) -> Result<()> {
        let (Role::Exporting(mut exporting), hints) = instance.finish() else { return result };
        let output = &mut exporting.output;
        let result = result
            .and_then(|()| if output.committed { Ok(()) } else { output.commit().map_err(|problem| anyhow!(problem)) });
        let is_written = output.committed;
        let is_closed_pipe = result.as_ref().is_err_and(|error| output.is_closed_pipe(&format!("{error:#}")));
        self.report_view_findings(&exporting);
        drop(exporting);
        if is_written && let Some(path) = place.real.place() {
            self.guard(place.segment).ledger.record(path);
        }
        if is_written && let Some(path) = place.destination.path() {
            self.ui.wrote("output", path);
        }
        for hint in &hints {
            self.ui.message("note", hint);
        }
        if is_closed_pipe { Ok(()) } else { result }
    }
}

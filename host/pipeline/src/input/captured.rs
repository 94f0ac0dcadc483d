//! Reading a capture: each artifact by its declared format, on one clock.

use super::{Loader, Plain};
use crate::{
    capture::{self, BINARIES, Description, Listed},
    clocks::BOOT,
    stored_runs::{StoredMeasure, StoredRun},
};
use anyhow::{Context, Result};
use std::{collections::BTreeMap, path::Path};
use tracehost_base::Access;
use tracehost_formats::{READERS, Reader, looks_like};
use tracehost_manifest::Manifest;
use tracehost_model::{Builder, CommandRun, FileRange, Finding, FindingKind, Source, Time};
use tracehost_runtime::Artifact;
use tracehost_symbols::Origin;

/// How much is read of an artifact that describes the target.
const MAX_DESCRIPTION: u64 = 256 << 20;

/// A capture has a format that nothing here reads. That is no failure while the rest of it can be read.
#[derive(Debug)]
struct NoDecoder {
    format: String,
    plugin: String,
}

impl std::fmt::Display for NoDecoder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { format, plugin } = self;
        write!(f, "no plugin here decodes `{format}`: add the plugin `{plugin}`, or name its .wasm in the run")
    }
}

impl std::error::Error for NoDecoder {}

/// An artifact, and where its files are among the loader's.
struct Entry<'a> {
    listed: &'a Listed,
    format: &'a str,
    files: Vec<usize>,
}

impl Entry<'_> {
    fn reader(&self) -> Option<&'static Reader> {
        READERS.iter().find(|reader| reader.format == self.format)
    }

    fn is_of_same_collector(&self, other: &Self) -> bool {
        self.listed.plugin == other.listed.plugin
    }

    /// Whether `other` is there to be read in its place.
    fn is_superseded_by(&self, other: &Self) -> bool {
        self.is_of_same_collector(other) && other.reader().is_some_and(|reader| reader.supersedes == Some(self.format))
    }

    fn needs_decoder(&self) -> bool {
        let is_known = |reader: &Reader| reader.format == self.format || reader.companion_format == Some(self.format);
        !READERS.iter().any(is_known) && tracehost_formats::Description::find(self.format).is_none()
    }
}

/// The entries that each need one run of a decoder: all of one collector's files of one format together.
fn for_decoders<'a>(entries: &[Entry<'a>]) -> Vec<Entry<'a>> {
    let mut joined = BTreeMap::<(&str, &str), Entry>::new();
    for entry in entries.iter().filter(|entry| entry.needs_decoder()) {
        let first = joined.entry((&entry.listed.plugin, entry.format)).or_insert(Entry { files: Vec::new(), ..*entry });
        first.files.extend(&entry.files);
    }
    joined.into_values().collect()
}

fn describe(capture: &Description, facts: &mut Source) {
    let target = &capture.target;
    facts.set("id", &capture.id);
    facts.set("device", target.name.split_once(':').map_or(&*target.hostname, |(_, name)| name));
    facts.set("kernel", &target.kernel);
    facts.set("arch", &target.arch);
    facts.set("started", &capture.started);
    // Lost samples are found again in their file, with their share.
    let problems: Vec<&str> = capture
        .problems
        .iter()
        .map(String::as_str)
        .filter(|problem| !problem.ends_with(capture::LOST_SAMPLES_PROBLEM))
        .collect();
    if !capture.complete && capture.problems.is_empty() {
        facts.add(Finding::new(FindingKind::IncompleteCapture, "no reason is given"));
    } else if !capture.complete && !problems.is_empty() {
        facts.add(Finding::new(FindingKind::IncompleteCapture, problems.join("; ")));
    }
    for (key, value) in &capture.notes {
        facts.set(key, value);
    }
    facts.set("android", target.android.clone().unwrap_or_default());
    facts.set("command", tracehost_target::join(&capture.command_line));
    let mut recorded = capture.command_line.iter().skip_while(|word| *word != "--");
    facts.set("program", recorded.nth(1).cloned().unwrap_or_default());
}

/// The capture's own clock is the boot clock if any artifact is on it.
fn set_clocks(capture: &Description, builder: &mut Builder) {
    let used: Vec<&str> = capture.artifacts.iter().filter_map(|artifact| artifact.clock.as_deref()).collect();
    if let Some(main) = used.iter().find(|clock| **clock == BOOT).or(used.first()) {
        builder.set_main_clock(main);
    }
    for readings in &capture.clocks {
        builder.add_clock_snapshot(readings.iter().map(|(name, time)| (name.as_str(), Time::from_unsigned(*time))));
    }
}

/// Called before the artifacts are read, for their readers, and again afterwards, since one of them may be the first to
/// name a clock.
fn add_runs(capture: &Description, builder: &mut Builder) {
    let only_pids = StoredRun::from_notes(&capture.notes);
    let stored = if capture.runs.is_empty() { &only_pids } else { &capture.runs };
    let clocks = ["monotonic", BOOT].map(|name| (name, builder.conversion_from(name)));
    let start = |run: &StoredRun| {
        clocks
            .iter()
            .find_map(|(name, clock)| Some(clock.as_ref()?.convert(Time::from_unsigned(*run.started.get(*name)?))))
    };
    let source = builder.source();
    source.runs = stored.iter().map(|run| CommandRun { start: start(run), ..run.load() }).collect();
    source.measures = StoredMeasure::load_all(&capture.measures);
}

impl Loader<'_> {
    /// Adds a capture that has just been recorded.
    pub fn add_capture(&mut self, path: &Path, capture: &Description) -> Result<()> {
        self.builder().begin_source(&path.display().to_string());
        self.access = Access::Private;
        self.add_captured(path, capture)
    }

    pub(super) fn add_captured(&mut self, path: &Path, capture: &Description) -> Result<()> {
        let cache = self.cache.clone().unwrap_or(path.join(BINARIES));
        self.binaries.set_origin(
            self.builder().source_id(),
            Origin { cache: Some(cache.clone()), is_this_machine: self.is_this_machine },
        );
        describe(capture, self.builder().source());
        set_clocks(capture, &mut self.builder());
        add_runs(capture, &mut self.builder());
        let (result, damage) = std::thread::scope(|scope| {
            let check = || capture.artifacts.iter().filter_map(|artifact| capture::damage(path, artifact)).collect();
            let checking = scope.spawn(check);
            let result = self.read_artifacts(path, capture, &cache);
            let damage: Vec<String> = checking.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            (result, damage)
        });
        let mut builder = self.builder();
        add_runs(capture, &mut builder);
        for message in &damage {
            builder.source().report_damage(message);
        }
        match damage.first() {
            Some(damage) => result.context(damage.clone()),
            None => result,
        }
    }

    /// Reads what can be read, and fails only if that is nothing.
    fn read_artifacts(&mut self, path: &Path, capture: &Description, cache: &Path) -> Result<()> {
        let mut entries = Vec::new();
        for listed in &capture.artifacts {
            let files = self.list(capture::files(path, &listed.name));
            if let Some(format) = listed.format.as_deref()
                && !files.is_empty()
            {
                entries.push(Entry { listed, format, files });
            }
        }
        entries.sort_by_key(|entry| entry.reader().map(|reader| reader.order));
        for entry in &entries {
            self.read_description(entry)?;
        }
        let mut results = Vec::new();
        let mut parts_by_plugin = BTreeMap::<&str, Vec<usize>>::new();
        for entry in entries.iter().filter(|entry| entry.reader().is_some()).chain(&for_decoders(&entries)) {
            let first_part = self.next_part();
            match entry.reader() {
                Some(_) if entries.iter().any(|other| entry.is_superseded_by(other)) => {}
                Some(reader) => results.extend(self.read_entry(reader, entry, &entries, cache)),
                None => results.push(self.decode_entry(entry, capture)),
            }
            parts_by_plugin.entry(&entry.listed.plugin).or_default().extend(first_part..self.next_part());
        }
        self.add_collectors_losses(capture, parts_by_plugin);
        // A capture that has just been recorded is kept and gathered for, whatever reads it.
        if results.iter().all(Result::is_err) && self.cache.is_none() {
            return results.pop().unwrap_or(Ok(()));
        }
        for error in results.into_iter().filter_map(Result::err) {
            if error.is::<NoDecoder>() {
                self.builder().source().report_damage(error.to_string());
            } else {
                self.builder().source().add(Finding::new(FindingKind::ReadFailure, format!("{error:#}")));
            }
        }
        Ok(())
    }

    fn next_part(&self) -> usize {
        self.builder().source().current_part()
    }

    /// Takes in what each collector says that it lost, and names the option of that collector which would help.
    fn add_collectors_losses<'c>(&self, capture: &'c Description, mut parts_by_plugin: BTreeMap<&'c str, Vec<usize>>) {
        let mut reported = BTreeMap::<&str, u64>::new();
        for (key, count) in capture.lost.iter().filter(|(key, _)| *key != capture::LOST_IN_ARTIFACTS) {
            let plugin = key.split('.').next().unwrap_or_default();
            let total = reported.entry(plugin).or_default();
            *total = total.saturating_add(*count);
            parts_by_plugin.entry(plugin).or_default();
        }
        let mut builder = self.builder();
        let source = builder.source();
        for (plugin, parts) in parts_by_plugin {
            source.confirm_lost(&parts, reported.get(plugin).copied().unwrap_or(0));
            for finding in source.findings.iter_mut().filter(|finding| parts.contains(&finding.part)) {
                let is_overflow =
                    matches!(finding.kind, FindingKind::LostSamples | FindingKind::LostEvents | FindingKind::LostData);
                if is_overflow && self.decoders.has_option(plugin, "buffer-size") {
                    finding.remedy = Some(format!("give `{plugin}` a larger --buffer-size, or have it record less"));
                }
            }
        }
    }

    /// Takes in an artifact that describes the target.
    fn read_description(&self, entry: &Entry) -> Result<()> {
        if let Some(read) = tracehost_formats::Description::find(entry.format).and_then(|description| description.read)
        {
            let file = FileRange::open(&self.artifacts[entry.files[0]].path)?;
            read(&file.slice(0, MAX_DESCRIPTION).to_vec()?, &mut self.builder());
        }
        Ok(())
    }

    fn use_clock_of(&self, listed: &Listed) {
        if let Some(clock) = &listed.clock {
            self.builder().use_clock(clock);
        }
    }

    /// Gives a result for each file that was read.
    fn read_entry(&mut self, declared: &Reader, entry: &Entry, all: &[Entry], cache: &Path) -> Vec<Result<()>> {
        let is_companion =
            |other: &&Entry| entry.is_of_same_collector(other) && declared.companion_format == Some(other.format);
        let companions = all.iter().filter(is_companion).flat_map(|other| &other.files);
        let companions: Vec<Artifact> = companions.map(|index| self.artifacts[*index].clone()).collect();
        let mut results = Vec::new();
        for &index in &entry.files {
            let result = self.read_file(declared, entry.listed, index, &companions, cache);
            results.push(result.context(self.artifacts[index].name.clone()));
        }
        results
    }

    fn read_file(
        &mut self,
        declared: &Reader,
        listed: &Listed,
        index: usize,
        companions: &[Artifact],
        cache: &Path,
    ) -> Result<()> {
        let plain = Plain::open(&self.artifacts[index].path)?;
        // One format may have several readers, as for binary and text, and then the file's start chooses.
        let reader = if declared.companion_format.is_some() { Some(declared) } else { plain.reader() };
        let reader = reader.with_context(|| format!("it looks like {}", looks_like(&plain.head)))?;
        self.use_clock_of(listed);
        self.read(reader, index, plain, companions, Some(cache.into()))
    }

    fn decode_entry(&mut self, entry: &Entry, capture: &Description) -> Result<()> {
        let plugin = &entry.listed.plugin;
        let missing = || NoDecoder { format: entry.format.into(), plugin: plugin.clone() };
        let decoder = self.decoders.for_format(entry.format, plugin)?.ok_or_else(missing)?;
        self.note_other_version(&decoder.segment().package.manifest, capture);
        self.use_clock_of(entry.listed);
        self.decode(&decoder, &entry.files)
    }

    /// A private format may have changed between the two.
    fn note_other_version(&self, decoder: &Manifest, capture: &Description) {
        let Manifest { name, version, .. } = decoder;
        let Some(recorder) = capture.plugins.iter().find(|used| used.name == *name) else { return };
        let recorded = &recorder.version;
        if *recorded != version.to_string() {
            let subject = format!("it was recorded by {name} {recorded}, and is read by {name} {version}");
            self.builder().source().add(Finding::new(FindingKind::OtherDecoderVersion, subject));
        }
    }
}

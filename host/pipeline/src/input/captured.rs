//! Reading a capture: each artifact by its declared format, on one clock.

use super::{Loader, Plain};
use crate::{
    capture::{self, BINARIES, Description, Listed},
    clocks::BOOT,
};
use anyhow::{Context, Result};
use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};
use tracehost_base::Access;
use tracehost_formats::{READERS, ftrace, thread_table};
use tracehost_model::{Builder, FileRange, Finding, FindingKind, Source, Time, parse_kallsyms};

/// How much is read of an artifact that describes the target.
const MAX_DESCRIPTION: u64 = 256 << 20;

/// Formats of artifacts that hold no rows of their own, and so need no decoder.
const PLAIN: [&str; 6] = ["threads", "cpuinfo", "kallsyms", "vdso", "text", "ftrace-pages"];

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
    fn has_reader(&self) -> bool {
        self.format == "ftrace-header" || READERS.iter().any(|reader| reader.format == self.format)
    }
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

impl Loader<'_> {
    /// Adds a capture that has just been recorded.
    pub fn add_capture(&mut self, path: &Path, capture: &Description) -> Result<()> {
        self.builder().begin_source(&path.display().to_string());
        self.access = Access::Private;
        self.add_captured(path, capture)
    }

    pub(super) fn add_captured(&mut self, path: &Path, capture: &Description) -> Result<()> {
        let cache = self.cache.clone().unwrap_or(path.join(BINARIES));
        self.binaries.set_origin(self.builder().source_id(), Some(cache.clone()), self.is_this_machine);
        describe(capture, self.builder().source());
        set_clocks(capture, &mut self.builder());
        let (result, damage) = std::thread::scope(|scope| {
            let check = || capture.artifacts.iter().filter_map(|artifact| capture::damage(path, artifact)).collect();
            let checking = scope.spawn(check);
            let result = self.read_artifacts(path, capture, &cache);
            let damage: Vec<String> = checking.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            (result, damage)
        });
        let mut builder = self.builder();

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
        // A trace of whole CPUs has more of the scheduling, the threads and the clocks than samples have.
        entries.sort_by_key(|entry| entry.format == "perf");
        for entry in &entries {
            self.read_description(entry)?;
        }
        let mut results = Vec::new();
        let mut parts_by_plugin = BTreeMap::<&str, Vec<usize>>::new();
        let mut for_decoders = BTreeMap::<(&str, &str), (&Listed, Vec<usize>)>::new();
        for entry in &entries {
            if entry.has_reader() {
                let first = self.next_part();
                results.extend(self.read_entry(entry, &entries, cache));
                parts_by_plugin.entry(&entry.listed.plugin).or_default().extend(first..self.next_part());
            } else if !PLAIN.contains(&entry.format) {
                let key = (entry.listed.plugin.as_str(), entry.format);
                for_decoders.entry(key).or_insert((entry.listed, Vec::new())).1.extend(&entry.files);
            }
        }
        for ((_, format), (listed, files)) in for_decoders {
            let first = self.next_part();
            results.push(self.decode_entry(listed, format, &files));
            parts_by_plugin.entry(&listed.plugin).or_default().extend(first..self.next_part());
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
        let bytes = || FileRange::open(&self.artifacts[entry.files[0]].path)?.slice(0, MAX_DESCRIPTION).to_vec();
        let mut builder = self.builder();
        match entry.format {
            "threads" => thread_table::read(&String::from_utf8_lossy(&bytes()?), &mut builder),
            "cpuinfo" => builder.source().set("cpuinfo", String::from_utf8_lossy(&bytes()?)),
            "kallsyms" => builder.source().kernel_symbols = parse_kallsyms(&bytes()?),
            _ => {}
        }
        Ok(())
    }

    fn use_clock_of(&self, listed: &Listed) {
        let mut builder = self.builder();
        if listed.clock.as_ref().is_some_and(|clock| !builder.use_clock(clock)) {
            builder.source().add(Finding::new(
                FindingKind::UnconnectedClock,
                format!("the clock of {} with that of the rest", listed.name),
            ));
        }
    }

    /// Gives a result for each file that was read.
    fn read_entry(&mut self, entry: &Entry, all: &[Entry], cache: &Path) -> Vec<Result<()>> {
        let beside = |format: &str| -> Vec<usize> {
            let others =
                all.iter().filter(|other| other.listed.plugin == entry.listed.plugin && other.format == format);
            others.flat_map(|other| other.files.clone()).collect()
        };
        // While its header is still there, the trace.dat that was being made of the pages is not whole.
        if entry.format == "ftrace" && !beside("ftrace-header").is_empty() {
            return Vec::new();
        }
        let mut results = Vec::new();
        for index in entry.files.iter().copied() {
            self.use_clock_of(entry.listed);
            let (name, path) = (self.artifacts[index].name.clone(), self.artifacts[index].path.clone());
            let result = if entry.format == "ftrace-header" {
                self.read_loose_pages(&path, &beside("ftrace-pages"))
            } else {
                Plain::open(&path).and_then(|plain| self.read(index, plain, Some(PathBuf::from(cache))))
            };
            results.push(result.context(name));
        }
        results
    }

    /// Reads a trace that was still being streamed. The last number in the name of a file of pages is its CPU.
    fn read_loose_pages(&self, header: &Path, pages: &[usize]) -> Result<()> {
        let mut loose = Vec::new();
        for file in pages.iter().map(|index| &self.artifacts[*index]) {
            let cpu = file.name.rsplit(|c: char| !c.is_ascii_digit()).find_map(|digits| digits.parse().ok());
            loose.push((cpu.with_context(|| format!("{} names no CPU", file.name))?, FileRange::open(&file.path)?));
        }
        let mut builder = self.builder();
        let result = ftrace::read_pages(FileRange::open(header)?, loose, &mut builder);
        builder.end_part();
        Ok(result?)
    }

    fn decode_entry(&mut self, listed: &Listed, format: &str, files: &[usize]) -> Result<()> {
        let plugin = &listed.plugin;
        let missing = || NoDecoder { format: format.into(), plugin: plugin.clone() };
        let decoder = self.decoders.for_format(format, plugin)?.ok_or_else(missing)?;
        self.use_clock_of(listed);
        self.decode(&decoder, files)
    }
}

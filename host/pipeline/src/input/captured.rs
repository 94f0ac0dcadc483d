//! Reading a capture: each artifact by its declared format, on one clock.

use super::{Loader, MAX_DESCRIPTION, read};
use crate::{
    capture::{self, BINARIES, Description},
    clocks,
};
use anyhow::{Context, Result, anyhow, bail};
use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};
use tracehost_formats::{
    ftrace::{self, Container},
    perf,
};
use tracehost_model::{ClockMap, FileRange};
use tracehost_runtime::Artifact;

/// Formats of artifacts that hold no rows, and so need no decoder.
const PLAIN: [&str; 6] = ["threads", "cpuinfo", "kallsyms", "vdso", "text", "ftrace-pages"];

impl Loader<'_> {
    pub fn add_capture(&mut self, path: &Path, capture: &Description) -> Result<()> {
        let source = self.profile.add_source(&path.display().to_string());
        self.binaries.set_origin(source, self.cache.clone().or(Some(path.join(BINARIES))), self.is_this_machine);
        let (facts, target) = (self.profile.source(source), &capture.target);
        let device = target.name.split_once(':').map_or(&*target.hostname, |(_, name)| name);
        let incomplete = if capture.complete {
            String::new()
        } else {
            Some(capture.problems.join("; ")).filter(|text| !text.is_empty()).unwrap_or("no reason is given".into())
        };
        let known = [
            ("id", &*capture.id),
            ("device", device),
            ("kernel", &target.kernel),
            ("arch", &target.arch),
            ("started", &capture.started),
            ("incomplete", &incomplete),
        ];
        known
            .into_iter()
            .chain(capture.notes.iter().map(|(key, value)| (&**key, &**value)))
            .for_each(|(key, value)| facts.set(key, value));
        facts.set("android", target.android.clone().unwrap_or_default());
        facts.set("command", tracehost_target::join(&capture.command_line));

        let (mut native, mut private, mut warnings) =
            (Vec::new(), BTreeMap::<(&str, &str), Vec<Artifact>>::new(), Vec::new());
        for artifact in &capture.artifacts {
            let files = self.list(source, capture::files(path, &artifact.name));
            let size: u64 = files.iter().map(|file| file.size).sum();
            if let Some(recorded) = artifact.size.filter(|recorded| *recorded != size) {
                warnings.push(format!("{} had {recorded} bytes when it was recorded, and has {size}", artifact.name));
            }
            match artifact.format.as_deref().filter(|_| !files.is_empty()) {
                // While its header is still there, the trace.dat that was being made of the pages is not whole.
                Some("ftrace") if of_format(path, capture, &artifact.plugin, "ftrace-header").next().is_some() => {}
                Some("perf" | "ftrace" | "ftrace-header") => {
                    native.extend(files.into_iter().map(|file| (file, artifact)))
                }
                Some(key @ ("threads" | "cpuinfo")) => {
                    let text = FileRange::open(&files[0].path)?.slice(0, MAX_DESCRIPTION).to_vec()?;
                    self.profile.source(source).properties.push((key.into(), String::from_utf8_lossy(&text).into()));
                }
                Some("kallsyms") => {
                    self.profile.source(source).kernel_symbols =
                        perf::parse_kallsyms(&FileRange::open(&files[0].path)?.to_vec()?)
                }
                Some(format) if !PLAIN.contains(&format) => {
                    private.entry((&artifact.plugin, format)).or_default().extend(files)
                }
                _ => {}
            }
        }
        let (parts, mut failures) = (native.len() + private.len(), Vec::new());
        for (file, artifact) in native {
            let conversion = clocks::conversion(capture, artifact.clock.as_deref()).unwrap_or_else(|| {
                warnings
                    .push(format!("{} is on a clock of its own, so its times may be offset from the rest", file.name));
                ClockMap::default()
            });
            let symbols = std::mem::take(&mut self.profile.source(source).kernel_symbols);
            let result = if artifact.format.as_deref() == Some("ftrace-header") {
                loose_pages(&file.path, of_format(path, capture, &artifact.plugin, "ftrace-pages"))
                    .and_then(|container| Ok(ftrace::read(container, source, &conversion, &mut self.profile)?))
                    .map(|()| None)
            } else {
                read(&file.path, source, &conversion, &self.binaries, &mut self.profile, |_| {})
            };
            if !symbols.is_empty() {
                self.profile.source(source).kernel_symbols = symbols;
            }
            failures.extend(
                result
                    .and_then(|other| other.map_or(Ok(()), |other| bail!("it looks like {other}")))
                    .context(file.name)
                    .err(),
            );
        }
        for ((plugin, format), files) in private {
            let clock = capture
                .artifacts
                .iter()
                .find(|artifact| artifact.format.as_deref() == Some(format))
                .and_then(|artifact| artifact.clock.as_deref());
            self.clock = clocks::conversion(capture, clock).unwrap_or_default();
            let missing = || {
                anyhow!("no plugin here decodes `{format}`: add the plugin `{plugin}`, or name its .wasm in the run")
            };
            failures.extend(
                self.decode(Some(plugin), |decoder| decoder.format == format, source, |_, _| files)
                    .and_then(|found| found.then_some(()).ok_or_else(missing))
                    .err(),
            );
        }
        // What can be read is, unless that is nothing.
        if failures.len() == parts && self.cache.is_none() {
            failures.pop().map_or(Ok(()), Err)?;
        }
        let facts = self.profile.source(source);
        facts.warnings.extend(warnings.into_iter().chain(failures.iter().map(|failure| format!("{failure:#}"))));
        facts.lost = facts.lost.max(capture.lost.values().fold(0, |sum, count| sum.saturating_add(*count)));
        Ok(())
    }
}

/// The files of a plugin's artifacts of one format, with their names.
fn of_format(
    folder: &Path,
    capture: &Description,
    plugin: &str,
    format: &str,
) -> impl Iterator<Item = (String, PathBuf)> {
    let is_wanted =
        move |artifact: &&capture::Listed| artifact.plugin == plugin && artifact.format.as_deref() == Some(format);
    capture.artifacts.iter().filter(is_wanted).flat_map(|artifact| capture::files(folder, &artifact.name))
}

/// A trace that was still being streamed. The last number in a file's name is its CPU.
fn loose_pages(header: &Path, files: impl Iterator<Item = (String, PathBuf)>) -> Result<Container> {
    let open = |(name, path): (String, PathBuf)| {
        let cpu = name.rsplit(|c: char| !c.is_ascii_digit()).find_map(|digits| digits.parse().ok());
        Ok((cpu.with_context(|| format!("{name} names no CPU"))?, FileRange::open(&path)?))
    };
    Ok(Container::Dat(FileRange::open(header)?, files.map(open).collect::<Result<_>>()?))
}

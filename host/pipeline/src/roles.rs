//! Sorting the segments of a run by what they do in it.

use crate::{Run, Segment, Usage};
use anyhow::Result;
use std::path::{Path, PathBuf};

/// The segments by what they do in this run.
#[derive(Default)]
pub(crate) struct Roles<'a> {
    /// Collectors, or one subcommand.
    pub acting: Vec<&'a Segment>,
    pub transforms: Vec<&'a Segment>,
    pub exporters: Vec<&'a Segment>,
    pub inputs: Vec<PathBuf>,
    /// Where the user wants the capture.
    pub capture: Option<PathBuf>,
    pub makes_capture: bool,
    pub replace: bool,
}

fn usage<T>(message: String) -> Result<T> {
    Err(Usage(message).into())
}

impl Run {
    fn asks_to_record(&self) -> bool {
        !self.command.argv.is_empty() || self.duration.is_some()
    }
}

impl<'a> Roles<'a> {
    /// Fails if the segments make no run together. `force` is the option of that name.
    pub fn of(run: &'a Run, force: bool) -> Result<Self> {
        let mut roles = Self { inputs: run.inputs.clone(), replace: force, ..Self::default() };
        for (index, segment) in run.segments.iter().enumerate() {
            let manifest = &segment.package.manifest;
            if let Some(word) = &segment.subcommand {
                roles.add_subcommand(run, index, word)?;
            } else if manifest.collector.is_some() && (run.inputs.is_empty() || run.asks_to_record()) {
                roles.add_collector(segment)?;
            } else if manifest.exporter.is_some() && manifest.collector.is_none() {
                roles.exporters.push(segment);
            } else if manifest.transform.is_some() {
                roles.transforms.push(segment);
            } else if manifest.decoder.is_none() {
                let problem = if manifest.collector.is_some() {
                    "records, so with -i it needs a command or --duration"
                } else {
                    "needs a subcommand"
                };
                return usage(format!("`{}` {problem}", segment.name()));
            }
        }
        roles.check(run)?;
        Ok(roles)
    }

    /// The exporters that see all inputs at once.
    pub fn whole_exporters(&self) -> Vec<&'a Segment> {
        self.exporters.iter().copied().filter(|segment| !segment.is_series()).collect()
    }

    fn add_subcommand(&mut self, run: &'a Run, index: usize, word: &str) -> Result<()> {
        let segment = &run.segments[index];
        let subcommand = segment.package.manifest.subcommands.iter().find(|found| found.name == word);
        let folder =
            subcommand.and_then(|found| segment.arguments[found.capture.as_ref()?].as_str()).map(PathBuf::from);
        if index > 0 || run.asks_to_record() || (folder.is_none() && run.segments.len() + run.inputs.len() > 1) {
            let name = segment.name();
            return usage(format!(
                "`{name} {word}` takes no command or --duration, and is joined only by exporters of its capture"
            ));
        }
        if folder.is_some() {
            self.exporters.push(segment);
        }
        if subcommand.is_none_or(|found| found.target) {
            let replace_flag = subcommand.and_then(|found| found.replace.as_ref());
            self.replace |= replace_flag.is_some_and(|flag| segment.arguments[flag] == true);
            self.acting.push(segment);
            self.makes_capture = folder.is_some();
            self.capture = folder;
        } else if self.inputs.is_empty() {
            self.inputs.extend(folder);
        }
        Ok(())
    }

    fn add_collector(&mut self, segment: &'a Segment) -> Result<()> {
        let name = segment.name();
        if self.acting.iter().any(|other| other.name() == name || other.subcommand.is_some()) {
            return usage(format!("`{name}` stands twice, or after a subcommand"));
        }
        if let Some(output) = &segment.output {
            if self.capture.as_ref().is_some_and(|other| other != output) {
                return usage("collectors share one capture, so give -o to one of them".into());
            }
            if output == Path::new("-") {
                return usage("a capture is a folder, so it cannot go to standard output".into());
            }
            self.capture = Some(output.clone());
        }
        self.acting.push(segment);
        self.makes_capture = true;
        Ok(())
    }

    fn check(&self, run: &Run) -> Result<()> {
        if self.acting.is_empty() {
            let first = run.segments.first().map_or("", Segment::name);
            if self.exporters.is_empty() {
                return usage(format!("`{first}` only reads here; add an exporter, such as `+ report`"));
            }
            let only_asks = |segment: &&Segment| {
                segment
                    .exporter()
                    .is_some_and(|exporter| exporter.queries.iter().any(|flag| segment.given.contains(flag)))
            };
            if self.inputs.is_empty() && !self.exporters.iter().all(only_asks) {
                return usage(format!(
                    "`{first}` has nothing to read: give a recording with -i, or put a collector before it, as in `perf + {first}`"
                ));
            }
            if run.asks_to_record() {
                return usage("a command and --duration need a collector, such as `perf`".into());
            }
        }
        if self.inputs.iter().filter(|input| *input == Path::new("-")).count() > 1 {
            return usage("standard input can be read only once".into());
        }
        Ok(())
    }
}

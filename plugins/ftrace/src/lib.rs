//! `ftrace`: kernel events and atrace markers, streamed while they happen.

mod dat;
mod selection;
mod tracefs;

use selection::{KERNEL_CATEGORIES, expand};
use std::collections::BTreeMap;
use tracefs::{Buffer, count};
use tracehost_plugin_shared::text::table;
use tracehost_sdk::{
    Collector, Command, Error, Result, capture, context,
    target::{self, Process},
};

const ATRACE_STOP: [&str; 3] = ["atrace", "--only_userspace", "--async_stop"];

struct Ftrace {
    options: Options,
    buffer: Buffer,
    /// None in text mode.
    header: Option<dat::Header>,
    /// The command that turns markers on.
    atrace: Option<Vec<String>>,
    stop_file: String,
    /// Each reader, with the artifact that it fills.
    readers: Vec<(Process, String)>,
    names: BTreeMap<u32, String>,
    stats: Vec<(u32, String)>,
}
tracehost_sdk::plugin!(Ftrace: collector, command);

#[derive(serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Options {
    what: Vec<String>,
    apps: Vec<String>,
    markers: bool,
    buffer_size: String,
    text: bool,
    ring: bool,
}

fn kilobytes(size: &str) -> Option<u64> {
    let size = size.to_ascii_lowercase();
    let size = size.trim_end_matches('b').trim_end_matches('i');
    let shift = size.chars().last().and_then(|unit| "kmg".find(unit)).unwrap_or(0) * 10;
    size.trim_end_matches(['k', 'm', 'g']).parse::<u64>().ok()?.checked_mul(1 << shift).filter(|size| *size > 0)
}

impl Ftrace {
    fn artifact(&self) -> &'static str {
        if self.options.text { "trace.txt" } else { "trace.dat" }
    }

    /// Each CPU, with the artifact that its pages stream into.
    fn pages(&self) -> Vec<(u32, String)> {
        self.buffer.cpus.iter().map(|cpu| (*cpu, format!("ftrace/cpu{cpu}.raw"))).collect()
    }

    /// Saves the table of threads. The kernel's own cache of names is small, and knows no process ids.
    fn snapshot(&mut self, when: &str) -> Result {
        let listing = target::invocation(&["sh", "-c", include_str!("threads.sh")]).run()?;
        let listing = String::from_utf8_lossy(&listing.stdout);
        self.names.extend(
            listing
                .lines()
                .filter_map(|line| line.split_once(' ')?.1.split_once(' '))
                .filter_map(|(tid, name)| Some((tid.parse().ok()?, name.into()))),
        );
        let artifact = format!("ftrace/threads-{when}.txt");
        capture::append(&artifact, format!("PID TID CMD\n{listing}").as_bytes())?;
        Ok(capture::declare(&artifact, "threads", None)?)
    }

    fn start_readers(&mut self) -> Result {
        let folder = &self.buffer.folder;
        let Some(header) = &self.header else {
            let file = format!("{folder}/{}", if self.options.ring { "trace" } else { "trace_pipe" });
            self.readers.push((
                target::spawn(&["sh", "-c", "exec cat \"$0\"", &file], Some(self.artifact()))?,
                self.artifact().into(),
            ));
            return Ok(());
        };
        let script: Vec<&str> = include_str!("stream.sh").lines().filter(|line| !line.starts_with('#')).collect();
        for (cpu, pages) in self.pages() {
            let argv = [
                "sh",
                "-c",
                &script.join("\n"),
                "stream",
                &format!("{folder}/per_cpu/cpu{cpu}"),
                &header.page_size.to_string(),
                &self.stop_file,
            ];
            self.readers.push((target::spawn(&argv, Some(&pages))?, pages));
        }
        Ok(())
    }

    /// Waits until the buffer is empty and all of it has arrived. A reader may block on an empty buffer for ever.
    fn drain(&self) -> Result {
        for (reader, artifact) in &self.readers {
            let (mut size, mut quiet) = (capture::size(artifact), 0);
            let status = loop {
                if let Some(status) = reader.wait(1000)? {
                    break status;
                }
                quiet = if std::mem::replace(&mut size, capture::size(artifact)) == size { quiet + 1 } else { 0 };
                if quiet > 30 {
                    return Err(format!("the buffer stopped draining into {artifact}").into());
                }
                if quiet > 1 && self.buffer.stats()?.iter().all(|(_, stats)| count(stats, &["entries"]) == 0) {
                    break reader.signal("KILL").map(|()| 0)?;
                }
            };
            if status != 0 {
                return Err(
                    format!("the reader of {artifact} failed with status {status}: {}", reader.log().trim()).into()
                );
            }
        }
        Ok(())
    }
}

impl Collector for Ftrace {
    type Options = Options;

    fn prepare(mut options: Options) -> Result<Self> {
        let size = kilobytes(&options.buffer_size)
            .ok_or(Error::Usage("--buffer-size must be a size such as 4096, 512K or 8M".into()))?;
        if options.what.is_empty() && options.apps.is_empty() && !options.markers {
            options.what = expand("sched freq idle");
        }
        let (mount, offer) = tracefs::find()?;
        let selection = offer.select(&options.what).map_err(Error::Usage)?;
        if !selection.skipped.is_empty() {
            context::warn(&format!("skipping what this target lacks: {}", selection.skipped.join(", ")));
        }
        let wants_atrace = !selection.for_atrace.is_empty() || !options.apps.is_empty();
        let markers = wants_atrace || options.markers || selection.markers;
        if selection.events.is_empty() && !markers {
            return Err("this target has none of what was asked for; see --list-categories".into());
        }
        let atrace = (wants_atrace && offer.atrace.is_some()).then(|| {
            let apps = ["-a".into(), options.apps.join(",")].into_iter().filter(|_| !options.apps.is_empty());
            ["atrace", "--only_userspace", "--async_start"]
                .map(String::from)
                .into_iter()
                .chain(apps)
                .chain(selection.for_atrace.clone())
                .collect()
        });
        let buffer = Buffer::take(&mount, markers, size, &selection.events)?;
        let header = (!options.text).then(|| dat::Header::read(&mount, &selection.events)).transpose()?;
        let [cpuinfo, version] =
            target::read_texts(&["/proc/cpuinfo", "/proc/version"])?.try_into().unwrap_or_default();
        capture::append("ftrace/cpuinfo", cpuinfo.unwrap_or_default().as_bytes())?;
        capture::declare("ftrace/cpuinfo", "cpuinfo", None)?;
        capture::annotate("kernel-version", &version.unwrap_or_default());
        let events = selection.events.iter().filter_map(|event| event.rsplit('/').next()).map(String::from).collect();
        for (key, words) in
            [("events", events), ("categories", Vec::from_iter(selection.categories)), ("apps", options.apps.clone())]
        {
            capture::annotate(key, &words.join(" "));
        }
        let (readers, names, stats) = Default::default();
        let mut ftrace =
            Self { options, buffer, header, atrace, stop_file: target::scratch("stop")?, readers, names, stats };
        capture::declare(ftrace.artifact(), "ftrace", Some(&ftrace.buffer.clock))?;
        if let Some(header) = &ftrace.header {
            header.save_interim(&ftrace.buffer.clock, &ftrace.pages())?;
        } else if !ftrace.options.ring {
            capture::append(ftrace.artifact(), b"# tracer: nop\n")?;
        }
        ftrace.snapshot("start").map(|()| ftrace)
    }

    fn start(&mut self) -> Result {
        // The command's shell came after the first table, and may end before the second.
        if let Some(pid) = context::setting("command-pid") {
            capture::append("ftrace/threads-start.txt", format!("{pid} {pid} sh\n").as_bytes())?;
        }
        if !self.options.ring {
            self.start_readers()?;
        }
        self.buffer.switch(true)?;
        if let Some(atrace) = &self.atrace {
            target::on_restore(&ATRACE_STOP)?;
            target::run(atrace)?;
        }
        Ok(())
    }

    fn stop(&mut self) -> Result {
        self.buffer.switch(false)?;
        target::set(&self.stop_file, "")?;
        if self.options.ring {
            self.start_readers()?;
        }
        let drained = self.drain();
        self.stats = self.buffer.stats()?;
        for (cpu, stats) in &self.stats {
            let lost = count(stats, &["overrun", "commit overrun", "dropped events"]);
            capture::report_lost(&format!("cpu{cpu}"), lost);
            // In a ring, overwriting the old is what was asked for.
            if lost > 0 && !self.options.ring {
                context::warn(&format!("CPU {cpu} lost {lost} events; a larger --buffer-size keeps more"));
            }
        }
        drained.and(self.snapshot("end"))
    }

    fn fetch(&mut self) -> Result {
        let Some(header) = self.header.take() else { return Ok(()) };
        let names: String = self.names.iter().map(|(tid, name)| format!("{tid} {name}\n")).collect();
        header.finish(self.artifact(), &names, &self.stats, &self.pages())
    }
}

impl Command for Ftrace {
    type Options = Options;

    fn run(_list_categories: &str, _: Options) -> Result {
        let (_, offer) = tracefs::find()?;
        let mut rows: BTreeMap<String, String> = offer.atrace.iter().flatten().cloned().collect();
        for (name, events) in KERNEL_CATEGORIES {
            let found: Vec<String> =
                expand(events).into_iter().filter(|event| !offer.named(event).is_empty()).collect();
            if found.is_empty() {
                rows.remove(name)
            } else {
                rows.insert(name.into(), found.join(" "))
            };
        }
        context::print(&table(&rows.into_iter().map(|(name, text)| vec![name, text]).collect::<Vec<_>>(), 0));
        Ok(())
    }
}

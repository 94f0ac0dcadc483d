//! `ftrace`: kernel events and atrace markers, streamed while they happen.

mod atrace;
mod dat;
mod doctor;
mod functions;
mod offer;
mod selection;
mod tracefs;

use functions::Functions;
use offer::{Access, Offer};
use selection::{Selection, short_name};
use std::collections::BTreeMap;
use tracefs::{Buffer, Request, count};
use tracehost_android::categories;
use tracehost_sdk::{
    Check, Collector, Command, Doctor, Error, Result, capture, context, kernel,
    recorder::script,
    target::{self, Process},
    text::table,
};

struct Ftrace {
    options: Options,
    buffer: Buffer,
    selection: Selection,
    /// None in text mode.
    header: Option<dat::Header>,
    /// Whether atrace has markers to turn on.
    uses_atrace: bool,
    /// The path of tracehost's agent, which reads the pages. Without it, a shell loop does.
    agent: Option<String>,
    stop_file: String,
    /// Each reader, with the artifact that it fills.
    readers: Vec<(Process, String)>,
    names: BTreeMap<u32, String>,
    stats: Vec<(u32, String)>,
}
tracehost_sdk::plugin!(Ftrace: collector, command, doctor);

#[derive(serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Options {
    what: Vec<String>,
    apps: Vec<String>,
    markers: bool,
    buffer_size: String,
    text: bool,
    ring: bool,
    no_agent: bool,
    #[serde(flatten)]
    functions: Functions,
}

/// Saves the facts that exporters show beside the trace.
fn describe(selection: &Selection, apps: &[String]) -> Result {
    let [cpuinfo, version] = target::read_texts(&["/proc/cpuinfo", "/proc/version"])?.try_into().unwrap_or_default();
    capture::append("ftrace/cpuinfo", cpuinfo.unwrap_or_default().as_bytes())?;
    capture::declare("ftrace/cpuinfo", "cpuinfo", None)?;
    capture::annotate("kernel-version", &version.unwrap_or_default());
    capture::annotate("events", &Vec::from_iter(selection.events.iter().map(|event| short_name(event))).join(" "));
    capture::annotate("categories", &Vec::from_iter(selection.categories.iter().cloned()).join(" "));
    capture::annotate("apps", &apps.join(" "));
    Ok(())
}

impl Ftrace {
    fn artifact(&self) -> &'static str {
        if self.options.text { "trace.txt" } else { "trace.dat" }
    }

    /// Each CPU, with the artifact that its pages stream into.
    fn pages(&self) -> Vec<dat::CpuPages> {
        self.buffer.cpus.iter().map(|&cpu| dat::CpuPages { cpu, artifact: format!("ftrace/cpu{cpu}.raw") }).collect()
    }

    /// Saves the table of threads. The kernel's own cache of names is small, and knows no process ids.
    fn snapshot(&mut self, when: &str) -> Result {
        let listing = target::invocation(&script(include_str!("threads.sh"), &[])).run()?;
        let listing = String::from_utf8_lossy(&listing.stdout);
        for line in listing.lines() {
            if let [_pid, tid, name] = line.splitn(3, ' ').collect::<Vec<_>>()[..]
                && let Ok(tid) = tid.parse()
            {
                self.names.insert(tid, name.into());
            }
        }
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
        let page_size = header.page_size.to_string();
        for dat::CpuPages { cpu, artifact: pages } in self.pages() {
            let cpu_folder = format!("{folder}/per_cpu/cpu{cpu}");
            let argv = match &self.agent {
                Some(agent) => {
                    let pipe = format!("{cpu_folder}/trace_pipe_raw");
                    vec![agent.clone(), "pages".into(), pipe, page_size.clone(), self.stop_file.clone()]
                }
                None => script(include_str!("stream.sh"), &[&cpu_folder, &page_size, &self.stop_file]),
            };
            let reader = target::spawn(&argv, Some(&pages))?;
            reader.watch();
            self.readers.push((reader, pages));
        }
        Ok(())
    }

    /// Waits until the buffer is empty and all of it has arrived. A reader may block on an empty buffer for ever.
    fn drain(&self) -> Result {
        for (reader, artifact) in &self.readers {
            let mut size = capture::size(artifact);
            let mut quiet = 0;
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
        let kilobytes = categories::kilobytes(&options.buffer_size)
            .ok_or(Error::Usage("--buffer-size must be a size such as 4096, 512K or 8M".into()))?;
        options.functions.check()?;
        if options.what.is_empty() && options.apps.is_empty() && !options.markers && !options.functions.records() {
            options.what = categories::DEFAULT.map(String::from).into();
        }
        target::request_root()?;
        let mount = kernel::find_tracefs()?;
        options.what.extend(options.functions.add_probes(&mount)?);
        let offer = Offer::read(&mount)?;
        let mut selection = offer.select(&options.what).map_err(Error::Usage)?;
        let wants_atrace = !selection.for_atrace.is_empty() || !options.apps.is_empty();
        let needs_top = wants_atrace || options.markers || selection.markers || !selection.for_hal.is_empty();
        if selection.events.is_empty() && !needs_top && !options.functions.records() {
            let skipped = selection.skipped().unwrap_or_default();
            return Err(format!("this target has none of what was asked for ({skipped}); see --list-categories").into());
        }
        if !options.apps.is_empty() && offer.atrace.is_none() {
            selection.lacking.insert("atrace, for --apps".into());
        }
        let agent = if options.no_agent { Err("--no-agent was given".into()) } else { target::push_agent() };
        let agent = agent.inspect_err(|problem| context::debug(problem)).ok();
        // perf records on the monotonic clock. Without root, only the agent can tell how far the boot clock is from it.
        let knows_offset = agent.is_some() || target::property("root").is_some();
        let clocks = if knows_offset { ["boot", "mono", "global"] } else { ["mono", "boot", "global"] };
        let request = Request { needs_top: needs_top || options.functions.needs_top(), kilobytes, clocks };
        let buffer = Buffer::take(&mount, &request, &offer.events, &mut selection)?;
        options.functions.configure(&buffer, options.text)?;
        if let Some(skipped) = selection.skipped() {
            context::warn(&skipped);
        }
        describe(&selection, &options.apps)?;
        let header = if options.text {
            None
        } else {
            Some(dat::Header::read(&mount, &selection.events, &options.functions.own_events())?)
        };
        let mut ftrace = Self {
            options,
            buffer,
            selection,
            header,
            uses_atrace: wants_atrace && offer.atrace.is_some(),
            agent,
            stop_file: target::scratch("stop")?,
            readers: Vec::new(),
            names: BTreeMap::new(),
            stats: Vec::new(),
        };
        capture::declare(ftrace.artifact(), "ftrace", Some(&ftrace.buffer.clock))?;
        if let Some(header) = &ftrace.header {
            header.save_interim(&ftrace.buffer.clock, &ftrace.pages())?;
        } else if !ftrace.options.ring {
            capture::append(
                ftrace.artifact(),
                format!("# tracer: {}\n", ftrace.options.functions.tracer()).as_bytes(),
            )?;
        }
        ftrace.snapshot("start")?;
        Ok(ftrace)
    }

    fn start(&mut self) -> Result {
        // The command's shell came after the first table, and may end before the second.
        if let Some(pid) = context::setting("command-pid") {
            capture::append("ftrace/threads-start.txt", format!("{pid} {pid} sh\n").as_bytes())?;
            self.options.functions.follow(&self.buffer, &pid)?;
        }
        if !self.options.ring {
            self.start_readers()?;
        }
        self.buffer.turn_on()?;
        if self.uses_atrace {
            atrace::start_markers(&self.selection.for_atrace, &self.options.apps)?;
        }
        Ok(())
    }

    fn stop(&mut self) -> Result {
        self.buffer.turn_off()?;
        target::set(&self.stop_file, "")?;
        if self.options.ring {
            self.start_readers()?;
        }
        let drained = self.drain();
        self.stats = self.buffer.stats()?;
        for (cpu, stats) in &self.stats {
            let lost = count(stats, &["overrun", "commit overrun", "dropped events"]);
            capture::report_lost(&format!("cpu{cpu}"), lost);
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
        target::request_root()?;
        let offer = Offer::read(&kernel::find_tracefs()?)?;
        let mut rows: BTreeMap<String, String> = offer.atrace.iter().flatten().rev().cloned().collect();
        let vendors = offer.vendor.iter().map(|(name, _)| name.as_str());
        for name in categories::KERNEL.iter().map(|(name, _)| *name).chain(vendors) {
            let is_open = |event: &&String| offer.events.access[*event] != Access::Refused;
            let patterns = offer.patterns_of(name);
            let usable = patterns.iter().filter(|pattern| offer.find(pattern).iter().any(is_open));
            let events = Vec::from_iter(usable.map(|pattern| short_name(pattern))).join(" ");
            let is_listed = categories::has_markers(name) && rows.contains_key(name);
            if !events.is_empty() && !is_listed {
                rows.insert(name.into(), events);
            }
        }
        context::print(&table(&rows.into_iter().map(|(name, text)| vec![name, text]).collect::<Vec<_>>(), 0));
        Ok(())
    }
}

impl Doctor for Ftrace {
    fn examine() -> Result<Vec<Check>> {
        doctor::examine()
    }
}

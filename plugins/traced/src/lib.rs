//! `traced`: drives the target's own `perfetto` command, which needs no root.

mod android;
mod client;
mod config;
mod log_lines;
mod logcat;
mod service;

use android::{ANDROID_10, ANDROID_11, ANDROID_12};
use client::Client;
use config::Request;
use logcat::Logcat;
use service::State;
use tracehost_android::categories;
use tracehost_sdk::{
    Check, Collector, Doctor, Error, Result, capture, context,
    recorder::{describe_status, full_staging_folder, script},
    target::{self, Process},
};

const ARTIFACT: &str = "trace.perfetto-trace";
const DEFAULT_BUFFER_KB: u64 = 64 << 10;
const START_LIMIT_MS: u32 = 60_000;
const POLL_INTERVAL_MS: u32 = 50;

/// How to tell that the data sources have started.
#[derive(Clone, Copy, PartialEq)]
enum Readiness {
    /// perfetto writes a zero byte, which it can since Perfetto 53.
    Notified,
    /// perfetto has connected, and traced_probes has then answered another session.
    ProbesAnswer,
    /// perfetto has connected, and there is no traced_probes to ask.
    Connected,
}

/// Who reads Android's log.
#[derive(Clone, Copy, PartialEq)]
enum LogReader {
    Perfetto,
    Logcat,
}

struct Traced {
    client: Client,
    config: Vec<u8>,
    flags: Vec<&'static str>,
    readiness: Readiness,
    log_reader: Option<LogReader>,
    process: Option<Process>,
    logcat: Option<Logcat>,
}
tracehost_sdk::plugin!(Traced: collector, doctor);

#[derive(serde::Deserialize, Default)]
#[serde(default, rename_all = "kebab-case")]
struct Options {
    what: Vec<String>,
    apps: Vec<String>,
    frames: bool,
    logcat: bool,
    memory: bool,
    buffer_size: Option<String>,
    ring: bool,
    config: Option<String>,
}

fn missing_perfetto() -> &'static str {
    match android::level() {
        Some(_) => "the device has no perfetto, which came with Android 9; use the `ftrace` collector",
        None => "the target has no perfetto: install it, or use the `ftrace` collector",
    }
}

fn log_reader(options: &Options) -> Result<Option<LogReader>> {
    if !options.logcat {
        return Ok(None);
    }
    if android::level().is_none() {
        context::warn("skipping what this target lacks: logcat");
        return Ok(None);
    }
    let is_for_perfetto = options.config.is_none() && android::lets_perfetto_read_log()?;
    Ok(Some(if is_for_perfetto { LogReader::Perfetto } else { LogReader::Logcat }))
}

fn buffer_kilobytes(options: &Options) -> Result<u64> {
    let kilobytes = match &options.buffer_size {
        Some(size) => categories::kilobytes(size).filter(|size| *size <= u32::MAX.into()),
        None => Some(DEFAULT_BUFFER_KB),
    };
    let kilobytes = kilobytes.ok_or(Error::Usage("--buffer-size must be a size such as 4096, 512K or 64M".into()))?;
    // Perfetto takes whole pages.
    Ok(kilobytes.next_multiple_of(4))
}

fn request(options: &Options, log_reader: Option<LogReader>) -> Result<Request> {
    let Options { frames, memory, ring, .. } = *options;
    let mut request = Request {
        android: android::level(),
        frames,
        logcat: log_reader == Some(LogReader::Perfetto),
        memory,
        kilobytes: buffer_kilobytes(options)?,
        ring,
        ..Request::default()
    };
    let mut listed = Vec::new();
    if target::which("atrace")?.is_some() {
        let listing = categories::parse_listing(&target::run(&["atrace", "--list_categories"])?);
        listed.extend(listing.into_iter().map(|(name, _)| name));
    }
    let mut words: Vec<&str> = options.what.iter().map(String::as_str).collect();
    if words.is_empty() {
        words.extend(categories::DEFAULT);
    }
    if memory {
        words.push("memory");
    }
    let mut lacking = Vec::new();
    for word in words {
        if !request.add(word, &listed).map_err(Error::Usage)? {
            lacking.push(word);
        }
    }
    for app in &options.apps {
        if !request.add_app(app) {
            lacking.push(app);
        }
    }
    if frames && android::level().is_none_or(|level| level < ANDROID_12) {
        lacking.push("the frame timeline, which needs Android 12");
    }
    if memory && android::is_before(ANDROID_10) {
        lacking.push("memory counters, which need Android 10");
    }
    if !options.apps.is_empty() && listed.is_empty() {
        lacking.push("atrace, for --apps");
    }
    if !lacking.is_empty() {
        context::warn(&format!("skipping what this target lacks: {}", lacking.join(", ")));
    }
    capture::annotate("categories", &options.what.join(" "));
    capture::annotate("apps", &options.apps.join(" "));
    Ok(request)
}

/// The user's own config. `flags` gets what perfetto needs to read it.
fn read_config(name: &str, flags: &mut Vec<&str>) -> Result<Vec<u8>> {
    let bytes = context::read_file("config", 0)?;
    let Some(text) = config::as_text(&bytes) else { return Ok(bytes) };
    if text.trim().is_empty() {
        return Err(format!("{name} is empty").into());
    }
    if android::is_before(ANDROID_10) {
        return Err(format!("{name} is text, which perfetto reads since Android 10; encode it with protoc").into());
    }
    flags.push("--txt");
    Ok(text.into_bytes())
}

fn warn_of_unreadable_log(name: &str, config: &[u8]) -> Result {
    if config::has_log_source(config) && android::level().is_some() && !android::lets_perfetto_read_log()? {
        context::warn(&format!("{name} asks for the log, which this device keeps from Perfetto; add --logcat"));
    }
    Ok(())
}

/// What perfetto has printed.
fn said(process: &Process) -> String {
    process.log().replace(['\0', '\u{1}', '\u{2}'], "").trim().into()
}

fn failure(process: &Process, status: i32) -> Error {
    let log = said(process);
    if log.contains("Could not connect to the traced socket") {
        return service::unreachable().into();
    }
    match full_staging_folder(&log) {
        Some(problem) => format!("{problem}; make room there").into(),
        None => format!("perfetto {}: {log}", describe_status(status)).into(),
    }
}

/// Fails if perfetto has. A config with a short duration may also have run its course.
fn has_ended(process: &Process, wait_ms: u32) -> Result<bool> {
    match process.wait(wait_ms)? {
        None => Ok(false),
        Some(status @ 1..) => Err(failure(process, status)),
        // It exits with 0 when the service refuses the config.
        Some(_) if process.log().contains("Service error") => Err(format!("perfetto said: {}", said(process)).into()),
        Some(_) => Ok(true),
    }
}

impl Traced {
    fn await_start(&self, process: &Process) -> Result {
        let sign = if self.readiness == Readiness::Notified { "\0" } else { "Connected to the Perfetto" };
        for _ in 0..START_LIMIT_MS / POLL_INTERVAL_MS {
            if has_ended(process, POLL_INTERVAL_MS)? {
                return Ok(());
            }
            if !process.log().contains(sign) {
                continue;
            }
            if self.readiness == Readiness::ProbesAnswer && !service::await_probes(&self.client)? {
                context::warn("traced_probes did not confirm that it has started, so the trace may begin late");
            }
            return has_ended(process, 0).map(drop);
        }
        Err(format!("perfetto did not start within a minute: {}", said(process)).into())
    }
}

impl Collector for Traced {
    type Options = Options;

    fn prepare(options: Options) -> Result<Self> {
        let path = target::which("perfetto")?.ok_or(missing_perfetto())?;
        let log_reader = log_reader(&options)?;
        let mut flags = Vec::new();
        let mut config = match &options.config {
            Some(name) => read_config(name, &mut flags)?,
            None => request(&options, log_reader)?.encode(),
        };
        if let Some(name) = &options.config
            && !options.logcat
        {
            warn_of_unreadable_log(name, &config)?;
        }
        let client = Client::prepare(android::level(), &path, target::staging(ARTIFACT)?)?;
        if !client.can_write_into_file() {
            config::keep_in_memory(&mut config);
        }
        let state = service::start(&client)?;
        // The user's own config may need only other producers.
        let is_enough = state == State::WithoutProbes && options.config.is_some();
        if let Some(problem) = state.problem()
            && !is_enough
        {
            return Err(problem.into());
        }
        let readiness = if target::invocation(&["perfetto", "--help"]).run()?.text().contains("--notify-fd") {
            flags.extend(["--notify-fd", "1"]);
            Readiness::Notified
        } else if state == State::Ready {
            Readiness::ProbesAnswer
        } else {
            Readiness::Connected
        };
        capture::declare(ARTIFACT, "perfetto", Some("boottime"))?;
        Ok(Self { client, config, flags, readiness, log_reader, process: None, logcat: None })
    }

    fn start(&mut self) -> Result {
        let process = self.client.recorder(&self.config, &self.flags)?.spawn()?;
        self.await_start(&process)?;
        process.ends_recording();
        self.process = Some(process);
        if self.log_reader == Some(LogReader::Logcat) {
            self.logcat = Some(Logcat::start()?);
        }
        Ok(())
    }

    fn stop(&mut self) -> Result {
        let Some(process) = &self.process else { return Ok(()) };
        process.signal("TERM")?;
        let status = process.wait(600_000)?.ok_or("perfetto did not finish within ten minutes")?;
        if let Some(logcat) = &self.logcat {
            logcat.stop()?;
        }
        if status == 0 { Ok(()) } else { Err(failure(process, status)) }
    }

    fn fetch(&mut self) -> Result {
        let Some(process) = &self.process else { return Ok(()) };
        let said = said(process);
        target::pull(&self.client.output, ARTIFACT).map_err(|problem| format!("{problem}; perfetto said: {said}"))?;
        target::run(&script(r#"rm -f "$1""#, &[&self.client.output]))?;
        if capture::size(ARTIFACT).unwrap_or(0) == 0 {
            capture::remove(ARTIFACT)?;
            return Err(format!("the trace is empty; perfetto said: {said}").into());
        }
        context::debug(&said);
        match &self.logcat {
            // A trace that was cut short may end within a packet, which would swallow what follows.
            Some(logcat) if process.wait(0)? == Some(0) => logcat.add_to(ARTIFACT),
            _ => Ok(()),
        }
    }
}

impl Doctor for Traced {
    fn examine() -> Result<Vec<Check>> {
        const SUBJECT: &str = "Perfetto";
        let Some(path) = target::which("perfetto")? else {
            return Ok(vec![Check::failed(SUBJECT, missing_perfetto())]);
        };
        if android::is_before(ANDROID_11) {
            return Ok(vec![Check::passed(SUBJECT, format!("{path}; a run starts its service"))]);
        }
        Ok(vec![match service::query()?.problem() {
            Some(problem) => Check::failed(SUBJECT, problem),
            None => Check::passed(SUBJECT, path),
        }])
    }
}

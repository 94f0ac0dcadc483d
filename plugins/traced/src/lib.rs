//! `traced`: drives the target's own `perfetto` command, which needs no root.

mod config;
mod log_lines;
mod logcat;

use config::Request;
use logcat::Logcat;
use tracehost_android::{
    categories,
    perfetto::{Probes, Session, Setup, service},
    version::{self, ANDROID_10, ANDROID_11, ANDROID_12},
};
use tracehost_sdk::{Check, Collector, Doctor, Error, Result, capture, context, target};

const ARTIFACT: &str = "trace.perfetto-trace";
const DEFAULT_BUFFER_KB: u64 = 64 << 10;

/// Who reads Android's log.
#[derive(Clone, Copy, PartialEq)]
enum LogReader {
    Perfetto,
    Logcat,
}

struct Traced {
    session: Session,
    log_reader: Option<LogReader>,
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
    match version::level() {
        Some(_) => "the device has no perfetto, which came with Android 9; use the `ftrace` collector",
        None => "the target has no perfetto: install it, or use the `ftrace` collector",
    }
}

/// Whether Perfetto's own `android.log` source gets anything. SELinux denies it the log on a production build.
fn lets_perfetto_read_log() -> Result<bool> {
    Ok(!version::is_before(ANDROID_10) && version::is_development_build()?)
}

fn log_reader(options: &Options) -> Result<Option<LogReader>> {
    if !options.logcat {
        return Ok(None);
    }
    if version::level().is_none() {
        context::warn("skipping what this target lacks: logcat");
        return Ok(None);
    }
    let is_for_perfetto = options.config.is_none() && lets_perfetto_read_log()?;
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
        android: version::level(),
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
    if frames && version::level().is_none_or(|level| level < ANDROID_12) {
        lacking.push("the frame timeline, which needs Android 12");
    }
    if memory && version::is_before(ANDROID_10) {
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
    if version::is_before(ANDROID_10) {
        return Err(format!("{name} is text, which perfetto reads since Android 10; encode it with protoc").into());
    }
    flags.push("--txt");
    Ok(text.into_bytes())
}

fn warn_of_unreadable_log(name: &str, config: &[u8]) -> Result {
    if config::has_log_source(config) && version::level().is_some() && !lets_perfetto_read_log()? {
        context::warn(&format!("{name} asks for the log, which this device keeps from Perfetto; add --logcat"));
    }
    Ok(())
}

impl Collector for Traced {
    type Options = Options;

    fn prepare(options: Options) -> Result<Self> {
        let path = target::which("perfetto")?.ok_or(missing_perfetto())?;
        let log_reader = log_reader(&options)?;
        let mut flags = Vec::new();
        let config = match &options.config {
            Some(name) => read_config(name, &mut flags)?,
            None => request(&options, log_reader)?.encode(),
        };
        if let Some(name) = &options.config
            && !options.logcat
        {
            warn_of_unreadable_log(name, &config)?;
        }
        // The user's own config may need only other producers.
        let probes = if options.config.is_some() { Probes::Optional } else { Probes::Required };
        let session = Session::prepare(Setup { path, config, flags, probes, artifact: ARTIFACT })?;
        Ok(Self { session, log_reader, logcat: None })
    }

    fn start(&mut self) -> Result {
        self.session.start()?;
        if self.log_reader == Some(LogReader::Logcat) {
            self.logcat = Some(Logcat::start()?);
        }
        Ok(())
    }

    fn stop(&mut self) -> Result {
        let stopped = self.session.stop();
        if let Some(logcat) = &self.logcat {
            logcat.stop()?;
        }
        stopped
    }

    fn fetch(&mut self) -> Result {
        self.session.fetch()?;
        match &self.logcat {
            // A trace that was cut short may end within a packet, which would swallow what follows.
            Some(logcat) if self.session.has_ended_well()? => logcat.add_to(ARTIFACT),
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
        if version::is_before(ANDROID_11) {
            return Ok(vec![Check::passed(SUBJECT, format!("{path}; a run starts its service"))]);
        }
        Ok(vec![match service::query()?.problem() {
            Some(problem) => Check::failed(SUBJECT, problem),
            None => Check::passed(SUBJECT, path),
        }])
    }
}

//! `traced`: drives the target's own `perfetto` command, which needs no root.

mod config;

use config::Request;
use tracehost_android::categories;
use tracehost_sdk::{
    Check, Collector, Doctor, Error, Result, capture, context,
    recorder::{describe_status, full_staging_folder, script},
    target::{self, Process},
};

const ARTIFACT: &str = "trace.perfetto-trace";
/// The only folder into which Android lets perfetto write.
const ANDROID_FOLDER: &str = "/data/misc/perfetto-traces";
/// Moves a trace that nobody fetched to where restoring salvages it.
const MOVE_TRACE: &str = r#"[ ! -f "$1" ] || { cat "$1" >"$2" && rm -f "$1"; }"#;
const SWITCHES: [&str; 2] = ["/sys/kernel/tracing/tracing_on", "/sys/kernel/debug/tracing/tracing_on"];
const ENABLE_PROPERTY: &str = "persist.traced.enable";
const DEFAULT_BUFFER_KB: u64 = 64 << 10;
const START_LIMIT_MS: u32 = 60_000;
const POLL_INTERVAL_MS: u32 = 50;

/// The SDK levels of Android's releases.
const ANDROID_10: u32 = 29;
const ANDROID_11: u32 = 30;
const ANDROID_12: u32 = 31;

struct Traced {
    config: Vec<u8>,
    flags: Vec<String>,
    /// Where perfetto writes.
    output: String,
    /// Whether perfetto can say that every data source has started. It then writes one byte.
    can_notify: bool,
    uses_ftrace: bool,
    process: Option<Process>,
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

fn android() -> Option<u32> {
    target::property("android")?.parse().ok()
}

fn missing_perfetto() -> &'static str {
    match android() {
        Some(_) => "the device has no perfetto, which came with Android 9; use the `ftrace` collector",
        None => "the target has no perfetto: install it, or use the `ftrace` collector",
    }
}

fn no_service() -> &'static str {
    match android() {
        Some(_) => "Perfetto's service is not running; run: adb shell setprop persist.traced.enable 1",
        None => "Perfetto's service is not running, or this user may not reach it: start traced and traced_probes",
    }
}

fn request(options: &Options) -> Result<Request> {
    let kilobytes = match &options.buffer_size {
        Some(size) => categories::kilobytes(size).filter(|size| *size <= u32::MAX.into()),
        None => Some(DEFAULT_BUFFER_KB),
    };
    let kilobytes = kilobytes.ok_or(Error::Usage("--buffer-size must be a size such as 4096, 512K or 64M".into()))?;
    let Options { frames, logcat, memory, ring, .. } = *options;
    // Perfetto takes whole pages.
    let kilobytes = kilobytes.next_multiple_of(4);
    let mut request =
        Request { apps: options.apps.clone(), frames, logcat, memory, kilobytes, ring, ..Request::default() };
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
    let others = [
        (frames && android().is_none_or(|level| level < ANDROID_12), "the frame timeline, which needs Android 12"),
        (logcat && android().is_none(), "logcat"),
        (!options.apps.is_empty() && listed.is_empty(), "atrace, for --apps"),
    ];
    lacking.extend(others.into_iter().filter(|(is_lacking, _)| *is_lacking).map(|(_, what)| what));
    if !lacking.is_empty() {
        context::warn(&format!("skipping what this target lacks: {}", lacking.join(", ")));
    }
    capture::annotate("categories", &options.what.join(" "));
    capture::annotate("apps", &options.apps.join(" "));
    Ok(request)
}

/// Before Android 11, most devices start Perfetto's service only once a property says so.
fn enable_service() -> Result {
    if android().is_none_or(|level| level >= ANDROID_11) {
        return Ok(());
    }
    let original = target::run(&["getprop", ENABLE_PROPERTY])?;
    if original.trim() == "1" {
        return Ok(());
    }
    // These run last first. Only a 0 stops the service.
    target::on_restore(&["setprop", ENABLE_PROPERTY, original.trim()])?;
    target::on_restore(&["setprop", ENABLE_PROPERTY, "0"])?;
    target::run(&["setprop", ENABLE_PROPERTY, "1"])?;
    context::sleep(1000);
    Ok(())
}

fn failure(process: &Process, status: i32) -> Error {
    let log = process.log().replace('\0', "");
    if log.contains("Could not connect to the traced socket") {
        return no_service().into();
    }
    match full_staging_folder(&log) {
        Some(problem) => format!("{problem}; make room there").into(),
        None => format!("perfetto {}: {}", describe_status(status), log.trim()).into(),
    }
}

impl Traced {
    /// `connected_ms` is for how long perfetto has been connected to its service.
    fn is_under_way(&self, process: &Process, connected_ms: u32) -> Result<bool> {
        if self.can_notify {
            return Ok(process.log().contains(['\0', '\u{1}']));
        }
        if !self.uses_ftrace || connected_ms == 0 {
            return Ok(connected_ms >= 500);
        }
        // The kernel's switch is the last thing that the service turns on, after atrace has run.
        let is_on = target::read_texts(&SWITCHES)?.iter().flatten().any(|switch| switch.trim() == "1");
        Ok((is_on && connected_ms >= 200) || connected_ms >= 3000)
    }
}

/// The user's own config. `flags` gets what perfetto needs to read it.
fn read_config(name: &str, flags: &mut Vec<String>) -> Result<Vec<u8>> {
    let bytes = context::read_file("config", 0)?;
    let Some(text) = config::as_text(&bytes) else { return Ok(bytes) };
    if text.trim().is_empty() {
        return Err(format!("{name} is empty").into());
    }
    if android().is_some_and(|level| level < ANDROID_10) {
        return Err(format!("{name} is text, which perfetto reads since Android 10; encode it with protoc").into());
    }
    flags.push("--txt".into());
    Ok(text.into_bytes())
}

impl Collector for Traced {
    type Options = Options;

    fn prepare(options: Options) -> Result<Self> {
        target::which("perfetto")?.ok_or(missing_perfetto())?;
        let mut flags = Vec::new();
        let mut uses_ftrace = true;
        let config = if let Some(name) = &options.config {
            read_config(name, &mut flags)?
        } else {
            let request = request(&options)?;
            uses_ftrace = request.uses_ftrace();
            request.encode()
        };
        enable_service()?;
        let can_notify = target::invocation(&["perfetto", "--help"]).run()?.text().contains("--notify-fd");
        if can_notify {
            flags.extend(["--notify-fd".into(), "1".into()]);
        }
        let staged = target::staging(ARTIFACT)?;
        let mut output = staged.clone();
        if android().is_some() {
            let run = staged.split('/').find(|name| name.starts_with("tracehost-")).unwrap_or("tracehost-trace");
            output = format!("{ANDROID_FOLDER}/{run}");
            target::on_restore(&script(MOVE_TRACE, &[&output, &staged]))?;
        }
        flags.extend(["-o".into(), output.clone()]);
        capture::declare(ARTIFACT, "perfetto", Some("boottime"))?;
        Ok(Self { config, flags, output, can_notify, uses_ftrace, process: None })
    }

    fn start(&mut self) -> Result {
        let flags: Vec<&str> = self.flags.iter().map(String::as_str).collect();
        let invocation = target::invocation(&script(include_str!("record.sh"), &flags));
        invocation.stdin(&self.config);
        let process = invocation.spawn()?;
        let mut connected_ms = 0;
        for _ in 0..START_LIMIT_MS / POLL_INTERVAL_MS {
            // A config with a short duration may have run its course already.
            let has_ended = match process.wait(POLL_INTERVAL_MS)? {
                Some(status @ 1..) => return Err(failure(&process, status)),
                status => status.is_some(),
            };
            if process.log().contains("Connected to the Perfetto") {
                connected_ms += POLL_INTERVAL_MS;
            }
            if has_ended || self.is_under_way(&process, connected_ms)? {
                process.ends_recording();
                self.process = Some(process);
                return Ok(());
            }
        }
        Err(format!("perfetto did not start within a minute: {}", process.log().trim()).into())
    }

    fn stop(&mut self) -> Result {
        let Some(process) = &self.process else { return Ok(()) };
        process.signal("TERM")?;
        match process.wait(600_000)?.ok_or("perfetto did not finish within ten minutes")? {
            0 => Ok(()),
            status => Err(failure(process, status)),
        }
    }

    fn fetch(&mut self) -> Result {
        let Some(process) = &self.process else { return Ok(()) };
        let said = process.log().replace('\0', "");
        target::pull(&self.output, ARTIFACT).map_err(|problem| format!("{problem}; perfetto said: {}", said.trim()))?;
        target::run(&script(r#"rm -f "$1""#, &[&self.output]))?;
        if capture::size(ARTIFACT).unwrap_or(0) == 0 {
            capture::remove(ARTIFACT)?;
            return Err(format!("the trace is empty; perfetto said: {}", said.trim()).into());
        }
        context::debug(&said);
        Ok(())
    }
}

impl Doctor for Traced {
    fn examine() -> Result<Vec<Check>> {
        const SUBJECT: &str = "Perfetto";
        let Some(path) = target::which("perfetto")? else {
            return Ok(vec![Check::failed(SUBJECT, missing_perfetto())]);
        };
        let said = target::invocation(&["perfetto", "--query"]).run()?.text();
        Ok(vec![if said.contains("linux.ftrace") {
            Check::passed(SUBJECT, path)
        } else if android().is_some_and(|level| level < ANDROID_11) {
            Check::passed(SUBJECT, format!("{path}; a run starts its service"))
        } else {
            Check::failed(SUBJECT, no_service())
        }])
    }
}

//! `--syscalls`, `--calls` and `--usdt`. Only tracehost's own recorder has them, and only as root.

use crate::options::Options;
use tracehost_sdk::{
    Error, Result, context, kernel, processes,
    recorder::{Scope, script},
    target::{self, ProbeRequest},
};

/// Opening a list of probes without appending would remove everyone's. A probe is busy until its recorder has ended.
const REMOVE_PROBES: &str = r#"for _ in 1 2 3 4 5; do
    for event in "$1/events/$2"/tracehost_*; do
        [ -d "$event" ] || exit 0
        case $event in *_site | *_return) list=uprobe_events ;; *) list=kprobe_events ;; esac
        echo "-:$2/${event##*/}" >>"$1/$list"
    done
    [ -d "$1/events/$2" ] || exit 0
    sleep 1
    done; false"#;

/// What the recorder is to trace.
#[derive(Debug, Clone, Default)]
pub struct Calls {
    /// Its flags for that.
    pub flags: Vec<String>,
    /// Its standard input.
    pub sites: Option<String>,
}

/// Fails unless this target and user can have what `option` asks for. Gives the folder of tracefs.
fn check_target(option: &str, is_root: bool) -> Result<String> {
    let name = target::property("name").unwrap_or_default();
    if !is_root {
        let remedy = match target::property("kind").as_deref() {
            Some("adb") => "use a device on which `adb root` or `su` works",
            Some("ssh") => "log in as root, or as a user whom sudo asks for no password",
            _ => "run tracehost with sudo",
        };
        return Err(format!(
            "{option} needs root on {name}, since the kernel lets no other user trace calls: {remedy}"
        )
        .into());
    }
    kernel::find_tracefs().map_err(|error| format!("{option} needs tracefs on {name}, and {error}").into())
}

/// A name for this run's probes that no other run has.
fn probe_group() -> Result<String> {
    let scratch = target::scratch("probes")?;
    let (_, own) = scratch.rsplit_once("/tracehost-").unwrap_or_default();
    let own: String =
        own.chars().take_while(|letter| *letter != '/').filter(char::is_ascii_alphanumeric).take(40).collect();
    Ok(format!("tracehost_{own}"))
}

fn plan_sites(options: &Options, scope: &Scope) -> Result<String> {
    let mut scope = scope.clone();
    if !options.no_children {
        processes::add_children(&mut scope);
    }
    let pids = match &scope {
        Scope::Processes(list) => list.split(',').filter_map(|pid| pid.parse().ok()).collect(),
        _ if options.binary.is_empty() && context::setting("has-command").is_none() => {
            return Err(Error::Usage("say where the functions are: give a command, -p PID or --binary FILE".into()));
        }
        _ => Vec::new(),
    };
    let plan = target::plan_probes(&ProbeRequest {
        functions: options.calls.clone(),
        static_probes: options.usdt.clone(),
        pids,
        files: options.binary.clone(),
    })?;
    for warning in &plan.warnings {
        context::warn(warning);
    }
    Ok(plan.sites)
}

impl Calls {
    /// Checks the target and finds the probes' places. Nothing is changed on it yet.
    pub fn prepare(options: &Options, scope: &Scope, is_root: bool) -> Result<Self> {
        let Some(option) = options.tracing_option() else { return Ok(Self::default()) };
        let tracefs = check_target(option, is_root)?;
        let group = probe_group()?;
        let mut calls = Self { flags: vec!["--probe-group".into(), group.clone()], sites: None };
        if options.syscalls {
            calls.flags.push("--syscalls".into());
        }
        if options.has_probes() {
            calls.flags.push("--probes".into());
            calls.sites = Some(plan_sites(options, scope)?);
        }
        // The recorder removes its probes, unless it is killed.
        target::on_restore(&script(REMOVE_PROBES, &[&tracefs, &group]))?;
        Ok(calls)
    }
}

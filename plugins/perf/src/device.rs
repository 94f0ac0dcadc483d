//! Getting a target ready: its recorder, its CPUs and its properties.

use crate::policy::{Tool, perf_version};
use tracehost_sdk::{Error, Result, context, target};

const CPUS: &str = "/sys/devices/system/cpu";
/// The host's own recorder, which the local target has under this name.
const BUILTIN: &str = "tracehost-perf";
/// simpleperf sets these, and does not set them back.
const SIMPLEPERF_PROPERTIES: [&str; 4] = [
    "security.perf_harden",
    "debug.perf_event_max_sample_rate",
    "debug.perf_cpu_time_max_percent",
    "debug.perf_event_mlock_kb",
];

fn identify(program: &str, name: &str) -> Result<Option<Tool>> {
    if name == BUILTIN {
        return Ok(Some(Tool::Builtin));
    }
    let version = target::invocation(&[program, "--version"]).run()?.text();
    if name == "simpleperf" || version.to_lowercase().contains("simpleperf") {
        let help = target::invocation(&[program, "help", "record"]).run()?.text();
        return Ok(Some(Tool::Simpleperf {
            modern: help.contains("--start_profiling_fd") && help.contains("--clockid"),
        }));
    }
    // Some distributions' perf is a script that only says which package to install.
    Ok(version.find("perf version").map(|at| perf_version(&version[at..])))
}

/// The recorder to use, and how to call it.
pub fn recorder(wanted: Option<&str>, push: bool) -> Result<(Tool, String)> {
    if push {
        let path = target::push("push")?;
        let tool = identify(&path, wanted.filter(|name| *name == "simpleperf").unwrap_or_default())?;
        return Ok((tool.ok_or("the file given to --push does not run on the target as perf or simpleperf")?, path));
    }
    let names: &[&str] = match wanted {
        Some("builtin") => &[BUILTIN],
        Some(name) => &[name],
        None if target::property("android").is_some() => &["simpleperf", "perf"],
        None => &["perf", "simpleperf", BUILTIN],
    };
    for name in names {
        if target::which(name)?.is_some()
            && let Some(tool) = identify(name, name)?
        {
            return Ok((tool, name.to_string()));
        }
    }
    let missing = wanted.map_or("neither perf nor simpleperf".into(), |name| format!("no {name} recorder"));
    Err(Error::Failed(format!("the target has {missing}: install one, or upload one with --push FILE")))
}

/// Whether any counter hardware is there. When in doubt, the recorder is left to find out.
pub fn has_cycles() -> Result<bool> {
    let is_cpu =
        |name: &String| name.starts_with("cpu") || name.to_lowercase().starts_with("arm") || name.contains("pmu");
    Ok(target::list_folder("/sys/bus/event_source/devices")?.is_none_or(|units| units.iter().any(is_cpu)))
}

pub fn protect_properties() -> Result {
    SIMPLEPERF_PROPERTIES
        .iter()
        .try_for_each(|name| target::on_restore(&["setprop", name, target::run(&["getprop", name])?.trim()]))
}

/// Writes `value` to those of the files that exist and hold something else. A refusal is only a warning.
fn set_all(paths: Vec<String>, value: &str) -> Result {
    for (path, now) in paths.iter().zip(target::read_texts(&paths)?) {
        if let Some(Err(error)) =
            now.filter(|now| now.trim() != value).map(|now| target::set_from(path, now.trim(), value))
        {
            context::warn(&error.to_string());
        }
    }
    Ok(())
}

/// Holds every CPU online at its highest frequency, so that samples measure code and not the governor.
pub fn hold_cpus() -> Result {
    let numbered = |folder: &str, prefix: &str, file: &str| -> Result<Vec<String>> {
        let names = target::list_folder(folder)?.unwrap_or_default().into_iter();
        Ok(names
            .filter(|name| name.strip_prefix(prefix).is_some_and(|n| n.parse::<u32>().is_ok()))
            .map(|name| format!("{folder}/{name}/{file}"))
            .collect())
    };
    set_all(numbered(CPUS, "cpu", "online")?, "1")?;
    let policies = numbered(&format!("{CPUS}/cpufreq"), "policy", "scaling_governor")?;
    if !policies.is_empty() {
        return set_all(policies, "performance");
    }
    // Before Linux 4.4, CPUs of one cluster share a file through links, so each is read after the last was written.
    numbered(CPUS, "cpu", "cpufreq/scaling_governor")?
        .into_iter()
        .try_for_each(|path| set_all(vec![path], "performance"))
}

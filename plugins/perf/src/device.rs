//! Getting a target ready: its CPUs, and what simpleperf and Linux perf change by themselves.

use tracehost_sdk::{Result, context, recorder::script, target};

const CPUS: &str = "/sys/devices/system/cpu";
/// simpleperf sets these, and does not set them back.
const SIMPLEPERF_PROPERTIES: [&str; 4] = [
    "security.perf_harden",
    "debug.perf_event_max_sample_rate",
    "debug.perf_cpu_time_max_percent",
    "debug.perf_event_mlock_kb",
];
/// As root it writes these. The kernel refuses a new rate once the percentage is 0, so the rate is restored first.
const SIMPLEPERF_SETTINGS: [&str; 4] = [
    "/proc/sys/kernel/perf_event_max_sample_rate",
    "/proc/sys/kernel/perf_cpu_time_max_percent",
    "/proc/sys/kernel/perf_event_mlock_kb",
    "/proc/sys/kernel/perf_event_paranoid",
];
/// Takes pairs of a file and its value, and writes those that differ.
const RESTORE_SETTINGS: &str =
    r#"while [ $# -gt 0 ]; do [ "$(cat "$1")" = "$2" ] || echo "$2" >"$1" || exit; shift 2; done"#;

/// Prints each place where Linux perf would mount a file system that is not yet there.
const FREE_MOUNT_POINTS: &str = r#"grep -q " tracefs " /proc/mounts && exit
for place in /sys/kernel/tracing /sys/kernel/debug/tracing /sys/kernel/debug; do grep -q " $place " /proc/mounts || echo $place; done"#;
const UNMOUNT: &str = r#"for place; do ! grep -q " $place " /proc/mounts || umount -l "$place" || exit; done"#;

/// Linux perf mounts tracefs when it looks for tracepoints, and leaves it mounted.
pub fn protect_from_perf() -> Result {
    if target::property("root").is_none() {
        return Ok(());
    }
    let free = target::run(&script(FREE_MOUNT_POINTS, &[]))?;
    let places: Vec<&str> = free.lines().collect();
    if places.is_empty() { Ok(()) } else { target::on_restore(&script(UNMOUNT, &places)) }
}

/// Whether any counter hardware is there. When in doubt, the recorder is left to find out.
pub fn has_cycles() -> Result<bool> {
    let is_cpu =
        |name: &String| name.starts_with("cpu") || name.to_lowercase().starts_with("arm") || name.contains("pmu");
    Ok(target::list_folder("/sys/bus/event_source/devices")?.is_none_or(|units| units.iter().any(is_cpu)))
}

/// Journals all that simpleperf changes by itself.
pub fn protect_from_simpleperf() -> Result {
    if target::property("android").is_some() {
        for name in SIMPLEPERF_PROPERTIES {
            target::on_restore(&["setprop", name, target::run(&["getprop", name])?.trim()])?;
        }
    }
    if target::property("root").is_some() {
        let values = target::read_texts(&SIMPLEPERF_SETTINGS)?;
        let known =
            SIMPLEPERF_SETTINGS.iter().zip(&values).filter_map(|(path, value)| Some([*path, value.as_ref()?.trim()]));
        target::on_restore(&script(RESTORE_SETTINGS, &known.flatten().collect::<Vec<_>>()))?;
    }
    Ok(())
}

/// Writes `value` to those of the files that exist and hold something else. A refusal is only a warning.
fn set_all(paths: Vec<String>, value: &str) -> Result {
    for (path, now) in paths.iter().zip(target::read_texts(&paths)?) {
        if let Some(now) = now
            && now.trim() != value
            && let Err(error) = target::set_from(path, now.trim(), value)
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
    for path in numbered(CPUS, "cpu", "cpufreq/scaling_governor")? {
        set_all(vec![path], "performance")?;
    }
    Ok(())
}

//! Getting a target ready: its CPUs, and what Linux perf changes by itself.

use tracehost_sdk::{Result, context, recorder::script, target};

const CPUS: &str = "/sys/devices/system/cpu";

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

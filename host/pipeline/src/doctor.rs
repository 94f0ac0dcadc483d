//! What a target can record, and how to fix what it cannot. Looking changes nothing.

use crate::Host;
use anyhow::{Context, Result};
use tracehost_target::{Device, Spec};

/// One finding.
#[derive(Debug, serde::Serialize)]
pub struct Check {
    /// What was looked at.
    pub subject: &'static str,
    /// Whether it is usable as it is.
    pub ok: bool,
    /// What was found, and if it is not usable, what would help.
    pub finding: String,
}

const TRACEFS: [&str; 3] = ["/sys/kernel/tracing", "/sys/kernel/debug/tracing", "/d/tracing"];

fn check(subject: &'static str, found: Option<String>, otherwise: impl Into<String>) -> Check {
    Check { subject, ok: found.is_some(), finding: found.unwrap_or(otherwise.into()) }
}

fn examine(device: &Device) -> tracehost_target::Result<Vec<Check>> {
    let (facts, spec, is_root) = (&device.facts, device.spec(), device.is_root());
    let first_of =
        |programs: &[&str]| programs.iter().find_map(|program| device.which(program).transpose()).transpose();
    let level = |name: &str| {
        Ok::<_, tracehost_target::Error>(
            device.read_text(&format!("/proc/sys/kernel/{name}"))?.and_then(|text| text.parse::<i32>().ok()),
        )
    };
    let (paranoid, kptr) = (level("perf_event_paranoid")?, level("kptr_restrict")?.unwrap_or(0));
    let units = device.list("/sys/bus/event_source/devices")?.unwrap_or_default();
    let unit = |wanted: &dyn Fn(&str) -> bool| units.iter().find(|name| wanted(&name.to_lowercase())).cloned();
    let tracefs = TRACEFS
        .into_iter()
        .zip(device.read(&TRACEFS.map(|mount| format!("{mount}/tracing_on")))?)
        .find(|found| found.1.is_some());
    let allowed = |most: i32, what: &str| {
        paranoid
            .filter(|level| is_root || *level <= most)
            .map(|level| format!("{what} (perf_event_paranoid is {level})"))
    };
    let lower = |most: i32| match paranoid {
        None => "the kernel was built without CONFIG_PERF_EVENTS".into(),
        Some(_) if facts.android.is_some() => {
            if most > 0 { "run: adb shell setprop security.perf_harden 0" } else { "it needs root" }.into()
        }
        Some(_) => format!("run: sudo sysctl kernel.perf_event_paranoid={most}"),
    };
    let root_way = match spec {
        Spec::Local => "not root; to trace the whole machine, run tracehost with sudo",
        Spec::Adb(_) => "not root now; a run tries `adb root`, then `su`",
        Spec::Ssh(_) => "not root now; a run tries `sudo -n`",
    };
    let android = facts.android.as_ref().map_or(String::new(), |level| format!(", Android SDK {level}"));
    let sees_kernel =
        if is_root { kptr < 2 || spec != Spec::Local } else { kptr == 0 && paranoid.is_some_and(|level| level <= 1) };
    let own_recorder = (spec == Spec::Local).then(|| "tracehost's own".into());
    Ok(vec![
        check("target", Some(format!("{spec}: Linux {} on {}{android}", facts.kernel, facts.arch)), ""),
        check("root", is_root.then(|| "yes".into()), root_way),
        check(
            "recorder",
            first_of(&["simpleperf", "perf"])?.or(own_recorder),
            "neither perf nor simpleperf; install one, or use `perf --push FILE`",
        ),
        check("own processes", allowed(2, "can be sampled"), lower(2)),
        check("all CPUs", allowed(0, "can be sampled"), lower(0)),
        check(
            "cycle counter",
            unit(&|name| name.starts_with("cpu") || name.starts_with("arm") || name.contains("pmu")),
            "none, so cpu-clock is sampled",
        ),
        check(
            "kernel symbols",
            sees_kernel.then(|| "can be read".into()),
            "hidden by kptr_restrict or perf_event_paranoid; record as root, or give --kallsyms FILE",
        ),
        check(
            "ftrace",
            tracefs.map(|found| found.0.into()),
            if is_root {
                "run there: mount -t tracefs nodev /sys/kernel/tracing"
            } else {
                "tracefs cannot be read; it needs root"
            },
        ),
        check(
            "app markers",
            first_of(&["atrace"])?,
            "no atrace, which only Android has; `ftrace --markers` keeps what programs write themselves",
        ),
        check(
            "Intel PT",
            unit(&|name| name == "intel_pt"),
            "none; it needs an Intel CPU, and most virtual machines hide it",
        ),
        check(
            "OProfile",
            first_of(&["/system/xbin/opcontrol", "opcontrol"])?,
            "no opcontrol, which only old systems have",
        ),
    ])
}

impl Host {
    /// Looks a target over.
    pub fn doctor(&self, spec: &Spec) -> Result<Vec<Check>> {
        let device = Device::connect(spec).with_context(|| spec.to_string())?;
        let mut checks = examine(&device).with_context(|| spec.to_string())?;
        let is_clean = tracehost_target::pending(&self.journals())?
            .iter()
            .all(|journal| journal.target != device.spec().to_string());
        checks.push(check(
            "earlier runs",
            is_clean.then(|| "left nothing to restore".into()),
            "left it changed; run: tracehost restore",
        ));
        Ok(checks)
    }
}

//! Finding tracefs, and setting one of its buffers up.

use crate::selection::Offer;
use std::collections::BTreeSet;
use tracehost_sdk::{Result, context, target};

const MOUNTS: [&str; 3] = ["/sys/kernel/tracing", "/sys/kernel/debug/tracing", "/d/tracing"];
const INSTANCE: &str = "instances/tracehost";

/// Where tracefs is, and what can be traced.
pub fn find() -> Result<(String, Offer)> {
    let has_root = target::request_root()?;
    let found = MOUNTS
        .iter()
        .find_map(|mount| Some((mount, target::read_text(&format!("{mount}/available_events")).transpose()?)));
    let Some((mount, events)) = found else {
        let fix =
            if has_root { "mount it with `mount -t tracefs tracefs /sys/kernel/tracing`" } else { "it needs root" };
        return Err(format!("tracefs cannot be read at {}: {fix}", MOUNTS.join(", ")).into());
    };
    let pairs = |text: &str, separator| {
        text.lines()
            .filter_map(|line| line.split_once(separator))
            .map(|(a, b)| (a.trim().into(), b.trim().into()))
            .collect()
    };
    let atrace = target::which("atrace")?.map(|_| target::run(&["atrace", "--list_categories"])).transpose()?;
    Ok((mount.to_string(), Offer { events: pairs(&events?, ":"), atrace: atrace.map(|list| pairs(&list, " - ")) }))
}

/// A ring buffer that is ours for the run.
pub struct Buffer {
    pub folder: String,
    pub cpus: Vec<u32>,
    /// By the name that perf has for it, where it has one.
    pub clock: String,
}

impl Buffer {
    /// Takes an instance, or the top-level buffer if markers are wanted or there are no instances. Tracing is left off.
    pub fn take(mount: &str, needs_top: bool, kilobytes: u64, events: &BTreeSet<String>) -> Result<Self> {
        let instance = format!("{mount}/{INSTANCE}");
        let made =
            !needs_top && target::create_folder(&instance).inspect_err(|problem| context::debug(problem)).is_ok();
        let folder = if made { instance } else { mount.into() };
        let names = [
            "tracing_on",
            "current_tracer",
            "set_event",
            "buffer_size_kb",
            "trace_clock",
            "options/overwrite",
            "options/markers",
            "options/record-tgid",
        ];
        let now = target::read_texts(&names.map(|name| format!("{folder}/{name}")))?;
        let now = |name: &str| {
            names.iter().zip(&now).find(|pair| *pair.0 == name).and_then(|pair| pair.1.as_deref()).map(str::trim)
        };
        let (is_on, enabled) = (now("tracing_on") == Some("1"), now("set_event").unwrap_or_default());
        if now("current_tracer").is_some_and(|tracer| tracer != "nop") || (is_on && !enabled.is_empty()) {
            return Err(format!("another tracer is using the top-level buffer in {mount}; stop that one, or leave out markers and atrace's categories").into());
        }
        let set = |name: &str, original: &str, value: &str| {
            if original == value { Ok(()) } else { target::set_from(&format!("{folder}/{name}"), original, value) }
        };
        set("tracing_on", if is_on { "1" } else { "0" }, "0")?;
        // Opening this file to write empties the buffer, now and again at the end.
        target::set_from(&format!("{folder}/trace"), "", "")?;
        // Until its first use the buffer is tiny, and shows as "7 (expanded: 1408)".
        let size = now("buffer_size_kb")
            .and_then(|size| size.trim_end_matches(')').rsplit(' ').next())
            .filter(|size| size.parse::<u64>().is_ok());
        set(
            "buffer_size_kb",
            size.ok_or("its CPUs' buffers differ in size, which could not be put back")?,
            &kilobytes.to_string(),
        )?;
        let clocks = now("trace_clock").unwrap_or("[local]");
        let current = clocks.split(['[', ']']).nth(1).unwrap_or("local");
        let clock = ["boot", "mono", "global"]
            .into_iter()
            .find(|clock| clocks.split([' ', '[', ']']).any(|offered| offered == *clock))
            .unwrap_or(current);
        set("trace_clock", current, clock)?;
        // When the oldest events are overwritten, the kernel counts them and marks the place.
        for option in ["options/overwrite", "options/markers", "options/record-tgid"] {
            now(option).map_or(Ok(()), |original| set(option, original, "1"))?;
        }
        enable(&folder, enabled, events)?;
        let mut cpus: Vec<u32> = target::list_folder(&format!("{folder}/per_cpu"))?
            .iter()
            .flatten()
            .filter_map(|name| name.strip_prefix("cpu")?.parse().ok())
            .collect();
        cpus.sort_unstable();
        let clock = [("boot", "boottime"), ("mono", "monotonic")]
            .into_iter()
            .find(|pair| pair.0 == clock)
            .map_or(clock, |pair| pair.1);
        let mut buffer = Self { folder, cpus, clock: clock.into() };
        // A CPU that has never been online has a folder and no buffer.
        buffer.cpus = buffer.stats()?.into_iter().map(|stats| stats.0).collect();
        Ok(buffer)
    }

    pub fn switch(&self, on: bool) -> Result {
        target::set_from(&format!("{}/tracing_on", self.folder), "0", if on { "1" } else { "0" })
    }

    /// Each CPU's statistics, as the kernel prints them.
    pub fn stats(&self) -> Result<Vec<(u32, String)>> {
        let paths: Vec<String> =
            self.cpus.iter().map(|cpu| format!("{}/per_cpu/cpu{cpu}/stats", self.folder)).collect();
        Ok(self.cpus.iter().zip(target::read_texts(&paths)?).filter_map(|(cpu, stats)| Some((*cpu, stats?))).collect())
    }
}

/// Writing `set_event` replaces all that is on. A list too long for one command goes by each event's own file.
fn enable(folder: &str, enabled: &str, events: &BTreeSet<String>) -> Result {
    let (mut list, mut rest) = (String::new(), events.iter());
    while list.len() < 2400
        && let Some(event) = rest.next()
    {
        list += &format!("{} ", event.replace('/', ":"));
    }
    target::set_from(&format!("{folder}/set_event"), &enabled.replace('\n', " "), list.trim_end())?;
    rest.try_for_each(|event| target::set_from(&format!("{folder}/events/{event}/enable"), "0", "1"))
}

/// The sum of the lines of `stats` with these names.
pub fn count(stats: &str, names: &[&str]) -> u64 {
    stats
        .lines()
        .filter_map(|line| line.split_once(": "))
        .filter(|line| names.contains(&line.0))
        .filter_map(|line| line.1.trim().parse::<u64>().ok())
        .sum()
}

//! Setting one of tracefs's buffers up.

use crate::{
    atrace,
    offer::{Access, Events, system_of},
    selection::Selection,
};
use std::collections::{BTreeMap, BTreeSet};
use tracehost_sdk::{Result, context, target};

const INSTANCE: &str = "instances/tracehost";
/// When the oldest events are overwritten, the kernel counts them and marks the place.
const OPTIONS: [&str; 3] = ["options/overwrite", "options/markers", "options/record-tgid"];
const SETTINGS: [&str; 4] = ["tracing_on", "current_tracer", "buffer_size_kb", "trace_clock"];
/// How long a list of events one command may carry, for an old adbd's sake.
const MAX_LIST_BYTES: usize = 2400;

/// What a buffer is wanted for.
pub struct Request {
    /// Whether an instance will not do.
    pub needs_top: bool,
    pub kilobytes: u64,
    /// The kernel's names of clocks, the best first.
    pub clocks: [&'static str; 3],
}

/// A setting, as it was found and as it is wanted.
struct Change {
    file: &'static str,
    original: String,
    value: String,
}

/// A ring buffer that is ours for the run.
pub struct Buffer {
    pub folder: String,
    pub cpus: Vec<u32>,
    /// By the name that perf has for it, where it has one.
    pub clock: String,
}

/// The changes to make to a buffer whose readable settings are `now`, and the clock that it then has.
fn plan_changes(now: &BTreeMap<&str, String>, request: &Request) -> Result<(Vec<Change>, String)> {
    let change = |file, original: &str, value: &str| Change { file, original: original.into(), value: value.into() };
    // Until its first use the buffer is tiny, and shows as "7 (expanded: 1408)".
    let size = now.get("buffer_size_kb").and_then(|size| size.trim_end_matches(')').rsplit(' ').next());
    let Some(size) = size.filter(|size| size.parse::<u64>().is_ok()) else {
        return Err("buffer_size_kb cannot be read, or differs between CPUs, so it could not be restored".into());
    };
    let offered = now.get("trace_clock").map_or("[local]", String::as_str);
    let current = offered.split(['[', ']']).nth(1).unwrap_or("local");
    let is_offered = |clock: &&str| offered.split([' ', '[', ']']).any(|name| name == *clock);
    let clock = request.clocks.into_iter().find(is_offered).unwrap_or(current);
    let mut changes =
        vec![change("buffer_size_kb", size, &request.kilobytes.to_string()), change("trace_clock", current, clock)];
    changes.extend(OPTIONS.into_iter().filter_map(|option| Some(change(option, now.get(option)?, "1"))));
    Ok((changes, clock.into()))
}

impl Buffer {
    /// Takes an instance, or else the top-level buffer, and turns the selected events on. Tracing is left off. What the
    /// vendor's HAL turns on is added to the selection, and so is what is refused.
    pub fn take(mount: &str, request: &Request, events: &Events, selection: &mut Selection) -> Result<Self> {
        let instance = format!("{mount}/{INSTANCE}");
        let is_instance = !request.needs_top
            && events.has_list
            && target::create_folder(&instance).inspect_err(|problem| context::debug(problem)).is_ok();
        let folder = if is_instance { instance } else { mount.into() };
        let mut buffer = Self { cpus: list_cpus(&folder)?, folder, clock: String::new() };
        // A CPU that has never been online has a folder and no buffer.
        buffer.cpus = buffer.stats()?.into_iter().map(|(cpu, _)| cpu).collect();

        let now = buffer.read(&[&SETTINGS[..], &OPTIONS].concat())?;
        let enabled = if is_instance { BTreeSet::new() } else { events.enabled.clone() };
        let is_on = now.get("tracing_on").is_some_and(|switch| switch == "1");
        let has_tracer = now.get("current_tracer").is_some_and(|tracer| tracer != "nop");
        if has_tracer || (is_on && !enabled.is_empty()) || (is_on && !events.has_list && buffer.is_filling()?) {
            let way_round =
                if events.has_list { ", or leave out markers, atrace's categories and --function-graph" } else { "" };
            return Err(
                format!("another tracer is using the top-level buffer in {mount}; stop that one{way_round}").into()
            );
        }
        buffer.set("tracing_on", if is_on { "1" } else { "0" }, "0")?;
        // Opening this file to write empties the buffer, now and again at the end.
        buffer.set("trace", "", "")?;
        let (changes, clock) = plan_changes(&now, request)?;
        let has_hal = !selection.for_hal.is_empty();
        for Change { file, original, value } in &changes {
            if (original != value || has_hal) && buffer.set(file, original, value).is_err() {
                if *file == "buffer_size_kb" && events.has_list {
                    return Err(format!("the kernel has no room for buffers of {value} KB: lower --buffer-size").into());
                }
                selection.refused.insert(file.to_string());
            }
        }
        if has_hal {
            let by_hal = buffer.start_hal(&changes, selection)?;
            selection.events.extend(by_hal.difference(&enabled).cloned());
        }
        buffer.enable(events, &enabled, selection)?;
        buffer.clock = match clock.as_str() {
            _ if selection.refused.contains("trace_clock") => "local".into(),
            "boot" => "boottime".into(),
            "mono" => "monotonic".into(),
            _ => clock,
        };
        Ok(buffer)
    }

    /// Gives the events that are then on.
    fn start_hal(&self, changes: &[Change], selection: &Selection) -> Result<BTreeSet<String>> {
        if let Err(problem) = atrace::start_hal(&selection.for_hal) {
            context::warn(&format!("the vendor's events are left out: {problem}"));
        }
        self.turn_off()?;
        self.set("trace", "", "")?;
        for change in changes.iter().filter(|change| !selection.refused.contains(change.file)) {
            self.set(change.file, &change.original, &change.value)?;
        }
        Ok(Events::read(&self.folder)?.enabled)
    }

    /// Those of these files that can be read, without the white space around their text.
    pub fn read<'a>(&self, files: &[&'a str]) -> Result<BTreeMap<&'a str, String>> {
        let paths: Vec<String> = files.iter().map(|file| format!("{}/{file}", self.folder)).collect();
        let texts = files.iter().zip(target::read_texts(&paths)?);
        Ok(texts.filter_map(|(file, text)| Some((*file, text?.trim().into()))).collect())
    }

    /// Writes a setting, which is restored to `original` when the run ends.
    pub fn set(&self, file: &str, original: &str, value: &str) -> Result {
        target::set_from(&format!("{}/{file}", self.folder), original, value)
    }

    pub fn turn_on(&self) -> Result {
        self.set("tracing_on", "0", "1")
    }

    pub fn turn_off(&self) -> Result {
        self.set("tracing_on", "0", "0")
    }

    /// Each CPU's statistics, as the kernel prints them.
    pub fn stats(&self) -> Result<Vec<(u32, String)>> {
        let paths: Vec<String> =
            self.cpus.iter().map(|cpu| format!("{}/per_cpu/cpu{cpu}/stats", self.folder)).collect();
        Ok(self.cpus.iter().zip(target::read_texts(&paths)?).filter_map(|(cpu, stats)| Some((*cpu, stats?))).collect())
    }

    /// Whether events are arriving. That gives away a tracer whose settings this user cannot read.
    fn is_filling(&self) -> Result<bool> {
        let written = || -> Result<u64> {
            Ok(self.stats()?.iter().map(|(_, stats)| count(stats, &["entries", "overrun", "read events"])).sum())
        };
        let before = written()?;
        context::sleep(50);
        Ok(written()? != before)
    }

    /// Leaves exactly the selected events on. `enabled` are those that were on before the run.
    fn enable(&self, events: &Events, enabled: &BTreeSet<String>, selection: &mut Selection) -> Result {
        if events.has_list {
            return self.enable_by_list(enabled, &selection.events);
        }
        let switch_of = |event: &String| match events.access.get(event) {
            Some(Access::WithSystem) => Some(system_of(event).to_string()),
            Some(Access::Alone) => Some(event.clone()),
            Some(Access::Refused) | None => None,
        };
        let wanted: BTreeSet<String> = selection.events.iter().filter_map(switch_of).collect();
        let before: BTreeSet<String> = enabled.iter().filter_map(switch_of).collect();
        for switch in before.difference(&wanted) {
            self.set(&format!("events/{switch}/enable"), "1", "0")?;
        }
        for switch in wanted {
            let original = if before.contains(&switch) { "1" } else { "0" };
            if self.set(&format!("events/{switch}/enable"), original, "1").is_err() {
                selection.refused.insert(switch);
            }
        }
        Ok(())
    }

    /// Writing `set_event` replaces all that is on. What does not fit into one command goes by each event's own file.
    fn enable_by_list(&self, enabled: &BTreeSet<String>, wanted: &BTreeSet<String>) -> Result {
        let mut list = String::new();
        let mut rest = wanted.iter();
        while list.len() < MAX_LIST_BYTES
            && let Some(event) = rest.next()
        {
            list += &format!("{} ", event.replace('/', ":"));
        }
        let original = Vec::from_iter(enabled.iter().map(|event| event.replace('/', ":"))).join(" ");
        self.set("set_event", &original, list.trim_end())?;
        for event in rest {
            self.set(&format!("events/{event}/enable"), "0", "1")?;
        }
        Ok(())
    }
}

fn list_cpus(folder: &str) -> Result<Vec<u32>> {
    let names = target::list_folder(&format!("{folder}/per_cpu"))?.unwrap_or_default();
    let mut cpus: Vec<u32> = names.iter().filter_map(|name| name.strip_prefix("cpu")?.parse().ok()).collect();
    cpus.sort_unstable();
    Ok(cpus)
}

/// The sum of the lines of `stats` with these names.
pub fn count(stats: &str, names: &[&str]) -> u64 {
    stats
        .lines()
        .filter_map(|line| line.split_once(": "))
        .filter(|(name, _)| names.contains(name))
        .filter_map(|(_, value)| value.trim().parse::<u64>().ok())
        .sum()
}

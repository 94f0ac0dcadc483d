//! Finding tracefs, and what this user may trace with it.

use std::collections::{BTreeMap, BTreeSet};
use tracehost_android::categories;
use tracehost_sdk::{Result, recorder::script, target};

const VENDOR_CATEGORIES: &str = "/vendor/etc/atrace/atrace_categories.txt";

/// How an event can be turned on.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Access {
    Alone,
    /// Only together with the rest of its system, as Android allows for `cgroup`.
    WithSystem,
    Refused,
}

/// The kernel's events, each as `SYSTEM/EVENT`.
#[derive(Debug, Default)]
pub struct Events {
    pub access: BTreeMap<String, Access>,
    /// Those that are on in the top-level buffer.
    pub enabled: BTreeSet<String>,
    /// Whether `set_event` is open to this user. If not, each event has to be turned on by its own file.
    pub has_list: bool,
}

/// What a target offers.
#[derive(Debug, Default)]
pub struct Offer {
    pub events: Events,
    /// atrace's categories with their descriptions, if it has atrace.
    pub atrace: Option<Vec<(String, String)>>,
    /// The categories that the vendor's file defines, each with a pattern of its events.
    pub vendor: Vec<(String, String)>,
}

impl Events {
    pub fn read(mount: &str) -> Result<Self> {
        let lists = target::read_texts(&["available_events", "set_event"].map(|name| format!("{mount}/{name}")))?;
        let names = |list: &str| list.lines().map(|line| line.trim().replace(':', "/")).collect::<BTreeSet<_>>();
        if let [Some(available), Some(enabled)] = &lists[..]
            && target::property("root").is_some()
        {
            let access = names(available).into_iter().map(|name| (name, Access::Alone)).collect();
            return Ok(Self { access, enabled: names(enabled), has_list: true });
        }
        Ok(Self::from_folders(&target::run(&script(include_str!("events.sh"), &[mount]))?))
    }

    /// Reads what `events.sh` prints.
    pub fn from_folders(listing: &str) -> Self {
        let states: BTreeMap<&str, &str> = listing.lines().filter_map(|line| line.split_once(' ')).collect();
        let mut events = Self::default();
        for (name, state) in &states {
            // The events of `ftrace` are the tracers' own, and have no switch.
            let Some((system, _)) = name.split_once('/').filter(|(system, _)| *system != "ftrace") else { continue };
            let (access, state) = match (*state, states.get(system).copied()) {
                ("-", Some(state @ ("0" | "1"))) => (Access::WithSystem, state),
                ("-", _) => (Access::Refused, "0"),
                (state, _) => (Access::Alone, state),
            };
            events.access.insert(name.to_string(), access);
            if state.starts_with('1') {
                events.enabled.insert(name.to_string());
            }
        }
        events
    }

    /// The events of the system that `event` is in.
    pub fn siblings<'a>(&'a self, event: &'a str) -> impl Iterator<Item = &'a String> {
        self.access.keys().filter(move |other| system_of(other) == system_of(event))
    }
}

pub fn system_of(event: &str) -> &str {
    event.split('/').next().unwrap_or(event)
}

/// A category's name starts a line, and each of its events or systems follows on an indented one.
fn parse_vendor_file(text: &str) -> Vec<(String, String)> {
    let mut patterns = Vec::new();
    let mut category = "";
    for line in text.lines().filter(|line| !line.trim().is_empty()) {
        if line.starts_with([' ', '\t']) {
            let whole_system = if line.contains('/') { "" } else { "/*" };
            patterns.push((category.into(), format!("{}{whole_system}", line.trim())));
        } else {
            category = line.trim();
        }
    }
    patterns
}

impl Offer {
    pub fn read(mount: &str) -> Result<Self> {
        let mut offer = Self { events: Events::read(mount)?, ..Self::default() };
        if target::which("atrace")?.is_some() {
            offer.atrace = Some(categories::parse_listing(&target::run(&["atrace", "--list_categories"])?));
            offer.vendor = parse_vendor_file(&target::read_text(VENDOR_CATEGORIES)?.unwrap_or_default());
        }
        Ok(offer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_vendors_category_names_events_and_whole_systems() {
        let patterns = parse_vendor_file("gfx\n mali/job_start\n\n\tdpu\r\nmemory\n dmabuf/heap");
        let patterns: Vec<String> = patterns.iter().map(|(name, pattern)| format!("{name} {pattern}")).collect();
        assert_eq!(patterns, ["gfx mali/job_start", "gfx dpu/*", "memory dmabuf/heap"]);
    }
}

//! From the user's words to kernel events and atrace categories. Nothing here touches a target.

use crate::offer::{Access, Offer, system_of};
use std::collections::BTreeSet;
use tracehost_android::categories;
use wildcard::Wildcard;

/// An event without its system, or a whole system's name.
pub fn short_name(pattern: &str) -> &str {
    match pattern.split_once('/') {
        Some((system, "*")) => system,
        Some((_, event)) => event,
        None => pattern,
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Selection {
    /// As `system/event`.
    pub events: BTreeSet<String>,
    /// Every category that was asked for.
    pub categories: BTreeSet<String>,
    /// Those whose markers atrace has to turn on.
    pub for_atrace: BTreeSet<String>,
    /// Those whose kernel events only the vendor's HAL knows.
    pub for_hal: BTreeSet<String>,
    pub markers: bool,
    /// What was asked for and this target lacks.
    pub lacking: BTreeSet<String>,
    /// What was asked for and this user may not turn on.
    pub refused: BTreeSet<String>,
}

impl Selection {
    /// One warning about all that is left out.
    pub fn skipped(&self) -> Option<String> {
        let parts = [("what this target lacks", &self.lacking), ("what needs root", &self.refused)];
        let parts = parts.iter().filter(|(_, names)| !names.is_empty());
        let parts: Vec<String> = parts
            .map(|(what, names)| format!("{what}: {}", Vec::from_iter(names.iter().cloned()).join(", ")))
            .collect();
        (!parts.is_empty()).then(|| format!("skipping {}", parts.join("; and ")))
    }
}

impl Offer {
    /// The events that `SYSTEM/EVENT` or `EVENT` matches. Either part may hold `*` and `?`.
    pub fn find(&self, pattern: &str) -> Vec<&String> {
        let (system, event) = pattern.split_once(['/', ':']).unwrap_or(("*", pattern));
        let Ok(system) = Wildcard::new(system.as_bytes()) else { return Vec::new() };
        let Ok(event) = Wildcard::new(event.as_bytes()) else { return Vec::new() };
        let is_match =
            |name: &&String| system.is_match(system_of(name).as_bytes()) && event.is_match(short_name(name).as_bytes());
        self.events.access.keys().filter(is_match).collect()
    }

    /// The patterns of a category's kernel events: the usual ones, and the vendor's.
    pub fn patterns_of(&self, category: &str) -> Vec<String> {
        let vendors = self.vendor.iter().filter(|(name, _)| name == category).map(|(_, pattern)| pattern.clone());
        let mut patterns = categories::kernel_events(category);
        let throttled = self.events.access.get(categories::THROTTLED_RSS_STAT);
        if throttled.is_some_and(|access| *access != Access::Refused) {
            patterns.retain(|pattern| pattern != categories::RSS_STAT);
        }
        patterns.extend(vendors);
        patterns
    }

    fn add_events(&self, pattern: &str, label: &str, selection: &mut Selection) {
        let found = self.find(pattern);
        if found.is_empty() {
            selection.lacking.insert(label.into());
        }
        let is_refused = |event: &&String| self.events.access[*event] == Access::Refused;
        let is_all_refused = found.iter().all(is_refused);
        for event in found {
            match self.events.access[event] {
                Access::Alone => {
                    selection.events.insert(event.clone());
                }
                Access::WithSystem => selection.events.extend(self.events.siblings(event).cloned()),
                Access::Refused => {
                    selection.refused.insert(if is_all_refused { label } else { short_name(event) }.into());
                }
            }
        }
    }

    /// False: the word is no category.
    fn add_category(&self, word: &str, selection: &mut Selection) -> bool {
        let patterns = self.patterns_of(word);
        for pattern in &patterns {
            self.add_events(pattern, short_name(pattern), selection);
        }
        let listed: Vec<_> = self.atrace.iter().flatten().filter(|(name, _)| name == word).collect();
        for (_, description) in &listed {
            if description.ends_with("(HAL)") {
                selection.for_hal.insert(word.into());
            } else if categories::has_markers(word) || patterns.is_empty() {
                selection.for_atrace.insert(word.into());
            }
        }
        if listed.is_empty() && categories::has_markers(word) {
            selection.lacking.insert(word.into());
        }
        !patterns.is_empty() || !listed.is_empty() || categories::has_markers(word)
    }

    pub fn select(&self, words: &[String]) -> Result<Selection, String> {
        let mut selection = Selection::default();
        for word in words {
            if word == "ftrace/print" {
                selection.markers = true;
            } else if self.add_category(word, &mut selection) {
                selection.categories.insert(word.clone());
            } else {
                self.check_spelling(word)?;
                self.add_events(word, word, &mut selection);
            }
        }
        Ok(selection)
    }

    /// A `SYSTEM/EVENT` that matches nothing, and is no slip for another, is an event that this kernel lacks.
    fn check_spelling(&self, word: &str) -> Result<(), String> {
        if !self.find(word).is_empty() {
            return Ok(());
        }
        let hint = match self.nearest(word) {
            Some(near) => format!("did you mean `{near}`?"),
            None if word.contains(['/', ':']) => return Ok(()),
            None => "see --list-categories".into(),
        };
        Err(format!("`{word}` is neither a category nor an event; {hint}"))
    }

    fn nearest(&self, word: &str) -> Option<String> {
        let listed = self.atrace.iter().flatten().map(|(name, _)| name.clone());
        let spellings = |name: &String| [short_name(name).into(), name.clone(), format!("{}/*", system_of(name))];
        let names =
            categories::names().map(String::from).chain(listed).chain(self.events.access.keys().flat_map(spellings));
        let word = word.replace(':', "/");
        let scored =
            names.map(|name| (if name == format!("{word}/*") { 0 } else { strsim::osa_distance(&word, &name) }, name));
        scored.filter(|(distance, _)| *distance <= (word.len() / 4).clamp(1, 2)).min().map(|(_, name)| name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::offer::Events;

    fn select(words: &str) -> Result<Selection, String> {
        let listing = "sched -\nsched/sched_switch 0\nirq/softirq_entry 0\nirq/irq_handler_entry 0\npower/cpu_idle 0\n\
                       cgroup 0\ncgroup/cgroup_mkdir -\ncgroup/cgroup_rmdir -\nworkqueue -\nworkqueue/start -\n\
                       gpu_mem/gpu_mem_total 0\nmali/job 0\nkmem/rss_stat 0\nsynthetic/rss_stat_throttled 0";
        let offer = Offer {
            events: Events::from_folders(listing),
            atrace: Some(categories::parse_listing(
                "gfx - Graphics\ngfx - (VENDOR)\nacme - Acme (HAL)\nidle - CPU Idle",
            )),
            vendor: vec![("gfx".into(), "mali/*".into())],
        };
        offer.select(&words.split(' ').map(String::from).collect::<Vec<_>>())
    }

    fn joined(names: &BTreeSet<String>) -> String {
        Vec::from_iter(names.iter().cloned()).join(" ")
    }

    #[test]
    fn categories_events_and_patterns_are_told_apart() {
        let selection = select("idle irq/* sched:sched_switch acme view thermal/trip").unwrap();
        assert_eq!(
            joined(&selection.events),
            "irq/irq_handler_entry irq/softirq_entry power/cpu_idle sched/sched_switch"
        );
        assert_eq!([joined(&selection.for_hal), joined(&selection.lacking)], ["acme", "thermal/trip view"]);
        assert!(selection.for_atrace.is_empty());
    }

    #[test]
    fn a_category_has_its_markers_its_kernel_events_and_the_vendors() {
        let selection = select("gfx").unwrap();
        assert_eq!(
            [joined(&selection.events), joined(&selection.for_atrace)],
            ["gpu_mem/gpu_mem_total mali/job", "gfx"]
        );
    }

    #[test]
    fn what_is_refused_is_named_and_an_event_without_a_switch_brings_its_system() {
        let selection = select("workq cgroup_mkdir").unwrap();
        assert_eq!(joined(&selection.events), "cgroup/cgroup_mkdir cgroup/cgroup_rmdir");
        assert_eq!(selection.skipped().unwrap(), "skipping what needs root: workqueue");
    }

    #[test]
    fn raw_rss_stat_is_recorded_beside_the_throttled_one_only_by_name() {
        assert_eq!(joined(&select("memory").unwrap().events), "gpu_mem/gpu_mem_total synthetic/rss_stat_throttled");
        assert!(select("memory rss_stat").unwrap().events.contains("kmem/rss_stat"));
    }

    #[test]
    fn a_slip_gets_a_suggestion() {
        assert!(select("shced").unwrap_err().ends_with("did you mean `sched`?"));
        assert!(select("sched/sched_swich").unwrap_err().ends_with("did you mean `sched/sched_switch`?"));
    }
}

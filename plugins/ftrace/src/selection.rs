//! From the user's words to kernel events and atrace categories. Nothing here touches a target.

use std::collections::BTreeSet;

/// atrace's categories that turn on kernel events. A word is an event, or a whole system; `a{b,c}` is `ab` and `ac`.
pub const KERNEL_CATEGORIES: [(&str, &str); 14] = [
    ("binder_driver", "binder_{set_priority,transaction,transaction_alloc_buf,transaction_received}"),
    ("binder_lock", "binder_{lock,locked,unlock}"),
    ("disk", "block_rq_{issue,complete} ext4_da_write_{begin,end} f2fs_write_{begin,end} f2fs_sync_file_{enter,exit}"),
    ("freq", "cpu_frequency{,_limits} clk_{enable,disable,set_rate} clock_{enable,disable,set_rate}"),
    ("idle", "cpu_idle"),
    ("irq", "softirq_{entry,exit} tasklet_{entry,exit}"),
    ("load", "cpufreq_interactive"),
    ("membus", "memory_bus"),
    ("memory", "rss_stat ion_heap_{grow,shrink}"),
    ("memreclaim", "mm_vmscan_direct_reclaim_{begin,end} mm_vmscan_kswapd_{wake,sleep}"),
    ("pagecache", "mm_filemap_{add_to,delete_from}_page_cache"),
    ("regulators", "regulator_{enable,disable,set_voltage}{,_complete} regulator_enable_delay"),
    (
        "sched",
        "sched_{switch,waking,blocked_reason,pi_setprio,process_exit} task_{newtask,rename} oom_score_adj_update \
         cgroup_{mkdir,rmdir,rename,release,remount,attach_task,transfer_tasks,setup_root,destroy_root}",
    ),
    ("workq", "workqueue_{queue,activate}_work workqueue_execute_{start,end}"),
];

/// Categories that only Android's own code writes. They are known by name even where no atrace lists them.
const USER_CATEGORIES: &str = "gfx input view webview wm am sm audio video camera hal res dalvik rs bionic power pm ss database \
                               network adb vibrator aidl nnapi rro core_services pdx sync i2c ion";

pub fn expand(words: &str) -> Vec<String> {
    let word = |word: &str| match word.split_once('{').and_then(|(head, rest)| Some((head, rest.split_once('}')?))) {
        Some((head, (choices, tail))) => {
            choices.split(',').flat_map(|choice| expand(&format!("{head}{choice}{tail}"))).collect()
        }
        None => vec![word.to_string()],
    };
    words.split_whitespace().flat_map(word).collect()
}

fn matches(pattern: &str, name: &str) -> bool {
    match pattern.split_once('*') {
        Some((head, tail)) => name
            .strip_prefix(head)
            .is_some_and(|rest| (0..=rest.len()).any(|at| rest.get(at..).is_some_and(|rest| matches(tail, rest)))),
        None => pattern == name,
    }
}

/// What a target offers.
pub struct Offer {
    /// System and event.
    pub events: Vec<(String, String)>,
    /// atrace's categories with their descriptions, if it has atrace.
    pub atrace: Option<Vec<(String, String)>>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Selection {
    /// As `system/event`.
    pub events: BTreeSet<String>,
    /// Every category that was asked for.
    pub categories: BTreeSet<String>,
    /// Those that atrace has to turn on.
    pub for_atrace: BTreeSet<String>,
    pub markers: bool,
    /// What was asked for and this target lacks.
    pub skipped: Vec<String>,
}

impl Offer {
    pub fn find(&self, wanted: impl Fn(&str, &str) -> bool) -> Vec<String> {
        self.events
            .iter()
            .filter(|(system, event)| wanted(system, event))
            .map(|(system, event)| format!("{system}/{event}"))
            .collect()
    }

    pub fn named(&self, name: &str) -> Vec<String> {
        self.find(|system, event| event == name || system == name)
    }

    pub fn select(&self, words: &[String]) -> Result<Selection, String> {
        let mut selection = Selection::default();
        for word in words {
            let mut add = |name: &str, found: Vec<String>| {
                selection.skipped.extend(found.is_empty().then(|| name.into()));
                selection.events.extend(found);
            };
            if let Some((_, events)) = KERNEL_CATEGORIES.iter().find(|category| category.0 == word) {
                expand(events).iter().for_each(|name| add(name, self.named(name)));
            } else if self.atrace.iter().flatten().any(|category| category.0 == *word) {
                selection.for_atrace.insert(word.clone());
            } else if USER_CATEGORIES.split_whitespace().any(|name| name == word) {
                add(word, Vec::new());
            } else if word == "ftrace/print" {
                selection.markers = true;
                continue;
            } else {
                let parts = word.split_once(['/', ':']);
                let found = self.find(|system, event| {
                    parts.map_or_else(
                        || matches(word, event),
                        |parts| matches(parts.0, system) && matches(parts.1, event),
                    )
                });
                // An event of a system that exists, and is no slip for another, is one that this kernel lacks.
                let near = self.nearest(word).filter(|_| found.is_empty());
                if found.is_empty() && (parts.is_none() || near.is_some()) {
                    let hint = near.map_or("see --list-categories".into(), |near| format!("did you mean `{near}`?"));
                    return Err(format!("`{word}` is neither a category nor an event; {hint}"));
                }
                add(word, found);
                continue;
            }
            selection.categories.insert(word.clone());
        }
        Ok(selection)
    }

    fn nearest(&self, word: &str) -> Option<String> {
        let categories = KERNEL_CATEGORIES.iter().map(|category| category.0).chain(USER_CATEGORIES.split_whitespace());
        let categories =
            categories.chain(self.atrace.iter().flatten().map(|category| category.0.as_str())).map(String::from);
        let events = self
            .events
            .iter()
            .flat_map(|(system, event)| [event.clone(), format!("{system}/{event}"), format!("{system}/*")]);
        let word = word.replace(':', "/");
        let scored = categories
            .chain(events)
            .map(|name| (if name == format!("{word}/*") { 0 } else { strsim::osa_distance(&word, &name) }, name));
        scored.filter(|(distance, _)| *distance <= (word.len() / 4).clamp(1, 2)).min().map(|(_, name)| name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn select(words: &str) -> Result<Selection, String> {
        let events =
            [("sched", "sched_switch"), ("irq", "softirq_entry"), ("irq", "irq_handler_entry"), ("power", "cpu_idle")];
        let offer = Offer {
            events: events.map(|(a, b)| (a.into(), b.into())).into(),
            atrace: Some(vec![("acme".into(), String::new())]),
        };
        offer.select(&words.split(' ').map(String::from).collect::<Vec<_>>())
    }

    #[test]
    fn categories_events_and_patterns_are_told_apart() {
        let selection = select("idle irq/* sched:sched_switch acme gfx thermal/trip").unwrap();
        assert_eq!(
            Vec::from_iter(&selection.events),
            ["irq/irq_handler_entry", "irq/softirq_entry", "power/cpu_idle", "sched/sched_switch"]
        );
        assert_eq!(Vec::from_iter(&selection.for_atrace), ["acme"]);
        assert_eq!(selection.skipped, ["gfx", "thermal/trip"]);
    }

    #[test]
    fn a_slip_gets_a_suggestion() {
        assert!(select("shced").unwrap_err().ends_with("did you mean `sched`?"));
        assert!(select("sched/sched_swich").unwrap_err().ends_with("did you mean `sched/sched_switch`?"));
    }
}

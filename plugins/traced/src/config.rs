//! Perfetto's TraceConfig: made from the options, or read from the user's file. Nothing here touches a target.

use std::collections::BTreeSet;
use tracehost_android::{
    categories,
    perfetto::config::{PROCESS_SOURCE, add_source},
    version::ANDROID_9,
};
use tracehost_protobuf::{
    Fields, Proto,
    perfetto::{buffer_config, data_source, fill_policy, incremental_state_config, process_stats_config, trace_config},
};

/// The fields' numbers, by message, under the names of Perfetto's `.proto` files.
mod ftrace_config {
    pub const FTRACE_EVENTS: u64 = 1;
    pub const ATRACE_CATEGORIES: u64 = 2;
    pub const ATRACE_APPS: u64 = 3;
    pub const BUFFER_SIZE_KB: u64 = 10;
    pub const COMPACT_SCHED: u64 = 12;
    pub const ENABLED: u64 = 1;
    pub const SYMBOLIZE_KSYMS: u64 = 13;
    pub const THROTTLE_RSS_STAT: u64 = 15;
}
mod sys_stats_config {
    pub const MEMINFO_PERIOD_MS: u64 = 1;
}

const LOG_SOURCE: &str = "android.log";
/// Perfetto leaves it out of `sched`, since it is frequent and `sched_waking` says the same.
const SCHED_WAKEUP: &str = "sched/sched_wakeup";

const MAIN_BUFFER: u64 = 0;
/// Names of processes have a buffer of their own, so that a flood of events cannot overwrite them.
const PROCESS_BUFFER: u64 = 1;
const PROCESS_BUFFER_KB: u64 = 8 << 10;
const KERNEL_BUFFER_KB: u64 = 4 << 10;
const WRITE_PERIOD_MS: u64 = 1000;
const FLUSH_EVERY_MS: u64 = 10_000;
const MEMORY_PERIOD_MS: u64 = 250;

/// What to record.
#[derive(Debug, Default)]
pub struct Request {
    /// The target's SDK level.
    pub android: Option<u32>,
    pub events: BTreeSet<String>,
    /// Whether the user named `rss_stat` itself, which is then not throttled.
    pub has_raw_rss_stat: bool,
    pub atrace_categories: BTreeSet<String>,
    pub apps: Vec<String>,
    pub frames: bool,
    pub logcat: bool,
    pub memory: bool,
    pub kilobytes: u64,
    pub ring: bool,
}

impl Request {
    /// Adds a category or an event. `listed` are the categories of the target's atrace. False: the target lacks it.
    pub fn add(&mut self, word: &str, listed: &[String]) -> Result<bool, String> {
        let events = categories::kernel_events(word);
        let is_listed = listed.iter().any(|name| name == word);
        if is_listed {
            self.atrace_categories.insert(word.into());
        }
        if is_listed || !events.is_empty() {
            // Perfetto picks the throttled event itself, where the kernel has it.
            let is_wanted = |event: &String| event != SCHED_WAKEUP && event != categories::THROTTLED_RSS_STAT;
            self.events.extend(events.into_iter().filter(is_wanted));
        } else if categories::has_markers(word) {
            return Ok(false);
        } else if word.contains(['/', ':', '_']) {
            let event = word.replace(':', "/");
            if self.name_of(&event).is_none() {
                return Ok(false);
            }
            self.has_raw_rss_stat |= ["kmem/*", "rss_stat", categories::RSS_STAT].contains(&event.as_str());
            self.events.insert(event);
        } else {
            let names = categories::names().map(String::from).chain(listed.iter().cloned());
            let hint = match names.map(|name| (strsim::osa_distance(word, &name), name)).min() {
                Some((..=2, near)) => format!("did you mean `{near}`?"),
                _ => "an event is written as SYSTEM/EVENT".into(),
            };
            return Err(format!("`{word}` is not a category; {hint}"));
        }
        Ok(true)
    }

    /// Turns on an app's markers. False: the target cannot take the name.
    pub fn add_app(&mut self, app: &str) -> bool {
        let is_taken = !self.takes_only_plain_names() || is_plain(app);
        if is_taken {
            self.apps.push(app.into());
        }
        is_taken
    }

    /// Android 9 traces nothing at all if one name has a `/`, a `*` or the like.
    fn takes_only_plain_names(&self) -> bool {
        self.android == Some(ANDROID_9)
    }

    /// What the target calls an event. None: it has no way to say it.
    fn name_of<'a>(&self, event: &'a str) -> Option<&'a str> {
        if !self.takes_only_plain_names() {
            return Some(event);
        }
        event.rsplit('/').next().filter(|name| is_plain(name))
    }

    fn uses_ftrace(&self) -> bool {
        !self.events.is_empty() || self.has_markers()
    }

    fn has_markers(&self) -> bool {
        !self.atrace_categories.is_empty() || !self.apps.is_empty()
    }

    fn ftrace(&self) -> Proto {
        use ftrace_config::*;
        let mut config = Proto::default();
        let events = self.events.iter().map(String::as_str).chain(self.has_markers().then_some("ftrace/print"));
        for name in events.filter_map(|event| self.name_of(event)) {
            config.bytes(FTRACE_EVENTS, name);
        }
        if self.events.contains(categories::RSS_STAT) && !self.has_raw_rss_stat {
            config.uint(THROTTLE_RSS_STAT, true);
        }
        for category in &self.atrace_categories {
            config.bytes(ATRACE_CATEGORIES, category);
        }
        for app in &self.apps {
            config.bytes(ATRACE_APPS, app);
        }
        config.uint(BUFFER_SIZE_KB, KERNEL_BUFFER_KB).uint(SYMBOLIZE_KSYMS, true);
        config.message(COMPACT_SCHED, |compact| compact.uint(ENABLED, true));
        config
    }

    fn processes(&self) -> Proto {
        use process_stats_config::*;
        let mut config = Proto::default();
        config.uint(SCAN_ALL_PROCESSES_ON_START, true).uint(RECORD_THREAD_NAMES, true);
        if self.memory {
            config.uint(PROC_STATS_POLL_MS, MEMORY_PERIOD_MS);
        }
        config
    }

    /// The binary form, which every version of perfetto takes.
    pub fn encode(&self) -> Vec<u8> {
        use {data_source::*, trace_config::*};
        let mut config = Proto::default();
        for size in [self.kilobytes, PROCESS_BUFFER_KB] {
            use buffer_config::*;
            config.message(BUFFERS, |buffer| buffer.uint(SIZE_KB, size).uint(FILL_POLICY, fill_policy::RING_BUFFER));
        }
        let mut add = |name, buffer, own| add_source(&mut config, name, buffer, own);
        if self.uses_ftrace() {
            add("linux.ftrace", MAIN_BUFFER, Some((FTRACE_CONFIG, self.ftrace())));
        }
        add(PROCESS_SOURCE, PROCESS_BUFFER, Some((PROCESS_STATS_CONFIG, self.processes())));
        if self.android.is_some() {
            add("android.packages_list", PROCESS_BUFFER, None);
        }
        if self.memory {
            let mut counters = Proto::default();
            counters.uint(sys_stats_config::MEMINFO_PERIOD_MS, MEMORY_PERIOD_MS);
            add("linux.sys_stats", MAIN_BUFFER, Some((SYS_STATS_CONFIG, counters)));
        }
        if self.frames {
            add("android.surfaceflinger.frametimeline", MAIN_BUFFER, None);
        }
        if self.logcat {
            add(LOG_SOURCE, MAIN_BUFFER, None);
        }
        config.uint(FLUSH_PERIOD_MS, FLUSH_EVERY_MS);
        if self.ring {
            // What later packets refer to is written again now and then, since the first copy gets overwritten.
            config.message(INCREMENTAL_STATE_CONFIG, |state| {
                state.uint(incremental_state_config::CLEAR_PERIOD_MS, FLUSH_EVERY_MS)
            });
        } else {
            config.uint(WRITE_INTO_FILE, true).uint(FILE_WRITE_PERIOD_MS, WRITE_PERIOD_MS);
        }
        config.0
    }
}

fn is_plain(name: &str) -> bool {
    name.chars().all(|c| c.is_ascii_alphanumeric() || "_.".contains(c))
}

/// Whether a config, as text or binary, asks for Android's log.
pub fn has_log_source(config: &[u8]) -> bool {
    if let Some(text) = as_text(config) {
        let quoted = format!("\"{LOG_SOURCE}\"");
        return text.lines().filter_map(|line| line.split('#').next()).any(|line| line.contains(&quoted));
    }
    let mut sources = Fields::new(config).every(trace_config::DATA_SOURCES);
    sources.any(|entry| entry.fields().get(data_source::CONFIG).fields().get(data_source::NAME).text() == LOG_SOURCE)
}

/// A config file as UTF-8 without a byte order mark, if it is text. A binary one holds small numbers and lengths.
pub fn as_text(bytes: &[u8]) -> Option<String> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let is_text = !text.contains(|c: char| c.is_ascii_control() && !c.is_ascii_whitespace());
    is_text.then(|| text.replace("\r\n", "\n").replace('\r', "\n") + "\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_config_is_text_however_it_was_saved_and_a_binary_one_is_not() {
        let utf16: Vec<u8> = "\u{feff}a {\r\n}".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [&b"a {\n}"[..], b"\xef\xbb\xbfa {\r\n}", &utf16] {
            assert_eq!(as_text(bytes).as_deref(), Some("a {\n}\n"));
        }
        assert_eq!(as_text(&Request { kilobytes: 64, ..Request::default() }.encode()), None);
    }

    fn request(android: Option<u32>, words: &[&str]) -> Request {
        let mut request = Request { android, ..Request::default() };
        for word in words {
            assert_eq!(request.add(word, &[]), Ok(true));
        }
        request
    }

    fn event_names(request: &Request) -> Vec<String> {
        Fields::new(&request.ftrace().0).every(ftrace_config::FTRACE_EVENTS).map(|name| name.text().into()).collect()
    }

    #[test]
    fn the_costly_events_are_recorded_only_by_name() {
        let is_throttled =
            |request: &Request| Fields::new(&request.ftrace().0).get(ftrace_config::THROTTLE_RSS_STAT).uint() == 1;
        let usual = request(None, &["sched", "memory"]);
        assert!(is_throttled(&usual) && usual.events.contains("sched/sched_waking"));
        assert!(!usual.events.contains(SCHED_WAKEUP) && !usual.events.contains(categories::THROTTLED_RSS_STAT));
        let named = request(None, &["sched:sched_wakeup", "kmem/rss_stat", "sched", "memory"]);
        assert!(!is_throttled(&named) && named.events.contains(SCHED_WAKEUP));
    }

    #[test]
    fn android_9_gets_only_plain_names() {
        let mut request = request(Some(ANDROID_9), &["idle", "irq", "sched/sched_switch"]);
        assert_eq!(request.add("timer/*", &[]), Ok(false));
        assert_eq!(["a.b", "a.b:c", "*"].map(|app| request.add_app(app)), [true, false, false]);
        assert_eq!(event_names(&request), ["cpu_idle", "sched_switch", "print"]);
    }

    #[test]
    fn the_log_source_is_found_in_either_form_and_not_in_a_comment() {
        assert!(has_log_source(&Request { logcat: true, ..Request::default() }.encode()));
        assert!(has_log_source(br#"data_sources { config { name: "android.log" } }"#));
        assert!(!has_log_source(&Request::default().encode()));
        assert!(!has_log_source(br#"# name: "android.log""#));
    }

    #[test]
    fn words_become_atraces_categories_and_kernel_events() {
        let mut request = Request::default();
        let listed = ["gfx".to_string()];
        let found = ["gfx", "idle", "view", "irq:softirq_entry"].map(|word| request.add(word, &listed).unwrap());
        assert_eq!(found, [true, true, false, true]);
        assert_eq!(Vec::from_iter(&request.events), ["gpu_mem/gpu_mem_total", "irq/softirq_entry", "power/cpu_idle"]);
        assert_eq!(Vec::from_iter(&request.atrace_categories), ["gfx"]);
        assert!(request.add("shced", &listed).unwrap_err().ends_with("did you mean `sched`?"));
    }
}

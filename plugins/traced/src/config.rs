//! Perfetto's TraceConfig: made from the options, or read from the user's file. Nothing here touches a target.

use std::collections::BTreeSet;
use tracehost_android::categories;
use tracehost_protobuf::Proto;

/// The fields' numbers, by message, under the names of Perfetto's `.proto` files.
mod trace_config {
    pub const BUFFERS: u64 = 1;
    pub const DATA_SOURCES: u64 = 2;
    pub const WRITE_INTO_FILE: u64 = 8;
    pub const FILE_WRITE_PERIOD_MS: u64 = 9;
    pub const FLUSH_PERIOD_MS: u64 = 13;
    pub const INCREMENTAL_STATE_CONFIG: u64 = 21;
    pub const CLEAR_PERIOD_MS: u64 = 1;
}
mod buffer_config {
    pub const SIZE_KB: u64 = 1;
    pub const FILL_POLICY: u64 = 4;
    pub const RING_BUFFER: u64 = 1;
}
mod data_source {
    pub const CONFIG: u64 = 1;
    pub const NAME: u64 = 1;
    pub const TARGET_BUFFER: u64 = 2;
    pub const FTRACE_CONFIG: u64 = 100;
    pub const PROCESS_STATS_CONFIG: u64 = 103;
    pub const SYS_STATS_CONFIG: u64 = 104;
}
mod ftrace_config {
    pub const FTRACE_EVENTS: u64 = 1;
    pub const ATRACE_CATEGORIES: u64 = 2;
    pub const ATRACE_APPS: u64 = 3;
    pub const BUFFER_SIZE_KB: u64 = 10;
    pub const COMPACT_SCHED: u64 = 12;
    pub const ENABLED: u64 = 1;
    pub const SYMBOLIZE_KSYMS: u64 = 13;
}
mod process_stats_config {
    pub const SCAN_ALL_PROCESSES_ON_START: u64 = 2;
    pub const RECORD_THREAD_NAMES: u64 = 3;
    pub const PROC_STATS_POLL_MS: u64 = 4;
}
mod sys_stats_config {
    pub const MEMINFO_PERIOD_MS: u64 = 1;
}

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
    pub events: BTreeSet<String>,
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
            self.events.extend(events);
        } else if categories::has_markers(word) {
            return Ok(false);
        } else if word.contains(['/', ':', '_']) {
            self.events.insert(word.replace(':', "/"));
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

    pub fn uses_ftrace(&self) -> bool {
        !self.events.is_empty() || self.has_markers()
    }

    fn has_markers(&self) -> bool {
        !self.atrace_categories.is_empty() || !self.apps.is_empty()
    }

    fn ftrace(&self) -> Proto {
        use ftrace_config::*;
        let mut config = Proto::default();
        for event in self.events.iter().map(String::as_str).chain(self.has_markers().then_some("ftrace/print")) {
            config.bytes(FTRACE_EVENTS, event);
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
            config.message(BUFFERS, |buffer| buffer.uint(SIZE_KB, size).uint(FILL_POLICY, RING_BUFFER));
        }
        let mut add = |name: &str, buffer: u64, own: Option<(u64, Proto)>| {
            let mut source = Proto::default();
            source.bytes(NAME, name).uint(TARGET_BUFFER, buffer);
            if let Some((field, own)) = own {
                source.bytes(field, own.0);
            }
            config.message(DATA_SOURCES, |entry| entry.bytes(CONFIG, source.0));
        };
        if self.uses_ftrace() {
            add("linux.ftrace", MAIN_BUFFER, Some((FTRACE_CONFIG, self.ftrace())));
        }
        add("linux.process_stats", PROCESS_BUFFER, Some((PROCESS_STATS_CONFIG, self.processes())));
        add("android.packages_list", PROCESS_BUFFER, None);
        if self.memory {
            let mut counters = Proto::default();
            counters.uint(sys_stats_config::MEMINFO_PERIOD_MS, MEMORY_PERIOD_MS);
            add("linux.sys_stats", MAIN_BUFFER, Some((SYS_STATS_CONFIG, counters)));
        }
        if self.frames {
            add("android.surfaceflinger.frametimeline", MAIN_BUFFER, None);
        }
        if self.logcat {
            add("android.log", MAIN_BUFFER, None);
        }
        config.uint(FLUSH_PERIOD_MS, FLUSH_EVERY_MS);
        if self.ring {
            // What later packets refer to is written again now and then, since the first copy gets overwritten.
            config.message(INCREMENTAL_STATE_CONFIG, |state| state.uint(CLEAR_PERIOD_MS, FLUSH_EVERY_MS));
        } else {
            config.uint(WRITE_INTO_FILE, true).uint(FILE_WRITE_PERIOD_MS, WRITE_PERIOD_MS);
        }
        config.0
    }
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

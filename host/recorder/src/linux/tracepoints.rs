//! Tracepoints: their numbers, and the description of their fields that perf.data carries.

use super::{procfs, records::Fields};
use alloc::{collections::BTreeMap, format, string::String, vec::Vec};
use wildcard::Wildcard;

const MOUNTS: [&str; 2] = ["/sys/kernel/tracing", "/sys/kernel/debug/tracing"];

/// Where tracefs is.
pub fn mount() -> Option<&'static str> {
    MOUNTS.into_iter().find(|mount| procfs::open(&format!("{mount}/events")).is_ok())
}

fn read(file: &str) -> Option<Vec<u8>> {
    MOUNTS.iter().find_map(|mount| procfs::read(&format!("{mount}/events/{file}")))
}

fn list(folder: &str) -> Vec<String> {
    let mut listings = MOUNTS.iter().map(|mount| procfs::list(&format!("{mount}/events/{folder}")));
    listings.find(|names| !names.is_empty()).unwrap_or_default()
}

fn matches(pattern: &str, name: &str) -> bool {
    Wildcard::new(pattern.as_bytes()).is_ok_and(|pattern| pattern.is_match(name.as_bytes()))
}

/// The name and id of each readable tracepoint that the patterns match.
pub fn find(system_pattern: &str, event_pattern: &str) -> Vec<(String, u64)> {
    let mut found = Vec::new();
    // The events of `ftrace` are the tracers' own, and cannot be sampled.
    for system in list("").iter().filter(|system| matches(system_pattern, system) && *system != "ftrace") {
        for event in list(system).iter().filter(|event| matches(event_pattern, event)) {
            let id = read(&format!("{system}/{event}/id"));
            if let Some(id) = id.and_then(|id| str::from_utf8(&id).ok()?.trim().parse().ok()) {
                found.push((format!("{system}:{event}"), id));
            }
        }
    }
    found
}

/// perf's tracing data, which is laid out as the start of a trace.dat, for tracepoints named `system:event`.
pub fn tracing_data(names: &[&str]) -> Vec<u8> {
    let sized = |fields: Fields, file: &str| {
        let content = read(file).unwrap_or_default();
        fields.u64(content.len() as u64).bytes(&content)
    };
    let mut systems = BTreeMap::<&str, Vec<&str>>::new();
    for name in names {
        let mut parts = name.split(':');
        systems.entry(parts.next().unwrap_or_default()).or_default().extend(parts.next());
    }
    let page_header = String::from_utf8(read("header_page").unwrap_or_default()).unwrap_or_default();
    let has_short_long = page_header.lines().any(|line| line.contains(" commit;") && line.contains("size:4;"));
    let mut data = Fields::default()
        .bytes(b"\x17\x08\x44tracing0.6\0")
        .bytes(&[cfg!(target_endian = "big").into(), if has_short_long { 4 } else { 8 }])
        .u32(rustix::param::page_size() as u32);
    for file in ["header_page", "header_event"] {
        data = sized(data.bytes(file.as_bytes()).bytes(&[0]), file);
    }
    let ftrace_formats = 0;
    data = data.u32(ftrace_formats).u32(systems.len() as u32);
    for (system, events) in systems {
        data = data.bytes(system.as_bytes()).bytes(&[0]).u32(events.len() as u32);
        for event in events {
            data = sized(data, &format!("{system}/{event}/format"));
        }
    }
    let kallsyms_size = 0;
    let printk_size = 0;
    let command_names_size = 0;
    data.u32(kallsyms_size).u32(printk_size).u64(command_names_size).buffer
}

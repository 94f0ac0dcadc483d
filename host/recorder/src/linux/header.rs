//! What a perf.data in pipe mode starts with: the events, and facts about the machine.

use super::{
    build_id,
    events::{Event, ReadFormat, TYPE_TRACEPOINT, flag},
    options::Options,
    procfs,
    records::{self, Fields},
    sys::{self, ATTR_SIZE},
    tracepoints,
};
use alloc::vec::Vec;

const PIPE_HEADER_SIZE: u64 = 16;
const FEATURE_HOSTNAME: u64 = 3;
const FEATURE_OSRELEASE: u64 = 4;
const FEATURE_ARCH: u64 = 6;
const FEATURE_NRCPUS: u64 = 7;
const FEATURE_CMDLINE: u64 = 11;
const EVENT_UPDATE: u32 = 78;
const EVENT_UPDATE_NAME: u64 = 2;

/// The id that stands for an event in the stream. The kernel has one for each thread and CPU, too many for a record.
pub fn stream_id(index: usize) -> u64 {
    index as u64 + 1
}

fn feature(number: u64, content: Fields) -> Vec<u8> {
    let mut fields = Fields::default().u64(number).bytes(&content.buffer);
    fields.buffer.resize(fields.buffer.len().next_multiple_of(8), 0);
    fields.into_record(records::HEADER_FEATURE, 0)
}

fn machine(options: &Options) -> Vec<u8> {
    let machine = sys::machine();
    let cpus = procfs::online_cpus();
    let cpu_counts = Fields::default().u32(cpus.last().map_or(0, |last| *last as u32 + 1)).u32(cpus.len() as u32);
    let words = [&[crate::AGENT, "record"], options.command_line].concat();
    let command_line = words.iter().fold(Fields::default().u32(words.len() as u32), |all, word| all.string(word));
    let mut bytes = [
        feature(FEATURE_HOSTNAME, Fields::default().string(&machine.name)),
        feature(FEATURE_OSRELEASE, Fields::default().string(&machine.kernel)),
        feature(FEATURE_ARCH, Fields::default().string(&machine.arch)),
        feature(FEATURE_NRCPUS, cpu_counts),
    ]
    .concat();
    if command_line.buffer.len() < 60_000 {
        bytes.extend(feature(FEATURE_CMDLINE, command_line));
    }
    if let Some(id) = procfs::read("/sys/kernel/notes").and_then(|notes| build_id::in_notes(&notes)) {
        let entry = Fields::default().u32(procfs::KERNEL_PID as u32).bytes(&id.bytes).bytes(&[id.length, 0, 0, 0]);
        let misc = records::MISC_KERNEL | records::MISC_BUILD_ID_SIZE;
        // The fields before the path take 28 bytes.
        bytes.extend(entry.padded(procfs::KERNEL.as_bytes()).u32(0).into_record(records::HEADER_BUILD_ID, misc));
    }
    bytes
}

fn tracing_data(events: &[Event]) -> Vec<u8> {
    let tracepoints = events.iter().filter(|event| event.kind == TYPE_TRACEPOINT);
    let names: Vec<&str> = tracepoints.map(|event| event.name.as_str()).collect();
    if names.is_empty() {
        return Vec::new();
    }
    let mut data = tracepoints::tracing_data(&names);
    data.resize(data.len().next_multiple_of(8), 0);
    [Fields::default().u32(data.len() as u32).u32(0).into_record(records::HEADER_TRACING_DATA, 0), data].concat()
}

pub fn start(events: &[Event], options: &Options) -> Vec<u8> {
    let mut bytes = Fields::default().u64(u64::from_le_bytes(*b"PERFILE2")).u64(PIPE_HEADER_SIZE).buffer;
    for (index, event) in events.iter().enumerate() {
        // The first event stands also for the one that reports mappings.
        let tracking = if index == 0 { flag::MMAP | flag::COMM | flag::TASK | flag::MMAP2 } else { 0 };
        let comm_exec = if index == 0 && !options.oldest_kernel { flag::COMM_EXEC } else { 0 };
        // No sample holds a reading, and perf before 6.0 refuses a format that it does not know.
        let described =
            Event { flags: event.flags | tracking | comm_exec, read_format: ReadFormat::Id, ..event.clone() };
        let attr: [u8; ATTR_SIZE] = described.attr();
        bytes.extend(Fields::default().bytes(&attr).u64(stream_id(index)).into_record(records::HEADER_ATTR, 0));
    }
    bytes.extend(tracing_data(events));
    for (index, event) in events.iter().enumerate() {
        let name = Fields::default().u64(EVENT_UPDATE_NAME).u64(stream_id(index)).padded(event.name.as_bytes());
        bytes.extend(name.into_record(EVENT_UPDATE, 0));
    }
    bytes.extend(machine(options));
    bytes
}

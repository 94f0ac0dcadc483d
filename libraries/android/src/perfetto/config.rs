//! Pieces of Perfetto's `TraceConfig`, in the binary form that every version takes.

use tracehost_protobuf::{
    Proto,
    perfetto::{buffer_config, data_source, process_stats_config, trace_config},
};

/// The data source that lists processes, and polls their memory.
pub const PROCESS_SOURCE: &str = "linux.process_stats";
const PING_BUFFER_KB: u64 = 2 << 10;
const PING_TIMEOUT_MS: u64 = 3000;

/// Adds a data source that writes into the buffer with this index. `own` is the field of the source's own config, and
/// that config.
pub fn add_source(config: &mut Proto, name: &str, buffer: u64, own: Option<(u64, Proto)>) {
    use data_source::*;
    let mut source = Proto::default();
    source.bytes(NAME, name).uint(TARGET_BUFFER, buffer);
    if let Some((field, own)) = own {
        source.bytes(field, own.0);
    }
    config.message(trace_config::DATA_SOURCES, |entry| entry.bytes(CONFIG, source.0));
}

/// A session that has traced_probes list the processes, and ends as soon as it has.
pub(super) fn ping() -> Vec<u8> {
    use trace_config::*;
    let mut processes = Proto::default();
    processes.uint(process_stats_config::SCAN_ALL_PROCESSES_ON_START, true);
    let mut config = Proto::default();
    config.message(BUFFERS, |buffer| buffer.uint(buffer_config::SIZE_KB, PING_BUFFER_KB));
    add_source(&mut config, PROCESS_SOURCE, 0, Some((data_source::PROCESS_STATS_CONFIG, processes)));
    config.uint(DURATION_MS, 1u64).uint(FLUSH_TIMEOUT_MS, PING_TIMEOUT_MS);
    config.0
}

/// Turns off `write_into_file` in a binary config. Of a field's values, the last counts.
pub(super) fn keep_in_memory(config: &mut Vec<u8>) {
    let mut last = Proto::default();
    last.uint(trace_config::WRITE_INTO_FILE, false);
    config.extend(last.0);
}

//! The `TraceConfig` of a heap profile. An older heapprofd ignores the fields that it does not know.

use tracehost_android::perfetto::config::{PROCESS_SOURCE, add_source};
use tracehost_protobuf::{
    Proto,
    perfetto::{
        ART_HEAP, HEAPPROFD_SOURCE, buffer_config, continuous_dump_config, data_source, heapprofd_config,
        process_stats_config, trace_config,
    },
};

/// That of Perfetto's own `heap_profile`, in bytes.
const DEFAULT_INTERVAL: u64 = 4096;
const BUFFER: u64 = 0;
const BUFFER_KB: u64 = 64 << 10;
/// Of dumps, of RSS, and of writing the buffer to the file.
const PERIOD_MS: u64 = 1000;
/// How long an allocation waits for heapprofd before the profile is given up. Android 10 has no limit.
const BLOCK_LIMIT_US: u64 = 5_000_000;
/// The last dump comes once all samples are unwound: at the last flush on Android 10, and later at the stop.
const LAST_DUMP_LIMIT_MS: u64 = 30_000;

/// What to record.
pub struct Request<'a> {
    pub programs: &'a [String],
    pub pids: Vec<u64>,
    /// Whether to leave out the processes of those names that run already, which Android 10 cannot.
    pub only_new_processes: bool,
    pub interval: Option<u64>,
    pub java: bool,
}

impl Request<'_> {
    fn heapprofd(&self) -> Proto {
        use heapprofd_config::*;
        let mut config = Proto::default();
        config.uint(SAMPLING_INTERVAL_BYTES, self.interval.unwrap_or(DEFAULT_INTERVAL));
        for program in self.programs {
            config.bytes(PROCESS_CMDLINE, program);
        }
        for pid in &self.pids {
            config.uint(PID, *pid);
        }
        if self.only_new_processes {
            config.uint(NO_RUNNING, true);
        }
        if self.java {
            config.bytes(HEAPS, ART_HEAP);
        }
        // Otherwise the first burst of allocations that fills the shared buffer ends the profile.
        config.uint(BLOCK_CLIENT, true).uint(BLOCK_CLIENT_TIMEOUT_US, BLOCK_LIMIT_US);
        config.message(CONTINUOUS_DUMP_CONFIG, |dumps| {
            use continuous_dump_config::*;
            dumps.uint(DUMP_PHASE_MS, PERIOD_MS).uint(DUMP_INTERVAL_MS, PERIOD_MS)
        });
        config
    }

    pub fn encode(&self) -> Vec<u8> {
        use {data_source::*, process_stats_config::*, trace_config::*};
        let mut processes = Proto::default();
        processes.uint(SCAN_ALL_PROCESSES_ON_START, true).uint(PROC_STATS_POLL_MS, PERIOD_MS);
        let mut config = Proto::default();
        config.message(BUFFERS, |buffer| buffer.uint(buffer_config::SIZE_KB, BUFFER_KB));
        add_source(&mut config, HEAPPROFD_SOURCE, BUFFER, Some((HEAPPROFD_CONFIG, self.heapprofd())));
        add_source(&mut config, PROCESS_SOURCE, BUFFER, Some((PROCESS_STATS_CONFIG, processes)));
        config.uint(WRITE_INTO_FILE, true).uint(FILE_WRITE_PERIOD_MS, PERIOD_MS);
        config.uint(FLUSH_TIMEOUT_MS, LAST_DUMP_LIMIT_MS).uint(DATA_SOURCE_STOP_TIMEOUT_MS, LAST_DUMP_LIMIT_MS);
        config.0
    }
}

//! The field numbers and enum values of Perfetto's trace format.

crate::messages! {
    pub trace { PACKET = 1 }
    pub packet {
        FTRACE_EVENTS = 1, PROCESS_TREE = 2, TRUSTED_UID = 3, CHROME_EVENTS = 5, CLOCK_SNAPSHOT = 6, SYS_STATS = 7,
        TIMESTAMP = 8, PROCESS_STATS = 9, TRUSTED_PACKET_SEQUENCE_ID = 10, TRACK_EVENT = 11, INTERNED_DATA = 12,
        SEQUENCE_FLAGS = 13, FTRACE_STATS = 34, TRACE_STATS = 35, SYNCHRONIZATION_MARKER = 36, BATTERY = 38,
        ANDROID_LOG = 39, POWER_RAILS = 40, INCREMENTAL_STATE_CLEARED = 41, PREVIOUS_PACKET_DROPPED = 42,
        PROCESS_DESCRIPTOR = 43, THREAD_DESCRIPTOR = 44, SYSTEM_INFO = 45, COMPRESSED_PACKETS = 50,
        STREAMING_PROFILE_PACKET = 54,
        TIMESTAMP_CLOCK_ID = 58, TRACE_PACKET_DEFAULTS = 59, TRACK_DESCRIPTOR = 60, PERF_SAMPLE = 66,
        SERVICE_EVENT = 69, FRAME_TIMELINE_EVENT = 76, TRUSTED_PID = 79, FIRST_PACKET_ON_SEQUENCE = 87, MACHINE_ID = 98,
        GENERIC_KERNEL_PROCESS_TREE = 122, ZSTD_COMPRESSED_PACKETS = 133, TRACE_CONFIG = 33, PROFILE_PACKET = 37,
    }
    pub sequence_flags { INCREMENTAL_STATE_CLEARED = 1, NEEDS_INCREMENTAL_STATE = 2 }
    pub packet_defaults { TRACK_EVENT_DEFAULTS = 11, PERF_SAMPLE_DEFAULTS = 12, TIMESTAMP_CLOCK_ID = 58 }

    pub clock_snapshot { CLOCKS = 1, PRIMARY_TRACE_CLOCK = 2 }
    pub clock { CLOCK_ID = 1, TIMESTAMP = 2, IS_INCREMENTAL = 3, UNIT_MULTIPLIER_NS = 4 }
    pub builtin_clock { REALTIME = 1, MONOTONIC = 3, MONOTONIC_COARSE = 4, MONOTONIC_RAW = 5, BOOTTIME = 6 }

    pub ftrace_bundle {
        CPU = 1, EVENT = 2, LOST_EVENTS = 3, COMPACT_SCHED = 4, FTRACE_CLOCK = 5, FTRACE_TIMESTAMP = 6,
        BOOT_TIMESTAMP = 7, ERROR = 8, LAST_READ_EVENT_TIMESTAMP = 9, PREVIOUS_BUNDLE_END_TIMESTAMP = 10,
        GENERIC_EVENT_DESCRIPTORS = 11,
    }
    pub ftrace_clock { MONO_RAW = 4 }
    pub compact_sched {
        SWITCH_TIMESTAMP = 1, SWITCH_PREV_STATE = 2, SWITCH_NEXT_PID = 3, SWITCH_NEXT_PRIO = 4, INTERN_TABLE = 5,
        SWITCH_NEXT_COMM_INDEX = 6, WAKING_TIMESTAMP = 7, WAKING_PID = 8, WAKING_TARGET_CPU = 9, WAKING_PRIO = 10,
        WAKING_COMM_INDEX = 11, WAKING_COMMON_FLAGS = 12,
    }
    pub ftrace_event {
        TIMESTAMP = 1, PID = 2, PRINT = 3, SCHED_SWITCH = 4, COMMON_FLAGS = 5, CPU_FREQUENCY = 11, CPU_IDLE = 13,
        SCHED_WAKEUP = 17, SCHED_WAKING = 20, SCHED_WAKEUP_NEW = 114, GENERIC = 327,
    }
    pub print { BUF = 2 }
    pub sched_switch {
        PREV_COMM = 1, PREV_PID = 2, PREV_PRIO = 3, PREV_STATE = 4, NEXT_COMM = 5, NEXT_PID = 6, NEXT_PRIO = 7,
    }
    pub sched_waking { COMM = 1, PID = 2, PRIO = 3, TARGET_CPU = 5 }
    pub cpu_state { STATE = 1, CPU_ID = 2 }
    pub syscall { ID = 1, ARGS = 2, RET = 2 }
    pub generic_event { EVENT_NAME = 1, FIELD = 2 }
    pub generic_field { NAME = 1, STR_VALUE = 3, INT_VALUE = 4, UINT_VALUE = 5 }
    pub generic_descriptor { FIELD_ID = 1, EVENT_DESCRIPTOR = 2 }
    pub descriptor { NAME = 1, FIELD = 2 }
    pub field_descriptor { NAME = 1, NUMBER = 3, TYPE = 5 }
    pub field_type { INT64 = 3, INT32 = 5 }

    pub ftrace_stats {
        PHASE = 1, CPU_STATS = 2, ATRACE_ERRORS = 5, UNKNOWN_FTRACE_EVENTS = 6, FAILED_FTRACE_EVENTS = 7,
        PRESERVE_FTRACE_BUFFER = 8,
    }
    pub ftrace_phase { START_OF_TRACE = 1, END_OF_TRACE = 2 }
    pub ftrace_cpu_stats { OVERRUN = 3, COMMIT_OVERRUN = 4, DROPPED_EVENTS = 8 }
    pub trace_stats { BUFFER_STATS = 1 }
    pub service_event { TRACING_STARTED = 2 }
    pub buffer_stats {
        CHUNKS_WRITTEN = 2, CHUNKS_OVERWRITTEN = 3, ABI_VIOLATIONS = 9, CHUNKS_DISCARDED = 18,
        TRACE_WRITER_PACKET_LOSS = 19,
    }
    pub system_info { UTSNAME = 1, ANDROID_BUILD_FINGERPRINT = 2, ANDROID_SDK_VERSION = 5 }
    pub utsname { RELEASE = 3, MACHINE = 4 }

    pub chrome_events { METADATA = 2 }
    pub chrome_metadata { NAME = 1 }

    pub process_tree { PROCESSES = 1, THREADS = 2 }
    pub tree_process { PID = 1, PPID = 2, CMDLINE = 3 }
    pub tree_thread { TID = 1, NAME = 2, TGID = 3 }

    pub track_descriptor {
        UUID = 1, NAME = 2, PROCESS = 3, THREAD = 4, PARENT_UUID = 5, COUNTER = 8, STATIC_NAME = 10, ATRACE_NAME = 13,
    }
    pub process_descriptor { PID = 1, CMDLINE = 2, PROCESS_NAME = 6 }
    pub thread_descriptor { PID = 1, TID = 2, THREAD_NAME = 5, REFERENCE_TIMESTAMP_US = 6 }
    pub counter_descriptor { TYPE = 1, UNIT = 3, UNIT_MULTIPLIER = 4, IS_INCREMENTAL = 5, UNIT_NAME = 6 }
    pub counter_unit { TIME_NS = 1, SIZE_BYTES = 3 }
    pub track_event {
        TIMESTAMP_DELTA_US = 1, DEBUG_ANNOTATIONS = 4, LEGACY_EVENT = 6, TYPE = 9, NAME_IID = 10, TRACK_UUID = 11,
        EXTRA_COUNTER_VALUES = 12, TIMESTAMP_ABSOLUTE_US = 16, NAME = 23, COUNTER_VALUE = 30, FLOW_IDS_OLD = 36,
        DOUBLE_COUNTER_VALUE = 44, EXTRA_DOUBLE_COUNTER_VALUES = 46, FLOW_IDS = 47, TERMINATING_FLOW_IDS = 48,
        TERMINATING_FLOW_IDS_OLD = 42, CATEGORY_IIDS = 3, CATEGORIES = 22,
    }
    pub flow_direction { IN = 1, OUT = 2, INOUT = 3 }
    pub track_event_type { SLICE_BEGIN = 1, SLICE_END = 2, INSTANT = 3, COUNTER = 4 }
    pub legacy_event {
        NAME_IID = 1, PHASE = 2, DURATION_US = 3, UNSCOPED_ID = 6, ID_SCOPE = 7, BIND_ID = 8, LOCAL_ID = 10,
        GLOBAL_ID = 11, BIND_TO_ENCLOSING = 12, FLOW_DIRECTION = 13, INSTANT_EVENT_SCOPE = 14, PID_OVERRIDE = 18,
        TID_OVERRIDE = 19,
    }
    pub instant_scope { GLOBAL = 1, PROCESS = 2 }
    pub debug_annotation {
        NAME_IID = 1, BOOL_VALUE = 2, UINT_VALUE = 3, INT_VALUE = 4, DOUBLE_VALUE = 5, STRING_VALUE = 6,
        POINTER_VALUE = 7, LEGACY_JSON_VALUE = 9, NAME = 10, DICT_ENTRIES = 11, ARRAY_VALUES = 12, STRING_VALUE_IID = 17,
    }

    pub interned_data {
        EVENT_NAMES = 2, DEBUG_ANNOTATION_NAMES = 3, FUNCTION_NAMES = 5, FRAMES = 6, CALLSTACKS = 7, BUILD_IDS = 16,
        MAPPING_PATHS = 17, SOURCE_PATHS = 18, MAPPINGS = 19, KERNEL_SYMBOLS = 26, DEBUG_ANNOTATION_STRING_VALUES = 29,
        EVENT_CATEGORIES = 1,
    }
    pub interned { IID = 1, STR = 2 }
    pub mapping { BUILD_ID = 2, LOAD_BIAS = 6, PATH_STRING_IDS = 7, EXACT_OFFSET = 8 }
    pub frame { FUNCTION_NAME_ID = 2, MAPPING_ID = 3, REL_PC = 4, SOURCE_PATH_IID = 5, LINE_NUMBER = 6 }
    pub callstack { FRAME_IDS = 2 }
    pub perf_sample {
        CPU = 1, PID = 2, TID = 3, CALLSTACK_IID = 4, CPU_MODE = 5, TIMEBASE_COUNT = 6, FOLLOWER_COUNTS = 7,
        KERNEL_RECORDS_LOST = 17, SAMPLE_SKIPPED_REASON = 18, PRODUCER_EVENT = 19,
    }
    pub skip_reason { NOT_IN_SCOPE = 4 }
    pub cpu_mode { KERNEL = 1, USER = 2 }
    pub perf_sample_defaults { TIMEBASE = 1 }
    pub timebase { PERIOD = 1, FREQUENCY = 2, TRACEPOINT = 3, COUNTER = 4, RAW_EVENT = 5, NAME = 10 }
    pub tracepoint { NAME = 1 }
    pub streaming_profile { CALLSTACK_IID = 1, TIMESTAMP_DELTA_US = 2 }

    pub profile_packet {
        STRINGS = 1, FRAMES = 2, CALLSTACKS = 3, MAPPINGS = 4, PROCESS_DUMPS = 5, CONTINUED = 6, INDEX = 7,
    }
    pub heap_dump {
        PID = 1, SAMPLES = 2, REJECTED_CONCURRENT = 4, STATS = 5, BUFFER_OVERRAN = 7, BUFFER_CORRUPTED = 8,
        TIMESTAMP = 9, HIT_GUARDRAIL = 10, HEAP_NAME = 11, SAMPLING_INTERVAL_BYTES = 12,
        ORIG_SAMPLING_INTERVAL_BYTES = 13, CLIENT_ERROR = 14, START_TIMESTAMP = 15,
    }
    pub heap_sample {
        CALLSTACK_ID = 1, SELF_ALLOCATED = 2, SELF_FREED = 3, ALLOC_COUNT = 5, SELF_MAX = 8, SELF_MAX_COUNT = 9,
    }
    pub heap_stats { UNWINDING_ERRORS = 1, HEAP_SAMPLES = 2 }
    pub client_error { HIT_TIMEOUT = 1 }

    pub android_log { EVENTS = 1, STATS = 2 }
    pub log_event { LOG_ID = 1, PID = 2, TID = 3, TIMESTAMP = 5, TAG = 6, PRIO = 7, MESSAGE = 8, ARGS = 9 }
    pub log_argument { NAME = 1, INT_VALUE = 2, FLOAT_VALUE = 3, STRING_VALUE = 4 }
    pub log_stats { NUM_FAILED = 2 }

    pub frame_timeline {
        EXPECTED_DISPLAY_FRAME_START = 1, ACTUAL_DISPLAY_FRAME_START = 2, EXPECTED_SURFACE_FRAME_START = 3,
        ACTUAL_SURFACE_FRAME_START = 4, FRAME_END = 5,
    }
    pub display_frame { COOKIE = 1, TOKEN = 2, PID = 3, PRESENT_TYPE = 4, JANK_TYPE = 7 }
    pub surface_frame { DISPLAY_FRAME_TOKEN = 3, PID = 4, LAYER_NAME = 5, PRESENT_TYPE = 6, JANK_TYPE = 9 }

    pub process_stats { PROCESSES = 1 }
    pub process_counters {
        PID = 1, VM_SIZE_KB = 2, VM_RSS_KB = 3, RSS_ANON_KB = 4, RSS_FILE_KB = 5, RSS_SHMEM_KB = 6, VM_SWAP_KB = 7,
        VM_LOCKED_KB = 8, VM_HWM_KB = 9, OOM_SCORE_ADJ = 10,
    }
    pub sys_stats { MEMINFO = 1, COLLECTION_END_TIMESTAMP = 9, CPUFREQ_KHZ = 11 }
    pub meminfo { KEY = 1, VALUE = 2 }
    pub battery { CHARGE_COUNTER_UAH = 1, CAPACITY_PERCENT = 2, CURRENT_UA = 3, CURRENT_AVG_UA = 4, VOLTAGE_UV = 7 }
    pub power_rails { RAIL_DESCRIPTOR = 1, ENERGY_DATA = 2 }
    pub rail { INDEX = 1, RAIL_NAME = 2 }
    pub energy { INDEX = 1, TIMESTAMP_MS = 2, ENERGY = 3 }

    pub trace_config {
        BUFFERS = 1, DATA_SOURCES = 2, DURATION_MS = 3, WRITE_INTO_FILE = 8, FILE_WRITE_PERIOD_MS = 9,
        FLUSH_PERIOD_MS = 13, FLUSH_TIMEOUT_MS = 14, INCREMENTAL_STATE_CONFIG = 21, DATA_SOURCE_STOP_TIMEOUT_MS = 23,
    }
    pub incremental_state_config { CLEAR_PERIOD_MS = 1 }
    pub buffer_config { SIZE_KB = 1, FILL_POLICY = 4 }
    pub fill_policy { RING_BUFFER = 1 }
    pub data_source {
        CONFIG = 1, NAME = 1, TARGET_BUFFER = 2, FTRACE_CONFIG = 100, PROCESS_STATS_CONFIG = 103,
        SYS_STATS_CONFIG = 104, HEAPPROFD_CONFIG = 105,
    }
    pub process_stats_config { SCAN_ALL_PROCESSES_ON_START = 2, RECORD_THREAD_NAMES = 3, PROC_STATS_POLL_MS = 4 }
    pub heapprofd_config {
        SAMPLING_INTERVAL_BYTES = 1, PROCESS_CMDLINE = 2, PID = 4, ALL = 5, CONTINUOUS_DUMP_CONFIG = 6,
        BLOCK_CLIENT = 9, NO_RUNNING = 11, BLOCK_CLIENT_TIMEOUT_US = 14, HEAPS = 20,
    }
    pub continuous_dump_config { DUMP_PHASE_MS = 5, DUMP_INTERVAL_MS = 6 }
}

/// The name of heapprofd's data source.
pub const HEAPPROFD_SOURCE: &str = "android.heapprofd";

/// The name of the heap of ART's Java objects.
pub const ART_HEAP: &str = "com.android.art";

/// Android's log levels by their letters, at the positions that are their `AndroidLogPriority`.
pub const LOG_LEVELS: &[u8] = b"IIVDIWEF";

/// The first sequence id of tracehost's own packets. A tracing service counts its own up from 1.
pub const FIRST_OWN_SEQUENCE: u64 = 0x7000_0000;

//! atrace's categories, and the kernel events that they stand for.

/// The categories that turn on kernel events: at least those that atrace turns on. A word is `SYSTEM/EVENT`, or
/// `SYSTEM/*`; `a{b,c}` is `ab` and `ac`.
pub const KERNEL: [(&str, &str); 21] = [
    ("binder_driver", "binder/binder_{set_priority,transaction,transaction_alloc_buf,transaction_received}"),
    ("binder_lock", "binder/binder_{lock,locked,unlock}"),
    (
        "disk",
        "block/block_{rq_issue,rq_complete,bio_queue,bio_complete} ufs/ufshcd_command \
         ext4/ext4_{da_write_begin,da_write_end,sync_file_enter,sync_file_exit} \
         f2fs/f2fs_{write_begin,write_end,sync_file_enter,sync_file_exit,iostat,iostat_latency}",
    ),
    (
        "freq",
        "power/{cpu_frequency,cpu_frequency_limits,suspend_resume} power/clock_{enable,disable,set_rate} \
         clk/clk_{enable,disable,set_rate} cpuhp/cpuhp_{enter,exit,pause}",
    ),
    ("gfx", "gpu_mem/gpu_mem_total"),
    ("i2c", "i2c/* smbus/*"),
    ("idle", "power/cpu_idle"),
    ("irq", "irq/* ipi/*"),
    ("irqoff", "preemptirq/irq_{enable,disable}"),
    ("load", "cpufreq_interactive/*"),
    ("membus", "memory_bus/*"),
    (
        "memory",
        "kmem/{rss_stat,ion_heap_grow,ion_heap_shrink} mm_event/mm_event_record synthetic/rss_stat_throttled \
         ion/ion_stat gpu_mem/gpu_mem_total fastrpc/fastrpc_dma_stat",
    ),
    (
        "memreclaim",
        "vmscan/mm_vmscan_{direct_reclaim_begin,direct_reclaim_end,kswapd_wake,kswapd_sleep} lowmemorykiller/*",
    ),
    ("mmc", "mmc/*"),
    ("pagecache", "filemap/*"),
    ("preemptoff", "preemptirq/preempt_{enable,disable}"),
    ("regulators", "regulator/*"),
    (
        "sched",
        "sched/sched_{switch,wakeup,waking,blocked_reason,cpu_hotplug,pi_setprio,process_exit} \
         task/task_{newtask,rename} oom/oom_score_adj_update cgroup/*",
    ),
    ("sync", "sync/* fence/* dma_fence/*"),
    ("thermal", "thermal/{thermal_temperature,cdev_update}"),
    ("workq", "workqueue/*"),
];

/// The categories whose markers Android's own code writes. They are known by name even where no atrace lists them.
pub const USER: &str = "gfx input view webview wm am sm audio video camera hal res dalvik rs bionic power pm ss database \
                        network adb vibrator aidl nnapi rro core_services pdx ion thermal";

/// On recent kernels, this comes with each page that a process gains or loses.
pub const RSS_STAT: &str = "kmem/rss_stat";
/// What Android makes of it there, which comes only with larger changes.
pub const THROTTLED_RSS_STAT: &str = "synthetic/rss_stat_throttled";

/// What is traced when nothing is named.
pub const DEFAULT: [&str; 3] = ["sched", "freq", "idle"];

fn expand(word: &str) -> Vec<String> {
    match word.split_once('{').and_then(|(head, rest)| Some((head, rest.split_once('}')?))) {
        Some((head, (choices, tail))) => choices.split(',').map(|choice| format!("{head}{choice}{tail}")).collect(),
        None => vec![word.into()],
    }
}

/// A category's kernel events, each as `SYSTEM/EVENT` or `SYSTEM/*`.
pub fn kernel_events(category: &str) -> Vec<String> {
    let words = KERNEL.iter().filter(|(name, _)| *name == category).flat_map(|(_, words)| words.split_whitespace());
    words.flat_map(expand).collect()
}

/// Whether Android's own code writes markers for a category.
pub fn has_markers(category: &str) -> bool {
    USER.split_whitespace().any(|name| name == category)
}

/// The names of all known categories.
pub fn names() -> impl Iterator<Item = &'static str> {
    KERNEL.iter().map(|(name, _)| *name).chain(USER.split_whitespace())
}

/// Reads `atrace --list_categories`: each name with its description. A vendor's name may come twice.
pub fn parse_listing(text: &str) -> Vec<(String, String)> {
    let pairs = text.lines().filter_map(|line| line.split_once(" - "));
    pairs.map(|(name, description)| (name.trim().into(), description.trim().into())).collect()
}

/// Reads a buffer's size. A number without a unit is kilobytes, as in atrace.
pub fn kilobytes(size: &str) -> Option<u64> {
    let size = size.to_ascii_lowercase();
    let size = size.trim_end_matches('b').trim_end_matches('i');
    let shift = size.chars().last().and_then(|unit| "kmg".find(unit)).unwrap_or(0) * 10;
    size.trim_end_matches(['k', 'm', 'g']).parse::<u64>().ok()?.checked_mul(1 << shift).filter(|size| *size > 0)
}

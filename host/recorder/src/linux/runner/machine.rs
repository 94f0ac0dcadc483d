//! What the rest of the machine does during a run.

use crate::linux::{procfs, sys::MILLISECOND};
use alloc::{string::String, vec::Vec};

/// The unit of /proc/stat.
const TICK: u64 = 10 * MILLISECOND;

/// For how long all CPUs together have been at work, or were taken by a hypervisor.
pub fn busy_time() -> Option<u64> {
    let stat = procfs::read_start("/proc/stat", 1)?;
    let line = String::from_utf8_lossy(stat.split(|byte| *byte == b'\n').next()?);
    let ticks: Vec<u64> = line.split_whitespace().skip(1).filter_map(|ticks| ticks.parse().ok()).collect();
    let [user, nice, system, _idle, _iowait, irq, softirq, steal, ..] = ticks[..] else { return None };
    Some((user + nice + system + irq + softirq + steal) * TICK)
}

/// The number of CPUs, that of the other threads which want one now, and the pid that was given out last.
pub fn state() -> Vec<(&'static str, u64)> {
    let mut state = Vec::from([("cpus", procfs::online_cpus().len() as u64)]);
    let load = procfs::read_text("/proc/loadavg").unwrap_or_default();
    if let [_, _, _, runnable, _threads, last_pid] = load.split([' ', '/']).collect::<Vec<_>>()[..] {
        state.extend(runnable.parse::<u64>().map(|count| ("runnable", count.saturating_sub(1))));
        state.extend(last_pid.parse().map(|pid| ("last-pid", pid)));
    }
    state
}

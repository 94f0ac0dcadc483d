//! Whether any CPU that the recorder may use has time to spare.
//!
//! The number of runnable threads does not tell, since the recorder itself wakes the host when it writes.

use super::{
    procfs,
    sys::{MILLISECOND, SECOND},
};
use alloc::vec::Vec;

/// The kernel states idle time in ticks of 10 ms, so it is taken over several.
const WINDOW: u64 = 50 * MILLISECOND;
/// A window that has grown this long says nothing about the present.
const STALE_WINDOW: u64 = 6 * WINDOW;
/// There is time to spare if the idle time is at least one part in this many of a CPU's.
const IDLE_SHARE_DIVISOR: u64 = 10;

pub struct Load {
    cpus: Vec<i32>,
    window_start: u64,
    idle_at_start: Option<u64>,
    has_idle_cpu: bool,
}

/// The nanoseconds that these CPUs have been idle or have waited for I/O, by /proc/stat.
fn idle_time(stat: &str, cpus: &[i32]) -> u64 {
    let ticks_in = |line: &str| {
        let mut fields = line.strip_prefix("cpu")?.split(' ');
        fields.next()?.parse().ok().filter(|cpu| cpus.contains(cpu))?;
        fields.skip(3).take(2).map(|ticks| ticks.parse::<u64>().ok()).sum::<Option<u64>>()
    };
    stat.lines().filter_map(ticks_in).sum::<u64>() * (SECOND / 100)
}

impl Load {
    pub fn new() -> Self {
        Self { cpus: procfs::allowed_cpus(), window_start: 0, idle_at_start: None, has_idle_cpu: true }
    }

    pub fn cpu_count(&self) -> u64 {
        self.cpus.len().max(1) as u64
    }

    pub fn has_idle_cpu(&mut self, now: u64) -> bool {
        let window = now - self.window_start;
        if window >= WINDOW {
            let idle = procfs::read_text("/proc/stat").map(|stat| idle_time(&stat, &self.cpus));
            match idle.zip(self.idle_at_start) {
                Some((idle, earlier)) if window < STALE_WINDOW => {
                    self.has_idle_cpu = idle.saturating_sub(earlier) * IDLE_SHARE_DIVISOR >= window;
                }
                _ => self.has_idle_cpu = idle.is_some(),
            }
            self.window_start = now;
            self.idle_at_start = idle;
        }
        self.has_idle_cpu && self.cpus.len() > 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_allowed_cpus_idle_time_counts() {
        let stat =
            "cpu  9 9 9 900 90 9\ncpu0 1 1 1 100 10 1\ncpu1 1 1 1 200 20 1\ncpu2 1 1 1 400 40 1\nintr 1 2 3 4 5 6";
        assert_eq!(idle_time(stat, &[0, 2]), 5500 * MILLISECOND);
    }
}

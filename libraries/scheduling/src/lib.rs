//! Why threads waited. Each question is put for many stretches of time at once, and answered in a few passes.
//!
//! Answers need what the user's filters hide, such as the waker of a thread that passed them. So a caller first
//! collects its stretches, and then calls [`lift_filters`](tracehost_sdk::profile::lift_filters).

pub mod activity;
mod binder;
pub mod critical_path;
pub mod index;
pub mod waits;

use foldhash::HashMap;
use serde::Serialize;
use std::fmt;
use tracehost_sdk::{
    profile::{self, Thread},
    text::{amount, plain},
    timeline::State,
};

/// A length of time with its unit.
pub fn duration(nanoseconds: u64) -> String {
    const SHOWN_IN_MILLISECONDS: std::ops::Range<u64> = 100_000_000..1_000_000_000;
    if SHOWN_IN_MILLISECONDS.contains(&nanoseconds) {
        return format!("{:.1} ms", nanoseconds as f64 / 1e6);
    }
    amount(nanoseconds as f64, "nanoseconds")
}

/// A moment as `--time` takes it.
pub fn moment(nanoseconds: u64) -> String {
    format!("{}.{:06}s", nanoseconds / 1_000_000_000, nanoseconds % 1_000_000_000 / 1000)
}

/// Some of one thread's time.
#[derive(Debug, Clone, Copy)]
pub struct Stretch {
    /// An index into [`Threads::rows`].
    pub thread: usize,
    /// When it begins.
    pub start: u64,
    /// When it ends.
    pub end: u64,
}

/// A thread, as it is shown.
#[derive(Debug, Clone, Serialize)]
pub struct Who {
    /// Its process's id, or -1.
    pub pid: i32,
    /// Its own.
    pub tid: i32,
    /// Its name.
    pub comm: String,
    /// Its process's name.
    pub process: String,
}

impl fmt::Display for Who {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.tid == 0 {
            return f.write_str("idle");
        }
        write!(f, "{} ({})", plain(&self.comm), self.tid)?;
        if self.pid != self.tid && !self.process.is_empty() && self.process != self.comm {
            write!(f, " of {}", plain(&self.process))?;
        }
        Ok(())
    }
}

/// All threads. One that was renamed has several rows.
pub struct Threads {
    /// As [`profile::threads`] gives them.
    pub rows: Vec<Thread>,
    tasks: Vec<usize>,
}

impl Threads {
    /// Asks the host for them.
    pub fn load() -> Self {
        let identities = profile::thread_identities();
        let last_rows: HashMap<u32, usize> = identities.iter().copied().zip(0..).collect();
        Self { rows: profile::threads(), tasks: identities.iter().map(|identity| last_rows[identity]).collect() }
    }

    /// The one row that stands for a thread under all its names.
    #[inline]
    pub fn task(&self, thread: usize) -> usize {
        self.tasks[thread]
    }

    /// Whether it is the idle thread of a CPU.
    #[inline]
    pub fn is_idle(&self, thread: usize) -> bool {
        self.rows[thread].tid == 0
    }

    /// Its ids and names.
    pub fn who(&self, thread: usize) -> Who {
        let Thread { pid, tid, name, process_name, .. } = &self.rows[thread];
        Who { pid: *pid, tid: *tid, comm: name.clone(), process: process_name.clone() }
    }
}

/// How long a thread was in each [`State`].
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct States {
    /// On a CPU.
    pub running_ns: u64,
    /// Kept from a CPU.
    pub runnable_ns: u64,
    /// In interruptible sleep.
    pub sleeping_ns: u64,
    /// In uninterruptible sleep.
    pub disk_ns: u64,
    /// In either, where the recording does not say which.
    pub blocked_ns: u64,
}

impl States {
    /// Adds time in one state.
    #[inline]
    pub fn add(&mut self, state: State, nanoseconds: u64) {
        let sum = match state {
            State::Running => &mut self.running_ns,
            State::Runnable => &mut self.runnable_ns,
            State::Disk => &mut self.disk_ns,
            State::Blocked => &mut self.blocked_ns,
            _ => &mut self.sleeping_ns,
        };
        *sum = sum.saturating_add(nanoseconds);
    }

    /// Each state with its time.
    pub fn each(&self) -> [(State, u64); 5] {
        [
            (State::Running, self.running_ns),
            (State::Runnable, self.runnable_ns),
            (State::Sleeping, self.sleeping_ns),
            (State::Disk, self.disk_ns),
            (State::Blocked, self.blocked_ns),
        ]
    }

    /// The time in all states.
    pub fn total(&self) -> u64 {
        self.each().iter().fold(0, |sum, (_, time)| sum.saturating_add(*time))
    }
}

impl fmt::Display for States {
    /// The longest state comes first.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut states: Vec<_> = self.each().into_iter().filter(|(_, time)| *time > 0).collect();
        states.sort_by_key(|(_, time)| std::cmp::Reverse(*time));
        let parts: Vec<_> =
            states.iter().map(|(state, time)| format!("{} {}", state.name(), duration(*time))).collect();
        f.write_str(&if parts.is_empty() { "not recorded".into() } else { parts.join(", ") })
    }
}

/// Keeps the items with the greatest sizes, out of any number.
pub struct Largest<T> {
    limit: usize,
    /// An item must be above this size to be among them.
    floor: u64,
    items: Vec<(u64, T)>,
}

impl<T> Largest<T> {
    /// For at most `limit` items.
    pub fn new(limit: usize) -> Self {
        Self { limit, floor: 0, items: Vec::new() }
    }

    /// Offers an item, which is only made if it may be kept. One of size 0 never is.
    #[inline]
    pub fn offer(&mut self, size: u64, item: impl FnOnce() -> T) {
        if size > self.floor {
            self.items.push((size, item()));
            if self.items.len() > self.limit.saturating_mul(2) {
                self.prune();
                self.floor = self.items.last().map_or(u64::MAX, |(size, _)| *size);
            }
        }
    }

    fn prune(&mut self) {
        self.items.sort_by_key(|(size, _)| std::cmp::Reverse(*size));
        self.items.truncate(self.limit);
    }

    /// The items, largest first.
    pub fn finish(mut self) -> Vec<T> {
        self.prune();
        self.items.into_iter().map(|(_, item)| item).collect()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_largest_are_kept_whenever_they_come() {
        let mut largest = super::Largest::new(2);
        for size in [3, 9, 1, 4, 2, 5, 0, 12, 5] {
            largest.offer(size, || size);
        }
        assert_eq!(largest.finish(), [12, 9]);
    }
}

//! How much a plugin may use. Each limit is a fixed part, plus a part for each row of its input.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};
use tracehost_base::lock;
use wasmtime::{Result, bail};

/// How often a running plugin is looked at.
pub(crate) const TICK: Duration = Duration::from_millis(10);
pub(crate) const MAX_RESOURCES: usize = 16 << 10;
/// How long a plugin may wait for its target in one step, transfers of files apart.
const MAX_WAIT: Duration = Duration::from_secs(30 * 60);

/// The time that a step has spent waiting in calls to the host.
#[derive(Debug, Default)]
struct Waited {
    /// In calls that have returned.
    total: Duration,
    /// The part of `total` that is limited.
    limited: Duration,
    /// How many calls are under way, one inside another.
    depth: u32,
}

/// While this lives, the plugin is waiting and not computing.
pub(crate) struct Waiting {
    waited: Arc<Mutex<Waited>>,
    since: Instant,
    limit: Duration,
    /// Whether the time follows the size of a file, and so has no limit.
    pub is_transfer: bool,
}

impl Drop for Waiting {
    fn drop(&mut self) {
        let mut waited = lock(&self.waited);
        let elapsed = self.since.elapsed();
        waited.depth -= 1;
        if waited.depth == 0 {
            waited.total += elapsed;
            // A transfer costs a little, so that a plugin cannot make them for ever.
            waited.limited += if self.is_transfer { TICK } else { elapsed };
        }
    }
}

impl Waiting {
    /// Fails once the step has waited for too long, this call included.
    pub fn check(&self) -> Result<()> {
        if lock(&self.waited).limited + self.since.elapsed() > self.limit {
            match self.limit.as_secs() {
                seconds @ ..120 => bail!("it waited for more than its limit of {seconds} s"),
                seconds => bail!("it waited for more than its limit of {} minutes", seconds / 60),
            }
        }
        Ok(())
    }
}

/// An amount that runs out.
#[derive(Debug)]
pub(crate) struct Budget {
    limit: u64,
    used: u64,
    /// What the plugin did, when it runs out.
    verb: &'static str,
    /// What the user is told the limit in.
    unit: &'static str,
    /// How much of the amount makes one of those.
    unit_size: u64,
}

impl Budget {
    fn new(verb: &'static str, limit: u64, unit: &'static str, unit_size: u64) -> Self {
        Self { limit, used: 0, verb, unit, unit_size }
    }

    pub fn left(&self) -> u64 {
        self.limit.saturating_sub(self.used)
    }

    pub fn spend(&mut self, amount: u64) -> Result<()> {
        self.used = self.used.saturating_add(amount);
        if self.used > self.limit {
            bail!("it {} more than its limit of {} {}", self.verb, self.limit / self.unit_size, self.unit);
        }
        Ok(())
    }
}

#[derive(Debug)]
pub(crate) struct Limits {
    /// Ticks at which it was found running, in the current step.
    ticks: Budget,
    /// Less than a tick.
    unbilled: Duration,
    step_start: Instant,
    waited: Arc<Mutex<Waited>>,
    pub max_wait: Duration,
    pub sleep: Budget,
    pub memory: Budget,
    pub output: Budget,
    pub messages: Budget,
    pub rows: Budget,
}

impl Limits {
    pub fn new(rows: u64) -> Self {
        const MIB: u64 = 1 << 20;
        let memory = 1024 * MIB + rows.saturating_mul(128).min(3072 * MIB);
        let output = rows.saturating_mul(64 << 10).saturating_add(256 * MIB);
        Self {
            ticks: Budget::new("computed for", 1000 + rows / 500, "s", 100),
            unbilled: Duration::ZERO,
            step_start: Instant::now(),
            waited: Arc::default(),
            max_wait: MAX_WAIT,
            sleep: Budget::new("slept for", 300_000, "s", 1000),
            memory: Budget::new("asked for", memory, "MiB of memory", MIB),
            output: Budget::new("wrote", output, "MiB", MIB),
            messages: Budget::new("logged", MIB, "MiB", MIB),
            rows: Budget::new("made", rows.saturating_mul(256).saturating_add(1 << 20), "rows", 1),
        }
    }

    /// Raises the limits to those of an input with this many rows, if they are lower.
    pub fn make_room_for(&mut self, rows: u64) {
        let wanted = Self::new(rows);
        self.ticks.limit = self.ticks.limit.max(wanted.ticks.limit);
        self.memory.limit = self.memory.limit.max(wanted.memory.limit);
        self.output.limit = self.output.limit.max(wanted.output.limit);
    }

    pub fn start_step(&mut self) {
        self.ticks.used = 0;
        self.sleep.used = 0;
        self.step_start = Instant::now();
        self.waited = Arc::default();
    }

    /// Bills a tick. One also falls due whenever a slow call returns, so ticks never exceed the time outside calls.
    pub fn tick(&mut self) -> Result<()> {
        let computed = self.step_start.elapsed().saturating_sub(lock(&self.waited).total);
        if u128::from(self.ticks.used) < computed.as_millis() / TICK.as_millis() {
            self.ticks.spend(1)?;
        }
        Ok(())
    }

    /// Bills time that the host has spent on the plugin's own work, as on its query.
    pub fn bill(&mut self, time: Duration) -> Result<()> {
        self.unbilled += time;
        let ticks = (self.unbilled.as_nanos() / TICK.as_nanos()) as u32;
        self.unbilled -= ticks * TICK;
        self.ticks.spend(ticks.into())
    }

    /// Marks the start of a call that waits for the target or for time to pass.
    pub fn waiting(&self) -> Result<Waiting> {
        lock(&self.waited).depth += 1;
        let waiting =
            Waiting { waited: self.waited.clone(), since: Instant::now(), limit: self.max_wait, is_transfer: false };
        waiting.check()?;
        Ok(waiting)
    }
}

impl wasmtime::ResourceLimiter for Limits {
    fn memory_growing(&mut self, current: usize, desired: usize, _maximum: Option<usize>) -> Result<bool> {
        self.memory.spend(desired.saturating_sub(current) as u64).map(|()| true)
    }

    fn table_growing(&mut self, current: usize, desired: usize, _maximum: Option<usize>) -> Result<bool> {
        self.memory.spend((desired.saturating_sub(current) as u64).saturating_mul(16)).map(|()| true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn returning_from_slow_calls_is_not_computing_and_waiting_has_a_limit_of_its_own() {
        let mut limits = Limits::new(0);
        lock(&limits.waited).total = MAX_WAIT;
        for _ in 0..5000 {
            limits.tick().unwrap();
        }
        assert_eq!(limits.ticks.used, 0);
        lock(&limits.waited).limited = MAX_WAIT + TICK;
        assert!(limits.waiting().is_err_and(|error| error.to_string().contains("30 minutes")));
        limits.start_step();
        assert!(limits.waiting().is_ok());
    }
}

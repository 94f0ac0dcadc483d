//! How much a plugin may use. Each limit is a fixed part, plus a part for each row of its input.

use std::time::Duration;
use wasmtime::{Result, bail};

/// How often a running plugin is looked at.
pub(crate) const TICK: Duration = Duration::from_millis(10);
pub(crate) const MAX_RESOURCES: usize = 16 << 10;

/// An amount that runs out.
#[derive(Debug)]
pub(crate) struct Budget {
    limit: u64,
    used: u64,
    /// What the plugin did when it runs out, and the unit of the amount with its size.
    offence: (&'static str, &'static str, u64),
}

impl Budget {
    pub fn spend(&mut self, amount: u64) -> Result<()> {
        self.used = self.used.saturating_add(amount);
        let (what, unit, size) = self.offence;
        if self.used > self.limit {
            bail!("it {what} more than its limit of {} {unit}", self.limit / size);
        }
        Ok(())
    }
}

#[derive(Debug)]
pub(crate) struct Limits {
    /// Ticks at which it was found running, in the current step.
    pub ticks: Budget,
    pub sleep: Budget,
    memory: Budget,
    pub output: Budget,
    pub messages: Budget,
    pub rows: Budget,
}

impl Limits {
    pub fn new(rows: u64) -> Self {
        let budget =
            |fixed: u64, scaled: u64, offence| Budget { limit: fixed.saturating_add(scaled), used: 0, offence };
        Self {
            ticks: budget(1000, rows / 500, ("computed for", "s", 100)),
            sleep: budget(300_000, 0, ("slept for", "s", 1000)),
            memory: budget(1 << 30, rows.saturating_mul(128).min(3 << 30), ("asked for", "MiB of memory", 1 << 20)),
            output: budget(256 << 20, rows.saturating_mul(64 << 10), ("wrote", "MiB", 1 << 20)),
            messages: budget(1 << 20, 0, ("logged", "MiB", 1 << 20)),
            rows: budget(1 << 20, rows.saturating_mul(256), ("made", "rows", 1)),
        }
    }

    pub fn start_step(&mut self) {
        (self.ticks.used, self.sleep.used) = (0, 0);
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

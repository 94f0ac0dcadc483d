//! When to read stacks from the live process.
//!
//! A snapshot is worth the most just after a sample, so the recorder wakes when the next one is expected. It spends
//! a small share of the time on that, and a smaller one while no CPU is idle, since its time is then the program's.

use super::{
    load::Load,
    sys::{self, MILLISECOND},
};

/// For how long after the last deep sample the next is expected.
const ALERT_AFTER_DEEP: u64 = 150 * MILLISECOND;
/// The same after a program has started, since it may end before its samples fill a ring.
const ALERT_AFTER_EXEC: u64 = 20 * MILLISECOND;
/// Bounds on the time between two snapshots. The longer is for events that come at no steady rate.
const SHORTEST_PERIOD: u64 = 2 * MILLISECOND / 5;
const LONGEST_PERIOD: u64 = 2 * MILLISECOND;
/// How long the kernel takes to write a sample.
const SAMPLE_DELAY: u64 = 25_000;
/// What waking up costs, which the recorder cannot measure.
const WAKEUP_COST: u64 = 10_000;
/// For each thread that is read, the work may take one part in this many of the time, with a CPU idle and without.
const IDLE_SHARE_DIVISOR: u64 = 12;
const BUSY_SHARE_DIVISOR: u64 = 50;
/// On a slow CPU, snapshots would then be too far apart to bear each other out. To keep this gap, it may take more.
const LONGEST_GAP: u64 = 25 * MILLISECOND;
const SLOW_SHARE_DIVISOR: u64 = 4;
/// And it may give a byte in this many nanoseconds.
const NANOSECONDS_PER_BYTE: u64 = 80;
/// So much of that allowance can be saved up.
const MAX_SAVED_ALLOWANCE: u64 = 200 * MILLISECOND;

/// What one round of snapshots did.
#[derive(Default)]
pub struct Round {
    pub threads: u64,
    pub bytes: u64,
    pub cpu_time: u64,
    /// The time of the last sample of any thread.
    pub last_sample: Option<u64>,
}

pub struct Pacer {
    /// The time between two samples of a busy thread.
    period: u64,
    load: Load,
    next_read: u64,
    /// How long to wait for a sample that is late.
    patience: u64,
    alert_until: u64,
    /// The work so far is paid for at this time.
    paid_at: u64,
    random: u64,
}

impl Pacer {
    /// `frequency` is that of the samples, if they have one.
    pub fn new(frequency: Option<u64>) -> Self {
        let period = frequency.map_or(LONGEST_PERIOD, |hertz| sys::SECOND / hertz.max(1));
        Self {
            period: period.clamp(SHORTEST_PERIOD, LONGEST_PERIOD),
            load: Load::new(),
            next_read: 0,
            patience: SAMPLE_DELAY,
            alert_until: 0,
            paid_at: 0,
            random: sys::now() | 1,
        }
    }

    pub fn note_exec(&mut self) {
        self.alert_until = self.alert_until.max(sys::now() + ALERT_AFTER_EXEC);
    }

    pub fn allows_reading(&self, now: u64) -> bool {
        now >= self.paid_at
    }

    /// When to look at the rings next. None: not before they wake the recorder.
    pub fn next_look(&self, now: u64, are_samples_waiting: bool) -> Option<u64> {
        (now < self.alert_until || are_samples_waiting).then_some(self.next_read)
    }

    fn random_below(&mut self, limit: u64) -> u64 {
        self.random ^= self.random << 13;
        self.random ^= self.random >> 7;
        self.random ^= self.random << 17;
        self.random % limit.max(1)
    }

    pub fn note_round(&mut self, round: &Round) {
        let now = sys::now();
        if round.threads > 0 {
            self.alert_until = now + ALERT_AFTER_DEEP;
        }
        let spent = round.cpu_time + WAKEUP_COST;
        let is_idle = now >= self.alert_until || self.load.has_idle_cpu(now);
        let parts = if is_idle { IDLE_SHARE_DIVISOR } else { BUSY_SHARE_DIVISOR };
        let most = (LONGEST_GAP * round.threads.max(1)).max(spent * SLOW_SHARE_DIVISOR);
        let for_all = (spent * parts).min(most).max(round.bytes * NANOSECONDS_PER_BYTE);
        let price = for_all / round.threads.clamp(1, self.load.cpu_count());
        self.paid_at = self.paid_at.max(now.saturating_sub(MAX_SAVED_ALLOWANCE)) + price.max(2 * spent);
        // Where samples are skipped, chance picks them, so that no rhythm of the program's stays unseen.
        let owed = self.paid_at.saturating_sub(now);
        let earliest = now + if owed > 0 { owed + self.random_below(owed + 2 * self.period) } else { SAMPLE_DELAY };
        match round.last_sample.map(|time| time + SAMPLE_DELAY) {
            Some(expected) => {
                self.next_read = expected + earliest.saturating_sub(expected).next_multiple_of(self.period);
                self.patience = SAMPLE_DELAY;
            }
            // The sample is late, or the thread is asleep.
            None => {
                self.next_read = earliest.max(now + self.patience);
                self.patience = self.period.min(3 * self.patience);
            }
        }
    }
}

//! When a command can afford more samples.
//!
//! An interval that only grew would leave a long run few live samples, and so a vague peak. It is therefore shortened
//! as the command computes, for as long as recording is cheap. The recorder's own CPU time is the measure of that,
//! since a sample costs the library about as much, on a processor of any speed.

use super::process::Process;
use crate::linux::sys::{self, MILLISECOND};

const REVIEW_PERIOD: u64 = 100 * MILLISECOND;
/// The command's CPU time must be this many times the recorder's.
const LEAST_RATIO: u64 = 25;
/// More would tell little more, and make every `free` slower.
const MAX_LIVE_SAMPLES: usize = 50_000;

pub struct Budget {
    next_review: u64,
    /// That of all processes, as far as they have been seen.
    cpu_time: u64,
    /// The recorder's, when the command began.
    own_start: u64,
}

impl Budget {
    pub fn new() -> Self {
        Self { next_review: 0, cpu_time: 0, own_start: sys::cpu_time() }
    }

    pub fn review(&mut self, now: u64, processes: &mut [Process]) {
        if now < self.next_review {
            return;
        }
        self.next_review = now + REVIEW_PERIOD;
        let is_cheap = LEAST_RATIO * (sys::cpu_time() - self.own_start) < self.cpu_time;
        for process in processes {
            let spent = process.take_cpu_time();
            self.cpu_time += spent;
            if is_cheap && process.live_samples() < MAX_LIVE_SAMPLES {
                process.block.settings.schedule.shorten(spent);
            }
        }
    }
}

//! The user's filters, and sums over what passes them.

use crate::{EventId, Id, NO_CPU, Profile, Sample, StackId, ThreadId};
use foldhash::HashMap;
use std::io;

/// What to keep. An empty list keeps everything.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Filter {
    /// Names of sampled events or trace events. `cycles` also matches `cycles:u`, and `switch` `sched:switch`.
    pub events: Vec<String>,
    /// Process ids.
    pub pids: Vec<i32>,
    /// Thread ids.
    pub tids: Vec<i32>,
    /// Thread names.
    pub comms: Vec<String>,
    /// Nanoseconds from the first row, end excluded.
    pub time: Option<(u64, u64)>,
}

/// A [`Filter`] worked out for one profile.
#[derive(Debug, Clone)]
pub struct Selection {
    /// By sampled event.
    pub events: Vec<bool>,
    /// By kind of trace event.
    pub kinds: Vec<bool>,
    threads: Vec<bool>,
    any_thread: bool,
    /// The first and last time that pass.
    pub time: (u64, u64),
}

/// A sum of samples.
#[derive(Debug, Clone, Copy)]
pub struct Total {
    /// Their event.
    pub event: EventId,
    /// One of their threads.
    pub thread: ThreadId,
    /// Their CPU, if they were summed by it.
    pub cpu: u32,
    /// Their stack.
    pub stack: StackId,
    /// How many.
    pub samples: u64,
    /// Their weight.
    pub period: u64,
}

impl Filter {
    /// Works out which rows of `profile` pass.
    pub fn select(&self, profile: &Profile) -> Selection {
        let named = |name: &str| {
            self.events.is_empty() || self.events.iter().any(|e| e == name || name.split(':').any(|part| part == e))
        };
        let threads = profile.threads.rows().iter();
        let origin = profile.time_range.map_or(0, |range| range.0);
        Selection {
            events: profile.events.rows().iter().map(|event| named(&event.name)).collect(),
            kinds: profile.timeline.kinds.rows().iter().map(|name| named(name)).collect(),
            threads: threads.map(|t| self.keeps_task(t.pid, t.tid) && listed(&self.comms, &t.name)).collect(),
            any_thread: self.pids.is_empty() && self.tids.is_empty() && self.comms.is_empty(),
            time: self.time.map_or((0, u64::MAX), |(from, to)| {
                (origin.saturating_add(from), origin.saturating_add(to).saturating_sub(1))
            }),
        }
    }

    /// Whether a thread passes by its ids.
    pub fn keeps_task(&self, pid: i32, tid: i32) -> bool {
        listed(&self.pids, &pid) && listed(&self.tids, &tid)
    }
}

fn listed<T: PartialEq>(list: &[T], value: &T) -> bool {
    list.is_empty() || list.contains(value)
}

impl Selection {
    /// Whether rows of this thread pass. Rows of no thread always do.
    #[inline]
    pub fn keeps_thread(&self, thread: ThreadId) -> bool {
        self.any_thread || self.threads.get(thread.index()).is_none_or(|keep| *keep)
    }

    /// The part of a stretch of time that passes.
    #[inline]
    pub fn clip(&self, start: u64, end: u64) -> Option<(u64, u64)> {
        (end >= self.time.0 && start <= self.time.1).then(|| (start.max(self.time.0), end.min(self.time.1)))
    }

    /// Whether a sample passes.
    #[inline]
    pub fn keeps(&self, sample: &Sample) -> bool {
        self.events[sample.event.index()]
            && self.keeps_thread(sample.thread)
            && self.clip(sample.time, sample.time).is_some()
    }

    /// Sums the samples that pass, by event, by `stacks[stack]`, by `groups[thread]`, and perhaps by CPU.
    ///
    /// `nodes` is above every id in `stacks`. Each group is named by one of its threads.
    pub fn totals(
        &self,
        profile: &Profile,
        (stacks, nodes): (&[StackId], usize),
        groups: &[ThreadId],
        by_cpu: bool,
    ) -> io::Result<Vec<Total>> {
        // A stack's first sum is found by its id alone. Only one that has several needs the map.
        let (mut totals, mut first, mut others) = (Vec::<Total>::new(), vec![0u32; nodes], HashMap::default());
        let (key, mut places) = (|total: &Total| (total.event, total.thread, total.stack, total.cpu), Vec::new());
        profile.samples.for_each_block(|samples| {
            // In a loop of their own, the cache misses of many samples overlap.
            places.clear();
            places.extend(samples.iter().map(|sample| stacks[sample.stack.index()]).map(|id| (id, first[id.index()])));
            for (sample, &(stack, known)) in samples.iter().zip(&places).filter(|(sample, _)| self.keeps(sample)) {
                let (thread, cpu) = (groups[sample.thread.index()], if by_cpu { sample.cpu } else { NO_CPU });
                let zero = Total { event: sample.event, thread, cpu, stack, samples: 0, period: 0 };
                let fresh = totals.len() as u32 + 1;
                let place = match if known == 0 { first[stack.index()] } else { known } {
                    0 => {
                        first[stack.index()] = fresh;
                        fresh
                    }
                    place if key(&totals[place as usize - 1]) == key(&zero) => place,
                    _ => *others.entry(key(&zero)).or_insert(fresh),
                };
                totals.extend((place == fresh).then_some(zero));
                let total = &mut totals[place as usize - 1];
                total.samples += sample.count;
                total.period = total.period.saturating_add(sample.period.saturating_mul(sample.count));
            }
        })?;
        totals.sort_unstable_by_key(key);
        Ok(totals)
    }
}

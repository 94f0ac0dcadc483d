//! The user's filters, and sums over what passes them.

use crate::{EventId, EventRole, Id, NO_CPU, Part, Profile, Sample, StackId, ThreadId, ThreadState, windows::Windows};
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
    /// Names of slices, outside of which nothing is kept.
    pub slices: Vec<String>,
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
    windows: Option<Windows>,
    /// Files whose rows the exporter copies as they are, and so does not read.
    pub left_out: Vec<Part>,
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
    /// What their threads were doing, if they were summed by it.
    pub state: ThreadState,
    /// How many.
    pub samples: u64,
    /// Their weight.
    pub period: u64,
}

impl Filter {
    /// Works out which rows of `profile` pass.
    pub fn select(&self, profile: &Profile) -> io::Result<Selection> {
        let is_listed = |name: &str| {
            let matches = |wanted: &String| wanted == name || name.split(':').any(|part| part == wanted);
            self.events.iter().any(matches)
        };
        let keeps_event = |event: &crate::Event| match self.events.is_empty() {
            true => event.role != EventRole::Derived,
            false => is_listed(&event.name),
        };
        // A tracepoint is `sched:sched_switch` as a sampled event, and `sched_switch` as a trace event.
        let keeps_kind = |name: &String| {
            let is_qualified = |wanted: &String| wanted.split_once(':').is_some_and(|(_, bare)| bare == name);
            self.events.is_empty() || is_listed(name) || self.events.iter().any(is_qualified)
        };
        let threads = profile.threads.rows().iter();
        let origin = profile.time_range.map_or(0, |range| range.0);
        Ok(Selection {
            events: profile.events.rows().iter().map(keeps_event).collect(),
            kinds: profile.timeline.kinds.rows().iter().map(keeps_kind).collect(),
            threads: threads.map(|t| self.keeps_task(t.pid, t.tid) && listed(&self.comms, &t.name)).collect(),
            any_thread: self.pids.is_empty() && self.tids.is_empty() && self.comms.is_empty(),
            time: self.time.map_or((0, u64::MAX), |(from, to)| {
                (origin.saturating_add(from), origin.saturating_add(to).saturating_sub(1))
            }),
            windows: if self.slices.is_empty() { None } else { Some(Windows::of_slices(profile, &self.slices)?) },
            left_out: Vec::new(),
        })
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

    /// Leaves out the threads that slept throughout, and says how many those are.
    pub fn set_idle_threads_aside(&mut self, profile: &Profile) -> usize {
        let is_idle = |thread: &crate::Thread| profile.idle_tasks.contains(&thread.task);
        // The user's own choice of threads stands.
        if !self.any_thread || profile.idle_tasks.is_empty() {
            return 0;
        }
        (self.threads, self.any_thread) = (profile.threads.rows().iter().map(|row| !is_idle(row)).collect(), false);
        profile.idle_tasks.len()
    }

    /// Whether slices were asked for, and there is none of those names.
    pub fn misses_slices(&self) -> bool {
        self.windows.as_ref().is_some_and(|windows| windows.bounds().is_none())
    }

    /// The part of a stretch of time that passes, without regard to threads or to the gaps between slices.
    #[inline]
    pub fn clip(&self, start: u64, end: u64) -> Option<(u64, u64)> {
        let (first, last) = match &self.windows {
            Some(windows) => windows.bounds().map(|(first, last)| (first.max(self.time.0), last.min(self.time.1)))?,
            None => self.time,
        };
        (end >= first && start <= last && first <= last).then(|| (start.max(first), end.min(last)))
    }

    /// The parts that pass of a stretch of one thread's time.
    #[inline]
    pub fn pieces(&self, thread: ThreadId, start: u64, end: u64) -> impl Iterator<Item = (u64, u64)> {
        let clipped = if self.keeps_thread(thread) { self.clip(start, end) } else { None };
        let windows = match (clipped, &self.windows) {
            (None, _) => &[][..],
            (Some(_), None) => &[(0, u64::MAX)],
            (Some((start, end)), Some(windows)) => windows.within(thread, start, end),
        };
        let (start, end) = clipped.unwrap_or_default();
        windows.iter().map(move |window| (start.max(window.0), end.min(window.1)))
    }

    /// Whether something that a thread did at one moment passes.
    #[inline]
    pub fn keeps_moment(&self, thread: ThreadId, time: u64) -> bool {
        self.pieces(thread, time, time).next().is_some()
    }

    /// A sample's weight, if it passes. Of a wait, only the part that passes counts.
    #[inline]
    pub fn weight(&self, sample: &Sample) -> Option<u64> {
        if !self.events[sample.event.index()] {
            return None;
        }
        if sample.state == ThreadState::RUNNING {
            return self.keeps_moment(sample.thread, sample.time).then_some(sample.period);
        }
        let pieces = self.pieces(sample.thread, sample.time, sample.time.saturating_add(sample.period));
        pieces.map(|(start, end)| end - start).reduce(|sum, length| sum + length)
    }

    /// Sums the samples that pass, by event, by `stacks[stack]`, by `groups[thread]`, and perhaps by CPU and state.
    ///
    /// `nodes` is above every id in `stacks`. Each group is named by one of its threads.
    pub fn totals(
        &self,
        profile: &Profile,
        (stacks, nodes): (&[StackId], usize),
        groups: &[ThreadId],
        (by_cpu, by_state): (bool, bool),
    ) -> io::Result<Vec<Total>> {
        // A stack's first sum is found by its id alone. Only one that has several needs the map.
        let (mut totals, mut first, mut others) = (Vec::<Total>::new(), vec![0u32; nodes], HashMap::default());
        let key = |total: &Total| (total.event, total.thread, total.stack, total.cpu, total.state);
        let mut places = Vec::new();
        profile.samples.for_each_block(|samples| {
            // In a loop of their own, the cache misses of many samples overlap.
            places.clear();
            places.extend(samples.iter().map(|sample| stacks[sample.stack.index()]).map(|id| (id, first[id.index()])));
            for (sample, &(stack, known)) in samples.iter().zip(&places) {
                let Some(weight) = self.weight(sample) else { continue };
                let zero = Total {
                    event: sample.event,
                    thread: groups[sample.thread.index()],
                    cpu: if by_cpu { sample.cpu } else { NO_CPU },
                    stack,
                    state: if by_state { sample.state } else { ThreadState::RUNNING },
                    samples: 0,
                    period: 0,
                };
                let fresh = totals.len() as u32 + 1;
                let place = match if known == 0 { first[stack.index()] } else { known } {
                    0 => {
                        first[stack.index()] = fresh;
                        fresh
                    }
                    place if key(&totals[place as usize - 1]) == key(&zero) => place,
                    _ => *others.entry(key(&zero)).or_insert(fresh),
                };
                if place == fresh {
                    totals.push(zero);
                }
                let total = &mut totals[place as usize - 1];
                total.samples = total.samples.saturating_add(sample.count);
                total.period = total.period.saturating_add(weight);
            }
        })?;
        totals.sort_unstable_by_key(key);
        Ok(totals)
    }
}

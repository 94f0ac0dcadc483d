//! Turning parsed samples into rows: their threads, locations and stacks each become an id.

use super::{
    chains::{FIRST_MARKER, KERNEL, USER},
    cuts::Cut,
    grower::{Callers, Group},
    samples::{Batch, Pending, part},
    scan::Scan,
    tasks::{self, Context, History, Sides},
};
use foldhash::HashMap;
use tracehost_model::{
    Builder, ClockMap, EventId, EventRole, Location, LocationId, NameSource, Sample, Slots, Span, StackId, TRUNCATED,
    ThreadId, Time,
};

/// Before 6.16, `perf record --off-cpu` gave its sums made-up times from here up.
const MADE_UP_TIMES: u64 = u64::MAX << 32;
/// How many samples go through each step together. What they fetch must stay in the cache until the next.
const GROUP: usize = 512;

#[derive(Default)]
struct Caches {
    threads: HashMap<(i32, i32), Known>,
    /// The numbers of the callers that were kept: by their hash, mixed with the eras that give addresses their meaning.
    callers: Slots<3>,
    kept_callers: u32,
    /// By era and address. The era's top bit marks a return address.
    locations: HashMap<(u64, u64), LocationId>,
}

/// What a pid and tid stand for.
struct Known {
    context: Context,
    thread: ThreadId,
    /// On the builder's clock.
    thread_valid: Span,
}

pub(super) struct Interner<'a> {
    scan: &'a Scan,
    history: &'a History,
    builder: &'a mut Builder,
    clock: ClockMap,
    events: Vec<EventId>,
    /// The last value of each counter, by id and tid.
    counters: HashMap<(u64, i32), u64>,
    caches: Caches,
}

impl<'a> Interner<'a> {
    pub fn new(scan: &'a Scan, history: &'a History, builder: &'a mut Builder) -> Self {
        let (clock, events) = (builder.clock().clone(), vec![EventId::NONE; scan.attrs.list.len()]);
        Self { scan, history, builder, clock, events, counters: HashMap::default(), caches: Caches::default() }
    }

    /// Each sample's thread, and the stacks for the tree.
    pub fn identify(&mut self, batch: &Batch) -> (Vec<ThreadId>, Vec<Group>) {
        let mut threads = Vec::with_capacity(batch.samples.len());
        let groups =
            batch.samples.chunks(GROUP).map(|samples| self.group(samples, &batch.chains, &mut threads)).collect();
        (threads, groups)
    }

    pub fn add(&mut self, batch: &Batch, threads: &[ThreadId], stacks: &[StackId]) {
        for ((pending, thread), stack) in batch.samples.iter().zip(threads).zip(stacks) {
            let event = self.event(pending.attr as usize, EventRole::Sampled);
            let time =
                if pending.time >= MADE_UP_TIMES { Time::UNKNOWN } else { tasks::convert(&self.clock, pending.time) };
            let sample =
                Sample { time, cpu: pending.cpu, ..Sample::new(event, *thread, *stack, pending.period as f64) };
            if pending.counters.is_empty() {
                self.builder.add_sample(sample);
            } else {
                self.add_counters(sample, pending, part(&batch.counters, &pending.counters));
            }
        }
    }

    #[inline]
    fn event(&mut self, index: usize, role: EventRole) -> EventId {
        if self.events[index] == EventId::NONE {
            let attr = &self.scan.attrs.list[index];
            self.events[index] = self.builder.event(attr.event(role));
        }
        self.events[index]
    }

    /// Each counter that a sample read is an event, which weighs what it has counted since the sample before.
    fn add_counters(&mut self, mut leader: Sample, pending: &Pending, counters: &[(u64, u64)]) {
        let (attrs, mut members) = (&self.scan.attrs, Vec::new());
        let tid = if attrs.list[pending.attr as usize].is_inherited() { pending.task.1 } else { 0 };
        for &(id, value) in counters {
            let Some(&index) = attrs.by_id.get(&id) else {
                self.builder.source().count_dropped("values of counters that the file does not describe", 1);
                continue;
            };
            let before = self.counters.insert((id, tid), value).unwrap_or(0);
            let period = value.checked_sub(before).unwrap_or(value);
            if index != pending.attr as usize {
                members.push((index, period));
            } else if !self.scan.features.is_simpleperf {
                leader.weight = period as f64;
            }
        }
        self.builder.add_sample(leader);
        for (index, period) in members.into_iter().filter(|(_, period)| *period > 0) {
            let event = self.event(index, EventRole::Counted);
            self.builder.add_sample(Sample { event, weight: period as f64, ..leader });
        }
    }

    /// Each step is a loop of its own, so that its misses of the cache overlap.
    fn group(&mut self, samples: &[Pending], chains: &[u64], threads: &mut Vec<ThreadId>) -> Group {
        let (mut known, mut contexts) = (std::mem::take(&mut self.caches.threads), Vec::with_capacity(samples.len()));
        for pending in samples {
            let entry = known.entry(pending.task).or_insert_with(|| self.thread(pending));
            let time = tasks::convert(&self.clock, pending.time);
            if !entry.context.valid.contains(&pending.time) || !entry.thread_valid.contains(time) {
                *entry = self.thread(pending);
            }
            let eras = u128::from(entry.context.user_era) << 64 | u128::from(entry.context.kernel_era);
            // The kernel's space is always the first, so its era's upper half says nothing.
            let key = [0, 64, 96].map(|shift| ((pending.callers_hash ^ eras) >> shift) as u32);
            contexts.push((entry.context.sides(), key));
            threads.push(entry.thread);
        }
        self.caches.threads = known;
        std::hint::black_box(contexts.iter().fold(0, |sum, (_, key)| sum ^ self.caches.callers.touch(*key)));

        let mut group = Group::default();
        for (pending, (sides, key)) in samples.iter().zip(&contexts) {
            let chain = part(chains, &pending.chain);
            let callers = match self.caches.callers.get(*key) {
                Some(number) => Callers::Kept(number),
                None => {
                    let start = group.frames.len();
                    let is_kept = self.callers(chain, sides, &mut group.frames);
                    if is_kept {
                        self.caches.callers.get_or_insert(*key, self.caches.kept_callers);
                        self.caches.kept_callers += 1;
                    }
                    Callers::New { frames: start..group.frames.len(), is_kept }
                }
            };
            group.callers.push(callers);
            group.leaves.push(self.location(chain[0], chain[1], false, sides).0);
        }
        group
    }

    fn thread(&mut self, pending: &Pending) -> Known {
        let ((pid, tid), time) = (pending.task, tasks::convert(&self.clock, pending.time));
        let task = tasks::task(self.builder, pid, tid, time);
        // The names that the recorders' own reports give a thread that has none.
        let placeholder = match tid {
            0 => "swapper".into(),
            _ if self.scan.features.is_simpleperf => "unknown".into(),
            _ => format!(":{tid}"),
        };
        self.builder.suggest_name(task, NameSource::Placeholder, placeholder.as_bytes());
        Known {
            context: self.history.context(pid, pending.time),
            thread: self.builder.thread(task, time),
            thread_valid: self.builder.same_thread_during(task, time),
        }
    }

    /// Adds a chain's callers to `frames`, outermost first. Says whether every address was mapped: one that is not
    /// may be so later.
    fn callers(&mut self, chain: &[u64], sides: &Sides, frames: &mut Vec<LocationId>) -> bool {
        let (mut mode, mut is_return, mut settled, start) = (chain[0], true, true, frames.len());
        let is_cut = Cut::of(&chain[2..]).is_some();
        for &word in &chain[2..chain.len() - usize::from(is_cut)] {
            if word >= FIRST_MARKER {
                // The first address on each side is where that side was interrupted.
                (mode, is_return) = (word, word == mode);
            } else if word != 0 {
                let (location, mapped) = self.location(mode, word, is_return, sides);
                frames.push(location);
                (is_return, settled) = (true, settled && mapped);
            }
        }
        if is_cut {
            frames.push(self.builder.marker_frame(TRUNCATED));
        }
        frames[start..].reverse();
        settled
    }

    #[inline]
    fn location(&mut self, mode: u64, address: u64, is_return: bool, sides: &Sides) -> (LocationId, bool) {
        let side = match mode {
            USER => Some(sides[0]),
            KERNEL => Some(sides[1]),
            _ => None,
        };
        let key = side.map(|(_, era)| (era | u64::from(is_return) << 63, address));
        if let Some(known) = key.and_then(|key| self.caches.locations.get(&key)) {
            return (*known, true);
        }
        match side.and_then(|(view, _)| self.history.spaces.find(view, address)) {
            Some(region) => {
                let location =
                    Location { module: region.module, address: address.wrapping_add(region.bias), is_return };
                let id = self.builder.location(location);
                self.caches.locations.extend(key.map(|key| (key, id)));
                (id, true)
            }
            None => (self.builder.location(Location { module: self.history.unknown, address, is_return }), false),
        }
    }
}

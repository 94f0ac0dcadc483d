//! Turning parsed samples into rows: their threads, locations and stacks each become an id.

use super::{
    batch::{Batch, PendingSample, part},
    chains::{FIRST_MARKER, KERNEL, USER},
    cuts::Cut,
    grower::{Callers, Group},
    history::History,
    sample::CounterValue,
    scan::Scan,
    threads,
};
use foldhash::HashMap;
use tracehost_model::{
    Builder, EventId, EventRole, Location, LocationId, NameSource, ProcessMemory, Sample, Slots, SpaceVersion, Span,
    StackId, TRUNCATED, ThreadId, Time,
};

/// Before 6.16, `perf record --off-cpu` gave its sums made-up times from here up.
const MADE_UP_TIMES: u64 = u64::MAX << 32;
/// How many samples go through each step together. What they fetch must stay in the cache until the next.
const GROUP_SIZE: usize = 512;

/// Tells one list of callers from all others: their hash, mixed with the eras that give addresses their meaning.
#[derive(Clone, Copy)]
struct CallersKey {
    words: [u32; 3],
}

impl CallersKey {
    #[inline]
    fn new(hash: u128, user_era: u64, kernel_era: u64) -> Self {
        let user = (hash >> 64) as u64 ^ user_era;
        // The kernel's space is always the first, so its era's upper half says nothing.
        let kernel = hash as u32 ^ kernel_era as u32;
        Self { words: [kernel, user as u32, (user >> 32) as u32] }
    }
}

/// What gives a sample's addresses their meaning.
#[derive(Clone, Copy)]
struct SampleContext {
    user: SpaceVersion,
    kernel: SpaceVersion,
    callers: CallersKey,
}

/// How an address came into a chain.
#[derive(Clone, Copy, PartialEq)]
enum AddressKind {
    Interrupted,
    Return,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct LocationKey {
    /// Its top bit marks a return address.
    era: u64,
    address: u64,
}

struct Located {
    id: LocationId,
    is_mapped: bool,
}

#[derive(Default)]
struct Caches {
    /// By pid and tid.
    threads: HashMap<(i32, i32), KnownThread>,
    /// The numbers of the callers that were kept.
    callers: Slots<3>,
    kept_callers: u32,
    locations: HashMap<LocationKey, LocationId>,
}

/// What a pid and tid stand for.
struct KnownThread {
    memory: ProcessMemory,
    thread: ThreadId,
    thread_valid: Span,
}

pub(super) struct Interner<'a> {
    scan: &'a Scan,
    history: &'a History,
    builder: &'a mut Builder,

    events: Vec<EventId>,
    /// The last value of each counter, by id and tid.
    counters: HashMap<(u64, i32), u64>,
    caches: Caches,
}

impl<'a> Interner<'a> {
    pub fn new(scan: &'a Scan, history: &'a History, builder: &'a mut Builder) -> Self {
        let events = vec![EventId::NONE; scan.attrs.list.len()];
        Self { scan, history, builder, events, counters: HashMap::default(), caches: Caches::default() }
    }

    /// Each sample's thread, and the stacks for the tree.
    pub fn identify(&mut self, batch: &Batch) -> (Vec<ThreadId>, Vec<Group>) {
        let mut threads = Vec::with_capacity(batch.samples.len());
        let mut groups = Vec::new();
        for samples in batch.samples.chunks(GROUP_SIZE) {
            groups.push(self.group(samples, &batch.chains, &mut threads));
        }
        (threads, groups)
    }

    pub fn add(&mut self, batch: &Batch, threads: &[ThreadId], stacks: &[StackId]) {
        for ((pending, thread), stack) in batch.samples.iter().zip(threads).zip(stacks) {
            let event = self.event(pending.attr as usize, EventRole::Sampled);
            let time = if pending.time >= MADE_UP_TIMES { Time::UNKNOWN } else { self.history.time(pending.time) };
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
    fn add_counters(&mut self, mut leader: Sample, pending: &PendingSample, counters: &[CounterValue]) {
        let attrs = &self.scan.attrs;
        let mut members = Vec::new();
        let tid = if attrs.list[pending.attr as usize].is_inherited() { pending.tid } else { 0 };
        for &CounterValue { id, value } in counters {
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
    fn group(&mut self, samples: &[PendingSample], chains: &[u64], threads: &mut Vec<ThreadId>) -> Group {
        let mut known = std::mem::take(&mut self.caches.threads);
        let mut contexts = Vec::with_capacity(samples.len());
        for pending in samples {
            let entry = known.entry((pending.pid, pending.tid)).or_insert_with(|| self.thread(pending));
            let time = self.history.time(pending.time);
            if !entry.memory.valid.contains(time) || !entry.thread_valid.contains(time) {
                *entry = self.thread(pending);
            }
            let ProcessMemory { user, kernel, .. } = entry.memory;
            let callers = CallersKey::new(pending.callers_hash, user.era(), kernel.era());
            contexts.push(SampleContext { user, kernel, callers });
            threads.push(entry.thread);
        }
        self.caches.threads = known;
        std::hint::black_box(
            contexts.iter().fold(0, |sum, context| sum ^ self.caches.callers.touch(context.callers.words)),
        );

        let mut group = Group::default();
        for (pending, context) in samples.iter().zip(&contexts) {
            let chain = part(chains, &pending.chain);
            let callers = match self.caches.callers.get(context.callers.words) {
                Some(number) => Callers::Kept(number),
                None => {
                    let start = group.frames.len();
                    let is_kept = self.callers(chain, context, &mut group.frames);
                    if is_kept {
                        self.caches.callers.get_or_insert(context.callers.words, self.caches.kept_callers);
                        self.caches.kept_callers += 1;
                    }
                    Callers::New { frames: start..group.frames.len(), is_kept }
                }
            };
            group.callers.push(callers);
            group.leaves.push(self.location(chain[0], chain[1], AddressKind::Interrupted, context).id);
        }
        group
    }

    fn thread(&mut self, pending: &PendingSample) -> KnownThread {
        let PendingSample { pid, tid, .. } = *pending;
        let time = self.history.time(pending.time);
        let task = threads::task(self.builder, pid, tid, time);
        // The names that the recorders' own reports give a thread that has none.
        let placeholder = match tid {
            0 => "swapper".into(),
            _ if self.scan.features.is_simpleperf => "unknown".into(),
            _ => format!(":{tid}"),
        };
        self.builder.suggest_name(task, NameSource::Placeholder, placeholder.as_bytes());
        KnownThread {
            memory: self.history.mappings.memory(pid, time),
            thread: self.builder.thread(task, time),
            thread_valid: self.builder.same_thread_during(task, time),
        }
    }

    /// Adds a chain's callers to `frames`, outermost first. Says whether every address was mapped: one that is not
    /// may be so later.
    fn callers(&mut self, chain: &[u64], context: &SampleContext, frames: &mut Vec<LocationId>) -> bool {
        let start = frames.len();
        let mut mode = chain[0];
        let mut kind = AddressKind::Return;
        let mut is_all_mapped = true;
        let is_cut = Cut::of(&chain[2..]).is_some();
        for &word in &chain[2..chain.len() - usize::from(is_cut)] {
            if word >= FIRST_MARKER {
                // The first address on each side is where that side was interrupted.
                kind = if word == mode { AddressKind::Return } else { AddressKind::Interrupted };
                mode = word;
            } else if word != 0 {
                let located = self.location(mode, word, kind, context);
                frames.push(located.id);
                is_all_mapped &= located.is_mapped;
                kind = AddressKind::Return;
            }
        }
        if is_cut {
            frames.push(self.builder.marker_frame(TRUNCATED));
        }
        frames[start..].reverse();
        is_all_mapped
    }

    #[inline]
    fn location(&mut self, mode: u64, address: u64, kind: AddressKind, context: &SampleContext) -> Located {
        let is_return = kind == AddressKind::Return;
        let space = match mode {
            USER => Some(context.user),
            KERNEL => Some(context.kernel),
            _ => None,
        };
        if let Some(space) = space {
            let key = LocationKey { era: space.era() | u64::from(is_return) << 63, address };
            if let Some(&id) = self.caches.locations.get(&key) {
                return Located { id, is_mapped: true };
            }
            if let Some(region) = self.history.mappings.find(space, address) {
                let address = address.wrapping_add(region.bias);
                let id = self.builder.location(Location { module: region.module, address, is_return });
                self.caches.locations.insert(key, id);
                return Located { id, is_mapped: true };
            }
        }
        let id = self.builder.location(Location { module: self.history.unknown, address, is_return });
        Located { id, is_mapped: false }
    }
}

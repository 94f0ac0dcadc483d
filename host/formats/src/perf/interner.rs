//! Turning parsed samples into rows: their threads, locations and stacks each become an id.

use super::{
    samples::{Batch, FIRST_MARKER, KERNEL, Pending, USER},
    scan::Scan,
    tasks::{Context, History, Sides},
};
use foldhash::HashMap;
use tracehost_model::{
    ClockMap, Descent, Event, EventId, Location, LocationId, Profile, Sample, Slots, StackId, Thread, ThreadId,
};

/// How many samples go through each step together. What they fetch must stay in the cache until the next.
const GROUP: usize = 512;

#[derive(Default)]
struct Caches {
    threads: HashMap<(i32, i32), (Context, ThreadId)>,
    /// By the hash of a chain's callers, mixed with the eras that give its addresses their meaning.
    callers: Slots<3>,
    /// By era and address. The era's top bit marks a return address.
    locations: HashMap<(u64, u64), LocationId>,
}

pub(super) struct Interner<'a> {
    history: &'a History,
    profile: &'a mut Profile,
    events: Vec<EventId>,
    caches: Caches,
}

impl<'a> Interner<'a> {
    pub fn new(scan: &Scan, history: &'a History, profile: &'a mut Profile) -> Self {
        Self { history, profile, events: vec![EventId::NONE; scan.attrs.list.len()], caches: Caches::default() }
    }

    pub fn add(&mut self, batch: &Batch, scan: &Scan, clock: &ClockMap) {
        for group in batch.samples.chunks(GROUP) {
            for (pending, (thread, stack)) in group.iter().zip(self.identify(group, &batch.chains)) {
                let event = &mut self.events[pending.attr as usize];
                if *event == EventId::NONE {
                    let attr = &scan.attrs.list[pending.attr as usize];
                    *event = self.profile.events.intern(&Event { name: attr.name(), is_time: attr.is_time() });
                }
                let time = if pending.time == 0 { 0 } else { clock.convert(pending.time) };
                let Pending { period, cpu, .. } = *pending;
                self.profile.add_sample(Sample { time, period, stack, thread, event: *event, cpu, count: 1 });
            }
        }
    }

    /// Each sample's thread and stack. Each step is a loop of its own, so that its misses of the cache overlap.
    fn identify(&mut self, group: &[Pending], chains: &[u64]) -> impl Iterator<Item = (ThreadId, StackId)> + use<> {
        let chain = |pending: &Pending| &chains[pending.chain.start as usize..pending.chain.end as usize];
        let (mut threads, mut contexts) = (std::mem::take(&mut self.caches.threads), Vec::with_capacity(group.len()));
        for pending in group {
            let entry = threads.entry(pending.task).or_insert_with(|| self.thread(pending));
            if !entry.0.valid.contains(&pending.time) {
                *entry = self.thread(pending);
            }
            let eras = u128::from(entry.0.user_era) << 64 | u128::from(entry.0.kernel_era);
            // The kernel's space is always the first, so its era's upper half says nothing.
            let key = [0, 64, 96].map(|shift| ((pending.callers_hash ^ eras) >> shift) as u32);
            contexts.push((entry.0.sides(), entry.1, key));
        }
        self.caches.threads = threads;
        std::hint::black_box(contexts.iter().fold(0, |sum, context| sum ^ self.caches.callers.touch(context.2)));

        let (mut descents, mut frames, mut fresh) = (Vec::with_capacity(group.len()), Vec::new(), Vec::new());
        for (pending, (sides, _, key)) in group.iter().zip(&contexts) {
            let (known, start) = (self.caches.callers.get(*key), frames.len());
            if known.is_none() && self.callers(chain(pending), sides, &mut frames) {
                fresh.push(descents.len());
            }
            descents.push(Descent { node: known.map_or(StackId::NONE, StackId), rest: start..frames.len() });
        }
        let leaf = |(pending, context): (&Pending, &(Sides, _, _))| {
            self.location(chain(pending)[0], chain(pending)[1], false, &context.0).0
        };
        let leaves: Vec<LocationId> = group.iter().zip(&contexts).map(leaf).collect();
        self.profile.stacks.descend(&mut descents, &frames);
        for (index, descent) in descents.iter_mut().enumerate() {
            descent.rest = index..index + 1;
        }
        fresh.into_iter().for_each(|at| _ = self.caches.callers.get_or_insert(contexts[at].2, descents[at].node.0));
        self.profile.stacks.descend(&mut descents, &leaves);
        contexts.into_iter().zip(descents).map(|(context, descent)| (context.1, descent.node))
    }

    fn thread(&mut self, pending: &Pending) -> (Context, ThreadId) {
        let (pid, tid) = pending.task;
        let context = self.history.context(pid, tid, pending.time);
        let name = context.name.as_deref().map_or_else(|| self.history.placeholder_name(tid), String::from);
        (context, self.profile.threads.intern(&Thread { source: self.history.source, pid, tid, name }))
    }

    /// Adds a chain's callers to `frames`, outermost first. Says whether every address was mapped: one that is not
    /// may be so later.
    fn callers(&mut self, chain: &[u64], sides: &Sides, frames: &mut Vec<LocationId>) -> bool {
        let (mut mode, mut is_return, mut settled, start) = (chain[0], true, true, frames.len());
        for &word in &chain[2..] {
            if word >= FIRST_MARKER {
                // The first address on each side is where that side was interrupted.
                (mode, is_return) = (word, word == mode);
            } else if word != 0 {
                let (location, mapped) = self.location(mode, word, is_return, sides);
                frames.push(location);
                (is_return, settled) = (true, settled && mapped);
            }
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
                let id = self.profile.locations.intern(&location);
                self.caches.locations.extend(key.map(|key| (key, id)));
                (id, true)
            }
            None => {
                (self.profile.locations.intern(&Location { module: self.history.unknown, address, is_return }), false)
            }
        }
    }
}

//! Turning parsed samples into rows: their threads, locations and stacks each become an id.

use super::{
    attr::Purpose,
    batch::{Batch, PendingSample, part},
    chains::{FIRST_MARKER, KERNEL, USER},
    cuts::Cut,
    grower::{Lot, Stack},
    history::History,
    locations::{AddressKind, Locations},
    sample::CounterValue,
    scan::Scan,
    threads,
};
use foldhash::HashMap;
use tracehost_model::{
    Builder, EventId, EventRole, Id, LocationId, NameSource, ProcessMemory, Sample, Slots, SpaceVersion, Span, Spool,
    StackId, TRUNCATED, ThreadId, Time,
};

/// Before 6.16, `perf record --off-cpu` gave its sums made-up times from here up.
const MADE_UP_TIMES: u64 = u64::MAX << 32;
/// How many samples go through each step together. What they fetch must stay in the cache until the next.
const GROUP_SIZE: usize = 128;
/// A lot is full at either of these sizes. The larger it is, the more of the tree is in order.
const LOT_SAMPLES: usize = 256 << 10;
const LOT_FRAMES: usize = 4 << 20;

/// Tells one list of callers from all others: their hash, mixed with the eras that give addresses their meaning.
#[derive(Clone, Copy)]
struct CallersKey {
    words: [u32; 3],
}

impl CallersKey {
    #[inline]
    fn new([low, high]: [u64; 2], user_era: u64, kernel_era: u64) -> Self {
        let user = high ^ user_era;
        // The kernel's space is always the first, so its era's upper half says nothing.
        let kernel = low as u32 ^ kernel_era as u32;
        Self { words: [kernel, user as u32, (user >> 32) as u32] }
    }
}

/// What gives a sample's addresses their meaning.
#[derive(Clone, Copy)]
struct SampleContext {
    user: SpaceVersion,
    kernel: SpaceVersion,
    callers: CallersKey,
    thread: ThreadId,
}

impl SampleContext {
    /// The space of the addresses that follow a marker.
    #[inline]
    fn space(&self, mode: u64) -> Option<SpaceVersion> {
        match mode {
            USER => Some(self.user),
            KERNEL => Some(self.kernel),
            _ => None,
        }
    }
}

#[derive(Default)]
struct Caches {
    /// By pid and tid.
    threads: HashMap<(i32, i32), KnownThread>,
    /// The numbers of the callers that were kept.
    callers: Slots<3>,
    kept_callers: u32,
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
    locations: Locations<'a>,
    lot: Lot,
    /// The samples of `lot`. Their stacks are positions in it.
    rows: Vec<Sample>,
    spare_rows: Vec<Sample>,
    /// The samples that only give system calls their stacks. They have no event.
    pub call_stacks: Spool<Sample>,
}

impl<'a> Interner<'a> {
    pub fn new(scan: &'a Scan, history: &'a History, builder: &'a mut Builder) -> Self {
        let events = vec![EventId::NONE; scan.attrs.list.len()];
        Self {
            scan,
            history,
            builder,
            events,
            counters: HashMap::default(),
            caches: Caches::default(),
            locations: Locations::new(history),
            lot: Lot::default(),
            rows: Vec::new(),
            spare_rows: Vec::new(),
            call_stacks: Spool::default(),
        }
    }

    /// Adds a batch's samples to the lot.
    pub fn add(&mut self, batch: &Batch) {
        for samples in batch.samples.chunks(GROUP_SIZE) {
            // Each step is a loop of its own, so that its misses of the cache overlap.
            let contexts = self.contexts(samples);
            let callers = &self.caches.callers;
            std::hint::black_box(contexts.iter().fold(0, |sum, context| sum ^ callers.touch(context.callers.words)));
            for (pending, context) in samples.iter().zip(&contexts) {
                self.add_row(pending, context.thread, batch);
                let stack = self.stack(pending, batch, context);
                self.lot.stacks.push(stack);
            }
        }
    }

    pub fn has_full_lot(&self) -> bool {
        self.rows.len() >= LOT_SAMPLES || self.lot.frames.len() >= LOT_FRAMES
    }

    /// The lot, and the rows that wait for its stacks.
    pub fn take_lot(&mut self) -> (Lot, Vec<Sample>) {
        (std::mem::take(&mut self.lot), std::mem::replace(&mut self.rows, std::mem::take(&mut self.spare_rows)))
    }

    /// Gives the builder a lot's rows, once its `stacks` are in the tree.
    pub fn add_rows(&mut self, mut rows: Vec<Sample>, stacks: &[StackId]) {
        for row in rows.drain(..) {
            let sample = Sample { stack: stacks[row.stack.index()], ..row };
            if sample.event == EventId::NONE { self.call_stacks.push(sample) } else { self.builder.add_sample(sample) }
        }
        self.spare_rows = rows;
    }

    /// Its stack is the one that the lot gets next.
    #[inline]
    fn add_row(&mut self, pending: &PendingSample, thread: ThreadId, batch: &Batch) {
        let event = self.event(pending.attr as usize, EventRole::Sampled);
        let time = if pending.time >= MADE_UP_TIMES { Time::UNKNOWN } else { self.history.time(pending.time) };
        let stack = StackId::at(self.lot.stacks.len());
        let sample = Sample { time, cpu: pending.cpu, ..Sample::new(event, thread, stack, pending.period as f64) };
        if pending.counters.is_empty() {
            self.rows.push(sample);
        } else {
            self.add_counters(sample, pending, part(&batch.counters, &pending.counters));
        }
    }

    #[inline]
    fn event(&mut self, index: usize, role: EventRole) -> EventId {
        if self.events[index] == EventId::NONE {
            let attr = &self.scan.attrs.list[index];
            if attr.purpose == Purpose::Samples {
                self.events[index] = self.builder.event(attr.event(role));
            }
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
        self.rows.push(leader);
        for (index, period) in members.into_iter().filter(|(_, period)| *period > 0) {
            let event = self.event(index, EventRole::Counted);
            self.rows.push(Sample { event, weight: period as f64, ..leader });
        }
    }

    fn contexts(&mut self, samples: &[PendingSample]) -> Vec<SampleContext> {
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
            contexts.push(SampleContext { user, kernel, callers, thread: entry.thread });
        }
        self.caches.threads = known;
        contexts
    }

    #[inline]
    fn stack(&mut self, pending: &PendingSample, batch: &Batch, context: &SampleContext) -> Stack {
        let space = context.space(pending.mode);
        let leaf = |this: &mut Self| this.locations.id(space, pending.address, AddressKind::Interrupted, this.builder);
        if let Some(callers) = self.caches.callers.get(context.callers.words) {
            return Stack::Leaf { callers, leaf: leaf(self) };
        }
        let path = self.lot.paths.len() as u32;
        let mut frames = std::mem::take(&mut self.lot.frames);
        let start = frames.len() as u32;
        if self.callers(pending.mode, part(&batch.chains, &pending.callers), context, &mut frames) {
            self.caches.callers.get_or_insert(context.callers.words, self.caches.kept_callers);
            self.caches.kept_callers += 1;
            self.lot.kept.push(path);
        }
        frames.push(leaf(self));
        self.lot.paths.push(start..frames.len() as u32);
        self.lot.frames = frames;
        Stack::Path(path)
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

    /// Adds the callers of an address of `mode` to `frames`, outermost first. Says whether every address was mapped: one that is not
    /// may be so later.
    fn callers(&mut self, mut mode: u64, chain: &[u64], context: &SampleContext, frames: &mut Vec<LocationId>) -> bool {
        let start = frames.len();
        let mut space = context.space(mode);
        let mut kind = AddressKind::Return;
        let unmapped_before = self.locations.unmapped_count;
        let is_cut = Cut::of(chain).is_some();
        for &word in &chain[..chain.len() - usize::from(is_cut)] {
            if word >= FIRST_MARKER {
                // The first address on each side is where that side was interrupted.
                kind = if word == mode { AddressKind::Return } else { AddressKind::Interrupted };
                mode = word;
                space = context.space(mode);
            } else if word != 0 {
                frames.push(self.locations.id(space, word, kind, self.builder));
                kind = AddressKind::Return;
            }
        }
        if is_cut {
            frames.push(self.builder.marker_frame(TRUNCATED));
        }
        frames[start..].reverse();
        self.locations.unmapped_count == unmapped_before
    }
}

//! The second pass: workers parse and unwind samples, and one thread interns their stacks in the file's order.

use super::{
    records::{Frame, SAMPLE},
    sample::{self, RawSample},
    scan::Scan,
    tasks::{Context, History},
};
use crate::{Result, bytes::Bytes, in_order};
use foldhash::HashMap;
use std::io::Read;
use tracehost_model::{
    ClockMap, Event, EventId, FileOffset, FileRange, Id, Location, LocationId, MAX_STACK_DEPTH, Mapped, Profile,
    Sample, StackId, Thread, ThreadId, ThreadUnwinder, Unwinder,
};

/// Values from here up in a call chain are not addresses: they say whose addresses follow.
const FIRST_MARKER: u64 = -4095i64 as u64;
const KERNEL: u64 = -128i64 as u64;
const USER: u64 = -512i64 as u64;
const ELSEWHERE: u64 = -32i64 as u64;

/// A sample whose chain starts with a marker and the sampled address.
struct Pending {
    time: u64,
    period: u64,
    task: (i32, i32),
    cpu: u32,
    attr: u32,
    chain: std::ops::Range<u32>,
    /// Of everything but the sampled address, which varies far more than its callers do.
    callers_hash: u128,
}

#[derive(Default)]
struct Batch {
    samples: Vec<Pending>,
    chains: Vec<u64>,
    /// The offsets of samples that could not be read.
    damaged: Vec<u64>,
}

struct Worker<'a> {
    scan: &'a Scan,
    history: &'a History,
    unwinder: Box<dyn ThreadUnwinder + 'a>,
    arch: Option<&'a str>,
    buffer: Vec<u8>,
}

/// Reads every sample. Gives a warning if some could not be read.
pub(super) fn read(
    scan: &Scan,
    history: &History,
    clock: &ClockMap,
    unwinder: &dyn Unwinder,
    profile: &mut Profile,
) -> Result<Option<String>> {
    let events = vec![EventId::NONE; scan.attrs.list.len()];
    let mut interner = Interner { history, profile, events, caches: Caches::default() };
    let (mut damaged, mut first_damaged) = (0, None);
    let arch = scan.features.get("arch");
    in_order(
        scan.chunks.len(),
        || Worker { scan, history, unwinder: unwinder.for_thread(), arch, buffer: Vec::new() },
        |worker, chunk| worker.chunk(scan.chunks[chunk].clone()),
        |batch| {
            interner.add(&batch, scan, clock);
            damaged += batch.damaged.len();
            first_damaged = first_damaged.or(batch.damaged.first().copied());
            Ok(())
        },
    )?;
    Ok(first_damaged.map(|offset| format!("{damaged} samples could not be read, the first at offset {offset}")))
}

impl Worker<'_> {
    fn chunk(&mut self, mut chunk: FileRange) -> Result<Batch> {
        let (start, length) = (chunk.offset, chunk.length as usize);
        let mut buffer = std::mem::take(&mut self.buffer);
        buffer.resize(buffer.len().max(length), 0);
        let filled = chunk.read(&mut buffer[..length])?;
        let mut batch = Batch::default();
        batch.chains.reserve(length / 8);
        let mut rest = Bytes::new(&buffer[..filled], self.scan.big_endian);
        while let Some(frame) = Frame::parse(rest) {
            let offset = start + (filled - rest.rest.len()) as u64;
            let Some(body) = rest.part(frame.stride()).and_then(|record| record.at(8)) else { break };
            if frame.kind == SAMPLE && self.sample(frame.misc, body, &mut batch).is_none() {
                batch.damaged.push(offset);
            }
        }
        if filled < length {
            batch.damaged.push(start + filled as u64);
        }
        self.buffer = buffer;
        Ok(batch)
    }

    #[inline]
    fn sample(&mut self, misc: u16, body: Bytes, batch: &mut Batch) -> Option<()> {
        let index = self.scan.attrs.of_sample(body);
        let attr = self.scan.attrs.list.get(index)?;
        let raw = RawSample::parse(attr, body)?;
        let word =
            |bytes: &[u8; 8]| if body.big_endian { u64::from_be_bytes(*bytes) } else { u64::from_le_bytes(*bytes) };
        let chain = &mut batch.chains;
        let start = chain.len();
        let mode = match misc & 7 {
            1 => KERNEL,
            2 => USER,
            _ => ELSEWHERE,
        };
        chain.extend([mode, raw.ip]);
        // The recorded chain repeats the sampled address, or with precise sampling has the interrupted one.
        let mut words = raw.chain.as_chunks::<8>().0;
        let markers = words.iter().take_while(|entry| word(entry) >= FIRST_MARKER).count();
        if let Some(first) = words.get(markers).map(word) {
            let same_side = markers == 0 || word(&words[markers - 1]) == mode;
            if first == raw.ip || (same_side && !self.scan.features.is_simpleperf) {
                words = &words[markers + 1..];
            }
        }
        chain.extend(words.iter().take(MAX_STACK_DEPTH).map(word));
        if !raw.stack.is_empty() || !raw.calls.is_empty() {
            self.add_user_stack(&raw, attr.user_registers, start, chain, body.big_endian);
        }
        let callers_hash = xxhash_rust::xxh3::xxh3_128_with_seed(bytemuck::cast_slice(&chain[start + 2..]), mode);
        let (task, chain) = ((raw.pid, raw.tid), start as u32..chain.len() as u32);
        batch.samples.push(Pending {
            time: raw.time,
            period: raw.period,
            task,
            cpu: raw.cpu,
            attr: index as u32,
            chain,
            callers_hash,
        });
        Some(())
    }

    /// Replaces the user part of the chain with one from a copied stack, or from the CPU's branch records.
    fn add_user_stack(&mut self, raw: &RawSample, mask: u64, start: usize, chain: &mut Vec<u64>, big_endian: bool) {
        let in_user = chain[start] == USER;
        let user_part = if in_user { Some(2) } else { chain[start..].iter().position(|word| *word == USER) };
        let user_part = user_part.map_or(chain.len(), |position| start + position);
        if !raw.calls.is_empty() {
            chain.truncate(if in_user { user_part } else { user_part + 2 });
            let callers = raw.calls.chunks_exact(24).filter_map(|entry| Bytes::new(entry, big_endian).u64());
            // A branch record holds the call's own address, which one more turns into a return address.
            chain.extend(std::iter::once(USER).filter(|_| !in_user && chain.len() == user_part).collect::<Vec<_>>());
            chain.extend(callers.map(|call| call.wrapping_add(1)));
            return;
        }
        let Some(((abi, bytes), is_arm)) = raw.registers.zip(sample::is_arm(self.arch, mask)) else { return };
        let history = self.history;
        let context = history.context(raw.pid, raw.tid, raw.time);
        let mapped = |address| {
            let region = history.spaces.find(context.user, address)?;
            let offset = FileOffset(region.start.wrapping_add(region.bias));
            Some(Mapped {
                start: region.start,
                end: region.end,
                offset,
                id: region.module,
                module: &history.modules[region.module.index()],
            })
        };
        let recorded = chain.len();
        chain.push(USER);
        self.unwinder.unwind(sample::registers(is_arm, mask, abi, bytes), raw.stack, context.user_era, &mapped, chain);
        // In user mode, the marker and the program counter stand at the start already.
        let unwound = (recorded + if in_user { 2 } else { 0 }).min(chain.len());
        if chain.len() - unwound > recorded - user_part {
            chain.drain(user_part..unwound);
        } else {
            chain.truncate(recorded);
        }
    }
}

#[derive(Default)]
struct Caches {
    threads: HashMap<(i32, i32), (Context, ThreadId)>,
    /// By the hash of a chain's callers, mixed with the eras that give its addresses their meaning.
    callers: HashMap<u128, StackId>,
    /// By era and address. The era's top bit marks a return address.
    locations: HashMap<(u64, u64), LocationId>,
    frames: Vec<LocationId>,
}

struct Interner<'a> {
    history: &'a History,
    profile: &'a mut Profile,
    events: Vec<EventId>,
    caches: Caches,
}

impl Interner<'_> {
    fn add(&mut self, batch: &Batch, scan: &Scan, clock: &ClockMap) {
        let mut threads = std::mem::take(&mut self.caches.threads);
        for pending in &batch.samples {
            let entry = threads.entry(pending.task).or_insert_with(|| self.thread(pending));
            if !entry.0.valid.contains(&pending.time) {
                *entry = self.thread(pending);
            }
            let stack =
                self.stack(pending, &batch.chains[pending.chain.start as usize..pending.chain.end as usize], &entry.0);
            let event = &mut self.events[pending.attr as usize];
            if *event == EventId::NONE {
                let attr = &scan.attrs.list[pending.attr as usize];
                *event = self.profile.events.intern(&Event { name: attr.name(), is_time: attr.is_time() });
            }
            let time = if pending.time == 0 { 0 } else { clock.convert(pending.time) };
            self.profile.add_sample(Sample {
                time,
                period: pending.period,
                stack,
                thread: entry.1,
                event: *event,
                cpu: pending.cpu,
                count: 1,
            });
        }
        self.caches.threads = threads;
    }

    fn thread(&mut self, pending: &Pending) -> (Context, ThreadId) {
        let (pid, tid) = pending.task;
        let context = self.history.context(pid, tid, pending.time);
        let name = context.name.as_deref().map_or_else(|| self.history.placeholder_name(tid), String::from);
        (context, self.profile.threads.intern(&Thread { source: self.history.source, pid, tid, name }))
    }

    #[inline]
    fn stack(&mut self, pending: &Pending, chain: &[u64], context: &Context) -> StackId {
        let eras = u128::from(context.user_era) << 64 | u128::from(context.kernel_era);
        let key = pending.callers_hash ^ eras;
        let parent = match self.caches.callers.get(&key) {
            Some(parent) => *parent,
            None => {
                let (parent, settled) = self.callers(chain, context);
                if settled {
                    self.caches.callers.insert(key, parent);
                }
                parent
            }
        };
        let leaf = self.location(chain[0], chain[1], false, context).0;
        self.profile.stacks.child(parent, leaf)
    }

    /// The stack of a chain's callers, and whether every address was mapped: one that is not may be so later.
    fn callers(&mut self, chain: &[u64], context: &Context) -> (StackId, bool) {
        let (mut mode, mut is_return, mut settled) = (chain[0], true, true);
        self.caches.frames.clear();
        for &word in &chain[2..] {
            if word >= FIRST_MARKER {
                // The first address on each side is where that side was interrupted.
                (mode, is_return) = (word, word == mode);
            } else if word != 0 {
                let (location, mapped) = self.location(mode, word, is_return, context);
                self.caches.frames.push(location);
                (is_return, settled) = (true, settled && mapped);
            }
        }
        let stacks = &mut self.profile.stacks;
        (self.caches.frames.iter().rev().fold(StackId::NONE, |parent, frame| stacks.child(parent, *frame)), settled)
    }

    #[inline]
    fn location(&mut self, mode: u64, address: u64, is_return: bool, context: &Context) -> (LocationId, bool) {
        let side = match mode {
            USER => Some((context.user, context.user_era)),
            KERNEL => Some((context.kernel, context.kernel_era)),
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

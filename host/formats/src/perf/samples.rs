//! The second pass: workers parse and unwind samples, and one thread interns their stacks in the file's order.

use super::{
    interner::Interner,
    records::{Frame, SAMPLE},
    sample::{self, RawSample},
    scan::Scan,
    tasks::History,
};
use crate::{Result, bytes::Bytes, in_order};
use std::io::Read;
use tracehost_model::{
    ClockMap, FileOffset, FileRange, Id, MAX_STACK_DEPTH, Mapped, Profile, ThreadUnwinder, Unwinder,
};

/// Values from here up in a call chain are not addresses: they say whose addresses follow.
pub(super) const FIRST_MARKER: u64 = -4095i64 as u64;
pub(super) const KERNEL: u64 = -128i64 as u64;
pub(super) const USER: u64 = -512i64 as u64;
const ELSEWHERE: u64 = -32i64 as u64;

/// A sample whose chain starts with a marker and the sampled address.
pub(super) struct Pending {
    pub time: u64,
    pub period: u64,
    pub task: (i32, i32),
    pub cpu: u32,
    pub attr: u32,
    pub chain: std::ops::Range<u32>,
    /// Of everything but the sampled address, which varies far more than its callers do.
    pub callers_hash: u128,
}

#[derive(Default)]
pub(super) struct Batch {
    pub samples: Vec<Pending>,
    pub chains: Vec<u64>,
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
    let mut interner = Interner::new(scan, history, profile);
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

//! The second pass: workers parse and unwind samples. In the file's order, one thread then gives their addresses ids,
//! and another grows the tree of stacks.

use super::{
    batch::{Batch, PendingSample, Tally},
    chains::ChainMaker,
    grower,
    history::History,
    interner::Interner,
    ordered_events::OrderedEvents,
    records::{Frame, kind},
    sample::RawSample,
    scan::Scan,
};
use crate::{Result, bytes::Bytes, in_order};
use std::{
    collections::VecDeque,
    io::{self, Read},
    sync::mpsc,
};
use tracehost_model::{Builder, FileRange, StackId, ThreadId, Unwinder};
use tracehost_recorder::{pack::Packer, snapshot};

/// How many batches may wait for the ids of their stacks.
const MAX_PENDING_BATCHES: usize = 3;

/// A batch whose stacks are with the grower.
struct PendingBatch {
    batch: Batch,
    threads: Vec<ThreadId>,
}

impl PendingBatch {
    fn finish(self, stacks: &mpsc::Receiver<Vec<StackId>>, interner: &mut Interner) -> Result<()> {
        interner.add(&self.batch, &self.threads, &stacks.recv().map_err(io::Error::other)?);
        Ok(())
    }
}

struct Worker<'a> {
    scan: &'a Scan,
    history: &'a History,
    chains: ChainMaker<'a>,
    buffer: Vec<u8>,
    /// There is one once the agent's stream has been met.
    packer: Option<Packer>,
}

/// Reads every sample.
pub(super) fn read(
    scan: &Scan,
    history: &History,
    unwinder: &dyn Unwinder,
    ordered_events: &mut OrderedEvents,
    builder: &mut Builder,
) -> Result<Tally> {
    let tree = std::mem::take(builder.stack_tree());
    let mut tally = Tally::default();
    std::thread::scope(|scope| {
        let (to_grower, groups) = mpsc::channel();
        let (stacks, from_grower) = mpsc::channel();
        let grower = scope.spawn(move || grower::grow(tree, groups, stacks));
        let mut interner = Interner::new(scan, history, builder);
        let mut pending = VecDeque::new();
        let mut result = in_order(
            scan.chunks.len(),
            || Worker {
                scan,
                history,
                chains: ChainMaker::new(scan, history, unwinder),
                buffer: Vec::new(),
                packer: None,
            },
            |worker, chunk| worker.chunk(scan.chunks[chunk].clone()),
            |batch| {
                ordered_events.add_samples(&batch, &scan.features.schema);
                tally.add(batch.tally);
                let (threads, groups) = interner.identify(&batch);
                to_grower.send(groups).map_err(io::Error::other)?;
                pending.push_back(PendingBatch { batch: Batch { chains: Vec::new(), ..batch }, threads });
                if pending.len() > MAX_PENDING_BATCHES
                    && let Some(oldest) = pending.pop_front()
                {
                    oldest.finish(&from_grower, &mut interner)?;
                }
                Ok(())
            },
        );
        drop(to_grower);
        for batch in pending {
            result = result.and(batch.finish(&from_grower, &mut interner));
        }
        *builder.stack_tree() = grower.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        result
    })?;
    Ok(tally)
}

impl Worker<'_> {
    fn chunk(&mut self, mut chunk: FileRange) -> Result<Batch> {
        let start = chunk.offset;
        let length = chunk.length as usize;
        let mut buffer = std::mem::take(&mut self.buffer);
        buffer.resize(buffer.len().max(length), 0);
        let filled = chunk.read(&mut buffer[..length])?;
        let mut batch = Batch::default();
        let mut unpacked = Vec::new();
        batch.chains.reserve(length / 8);
        let mut rest = Bytes::new(&buffer[..filled], self.scan.big_endian);
        while let Some(frame) = Frame::parse(rest) {
            let offset = start + (filled - rest.rest.len()) as u64;
            let Some(body) = rest.part(frame.stride()).and_then(|record| record.at(8)) else { break };
            let read = match frame.kind {
                kind::SAMPLE => self.sample(frame.misc, body, &mut batch),
                kind::PACKED_SAMPLE => self.packed_sample(frame.misc, body.rest, &mut unpacked, &mut batch),
                // Later samples are packed against it.
                kind::STACK_SNAPSHOT => {
                    self.packer.as_mut().and_then(|packer| snapshot::decode(body.rest, packer, &mut unpacked)).map(drop)
                }
                kind::PACKING_RESET => {
                    self.packer.get_or_insert_default().reset();
                    continue;
                }
                _ => continue,
            };
            if read.is_none() {
                batch.tally.count_damaged(offset);
            }
        }
        if filled < length {
            batch.tally.count_damaged(start + filled as u64);
        }
        batch.tally.samples = batch.samples.len() as u64;
        self.buffer = buffer;
        Ok(batch)
    }

    fn packed_sample(&mut self, misc: u16, packed: &[u8], unpacked: &mut Vec<u8>, batch: &mut Batch) -> Option<()> {
        self.packer.as_mut()?.unpack(packed, unpacked)?;
        self.sample(misc, Bytes::little_endian(unpacked), batch)
    }

    #[inline]
    fn sample(&mut self, misc: u16, body: Bytes, batch: &mut Batch) -> Option<()> {
        let index = self.scan.attrs.of_sample(body);
        let attr = self.scan.attrs.list.get(index)?;
        let mut sample = RawSample::parse(attr, body)?;
        if self.history.launchers.contains(sample.tid, sample.time) {
            return Some(());
        }
        let chain = batch.chains.len();
        let raw = batch.raws.len();
        let counters = batch.counters.len();
        if !sample.raw.is_empty() {
            if attr.is_off_cpu_time() {
                sample.unpack_wait(body.big_endian)?;
            }
            batch.raws.extend_from_slice(sample.raw);
        }
        if !sample.counters.is_empty() {
            batch.counters.extend(sample.counters(attr, body.big_endian));
        }
        self.chains.append(&sample, attr, misc, None, &mut batch.chains);
        let callers = &batch.chains[chain + 2..];
        batch.tally.endings.count(callers);
        batch.samples.push(PendingSample {
            time: sample.time,
            period: sample.period,
            pid: sample.pid,
            tid: sample.tid,
            cpu: sample.cpu,
            attr: index as u32,
            chain: chain as u32..batch.chains.len() as u32,
            raw: raw as u32..batch.raws.len() as u32,
            counters: counters as u32..batch.counters.len() as u32,
            callers_hash: xxhash_rust::xxh3::xxh3_128_with_seed(bytemuck::cast_slice(callers), batch.chains[chain]),
        });
        Some(())
    }
}

//! The second pass: workers parse and unwind samples. In the file's order, one thread then gives their addresses ids,
//! and another grows the tree of stacks.

use super::{
    attr::Purpose,
    batch::{Batch, PendingSample, Tally, Traced},
    chains::{ChainMaker, USER},
    grower::{self, Lot},
    history::History,
    interner::Interner,
    ordered_events::OrderedEvents,
    records::{Frame, Window, kind},
    sample::RawSample,
    scan::Scan,
};
use crate::{Result, bytes::Bytes, in_order};
use std::{collections::VecDeque, io, sync::mpsc};
use tracehost_model::{Builder, FileRange, Sample, StackId, Unwinder};
use tracehost_recorder::{pack::Packer, snapshot};

/// How many lots may be with the grower while the next is filled.
const MAX_WAITING_LOTS: usize = 1;

/// The interner, and the rows whose stacks are with the grower.
struct Rows<'a> {
    interner: Interner<'a>,
    to_grower: mpsc::Sender<Lot>,
    from_grower: mpsc::Receiver<Vec<StackId>>,
    waiting: VecDeque<Vec<Sample>>,
}

impl Rows<'_> {
    /// Gives the grower the interner's lot, and waits until it has at most `backlog` of them left.
    fn hand_over(&mut self, backlog: usize) -> Result<()> {
        let (lot, rows) = self.interner.take_lot();
        self.to_grower.send(lot).map_err(io::Error::other)?;
        self.waiting.push_back(rows);
        while self.waiting.len() > backlog
            && let Some(rows) = self.waiting.pop_front()
        {
            self.interner.add_rows(rows, &self.from_grower.recv().map_err(io::Error::other)?);
        }
        Ok(())
    }
}

struct Worker<'a> {
    scan: &'a Scan,
    history: &'a History,
    chains: ChainMaker<'a>,
    window: Option<Window>,
    /// How many samples the last chunk had.
    last_count: usize,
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
        let (to_grower, lots) = mpsc::channel();
        let (stacks, from_grower) = mpsc::channel();
        let grower = scope.spawn(move || grower::grow(tree, lots, stacks));
        let interner = Interner::new(scan, history, builder);
        let mut rows = Rows { interner, to_grower, from_grower, waiting: VecDeque::new() };
        let result = in_order(
            scan.chunks.len(),
            || Worker {
                scan,
                history,
                chains: ChainMaker::new(scan, history, unwinder),
                window: None,
                last_count: 0,
                packer: None,
            },
            |worker, chunk| worker.chunk(scan.chunks[chunk].clone()),
            |batch| {
                ordered_events.add_samples(&batch, &scan.features.schema);
                tally.add(batch.tally);
                rows.interner.add(&batch);
                if rows.interner.has_full_lot() { rows.hand_over(MAX_WAITING_LOTS) } else { Ok(()) }
            },
        );
        let result = result.and(rows.hand_over(0));
        ordered_events.call_stacks = std::mem::take(&mut rows.interner.call_stacks);
        drop(rows);
        *builder.stack_tree() = grower.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        result
    })?;
    Ok(tally)
}

impl Worker<'_> {
    fn chunk(&mut self, chunk: FileRange) -> Result<Batch> {
        let mut window = self.window.take().unwrap_or_else(|| Window::new(chunk.clone()));
        window.move_to(chunk.clone());
        let big_endian = self.scan.big_endian;
        let mut batch = Batch::default();
        let mut unpacked = Vec::new();
        batch.chains.reserve(chunk.length as usize / 8);
        batch.samples.reserve(self.last_count);
        let mut at = 0;
        while at < chunk.length {
            let offset = chunk.offset + at;
            let frame = Frame::parse(Bytes::new(window.get(at, 16)?, big_endian)).filter(Frame::is_plausible);
            let size = frame.map_or(0, |frame| frame.size as usize);
            let Some((frame, body)) = frame.zip(window.get(at, size)?.get(8..size)) else {
                // The file has changed since the first pass.
                batch.tally.count_damaged(offset);
                break;
            };
            let body = Bytes::new(body, big_endian);
            at = at.saturating_add(frame.stride());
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
        batch.tally.samples = batch.samples.len() as u64;
        batch.tally.traced = batch.traced.len() as u64;
        self.window = Some(window);
        self.last_count = batch.samples.len();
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
        let raw = batch.raws.len();
        if attr.purpose == Purpose::Trace {
            batch.raws.extend_from_slice(sample.raw);
            let RawSample { time, pid, tid, cpu, .. } = sample;
            batch.traced.push(Traced {
                time,
                pid,
                tid,
                cpu,
                attr: index as u32,
                raw: raw as u32..batch.raws.len() as u32,
            });
            return Some(());
        }
        if self.history.launchers.contains(sample.tid, sample.time) {
            return Some(());
        }
        let chain = batch.chains.len();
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
        if attr.purpose == Purpose::CallStacks {
            // The kernel's part is the same for every call.
            let user = batch.chains[chain..].windows(2).position(|pair| pair[0] == USER);
            batch.chains.drain(chain..user.map_or(batch.chains.len(), |user| chain + user));
            if user.is_none() {
                return Some(());
            }
        }
        let callers = &batch.chains[chain + 2..];
        batch.tally.endings.count(callers);
        let hash = xxhash_rust::xxh3::xxh3_128_with_seed(bytemuck::cast_slice(callers), batch.chains[chain]);
        batch.samples.push(PendingSample {
            time: sample.time,
            period: sample.period,
            pid: sample.pid,
            tid: sample.tid,
            cpu: sample.cpu,
            attr: index as u32,
            mode: batch.chains[chain],
            address: batch.chains[chain + 1],
            callers: chain as u32 + 2..batch.chains.len() as u32,
            raw: raw as u32..batch.raws.len() as u32,
            counters: counters as u32..batch.counters.len() as u32,
            callers_hash: [hash as u64, (hash >> 64) as u64],
        });
        Some(())
    }
}

//! The second pass: workers parse and unwind samples. In the file's order, one thread then gives their addresses ids,
//! and another grows the tree of stacks.

use super::{
    chains::ChainMaker,
    cuts::Endings,
    grower,
    happenings::Happenings,
    interner::Interner,
    records::{Frame, kind},
    sample::RawSample,
    scan::Scan,
    tasks::History,
};
use crate::{Result, bytes::Bytes, in_order};
use std::{
    collections::VecDeque,
    io::{self, Read},
    ops::Range,
    sync::mpsc,
};
use tracehost_model::{Builder, FileRange, Finding, FindingKind, Source, Unwinder, count_of};
use tracehost_recorder::{pack::Packer, snapshot};

/// How many batches may wait for the ids of their stacks.
const WAITING: usize = 3;

/// A sample whose chain starts with a marker and the sampled address.
pub(super) struct Pending {
    pub time: u64,
    pub period: u64,
    pub task: (i32, i32),
    pub cpu: u32,
    pub attr: u32,
    pub chain: Range<u32>,
    pub raw: Range<u32>,
    pub counters: Range<u32>,
    /// Of everything but the sampled address, which varies far more than its callers do.
    pub callers_hash: u128,
}

#[derive(Default)]
pub(super) struct Batch {
    pub samples: Vec<Pending>,
    pub chains: Vec<u64>,
    pub raws: Vec<u8>,
    /// Ids and values.
    pub counters: Vec<(u64, u64)>,
    tally: Tally,
}

/// A range of one of a batch's lists.
#[inline]
pub(super) fn part<'a, T>(list: &'a [T], range: &Range<u32>) -> &'a [T] {
    &list[range.start as usize..range.end as usize]
}

#[derive(Default, Clone, Copy)]
struct Tally {
    samples: u64,
    endings: Endings,
    damaged: u64,
    /// Its offset.
    first_damaged: Option<u64>,
}

impl Tally {
    fn add(&mut self, other: Self) {
        self.samples += other.samples;
        self.endings.add(&other.endings);
        self.damaged += other.damaged;
        self.first_damaged = self.first_damaged.or(other.first_damaged);
    }

    fn count_damaged(&mut self, offset: u64) {
        self.damaged += 1;
        self.first_damaged.get_or_insert(offset);
    }

    fn report(self, scan: &Scan, source: &mut Source) {
        if let Some(offset) = self.first_damaged {
            source.report_damage(format!(
                "{} could not be read, from offset {offset} on",
                count_of(self.damaged, "sample")
            ));
        }
        self.endings.report(scan, source);
        for (kind, count) in &scan.unknown {
            let finding = Finding::new(FindingKind::Skipped, format!("records of unknown type {kind}"));
            source.add(finding.with_count(*count).with_share(*count, count + self.samples));
        }
        let unknown_fields =
            scan.attrs.list.iter().fold(0, |all, attr| all | attr.sample_type) & !super::attr::field::KNOWN;
        source.count_dropped(
            &format!("unknown fields of samples ({unknown_fields:#x})"),
            unknown_fields.count_ones().into(),
        );
        let mut losses = vec![
            Finding::loss(FindingKind::LostSamples, "", scan.lost(), self.samples),
            // Each pause costs a sample at least.
            Finding::loss(FindingKind::Throttled, "", scan.throttled, self.samples),
        ];
        losses.retain(|loss| loss.count > 0);
        if self.samples == 0 && !scan.aux.is_present() && scan.lost() == 0 {
            source.add(scan.facts.explain_no_samples());
        } else {
            for shortfall in scan.facts.shortfalls(&scan.attrs) {
                match losses.first_mut() {
                    // The kernel's own count shows how much a loss cost.
                    Some(loss) if shortfall.share > loss.share => loss.share = shortfall.share,
                    Some(_) => {}
                    None => source.add(shortfall),
                }
            }
        }
        for loss in losses {
            source.add(loss);
        }
    }
}

struct Worker<'a> {
    scan: &'a Scan,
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
    happenings: &mut Happenings,
    builder: &mut Builder,
) -> Result<()> {
    let (tree, mut tally) = (std::mem::take(builder.stack_tree()), Tally::default());
    std::thread::scope(|scope| {
        let ((to_grower, lists), (ids, from_grower)) = (mpsc::channel(), mpsc::channel());
        let grower = scope.spawn(move || grower::grow(tree, lists, ids));
        let (mut interner, mut waiting) = (Interner::new(scan, history, builder), VecDeque::new());
        let add = |interner: &mut Interner, (batch, threads): (Batch, Vec<_>)| -> Result<()> {
            interner.add(&batch, &threads, &from_grower.recv().map_err(io::Error::other)?);
            Ok(())
        };
        let read = in_order(
            scan.chunks.len(),
            || Worker { scan, chains: ChainMaker::new(scan, history, unwinder), buffer: Vec::new(), packer: None },
            |worker, chunk| worker.chunk(scan.chunks[chunk].clone()),
            |batch| {
                happenings.add_samples(&batch, &scan.features.schema);
                tally.add(batch.tally);
                let (threads, groups) = interner.identify(&batch);
                to_grower.send(groups).map_err(io::Error::other)?;
                waiting.push_back((Batch { chains: Vec::new(), ..batch }, threads));
                let excess = waiting.len().saturating_sub(WAITING);
                waiting.drain(..excess).try_for_each(|oldest| add(&mut interner, oldest))
            },
        );
        drop(to_grower);
        let added = waiting.into_iter().try_for_each(|batch| add(&mut interner, batch));
        *builder.stack_tree() = grower.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        read.and(added)
    })?;
    tally.report(scan, builder.source());
    Ok(())
}

impl Worker<'_> {
    fn chunk(&mut self, mut chunk: FileRange) -> Result<Batch> {
        let (start, length) = (chunk.offset, chunk.length as usize);
        let mut buffer = std::mem::take(&mut self.buffer);
        buffer.resize(buffer.len().max(length), 0);
        let filled = chunk.read(&mut buffer[..length])?;
        let (mut batch, mut unpacked) = (Batch::default(), Vec::new());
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
        self.sample(misc, Bytes::new(unpacked, false), batch)
    }

    #[inline]
    fn sample(&mut self, misc: u16, body: Bytes, batch: &mut Batch) -> Option<()> {
        let index = self.scan.attrs.of_sample(body);
        let attr = self.scan.attrs.list.get(index)?;
        let mut sample = RawSample::parse(attr, body)?;
        let (chain, raw, counters) = (batch.chains.len(), batch.raws.len(), batch.counters.len());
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
        batch.samples.push(Pending {
            time: sample.time,
            period: sample.period,
            task: (sample.pid, sample.tid),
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

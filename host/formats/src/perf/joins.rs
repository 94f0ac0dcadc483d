//! Continuing deep stacks with the snapshots that the agent read from the live process.
//!
//! A snapshot is from a little before or after its sample, and the outer frames may have changed in between. So each
//! sample is tried with both of its neighbours, and [`verdict`](super::verdict) decides which results to believe.

use super::{
    attr::Attr,
    chains::{ChainMaker, DeepSample},
    sample::RawSample,
    verdict::{self, Attempt, Candidate},
};
use foldhash::HashMap;
use tracehost_model::Snapshot;
use tracehost_recorder::snapshot::Header;

/// How many of a thread's samples wait for its next snapshot at most.
const MAX_WAITING_SAMPLES: usize = 256;
/// How much all waiting copies and all snapshots may take.
const MAX_HELD_BYTES: usize = 256 << 20;

/// The user part of each chain that was joined, by its sample's position in the piece.
pub(super) type JoinedChains = HashMap<usize, Vec<u64>>;

impl DeepSample {
    /// Whether the frames just beyond its copy are gone once the stack pointer has risen to here. A snapshot on the far
    /// side of that moment has at best their remains.
    fn is_undone_by(&self, stack_pointer: u64) -> bool {
        stack_pointer.saturating_sub(self.registers.stack_pointer()) > self.copy.len() as u64
    }
}

struct WaitingSample {
    sample: DeepSample,
    /// Its position in `attempts`.
    attempt: usize,
}

#[derive(Default)]
struct Thread {
    /// Its last snapshot, or the parts of that so far.
    bytes: Vec<u8>,
    /// That snapshot's header and number, if it is whole.
    latest: Option<(Header, u32)>,
    /// The highest stack pointer of a sample since then that needed no snapshot.
    shallowest: u64,
    waiting: Vec<WaitingSample>,
}

/// Joins the samples of one piece of the stream.
#[derive(Default)]
pub(super) struct Joiner {
    threads: HashMap<u32, Thread>,
    attempts: Vec<Attempt>,
    /// For each attempt, its sample's position.
    positions: Vec<usize>,
    snapshot_count: u32,
    held_bytes: usize,
}

impl Thread {
    fn try_latest(&self, sample: &DeepSample, chains: &mut ChainMaker) -> Option<Candidate> {
        let (header, number) = self.latest?;
        if sample.is_undone_by(self.shallowest) {
            return None;
        }
        let snapshot = Snapshot { start: header.start, bytes: &self.bytes };
        let mut chain = Vec::new();
        let join = chains.join(sample, snapshot, &mut chain)?;
        Some(Candidate { join, snapshot: number, distance: header.time.abs_diff(sample.time), chain })
    }
}

impl Joiner {
    pub fn add_sample(&mut self, position: usize, raw: &RawSample, attr: &Attr, chains: &mut ChainMaker) {
        let Some(sample) = chains.deep_sample(raw, attr) else {
            if let Some(thread) = self.threads.get_mut(&(raw.tid as u32)) {
                let pointer = chains.registers(raw, attr).map_or(u64::MAX, |registers| registers.stack_pointer());
                thread.shallowest = thread.shallowest.max(pointer);
                let undone = thread.waiting.extract_if(.., |waiting| waiting.sample.is_undone_by(pointer));
                self.held_bytes -= undone.map(|waiting| waiting.sample.copy.len()).sum::<usize>();
            }
            return;
        };
        let thread = self.threads.entry(raw.tid as u32).or_default();
        self.attempts.push(Attempt { thread: raw.tid, before: thread.try_latest(&sample, chains), after: None });
        self.positions.push(position);
        self.held_bytes += sample.copy.len();
        thread.waiting.push(WaitingSample { sample, attempt: self.attempts.len() - 1 });
        if thread.waiting.len() > MAX_WAITING_SAMPLES || self.held_bytes > MAX_HELD_BYTES {
            self.held_bytes -= thread.waiting.remove(0).sample.copy.len();
        }
    }

    pub fn add_snapshot_part(&mut self, header: Header, part: &[u8], chains: &mut ChainMaker) {
        let thread = self.threads.entry(header.tid).or_default();
        thread.latest = None;
        if header.offset == 0 {
            self.held_bytes -= thread.bytes.len();
            thread.bytes.clear();
        }
        if thread.bytes.len() != header.offset as usize || self.held_bytes > MAX_HELD_BYTES {
            return;
        }
        thread.bytes.extend_from_slice(part);
        self.held_bytes += part.len();
        if thread.bytes.len() == header.length as usize {
            self.snapshot_count += 1;
            thread.shallowest = 0;
            thread.latest = Some((header, self.snapshot_count));
            for WaitingSample { sample, attempt } in std::mem::take(&mut thread.waiting) {
                self.attempts[attempt].after = thread.try_latest(&sample, chains);
                self.held_bytes -= sample.copy.len();
            }
        }
    }

    pub fn finish(self) -> JoinedChains {
        let chains = self.positions.into_iter().zip(verdict::believed_chains(self.attempts));
        chains.filter_map(|(position, chain)| Some((position, chain?))).collect()
    }
}

//! The samples of a CPU profile. As in Chrome's DevTools, each lasts until the next, and the last an average time.

use crate::Profile;
use tracehost_sdk::{
    Result,
    rows::{self, EventDescription, EventKind, Precision, Samples, Taken, Unit},
};

struct Sample {
    time: i64,
    node: u32,
    /// 0 if unknown.
    line: u32,
}

/// V8 samples by the clock, also while a thread has nothing to do. That is an event of its own, or a busier program
/// would seem to cost no more.
struct Events {
    busy: u32,
    idle: u32,
}

impl Events {
    fn add(unit: Unit) -> Self {
        let add = |name, kind| rows::add_described_event(&EventDescription::new(name, unit, kind, Precision::Sampled));
        let busy = if unit == Unit::Count { add("samples", EventKind::Other) } else { add("cpu", EventKind::WallTime) };
        Self { busy, idle: add("idle", EventKind::Other) }
    }
}

impl Profile {
    /// None if it does not say.
    fn duration(&self) -> Option<f64> {
        let length = self.in_nanoseconds(self.end?).saturating_sub(self.in_nanoseconds(self.start?));
        (length > 0).then_some(length as f64)
    }

    /// Takes the samples that have times, in time order.
    fn take_timed_samples(&mut self) -> Vec<Sample> {
        let mut time = self.start.map_or(0, |start| self.in_nanoseconds(start));
        let mut timed = Vec::with_capacity(self.sample_count());
        self.chunks.sort_by_key(|chunk| chunk.time);
        for chunk in std::mem::take(&mut self.chunks) {
            let count = chunk.nodes.len().min(chunk.deltas.len().max(chunk.timestamps.len()));
            if count < chunk.nodes.len() {
                rows::warn("some samples of a V8 profile have no time, and are left out");
            }
            for (index, node) in chunk.nodes.into_iter().take(count).enumerate() {
                time = match chunk.timestamps.get(index) {
                    Some(own) => *own,
                    None => time.saturating_add(chunk.deltas[index]),
                };
                timed.push(Sample { time, node, line: chunk.lines.get(index).copied().unwrap_or(0) });
            }
        }
        timed.sort_by_key(|sample| sample.time);
        timed
    }

    pub(crate) fn add_cpu(&mut self, thread: u32, samples: &mut Samples) -> Result {
        if self.chunks.iter().all(|chunk| chunk.deltas.is_empty() && chunk.timestamps.is_empty()) {
            return self.add_hits(thread, samples);
        }
        let timed = self.take_timed_samples();
        let last_length = match &timed[..] {
            [first, .., last] => (last.time.saturating_sub(first.time) / (timed.len() as i64 - 1)) as f64,
            _ => self.duration().unwrap_or(0.0),
        };
        let events = Events::add(Unit::Nanoseconds);
        let mut taken = Taken::of(thread);
        for (index, sample) in timed.iter().enumerate() {
            let length = timed.get(index + 1).map_or(last_length, |next| next.time.saturating_sub(sample.time) as f64);
            let line = match sample.line {
                0 => self.tree.node(sample.node).lines.next_line().unwrap_or(0),
                line => line,
            };
            // Without its start, a profile has only the times between its samples.
            taken.signed_time = self.start.map(|_| sample.time);
            let stack = self.tree.stack(sample.node, line, samples);
            let event = if self.tree.is_idle(sample.node) { events.idle } else { events.busy };
            samples.add_of_stack(taken, stack, &[event], &[length])?;
        }
        Ok(())
    }

    /// For a profile whose samples have no times, or that says only how many each node has.
    fn add_hits(&mut self, thread: u32, samples: &mut Samples) -> Result {
        let positions = self.tree.positions();
        if !self.chunks.is_empty() {
            for position in positions.clone() {
                self.tree.node(position).hits = 0;
            }
            for position in self.chunks.iter().flat_map(|chunk| &chunk.nodes) {
                self.tree.node(*position).hits += 1;
            }
        }
        let total: f64 = positions.clone().map(|position| self.tree.node(position).hits as f64).sum();
        let period = self.duration().map(|duration| (duration / total).round());
        let events = Events::add(if period.is_some() { Unit::Nanoseconds } else { Unit::Count });
        let mut taken = Taken::of(thread);
        for position in positions {
            let event = if self.tree.is_idle(position) { events.idle } else { events.busy };
            let node = self.tree.node(position);
            let mut left = node.hits;
            for (line, ticks) in std::mem::take(&mut node.lines).into_ticks().chain([(0, u64::MAX)]) {
                taken.count = ticks.min(left);
                left -= taken.count;
                if taken.count > 0 {
                    let stack = self.tree.stack(position, line, samples);
                    samples.add_of_stack(taken, stack, &[event], &[taken.count as f64 * period.unwrap_or(1.0)])?;
                }
            }
        }
        Ok(())
    }
}

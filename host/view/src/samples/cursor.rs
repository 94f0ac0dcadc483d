//! Reading a view's samples, or their sums, in batches.

use super::{
    Keys,
    shown::{Shown, is_whole},
    totals::{self, Group, Total},
};
use crate::{MAX_BATCH_ROWS, Stacks, View, ahead::ReadAhead};
use std::{collections::BTreeMap, io, sync::Arc};
use tracehost_model::{Id, Order, Sample, SpoolReader, StackId, Time};

/// Up to this many samples, a row that stands for several is given as that many.
const MAX_REPEATED: u64 = 16 << 20;

/// Samples, or sums of them, by column.
#[derive(Debug, Default)]
#[expect(missing_docs, reason = "the plugin API says what each is")]
pub struct Batch {
    pub time: Vec<u64>,
    pub event: Vec<u32>,
    pub thread: Vec<u32>,
    pub cpu: Vec<u32>,
    pub stack: Vec<u32>,
    pub labels: Vec<u32>,
    pub state: Vec<u8>,
    pub samples: Vec<u64>,
    pub period: Vec<f64>,
    pub weight: Vec<f64>,
    pub cost: Vec<f64>,
    pub variance: Vec<f64>,
}

impl Batch {
    #[inline]
    fn push(&mut self, time: u64, Total { group, samples, period, cost, variance }: Total, shown: &Shown) {
        self.time.push(time);
        self.event.push(group.event);
        self.thread.push(group.thread.0);
        self.cpu.push(group.cpu);
        self.stack.push(group.stack.0);
        self.labels.push(group.labels.0);
        self.state.push(group.state.0);
        self.samples.push(samples);
        self.period.push(period);
        self.weight.push(if shown.events[group.event as usize].weighs_periods { period } else { samples as f64 });
        self.cost.push(cost);
        if shown.has_variances() {
            self.variance.push(variance);
        }
    }
}

/// One store's samples, in time order.
struct Stream {
    reader: SpoolReader<Sample>,
    next: Option<Sample>,
}

struct Samples {
    streams: Vec<Stream>,
    stacks: Arc<Stacks>,
    cost_factors: Vec<f64>,
    repeats: bool,
    /// What is left of a row that stands for several samples.
    rest: Option<Sample>,
    /// The same of rows that have a length, by when that goes on and then by `split_count`. Others may come between.
    later: BTreeMap<(Time, u64), Sample>,
    split_count: u64,
    /// A sample that has passed, and waits for those.
    ahead: Option<Sample>,
}

impl Samples {
    fn open(view: &View, stacks: Arc<Stacks>) -> io::Result<Self> {
        let mut streams = Vec::new();
        for store in &view.shown()?.stores {
            let mut reader = store.samples(view)?.read_without(Order::Time, &store.left_out(view))?;
            streams.push(Stream { next: reader.next_row()?, reader });
        }
        Ok(Self {
            streams,
            stacks,
            cost_factors: totals::cost_factors(view)?,
            repeats: view.profile().sample_count <= MAX_REPEATED,
            rest: None,
            later: BTreeMap::new(),
            split_count: 0,
            ahead: None,
        })
    }

    #[inline]
    fn next_stored(&mut self) -> io::Result<Option<Sample>> {
        let unfinished = self.streams.iter_mut().filter(|stream| stream.next.is_some());
        let earliest = unfinished.min_by_key(|stream| stream.next.map(|sample| sample.time));
        let Some(stream) = earliest else { return Ok(None) };
        Ok(std::mem::replace(&mut stream.next, stream.reader.next_row()?))
    }

    /// The next sample that passes, with the period that passes.
    #[inline]
    fn next_passing(&mut self, view: &View, shown: &Shown) -> io::Result<Option<Sample>> {
        while let Some(sample) = self.next_stored()? {
            if shown.place(sample.event).is_some()
                && let Some(weight) = shown.sieve.period(&view.selection, &sample)
            {
                return Ok(Some(Sample { weight, time: shown.sieve.start(&view.selection, &sample), ..sample }));
            }
        }
        Ok(None)
    }

    /// The same, or the rest of a row if that is earlier.
    #[inline]
    fn next_in_time(&mut self, view: &View, shown: &Shown) -> io::Result<Option<Sample>> {
        if let Some(rest) = self.rest.take() {
            return Ok(Some(rest));
        }
        let passing = match self.ahead.take() {
            Some(ahead) => Some(ahead),
            None => self.next_passing(view, shown)?,
        };
        match self.later.first_entry() {
            Some(first) if passing.is_none_or(|passing| first.get().time <= passing.time) => {
                self.ahead = passing;
                Ok(Some(first.remove()))
            }
            _ => Ok(passing),
        }
    }

    #[inline]
    fn next_single(&mut self, view: &View, shown: &Shown) -> io::Result<Option<Sample>> {
        let Some(sample) = self.next_in_time(view, shown)? else { return Ok(None) };
        let is_sum = || shown.place(sample.event).is_some_and(|place| shown.events[place as usize].is_own_heap());
        if !self.repeats || sample.count <= 1 || is_sum() {
            return Ok(Some(sample));
        }
        let share = sample.weight / sample.count as f64;
        let weight = if is_whole(sample.weight) { share.trunc() } else { share };
        let rest = Sample { count: sample.count - 1, weight: sample.weight - weight, ..sample };
        if shown.sieve.has_length(&sample) && sample.time.known().is_some() {
            let time = sample.time.after(weight as u64);
            self.split_count += 1;
            self.later.insert((time, self.split_count), Sample { time, ..rest });
        } else {
            self.rest = Some(rest);
        }
        Ok(Some(Sample { count: 1, weight, ..sample }))
    }

    fn next_batch(&mut self, view: &View) -> io::Result<Batch> {
        let shown = view.shown()?;
        let mut batch = Batch::default();
        while batch.time.len() < MAX_BATCH_ROWS
            && let Some(sample) = self.next_single(view, shown)?
        {
            let Sample { thread, labels, cpu, state, .. } = sample;
            let event = shown.place(sample.event).unwrap_or_default();
            let group = Group { event, thread, labels, stack: sample.stack, cpu, state };
            let cost = sample.weight * self.cost_factors[thread.index()];
            batch.push(
                view.time(sample.time),
                Total {
                    group,
                    samples: sample.count,
                    period: sample.weight,
                    cost,
                    variance: shown.variance(labels, sample.weight),
                },
                shown,
            );
        }
        // In a loop of their own, the misses of the cache overlap.
        for stack in &mut batch.stack {
            StackId(*stack) = self.stacks.of_raw[*stack as usize];
        }
        for (stack, event) in batch.stack.iter_mut().zip(&batch.event) {
            if shown.events[*event as usize].is_heap() {
                StackId(*stack) = self.stacks.allocation_site(StackId(*stack));
            }
        }
        Ok(batch)
    }
}

/// Gives batches until an empty one.
pub struct Cursor {
    batches: ReadAhead<Batch>,
}

impl Cursor {
    /// The next rows.
    pub fn next_batch(&mut self) -> io::Result<Batch> {
        self.batches.next_batch()
    }
}

impl View {
    /// Sums by event, stack and `keys`.
    pub fn totals(self: &Arc<Self>, keys: &Keys) -> io::Result<Cursor> {
        self.totals_in(self.stacks()?, keys)
    }

    /// Every sample, in time order.
    pub fn samples(self: &Arc<Self>) -> io::Result<Cursor> {
        self.samples_in(self.stacks()?)
    }

    /// The shown events, if a tree that another view built has their stacks.
    fn shown_in(&self, stacks: &Stacks) -> io::Result<&Shown> {
        let shown = self.shown()?;
        if !stacks.extent.covers(shown.extent) {
            return Err(io::Error::other("the stacks were opened before this event was chosen"));
        }
        Ok(shown)
    }

    /// The summing goes on while the exporter does something else, such as reading the stacks.
    pub(crate) fn totals_in(self: &Arc<Self>, stacks: &Arc<Stacks>, keys: &Keys) -> io::Result<Cursor> {
        self.shown_in(stacks)?;
        let view = self.clone();
        let stacks = stacks.clone();
        let keys = keys.clone();
        let mut totals = None;
        let make = move || {
            let shown = view.shown()?;
            let totals = match &mut totals {
                Some(totals) => totals,
                None => totals.insert(totals::sum(&view, shown, &stacks, &keys)?.into_iter()),
            };
            let mut batch = Batch::default();
            for total in totals.take(MAX_BATCH_ROWS) {
                batch.push(0, total, shown);
            }
            Ok(batch)
        };
        Ok(Cursor { batches: ReadAhead::new(make)? })
    }

    pub(crate) fn samples_in(self: &Arc<Self>, stacks: &Arc<Stacks>) -> io::Result<Cursor> {
        self.shown_in(stacks)?;
        let view = self.clone();
        let stacks = stacks.clone();
        let mut samples = None;
        let make = move || match &mut samples {
            Some(samples) => Samples::next_batch(samples, &view),
            None => samples.insert(Samples::open(&view, stacks.clone())?).next_batch(&view),
        };
        Ok(Cursor { batches: ReadAhead::new(make)? })
    }
}

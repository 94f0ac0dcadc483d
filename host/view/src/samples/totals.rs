//! Sums of samples.

use super::shown::Shown;
use crate::{Stacks, View};
use foldhash::HashMap;
use std::io;
use tracehost_model::{Id, Label, LabelSetId, NO_CPU, Profile, StackId, Thread, ThreadId, ThreadState};

/// How many samples are summed together. What they fetch must stay in the cache until it is used.
const SAMPLES_AT_ONCE: usize = 128;

/// What sums are kept apart by, beside their event and stack.
#[derive(Debug, Default, Clone)]
pub struct Keys {
    source: bool,
    run: bool,
    comm: bool,
    pid: bool,
    thread: bool,
    cpu: bool,
    state: bool,
    all_labels: bool,
    labels: Vec<String>,
}

impl Keys {
    /// From the plugin API's words.
    pub fn parse(words: &[String]) -> io::Result<Self> {
        let mut keys = Self::default();
        for word in words {
            match word.as_str() {
                "source" => keys.source = true,
                "run" => keys.run = true,
                "comm" => keys.comm = true,
                "pid" => keys.pid = true,
                "thread" => keys.thread = true,
                "cpu" => keys.cpu = true,
                "state" => keys.state = true,
                "labels" => keys.all_labels = true,
                other => match other.strip_prefix("label:") {
                    Some(key) => keys.labels.push(key.into()),
                    None => return Err(io::Error::other(format!("samples cannot be summed by {other:?}"))),
                },
            }
        }
        Ok(keys)
    }

    /// By thread, the first of those that it is summed with.
    fn thread_groups(&self, view: &View) -> io::Result<Vec<ThreadId>> {
        let threads: Vec<_> = view.thread_rows()?.collect();
        if self.thread {
            return Ok((0..threads.len()).map(ThreadId::at).collect());
        }
        let mut firsts = HashMap::default();
        let mut groups = Vec::with_capacity(threads.len());
        for (id, thread) in (0..).map(ThreadId).zip(&threads) {
            let key = (
                (self.source || self.run || self.pid).then_some(thread.source),
                self.run.then(|| view.run_of(thread)),
                self.comm.then_some(&thread.name),
                self.pid.then_some((thread.pid, thread.process)),
                // A thread that the filters leave out stands for no other.
                view.selection.keeps_thread(id),
            );
            groups.push(*firsts.entry(key).or_insert(id));
        }
        Ok(groups)
    }

    /// By set of labels, the first of those that it is summed with. That is none if it has none of the keys.
    fn label_groups(&self, profile: &Profile) -> Vec<LabelSetId> {
        let mut firsts = HashMap::from_iter([(Vec::new(), LabelSetId::NONE)]);
        let mut groups = Vec::new();
        for (id, set) in (0..).map(LabelSetId).zip(profile.label_sets.rows()) {
            let key: Vec<&Label> =
                set.iter().filter(|label| self.all_labels || self.labels.contains(&label.key)).collect();
            groups.push(*firsts.entry(key).or_insert(id));
        }
        groups
    }
}

/// What a sample or a sum is of. Sums come in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Group {
    /// An index into the view's events.
    pub event: u32,
    pub thread: ThreadId,
    pub labels: LabelSetId,
    pub stack: StackId,
    pub cpu: u32,
    pub state: ThreadState,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Total {
    pub group: Group,
    pub samples: u64,
    pub period: f64,
    pub cost: f64,
    pub variance: f64,
}

/// A stack's first sum is found by its id alone. Only one that has several needs the map.
struct Sums {
    totals: Vec<Total>,
    /// By stack: one more than the index of its first sum, or 0.
    first: Vec<u32>,
    others: HashMap<Group, u32>,
}

impl Sums {
    /// Brings the first sums of some stacks into the cache.
    fn prefetch(&self, stacks: &[StackId]) {
        let place = |stack: &StackId| self.first[stack.index()] as usize;
        std::hint::black_box(stacks.iter().fold(0, |sum, stack| sum ^ place(stack)));
        let samples = |stack| self.totals.get(place(stack).wrapping_sub(1)).map_or(0, |total| total.samples);
        std::hint::black_box(stacks.iter().fold(0, |sum, stack| sum ^ samples(stack)));
    }

    #[inline]
    fn total(&mut self, group: Group) -> &mut Total {
        let fresh = self.totals.len() as u32 + 1;
        let place = match self.first[group.stack.index()] {
            0 => {
                self.first[group.stack.index()] = fresh;
                fresh
            }
            place if self.totals[place as usize - 1].group == group => place,
            _ => *self.others.entry(group).or_insert(fresh),
        };
        if place == fresh {
            self.totals.push(Total { group, samples: 0, period: 0.0, cost: 0.0, variance: 0.0 });
        }
        &mut self.totals[place as usize - 1]
    }
}

/// By thread: what a period of its adds to the cost of an average run.
pub(super) fn cost_factors(view: &View) -> io::Result<Vec<f64>> {
    let factor = |thread: &Thread| view.repeats[thread.source.index()].cost_factor(thread);
    Ok(view.thread_rows()?.map(|thread| factor(&thread)).collect())
}

pub(super) fn sum(view: &View, shown: &Shown, stacks: &Stacks, keys: &Keys) -> io::Result<Vec<Total>> {
    let _span = tracing::debug_span!("totals").entered();
    let threads = keys.thread_groups(view)?;
    let label_sets = keys.label_groups(view.profile());
    let cost_factors = cost_factors(view)?;
    let mut sums = Sums { totals: Vec::new(), first: vec![0; stacks.tree.parents().len()], others: HashMap::default() };
    let mut nodes = Vec::new();
    for store in &shown.stores {
        store.for_each_block(view, |samples| {
            for samples in samples.chunks(SAMPLES_AT_ONCE) {
                // In a loop of their own, the cache misses of many samples overlap.
                nodes.clear();
                nodes.extend(samples.iter().map(|sample| stacks.of_raw[sample.stack.index()]));
                sums.prefetch(&nodes);
                for (sample, &stack) in samples.iter().zip(&nodes) {
                    let Some(event) = shown.place(sample.event) else { continue };
                    let Some(period) = shown.sieve.period(&view.selection, sample) else { continue };
                    let group = Group {
                        event,
                        thread: threads[sample.thread.index()],
                        labels: label_sets.get(sample.labels.index()).copied().unwrap_or(LabelSetId::NONE),
                        stack: if shown.events[event as usize].is_heap() {
                            stacks.allocation_site(stack)
                        } else {
                            stack
                        },
                        cpu: if keys.cpu { sample.cpu } else { NO_CPU },
                        state: if keys.state { sample.state } else { ThreadState::RUNNING },
                    };
                    let total = sums.total(group);
                    total.samples = total.samples.saturating_add(sample.count);
                    total.period += period;
                    total.cost += period * cost_factors[sample.thread.index()];
                    total.variance += shown.variance(sample.labels, period);
                }
            }
        })?;
    }
    sums.totals.sort_unstable_by_key(|total| total.group);
    Ok(sums.totals)
}

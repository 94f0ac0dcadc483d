//! From one heap's cumulative totals to what was allocated when, and what of that was live at the peak and at the end.
//!
//! A dump does not say which allocations were freed. A call stack is taken to free its newest bytes first, so what
//! stays of a stretch of time is the growth in it that was never given back.

use foldhash::HashMap;
use std::collections::BTreeMap;
use tracehost_model::{StackId, Time};

/// What a dump says of a call stack.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Totals {
    pub allocated: u64,
    pub freed: u64,
    /// How many allocations were sampled.
    pub samples: u64,
}

impl Totals {
    fn live(self) -> u64 {
        self.allocated.saturating_sub(self.freed)
    }

    /// None if they have gone backwards.
    fn since(self, earlier: Self) -> Option<Self> {
        Some(Self {
            allocated: self.allocated.checked_sub(earlier.allocated)?,
            freed: self.freed.checked_sub(earlier.freed)?,
            samples: self.samples.checked_sub(earlier.samples)?,
        })
    }

    pub fn allocated_at(self, stack: StackId, time: Time) -> Amount {
        Amount { stack, time, bytes: self.allocated, samples: self.samples }
    }
}

/// A call stack that allocates. Android 10 may give an id to another stack, once the first is no longer dumped.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Site {
    pub callstack: u64,
    pub stack: StackId,
}

/// Bytes that one stack allocated between two dumps.
#[derive(Debug, Clone, Copy)]
pub(super) struct Amount {
    pub stack: StackId,
    /// That of the later dump.
    pub time: Time,
    pub bytes: u64,
    pub samples: u64,
}

impl Amount {
    /// So many of its bytes, with their share of its samples.
    fn part(self, bytes: u64) -> Self {
        let samples = (u128::from(self.samples) * u128::from(bytes)).div_ceil(self.bytes.max(1).into());
        Self { bytes, samples: samples as u64, ..self }
    }
}

/// An amount that is live.
struct Held {
    amount: Amount,
    /// The number of the dump that first had it.
    dump: u64,
}

/// A site that has live bytes.
#[derive(Default)]
struct Holder {
    totals: Totals,
    /// Oldest first. Their bytes add up to the live ones of `totals`.
    held: Vec<Held>,
}

#[derive(Default)]
pub(super) struct Ledger {
    holders: BTreeMap<Site, Holder>,
    /// The sites of the last dump that had freed everything. heapprofd forgets such a site if it stays idle, leaves it
    /// out of the next dump, and counts from zero if it allocates again.
    emptied: HashMap<Site, Totals>,
    live_bytes: u128,
    dump_count: u64,
    peak_bytes: u128,
    peak_dump: u64,
    /// What was live at the peak so far, and no longer is.
    freed_since_peak: Vec<Amount>,
    /// Whether totals went backwards, or more was freed than allocated.
    pub is_inconsistent: bool,
}

impl Ledger {
    /// Gives what was allocated since the dump before.
    pub fn add_dump(&mut self, time: Time, entries: impl Iterator<Item = (Site, Totals)>) -> Vec<Amount> {
        self.dump_count += 1;
        let emptied = std::mem::take(&mut self.emptied);
        let mut allocated = Vec::new();
        for (site, totals) in entries {
            let earlier = self.holders.get(&site).map(|holder| holder.totals).or(emptied.get(&site).copied());
            let increase = totals.since(earlier.unwrap_or_default());
            let Some(increase) = increase else {
                self.is_inconsistent = true;
                continue;
            };
            self.is_inconsistent |= totals.freed > totals.allocated;
            let amount = increase.allocated_at(site.stack, time);
            self.update(site, totals, amount);
            allocated.push(amount);
        }
        if self.live_bytes > self.peak_bytes {
            self.peak_bytes = self.live_bytes;
            self.peak_dump = self.dump_count;
            self.freed_since_peak.clear();
        }
        allocated
    }

    /// `allocated` is the site's increase.
    fn update(&mut self, site: Site, totals: Totals, allocated: Amount) {
        let holder = self.holders.entry(site).or_default();
        let before = holder.totals.live();
        let now = totals.live();
        holder.totals = totals;
        self.live_bytes = self.live_bytes + u128::from(now) - u128::from(before);
        if now > before {
            holder.held.push(Held { amount: allocated.part(now - before), dump: self.dump_count });
        }
        let mut to_free = before.saturating_sub(now);
        while to_free > 0
            && let Some(Held { amount, dump }) = holder.held.pop()
        {
            let freed = to_free.min(amount.bytes);
            to_free -= freed;
            if dump <= self.peak_dump {
                self.freed_since_peak.push(amount.part(freed));
            }
            if freed < amount.bytes {
                holder.held.push(Held { amount: amount.part(amount.bytes - freed), dump });
            }
        }
        if now == 0 {
            self.holders.remove(&site);
            self.emptied.insert(site, totals);
        }
    }

    pub fn dump_count(&self) -> u64 {
        self.dump_count
    }

    pub fn live_bytes(&self) -> u64 {
        self.live_bytes.try_into().unwrap_or(u64::MAX)
    }

    fn held(&self) -> impl Iterator<Item = &Held> {
        self.holders.values().flat_map(|holder| &holder.held)
    }

    /// What is live in the last dump.
    pub fn live(&self) -> impl Iterator<Item = Amount> {
        self.held().map(|held| held.amount)
    }

    /// What was live in the largest dump.
    pub fn at_peak(&self) -> impl Iterator<Item = Amount> {
        let still_live = self.held().filter(|held| held.dump <= self.peak_dump).map(|held| held.amount);
        still_live.chain(self.freed_since_peak.iter().copied())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A call stack, and the bytes that it has allocated and freed.
    type Row = (u32, u64, u64);

    /// The Nth dump has the time N. Also gives all that was allocated.
    fn ledger_of(dumps: &[&[Row]]) -> (Ledger, Vec<Amount>) {
        let mut ledger = Ledger::default();
        let mut amounts = Vec::new();
        for (time, rows) in (1..).zip(dumps) {
            let entries = rows.iter().map(|&(id, allocated, freed)| {
                (Site { callstack: id.into(), stack: StackId(id) }, Totals { allocated, freed, samples: allocated })
            });
            amounts.extend(ledger.add_dump(Time::from_nanos(time), entries));
        }
        (ledger, amounts)
    }

    /// Each as `STACK@TIME:BYTES`.
    fn listed(amounts: impl IntoIterator<Item = Amount>) -> String {
        let mut sums = BTreeMap::<(u32, i64), u64>::new();
        for amount in amounts {
            *sums.entry((amount.stack.0, amount.time.nanos())).or_default() += amount.bytes;
        }
        Vec::from_iter(sums.iter().map(|((stack, time), bytes)| format!("{stack}@{time}:{bytes}"))).join(" ")
    }

    #[test]
    fn what_leaks_in_a_stretch_is_its_growth_that_is_never_given_back() {
        let (ledger, allocated) = ledger_of(&[&[(1, 100, 0)], &[(1, 400, 100)], &[(1, 410, 280)], &[(1, 500, 350)]]);
        assert_eq!(listed(allocated), "1@1:100 1@2:300 1@3:10 1@4:90");
        assert_eq!(listed(ledger.live()), "1@1:100 1@2:30 1@4:20");
        assert_eq!(listed(ledger.at_peak()), "1@1:100 1@2:200");
        assert!(!ledger.is_inconsistent);
    }

    #[test]
    fn the_peak_is_of_the_whole_heap_and_not_of_each_stack() {
        let (ledger, _) = ledger_of(&[&[(1, 50, 0)], &[(1, 50, 40), (2, 70, 0)], &[(1, 90, 40), (2, 70, 70)]]);
        assert_eq!(listed(ledger.at_peak()), "1@1:10 2@2:70");
        assert_eq!(listed(ledger.live()), "1@1:10 1@3:40");
    }

    #[test]
    fn a_stack_that_heapprofd_forgot_counts_from_zero_again() {
        let (ledger, allocated) = ledger_of(&[&[(1, 50, 50)], &[], &[(1, 20, 20)], &[(1, 90, 20)]]);
        assert_eq!(listed(allocated), "1@1:50 1@3:20 1@4:70");
        assert!(!ledger.is_inconsistent);
    }

    #[test]
    fn totals_that_cannot_be_are_noticed_and_leak_nothing_negative() {
        let (backwards, _) = ledger_of(&[&[(1, 50, 0)], &[(1, 20, 0)]]);
        assert!(backwards.is_inconsistent && backwards.live_bytes() == 50);
        let (overdrawn, _) = ledger_of(&[&[(1, 50, 0)], &[(1, 60, 90)]]);
        assert!(overdrawn.is_inconsistent && overdrawn.live().count() == 0);
    }
}

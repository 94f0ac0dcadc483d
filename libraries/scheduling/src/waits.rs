//! Single waits: where they happened, who ended them, and who had the CPU meanwhile.

use crate::{
    Moment, Stretch, Threads, Who,
    activity::{self, Activity, Place},
    duration,
    index::Index,
};
use serde::Serialize;
use std::{cmp::Reverse, collections::BTreeMap, fmt};
use tracehost_sdk::{
    NONE, Result,
    text::plain,
    timeline::{State, Wait},
    view::Order,
};

/// How many of those that held a CPU are listed.
const MAX_HOLDERS: usize = 5;

/// The thread that ended a wait, and what it did during that wait.
#[derive(Debug, Serialize)]
pub struct Waker {
    #[serde(flatten)]
    who: Who,
    #[serde(flatten)]
    activity: Activity,
}

/// A thread that had the CPU during a wait.
#[derive(Debug, Clone, Serialize)]
pub struct Holder {
    #[serde(flatten)]
    who: Who,
    /// The kernel's: below 100 is real-time.
    priority: i32,
    running_ns: u64,
}

/// A wait with its circumstances.
#[derive(Debug, Serialize)]
pub struct Explained {
    #[serde(flatten)]
    who: Who,
    state: &'static str,
    start_ns: Moment,
    duration_ns: u64,
    blocked_reason: Option<String>,
    #[serde(flatten)]
    place: Place,
    /// None if an interrupt woke it, it was preempted, or that was not recorded.
    waker: Option<Waker>,
    /// The CPU that it was preempted on, or else the one that it got next.
    cpu: Option<u32>,
    held_cpu: Vec<Holder>,
}

/// The thread that ended a wait. What an idle CPU does is an interrupt's work.
#[inline]
pub fn waker_of(wait: &Wait, threads: &Threads) -> Option<usize> {
    wait.waker.filter(|waker| !threads.is_idle(*waker))
}

/// A preempted thread waits for the CPU that it lost, though it may move to another in the end.
fn cpus_of(waits: &[Wait], threads: &Threads) -> Result<Vec<u32>> {
    let mut cpus: Vec<u32> = waits.iter().map(|wait| wait.cpu).collect();
    let may_be_preempted = |wait: &Wait| wait.state == State::Runnable && wait.waker.is_none();
    if waits.iter().any(may_be_preempted) {
        let index = Index::new(waits.iter().map(|wait| (threads.task(wait.thread), wait.start, wait.end)));
        for run in threads.view.runs(Order::Any)? {
            let run = run?;
            for (position, _) in index.overlaps(threads.task(run.thread), run.end, run.end) {
                if waits[position].start == run.end && may_be_preempted(&waits[position]) {
                    cpus[position] = run.cpu;
                }
            }
        }
    }
    Ok(cpus)
}

fn holders_of(waits: &[Wait], cpus: &[u32], threads: &Threads) -> Result<Vec<Vec<Holder>>> {
    let index = Index::new(waits.iter().zip(cpus).map(|(wait, cpu)| (*cpu as usize, wait.start, wait.end)));
    let mut all: Vec<BTreeMap<usize, Holder>> = vec![BTreeMap::new(); waits.len()];
    for run in threads.view.runs(Order::Any)? {
        let run = run?;
        if run.cpu == NONE {
            continue;
        }
        for (position, shared) in index.overlaps(run.cpu as usize, run.start, run.end) {
            let fresh = || Holder { who: threads.who(run.thread), priority: run.priority, running_ns: 0 };
            let holder = all[position].entry(run.thread).or_insert_with(fresh);
            holder.priority = holder.priority.min(run.priority);
            holder.running_ns = holder.running_ns.saturating_add(shared);
        }
    }
    let longest = |holders: BTreeMap<usize, Holder>| {
        let mut holders: Vec<Holder> = holders.into_values().collect();
        holders.sort_by_key(|holder| Reverse(holder.running_ns));
        holders.truncate(MAX_HOLDERS);
        holders
    };
    Ok(all.into_iter().map(longest).collect())
}

/// Explains each wait.
pub fn explain(waits: &[Wait], threads: &Threads) -> Result<Vec<Explained>> {
    if waits.is_empty() {
        return Ok(Vec::new());
    }
    let mut stretches = Vec::new();
    for wait in waits {
        let involved = [Some(wait.thread), waker_of(wait, threads)].into_iter().flatten();
        stretches.extend(involved.map(|thread| Stretch { thread, start: wait.start, end: wait.end }));
    }
    let mut activities = activity::during(&stretches, threads)?.into_iter();
    let reasons = threads.view.blocked_reasons();
    let cpus = cpus_of(waits, threads)?;
    let mut explained = Vec::new();
    for ((wait, cpu), held_cpu) in waits.iter().zip(&cpus).zip(holders_of(waits, &cpus, threads)?) {
        let mut next_activity = || activities.next().unwrap_or_default();
        explained.push(Explained {
            who: threads.who(wait.thread),
            state: wait.state.name(),
            start_ns: threads.moment(wait.start),
            duration_ns: wait.end - wait.start,
            blocked_reason: wait.reason.and_then(|reason| reasons.get(reason).cloned()),
            place: next_activity().place,
            waker: waker_of(wait, threads).map(|waker| Waker { who: threads.who(waker), activity: next_activity() }),
            cpu: (*cpu != NONE).then_some(*cpu),
            held_cpu,
        });
    }
    Ok(explained)
}

impl Explained {
    fn write_holders(&self, f: &mut fmt::Formatter<'_>, indent: &str) -> fmt::Result {
        const MAX_SHOWN: usize = 3;
        const FIRST_ORDINARY_PRIORITY: i32 = 100;
        let Some(cpu) = self.cpu else { return Ok(()) };
        let describe = |holder: &Holder| {
            let class = if holder.priority < FIRST_ORDINARY_PRIORITY { ", real-time" } else { "" };
            format!("{} ({}{class})", holder.who, duration(holder.running_ns))
        };
        let mut parts: Vec<String> = self.held_cpu.iter().take(MAX_SHOWN).map(describe).collect();
        let rest = self
            .held_cpu
            .iter()
            .take(MAX_SHOWN)
            .fold(self.duration_ns, |rest, one| rest.saturating_sub(one.running_ns));
        if rest > self.duration_ns / 100 {
            let others = if self.held_cpu.len() > MAX_SHOWN { "others" } else { "nothing that was recorded" };
            parts.push(format!("{others} ({})", duration(rest)));
        }
        writeln!(f, "{indent}CPU {cpu} ran {}", parts.join(", "))
    }
}

impl fmt::Display for Explained {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let indent = " ".repeat(13);
        let reason = self.blocked_reason.as_ref().map(|reason| format!(" in {}", plain(reason))).unwrap_or_default();
        let length = duration(self.duration_ns);
        let start = self.start_ns;
        writeln!(f, "{length:>11}  {}: {}{reason}, from {start}", self.who, self.state)?;
        f.write_str(&self.place.lines(&indent))?;
        if let Some(Waker { who, activity }) = &self.waker {
            if self.state == State::Runnable.name() {
                writeln!(f, "{indent}woken by {who}")?;
            } else {
                writeln!(f, "{indent}woken by {who}, which meanwhile was {}", activity.states)?;
                f.write_str(&activity.place.lines(&format!("{indent}  ")))?;
            }
        }
        if self.state == State::Runnable.name() {
            self.write_holders(f, &indent)?;
        }
        Ok(())
    }
}

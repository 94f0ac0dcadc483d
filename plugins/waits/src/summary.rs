//! Waits by stack, the longest waits of all, and each thread's time by state.

use crate::{
    census::{Census, Sum, Tally, longest_first},
    evidence,
    groups::{Groups, Kind, Part, largest_parts},
    no_scheduling,
    sites::{Sites, WaitStacks, wall_request},
};
use foldhash::{HashMap, HashSet};
use serde::{Serialize, ser::SerializeMap};
use std::{cmp::Reverse, mem::replace};
use tracehost_scheduling::{
    Largest, States, Threads, Who, duration,
    waits::{self, Explained},
};
use tracehost_sdk::{
    Result, context,
    text::table,
    timeline::{State, Wait},
    view::{Key, Thread, View},
};

#[derive(Serialize)]
struct Reason {
    function: String,
    #[serde(flatten)]
    sum: Sum,
}

#[derive(Serialize)]
struct ThreadRow {
    #[serde(flatten)]
    who: Who,
    #[serde(flatten)]
    states: States,
    runs: u64,
    blocked_reasons: Vec<Reason>,
    /// The threads that it waited for longest.
    woken_by: Vec<Part>,
}

struct AllGroups {
    delaying: Groups,
    idle: Groups,
}

/// JSON has one list, with the idle loops last.
impl Serialize for AllGroups {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("groups", &Vec::from_iter(self.delaying.listed.iter().chain(&self.idle.listed)))?;
        map.serialize_entry("other_groups", &self.delaying.rest)?;
        map.serialize_entry("other_idle_groups", &self.idle.rest)?;
        map.end()
    }
}

#[derive(Serialize)]
pub struct Summary {
    #[serde(flatten)]
    groups: AllGroups,
    threads: Vec<ThreadRow>,
    longest_waits: Vec<Explained>,
    longest_delays: Vec<Explained>,
    /// Sleeps that outlast the recording. They count in `threads`, and are not among the longest.
    unfinished_waits: u64,
    /// Waits that are in no list but `threads`, because other processes were profiled, and theirs was not.
    waits_of_other_processes: u64,
    /// False if the recording does not say who woke anyone.
    has_wakers: bool,
}

/// What one thread waited for.
#[derive(Clone, Default)]
struct Causes {
    by_reason: HashMap<usize, Sum>,
    by_waker: HashMap<usize, Sum>,
}

/// Threads that only slept come last.
fn rows(census: &Census, threads: &Threads, sites: &Sites) -> Vec<ThreadRow> {
    let mut causes = vec![Causes::default(); threads.rows.len()];
    for tally in &census.tallies {
        let causes = &mut causes[tally.thread];
        if let Some(reason) = sites.get(tally.site).reason {
            causes.by_reason.entry(reason).or_default().add(tally.all());
        }
        for (waker, sum) in &tally.by_waker {
            causes.by_waker.entry(*waker).or_default().add(*sum);
        }
    }
    let reasons = threads.view.blocked_reasons();
    let mut rows = Vec::new();
    for (thread, Causes { by_reason, by_waker }) in causes.into_iter().enumerate() {
        let life = census.lives[thread];
        if !threads.is_idle(thread) && (life.runs > 0 || life.states.total() > 0) {
            let reason = |(reason, sum): (usize, Sum)| Reason { function: reasons[reason].clone(), sum };
            rows.push(ThreadRow {
                who: threads.who(thread),
                states: life.states,
                runs: life.runs,
                blocked_reasons: longest_first(by_reason).map(reason).collect(),
                woken_by: largest_parts(by_waker, threads),
            });
        }
    }
    rows.sort_by_key(|row| Reverse(row.states.total().saturating_sub(row.states.sleeping_ns)));
    rows
}

/// By thread: whether its process has samples. None if nothing was sampled.
fn sampled(threads: &Threads) -> Result<Option<Vec<bool>>> {
    if threads.view.events()?.is_empty() {
        return Ok(None);
    }
    let process = |thread: &Thread| (thread.source, thread.pid);
    let rows = threads.view.totals(&[Key::Thread])?;
    let sampled: HashSet<_> = rows.map(|row| Ok(process(&threads.rows[row?.thread]))).collect::<Result<_>>()?;
    Ok(Some(threads.rows.iter().map(|thread| sampled.contains(&process(thread))).collect()))
}

/// The stacks that pass `--focus` and `--ignore`. None if all do.
fn kept_stacks(sites: &Sites) -> Result<Option<HashSet<u32>>> {
    if sites.stacks().is_none() || context::setting("narrowed").is_none() {
        return Ok(None);
    }
    let rows = wall_request().open()?.totals(&[])?;
    Ok(Some(rows.map(|row| Ok(row?.stack)).collect::<Result<_>>()?))
}

/// Takes the longest waits out of the tallies.
fn take_longest<'a>(tallies: impl Iterator<Item = &'a mut Tally>, limit: usize) -> Vec<Wait> {
    let mut longest = Largest::new(limit);
    for tally in tallies {
        for wait in replace(&mut tally.longest, Largest::new(0)).finish() {
            longest.offer(wait.end - wait.start, || wait);
        }
    }
    longest.finish()
}

impl Summary {
    pub fn new(view: &View, threads: &Threads, limit: usize) -> Result<Self> {
        let stacks = WaitStacks::load(threads)?;
        let mut sites = Sites::new(threads, stacks.as_ref());
        let is_filtered = context::setting("filtered").is_some();
        let mut census = Census::take(&threads.view, threads, &mut sites, None, limit)?;
        let sampled = if census.has_idle_runs(threads) { sampled(threads)? } else { None };
        let idle_loops = evidence::idle_loops(&census, threads, &sites, sampled.as_deref());
        if is_filtered {
            drop(census);
            let kept_stacks = kept_stacks(&sites)?;
            census = Census::take(view, threads, &mut sites, kept_stacks.as_ref(), limit)?;
        }
        let rows = rows(&census, threads, &sites);
        if rows.is_empty() {
            return Err(no_scheduling());
        }

        let is_sleep = |tally: &Tally| sites.get(tally.site).state != State::Runnable;
        let mut unfinished_waits = 0;
        let mut waits_of_other_processes = 0;
        let mut delaying = Vec::new();
        let mut idle = Vec::new();
        for tally in census.tallies {
            if !is_filtered && sampled.as_ref().is_some_and(|sampled| !sampled[tally.thread]) {
                waits_of_other_processes += tally.all().waits;
                continue;
            }
            if is_sleep(&tally) {
                unfinished_waits += tally.unfinished.waits;
            }
            if idle_loops.contains(&(tally.thread, tally.site)) { idle.push(tally) } else { delaying.push(tally) }
        }

        let mut sleeps = take_longest(delaying.iter_mut().filter(|tally| is_sleep(tally)), limit);
        if sleeps.is_empty() && is_filtered {
            // The user chose threads that do nothing but idle.
            sleeps = take_longest(idle.iter_mut(), limit);
        }
        let delays = take_longest(delaying.iter_mut().filter(|tally| !is_sleep(tally)), limit);
        let mut longest_waits = waits::explain(&[&sleeps[..], &delays].concat(), threads)?;
        let longest_delays = longest_waits.split_off(sleeps.len());
        Ok(Self {
            groups: AllGroups {
                delaying: Groups::new(delaying, Kind::Delaying, limit, threads, &sites),
                idle: Groups::new(idle, Kind::Idle, limit, threads, &sites),
            },
            threads: rows,
            longest_waits,
            longest_delays,
            unfinished_waits,
            waits_of_other_processes,
            has_wakers: census.has_wakers,
        })
    }

    fn thread_table(&self, limit: usize) -> String {
        let is_used = |state: &State| self.threads.iter().any(|row| row.states.time_in(*state) > 0);
        let columns: Vec<State> =
            States::default().each().into_iter().map(|(state, _)| state).filter(is_used).collect();
        let mut head: Vec<String> = columns.iter().map(|state| state.name().into()).collect();
        head.extend(["runs", "thread", "mostly waited for"].map(String::from));
        let mut lines = vec![head];
        for row in self.threads.iter().take(limit) {
            let mut line: Vec<String> = columns.iter().map(|state| duration(row.states.time_in(*state))).collect();
            let waker = row.woken_by.first().map(|waker| (waker.who.to_string(), waker.sum));
            let reason = row.blocked_reasons.first().map(|reason| (reason.function.clone(), reason.sum));
            let causes =
                waker.into_iter().chain(reason).map(|(name, sum)| format!("{name}: {}", duration(sum.duration_ns)));
            line.extend([row.runs.to_string(), row.who.to_string(), Vec::from_iter(causes).join("; ")]);
            lines.push(line);
        }
        let mut text = table(&lines, columns.len() + 1);
        if self.threads.len() > limit {
            text += &format!("and {} more threads\n", self.threads.len() - limit);
        }
        text
    }

    pub fn table(&self, limit: usize) -> String {
        let mut text = self.groups.delaying.table("Waits by stack");
        if !text.is_empty() {
            text += "\n";
        }
        for (title, waits) in
            [("Longest waits", &self.longest_waits), ("Longest waits for a CPU", &self.longest_delays)]
        {
            if !waits.is_empty() {
                text += &format!("{title}\n{}\n", String::from_iter(waits.iter().map(Explained::to_string)));
            }
        }
        text += &self.thread_table(limit);
        if self.unfinished_waits > 0 {
            let count = self.unfinished_waits;
            text +=
                &format!("{count} waits outlast the recording. They count in this table, and in no group's figures.\n");
        }
        if self.waits_of_other_processes > 0 {
            let count = self.waits_of_other_processes;
            text +=
                &format!("{count} waits of processes with no samples count only in this table; --pid shows them.\n");
        }
        if !self.has_wakers {
            text += "No wake-up by a thread was recorded. To see who woke whom, record with `+ ftrace sched`.\n";
        }
        if !self.groups.idle.listed.is_empty() {
            text += "\n";
            text += &self.groups.idle.table("Idle loops, which wait for work or for a timer");
        }
        text
    }
}

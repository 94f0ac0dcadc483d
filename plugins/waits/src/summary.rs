//! Each thread's time by state, and the longest waits of all.

use crate::no_scheduling;
use foldhash::{HashMap, HashSet};
use serde::Serialize;
use std::cmp::Reverse;
use tracehost_scheduling::{
    Largest, States, Threads, Who, duration,
    waits::{self, Explained, waker_of},
};
use tracehost_sdk::{
    Result, context,
    text::table,
    timeline::{State, Wait},
    view::{Key, Order, Thread, View},
};

/// How many wakers a thread's row has.
const MAX_WAKERS: usize = 5;

#[derive(Clone, Copy, Default, Serialize)]
struct Sum {
    waits: u64,
    duration_ns: u64,
}

impl Sum {
    fn add(&mut self, wait: &Wait) {
        self.waits += 1;
        self.duration_ns = self.duration_ns.saturating_add(wait.end - wait.start);
    }
}

#[derive(Serialize)]
struct Reason {
    function: String,
    #[serde(flatten)]
    sum: Sum,
}

#[derive(Serialize)]
struct Waker {
    #[serde(flatten)]
    who: Who,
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
    woken_by: Vec<Waker>,
}

#[derive(Serialize)]
pub struct Summary {
    threads: Vec<ThreadRow>,
    longest_waits: Vec<Explained>,
    longest_delays: Vec<Explained>,
    /// Sleeps that outlast the recording. They count in `threads`, and are not among the longest.
    unfinished_waits: u64,
    /// Waits that are not among the longest because other processes were profiled, and theirs was not.
    waits_of_other_processes: u64,
    /// False if the recording does not say who woke anyone.
    has_wakers: bool,
    /// Whether the longest waits are of every thread of a machine.
    #[serde(skip)]
    is_of_all_threads: bool,
}

#[derive(Clone, Default)]
struct Totals {
    states: States,
    runs: u64,
    by_reason: HashMap<usize, Sum>,
    by_waker: HashMap<usize, Sum>,
}

fn longest_first(sums: HashMap<usize, Sum>) -> impl Iterator<Item = (usize, Sum)> {
    let mut sums = Vec::from_iter(sums);
    sums.sort_by_key(|(key, sum)| (Reverse(sum.duration_ns), *key));
    sums.into_iter()
}

/// Threads that only slept come last.
fn rows(totals: Vec<Totals>, threads: &Threads) -> Vec<ThreadRow> {
    let reasons = threads.view.blocked_reasons();
    let mut rows = Vec::new();
    for (thread, Totals { states, runs, by_reason, by_waker }) in totals.into_iter().enumerate() {
        if !threads.is_idle(thread) && (runs > 0 || states.total() > 0) {
            let reason = |(reason, sum): (usize, Sum)| Reason { function: reasons[reason].clone(), sum };
            let waker = |(waker, sum)| Waker { who: threads.who(waker), sum };
            rows.push(ThreadRow {
                who: threads.who(thread),
                states,
                runs,
                blocked_reasons: longest_first(by_reason).map(reason).collect(),
                woken_by: longest_first(by_waker).take(MAX_WAKERS).map(waker).collect(),
            });
        }
    }
    rows.sort_by_key(|row| Reverse(row.states.total().saturating_sub(row.states.sleeping_ns)));
    rows
}

/// By thread: whether its process has samples. None if the user chose what to see, or nothing was sampled.
fn profiled(threads: &Threads) -> Result<Option<Vec<bool>>> {
    if context::setting("filtered").is_some() || threads.view.events()?.is_empty() {
        return Ok(None);
    }
    let process = |thread: &Thread| (thread.source, thread.pid);
    let rows = threads.view.totals(&[Key::Thread])?;
    let sampled: HashSet<_> = rows.map(|row| Ok(process(&threads.rows[row?.thread]))).collect::<Result<_>>()?;
    Ok(Some(threads.rows.iter().map(|thread| sampled.contains(&process(thread))).collect()))
}

impl Summary {
    pub fn new(view: &View, threads: &Threads, limit: usize) -> Result<Self> {
        let mut totals = vec![Totals::default(); threads.rows.len()];
        for run in view.runs(Order::Any)? {
            let run = run?;
            totals[run.thread].runs += 1;
            totals[run.thread].states.add(State::Running, run.end - run.start);
        }
        let mut sleeps = Largest::new(limit);
        let mut delays = Largest::new(limit);
        let mut unfinished_waits = 0;
        let mut waits_of_other_processes = 0;
        let mut has_wakers = false;
        let has_idle_runs =
            totals.iter().enumerate().any(|(thread, totals)| threads.is_idle(thread) && totals.runs > 0);
        let profiled = if has_idle_runs { profiled(threads)? } else { None };
        for wait in view.waits()? {
            let wait = wait?;
            let totals = &mut totals[wait.thread];
            let length = wait.end - wait.start;
            totals.states.add(wait.state, length);
            has_wakers |= wait.waker.is_some();
            if let Some(reason) = wait.reason {
                totals.by_reason.entry(reason).or_default().add(&wait);
            }
            if let Some(waker) = waker_of(&wait, threads)
                && wait.state != State::Runnable
            {
                totals.by_waker.entry(waker).or_default().add(&wait);
            }
            if profiled.as_ref().is_some_and(|profiled| !profiled[wait.thread]) {
                waits_of_other_processes += 1;
            } else if wait.state == State::Runnable {
                delays.offer(length, || wait);
            } else if wait.is_unfinished {
                unfinished_waits += 1;
            } else {
                sleeps.offer(length, || wait);
            }
        }
        let is_of_all_threads = has_idle_runs && profiled.is_none() && context::setting("filtered").is_none();
        let rows = rows(totals, threads);
        if rows.is_empty() {
            return Err(no_scheduling());
        }
        let sleeps = sleeps.finish();
        let mut longest_waits = waits::explain(&[&sleeps[..], &delays.finish()].concat(), threads)?;
        let longest_delays = longest_waits.split_off(sleeps.len());
        Ok(Self {
            threads: rows,
            longest_waits,
            longest_delays,
            unfinished_waits,
            waits_of_other_processes,
            has_wakers,
            is_of_all_threads,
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
        let mut text = String::new();
        for (title, waits) in
            [("Longest waits", &self.longest_waits), ("Longest waits for a CPU", &self.longest_delays)]
        {
            if !waits.is_empty() {
                text += &format!("{title}\n{}\n", String::from_iter(waits.iter().map(Explained::to_string)));
            }
        }
        text += &self.thread_table(limit);
        if self.unfinished_waits > 0 {
            text += &format!("{} waits outlast the recording, and count only in this table.\n", self.unfinished_waits);
        }
        if self.waits_of_other_processes > 0 {
            let count = self.waits_of_other_processes;
            text +=
                &format!("{count} waits of processes with no samples count only in this table; --pid shows them.\n");
        }
        if self.is_of_all_threads {
            text += "Of a whole machine, most long sleeps are those of idle threads; --pid, --comm or --slice narrows it.\n";
        }
        if !self.has_wakers {
            text += "No wake-up by a thread was recorded. To see who woke whom, record with `+ ftrace sched`.\n";
        }
        text
    }
}

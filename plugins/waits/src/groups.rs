//! The waits of all threads at one site, as one row.

use crate::{
    census::{Sum, Tally, longest_first},
    sites::Sites,
};
use foldhash::HashMap;
use serde::Serialize;
use std::{cmp::Reverse, collections::BTreeMap};
use tracehost_scheduling::{Lengths, Threads, Who, activity::Place, duration};
use tracehost_sdk::text::{percent, plain};

/// How many waiters and wakers a row has.
const MAX_THREADS: usize = 5;
/// How many frames a row's text has at least, and how many it may have to tell it from the others.
const MIN_FRAMES_SHOWN: usize = 6;
const MAX_FRAMES_SHOWN: usize = 20;

/// A thread's part in some waits.
#[derive(Serialize)]
pub struct Part {
    #[serde(flatten)]
    pub who: Who,
    #[serde(flatten)]
    pub sum: Sum,
}

/// The few threads with the most time.
pub fn largest_parts(by_thread: HashMap<usize, Sum>, threads: &Threads) -> Vec<Part> {
    longest_first(by_thread).take(MAX_THREADS).map(|(thread, sum)| Part { who: threads.who(thread), sum }).collect()
}

/// Gives the sums of a thread that was renamed to its name with the most time.
fn join_names(by_thread: HashMap<usize, Sum>, threads: &Threads) -> HashMap<usize, Sum> {
    let mut rows_by_task: HashMap<usize, usize> = HashMap::default();
    let mut joined: HashMap<usize, Sum> = HashMap::default();
    for (thread, sum) in longest_first(by_thread) {
        let row = *rows_by_task.entry(threads.task(thread)).or_insert(thread);
        joined.entry(row).or_default().add(sum);
    }
    joined
}

#[derive(Serialize)]
pub struct Group {
    idle: bool,
    state: &'static str,
    blocked_reason: Option<String>,
    #[serde(flatten)]
    place: Place,
    /// The waits that ended within the recording.
    count: u64,
    total_ns: u64,
    p50_ns: Option<u64>,
    p99_ns: Option<u64>,
    max_ns: Option<u64>,
    /// Of the time of all idle groups if it is one, and else of all others.
    share: f64,
    unfinished: Sum,
    thread_count: usize,
    threads: Vec<Part>,
    waker_count: usize,
    woken_by: Vec<Part>,
    /// The time of the waits that any thread ended.
    woken_ns: u64,
}

impl Group {
    fn new(tallies: Vec<Tally>, kind: Kind, whole_ns: u64, threads: &Threads, sites: &Sites) -> Self {
        let site = tallies[0].site;
        let mut finished = Sum::default();
        let mut unfinished = Sum::default();
        let mut woken = Sum::default();
        let mut lengths = Lengths::default();
        let mut by_waiter: HashMap<usize, Sum> = HashMap::default();
        let mut by_waker: HashMap<usize, Sum> = HashMap::default();
        for tally in tallies {
            finished.add(tally.finished);
            unfinished.add(tally.unfinished);
            by_waiter.entry(tally.thread).or_default().add(tally.finished);
            for (waker, sum) in tally.by_waker {
                woken.add(sum);
                by_waker.entry(waker).or_default().add(sum);
            }
            lengths.absorb(tally.lengths);
        }
        let by_waiter = join_names(by_waiter, threads);
        let by_waker = join_names(by_waker, threads);
        Self {
            idle: kind == Kind::Idle,
            state: sites.get(site).state.name(),
            blocked_reason: sites.reason(site),
            place: sites.place(site),
            count: finished.waits,
            total_ns: finished.duration_ns,
            p50_ns: lengths.percentile(50),
            p99_ns: lengths.percentile(99),
            max_ns: lengths.percentile(100),
            share: percent(finished.duration_ns, whole_ns) / 100.0,
            unfinished,
            thread_count: by_waiter.len(),
            threads: largest_parts(by_waiter, threads),
            waker_count: by_waker.len(),
            woken_by: largest_parts(by_waker, threads),
            woken_ns: woken.duration_ns,
        }
    }

    /// Enough to reach the first function in which its stack differs from each of the others'.
    fn frames_to_show(&self, all: &[Self]) -> usize {
        let own = self.place.functions();
        let first_difference = |other: &Self| own.iter().zip(other.place.functions()).position(|(a, b)| a != b);
        let needed = all.iter().filter_map(first_difference).max().map_or(0, |position| position + 1);
        needed.clamp(MIN_FRAMES_SHOWN, MAX_FRAMES_SHOWN)
    }

    fn wakers_line(&self) -> Option<String> {
        let first = self.woken_by.first()?;
        let part = |time: u64| format!("{:.0}%", percent(time, self.total_ns));
        let mut line = String::from("woken by ");
        let unwoken_ns = self.total_ns.saturating_sub(self.woken_ns);
        if unwoken_ns > self.woken_ns {
            line += &format!("no thread ({}), ", part(unwoken_ns));
        }
        line += &format!("{} ({})", first.who, part(first.sum.duration_ns));
        if self.waker_count > 1 {
            let rest = self.woken_ns.saturating_sub(first.sum.duration_ns);
            line += &format!(" and {} more ({})", self.waker_count - 1, part(rest));
        }
        Some(line)
    }

    fn lines(&self, all: &[Self]) -> String {
        let length = |length: Option<u64>| length.map_or("-".into(), duration);
        let share = format!("{:.1}%", 100.0 * self.share);
        let figures = [&duration(self.total_ns), &share, &self.count.to_string()];
        let mut text = columns(figures.map(String::as_str), &length(self.p50_ns), &length(self.p99_ns));
        text += &self.threads[0].who.to_string();
        if self.thread_count > 1 {
            text += &format!(" and {} more", self.thread_count - 1);
        }
        let reason = self.blocked_reason.as_ref().map(|reason| format!(" in {}", plain(reason))).unwrap_or_default();
        text += &format!(": {}{reason}\n", self.state);
        let indent = " ".repeat(13);
        text += &self.place.lines_with(&indent, self.frames_to_show(all));
        if let Some(line) = self.wakers_line() {
            text += &format!("{indent}{line}\n");
        }
        if self.unfinished.waits > 0 {
            let Sum { waits, duration_ns } = self.unfinished;
            text += &format!("{indent}{waits} still waiting at the end, for {}\n", duration(duration_ns));
        }
        text
    }
}

fn columns([total, share, count]: [&str; 3], p50: &str, p99: &str) -> String {
    format!("{total:>11}  {share:>6}  {count:>7}  {p50:>9}  {p99:>9}  ")
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Delaying,
    Idle,
}

/// The groups of one kind, with the most time first.
pub struct Groups {
    pub listed: Vec<Group>,
    pub rest: Rest,
}

/// The groups beyond the limit.
#[derive(Default, Serialize)]
pub struct Rest {
    groups: usize,
    total_ns: u64,
}

/// The tallies of one site.
#[derive(Default)]
struct Members {
    tallies: Vec<Tally>,
    finished: Sum,
    all: Sum,
}

impl Groups {
    pub fn new(tallies: Vec<Tally>, kind: Kind, limit: usize, threads: &Threads, sites: &Sites) -> Self {
        let mut whole = Sum::default();
        let mut by_site: BTreeMap<usize, Members> = BTreeMap::new();
        for tally in tallies {
            whole.add(tally.finished);
            let members = by_site.entry(tally.site).or_default();
            members.finished.add(tally.finished);
            members.all.add(tally.all());
            members.tallies.push(tally);
        }
        let mut all = Vec::from_iter(by_site.into_values());
        all.sort_by_key(|members| Reverse((members.finished.duration_ns, members.all.duration_ns)));
        let mut rest = Rest::default();
        for members in all.split_off(limit.min(all.len())) {
            rest.groups += 1;
            rest.total_ns = rest.total_ns.saturating_add(members.finished.duration_ns);
        }
        let group = |members: Members| Group::new(members.tallies, kind, whole.duration_ns, threads, sites);
        Self { listed: all.into_iter().map(group).collect(), rest }
    }

    /// Empty if there are none.
    pub fn table(&self, title: &str) -> String {
        if self.listed.is_empty() {
            return String::new();
        }
        let mut text = format!("{title}\n{}threads\n", columns(["total", "share", "count"], "p50", "p99"));
        text.extend(self.listed.iter().map(|group| group.lines(&self.listed)));
        if self.rest.groups > 0 {
            text += &format!("{:>11}  in {} more groups\n", duration(self.rest.total_ns), self.rest.groups);
        }
        text
    }
}

//! The chain of wakers that accounts for a thread's time.
//!
//! While a thread sleeps, its time belongs to the thread that will wake it, or that will answer its binder call, and
//! so on. A step ends the chain where a thread runs, waits for a CPU, or is woken by an interrupt.

use crate::{
    Moment, Stretch, Threads, Who,
    activity::{self, Place},
    binder::Calls,
    duration,
    index::Index,
    waits::waker_of,
};
use foldhash::HashMap;
use serde::Serialize;
use std::{cmp::Reverse, collections::BTreeMap};
use tracehost_sdk::{
    Result,
    text::{percent, plain},
    timeline::State,
    view::Order,
};

/// How many threads a chain may have.
const MAX_DEPTH: usize = 32;

/// A run or a wait.
#[derive(Clone, Copy)]
struct Segment {
    stretch: Stretch,
    state: State,
    waker: Option<usize>,
    reason: Option<usize>,
}

/// A thread of a chain.
#[derive(Clone, Copy)]
struct Link {
    thread: usize,
    /// Whether the one before it was in a binder call to it.
    by_binder: bool,
}

/// How much a [`Path`] holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    /// Its causes alone.
    Causes,
    /// Each of its steps too.
    Steps,
}

/// The steps of one cause, and the longest of them with its chain.
struct Sum {
    duration_ns: u64,
    longest: Stretch,
    chain: Vec<Link>,
}

/// A stretch of the path during which the same thread was in the same state.
#[derive(Debug, Serialize)]
pub struct Step {
    start_ns: Moment,
    duration_ns: u64,
    tid: i32,
    state: &'static str,
    /// How many wakers lie between the path's own thread and this one.
    depth: usize,
}

#[derive(Debug, Serialize)]
struct Member {
    #[serde(flatten)]
    who: Who,
    by_binder: bool,
}

/// All steps of one thread in one state.
#[derive(Debug, Serialize)]
pub struct Cause {
    #[serde(flatten)]
    who: Who,
    state: &'static str,
    duration_ns: u64,
    blocked_reason: Option<String>,
    longest_step_ns: u64,
    /// In the longest of the steps: whom the path's own thread waited for, whom that waited for, and so on.
    chain: Vec<Member>,
    /// Where that step was.
    #[serde(flatten)]
    place: Place,
}

/// What accounts for some of a thread's time.
#[derive(Debug, Default, Serialize)]
pub struct Path {
    /// The time that the recording has the thread's state for.
    pub duration_ns: u64,
    /// The longest first.
    pub causes: Vec<Cause>,
    /// The time of the causes beyond the limit.
    pub other_causes_ns: u64,
    /// In time order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<Step>,
}

/// Every thread's runs and waits that lie near the paths.
struct Schedule<'a> {
    threads: &'a Threads,
    /// By task, in time order.
    segments: HashMap<usize, Vec<Segment>>,
    calls: Calls,
}

impl<'a> Schedule<'a> {
    fn load(threads: &'a Threads, stretches: impl Iterator<Item = Stretch>) -> Result<Self> {
        let times = Index::new(stretches.map(|stretch| (0, stretch.start, stretch.end)));
        let is_near = |start, end| times.overlaps(0, start, end).next().is_some();
        let mut segments: HashMap<usize, Vec<Segment>> = HashMap::default();
        let mut add = |segment: Segment| {
            let Stretch { thread, start, end } = segment.stretch;
            if start < end && !threads.is_idle(thread) && is_near(start, end) {
                segments.entry(threads.task(thread)).or_default().push(segment);
            }
        };
        for run in threads.view.runs(Order::Any)? {
            let run = run?;
            let stretch = Stretch { thread: run.thread, start: run.start, end: run.end };
            add(Segment { stretch, state: State::Running, waker: None, reason: None });
        }
        for wait in threads.view.waits()? {
            let wait = wait?;
            let stretch = Stretch { thread: wait.thread, start: wait.start, end: wait.end };
            add(Segment { stretch, state: wait.state, waker: waker_of(&wait, threads), reason: wait.reason });
        }
        for list in segments.values_mut() {
            list.sort_by_key(|segment| segment.stretch.start);
        }
        Ok(Self { threads, segments, calls: Calls::load(threads, is_near)? })
    }

    /// Whom a segment's time belongs to, if not to its own thread.
    fn next_link(&self, segment: &Segment, chain: &[Link]) -> Option<Link> {
        if matches!(segment.state, State::Running | State::Runnable) || chain.len() >= MAX_DEPTH {
            return None;
        }
        let task = self.threads.task(segment.stretch.thread);
        // Within a call, a thread may still wait for a page or a lock of the kernel's.
        let server = if segment.state == State::Disk { None } else { self.calls.server(task, segment.stretch.start) };
        let next = self.threads.task(server.or(segment.waker)?);
        chain.iter().all(|link| link.thread != next).then_some(Link { thread: next, by_binder: server.is_some() })
    }

    /// Shows `visit` the steps of the last thread of `chain`. Where its state is unknown, those are of `outer`, the
    /// wait that led to it.
    fn walk(
        &self,
        chain: &mut Vec<Link>,
        within: Stretch,
        outer: Option<Segment>,
        visit: &mut dyn FnMut(&[Link], Segment),
    ) {
        let all = self.segments.get(&self.threads.task(within.thread)).map_or(&[][..], Vec::as_slice);
        let later = &all[all.partition_point(|segment| segment.stretch.end <= within.start)..];
        let mut time = within.start;
        let fill_gap = |chain: &[Link], start: u64, end: u64, visit: &mut dyn FnMut(&[Link], Segment)| {
            if let Some(outer) = outer
                && start < end
            {
                visit(&chain[..chain.len() - 1], Segment { stretch: Stretch { start, end, ..outer.stretch }, ..outer });
            }
        };
        for segment in later.iter().take_while(|segment| segment.stretch.start < within.end) {
            let start = segment.stretch.start.max(time);
            let end = segment.stretch.end.min(within.end);
            if start >= end {
                continue;
            }
            fill_gap(chain, time, start, visit);
            time = end;
            match self.next_link(segment, chain) {
                Some(link) => {
                    chain.push(link);
                    self.walk(chain, Stretch { thread: link.thread, start, end }, Some(*segment), visit);
                    chain.pop();
                }
                None => visit(chain, Segment { stretch: Stretch { start, end, ..segment.stretch }, ..*segment }),
            }
        }
        fill_gap(chain, time, within.end, visit);
    }

    /// A path, and the longest step of each of its causes.
    fn path(&self, stretches: &[Stretch], limit: usize, extent: Extent) -> (Path, Vec<Stretch>) {
        let mut path = Path::default();
        let mut sums: BTreeMap<(usize, State, Option<usize>), Sum> = BTreeMap::new();
        let mut visit = |chain: &[Link], Segment { stretch, state, reason, .. }: Segment| {
            let length = stretch.end - stretch.start;
            let depth = chain.len() - 1;
            path.duration_ns = path.duration_ns.saturating_add(length);
            if extent == Extent::Steps {
                let tid = self.threads.rows[stretch.thread].tid;
                let start_ns = self.threads.moment(stretch.start);
                path.steps.push(Step { start_ns, duration_ns: length, tid, state: state.name(), depth });
            }
            let fresh = || Sum { duration_ns: 0, longest: stretch, chain: chain[1..].into() };
            let sum = sums.entry((chain[depth].thread, state, reason)).or_insert_with(fresh);
            sum.duration_ns = sum.duration_ns.saturating_add(length);
            if length > sum.longest.end - sum.longest.start {
                sum.longest = stretch;
                sum.chain = chain[1..].into();
            }
        };
        for stretch in stretches {
            let own = Link { thread: self.threads.task(stretch.thread), by_binder: false };
            self.walk(&mut vec![own], *stretch, None, &mut visit);
        }
        let mut sums: Vec<_> = sums.into_iter().collect();
        sums.sort_by_key(|(_, sum)| Reverse(sum.duration_ns));
        let reasons = self.threads.view.blocked_reasons();
        let mut longest_steps = Vec::new();
        path.other_causes_ns = path.duration_ns;
        for ((_, state, reason), Sum { duration_ns, longest, chain }) in sums.into_iter().take(limit) {
            let member = |Link { thread, by_binder }| Member { who: self.threads.who(thread), by_binder };
            path.other_causes_ns = path.other_causes_ns.saturating_sub(duration_ns);
            path.causes.push(Cause {
                who: self.threads.who(longest.thread),
                state: state.name(),
                duration_ns,
                blocked_reason: reason.and_then(|reason| reasons.get(reason).cloned()),
                longest_step_ns: longest.end - longest.start,
                chain: chain.into_iter().map(member).collect(),
                place: Place::default(),
            });
            longest_steps.push(longest);
        }
        (path, longest_steps)
    }
}

/// One path, with at most `limit` causes, for each list of stretches of one thread.
pub fn follow(lists: &[Vec<Stretch>], threads: &Threads, limit: usize, extent: Extent) -> Result<Vec<Path>> {
    let schedule = Schedule::load(threads, lists.iter().flatten().copied())?;
    let (mut paths, longest): (Vec<Path>, Vec<Vec<Stretch>>) =
        lists.iter().map(|stretches| schedule.path(stretches, limit, extent)).unzip();
    let causes = paths.iter_mut().flat_map(|path| &mut path.causes);
    for (cause, activity) in causes.zip(activity::during(&longest.concat(), threads)?) {
        cause.place = activity.place;
    }
    Ok(paths)
}

impl Cause {
    /// They give the step's length too, unless it is all of the cause's.
    fn longest_step_lines(&self, indent: &str) -> String {
        let mut lines = String::new();
        if self.chain.len() > 1 || self.chain.iter().any(|member| member.by_binder) {
            let link = |Member { who, by_binder }: &Member| {
                format!("{}{} ({})", if *by_binder { "a binder call to " } else { "" }, plain(&who.comm), who.tid)
            };
            let links: Vec<String> = self.chain.iter().map(link).collect();
            lines += &format!("{indent}by way of {}\n", links.join(" > "));
        }
        lines += &self.place.lines(indent);
        let length = duration(self.longest_step_ns);
        if lines.is_empty() || length == duration(self.duration_ns) {
            return lines;
        }
        format!("{indent}its longest step, of {length}, was\n{lines}")
    }
}

impl Path {
    /// A few lines for each cause.
    pub fn lines(&self) -> String {
        let head = |time: u64| format!("{:>11}  {:5.1}%", duration(time), percent(time, self.duration_ns));
        let indent = " ".repeat(21);
        let mut text = String::new();
        for cause in &self.causes {
            let reason =
                cause.blocked_reason.as_ref().map(|reason| format!(" in {}", plain(reason))).unwrap_or_default();
            text += &format!("{}  {}: {}{reason}\n", head(cause.duration_ns), cause.who, cause.state);
            text += &cause.longest_step_lines(&indent);
        }
        if self.other_causes_ns > 0 {
            text += &format!("{}  other causes\n", head(self.other_causes_ns));
        }
        text
    }
}

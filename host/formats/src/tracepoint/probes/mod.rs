//! Calls of functions and pairs of static probes, from the uprobes of tracehost's own recorder.
//!
//! A function has a probe at its entry and at each way out. A call is known by its *frame*: the stack pointer that its
//! caller had. So recursion needs no counting, and what an exception or a `longjmp` has unwound is seen where it lands.

mod task;

use foldhash::HashMap;
use std::{collections::BTreeMap, rc::Rc};
use task::{At, Ending, Task};
use tracehost_model::{Builder, Finding, FindingKind, TaskId, Time, text::first_few};
use tracehost_recorder::site::Roles;

/// Probes distort the time of a function's calls once they are this part of it.
const DISTORTING_SHARE: f64 = 0.1;
/// How many functions a finding names.
const MAX_NAMES_SHOWN: usize = 3;

/// A probe was hit.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Hit {
    pub site: u32,
    pub stack_pointer: u64,
    /// Whether it is the return of what the site jumped to.
    pub is_return: bool,
}

pub(crate) struct Site {
    pub roles: Roles,
    /// That of the slice that it begins, ends or is.
    pub name: Rc<str>,
}

/// Of the calls of one name that ended.
#[derive(Default)]
struct Totals {
    calls: u64,
    nanoseconds: u64,
    hits: u64,
    tail_calls: u64,
    /// The sum of the parts of each call's time that probes took.
    shares: f64,
}

impl Totals {
    /// The part of the time that probes took: of all calls together, or of the average call if that is more. A few
    /// slow calls would otherwise hide that the median is all overhead.
    fn overhead(&self, cost: u64) -> f64 {
        share_of_probes(self.hits, cost, self.nanoseconds).max(self.shares / self.calls as f64)
    }
}

fn share_of_probes(hits: u64, cost: u64, nanoseconds: u64) -> f64 {
    (hits.saturating_mul(cost) as f64 / nanoseconds.max(1) as f64).min(1.0)
}

#[derive(Default)]
pub(crate) struct Probes {
    pub sites: HashMap<u32, Site>,
    /// What one hit takes on the target, in nanoseconds.
    pub cost: u64,
    /// The bytes that a call leaves on the stack.
    pub return_size: u64,
    tasks: HashMap<TaskId, Task>,
    totals: BTreeMap<Rc<str>, Totals>,
    too_deep: u64,
}

impl Probes {
    pub(super) fn add(&mut self, hit: Hit, id: TaskId, time: Time, builder: &mut Builder) {
        let Some(site) = self.sites.get(&hit.site) else { return };
        let task = self.tasks.entry(id).or_default();
        task.hits += 1;
        let mut at = At { id, task, totals: &mut self.totals, cost: self.cost, time, builder };
        let frame = hit.stack_pointer.wrapping_add(self.return_size);
        let roles = if hit.is_return { Roles::default() } else { site.roles };
        if hit.is_return {
            at.leave(hit.stack_pointer, Ending::Returned);
        }
        if roles.has(Roles::CATCHES) {
            at.land(frame);
        }
        if roles.has(Roles::ENTERS) {
            self.too_deep += u64::from(!at.enter(site, frame));
        }
        if roles.has(Roles::BEGINS) || roles.has(Roles::ENDS) {
            self.too_deep += u64::from(!at.mark(site, hit.stack_pointer));
        }
        if roles.has(Roles::MARKS) {
            at.add_moment(site);
        }
        if roles.has(Roles::THROWS) {
            at.task.thrown = Some(time);
        }
        if roles.has(Roles::JUMPS) {
            at.land(hit.stack_pointer);
        } else if roles.has(Roles::LEAVES) {
            at.leave(frame, Ending::Returned);
        } else if roles.has(Roles::ESCAPES) {
            at.leave(frame, Ending::TailCall);
        }
        at.task.last_hit = Some(time);
    }

    /// A task has ended or runs another program, or the recording has ended.
    pub fn end_task(&mut self, id: TaskId, time: Time, builder: &mut Builder) {
        if let Some(task) = &mut self.tasks.remove(&id) {
            At { id, task, totals: &mut self.totals, cost: self.cost, time, builder }.end_all();
        }
    }

    /// Events were lost, so any open call may have ended. Each is known to last until its task's last hit.
    pub fn abandon(&mut self, builder: &mut Builder) {
        for id in self.task_ids() {
            self.end_task(id, self.tasks[&id].last_hit.unwrap_or(Time::ZERO), builder);
        }
    }

    fn task_ids(&self) -> Vec<TaskId> {
        let mut ids: Vec<TaskId> = self.tasks.keys().copied().collect();
        ids.sort_unstable();
        ids
    }

    fn distortion(&self) -> Option<Finding> {
        let share = |totals: &Totals| totals.overhead(self.cost);
        let mut distorted: Vec<_> =
            self.totals.iter().filter(|(_, totals)| share(totals) >= DISTORTING_SHARE).collect();
        distorted.sort_by_key(|(_, totals)| std::cmp::Reverse(totals.nanoseconds));
        let describe = |(name, totals): &(&Rc<str>, &Totals)| format!("{:.0}% of {name}", 100.0 * share(totals));
        let sentence = format!(
            "each hit of a probe takes {:.1} us here, which is about {}",
            self.cost as f64 / 1e3,
            listed(distorted.iter().map(describe).collect())?,
        );
        let finding = Finding::new(FindingKind::ProbeOverhead, sentence).with_count(distorted.len() as u64);
        Some(finding.with_remedy("time fewer or longer functions, and sample the short ones"))
    }

    fn tail_calls(&self) -> Option<Finding> {
        let cut = || self.totals.iter().filter(|(_, totals)| totals.tail_calls > 0);
        let names = listed(cut().map(|(name, _)| name.to_string()).collect())?;
        let sentence = format!("calls of {names} are timed only up to a tail call, which cannot be followed safely");
        let count = cut().map(|(_, totals)| totals.tail_calls).sum();
        let finding = Finding::new(FindingKind::TailCalls, sentence).with_count(count);
        Some(finding.with_remedy("time its caller, or build with -fno-optimize-sibling-calls"))
    }

    pub(super) fn finish(mut self, builder: &mut Builder) {
        if self.sites.is_empty() {
            return;
        }
        for id in self.task_ids() {
            self.end_task(id, builder.last_time(), builder);
        }
        let source = builder.source();
        source.count_dropped("calls that are nested too deeply", self.too_deep);
        for finding in [self.distortion(), self.tail_calls()].into_iter().flatten() {
            source.add(finding);
        }
        source.set("has-probes", "true");
    }
}

/// The first few, and how many more there are. None if there are none.
fn listed(names: Vec<String>) -> Option<String> {
    (!names.is_empty()).then(|| first_few(names, MAX_NAMES_SHOWN))
}

//! Calls of functions and pairs of static probes, from the uprobes of tracehost's own recorder.
//!
//! A function has a probe at its entry and at each way out. A call is known by its *frame*: the stack pointer that its
//! caller had. So recursion needs no counting, and what an exception or a `longjmp` has unwound is seen where it lands.

use foldhash::HashMap;
use std::{collections::BTreeMap, rc::Rc};
use tracehost_model::{
    Arguments, Builder, Finding, FindingKind, Lane, MAX_STACK_DEPTH, PROBE, Phase, SliceEvent, Span, TaskId, Time,
    UNFINISHED, Value,
};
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

/// How a call ended.
#[derive(Clone, Copy, PartialEq)]
enum Ending {
    Returned,
    Unwound,
    /// It went on in a function that has no probes.
    TailCall,
    /// Its end is not in the recording.
    Unseen,
}

struct Open {
    name: Rc<str>,
    roles: Roles,
    frame: u64,
    start: Time,
    /// How many probes its task had hit before it.
    hits_before: u64,
    /// For a static probe's: when the frame that began it was unwound. Its end may still come.
    unwound: Option<Time>,
}

#[derive(Default)]
struct Task {
    /// Outermost first.
    functions: Vec<Open>,
    /// The same for static probes, which nest only with others of their name.
    marked: BTreeMap<Rc<str>, Vec<Open>>,
    hits: u64,
    last_hit: Option<Time>,
}

/// Of the calls of one name that ended.
#[derive(Default)]
struct Totals {
    calls: u64,
    nanoseconds: u64,
    hits: u64,
    tail_calls: u64,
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

/// One task's calls, at one moment.
struct At<'a> {
    id: TaskId,
    task: &'a mut Task,
    totals: &'a mut BTreeMap<Rc<str>, Totals>,
    time: Time,
    builder: &'a mut Builder,
}

fn kind_of_probe(roles: Roles) -> Arguments {
    let mut arguments = Arguments::default();
    arguments.push(PROBE, if roles.has(Roles::ENTERS) { "function" } else { "usdt" }.into());
    arguments
}

impl At<'_> {
    fn tell(&mut self, open: &Open, time: Time, phase: Phase, arguments: &Arguments) {
        let own_name = if open.roles.has(Roles::ENTERS) { None } else { Some(&open.name) };
        let lane = Lane::keyed((PROBE, self.id, own_name));
        let name = if phase == Phase::End { "" } else { &open.name };
        self.builder.add_slice_event(SliceEvent { time, phase, lane, name: name.as_bytes(), arguments, flows: &[] });
    }

    fn begin(&mut self, site: &Site, roles: Roles, frame: u64) -> Open {
        let name = site.name.clone();
        let open = Open { name, roles, frame, start: self.time, hits_before: self.task.hits, unwound: None };
        let track = self.builder.thread_track(self.id);
        self.tell(&open, self.time, Phase::Begin(track), &kind_of_probe(roles));
        open
    }

    fn end(&mut self, open: Open, time: Time, ending: Ending) {
        let mut arguments = Arguments::default();
        match ending {
            Ending::Returned => {}
            Ending::Unwound => arguments.push("unwound", Value::Bool(true)),
            Ending::TailCall => arguments.push("tail_call", Value::Bool(true)),
            Ending::Unseen => arguments.push(UNFINISHED, Value::Bool(true)),
        }
        self.tell(&open, time, Phase::End, &arguments);
        if ending != Ending::Unseen {
            let totals = self.totals.entry(open.name).or_default();
            totals.calls += 1;
            totals.nanoseconds = totals.nanoseconds.saturating_add(time.since(open.start));
            totals.hits += (self.task.hits - open.hits_before).max(1);
            totals.tail_calls += u64::from(ending == Ending::TailCall);
        }
    }

    /// Ends the functions from a depth on, which were last seen at the hit before this one.
    fn lose_from(&mut self, depth: usize) {
        let time = self.task.last_hit.unwrap_or(self.time);
        while self.task.functions.len() > depth
            && let Some(open) = self.task.functions.pop()
        {
            self.end(open, time, Ending::Unseen);
        }
    }

    /// The depth of the innermost open call of a frame. Those inside it lie lower on the stack.
    fn depth_of(&self, frame: u64) -> Option<usize> {
        let depth = self.task.functions.iter().rposition(|open| open.frame >= frame)?;
        (self.task.functions[depth].frame == frame).then_some(depth)
    }

    /// False if it is too deep to keep.
    fn enter(&mut self, site: &Site, frame: u64) -> bool {
        if let Some(depth) = self.depth_of(frame) {
            let open = &self.task.functions[depth];
            if open.name == site.name && open.roles.has(Roles::LOOPS) {
                return true;
            }
            self.lose_from(depth + usize::from(open.roles.has(Roles::TAIL_CALLS)));
        }
        if self.task.functions.len() >= MAX_STACK_DEPTH {
            return false;
        }
        let open = self.begin(site, site.roles, frame);
        self.task.functions.push(open);
        true
    }

    /// Ends the call of a frame, with all those that led to it by tail calls. A probe may also be on the way out of a
    /// call that was not followed.
    fn leave(&mut self, frame: u64, ending: Ending) {
        let Some(depth) = self.depth_of(frame) else { return };
        self.lose_from(depth + 1);
        while let Some(open) = self.task.functions.pop_if(|open| open.frame == frame) {
            self.end(open, self.time, ending);
        }
    }

    /// Execution goes on in a function whose stack pointer is this.
    fn land(&mut self, stack_pointer: u64) {
        while let Some(open) = self.task.functions.pop_if(|open| open.frame <= stack_pointer) {
            self.end(open, self.time, Ending::Unwound);
        }
        for calls in self.task.marked.values_mut() {
            for open in calls.iter_mut().rev().take_while(|open| open.frame < stack_pointer) {
                open.unwound.get_or_insert(self.time);
            }
        }
    }

    fn end_unwound(&mut self, calls: &mut Vec<Open>) {
        while let Some(open) = calls.pop_if(|open| open.unwound.is_some()) {
            let time = open.unwound.unwrap_or(self.time);
            self.end(open, time, Ending::Unwound);
        }
    }

    /// A static probe that is one of a pair. False if it is too deep to keep.
    fn mark(&mut self, site: &Site, stack_pointer: u64) -> bool {
        let mut calls = self.task.marked.remove(&site.name).unwrap_or_default();
        let begins = site.roles.has(Roles::BEGINS);
        if begins || calls.first().is_some_and(|outermost| outermost.unwound.is_none()) {
            self.end_unwound(&mut calls);
        }
        let has_room = calls.len() < MAX_STACK_DEPTH;
        if begins && has_room {
            calls.push(self.begin(site, Roles::BEGINS, stack_pointer));
        } else if !begins && let Some(open) = calls.pop() {
            self.end(open, self.time, Ending::Returned);
        }
        self.task.marked.insert(site.name.clone(), calls);
        has_room || !begins
    }

    fn end_all(&mut self) {
        self.task.last_hit = None;
        self.lose_from(0);
        for mut calls in std::mem::take(&mut self.task.marked).into_values() {
            self.end_unwound(&mut calls);
            while let Some(open) = calls.pop() {
                self.end(open, self.time, Ending::Unseen);
            }
        }
    }
}

impl Probes {
    pub(super) fn add(&mut self, hit: Hit, id: TaskId, time: Time, builder: &mut Builder) {
        let Some(site) = self.sites.get(&hit.site) else { return };
        let task = self.tasks.entry(id).or_default();
        task.hits += 1;
        let mut at = At { id, task, totals: &mut self.totals, time, builder };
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
            let track = at.builder.thread_track(id);
            at.builder.add_slice(track, Span::at(time), site.name.as_bytes(), &kind_of_probe(roles));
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
            At { id, task, totals: &mut self.totals, time, builder }.end_all();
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
        let share =
            |totals: &Totals| (totals.hits.saturating_mul(self.cost) as f64 / totals.nanoseconds as f64).min(1.0);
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
        let sentence =
            format!("calls of {names} are timed only up to a tail call, which cannot be followed safely here");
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
    match names.len() {
        0 => None,
        1..=MAX_NAMES_SHOWN => Some(names.join(", ")),
        count => Some(format!("{} and {} more", names[..MAX_NAMES_SHOWN].join(", "), count - MAX_NAMES_SHOWN)),
    }
}

//! The open calls of one task.

use super::{Site, Totals, share_of_probes};
use std::{collections::BTreeMap, rc::Rc};
use tracehost_model::{
    Arguments, Builder, MAX_STACK_DEPTH, Owner, PROBE, Span, TaskId, Time, TrackId, TrackKind, UNFINISHED, Value,
};
use tracehost_recorder::site::Roles;

/// The track of calls during which their thread ran on another stack. They need not nest with any others.
const SUSPENDED_TRACK: &[u8] = b"Suspended calls";

/// How a call ended.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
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
    /// Whether the frames from its task's outermost call to it lie ever lower, as those of one stack do.
    is_in_order: bool,
    start: Time,
    /// How many probes its task had hit before it.
    hits_before: u64,
    /// When it was last known to run, if it may have ended since: a function's call was suspended, or the frame that
    /// began a static probe's was unwound.
    left: Option<Time>,
}

#[derive(Default)]
pub(super) struct Task {
    /// Outermost first.
    functions: Vec<Open>,
    /// By frame, those that were still open when a call around them returned. A coroutine's will return later.
    suspended: BTreeMap<u64, Vec<Open>>,
    suspended_track: Option<TrackId>,
    /// Those of static probes, which nest only with others of their name.
    marked: BTreeMap<Rc<str>, Vec<Open>>,
    pub hits: u64,
    pub last_hit: Option<Time>,
    /// When the exception was thrown that has yet to land.
    pub thrown: Option<Time>,
}

/// One task's calls, at one moment.
pub(super) struct At<'a> {
    pub id: TaskId,
    pub task: &'a mut Task,
    pub totals: &'a mut BTreeMap<Rc<str>, Totals>,
    /// Of one hit.
    pub cost: u64,
    pub time: Time,
    pub builder: &'a mut Builder,
}

fn arguments(roles: Roles, ending: Ending) -> Arguments {
    let mut arguments = Arguments::default();
    arguments.push(PROBE, if roles.has(Roles::ENTERS) { "function" } else { "usdt" }.into());
    match ending {
        Ending::Returned => {}
        Ending::Unwound => arguments.push("unwound", Value::Bool(true)),
        Ending::TailCall => arguments.push("tail_call", Value::Bool(true)),
        Ending::Unseen => arguments.push(UNFINISHED, Value::Bool(true)),
    }
    arguments
}

impl At<'_> {
    fn begin(&self, site: &Site, roles: Roles, frame: u64) -> Open {
        let is_in_order = self.task.functions.last().is_none_or(|outer| outer.is_in_order && outer.frame >= frame);
        let name = site.name.clone();
        Open { name, roles, frame, is_in_order, start: self.time, hits_before: self.task.hits, left: None }
    }

    fn end_on(&mut self, track: TrackId, open: Open, time: Time, ending: Ending) {
        let span = Span::new(open.start, time.max(open.start));
        self.builder.add_slice(track, span, open.name.as_bytes(), &arguments(open.roles, ending));
        if ending != Ending::Unseen {
            let hits = (self.task.hits - open.hits_before).max(1);
            let totals = self.totals.entry(open.name).or_default();
            totals.calls += 1;
            totals.nanoseconds = totals.nanoseconds.saturating_add(span.length());
            totals.hits += hits;
            totals.shares += share_of_probes(hits, self.cost, span.length());
            totals.tail_calls += u64::from(ending == Ending::TailCall);
        }
    }

    fn end(&mut self, open: Open, time: Time, ending: Ending) {
        let track = self.builder.thread_track(self.id);
        self.end_on(track, open, time, ending);
    }

    pub fn add_moment(&mut self, site: &Site) {
        let track = self.builder.thread_track(self.id);
        let arguments = arguments(Roles::MARKS, Ending::Returned);
        self.builder.add_slice(track, Span::at(self.time), site.name.as_bytes(), &arguments);
    }

    /// Ends calls that will not be seen again, each when it last was.
    fn give_up(&mut self, calls: Vec<Open>) {
        let last_hit = self.task.last_hit.unwrap_or(self.time);
        for open in calls {
            let time = open.left.unwrap_or(last_hit);
            self.end(open, time, Ending::Unseen);
        }
    }

    fn suspend_from(&mut self, depth: usize) {
        for mut open in self.task.functions.split_off(depth) {
            open.left = self.task.last_hit;
            if self.task.suspended.len() < MAX_STACK_DEPTH {
                self.task.suspended.entry(open.frame).or_default().push(open);
            } else {
                self.give_up(vec![open]);
            }
        }
    }

    /// The depth of the innermost open call of a frame.
    fn depth_of(&self, frame: u64) -> Option<usize> {
        let ends_search = |open: &Open| open.frame == frame || (open.is_in_order && open.frame > frame);
        let depth = self.task.functions.iter().rposition(ends_search)?;
        (self.task.functions[depth].frame == frame).then_some(depth)
    }

    /// False if it is too deep to keep.
    pub fn enter(&mut self, site: &Site, frame: u64) -> bool {
        // A destructor is called from a frame that the exception has reached.
        if let Some(thrown) = self.task.thrown {
            while let Some(open) = self.task.functions.pop_if(|open| open.frame <= frame && open.start <= thrown) {
                self.end(open, self.time, Ending::Unwound);
            }
        }
        if let Some(overwritten) = self.task.suspended.remove(&frame) {
            self.give_up(overwritten);
        }
        if let Some(depth) = self.depth_of(frame) {
            let open = &self.task.functions[depth];
            if open.name == site.name && open.roles.has(Roles::LOOPS) {
                return true;
            }
            let overwritten = self.task.functions.split_off(depth + usize::from(open.roles.has(Roles::TAIL_CALLS)));
            self.give_up(overwritten);
        }
        if self.task.functions.len() >= MAX_STACK_DEPTH {
            return false;
        }
        let open = self.begin(site, site.roles, frame);
        self.task.functions.push(open);
        true
    }

    fn resume(&mut self, frame: u64, ending: Ending) {
        for open in self.task.suspended.remove(&frame).unwrap_or_default() {
            let owner = Owner::Process(self.id);
            let new_track = || self.builder.push_track(TrackKind::Async, owner, SUSPENDED_TRACK, "");
            let track = *self.task.suspended_track.get_or_insert_with(new_track);
            self.end_on(track, open, self.time, ending);
        }
    }

    /// Ends the call of a frame, with all those that led to it by tail calls. A probe may also be on the way out of a
    /// call that was not followed.
    pub fn leave(&mut self, frame: u64, ending: Ending) {
        let Some(depth) = self.depth_of(frame) else { return self.resume(frame, ending) };
        self.suspend_from(depth + 1);
        while let Some(open) = self.task.functions.pop_if(|open| open.frame == frame) {
            self.end(open, self.time, ending);
        }
    }

    /// Execution goes on in a function whose stack pointer is this.
    pub fn land(&mut self, stack_pointer: u64) {
        self.task.thrown = None;
        while let Some(open) = self.task.functions.pop_if(|open| open.frame <= stack_pointer) {
            self.end(open, self.time, Ending::Unwound);
        }
        for calls in self.task.marked.values_mut() {
            for open in calls.iter_mut().rev().take_while(|open| open.frame < stack_pointer) {
                open.left.get_or_insert(self.time);
            }
        }
    }

    fn end_unwound(&mut self, calls: &mut Vec<Open>) {
        while let Some(open) = calls.pop_if(|open| open.left.is_some()) {
            let time = open.left.unwrap_or(self.time);
            self.end(open, time, Ending::Unwound);
        }
    }

    /// A static probe that is one of a pair. False if it is too deep to keep.
    pub fn mark(&mut self, site: &Site, stack_pointer: u64) -> bool {
        let mut calls = self.task.marked.remove(&site.name).unwrap_or_default();
        let begins = site.roles.has(Roles::BEGINS);
        if begins || calls.first().is_some_and(|outermost| outermost.left.is_none()) {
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

    pub fn end_all(&mut self) {
        let Task { functions, suspended, marked, hits, .. } = std::mem::take(self.task);
        self.task.hits = hits;
        self.give_up(functions);
        self.give_up(suspended.into_values().flatten().collect());
        for mut calls in marked.into_values() {
            self.end_unwound(&mut calls);
            self.give_up(calls);
        }
    }
}

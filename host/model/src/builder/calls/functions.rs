//! Calls of functions, from a tracer that states each one's depth. It may state durations, and no times.
//!
//! A call gives its stack and its own time, and also a slice if it has a time. One whose exit is lost gives neither,
//! since its length is unknown.

use super::{Builder, Callee, Lane, Open, Tracker};
use crate::{Arguments, LocationId, Slice, StackId, TaskId, Time, TrackId};

/// A function is entered.
#[derive(Debug, Clone, Copy)]
pub struct FunctionEntry<'a> {
    /// Where it is paired. The lane has no other slices.
    pub lane: Lane,
    /// It may be unknown.
    pub time: Time,
    /// From any origin. Open calls that are no shallower have lost their exits.
    pub depth: i64,
    /// Its frame in stacks.
    pub frame: LocationId,
    /// The name of its slice.
    pub name: &'a str,
}

/// A function returns.
#[derive(Debug, Clone, Copy)]
pub struct FunctionExit {
    /// That of its entry.
    pub lane: Lane,
    /// It may be unknown.
    pub time: Time,
    /// That of its entry. Open calls that are deeper have lost their exits.
    pub depth: i64,
    /// In nanoseconds, if the tracer says.
    pub duration: Option<u64>,
    /// Whose track the slice goes on.
    pub task: TaskId,
}

/// A call that has returned.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FunctionCall {
    /// The time of its entry.
    pub start: Time,
    /// The function, below its callers.
    pub stack: StackId,
    /// Its nanoseconds, less those of its own calls.
    pub own_time: u64,
}

#[derive(Clone, Copy)]
pub(super) struct Function {
    depth: i64,
    stack: StackId,
    /// How long its calls have taken.
    in_callees: u64,
}

impl Open {
    fn depth(&self) -> Option<i64> {
        match self.callee {
            Callee::Function(function) => Some(function.depth),
            Callee::Named(_) => None,
        }
    }
}

impl Tracker {
    fn innermost_function(&mut self, lane: Lane) -> Option<&mut Function> {
        match &mut self.lane(lane).open.innermost()?.callee {
            Callee::Function(function) => Some(function),
            Callee::Named(_) => None,
        }
    }

    /// Drops a lane's open functions from `depth` on.
    fn lose_exits(&mut self, lane: Lane, depth: i64) {
        while self.lane(lane).open.pop_if(|call| call.depth() >= Some(depth)).is_some() {
            self.lost_exits += 1;
        }
    }
}

impl Builder {
    /// Calls come in time order.
    pub fn enter_function(&mut self, entry: FunctionEntry) {
        let FunctionEntry { lane, time, depth, frame, name } = entry;
        self.calls.lose_exits(lane, depth);
        let callers = self.calls.innermost_function(lane).map_or(StackId::NONE, |caller| caller.stack);
        if callers == StackId::NONE {
            self.calls.function_lanes.insert(lane);
        }
        let function = Function { depth, stack: self.stack(callers, frame), in_callees: 0 };
        let text = self.slice_text(name.as_bytes(), &Arguments::NONE);
        let slice = Slice { start: time, end: time, text, id: self.next_slice_id(), track: TrackId::NONE };
        self.calls.enter(lane, Open { slice, callee: Callee::Function(function) });
    }

    /// Adds the call's slice. None if its entry is not in the recording.
    pub fn exit_function(&mut self, exit: FunctionExit) -> Option<FunctionCall> {
        let FunctionExit { lane, time, depth, duration, task } = exit;
        self.calls.lose_exits(lane, depth.saturating_add(1));
        let (state, position) = self.calls.exit(lane, |call| call.depth() == Some(depth))?;
        let Open { slice, callee: Callee::Function(function) } = state.open.remove(position) else { return None };
        let duration = duration.unwrap_or(time.since(slice.start));
        if let Some(caller) = self.calls.innermost_function(lane) {
            caller.in_callees = caller.in_callees.saturating_add(duration);
        }
        if let Some(start) = slice.start.known() {
            let end = start.after(duration);
            self.cover(start);
            self.cover(end);
            let track = self.thread_track(task);
            self.profile.timeline.slices.push(Slice { end, track, ..slice });
        }
        let own_time = duration.saturating_sub(function.in_callees);
        Some(FunctionCall { start: slice.start, stack: function.stack, own_time })
    }

    /// Events were lost, so any open function may have returned.
    pub fn abandon_functions(&mut self) {
        for lane in std::mem::take(&mut self.calls.function_lanes) {
            self.calls.lose_exits(lane, i64::MIN);
        }
    }
}

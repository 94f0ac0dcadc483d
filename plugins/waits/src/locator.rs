//! Finding each wait's stack or slices, in one pass beside the waits.
//!
//! Samples and slices come in time order, and each thread's waits in theirs. So a row is kept only from its start until
//! its thread's waits have passed it.

use crate::sites::{Position, Sites};
use std::{collections::VecDeque, ops::RangeInclusive};
use tracehost_scheduling::{Threads, activity::thread_of};
use tracehost_sdk::{
    Result,
    timeline::{State, Track, Wait},
    view::{Order, Row, Slice, View},
};

/// Rows in time order, read as far as they are needed.
struct Feed<T> {
    rows: Box<dyn Iterator<Item = Result<T>>>,
    next: Option<T>,
}

impl<T> Feed<T> {
    fn new(mut rows: Box<dyn Iterator<Item = Result<T>>>) -> Result<Self> {
        Ok(Self { next: rows.next().transpose()?, rows })
    }

    fn next_if(&mut self, is_due: impl FnOnce(&T) -> bool) -> Result<Option<T>> {
        if !self.next.as_ref().is_some_and(is_due) {
            return Ok(None);
        }
        Ok(std::mem::replace(&mut self.next, self.rows.next().transpose()?))
    }
}

/// The stack of a thread from `start` to `end`.
#[derive(Clone, Copy)]
struct Stacked {
    start: u64,
    end: u64,
    stack: u32,
}

/// A slice that a wait lies in.
#[derive(Clone, Copy)]
struct Entered {
    end: u64,
    /// What [`Sites::nest`] gave for it.
    nest: usize,
}

/// What has been read of one thread.
#[derive(Clone, Default)]
struct Pending {
    /// When its first wait and its last one begin. None if it has none.
    starts: Option<RangeInclusive<u64>>,
    stacks: VecDeque<Stacked>,
    /// Slices that a later wait may lie in, by start.
    slices: VecDeque<Slice>,
    /// The slices that hold the latest wait, outermost first.
    entered: Vec<Entered>,
}

impl Pending {
    /// Whether a wait may begin within this time.
    fn is_wanted(&self, start: u64, end: u64) -> bool {
        self.starts.as_ref().is_some_and(|starts| start <= *starts.end() && end > *starts.start())
    }

    /// Leaves the innermost slices that have ended by `time`.
    fn leave_ended(&mut self, time: u64) {
        while self.entered.pop_if(|slice| slice.end <= time).is_some() {}
    }
}

pub struct Locator<'a> {
    threads: &'a Threads,
    samples: Feed<Row>,
    slices: Feed<Slice>,
    tracks: Vec<Track>,
    /// By task.
    pending: Vec<Pending>,
}

impl<'a> Locator<'a> {
    /// For the waits of `view`.
    pub fn new(view: &View, threads: &'a Threads, sites: &Sites) -> Result<Self> {
        let mut pending = vec![Pending::default(); threads.rows.len()];
        for wait in view.waits()? {
            let wait = wait?;
            let starts = &mut pending[threads.task(wait.thread)].starts;
            let first = starts.as_ref().map_or(wait.start, |starts| *starts.start());
            *starts = Some(first..=wait.start);
        }
        let samples: Box<dyn Iterator<Item = Result<Row>>> = match sites.stacks() {
            Some(stacks) => Box::new(stacks.wall.samples()?),
            None => Box::new(std::iter::empty()),
        };
        Ok(Self {
            threads,
            samples: Feed::new(samples)?,
            slices: Feed::new(Box::new(threads.view.slices(Order::Time)?))?,
            tracks: threads.view.tracks(),
            pending,
        })
    }

    /// The stack that `wall` has for a wait, which may be a stand-in.
    #[inline]
    pub fn stack(&mut self, wait: &Wait) -> Result<Option<u32>> {
        while let Some(row) = self.samples.next_if(|row| row.time <= wait.start)? {
            let end = row.time.saturating_add(row.period as u64);
            let pending = &mut self.pending[self.threads.task(row.thread)];
            if row.state != State::Running && pending.is_wanted(row.time, end) {
                pending.stacks.push_back(Stacked { start: row.time, end, stack: row.stack });
            }
        }
        let stacks = &mut self.pending[self.threads.task(wait.thread)].stacks;
        while stacks.front().is_some_and(|stack| stack.end <= wait.start) {
            stacks.pop_front();
        }
        Ok(stacks.front().filter(|stack| stack.start <= wait.start).map(|stack| stack.stack))
    }

    /// The slices that a wait began in.
    #[inline]
    pub fn slices(&mut self, wait: &Wait, sites: &mut Sites) -> Result<Position> {
        while let Some(slice) = self.slices.next_if(|slice| slice.start <= wait.start)? {
            let Some(thread) = thread_of(&self.tracks[slice.track]) else { continue };
            let pending = &mut self.pending[self.threads.task(thread)];
            if pending.is_wanted(slice.start, slice.end) {
                pending.slices.push_back(slice);
            }
        }
        let pending = &mut self.pending[self.threads.task(wait.thread)];
        while pending.slices.front().is_some_and(|slice| slice.start <= wait.start) {
            if let Some(slice) = pending.slices.pop_front()
                && slice.end > wait.start
            {
                pending.leave_ended(wait.start);
                let nest = sites.nest(pending.entered.last().map(|outer| outer.nest), &slice.name);
                pending.entered.push(Entered { end: slice.end, nest });
            }
        }
        pending.leave_ended(wait.start);
        Ok(pending.entered.last().map_or(Position::Unknown, |slice| Position::Slices(slice.nest)))
    }
}

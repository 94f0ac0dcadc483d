//! Finding each wait's stack or slices, in one pass beside the waits.
//!
//! Samples and slices come in time order, and each thread's waits in theirs. So a row is kept only from its start until
//! its thread's waits have passed it.

use crate::sites::{Position, Sites};
use std::collections::VecDeque;
use tracehost_scheduling::{Threads, activity::thread_of};
use tracehost_sdk::{
    Result,
    timeline::{State, Track, Wait},
    view::{Order, Row, Slice},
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

/// A value that holds from `start` to `end`.
#[derive(Clone, Copy)]
struct Spanned<T> {
    start: u64,
    end: u64,
    value: T,
}

/// What has been read of one thread.
#[derive(Clone, Default)]
struct Pending {
    stacks: VecDeque<Spanned<u32>>,
    /// The slices that hold the latest one that was read, outermost first, with that one.
    open: Vec<Spanned<usize>>,
    /// Slices that a later wait may lie in, by start.
    slices: VecDeque<Spanned<usize>>,
    /// The slices that hold the latest wait, outermost first.
    entered: Vec<Spanned<usize>>,
}

/// Drops the innermost slices that have ended by `time`.
fn leave_ended(slices: &mut Vec<Spanned<usize>>, time: u64) {
    while slices.pop_if(|slice| slice.end <= time).is_some() {}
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
    pub fn new(threads: &'a Threads, sites: &Sites) -> Result<Self> {
        let samples: Box<dyn Iterator<Item = Result<Row>>> = match sites.stacks() {
            Some(stacks) => Box::new(stacks.wall.samples()?),
            None => Box::new(std::iter::empty()),
        };
        Ok(Self {
            threads,
            samples: Feed::new(samples)?,
            slices: Feed::new(Box::new(threads.view.slices(Order::Time)?))?,
            tracks: threads.view.tracks(),
            pending: vec![Pending::default(); threads.rows.len()],
        })
    }

    /// The stack that `wall` has for a wait, which may be a stand-in.
    #[inline]
    pub fn stack(&mut self, wait: &Wait) -> Result<Option<u32>> {
        while let Some(row) = self.samples.next_if(|row| row.time <= wait.start)? {
            if row.state != State::Running {
                let end = row.time.saturating_add(row.period as u64);
                let stacks = &mut self.pending[self.threads.task(row.thread)].stacks;
                stacks.push_back(Spanned { start: row.time, end, value: row.stack });
            }
        }
        let stacks = &mut self.pending[self.threads.task(wait.thread)].stacks;
        while stacks.front().is_some_and(|stack| stack.end <= wait.start) {
            stacks.pop_front();
        }
        Ok(stacks.front().filter(|stack| stack.start <= wait.start).map(|stack| stack.value))
    }

    /// The slices that a wait began in.
    #[inline]
    pub fn slices(&mut self, wait: &Wait, sites: &mut Sites) -> Result<Position> {
        while let Some(slice) = self.slices.next_if(|slice| slice.start <= wait.start)? {
            let Some(thread) = thread_of(&self.tracks[slice.track]) else { continue };
            let pending = &mut self.pending[self.threads.task(thread)];
            leave_ended(&mut pending.open, slice.start);
            let nest = sites.nest(pending.open.last().map(|outer| outer.value), &slice.name);
            let spanned = Spanned { start: slice.start, end: slice.end, value: nest };
            pending.open.push(spanned);
            pending.slices.push_back(spanned);
        }
        let Pending { slices, entered, .. } = &mut self.pending[self.threads.task(wait.thread)];
        while let Some(slice) = slices.front().copied().filter(|slice| slice.start <= wait.start) {
            slices.pop_front();
            if slice.end > wait.start {
                leave_ended(entered, slice.start);
                entered.push(slice);
            }
        }
        leave_ended(entered, wait.start);
        Ok(entered.last().map_or(Position::Unknown, |slice| Position::Slices(slice.value)))
    }
}

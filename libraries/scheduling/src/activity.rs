//! What threads were doing during stretches of time.

use crate::{States, Stretch, Threads, index::Index};
use foldhash::HashMap;
use serde::Serialize;
use std::cmp::Reverse;
use tracehost_sdk::{
    Result,
    text::plain,
    timeline::{State, Track},
    view::{Detail, Order, Request, Slice, Stacks, View},
};

/// How many frames and slices a line of text has.
const MAX_FRAMES_SHOWN: usize = 6;
const MAX_SLICES_SHOWN: usize = 3;

/// Where a thread mostly was.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Place {
    /// Its functions, innermost first. Empty if no stack was recorded.
    pub stack: Vec<String>,
    /// The slices that it was in, innermost first.
    pub slices: Vec<String>,
    /// How many of the innermost functions say little: the kernel's, or of a kernel thread the scheduler's.
    #[serde(skip)]
    plumbing: usize,
}

impl Place {
    /// That of a node of `stacks`. Of the C library's innermost functions, its text has only the one that was called.
    pub fn of_stack(stack: u32, stacks: &Stacks) -> Self {
        let mut place = Self::default();
        place.set_stack(stack, stacks);
        let is_in_libc = |frame: &usize| {
            let module = stacks.module(&stacks.frames[*frame]).name();
            ["libc.so", "libc-", "libpthread"].iter().any(|start| module.starts_with(start))
        };
        let in_libc = stacks.frames_of(stack).skip(place.plumbing).take_while(is_in_libc).count();
        if in_libc < place.functions().len() {
            place.plumbing += in_libc.saturating_sub(1);
        }
        place
    }

    /// That of slices, innermost first.
    pub fn of_slices(slices: Vec<String>) -> Self {
        Self { slices, ..Self::default() }
    }

    /// Its functions, without the innermost ones that say little.
    pub fn functions(&self) -> &[String] {
        &self.stack[self.plumbing..]
    }

    /// Lines that start with `indent`, for what is known.
    pub fn lines(&self, indent: &str) -> String {
        self.lines_with(indent, MAX_FRAMES_SHOWN)
    }

    /// The same, with at most this many functions.
    pub fn lines_with(&self, indent: &str, max_frames: usize) -> String {
        let line = |word: &str, names: &[String], limit: usize| match names {
            [] => String::new(),
            _ if names.len() <= limit => format!("{indent}{word} {}\n", plain(&names.join(" < "))),
            _ => format!("{indent}{word} {} < ...\n", plain(&names[..limit].join(" < "))),
        };
        line("at", self.functions(), max_frames) + &line("in", &self.slices, MAX_SLICES_SHOWN)
    }

    fn set_stack(&mut self, stack: u32, stacks: &Stacks) {
        let frames: Vec<_> = stacks.frames_of(stack).map(|frame| &stacks.frames[frame]).collect();
        self.stack = frames.iter().map(|frame| stacks.label(frame)).collect();
        let is_stand_in = |(state, _): &(State, u64)| self.stack == [format!("[{}]", state.name())];
        if States::default().each().iter().any(is_stand_in) {
            self.stack.clear();
        }
        let first_of_user = frames.iter().position(|frame| stacks.module(frame).kind != "kernel");
        let past_scheduler = || self.stack.iter().position(|name| !name.contains("sched"));
        self.plumbing = first_of_user.or_else(past_scheduler).unwrap_or(0);
    }
}

/// What a thread did during one stretch.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Activity {
    /// Its time in each state.
    #[serde(flatten)]
    pub states: States,
    /// Where it spent most of that.
    #[serde(flatten)]
    pub place: Place,
}

fn add_states(all: &mut [Activity], index: &Index, threads: &Threads) -> Result {
    for run in threads.view.runs(Order::Any)? {
        let run = run?;
        for (position, shared) in index.overlaps(threads.task(run.thread), run.start, run.end) {
            all[position].states.add(State::Running, shared);
        }
    }
    for wait in threads.view.waits()? {
        let wait = wait?;
        for (position, shared) in index.overlaps(threads.task(wait.thread), wait.start, wait.end) {
            all[position].states.add(wait.state, shared);
        }
    }
    Ok(())
}

/// The thread whose own track this is.
#[inline]
pub fn thread_of(track: &Track) -> Option<usize> {
    (track.kind == "thread" && track.thread != tracehost_sdk::NONE).then_some(track.thread as usize)
}

/// Shows `visit` each slice of a thread's own track, with that thread.
pub fn for_each_thread_slice(view: &View, mut visit: impl FnMut(usize, Slice)) -> Result {
    let tracks = view.tracks();
    for slice in view.slices(Order::Any)? {
        let slice = slice?;
        if let Some(thread) = thread_of(&tracks[slice.track]) {
            visit(thread, slice);
        }
    }
    Ok(())
}

/// Keeps the slices that cover more than half as much of a stretch as the one that covers most. Those nest.
fn add_slices(all: &mut [Activity], index: &Index, threads: &Threads) -> Result {
    let mut kept: Vec<Vec<(u64, Slice)>> = vec![Vec::new(); all.len()];
    for_each_thread_slice(&threads.view, |thread, slice| {
        for (position, shared) in index.overlaps(threads.task(thread), slice.start, slice.end) {
            let most = kept[position].iter().map(|(shared, _)| *shared).fold(shared, u64::max);
            if shared > most / 2 {
                kept[position].retain(|(shared, _)| *shared > most / 2);
                kept[position].push((shared, slice.clone()));
            }
        }
    })?;
    for (activity, mut slices) in all.iter_mut().zip(kept) {
        slices.sort_by_key(|(_, slice)| (slice.end - slice.start, Reverse(slice.start)));
        activity.place.slices = slices.into_iter().map(|(_, slice)| slice.name).collect();
    }
    Ok(())
}

/// Takes the heaviest stack on the CPU if the thread mostly ran, and otherwise that of its waits.
fn add_stacks(all: &mut [Activity], index: &Index, threads: &Threads) -> Result {
    let view = Request::recorded().unfiltered().both_sides().event("wall").detail(Detail::Function).open()?;
    if view.events()?.is_empty() {
        return Ok(());
    }
    let stacks = view.stacks()?;
    let mut weights: Vec<HashMap<u32, u64>> = vec![HashMap::default(); all.len()];
    for row in view.samples()? {
        let row = row?;
        let is_running = row.state == State::Running;
        let length = row.period as u64;
        let end = if is_running { row.time } else { row.time.saturating_add(length) };
        for (position, shared) in index.overlaps(threads.task(row.thread), row.time, end) {
            let states = &all[position].states;
            if is_running == (states.running_ns > states.total() / 2) {
                let weight = weights[position].entry(row.stack).or_default();
                *weight = weight.saturating_add(if is_running { length } else { shared });
            }
        }
    }
    for (activity, weights) in all.iter_mut().zip(weights) {
        if let Some((stack, _)) = weights.into_iter().max_by_key(|(stack, weight)| (*weight, *stack)) {
            activity.place.set_stack(stack, &stacks);
        }
    }
    Ok(())
}

/// One activity for each stretch.
pub fn during(stretches: &[Stretch], threads: &Threads) -> Result<Vec<Activity>> {
    let mut all = vec![Activity::default(); stretches.len()];
    if !all.is_empty() {
        let index = Index::new(stretches.iter().map(|one| (threads.task(one.thread), one.start, one.end)));
        add_states(&mut all, &index, threads)?;
        add_slices(&mut all, &index, threads)?;
        add_stacks(&mut all, &index, threads)?;
    }
    Ok(all)
}

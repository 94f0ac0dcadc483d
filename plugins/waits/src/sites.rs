//! The places where threads waited, which are what waits are grouped by.

use crate::call::Call;
use foldhash::HashMap;
use std::hash::Hash;
use tracehost_scheduling::{Threads, activity::Place};
use tracehost_sdk::{
    NONE, Result, code,
    timeline::State,
    view::{Detail, Request, Stacks, View},
};

/// Gives each distinct value a number.
struct Numbered<T> {
    numbers: HashMap<T, usize>,
    values: Vec<T>,
}

impl<T: Clone + Eq + Hash> Numbered<T> {
    fn new() -> Self {
        Self { numbers: HashMap::default(), values: Vec::new() }
    }

    fn number(&mut self, value: T) -> usize {
        *self.numbers.entry(value).or_insert_with_key(|value| {
            self.values.push(value.clone());
            self.values.len() - 1
        })
    }
}

/// What the recording has of where a thread was as it began to wait.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Position {
    /// A node of the stack tree.
    Stack(u32),
    /// What [`Sites::nest`] gave for its innermost slice.
    Slices(usize),
    Unknown,
}

/// The part of a stack that is in user space, or the whole stack of a kernel thread.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Frames {
    node: u32,
    /// How many are in user space.
    pub depth: usize,
    /// The innermost one, as an index into the stacks' frames.
    pub innermost: u32,
    /// Whether they run Java's `main`, for which the JVM starts a thread of its own.
    pub is_java_main: bool,
}

/// What the waits of a group have in common, beside their state and blocked reason.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Origin {
    Stack(Frames),
    /// A thread's name, and the slices that it was in, if any.
    Named {
        name: usize,
        slices: Option<usize>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Site {
    pub state: State,
    pub reason: Option<usize>,
    pub origin: Origin,
    pub call: Call,
}

/// A slice's name, within another slice or none.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Nest {
    outer: Option<usize>,
    name: usize,
}

/// The stacks of all waits.
pub struct WaitStacks {
    /// Its samples are every thread's stretches of time.
    pub wall: View,
    stacks: Stacks,
    /// By string of `stacks`.
    short_names: Vec<String>,
    /// By node.
    is_telling: Vec<bool>,
}

/// A request for the samples that have the waits' stacks.
pub fn wall_request() -> Request {
    Request::recorded().event("wall").keep_idle_threads().detail(Detail::Function)
}

/// By node: whether its stack names a function. Stand-ins such as `[blocked]` do not. Nor does the one frame of the
/// scheduler's that each wait has where call graphs were not recorded.
fn telling(stacks: &Stacks) -> Vec<bool> {
    let mut has_name = Vec::with_capacity(stacks.parent.len());
    let mut telling = Vec::with_capacity(stacks.parent.len());
    for (node, parent) in stacks.parent.iter().enumerate() {
        let frame = stacks.innermost(node as u32);
        let is_named = stacks.string(frame.name).is_some_and(|name| !name.starts_with('['));
        has_name.push(is_named || has_name.get(*parent as usize) == Some(&true));
        let is_scheduler_alone = *parent == NONE && stacks.module(frame).kind == "kernel";
        telling.push(has_name[node] && !is_scheduler_alone);
    }
    telling
}

impl WaitStacks {
    /// None if nothing was sampled.
    pub fn load(threads: &Threads) -> Result<Option<Self>> {
        if threads.view.events()?.is_empty() {
            return Ok(None);
        }
        let wall = wall_request().unfiltered().open()?;
        let stacks = wall.stacks()?;
        Ok(Some(Self { wall, short_names: code::short_names(&stacks.strings), is_telling: telling(&stacks), stacks }))
    }

    /// Whether a stack tells one wait from another.
    #[inline]
    pub fn is_telling(&self, stack: u32) -> bool {
        self.is_telling[stack as usize]
    }

    fn describe(&self, stack: u32) -> (Origin, Call) {
        let nodes: Vec<usize> = self.stacks.nodes_of(stack).collect();
        let frame = |node: &usize| &self.stacks.frames[self.stacks.frame[*node] as usize];
        let kernel_depth = nodes.iter().take_while(|node| self.stacks.module(frame(node)).kind == "kernel").count();
        let name = |node| self.short_names.get(frame(node).name as usize).map_or("", String::as_str);
        let names: Vec<&str> = nodes.iter().map(name).collect();
        let (kernel, user) = names.split_at(kernel_depth);
        let node = nodes.get(kernel_depth).map_or(stack, |node| *node as u32);
        let innermost = self.stacks.frame[node as usize];
        let frames = Frames { node, depth: user.len(), innermost, is_java_main: user.contains(&"JavaMain") };
        (Origin::Stack(frames), Call::of(kernel, user))
    }
}

/// A name with `N` for each number, so that a pool's threads are one name, and so are the slices of all frames.
fn without_numbers(name: &str) -> String {
    let mut general = String::with_capacity(name.len());
    let mut is_in_number = false;
    for letter in name.chars() {
        if !letter.is_ascii_digit() {
            general.push(letter);
        } else if !is_in_number {
            general.push('N');
        }
        is_in_number = letter.is_ascii_digit();
    }
    general
}

pub struct Sites<'a> {
    threads: &'a Threads,
    stacks: Option<&'a WaitStacks>,
    sites: Numbered<Site>,
    names: Numbered<String>,
    nests: Numbered<Nest>,
    described: HashMap<u32, (Origin, Call)>,
    reasons: Vec<String>,
}

impl<'a> Sites<'a> {
    pub fn new(threads: &'a Threads, stacks: Option<&'a WaitStacks>) -> Self {
        Self {
            threads,
            stacks,
            sites: Numbered::new(),
            names: Numbered::new(),
            nests: Numbered::new(),
            described: HashMap::default(),
            reasons: threads.view.blocked_reasons(),
        }
    }

    pub fn stacks(&self) -> Option<&'a WaitStacks> {
        self.stacks
    }

    /// The number of a slice's name within `outer`, which is an earlier result.
    pub fn nest(&mut self, outer: Option<usize>, name: &str) -> usize {
        let name = self.names.number(without_numbers(name));
        self.nests.number(Nest { outer, name })
    }

    /// The number of a wait's site.
    pub fn number(&mut self, thread: usize, state: State, reason: Option<usize>, position: Position) -> usize {
        let (origin, call) = match (position, self.stacks) {
            (Position::Stack(stack), Some(stacks)) => {
                *self.described.entry(stack).or_insert_with(|| stacks.describe(stack))
            }
            _ => {
                let name = self.names.number(without_numbers(&self.threads.rows[thread].name));
                let slices = if let Position::Slices(nest) = position { Some(nest) } else { None };
                (Origin::Named { name, slices }, Call::Unknown)
            }
        };
        self.sites.number(Site { state, reason, origin, call })
    }

    pub fn get(&self, site: usize) -> Site {
        self.sites.values[site]
    }

    pub fn reason(&self, site: usize) -> Option<String> {
        self.reasons.get(self.get(site).reason?).cloned()
    }

    /// The stack or the slices of a site.
    pub fn place(&self, site: usize) -> Place {
        match self.get(site).origin {
            Origin::Stack(Frames { node, .. }) => {
                self.stacks.map(|all| Place::of_stack(node, &all.stacks)).unwrap_or_default()
            }
            Origin::Named { slices, .. } => {
                let nests = std::iter::successors(slices, |nest| self.nests.values[*nest].outer);
                Place::of_slices(nests.map(|nest| self.names.values[self.nests.values[nest].name].clone()).collect())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_that_differ_only_in_their_numbers_are_one() {
        let names = ["binder:1858_6", "Choreographer#doFrame 90210", "main"].map(super::without_numbers);
        assert_eq!(names, ["binder:N_N", "Choreographer#doFrame N", "main"]);
    }
}

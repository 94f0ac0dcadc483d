//! Samples and their stacks, after the user's filters. Ids are indexes; [`NONE`] is no id.
//!
//! The functions here read one view of the recorded events, with periods rounded to whole positive numbers.
//! [`view`](crate::view) also chooses events and weights, and has labels and the cost of one run.

use crate::{NONE, Result, host::profile as host, timeline::State};
pub use crate::{
    bindings::wit::profile::{Event, Frame, Module, Source, Thread},
    host::profile::{
        choose_event, event_roles, events, has_waits, leave_out, lift_filters, modules, set_idle_threads_aside,
        sources, symbolize, thread_identities, threads, time_range,
    },
};

/// What tells frames apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Detail {
    /// The function's name alone.
    Name,
    /// Also its module, and whether it was inlined.
    Function,
    /// Also the source line.
    Line,
    /// Also the address.
    Address,
}

impl Detail {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Name => "name",
            Self::Function => "function",
            Self::Line => "line",
            Self::Address => "address",
        }
    }
}

/// One sample, or a sum of them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Row {
    /// Nanoseconds; 0 in a sum.
    pub time: u64,
    /// An index into [`events`].
    pub event: usize,
    /// An index into [`threads`].
    pub thread: usize,
    /// The CPU, or [`NONE`].
    pub cpu: u32,
    /// The innermost node.
    pub stack: u32,
    /// How many samples.
    pub samples: u64,
    /// Their weight.
    pub period: u64,
    /// What the thread was doing. Only the events `off-cpu` and `wall` have waits, and sums only with the key `state`.
    pub state: State,
}

/// Every stack, as a tree whose parents come before their children.
#[non_exhaustive]
pub struct Stacks {
    /// Function and file names.
    pub strings: Vec<String>,
    /// The frames.
    pub frames: Vec<Frame>,
    /// The modules.
    pub modules: Vec<Module>,
    /// Each node's parent, or [`NONE`].
    pub parent: Vec<u32>,
    /// Each node's frame.
    pub frame: Vec<u32>,
    handle: host::Stacks,
}

/// Rows from batches: `next` gives a batch, `length` its size, and `row` one row of it.
pub(crate) fn rows_of<B, T>(
    mut next: impl FnMut() -> std::result::Result<B, String>,
    length: fn(&B) -> usize,
    row: impl Fn(&mut B, usize) -> T,
) -> impl Iterator<Item = Result<T>> {
    let mut batch = None;
    let mut at = 0;
    std::iter::from_fn(move || {
        if batch.as_ref().is_none_or(|batch| at == length(batch)) {
            match next() {
                Ok(fresh) if length(&fresh) == 0 => return None,
                Ok(fresh) => batch = Some(fresh),
                Err(error) => return Some(Err(error.into())),
            }
            at = 0;
        }
        at += 1;
        Some(Ok(row(batch.as_mut()?, at - 1)))
    })
}

fn rows(cursor: host::Cursor) -> impl Iterator<Item = Result<Row>> {
    rows_of(
        move || Ok((cursor.next()?, cursor.states())),
        |(batch, _)| batch.time.len(),
        |(b, states), at| Row {
            time: b.time[at],
            event: b.event[at] as usize,
            thread: b.thread[at] as usize,
            cpu: b.cpu[at],
            stack: b.stack[at],
            samples: b.samples[at],
            period: b.period[at],
            state: State::of_letter(states.get(at).copied().unwrap_or(0)),
        },
    )
}

impl Stacks {
    /// Loads the stacks. The frames of Android's runtime around Java methods are left out, unless the user asks.
    pub fn load(detail: Detail) -> Result<Self> {
        Ok(Self::read(host::Stacks::open(detail.name(), false)?, modules()))
    }

    /// Loads the stacks exactly as they were recorded.
    pub fn load_verbatim(detail: Detail) -> Result<Self> {
        Ok(Self::read(host::Stacks::open(detail.name(), true)?, modules()))
    }

    pub(crate) fn read(handle: host::Stacks, modules: Vec<Module>) -> Self {
        let count = handle.node_count() as usize;
        let mut parent = Vec::with_capacity(count);
        let mut frame = Vec::with_capacity(count);
        while parent.len() < count {
            let nodes = handle.nodes(parent.len() as u32);
            parent.extend_from_slice(&nodes.parent);
            frame.extend_from_slice(&nodes.frame);
        }
        Self { strings: handle.strings(), frames: handle.frames(), modules, parent, frame, handle }
    }

    /// Sums by event, stack and the given keys: `source`, `comm`, `pid`, `thread`, `cpu`, `state`.
    pub fn totals(&self, keys: &[&str]) -> Result<impl Iterator<Item = Result<Row>> + use<>> {
        Ok(rows(self.handle.totals(&keys.iter().map(|key| key.to_string()).collect::<Vec<_>>())?))
    }

    /// Every sample, in time order.
    pub fn samples(&self) -> Result<impl Iterator<Item = Result<Row>> + use<>> {
        Ok(rows(self.handle.samples()?))
    }

    /// The nodes of a stack, innermost first.
    #[inline]
    pub fn nodes_of(&self, stack: u32) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(stack), |node| self.parent.get(*node as usize).copied())
            .take_while(|node| *node != NONE)
            .map(|node| node as usize)
    }

    /// The frames of a stack, innermost first.
    #[inline]
    pub fn frames_of(&self, stack: u32) -> impl Iterator<Item = usize> {
        self.nodes_of(stack).map(|node| self.frame[node] as usize)
    }

    /// A stack's innermost frame.
    #[inline]
    pub fn innermost(&self, stack: u32) -> &Frame {
        &self.frames[self.frame[stack as usize] as usize]
    }

    /// A string by its id.
    pub fn string(&self, id: u32) -> Option<&str> {
        self.strings.get(id as usize).map(String::as_str)
    }

    /// A frame's module.
    pub fn module(&self, frame: &Frame) -> &Module {
        &self.modules[frame.module as usize]
    }

    /// A frame's function, or else its module's name in brackets.
    pub fn label(&self, frame: &Frame) -> String {
        let module = || match self.module(frame).name() {
            name if name.starts_with('[') => name.into(),
            name => format!("[{name}]"),
        };
        self.string(frame.name).map_or_else(module, String::from)
    }
}

impl Module {
    /// Its path without the folders.
    pub fn name(&self) -> &str {
        if self.path.starts_with('[') { &self.path } else { self.path.rsplit('/').next().unwrap_or(&self.path) }
    }
}

impl Source {
    /// Each of its facts with this key.
    pub fn values(&self, key: &str) -> impl Iterator<Item = &str> {
        self.properties.iter().filter(move |(name, _)| name == key).map(|(_, value)| value.as_str())
    }

    /// Its first fact with this key.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.properties.iter().find(|(name, _)| name == key).map(|(_, value)| value.as_str())
    }
}

//! What rows refer to by id: inputs, threads, processes and stacks.

use crate::{Cell, samples::Referred};
use foldhash::HashMap;
use std::{
    io,
    sync::{Arc, OnceLock},
};
use tracehost_model::{Id, Module, NO_CPU, ProcessId, SourceId, StringId, Thread, ThreadId, Track, TrackId};
use tracehost_view::{Frame, OpenStacks, Stacks, View, cached};

/// Whose a row is, and where it happened.
#[derive(Clone, Copy)]
pub(crate) struct Owner {
    pub source: SourceId,
    /// It may be none.
    pub thread: ThreadId,
    /// Whether that thread only stands for its process.
    pub is_process: bool,
    pub cpu: u32,
}

impl Owner {
    pub fn input(source: SourceId) -> Self {
        Self { source, thread: ThreadId::NONE, is_process: false, cpu: NO_CPU }
    }
}

/// The columns that every table starts with.
pub(crate) struct Origin {
    pub device: String,
    pub capture: String,
}

/// A view's stacks, with what their frames refer to.
pub struct NamedStacks {
    /// The tree.
    pub stacks: Arc<Stacks>,
    strings: Vec<String>,
    modules: Vec<Module>,
    /// By module, as text.
    build_ids: Vec<String>,
    /// By module: what its code is called where that has no name.
    labels: Vec<String>,
}

impl NamedStacks {
    fn of(view: &Arc<View>) -> io::Result<Self> {
        let open = OpenStacks::of(view)?;
        let modules: Vec<Module> = view.modules().map(|module| module.into_owned()).collect();
        let build_id = |module: &Module| module.build_id.map(|id| id.to_string()).unwrap_or_default();
        Ok(Self {
            strings: open.strings(),
            stacks: open.stacks,
            build_ids: modules.iter().map(build_id).collect(),
            labels: modules.iter().map(Module::label).collect(),
            modules,
        })
    }

    /// The ids of a stack's frames, innermost first. None for an unknown stack.
    pub fn frames_of(&self, stack: usize) -> impl Iterator<Item = usize> {
        let tree = &self.stacks.tree;
        let nodes = std::iter::successors(Some(stack), |node| tree.parents().get(*node).map(|id| *id as usize));
        nodes.map_while(|node| tree.frames().get(node)).map(|frame| *frame as usize)
    }

    /// A frame's function, or else its module's name in brackets.
    pub fn label(&self, frame: usize) -> &str {
        let frame = &self.stacks.frames[frame];
        self.strings.get(frame.name.index()).unwrap_or(&self.labels[frame.module.index()])
    }

    pub(crate) fn string(&self, id: StringId) -> Cell<'_> {
        self.strings.get(id.index()).map_or(Cell::Null, |text| Cell::known(text))
    }

    pub(crate) fn module(&self, frame: &Frame) -> &Module {
        &self.modules[frame.module.index()]
    }

    pub(crate) fn build_id(&self, frame: &Frame) -> &str {
        &self.build_ids[frame.module.index()]
    }
}

/// What all the tables of a view share.
pub struct Context {
    /// The view.
    pub view: Arc<View>,
    /// By input.
    pub(crate) origins: Vec<Origin>,
    pub(crate) threads: Vec<Thread>,
    /// By thread, a number for its process, if that is known.
    pub(crate) process_ids: Vec<ProcessId>,
    stacks: OnceLock<Arc<NamedStacks>>,
    referred: OnceLock<Referred>,
}

/// Some formats give pids, and say no more of processes.
fn number_processes(threads: &[Thread]) -> Vec<ProcessId> {
    let mut known = HashMap::default();
    let mut ids = Vec::new();
    for thread in threads {
        if thread.pid < 0 && thread.process == ProcessId::NONE {
            ids.push(ProcessId::NONE);
        } else {
            let fresh = ProcessId::at(known.len());
            ids.push(*known.entry((thread.source, thread.pid, thread.process)).or_insert(fresh));
        }
    }
    ids
}

impl Context {
    pub(crate) fn new(view: Arc<View>) -> Self {
        let mut origins = Vec::new();
        for source in &view.profile().sources {
            origins.push(Origin {
                device: source.get("device").unwrap_or_default().into(),
                capture: source.get("id").unwrap_or(&source.name).into(),
            });
        }
        let threads = view.threads_and_stand_ins();
        Self {
            origins,
            process_ids: number_processes(&threads),
            threads,
            stacks: OnceLock::new(),
            referred: OnceLock::new(),
            view,
        }
    }

    /// Addresses are named at the first call.
    pub fn stacks(&self) -> io::Result<&Arc<NamedStacks>> {
        cached(&self.stacks, || Ok(NamedStacks::of(&self.view)?.into()))
    }

    pub(crate) fn referred(&self) -> io::Result<&Referred> {
        cached(&self.referred, || Referred::find(self))
    }

    /// A time of the view, as the recording has it.
    #[inline]
    pub(crate) fn time(&self, time: u64) -> Cell<'static> {
        Cell::optional(self.view.time_origin().checked_add_unsigned(time))
    }

    #[inline]
    pub(crate) fn thread(&self, thread: ThreadId) -> Option<&Thread> {
        self.threads.get(thread.index())
    }

    #[inline]
    pub(crate) fn track(&self, track: TrackId) -> &Track {
        &self.view.profile().timeline.tracks[track]
    }

    /// The owner of a row of a thread that exists.
    #[inline]
    pub(crate) fn thread_owner(&self, thread: ThreadId, cpu: u32) -> Owner {
        let is_stand_in = thread.index() >= self.view.profile().threads.rows().len();
        Owner { source: self.threads[thread.index()].source, thread, is_process: is_stand_in, cpu }
    }

    #[inline]
    pub(crate) fn track_owner(&self, track: TrackId) -> Owner {
        let track = self.track(track);
        Owner { source: track.source, thread: track.thread, is_process: track.is_of_process, cpu: track.cpu }
    }
}

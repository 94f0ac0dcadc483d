//! Building the tree. Each frame is named, narrowed and interned on its way in, so no other tree is made.

use super::{Detail, Frame, Narrowing, RawStacks, Stacks, allocators, java, raw::Matcher};
use crate::derived;
use foldhash::HashMap;
use std::io;
use tracehost_model::{
    Addressing, FrameId, HIDDEN, Id, LocationId, Module, ModuleId, ModuleKind, Profile, SourceId, StackId, StackTree,
    StringId, Table, short_name,
};

/// How many nodes are named at a time.
const BLOCK: usize = 256;

/// Interns frames by what the detail keeps of them.
struct Frames {
    detail: Detail,
    keys: Table<FrameId, Frame>,
    rows: Vec<Frame>,
}

impl Frames {
    fn intern(&mut self, mut frame: Frame) -> FrameId {
        if self.detail < Detail::Address {
            frame.address = 0;
        }
        if self.detail < Detail::Line {
            frame.line = 0;
        }
        let key = match self.detail {
            Detail::Name if frame.name != StringId::NONE => {
                Frame { module: ModuleId::NONE, file: StringId::NONE, inlined: false, ..frame }
            }
            Detail::Name | Detail::Function => Frame { file: StringId::NONE, ..frame },
            Detail::Line | Detail::Address => frame,
        };
        let id = self.keys.intern(&key);
        if id.index() == self.rows.len() {
            self.rows.push(frame);
        }
        id
    }
}

/// What becomes of a frame.
#[derive(Clone, Copy)]
struct Step {
    /// None if it is hidden.
    frame: FrameId,
    inlined: bool,
}

/// How far a stack has come.
#[derive(Clone, Copy)]
struct Position {
    node: StackId,
    /// Whether all frames were hidden since the last one that is not inlined, and that one too.
    has_lost_host: bool,
}

const ROOT: Position = Position { node: StackId::NONE, has_lost_host: false };

struct Builder<'a> {
    raw: &'a RawStacks<'a>,
    narrowing: &'a Narrowing,
    hidden_names: Matcher<'a>,
    /// By module, with the added ones.
    hidden_modules: Vec<bool>,
    short_names: HashMap<StringId, StringId>,
    /// The strings that the recording's names lack.
    added: Table<StringId, String>,
    frames: Frames,
    tree: StackTree,
    of_raw: Vec<StackId>,
    /// Room for [`Builder::prefetch`].
    distant: Vec<(StackId, FrameId)>,
}

impl Builder<'_> {
    fn intern_string(&mut self, text: &str) -> StringId {
        let strings = &self.raw.names.strings;
        strings.find(text).unwrap_or_else(|| StringId::at(strings.rows().len() + self.added.intern(text).index()))
    }

    fn shown_name(&mut self, name: StringId) -> StringId {
        if !self.narrowing.short_names || name == StringId::NONE {
            return name;
        }
        if let Some(short) = self.short_names.get(&name) {
            return *short;
        }
        let short = self.intern_string(&short_name(&self.raw.names.strings[name]));
        self.short_names.insert(name, short);
        short
    }

    fn step(&mut self, frame: Frame) -> Step {
        let is_hidden = self.hidden_modules[frame.module.index()]
            || (self.narrowing.no_inlines && frame.inlined)
            || self.raw.names.removed == Some(frame.name)
            || self.hidden_names.matches(&frame);
        if is_hidden {
            return Step { frame: FrameId::NONE, inlined: frame.inlined };
        }
        let name = self.shown_name(frame.name);
        Step { frame: self.frames.intern(Frame { name, ..frame }), inlined: frame.inlined }
    }

    /// The node for `frame` called from `parent`. Of two frames of one function the inner stays, since its line is where
    /// the time was spent.
    fn collapsed_child(&mut self, parent: StackId, frame: FrameId) -> StackId {
        let callee = self.frames.rows[frame.index()];
        match self.tree.frames().get(parent.index()).map(|caller| self.frames.rows[*caller as usize]) {
            Some(caller)
                if callee.name != StringId::NONE && caller.name == callee.name && caller.module == callee.module =>
            {
                let frame = self.frames.intern(Frame { inlined: caller.inlined, ..callee });
                self.tree.child(StackId(self.tree.parents()[parent.index()]), frame)
            }
            _ => self.tree.child(parent, frame),
        }
    }

    #[inline]
    fn descend(&mut self, from: Position, step: Step) -> Position {
        if step.frame == FrameId::NONE {
            return Position { node: from.node, has_lost_host: from.has_lost_host || !step.inlined };
        }
        let mut frame = step.frame;
        // It was not inlined into the frame that now stands before it.
        if step.inlined && from.has_lost_host {
            frame = self.frames.intern(Frame { inlined: false, ..self.frames.rows[frame.index()] });
        }
        let node = if self.narrowing.collapse_recursion {
            self.collapsed_child(from.node, frame)
        } else {
            self.tree.child(from.node, frame)
        };
        Position { node, has_lost_host: false }
    }

    /// The node of a stack that has lost all of its frames. If only a transform removes any, it keeps its module.
    fn hidden(&mut self, innermost: ModuleId) -> StackId {
        let last_added = ModuleId::at(self.hidden_modules.len() - 1);
        let module = if self.narrowing.hides_frames() { last_added } else { innermost };
        let name = self.intern_string(HIDDEN);
        self.tree.child(StackId::NONE, self.frames.intern(Frame::marker(name, module)))
    }

    /// Parents in earlier blocks are not in the cache. Fetched in loops of their own, their misses overlap.
    #[inline]
    fn prefetch(&mut self, parents: &[u32], locations: &[u32], first_frame: impl Fn(u32) -> FrameId) {
        self.distant.clear();
        for (parent, location) in parents.iter().zip(locations) {
            if let Some(node) = self.of_raw.get(*parent as usize) {
                self.distant.push((*node, first_frame(*location)));
            }
        }
        self.tree.prefetch(self.distant.iter().copied());
    }

    /// Adds every node of the profile's tree, where no frame is hidden or merged.
    #[inline(never)]
    fn add_unchanged<'f>(&mut self, frames_at: impl Fn(u32) -> &'f [FrameId]) {
        let recorded = &self.raw.profile.stacks;
        let mut node = StackId::NONE;
        for (parents, locations) in recorded.parents().chunks(BLOCK).zip(recorded.frames().chunks(BLOCK)) {
            self.prefetch(parents, locations, |location| frames_at(location)[0]);
            for (&parent, &location) in parents.iter().zip(locations) {
                // Most nodes directly follow their parent.
                if parent as usize + 1 != self.of_raw.len() {
                    node = self.of_raw.get(parent as usize).copied().unwrap_or(StackId::NONE);
                }
                for frame in frames_at(location) {
                    node = if self.tree.is_last(node) {
                        self.tree.unlisted_child(node, *frame)
                    } else {
                        self.tree.child(node, *frame)
                    };
                }
                self.of_raw.push(node);
            }
        }
    }

    /// Adds every node of the profile's tree.
    fn add_recorded(&mut self) {
        let raw = self.raw;
        let mut starts = vec![0];
        let mut steps = Vec::new();
        for location in raw.locations() {
            steps.extend(raw.frames_at(location).map(|frame| self.step(frame)));
            starts.push(steps.len() as u32);
        }
        let range_at = |location: u32| starts[location as usize] as usize..starts[location as usize + 1] as usize;
        let hides_frames = self.narrowing.hides_frames() || raw.names.removed.is_some();
        let recorded = &raw.profile.stacks;
        if !hides_frames && !self.narrowing.collapse_recursion {
            let frames: Vec<FrameId> = steps.iter().map(|step| step.frame).collect();
            return self.add_unchanged(|location| &frames[range_at(location)]);
        }
        let mut has_lost_host = Vec::new();
        for (parents, locations) in recorded.parents().chunks(BLOCK).zip(recorded.frames().chunks(BLOCK)) {
            self.prefetch(parents, locations, |location| steps[range_at(location).start].frame);
            for (&parent, &location) in parents.iter().zip(locations) {
                let node = self.of_raw.get(parent as usize).copied().unwrap_or(StackId::NONE);
                let mut position = Position { node, has_lost_host: has_lost_host.get(parent as usize) == Some(&true) };
                for step in &steps[range_at(location)] {
                    position = self.descend(position, *step);
                }
                self.of_raw.push(position.node);
                if hides_frames {
                    has_lost_host.push(position.has_lost_host);
                }
            }
        }
        if hides_frames {
            for (stack, location) in recorded.frames().iter().enumerate() {
                if self.of_raw[stack] == StackId::NONE {
                    self.of_raw[stack] = self.hidden(raw.profile.locations[LocationId(*location)].module);
                }
            }
        }
    }

    /// Adds each stack that has samples, without the frames of Android's runtime.
    fn add_tidy(&mut self) -> io::Result<()> {
        self.of_raw.resize(self.raw.profile.stacks.parents().len(), StackId::NONE);
        java::for_each_stack(self.raw, |stack, frames| {
            let mut position = ROOT;
            for frame in frames {
                let step = self.step(*frame);
                position = self.descend(position, step);
            }
            self.of_raw[stack.index()] = match frames.last() {
                Some(innermost) if position.node == StackId::NONE => self.hidden(innermost.module),
                _ => position.node,
            };
        })
    }

    fn add_derived(&mut self) {
        let mut all_hidden = Vec::new();
        for node in self.raw.derived_nodes() {
            let parent = self.of_raw.get(node.parent.index()).copied().unwrap_or(StackId::NONE);
            let mut position = Position { node: parent, ..ROOT };
            if let Some(name) = &node.name {
                if !self.hidden_modules[node.module.index()] && !self.hidden_names.matches_name(name) {
                    let name = self.intern_string(&if self.narrowing.short_names {
                        short_name(name).into()
                    } else {
                        name.clone()
                    });
                    let frame = self.frames.intern(Frame::marker(name, node.module));
                    position = self.descend(position, Step { frame, inlined: false });
                } else if parent == StackId::NONE {
                    all_hidden.push((self.of_raw.len(), node.module));
                }
            }
            self.of_raw.push(position.node);
        }
        for (stack, module) in all_hidden {
            self.of_raw[stack] = self.hidden(module);
        }
    }
}

/// Those of the derived events, and last, if frames are hidden, one for the stacks that lose them all.
pub(crate) fn added_modules(profile: &Profile, narrowing: &Narrowing) -> Vec<Module> {
    let mut modules = derived::modules(profile);
    if narrowing.hides_frames() {
        modules.push(Module::new(SourceId::at(0), HIDDEN, ModuleKind::Unknown, Addressing::Opaque));
    }
    modules
}

impl Stacks {
    pub(crate) fn build(raw: &RawStacks, detail: Detail, narrowing: &Narrowing) -> io::Result<Self> {
        let _span = tracing::debug_span!("stacks").entered();
        let profile = raw.profile;
        let added_modules = added_modules(profile, narrowing);
        let modules = profile.modules.iter().chain(&added_modules);
        let mut builder = Builder {
            raw,
            narrowing,
            hidden_names: Matcher::new(&narrowing.hide, raw),
            hidden_modules: modules.map(|module| narrowing.hides_module(module)).collect(),
            short_names: HashMap::default(),
            added: Table::default(),
            frames: Frames { detail, keys: Table::default(), rows: Vec::new() },
            distant: Vec::new(),
            tree: StackTree::sized_like(&profile.stacks),
            of_raw: Vec::with_capacity(profile.stacks.parents().len() + derived::STAND_INS.len()),
        };
        if raw.is_tidy {
            builder.add_tidy()?;
        } else {
            builder.add_recorded();
        }
        builder.add_derived();
        let Builder { mut tree, frames, added, of_raw, .. } = builder;
        tree.finish();
        let added_strings = added.rows().to_vec();
        let is_allocator = allocators::among(&frames.rows, raw, &added_strings);
        Ok(Self { frames: frames.rows, tree, added_strings, of_raw, is_allocator, extent: raw.extent })
    }
}

//! The user's narrowing of stacks: which are kept, and which frames they lose.

use crate::stacks::{Detail, Frame, Frames, Stacks, frames_at};
use foldhash::HashMap;
use regex::Regex;
use std::io;
use tracehost_model::{FrameId, Id, LocationId, Module, ModuleKind, Profile, StackId, StackTree, StringId};
use tracehost_model::{Names, short_name};

/// What stands for a stack that has lost all of its frames.
const HIDDEN: &str = "[hidden]";

/// What to leave out of stacks. Patterns are matched against whole names, and those of modules for unnamed code.
#[derive(Debug, Clone, Default)]
pub struct Narrowing {
    /// If there are any, a stack is kept only if a frame matches one.
    pub focus: Vec<Regex>,
    /// A stack is dropped if a frame matches one.
    pub ignore: Vec<Regex>,
    /// Frames to remove.
    pub hide: Vec<Regex>,
    /// The paths of modules whose frames are removed.
    pub hide_modules: Vec<Regex>,
    /// Whether inlined frames are removed.
    pub no_inlines: bool,
    /// Whether the kernel's frames are removed.
    pub no_kernel: bool,
    /// Whether a function that calls itself is one frame.
    pub collapse_recursion: bool,
    /// Whether functions go by their [`short_name`].
    pub short_names: bool,
}

/// Matches frames against patterns, each name only once.
struct Matcher<'a> {
    patterns: &'a [Regex],
    profile: &'a Profile,
    names: &'a Names,
    known: HashMap<StringId, bool>,
}

impl<'a> Matcher<'a> {
    fn new(patterns: &'a [Regex], profile: &'a Profile, names: &'a Names) -> Self {
        Self { patterns, profile, names, known: HashMap::default() }
    }

    fn matches(&mut self, frame: &Frame) -> bool {
        if self.patterns.is_empty() {
            return false;
        }
        let matches = |text: &str| self.patterns.iter().any(|pattern| pattern.is_match(text));
        let Some(name) = self.names.strings.rows().get(frame.name.index()) else {
            let path = &self.profile.modules[frame.module.index()].name;
            let file = path.rsplit('/').next().unwrap_or(path);
            return matches(&if path.starts_with('[') { path.clone() } else { format!("[{file}]") });
        };
        // A user may have copied either form from an output.
        *self.known.entry(frame.name).or_insert_with(|| matches(name) || matches(&short_name(name)))
    }

    /// By location: whether one of its frames matches.
    fn locations(&mut self) -> Vec<bool> {
        let (profile, names) = (self.profile, self.names);
        let all = (0..profile.locations.rows().len()).map(LocationId::at);
        all.map(|location| frames_at(profile, names, location).any(|frame| self.matches(&frame))).collect()
    }
}

/// Whether a pattern matches any frame of the profile.
pub fn matches_any_frame(pattern: &Regex, profile: &Profile, names: &Names) -> bool {
    Matcher::new(std::slice::from_ref(pattern), profile, names).locations().contains(&true)
}

impl Narrowing {
    /// Whether some samples may be dropped.
    pub fn drops_samples(&self) -> bool {
        !self.focus.is_empty() || !self.ignore.is_empty()
    }

    /// By node of the profile's tree: whether its samples are kept.
    pub fn kept_stacks(&self, profile: &Profile, names: &Names) -> Vec<bool> {
        let on_stack = |patterns| {
            let matches = Matcher::new(patterns, profile, names).locations();
            let mut found: Vec<bool> = Vec::with_capacity(profile.stacks.parents().len());
            for (parent, location) in profile.stacks.parents().iter().zip(profile.stacks.frames()) {
                found.push(matches[*location as usize] || found.get(*parent as usize) == Some(&true));
            }
            found
        };
        let both = on_stack(&self.focus).into_iter().zip(on_stack(&self.ignore));
        both.map(|(focused, ignored)| (focused || self.focus.is_empty()) && !ignored).collect()
    }

    fn changes_frames(&self) -> bool {
        let has_patterns = !self.hide.is_empty() || !self.hide_modules.is_empty();
        has_patterns || self.no_inlines || self.no_kernel || self.collapse_recursion || self.short_names
    }

    fn hides_module(&self, module: &Module) -> bool {
        let is_kernel = matches!(module.kind, ModuleKind::Kernel | ModuleKind::KernelModule);
        (self.no_kernel && is_kernel) || self.hide_modules.iter().any(|pattern| pattern.is_match(&module.name))
    }

    /// As [`Stacks::build`], without the frames that are hidden.
    pub fn stacks(&self, profile: &Profile, names: &Names, detail: Detail, verbatim: bool) -> io::Result<Stacks> {
        if !self.changes_frames() {
            return Stacks::build(profile, names, detail, verbatim);
        }
        // Frames must still know their modules, and whether they were inlined.
        let whole = Stacks::build(profile, names, detail.max(Detail::Function), verbatim)?;
        let mut narrower = Narrower::new(names, detail, self.collapse_recursion);
        let hidden_modules: Vec<bool> = profile.modules.iter().map(|module| self.hides_module(module)).collect();
        let mut hidden_names = Matcher::new(&self.hide, profile, names);
        let mut kept = Vec::with_capacity(whole.frames.len());
        for frame in &whole.frames {
            let is_hidden = hidden_modules[frame.module.index()]
                || (self.no_inlines && frame.inlined)
                || hidden_names.matches(frame);
            let name = if self.short_names { narrower.shortened(frame.name) } else { frame.name };
            kept.push((!is_hidden).then_some(Frame { name, ..*frame }));
        }
        Ok(narrower.rebuild(&whole, &kept))
    }
}

/// Builds the narrowed tree.
struct Narrower<'a> {
    names: &'a Names,
    frames: Frames,
    tree: StackTree,
    /// The names that `names` lacks.
    added: tracehost_model::Table<StringId, String>,
    collapses_recursion: bool,
}

impl<'a> Narrower<'a> {
    fn new(names: &'a Names, detail: Detail, collapses_recursion: bool) -> Self {
        Self {
            names,
            frames: Frames::new(detail),
            tree: StackTree::default(),
            added: Default::default(),
            collapses_recursion,
        }
    }

    fn intern(&mut self, name: &str) -> StringId {
        let strings = &self.names.strings;
        strings.find(name).unwrap_or_else(|| StringId::at(strings.rows().len() + self.added.intern(name).index()))
    }

    fn shortened(&mut self, name: StringId) -> StringId {
        match self.names.strings.rows().get(name.index()) {
            Some(long) => self.intern(&short_name(long)),
            None => name,
        }
    }

    /// The node for `frame` called from `parent`.
    fn child(&mut self, mut parent: StackId, frame: FrameId) -> StackId {
        let mut frame = frame;
        if self.collapses_recursion && parent != StackId::NONE {
            let caller = self.frames.rows[self.tree.frames()[parent.index()] as usize];
            let callee = self.frames.rows[frame.index()];
            // The inner frame is the one that stays, since its line is where the time was spent.
            if callee.name != StringId::NONE && (caller.name, caller.module) == (callee.name, callee.module) {
                parent = StackId(self.tree.parents()[parent.index()]);
                frame = self.frames.intern(Frame { inlined: caller.inlined, ..callee });
            }
        }
        self.tree.child(parent, frame)
    }

    /// `kept` says what becomes of each frame of `whole`.
    fn rebuild(mut self, whole: &Stacks, kept: &[Option<Frame>]) -> Stacks {
        let ids: Vec<Option<FrameId>> = kept.iter().map(|frame| frame.map(|frame| self.frames.intern(frame))).collect();
        let (parents, frames) = (whole.tree.parents(), whole.tree.frames());
        // By node: its new node, and whether all from it down to the nearest frame that is not inlined are hidden.
        let mut placed: Vec<(StackId, bool)> = Vec::with_capacity(parents.len());
        for (&parent, &frame) in parents.iter().zip(frames) {
            let (parent, lost_host) = placed.get(parent as usize).copied().unwrap_or((StackId::NONE, false));
            let own = whole.frames[frame as usize];
            placed.push(match ids[frame as usize] {
                None => (parent, lost_host || !own.inlined),
                // It was not inlined into the frame that now stands before it.
                Some(id) if own.inlined && lost_host => {
                    let id = self.frames.intern(Frame { inlined: false, ..self.frames.rows[id.index()] });
                    (self.child(parent, id), false)
                }
                Some(id) => (self.child(parent, id), false),
            });
        }
        let mut of_raw = Vec::with_capacity(whole.of_raw.len());
        for node in &whole.of_raw {
            of_raw.push(match placed.get(node.index()) {
                Some((StackId::NONE, _)) => self.stand_in(&whole.frames[frames[node.index()] as usize]),
                Some((new, _)) => *new,
                None => StackId::NONE,
            });
        }
        self.tree.finish();
        Stacks { frames: self.frames.rows, tree: self.tree, of_raw, added_strings: self.added.rows().to_vec() }
    }

    fn stand_in(&mut self, innermost: &Frame) -> StackId {
        let name = self.intern(HIDDEN);
        let frame = Frame { name, file: StringId::NONE, line: 0, address: 0, inlined: false, ..*innermost };
        self.tree.child(StackId::NONE, self.frames.intern(frame))
    }
}

//! The symbolized stack tree, at the detail that an exporter asks for.

use crate::java;
use std::io;
use tracehost_model::Names;
use tracehost_model::{FrameId, Id, LocationId, ModuleId, Profile, StackId, StackTree, StringId, Table};

/// How many nodes are symbolized at a time.
const BLOCK: usize = 1024;

/// What tells frames apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Detail {
    /// The function's name. Frames without one go by module.
    Name,
    /// Also its module, and whether it was inlined.
    Function,
    /// Also the source line.
    Line,
    /// Also the address.
    Address,
}

/// A symbolized frame. Its strings are those of [`Names`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Frame {
    /// None if the address has no symbol.
    pub name: StringId,
    /// Where it lies.
    pub module: ModuleId,
    /// Its source file, if known.
    pub file: StringId,
    /// Its source line, or 0.
    pub line: u32,
    /// Its address in the module's file, or 0.
    pub address: u64,
    /// Whether it was inlined into its caller.
    pub inlined: bool,
}

/// A tree of frames.
#[derive(Debug, Default)]
pub struct Stacks {
    /// The frames.
    pub frames: Vec<Frame>,
    /// The tree.
    pub tree: StackTree,
    /// For each node of the profile's tree that has samples, its node here.
    pub of_raw: Vec<StackId>,
    /// Strings that [`Names`] lacks. Their ids follow those of its own.
    pub added_strings: Vec<String>,
}

/// Interns frames by what the detail keeps of them.
pub(crate) struct Frames {
    detail: Detail,
    keys: Table<FrameId, Frame>,
    pub rows: Vec<Frame>,
}

impl Frames {
    pub fn new(detail: Detail) -> Self {
        Self { detail, keys: Table::default(), rows: Vec::new() }
    }

    pub fn intern(&mut self, mut frame: Frame) -> FrameId {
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
            _ => frame,
        };
        let id = self.keys.intern(&key);
        if id.index() == self.rows.len() {
            self.rows.push(frame);
        }
        id
    }
}

/// A location's frames, outermost first.
pub(crate) fn frames_at<'a>(
    profile: &Profile,
    names: &'a Names,
    location: LocationId,
) -> impl Iterator<Item = Frame> + 'a {
    let ((address, functions), module) =
        ((names.address(location), names.functions(location)), profile.locations[location].module);
    let frame = move |named: &tracehost_model::Function| Frame {
        name: named.name,
        module,
        file: named.file,
        line: named.line,
        address,
        inlined: named.inlined,
    };
    functions.iter().map(frame)
}

impl Stacks {
    /// Unless `verbatim`, tidies stacks that hold Java methods.
    pub fn build(profile: &Profile, names: &Names, detail: Detail, verbatim: bool) -> io::Result<Self> {
        let _span = tracing::debug_span!("stacks").entered();
        let mut frames = Frames::new(detail);
        let mut tree = StackTree::sized_like(&profile.stacks);
        if !verbatim && java::is_present(profile) {
            let of_raw = java::tidy(profile, names, &mut frames, &mut tree)?;
            return Ok(Self { frames: frames.rows, tree, of_raw, added_strings: Vec::new() });
        }
        let (mut starts, mut ids) = (vec![0], Vec::new());
        for location in 0..profile.locations.rows().len() {
            ids.extend(frames_at(profile, names, LocationId::at(location)).map(|frame| frames.intern(frame)));
            starts.push(ids.len() as u32);
        }
        let mut of_raw: Vec<StackId> = Vec::with_capacity(profile.stacks.parents().len());
        let own = |location: &u32| &ids[starts[*location as usize] as usize..starts[*location as usize + 1] as usize];
        let (mut distant, mut steps) = (Vec::new(), Vec::new());
        for (parents, locations) in profile.stacks.parents().chunks(BLOCK).zip(profile.stacks.frames().chunks(BLOCK)) {
            // Parents in earlier blocks are not in the cache. Fetched in loops of their own, their misses overlap.
            distant.clear();
            distant.extend(parents.iter().zip(locations).filter(|node| (*node.0 as usize) < of_raw.len()));
            steps.clear();
            steps.extend(distant.iter().map(|(parent, location)| (of_raw[**parent as usize], own(location)[0])));
            tree.prefetch(steps.iter().copied());
            for (&parent, location) in parents.iter().zip(locations) {
                let parent = of_raw.get(parent as usize).copied().unwrap_or(StackId::NONE);
                of_raw.push(own(location).iter().fold(parent, |parent, frame| tree.child(parent, *frame)));
            }
        }
        tree.finish();
        Ok(Self { frames: frames.rows, tree, of_raw, added_strings: Vec::new() })
    }
}

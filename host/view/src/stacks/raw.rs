//! The stacks that samples have, with their frames named and not yet narrowed.

use super::{Frame, java};
use crate::{
    Recorded, Request,
    derived::{self, Extent, STAND_INS, SliceSamples},
};
use foldhash::HashMap;
use regex::Regex;
use std::io;
use tracehost_model::{Id, LocationId, ModuleId, Names, Profile, StackId, StringId, short_name};

pub(crate) struct RawStacks<'a> {
    pub profile: &'a Profile,
    pub names: &'a Names,
    pub extent: Extent,
    /// Whether stacks that hold Java methods lose the runtime's frames.
    pub is_tidy: bool,
    slices: Option<&'a SliceSamples>,
}

/// A node of the derived events' stacks. They are numbered after the profile's.
pub(super) struct DerivedNode<'a> {
    pub parent: StackId,
    /// None for a stand-in that is not wanted.
    pub name: Option<std::borrow::Cow<'a, str>>,
    pub module: ModuleId,
}

/// Matches frames against patterns, each name only once.
pub(super) struct Matcher<'a> {
    patterns: &'a [Regex],
    raw: &'a RawStacks<'a>,
    known: HashMap<StringId, bool>,
}

impl<'a> Matcher<'a> {
    pub fn new(patterns: &'a [Regex], raw: &'a RawStacks<'a>) -> Self {
        Self { patterns, raw, known: HashMap::default() }
    }

    /// A user may have copied either form of a name from an output.
    pub fn matches_name(&self, name: &str) -> bool {
        let matches = |text: &str| self.patterns.iter().any(|pattern| pattern.is_match(text));
        !self.patterns.is_empty() && (matches(name) || matches(&short_name(name)))
    }

    /// Code without a name goes by its module's, in brackets.
    pub fn matches(&mut self, frame: &Frame) -> bool {
        if self.patterns.is_empty() {
            return false;
        }
        let Some(name) = self.raw.names.strings.rows().get(frame.name.index()) else {
            let label = self.raw.profile.modules[frame.module.index()].label();
            return self.patterns.iter().any(|pattern| pattern.is_match(&label));
        };
        let matches = self.known.get(&frame.name).copied().unwrap_or_else(|| self.matches_name(name));
        self.known.insert(frame.name, matches);
        matches
    }
}

impl<'a> RawStacks<'a> {
    pub fn new(recorded: &'a dyn Recorded, extent: Extent, request: &Request) -> io::Result<Self> {
        let profile = recorded.profile();
        Ok(Self {
            profile,
            names: recorded.names(),
            extent,
            is_tidy: !request.verbatim && java::is_present(profile),
            slices: extent.slices.then(|| recorded.derived().slices(profile)).transpose()?,
        })
    }

    /// A location's frames, outermost first.
    pub(super) fn frames_at(&self, location: LocationId) -> impl Iterator<Item = Frame> + 'a {
        let address = self.names.address(location);
        let module = self.profile.locations[location].module;
        self.names.functions(location).iter().map(move |function| Frame {
            name: function.name,
            module,
            file: function.file,
            line: function.line,
            address,
            inlined: function.inlined,
        })
    }

    pub(super) fn locations(&self) -> impl Iterator<Item = LocationId> + use<> {
        (0..self.profile.locations.rows().len()).map(LocationId::at)
    }

    /// In order of their ids.
    pub(super) fn derived_nodes(&self) -> impl Iterator<Item = DerivedNode<'a>> {
        let stand_ins = STAND_INS.into_iter().enumerate().map(|(index, stand_in)| DerivedNode {
            parent: StackId::NONE,
            name: self.extent.waits.then(|| derived::stand_in_name(stand_in).into()),
            module: ModuleId::at(self.profile.modules.len() + index),
        });
        let first = self.profile.stacks.parents().len() + STAND_INS.len();
        let module = derived::slice_module(self.profile);
        let slices = self.slices.into_iter().flat_map(move |slices| {
            slices.tree.parents().iter().zip(slices.tree.frames()).map(move |(parent, name)| DerivedNode {
                parent: if StackId(*parent) == StackId::NONE {
                    StackId::NONE
                } else {
                    StackId::at(first + *parent as usize)
                },
                name: Some(slices.names[StringId(*name)].as_str().into()),
                module,
            })
        });
        stand_ins.chain(slices)
    }

    /// By stack: whether a pattern matches one of the frames that it shows.
    pub fn with_match(&self, patterns: &[Regex]) -> io::Result<Vec<bool>> {
        let mut matcher = Matcher::new(patterns, self);
        let tree = &self.profile.stacks;
        let mut found = Vec::with_capacity(tree.parents().len());
        if self.is_tidy {
            found.resize(tree.parents().len(), false);
            java::for_each_stack(self, |stack, frames| {
                found[stack.index()] = frames.iter().any(|frame| matcher.matches(frame));
            })?;
        } else {
            let matches = |location| self.frames_at(location).any(|frame| matcher.matches(&frame));
            let by_location: Vec<bool> = self.locations().map(matches).collect();
            for (parent, location) in tree.parents().iter().zip(tree.frames()) {
                found.push(by_location[*location as usize] || found.get(*parent as usize) == Some(&true));
            }
        }
        for node in self.derived_nodes() {
            let in_caller = found.get(node.parent.index()) == Some(&true);
            found.push(in_caller || node.name.is_some_and(|name| matcher.matches_name(&name)));
        }
        Ok(found)
    }
}

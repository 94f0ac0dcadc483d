//! Events, modules, frames, stacks and samples.

use super::Builder;
use crate::{
    Addressing, EmbeddedSymbols, Event, EventId, Id, Label, LabelSetId, Location, LocationId, Module, ModuleId,
    ModuleKind, NamedFrame, Precision, Sample, StackId, StackTree, Unit,
};
use foldhash::HashMap;

/// The outermost frame of a stack whose real one was not recorded.
pub const TRUNCATED: &str = "[truncated]";

#[derive(Default)]
pub(super) struct Tracker {
    events: HashMap<(String, Unit), EventId>,
    /// The current input's modules of named frames.
    modules: HashMap<(String, ModuleKind), ModuleId>,
    frames: HashMap<(Location, NamedFrame), LocationId>,
}

impl Tracker {
    pub fn end_source(&mut self) {
        self.modules.clear();
        self.frames.clear();
    }
}

impl Builder {
    /// The id of an event. Inputs share those of one name and unit, and such an event is exact, or has lengths, only
    /// if that holds in all.
    pub fn event(&mut self, event: Event) -> EventId {
        let key = (event.name.clone(), event.unit);
        let Event { precision, has_length, .. } = event;
        let events = &mut self.profile.events;
        let id = *self.stacks.events.entry(key).or_insert_with(|| events.push(event));
        if precision == Precision::Sampled {
            events.pushed(id).precision = precision;
        }
        events.pushed(id).has_length &= has_length;
        id
    }

    /// The id of a set of labels, in whatever order they come.
    pub fn label_set(&mut self, mut labels: Vec<Label>) -> LabelSetId {
        if labels.is_empty() {
            return LabelSetId::NONE;
        }
        labels.sort();
        labels.dedup();
        self.profile.label_sets.intern(&labels)
    }

    /// Adds a module.
    pub fn add_module(&mut self, module: Module) -> ModuleId {
        self.profile.modules.push(module);
        ModuleId::at(self.profile.modules.len() - 1)
    }

    /// Gives a module the symbols that its recording has for it, where those are known only at the end.
    pub fn embed_symbols(&mut self, module: ModuleId, symbols: EmbeddedSymbols) {
        self.profile.modules[module.index()].embedded = Some(symbols.into());
    }

    /// A module whose frames come with their names, so that no binary is looked for.
    pub fn named_module(&mut self, path: &str, kind: ModuleKind) -> ModuleId {
        if let Some(known) = self.stacks.modules.get(&(path.into(), kind)) {
            return *known;
        }
        let id = self.add_module(Module::new(self.source_id(), path, kind, Addressing::Opaque));
        self.stacks.modules.insert((path.into(), kind), id);
        id
    }

    /// The id of an address in a module.
    #[inline]
    pub fn location(&mut self, location: Location) -> LocationId {
        self.profile.locations.intern(&location)
    }

    /// The id of a frame that came with its name. `address` is 0 if unknown.
    pub fn named_frame(&mut self, module: ModuleId, address: u64, frame: NamedFrame) -> LocationId {
        let profile = &mut self.profile;
        let key = (Location { module, address, is_return: false }, frame);
        *self.stacks.frames.entry(key).or_insert_with_key(|(location, frame)| {
            let id = profile.locations.push(*location);
            profile.named_frames.insert(id, frame.clone());
            id
        })
    }

    /// A frame that stands for something other than code, such as [`TRUNCATED`].
    pub fn marker_frame(&mut self, label: &str) -> LocationId {
        let module = self.named_module(label, ModuleKind::Unknown);
        self.named_frame(module, 0, NamedFrame { function: label.into(), ..NamedFrame::default() })
    }

    /// The stack of `frame` called from `caller`, which is none at a root.
    #[inline]
    pub fn stack(&mut self, caller: StackId, frame: LocationId) -> StackId {
        self.profile.stacks.child(caller, frame)
    }

    /// The tree of stacks, for a reader that takes it away to grow it on another thread, and then puts it back.
    pub fn stack_tree(&mut self) -> &mut StackTree {
        &mut self.profile.stacks
    }

    /// Adds a sample.
    #[inline]
    pub fn add_sample(&mut self, sample: Sample) {
        self.cover(sample.time);
        self.profile.sample_count = self.profile.sample_count.saturating_add(sample.count);
        self.profile.samples.push(sample);
    }
}

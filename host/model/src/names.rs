//! The functions at each location, as whoever has the binaries named them, and as transforms rewrote them.

use crate::{CodeFindings, Id, LocationId, ModuleId, NamedFrame, Profile, StringId, Table};
use foldhash::HashMap;
use std::ops::Range;

/// How many frames a transform is shown at a time.
const REWRITE_BATCH: usize = 4096;

/// What stands for a stack that has lost all of its frames, and what a transform calls a frame to remove it.
pub const HIDDEN: &str = "[hidden]";

/// A function at a location, with its strings interned.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Function {
    /// None if the address has no symbol.
    pub name: StringId,
    /// Its source file, if known.
    pub file: StringId,
    /// Its source line, or 0.
    pub line: u32,
    /// Whether it was inlined into its caller.
    pub inlined: bool,
}

#[derive(Debug, Clone, Default)]
struct Place {
    /// Within the module's file.
    address: u64,
    functions: Range<u32>,
}

/// The names of all of a profile's locations.
#[derive(Debug, Default)]
pub struct Names {
    /// Function and file names.
    pub strings: Table<StringId, String>,
    /// What could not be named.
    pub findings: CodeFindings,

    /// Outermost first within each location.
    functions: Vec<Function>,
    /// By location.
    places: Vec<Place>,
    /// The functions that a transform renamed.
    renamed: HashMap<StringId, StringId>,
    /// The name of the frames that a transform has removed, if it has removed any.
    pub removed: Option<StringId>,
}

/// A frame as a transform sees it.
#[derive(Debug, Clone)]
pub struct Rewritable {
    /// Its function.
    pub function: String,
    /// Its module's path.
    pub module: String,
    /// Empty if unknown.
    pub file: String,
    /// 0 if unknown.
    pub line: u32,
}

/// Gives for each frame those that replace it, outermost first, or none to keep it.
pub type Rewrite<'a, E> = dyn FnMut(Vec<Rewritable>) -> Result<Vec<Vec<Rewritable>>, E> + 'a;

impl Names {
    /// With room for each of a profile's locations, which [`Names::set`] and [`Names::set_named_frames`] then name.
    pub fn for_profile(profile: &Profile) -> Self {
        Self { places: vec![Place::default(); profile.locations.rows().len()], ..Self::default() }
    }

    /// The id of a string, or none if it is empty.
    pub fn intern(&mut self, text: &str) -> StringId {
        if text.is_empty() { StringId::NONE } else { self.strings.intern(text) }
    }

    /// Gives a location its address in its file, and its functions, outermost first. There is at least one.
    pub fn set(&mut self, location: LocationId, address: u64, functions: &[Function]) {
        let start = self.functions.len() as u32;
        self.functions.extend_from_slice(functions);
        self.places[location.index()] = Place { address, functions: start..self.functions.len() as u32 };
    }

    /// Takes over the frames that came with their names.
    pub fn set_named_frames(&mut self, profile: &Profile, demangle: impl Fn(&str) -> String) {
        let mut named: Vec<(&LocationId, &NamedFrame)> = profile.named_frames.iter().collect();
        named.sort_unstable_by_key(|(location, _)| **location);
        for (location, frame) in named {
            let name = self.intern(&demangle(&frame.function));
            let function = Function { name, file: self.intern(&frame.file), line: frame.line, inlined: frame.inlined };
            self.set(*location, profile.locations[*location].address, &[function]);
        }
    }

    /// A location's address in its module's file.
    #[inline]
    pub fn address(&self, location: LocationId) -> u64 {
        self.places[location.index()].address
    }

    /// A location's functions, outermost first.
    #[inline]
    pub fn functions(&self, location: LocationId) -> &[Function] {
        let range = &self.places[location.index()].functions;
        &self.functions[range.start as usize..range.end as usize]
    }

    /// Whether any frame lies in this source file.
    pub fn has_file(&self, file: &str) -> bool {
        self.strings.find(file).is_some_and(|id| self.functions.iter().any(|function| function.file == id))
    }

    /// What the function of this recorded name is now called.
    pub fn find(&self, name: &str) -> Option<StringId> {
        let id = self.strings.find(name)?;
        Some(self.renamed.get(&id).copied().unwrap_or(id))
    }

    /// Shows each distinct named frame to `rewrite` once, and takes over its answers. A slice that is named after a
    /// function is a call of it, and gets the new name of that function's frame with no line.
    pub fn rewrite<E>(&mut self, profile: &mut Profile, rewrite: &mut Rewrite<'_, E>) -> Result<(), E> {
        let mut distinct = Table::<StringId, (ModuleId, Function)>::default();
        for (index, location) in profile.locations.rows().iter().enumerate() {
            for function in self.functions(LocationId::at(index)) {
                if function.name != StringId::NONE {
                    distinct.intern(&(location.module, *function));
                }
            }
        }
        let mut replacements = Vec::with_capacity(distinct.rows().len());
        let mut slice_names = HashMap::default();
        for batch in distinct.rows().chunks(REWRITE_BATCH) {
            let shown = batch.iter().map(|(module, function)| self.describe(profile, *module, function)).collect();
            for ((_, function), frames) in batch.iter().zip(rewrite(shown)?) {
                if let Some(outermost) = frames.first().filter(|frame| frame.function != HIDDEN)
                    && function.line == 0
                {
                    slice_names.insert(self.strings[function.name].clone(), outermost.function.clone());
                }
                replacements.push(self.replacement(*function, &frames));
            }
        }
        profile.timeline.rename_slices(slice_names);
        let old = std::mem::take(&mut self.functions);
        for (location, place) in profile.locations.rows().iter().zip(&mut self.places) {
            let start = self.functions.len() as u32;
            for function in &old[place.functions.start as usize..place.functions.end as usize] {
                match distinct.find(&(location.module, *function)).and_then(|id| replacements.get(id.index())) {
                    Some(frames) if !frames.is_empty() => self.functions.extend(frames),
                    _ => self.functions.push(*function),
                }
            }
            place.functions = start..self.functions.len() as u32;
        }
        Ok(())
    }

    fn describe(&self, profile: &Profile, module: ModuleId, function: &Function) -> Rewritable {
        Rewritable {
            function: self.strings[function.name].clone(),
            module: profile.modules[module.index()].name.clone(),
            file: self.strings.rows().get(function.file.index()).cloned().unwrap_or_default(),
            line: function.line,
        }
    }

    fn replacement(&mut self, old: Function, frames: &[Rewritable]) -> Vec<Function> {
        let mut new = Vec::new();
        for frame in frames {
            let name = self.intern(&frame.function);
            if frame.function == HIDDEN {
                self.removed = Some(name);
            }
            let file = self.intern(&frame.file);
            new.push(Function { name, file, line: frame.line, inlined: old.inlined || !new.is_empty() });
        }
        if let Some(outermost) = new.first() {
            self.renamed.insert(old.name, outermost.name);
        }
        new
    }
}

//! The tree of named frames, at the detail that an exporter asks for.

mod allocators;
mod build;
mod java;
mod narrowing;
mod raw;

use crate::derived::Extent;
pub(crate) use build::added_modules;
pub use narrowing::Narrowing;
pub(crate) use raw::RawStacks;
use tracehost_model::{
    Id, ModuleId, StackId, StackTree, StringId,
    intake::{Refusal, one_of},
};

/// What tells frames apart.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Detail {
    /// The function's name. Frames without one go by module.
    #[default]
    Name,
    /// Also its module, and whether it was inlined.
    Function,
    /// Also the source line.
    Line,
    /// Also the address.
    Address,
}

impl Detail {
    /// From the plugin API's word.
    pub fn parse(word: &str) -> Result<Self, Refusal> {
        let set =
            [("name", Self::Name), ("function", Self::Function), ("line", Self::Line), ("address", Self::Address)];
        one_of("detail", word, &set)
    }
}

/// A named frame.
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

impl Frame {
    /// One that stands for something other than code.
    fn marker(name: StringId, module: ModuleId) -> Self {
        Self { name, module, file: StringId::NONE, line: 0, address: 0, inlined: false }
    }
}

/// A tree of frames.
#[derive(Debug)]
pub struct Stacks {
    /// The frames.
    pub frames: Vec<Frame>,
    /// The tree.
    pub tree: StackTree,
    /// Strings that the recording's names lack. Their ids follow those of its own.
    pub(crate) added_strings: Vec<String>,
    /// For each stack that a sample may have, its node here.
    pub(crate) of_raw: Vec<StackId>,
    /// By frame, as [`allocators::among`] gives it.
    is_allocator: Vec<bool>,
    pub(crate) extent: Extent,
}

impl Stacks {
    /// Where a heap sample stands that ends at a node: at the innermost frame that is not the allocator's.
    pub(crate) fn allocation_site(&self, mut node: StackId) -> StackId {
        while self.is_allocator.get(self.tree.frames()[node.index()] as usize) == Some(&true)
            && let caller = StackId(self.tree.parents()[node.index()])
            && caller != StackId::NONE
        {
            node = caller;
        }
        node
    }
}

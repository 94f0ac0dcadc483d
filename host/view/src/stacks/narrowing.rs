//! The user's narrowing of stacks: which are kept, and which frames they lose.

use super::RawStacks;
use regex::Regex;
use std::io;
use tracehost_model::{Module, ModuleKind};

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
    /// Whether functions go by their short names.
    pub short_names: bool,
}

impl Narrowing {
    /// Whether any stack may be dropped or shortened.
    pub fn is_active(&self) -> bool {
        self.drops_samples() || self.hides_frames() || self.collapse_recursion
    }

    /// Whether some samples may be dropped.
    pub(crate) fn drops_samples(&self) -> bool {
        !self.focus.is_empty() || !self.ignore.is_empty()
    }

    /// Whether some frames may be removed.
    pub(super) fn hides_frames(&self) -> bool {
        !self.hide.is_empty() || !self.hide_modules.is_empty() || self.no_inlines || self.no_kernel
    }

    pub(super) fn hides_module(&self, module: &Module) -> bool {
        let is_kernel = matches!(module.kind, ModuleKind::Kernel | ModuleKind::KernelModule);
        (self.no_kernel && is_kernel) || self.hide_modules.iter().any(|pattern| pattern.is_match(&module.name))
    }

    /// By stack: whether its samples are kept.
    pub(crate) fn kept_stacks(&self, raw: &RawStacks) -> io::Result<Vec<bool>> {
        let both = raw.with_match(&self.focus)?.into_iter().zip(raw.with_match(&self.ignore)?);
        Ok(both.map(|(focused, ignored)| (focused || self.focus.is_empty()) && !ignored).collect())
    }
}

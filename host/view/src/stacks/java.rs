//! Tidying stacks of Android apps, as simpleperf's scripts do.
//!
//! The runtime's own frames around a Java method only say how it was invoked, so they are dropped. A method that
//! ran both interpreted and compiled becomes one frame.

use super::{Frame, RawStacks};
use foldhash::HashMap;
use std::io;
use tracehost_model::{Addressing, Id, LocationId, Module, ModuleId, ModuleKind, Profile, StackId, StringId};

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Java,
    Runtime,
    /// The stub through which Java calls native code. What it calls is kept even if the runtime implements it.
    JniStub,
    Other,
}

fn is_java(module: &Module) -> bool {
    let from_art = module.addressing == Addressing::Process(-1) && !module.path.starts_with("perf-");
    module.kind == ModuleKind::Dex || (module.kind == ModuleKind::Jit && from_art)
}

/// Whether there is anything to tidy. A method trace has Java's frames and no others.
pub(super) fn is_present(profile: &Profile) -> bool {
    let has_machine_code = |module: &Module| !matches!(module.kind, ModuleKind::Dex | ModuleKind::Unknown);
    profile.modules.iter().any(is_java) && profile.modules.iter().any(has_machine_code)
}

struct Tidier<'a> {
    raw: &'a RawStacks<'a>,
    /// The dex file that has each method.
    interpreted: HashMap<StringId, ModuleId>,
    jni_stub: Option<StringId>,
}

impl<'a> Tidier<'a> {
    fn new(raw: &'a RawStacks<'a>) -> Self {
        let mut interpreted = HashMap::default();
        for (index, module) in
            raw.profile.modules.iter().enumerate().filter(|(_, module)| module.kind == ModuleKind::Dex)
        {
            let symbols = module.embedded.iter().flat_map(|embedded| &embedded.symbols);
            for name in symbols.filter_map(|symbol| raw.names.find(&symbol.name)) {
                interpreted.entry(name).or_insert(ModuleId::at(index));
            }
        }
        Self { raw, interpreted, jni_stub: raw.names.strings.find("art_jni_trampoline") }
    }

    fn role(&self, frame: &Frame) -> Role {
        match &self.raw.profile.modules[frame.module.index()] {
            module if is_java(module) => Role::Java,
            _ if Some(frame.name) == self.jni_stub => Role::JniStub,
            module if module.path.ends_with("/libart.so") || module.path.ends_with("/libartd.so") => Role::Runtime,
            _ => Role::Other,
        }
    }

    /// A stack's frames as they were recorded, outermost first.
    fn recorded(&self, stack: StackId) -> Vec<Frame> {
        let tree = &self.raw.profile.stacks;
        let parent = |node: &StackId| Some(StackId(tree.parents()[node.index()])).filter(|id| *id != StackId::NONE);
        let nodes: Vec<StackId> = std::iter::successors(Some(stack), parent).collect();
        nodes.iter().rev().flat_map(|node| self.raw.frames_at(LocationId(tree.frames()[node.index()]))).collect()
    }

    /// The dex file of a method that ran compiled.
    fn dex_of_compiled(&self, frame: &Frame) -> Option<ModuleId> {
        let is_generated = self.raw.profile.modules[frame.module.index()].kind == ModuleKind::Jit;
        if !is_generated || self.role(frame) != Role::Java {
            return None;
        }
        self.interpreted.get(&frame.name).copied()
    }

    fn tidy(&self, stack: StackId) -> Vec<Frame> {
        let recorded = self.recorded(stack);
        let keep = kept(&recorded.iter().map(|frame| self.role(frame)).collect::<Vec<_>>());
        let mut tidy = Vec::new();
        let mut previous: Option<Frame> = None;
        for (frame, _) in recorded.into_iter().zip(keep).filter(|(_, keep)| *keep) {
            let caller = previous.replace(frame);
            match self.dex_of_compiled(&frame) {
                // The interpreter may hand a running method over to its compiled form.
                Some(dex) if caller.is_some_and(|caller| caller.name == frame.name && caller.module == dex) => {}
                Some(dex) => tidy.push(Frame { module: dex, address: 0, ..frame }),
                None => tidy.push(frame),
            }
        }
        tidy
    }
}

/// Shows `visit` each stack that has samples, once, with its tidied frames outermost first.
pub(super) fn for_each_stack(raw: &RawStacks, mut visit: impl FnMut(StackId, &[Frame])) -> io::Result<()> {
    let tidier = Tidier::new(raw);
    let mut is_seen = vec![false; raw.profile.stacks.parents().len()];
    raw.profile.samples.for_each(|sample| {
        if !std::mem::replace(&mut is_seen[sample.stack.index()], true) {
            visit(sample.stack, &tidier.tidy(sample.stack));
        }
    })
}

/// Which frames stay: all but runs of the runtime's that touch a Java method. `roles` is outermost first.
fn kept(roles: &[Role]) -> Vec<bool> {
    let in_runtime = |role: &Role| matches!(role, Role::Runtime | Role::JniStub);
    let mut keep = Vec::with_capacity(roles.len());
    let mut start = 0usize;
    for run in roles.chunk_by(|a, b| in_runtime(a) == in_runtime(b)) {
        let touches_java =
            [start.wrapping_sub(1), start + run.len()].iter().any(|at| roles.get(*at) == Some(&Role::Java));
        keep.extend(
            (0..run.len()).map(|at| !in_runtime(&run[0]) || !touches_java || (at > 0 && run[at - 1] == Role::JniStub)),
        );
        start += run.len();
    }
    keep
}

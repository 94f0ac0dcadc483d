//! Tidying stacks of Android apps, as simpleperf's scripts do.
//!
//! The runtime's own frames around a Java method only say how it was invoked, so they are dropped. A method that
//! ran both interpreted and compiled becomes one frame.

use crate::stacks::{Frame, Frames, frames_at};
use foldhash::HashMap;
use std::io;
use tracehost_model::Names;
use tracehost_model::{
    Addressing, Id, LocationId, Module, ModuleId, ModuleKind, Profile, StackId, StackTree, StringId,
};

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

pub(crate) fn is_present(profile: &Profile) -> bool {
    profile.modules.iter().any(is_java)
}

/// Adds each sampled stack to `tree`, tidied. Gives the new node for each of the profile's that has samples.
pub(crate) fn tidy(
    profile: &Profile,
    names: &Names,
    frames: &mut Frames,
    tree: &mut StackTree,
) -> io::Result<Vec<StackId>> {
    let mut interpreted: HashMap<StringId, ModuleId> = HashMap::default();
    for (index, module) in profile.modules.iter().enumerate().filter(|(_, module)| module.kind == ModuleKind::Dex) {
        for name in
            module.embedded.iter().flat_map(|embedded| &embedded.symbols).filter_map(|symbol| names.find(&symbol.name))
        {
            interpreted.entry(name).or_insert(ModuleId::at(index));
        }
    }
    let jni_stub = names.strings.find("art_jni_trampoline");
    let role = |frame: &Frame| match &profile.modules[frame.module.index()] {
        module if is_java(module) => Role::Java,
        _ if Some(frame.name) == jni_stub => Role::JniStub,
        module if module.path.ends_with("/libart.so") || module.path.ends_with("/libartd.so") => Role::Runtime,
        _ => Role::Other,
    };
    let (parents, locations) = (profile.stacks.parents(), profile.stacks.frames());
    let mut of_raw = vec![StackId::NONE; parents.len()];
    profile.samples.for_each(|sample| {
        if of_raw[sample.stack.index()] != StackId::NONE {
            return;
        }
        let mut path: Vec<u32> = std::iter::successors(Some(sample.stack.0), |node| {
            Some(parents[*node as usize]).filter(|parent| *parent != u32::MAX)
        })
        .collect();
        path.reverse();
        let stack: Vec<Frame> =
            path.iter().flat_map(|node| frames_at(profile, names, LocationId(locations[*node as usize]))).collect();
        let keep = kept(&stack.iter().map(role).collect::<Vec<_>>());
        let (mut node, mut caller) = (StackId::NONE, None);
        for (mut frame, _) in stack.into_iter().zip(keep).filter(|(_, keep)| *keep) {
            let original = (frame.name, frame.module);
            let is_compiled =
                role(&frame) == Role::Java && profile.modules[frame.module.index()].kind == ModuleKind::Jit;
            if is_compiled && let Some(dex) = interpreted.get(&frame.name) {
                // The interpreter may hand a running method over to its compiled form.
                if caller.replace(original) == Some((frame.name, *dex)) {
                    continue;
                }
                (frame.module, frame.address) = (*dex, 0);
            }
            (node, caller) = (tree.child(node, frames.intern(frame)), Some(original));
        }
        of_raw[sample.stack.index()] = node;
    })?;
    Ok(of_raw)
}

/// Which frames stay: all but runs of the runtime's that touch a Java method. `roles` is outermost first.
fn kept(roles: &[Role]) -> Vec<bool> {
    let in_runtime = |role: &Role| matches!(role, Role::Runtime | Role::JniStub);
    let (mut keep, mut start) = (Vec::with_capacity(roles.len()), 0usize);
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

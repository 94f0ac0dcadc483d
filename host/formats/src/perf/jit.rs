//! Code that a JIT compiler logged in a jitdump, which it announces by mapping that file.
//!
//! Each piece becomes a mapping of the dump's own copy of it, from the time when it was loaded or moved.

use super::{
    modules::is_anonymous,
    scan::{Change, Mapping},
};
use std::collections::BTreeMap;
use tracehost_model::{Addressing, Finding, FindingKind, Module, ModuleKind, SourceId, Unwinder};

pub(super) fn is_jitdump(path: &str) -> bool {
    path.rsplit('/').next().is_some_and(|name| name.starts_with("jit-") && name.ends_with(".dump"))
}

/// Adds the mappings of generated code to `changes`, and gives its findings.
pub(super) fn add_generated_code(
    changes: &mut Vec<(u64, Change)>,
    is_monotonic: bool,
    source: SourceId,
    unwinder: &dyn Unwinder,
) -> Vec<Finding> {
    let mut dumps = BTreeMap::new();
    for (time, change) in changes.iter() {
        if let Change::Map(Mapping { pid, path, .. }) = change
            && is_jitdump(path)
        {
            dumps.entry((*pid, path.clone())).or_insert(*time);
        }
    }
    let (mut findings, mut announced) = (Vec::new(), BTreeMap::new());
    for ((pid, path), mapped_at) in dumps {
        let Some(pieces) =
            unwinder.generated_code(&Module::new(source, &path, ModuleKind::Jit, Addressing::FileOffset))
        else {
            let problem = format!("{path} was not found, so its JIT code has no names");
            findings.push(Finding::new(FindingKind::Anomaly, problem).with_remedy("give its folder as --symfs DIR"));
            continue;
        };
        if !is_monotonic {
            let problem = format!("{path} is on another clock, so replaced code has its last name");
            findings.push(Finding::new(FindingKind::Anomaly, problem).with_remedy("record with -k mono"));
        }
        announced.entry(pid).or_insert(mapped_at);
        for code in pieces {
            let (start, length, offset) = (code.start, code.size, code.offset.0);
            let mapping = Mapping { pid, start, length, offset, path: path.clone(), ..Mapping::default() };
            changes.push((if is_monotonic { code.time.max(mapped_at) } else { mapped_at }, Change::Map(mapping)));
        }
    }
    // The kernel reports a page of code again whenever its protection changes, which would hide what was loaded there.
    for (time, change) in changes {
        if let Change::Map(Mapping { pid, path, .. }) = change
            && let Some(mapped_at) = announced.get(pid)
            && is_anonymous(path)
        {
            *time = (*time).min(*mapped_at);
        }
    }
    findings
}

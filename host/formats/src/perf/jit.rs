//! Code that a JIT compiler logged in a jitdump, which it announces by mapping that file.
//!
//! Each piece becomes a mapping of the dump's own copy of it, from the time when it was loaded or moved.

use super::{
    attr::Clock,
    changes::{Change, Mapping, TimedChange, is_anonymous, is_jitdump},
};
use std::collections::BTreeMap;
use tracehost_model::{Addressing, FileOffset, Finding, FindingKind, Module, ModuleKind, SourceId, Unwinder};

/// Adds the mappings of generated code to `changes`, and gives its findings.
pub(super) fn add_generated_code(
    changes: &mut Vec<TimedChange>,
    clock: Option<Clock>,
    source: SourceId,
    unwinder: &dyn Unwinder,
) -> Vec<Finding> {
    let is_monotonic = clock == Some(Clock::Monotonic);
    let mut dumps = BTreeMap::new();
    for TimedChange { time, change } in changes.iter() {
        if let Change::Map(Mapping { pid, path, .. }) = change
            && is_jitdump(path)
        {
            dumps.entry((*pid, path.clone())).or_insert(*time);
        }
    }
    let mut findings = Vec::new();
    let mut announced = BTreeMap::new();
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
            let FileOffset(offset) = code.offset;
            let mapping =
                Mapping { pid, start: code.start, length: code.size, offset, path: path.clone(), ..Mapping::default() };
            let time = if is_monotonic { code.time.max(mapped_at) } else { mapped_at };
            changes.push(TimedChange { time, change: Change::Map(mapping) });
        }
    }
    // The kernel reports a page of code again whenever its protection changes, which would hide what was loaded there.
    for TimedChange { time, change } in changes {
        if let Change::Map(Mapping { pid, path, .. }) = change
            && let Some(mapped_at) = announced.get(pid)
            && is_anonymous(path)
        {
            *time = (*time).min(*mapped_at);
        }
    }
    findings
}

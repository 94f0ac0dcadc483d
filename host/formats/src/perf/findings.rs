//! What a perf.data lacks, and what would help.

use super::{
    attr::{Attr, field},
    batch::Tally,
    cuts::Cut,
    facts::Total,
    history::History,
    scan::Scan,
};
use std::collections::BTreeSet;
use tracehost_model::{
    Affected, Builder, CodeFindings, Finding, FindingKind, ModuleId, Severity, Source, Unit, count_of,
};

/// Samples that account for less than this percentage of the kernel's count are a finding.
const EXPECTED_PERCENT: u64 = 90;
/// Below this much CPU time, or this many events, a few samples more or less decide the share.
const MIN_NANOSECONDS: u64 = 50_000_000;
const MIN_EVENTS: u64 = 10_000;

/// Adds the findings of both passes.
pub(super) fn report(scan: &Scan, tally: &Tally, source: &mut Source) {
    if let Some(offset) = tally.first_damaged {
        source
            .report_damage(format!("{} could not be read, from offset {offset} on", count_of(tally.damaged, "sample")));
    }
    for (kind, count) in &scan.unknown {
        let finding = Finding::new(FindingKind::Skipped, format!("records of unknown type {kind}"));
        source.add(finding.with_count(*count).with_share(*count, count + tally.samples));
    }
    let unknown_fields = scan.attrs.list.iter().fold(0, |all, attr| all | attr.sample_type) & !field::KNOWN;
    source
        .count_dropped(&format!("unknown fields of samples ({unknown_fields:#x})"), unknown_fields.count_ones().into());
    if let Some(finding) = truncated_stacks(scan, tally) {
        source.add(finding);
    }
    if tally.samples + tally.traced == 0 && !scan.aux.has_data() && scan.lost() == 0 {
        source.add(no_samples(&scan.facts.totals));
    } else {
        for finding in missing_samples(scan, tally) {
            source.add(finding);
        }
    }
}

/// Adds a finding for each replaced file that a sample from `first_sample` on hit.
pub(super) fn report_replaced_files(history: &History, first_sample: usize, builder: &mut Builder) {
    if history.replaced.is_empty() {
        return;
    }
    let profile = builder.profile();
    let modules = profile.locations.rows().iter().map(|location| location.module);
    let hit: BTreeSet<ModuleId> = modules.filter(|id| history.replaced.contains(id)).collect();
    let mut findings = CodeFindings::default();
    for id in hit {
        let finding = Finding::new(FindingKind::ReplacedFile, &history.module(id).path).with_count(1);
        let remedy = "`perf record --buildid-mmap` tells such files apart";
        findings.add(finding.with_remedy(remedy), Affected::Through(vec![id]));
    }
    for finding in findings.of_positions(profile, first_sample..profile.samples.len()) {
        builder.source().add(finding);
    }
}

/// What was lost or never taken. A shortfall that a loss explains is not told a second time.
fn missing_samples(scan: &Scan, &Tally { samples, traced, .. }: &Tally) -> Vec<Finding> {
    let kind = if traced > 0 { FindingKind::LostEvents } else { FindingKind::LostSamples };
    let lost = Finding::loss(kind, "", scan.lost(), samples + traced);
    // Each pause costs a sample at least.
    let mut throttled = Finding::loss(FindingKind::Throttled, "", scan.throttled, samples);
    let mut findings = Vec::new();
    for total in &scan.facts.totals {
        let attr = scan.attrs.by_id.get(&total.id).and_then(|index| scan.attrs.list.get(*index));
        match attr.and_then(|attr| shortfall(total, attr)) {
            Some(_) if lost.severity() == Severity::Warning => {}
            Some(shortfall) if throttled.count == 0 => findings.push(shortfall),
            Some(shortfall) if shortfall.share > throttled.share => throttled.share = shortfall.share,
            _ => {}
        }
    }
    findings.extend([lost, throttled].into_iter().filter(|loss| loss.count > 0));
    findings
}

/// By how much an event's samples fall short of what the kernel counted. None: by too little to tell.
fn shortfall(total: &Total, attr: &Attr) -> Option<Finding> {
    let is_time = attr.unit() == Unit::Nanoseconds;
    let least = if is_time { MIN_NANOSECONDS } else { MIN_EVENTS.max(attr.period.saturating_mul(100)) };
    if total.counted < least || total.sampled / EXPECTED_PERCENT >= total.counted / 100 {
        return None;
    }
    let missed = total.counted.saturating_sub(total.sampled);
    let finding = |subject: &str| {
        Finding::new(FindingKind::Unsampled, subject).with_count(missed).with_share(missed, total.counted)
    };
    // A clock runs on whichever side the thread is. Other events count only on the side that is sampled.
    Some(if is_time && !attr.traces_kernel() {
        finding("CPU time: time in the kernel was not sampled")
            .with_remedy("that takes root or kernel.perf_event_paranoid=1, and no `:u`")
    } else if is_time && !attr.traces_user() {
        finding("CPU time: time in user space was not sampled")
    } else {
        // The kernel skips the periods by which its timer is late.
        let or_late = if is_time { ", or a virtual machine's timer been late" } else { "" };
        finding(&format!("{}: threads may have ended before their next sample{or_late}", attr.name()))
            .with_remedy("record with a higher -F")
    })
}

fn no_samples(totals: &[Total]) -> Finding {
    let finding = |cause| Finding::new(FindingKind::NoSamples, cause);
    if totals.is_empty() {
        finding("the processes may have been idle, or others may do their work")
    } else if totals.iter().all(|total| total.counted == 0) {
        finding("the processes were idle, or never caused the event")
            .with_remedy("if others do their work, record those, or all CPUs with -a")
    } else {
        finding("the processes ran too briefly, or only where this user may not sample")
            .with_remedy("record with a higher -F")
    }
}

fn truncated_stacks(scan: &Scan, tally: &Tally) -> Option<Finding> {
    let commonest = tally.endings.commonest_cut()?;
    // simpleperf unwinds as it records, and does not say why it stopped.
    let is_explained = !(scan.features.is_simpleperf && scan.features.has_copied_stacks());
    let cut = if is_explained { commonest } else { Cut::NoCaller };
    let recorder = Recorder {
        is_agent: scan.features.is_agent(),
        was_denied_memory: scan.facts.was_denied_memory,
        are_chains_final: scan.facts.are_chains_checked,
    };
    let count = tally.endings.cut_count();
    let finding =
        Finding::new(FindingKind::TruncatedStacks, place(cut)).with_count(count).with_share(count, tally.samples);
    Some(Finding { remedy: remedy(cut, recorder).map(String::from), ..finding })
}

/// How a recording was made, as far as advice depends on it.
#[derive(Clone, Copy, Default)]
struct Recorder {
    is_agent: bool,
    was_denied_memory: bool,
    /// Whether the chains were finished when the recording ended, so that a binary found later changes nothing.
    are_chains_final: bool,
}

/// Where such a stack ends.
fn place(cut: Cut) -> &'static str {
    match cut {
        Cut::BeyondCopy => "at the end of the stack copy",
        Cut::NoCaller => "in code whose callers cannot be found",
        Cut::MissingBinary => "in binaries that were not found",
        Cut::FramePointers => "in code without frame pointers",
        Cut::KernelLimit => "at the kernel's limit of frames",
        Cut::TooDeep => "at tracehost's limit of frames",
        Cut::NeverJoined => "where a deferred user stack is missing",
    }
}

/// None: nothing helps that is not in use already.
fn remedy(cut: Cut, recorder: Recorder) -> Option<&'static str> {
    match cut {
        Cut::BeyondCopy if recorder.was_denied_memory => {
            Some("record as root, or run `sudo sysctl kernel.yama.ptrace_scope=0`")
        }
        Cut::BeyondCopy if !recorder.is_agent => Some("`tracehost run perf --tool builtin` records deeper ones"),
        Cut::MissingBinary if !recorder.are_chains_final => Some("give a folder that holds them as --symfs DIR"),
        Cut::FramePointers => Some("record with --call-graph dwarf"),
        Cut::KernelLimit => Some("raise kernel.perf_event_max_stack, or record with --call-graph dwarf"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn advice_never_names_what_is_in_use() {
        let agent = Recorder { is_agent: true, are_chains_final: true, ..Recorder::default() };
        for cut in [Cut::BeyondCopy, Cut::NoCaller, Cut::MissingBinary] {
            assert_eq!(remedy(cut, agent), None, "{cut:?}");
        }
        assert!(remedy(Cut::BeyondCopy, Recorder::default()).unwrap().contains("--tool builtin"));
        assert!(
            remedy(Cut::BeyondCopy, Recorder { was_denied_memory: true, ..agent }).unwrap().contains("ptrace_scope")
        );
        assert!(!remedy(Cut::FramePointers, agent).unwrap().contains("fp"));
    }
}

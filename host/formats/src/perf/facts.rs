//! What tracehost's own recorder says that perf has no records for.

use super::{
    Parsed,
    records::kind,
    scan::{Change, Mapping},
};
use crate::{bytes::Bytes, command_line};
use foldhash::HashSet;
use tracehost_model::{Finding, FindingKind, Unit};

/// Samples that account for less than this percentage of the kernel's count get a warning.
const EXPECTED_PERCENT: u64 = 90;
/// Below this much CPU time, or this many events, a few samples more or less decide the share.
const LEAST_NANOSECONDS: u64 = 50_000_000;
const LEAST_EVENTS: u64 = 10_000;

/// What the kernel counted of an event, and what its samples add up to.
struct Total {
    id: u64,
    counted: u64,
    sampled: u64,
}

#[derive(Default)]
pub(super) struct Facts {
    /// The binaries with no build id that the recorder held open.
    pub held_files: HashSet<String>,
    pub was_denied_memory: bool,
    /// Whether each chain that did not reach a root is marked already.
    pub are_chains_checked: bool,
    totals: Vec<Total>,
}

impl Facts {
    /// Takes in one record. One that is about a process goes to `changes`, with its time.
    pub fn add(&mut self, record_kind: u32, mut body: Bytes, changes: &mut Vec<(u64, Change)>) -> Parsed {
        match record_kind {
            kind::COMMAND_LINE => {
                let pid = body.u64()? as i32;
                changes.push((body.u64()?, Change::CommandLine { pid, text: command_line::quoted(body.rest) }));
            }
            kind::JIT_DUMP => {
                let pid = body.u64()? as i32;
                let time = body.u64()?;
                changes.push((
                    time,
                    Change::Map(Mapping { pid, path: body.c_string().into_owned(), ..Mapping::default() }),
                ));
            }
            kind::HELD_FILE => _ = self.held_files.insert(body.c_string().into_owned()),
            kind::EVENT_TOTAL => {
                self.totals.push(Total { id: body.u64()?, counted: body.u64()?, sampled: body.u64()? })
            }
            kind::MEMORY_DENIED => self.was_denied_memory = true,
            kind::CHAINS_CHECKED => self.are_chains_checked = true,
            _ => return None,
        }
        Some(())
    }

    /// A finding for each event whose samples fall short of what the kernel counted.
    pub fn shortfalls(&self, attrs: &super::attr::Attrs) -> Vec<Finding> {
        let mut findings = Vec::new();
        for Total { id, counted, sampled } in &self.totals {
            let Some(attr) = attrs.by_id.get(id).and_then(|index| attrs.list.get(*index)) else { continue };
            let is_time = attr.unit() == Unit::Nanoseconds;
            let least = if is_time { LEAST_NANOSECONDS } else { LEAST_EVENTS.max(attr.period.saturating_mul(100)) };
            if *counted < least || *sampled / EXPECTED_PERCENT >= *counted / 100 {
                continue;
            }
            let missed = counted.saturating_sub(*sampled);
            let finding = |subject: String| {
                Finding::new(FindingKind::Unsampled, subject).with_count(missed).with_share(missed, *counted)
            };
            // A clock runs on whichever side the thread is. Other events count only on the side that is sampled.
            findings.push(if is_time && !attr.traces_kernel() {
                finding("CPU time: the kernel was not sampled".into())
                    .with_remedy("record as root or with kernel.perf_event_paranoid=1, and without `:u`")
            } else if is_time && !attr.traces_user() {
                finding("CPU time: user space was not sampled".into())
            } else {
                finding(format!("{}: threads may have ended before their next sample", attr.name()))
                    .with_remedy("record with a higher -F")
            });
        }
        findings
    }

    /// The finding of a recording that has no samples.
    pub fn explain_no_samples(&self) -> Finding {
        let finding = |cause| Finding::new(FindingKind::NoSamples, cause);
        if self.totals.is_empty() {
            finding("the processes may have been idle, or others may do their work")
        } else if self.totals.iter().all(|total| total.counted == 0) {
            finding("the processes were idle, or never caused the event")
                .with_remedy("if others do their work, record those, or all CPUs with -a")
        } else {
            finding("the processes ran too briefly, or only where this user may not sample")
                .with_remedy("record with a higher -F")
        }
    }
}

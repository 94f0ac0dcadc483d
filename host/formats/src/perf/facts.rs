//! What tracehost's own recorder says that perf has no records for.

use super::{
    Parsed,
    records::kind,
    scan::{Change, Mapping, Scan},
};
use crate::{bytes::Bytes, command_line};
use foldhash::HashSet;
use tracehost_model::{Source, Unit};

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

    /// Warns of each event whose samples fall short of what the kernel counted.
    pub fn check_totals(&self, scan: &Scan, source: &mut Source) {
        let attrs = &scan.attrs;
        let has_losses = scan.lost() > 0;
        for Total { id, counted, sampled } in &self.totals {
            let Some(attr) = attrs.by_id.get(id).and_then(|index| attrs.list.get(*index)) else { continue };
            let is_time = attr.unit() == Unit::Nanoseconds;
            let least = if is_time { LEAST_NANOSECONDS } else { LEAST_EVENTS.max(attr.period.saturating_mul(100)) };
            if *counted < least || *sampled / EXPECTED_PERCENT >= *counted / 100 {
                continue;
            }
            // A clock runs on whichever side the thread is. Other events count only on the side that is sampled.
            let cause = if has_losses {
                "the rest were lost"
            } else if is_time && !attr.traces_kernel() {
                "time in the kernel was not sampled; that takes root or kernel.perf_event_paranoid=1, and no `:u`"
            } else if is_time && !attr.traces_user() {
                "time in user space was not sampled"
            } else {
                "the kernel throttled it, or threads ended before their next sample, which a higher `-F` would catch"
            };
            let share = 100.0 * *sampled as f64 / *counted as f64;
            let name = attr.name();
            let warning = format!("the samples hold {share:.0}% of the {name} that the kernel counted: {cause}");
            if has_losses || scan.throttled > 0 {
                source.mark_incomplete(&warning);
            }
            source.warnings.push(warning);
        }
    }

    /// Why a recording may have no samples.
    pub fn explain_no_samples(&self) -> &'static str {
        if self.totals.is_empty() {
            "the processes may have been idle, or their work may be done by others that were not recorded"
        } else if self.totals.iter().all(|total| total.counted == 0) {
            "the kernel counted nothing, so the processes were idle or never caused the event; \
             if others do their work, record those, or all CPUs with -a"
        } else {
            "the processes ran too briefly for one, or only where this user may not sample; a higher -F takes more"
        }
    }
}

//! perf.data, as Linux perf and Android's simpleperf write it.
//!
//! Records are out of order, and a sample means nothing without the mappings of its moment. So reading takes two
//! passes. The first ([`scan`]) keeps everything but samples, and turns it into a history of threads ([`tasks`])
//! and mappings ([`spaces`]) that can be asked about any time. The second ([`samples`]) then needs no order, and
//! runs on all cores.

mod attr;
mod aux_trace;
mod features;
mod header;
mod interner;
mod modules;
mod records;
mod sample;
mod samples;
mod scan;
mod simpleperf;
mod spaces;
mod tasks;

use crate::Result;
use tracehost_model::{ClockMap, FileRange, Profile, Source, SourceId, Unwinder};

pub use simpleperf::parse_kallsyms;

/// Reads a perf.data into `profile`. `unwinder` is asked for once it is known where the recording was made.
/// `parts` are the files of further records that `perf record --threads` puts beside it.
pub fn read<'a>(
    file: FileRange,
    parts: Vec<FileRange>,
    source: SourceId,
    clock: &ClockMap,
    unwinder: impl FnOnce(&Source) -> &'a dyn Unwinder,
    profile: &mut Profile,
) -> Result<()> {
    let mut scan = tracing::debug_span!("scan").in_scope(|| scan::scan(file, parts))?;
    let history = tracing::debug_span!("history").in_scope(|| tasks::History::replay(&mut scan, source, profile));
    for (key, value) in &scan.features.properties {
        profile.source(source).set(key, value);
    }
    let unwinder = unwinder(profile.source(source));
    let damage =
        tracing::debug_span!("samples").in_scope(|| samples::read(&scan, &history, clock, unwinder, profile))?;
    aux_trace::collect(&scan, &history, profile);

    let source = profile.source(source);
    source.lost = source.lost.saturating_add(scan.lost());
    source.warnings.extend(scan.warnings.into_iter().chain(damage));
    source.kernel_symbols = scan.features.kernel_symbols;
    Ok(())
}

/// Lets any kind of failure to parse end in `None`.
type Parsed<T = ()> = Option<T>;

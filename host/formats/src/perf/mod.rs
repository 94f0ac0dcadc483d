//! perf.data, as Linux perf and Android's simpleperf write it.
//!
//! Records are out of order, and a sample means nothing without the mappings of its moment. So reading takes two
//! passes. The first keeps everything but samples, and gives the model the threads and mappings, which can then be
//! asked about any time. The second needs no order, and runs on all cores.
//!
//! A module uses only those of its own row that stand before it, and those of the rows above.
//!
//! | Layer | Modules |
//! |---|---|
//! | Bytes into values | [`records`], [`attr`], [`sample`], [`header`], [`simpleperf`], [`features`], [`inflate`], [`cuts`], [`changes`], [`threads`], [`batch`] |
//! | What the first pass keeps | [`facts`], [`deferred`], [`aux_records`], [`ordered_events`] |
//! | The first pass | [`skim`], [`scan`] |
//! | Threads and mappings | [`identity`], [`jit`], [`modules`], [`history`], [`aux_trace`] |
//! | Call chains | [`chains`], [`verdict`], [`joins`] |
//! | The second pass | [`grower`], [`locations`], [`interner`], [`samples`], [`findings`] |
//! | Rewriting a recorder's file | [`layout`], [`finish`] |

mod attr;
mod aux_records;
mod aux_trace;
mod batch;
mod chains;
mod changes;
mod cuts;
mod deferred;
mod facts;
mod features;
mod findings;
mod finish;
mod grower;
mod header;
mod history;
mod identity;
mod inflate;
mod interner;
mod jit;
mod joins;
mod launchers;
mod layout;
mod locations;
mod modules;
mod ordered_events;
mod records;
mod sample;
mod samples;
mod scan;
mod simpleperf;
mod skim;
mod threads;
mod verdict;

use crate::{NamedFile, ReadOrder, Reader, ReaderContext, Result};
pub(crate) use changes::is_anonymous;
pub use finish::{StackCopies, Unfinished};
use history::History;
use scan::Scan;
pub use scan::SentFile;
use tracehost_model::{Builder, FileRange, Source, Time};

/// The file that stands for a folder of `perf record --threads`.
const FOLDER_MARKER: &str = "data";

pub(crate) const READER: Reader = Reader {
    order: ReadOrder::Samples,
    usual_name: Some("perf.data"),
    folder_marker: Some(FOLDER_MARKER),
    is_companion: |name| name.split_once('.').is_some_and(|(stem, _)| stem == FOLDER_MARKER),
    has_stack_memory,
    ..Reader::new("perf", |head| head.starts_with(b"PERFILE2") || head.starts_with(b"2ELIFREP"), read)
};

fn read(file: &mut FileRange, context: &dyn ReaderContext, builder: &mut Builder) -> Result<()> {
    let parts = || (0..).map_while(|number| context.open("", NamedFile::Numbered(number)).ok()).collect();
    let mut scan = tracing::debug_span!("scan").in_scope(|| scan::scan(file, &parts))?;
    describe(&mut scan, builder);
    let unwinder = context.unwinder(builder.source());
    let file_now = |facts: &Source, path: &str| context.file_now(facts, path);
    let mut ordered = std::mem::take(&mut scan.ordered_events);
    ordered.add_births_and_exits(&scan.changes);
    if !scan.facts.purposes.is_empty() {
        ordered.add_what_ends_calls(&scan.changes, &scan.attrs);
    }
    let history = History::replay(&mut scan, unwinder, &file_now, builder);

    ordered.expect(&scan.attrs, &scan.features, builder);
    let first_sample = builder.profile().samples.len();
    let tally =
        tracing::debug_span!("samples").in_scope(|| samples::read(&scan, &history, unwinder, &mut ordered, builder))?;
    findings::report(&scan, &tally, builder.source());
    findings::report_replaced_files(&history, first_sample, builder);
    aux_trace::collect(&scan, &history, tally.samples, builder);
    ordered.import(scan.features.schema, scan.facts, builder)
}

/// Tells the builder what the file says of its machine and its clock.
fn describe(scan: &mut Scan, builder: &mut Builder) {
    let source = builder.source();
    for (key, value) in &scan.features.properties {
        source.set(key, value);
    }
    for message in scan.damage.drain(..) {
        source.report_damage(message);
    }
    if source.kernel_symbols.is_empty() {
        source.kernel_symbols = std::mem::take(&mut scan.features.kernel_symbols);
    }
    if let Some(reference) = scan.features.clock_reference {
        let own = (reference.clock.name(), Time::from_unsigned(reference.time));
        builder.add_clock_snapshot([(attr::Clock::Realtime.name(), Time::from_unsigned(reference.realtime)), own]);
    }
    if let Some(clock) = scan.attrs.clock() {
        builder.use_clock(clock.name());
    }
}

fn has_stack_memory(file: &FileRange) -> Result<bool> {
    let scan = scan::scan(file, &Vec::new)?;
    Ok(scan.has_snapshots || scan.attrs.list.iter().any(|attr| attr.has(attr::field::STACK_USER)))
}

//! perf.data, as Linux perf and Android's simpleperf write it.
//!
//! Records are out of order, and a sample means nothing without the mappings of its moment. So reading takes two
//! passes. The first ([`scan`]) keeps everything but samples, and turns it into a history of threads and mappings
//! ([`tasks`]) that can be asked about any time. The second ([`samples`]) then needs no order, and runs on all cores.
//! Tracepoints and switches do need their order, and are sorted afterwards ([`happenings`]).

mod attr;
mod aux_trace;
mod chains;
mod cuts;
mod facts;
mod features;
mod finish;
mod grower;
mod happenings;
mod header;
mod identity;
mod inflate;
mod interner;
mod jit;
mod joins;
mod layout;
mod modules;
mod records;
mod sample;
mod samples;
mod scan;
mod simpleperf;
mod tasks;
mod verdict;

use crate::{NamedFile, Reader, Result, Surroundings};
pub use finish::{SentFile, Unfinished};
use tracehost_model::{Builder, FileRange, Source};

/// The reader of perf.data.
pub const READER: Reader = Reader {
    format: "perf",
    remove_arguments: None,
    matches: |head| head.starts_with(b"PERFILE2") || head.starts_with(b"2ELIFREP"),
    read,
};

fn read(file: &mut FileRange, surroundings: &dyn Surroundings, builder: &mut Builder) -> Result<()> {
    let parts = || (0..).map_while(|number| surroundings.open("", NamedFile::Numbered(number)).ok()).collect();
    let mut scan = tracing::debug_span!("scan").in_scope(|| scan::scan(file, &parts))?;
    let source = builder.source();
    for (key, value) in &scan.features.properties {
        source.set(key, value);
    }
    if source.kernel_symbols.is_empty() {
        source.kernel_symbols = std::mem::take(&mut scan.features.kernel_symbols);
    }
    let unwinder = surroundings.unwinder(source);
    let file_now = |facts: &Source, path: &str| surroundings.file_now(facts, path);
    let history = tasks::History::replay(&mut scan, unwinder, &file_now, builder);

    for message in scan.damage.drain(..) {
        builder.source().report_damage(message);
    }
    for finding in scan.findings.drain(..) {
        builder.source().add(finding);
    }
    let first_sample = builder.profile().samples.len();

    let mut happenings = std::mem::take(&mut scan.happenings);
    happenings.expect(&scan, builder);
    tracing::debug_span!("samples").in_scope(|| samples::read(&scan, &history, unwinder, &mut happenings, builder))?;
    history.report_replaced(first_sample, builder);
    aux_trace::collect(&scan, &history, builder);
    happenings.import(scan.features.schema, builder)
}

/// Whether a recording's samples have copies of the threads' stacks.
pub fn has_stack_memory(file: &FileRange) -> Result<bool> {
    let scan = scan::scan(file, &Vec::new)?;
    Ok(scan.has_snapshots || scan.attrs.list.iter().any(|attr| attr.has(attr::field::STACK_USER)))
}

/// Lets any kind of failure to parse end in `None`.
type Parsed<T = ()> = Option<T>;

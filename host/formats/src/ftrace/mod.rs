//! ftrace's containers: trace.dat ([`dat`], [`pages`]) and text ([`text`], [`line`], [`graph`], [`dctv`], [`ring`]).

mod dat;
mod dctv;
mod graph;
mod line;
mod pages;
mod ring;
mod text;

use crate::{Companion, Error, Reader, ReaderContext, Result, tracepoint};
use std::sync::Arc;
use tracehost_model::{Builder, FileRange};

const UNCOUNTED_LOSS: &str = "it lost events, and does not say how many";

pub(crate) const DAT_READER: Reader = Reader {
    usual_name: Some("trace.dat"),
    ..Reader::new(
        "ftrace",
        |head| head.starts_with(b"\x17\x08\x44tracing"),
        |file, _, builder| read_pages(file.clone(), Vec::new(), builder),
    )
};

/// A trace that was still being streamed: a trace.dat without pages, and a file of pages for each CPU.
pub(crate) const STREAMED_READER: Reader = Reader {
    companion_format: Some("ftrace-pages"),
    supersedes: Some("ftrace"),
    ..Reader::new("ftrace-header", |_| false, read_streamed)
};

pub(crate) const TEXT_READER: Reader = Reader::new("ftrace", text::matches, |file, _, builder| {
    dctv::read_footer(file, builder)?;
    let early_events = ring::count_early_events(file)?;
    let file = file.clone();
    tracepoint::import(Arc::new(move || Ok(Box::new(text::Reader::new(file.clone(), early_events)?))), builder)
});

/// The last number in the name of a file of pages is its CPU.
fn read_streamed(header: &mut FileRange, context: &dyn ReaderContext, builder: &mut Builder) -> Result<()> {
    let mut loose = Vec::new();
    for Companion { name, file } in context.companions()? {
        let cpu = name.rsplit(|c: char| !c.is_ascii_digit()).find_map(|digits| digits.parse().ok());
        loose.push((cpu.ok_or_else(|| Error::Unusable(format!("{name} names no CPU")))?, file));
    }
    read_pages(header.clone(), loose, builder)
}

/// Reads a trace.dat. Some CPUs' pages may lie in `loose` files, as a recording that was cut off leaves them.
fn read_pages(file: FileRange, loose: Vec<(u32, FileRange)>, builder: &mut Builder) -> Result<()> {
    let symbols = builder.source().kernel_symbols.clone();
    let open = move || {
        let mut dat = dat::read(&file)?;
        dat.schema.kernel.offer_symbols(&symbols);
        for (cpu, pages) in &loose {
            dat.add_pages(*cpu, pages.clone(), dat::Compression::None);
        }
        Ok(Box::new(pages::Merger::new(dat)?) as Box<dyn tracepoint::Events>)
    };
    tracepoint::import(Arc::new(open), builder)
}

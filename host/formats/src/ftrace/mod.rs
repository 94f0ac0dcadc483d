//! ftrace's containers: trace.dat ([`dat`], [`pages`]) and text ([`text`], [`line`], [`graph`], [`dctv`]).

mod dat;
mod dctv;
mod graph;
mod line;
mod pages;
mod text;

use crate::{Reader, Result, tracepoint};
use std::sync::Arc;
use tracehost_model::{Builder, FileRange};

const UNCOUNTED_LOSS: &str = "it lost events, and does not say how many";

pub(crate) const DAT_READER: Reader = Reader {
    format: "ftrace",
    remove_arguments: None,
    matches: |head| head.starts_with(b"\x17\x08\x44tracing"),
    read: |file, _, builder| read_pages(file.clone(), Vec::new(), builder),
};

pub(crate) const TEXT_READER: Reader = Reader {
    format: "ftrace",
    remove_arguments: None,
    matches: text::matches,
    read: |file, _, builder| {
        dctv::read_footer(file, builder)?;
        let file = file.clone();
        tracepoint::import(Arc::new(move || Ok(Box::new(text::Reader::new(file.clone())?))), builder)
    },
};

/// Reads a trace.dat. Some CPUs' pages may lie in `loose` files, as a recording that was cut off leaves them.
pub fn read_pages(file: FileRange, loose: Vec<(u32, FileRange)>, builder: &mut Builder) -> Result<()> {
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

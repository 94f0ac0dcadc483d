//! `parquet`: tables of samples and of the timeline. Each starts with `device` and `capture`, so that those of a whole
//! fleet can be read as one.

mod android;
mod chunk;
mod column;
mod hybrid;
mod names;
mod samples;
mod table;
mod timeline;

use names::Names;
use tracehost_sdk::{
    Exporter, NoOptions, Result,
    view::{Detail, Request},
};

struct Parquet;
tracehost_sdk::plugin!(Parquet: exporter);

impl Exporter for Parquet {
    type Options = NoOptions;

    fn export(_: NoOptions) -> Result {
        let view = Request::recorded().detail(Detail::Line).open()?;
        let names = Names::read(&view)?;
        samples::write(&view, &names)?;
        timeline::write(&view, &names)?;
        android::write(&view, &names)
    }
}

//! `from-chrome-json`: the Trace Event format. The file is read a block at a time, and each event is handed on at once.

mod event;
mod file;
mod stacks;
mod tasks;
#[cfg(test)]
mod tests;
mod trace;
mod v8;

use file::File;
use trace::Trace;
use tracehost_sdk::{Decoder, Recognizer, Result, artifacts, decoding::without_bom, json, rows::Samples};

pub(crate) struct FromChromeJson;
tracehost_sdk::plugin!(FromChromeJson: decoder, recognizer);

/// For what the manifest's keys miss: a file whose first object is damaged, or is no event.
impl Recognizer for FromChromeJson {
    fn recognize(head: &[u8]) -> bool {
        let text: String = String::from_utf8_lossy(without_bom(head)).split_whitespace().collect();
        text.starts_with(['[', '{']) && text.contains(r#""ph":""#) && text.contains(r#""ts":"#)
    }
}

impl Decoder for FromChromeJson {
    fn decode() -> Result {
        let mut samples = Samples::default();
        for artifact in 0..artifacts::all().len() {
            let mut trace = Trace::new(&mut samples);
            File::new(json::open(artifact), &mut trace).read()?;
            trace.finish()?;
        }
        samples.finish()
    }
}

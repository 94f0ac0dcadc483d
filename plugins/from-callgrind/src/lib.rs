//! `from-callgrind`.

use tracehost_sdk::{Decoder, Recognizer, Result};

pub(crate) struct FromCallgrind;
tracehost_sdk::plugin!(FromCallgrind: decoder, recognizer);

impl Recognizer for FromCallgrind {
    fn recognize(_: &[u8]) -> bool {
        false
    }
}

impl Decoder for FromCallgrind {
    fn decode() -> Result {
        Err("this decoder is not written yet".into())
    }
}

//! `from-jfr`.

use tracehost_sdk::{Decoder, Recognizer, Result};

pub(crate) struct FromJfr;
tracehost_sdk::plugin!(FromJfr: decoder, recognizer);

impl Recognizer for FromJfr {
    fn recognize(_: &[u8]) -> bool {
        false
    }
}

impl Decoder for FromJfr {
    fn decode() -> Result {
        Err("this decoder is not written yet".into())
    }
}

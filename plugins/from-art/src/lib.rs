//! `from-art`.

use tracehost_sdk::{Decoder, Recognizer, Result};

pub(crate) struct FromArt;
tracehost_sdk::plugin!(FromArt: decoder, recognizer);

impl Recognizer for FromArt {
    fn recognize(_: &[u8]) -> bool {
        false
    }
}

impl Decoder for FromArt {
    fn decode() -> Result {
        Err("this decoder is not written yet".into())
    }
}

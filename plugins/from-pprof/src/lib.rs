//! `from-pprof`: profile.proto, and the older binary format of gperftools and early Go.

mod events;
mod gperftools;
mod locations;
mod profile;

use tracehost_sdk::{Decoder, Recognizer, Result, artifacts, context, rows::Samples};

pub(crate) struct FromPprof;
tracehost_sdk::plugin!(FromPprof: decoder, recognizer);

#[derive(serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Options {
    #[serde(default)]
    tag_root: Vec<String>,
}

impl Recognizer for FromPprof {
    fn recognize(head: &[u8]) -> bool {
        gperftools::Words::of(head).is_some() || profile::matches(head)
    }
}

impl Decoder for FromPprof {
    fn decode() -> Result {
        let (options, mut samples) = (context::options::<Options>()?, Samples::default());
        for artifact in 0..artifacts::all().len() {
            let bytes = artifacts::read_all(artifact)?;
            match gperftools::Words::of(&bytes) {
                Some(words) => gperftools::read(words, &mut samples)?,
                None => profile::read(&bytes, &options.tag_root, &mut samples)?,
            }
        }
        samples.finish()
    }
}

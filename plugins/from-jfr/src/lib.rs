//! `from-jfr`: the flight recordings of the JDK and of async-profiler.
//!
//! A file is a row of [chunks](chunk), each of which stands alone. Its [metadata](types) describes its own events, and
//! those refer to its constants: threads, stack traces, methods and so on. One chunk is held at a time.

mod chunk;
mod cursor;
mod events;
mod names;
mod recording;
mod settings;
mod stacks;
#[cfg(test)]
mod tests;
mod types;

use chunk::{Chunk, Ending, Header};
use recording::Recording;
use std::io::Read;
use tracehost_sdk::{
    Decoder, Recognizer, Result, artifacts,
    rows::{self, Samples},
};

pub(crate) struct FromJfr;
tracehost_sdk::plugin!(FromJfr: decoder, recognizer);

const MAX_CHUNK_SIZE: u64 = 1 << 30;
const CUT: &str = "it is cut short, so its last chunk lacks events, and may lack the stacks of those that it has";
const UNFINISHED: &str = "a chunk was never finished, as when a JVM is killed, so its last events are missing";

impl Recognizer for FromJfr {
    fn recognize(head: &[u8]) -> bool {
        chunk::starts(head)
    }
}

impl Decoder for FromJfr {
    fn decode() -> Result {
        let mut samples = Samples::default();
        let mut recording = Recording::default();
        let mut files = artifacts::all().into_iter().enumerate();
        let outcome = files.try_for_each(|(index, file)| read(index, file.size, &mut recording, &mut samples));
        recording.finish();
        samples.finish()?;
        outcome
    }
}

fn read(artifact: usize, size: u64, recording: &mut Recording, samples: &mut Samples) -> Result {
    let mut reader = artifacts::Reader::new(artifact);
    let mut bytes = Vec::new();
    let mut start = 0;
    let mut follows_unfinished = false;
    while start < size {
        bytes.clear();
        reader.by_ref().take(Header::SIZE as u64).read_to_end(&mut bytes)?;
        // The JVM went on writing after it last brought the header up to date.
        if follows_unfinished && !chunk::starts(&bytes) {
            break;
        }
        let parsed = Header::parse(&bytes).map_err(|cause| format!("it cannot be read from byte {start}: {cause}"));
        let Some(header) = parsed? else {
            rows::warn(CUT);
            break;
        };
        let length = header.size.min(size - start);
        if length > MAX_CHUNK_SIZE {
            return Err(format!("its chunk at byte {start} is over the limit of 1 GiB; record smaller chunks").into());
        }
        bytes.reserve_exact(length as usize - bytes.len());
        reader.by_ref().take(length - Header::SIZE as u64).read_to_end(&mut bytes)?;
        let mut chunk = Chunk::parse(header, &bytes);
        if let Some(damage) = recording.read(&chunk, samples)? {
            chunk.ending = damage;
        }
        match chunk.ending {
            Ending::Whole => {}
            Ending::Unfinished => rows::warn(UNFINISHED),
            Ending::Cut => rows::warn(CUT),
            Ending::Damaged { offset, cause } => {
                return Err(format!("it is damaged at byte {}: {cause}", start + offset as u64).into());
            }
        }
        follows_unfinished = chunk.ending == Ending::Unfinished;
        start += length;
    }
    Ok(())
}

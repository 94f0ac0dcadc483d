//! `from-art`: the method traces of ART and Dalvik, as `Debug.startMethodTracing`, `am profile` and Android Studio
//! write them. A trace lists each method's entries and exits. ART's sampler makes those up from how a thread's stack
//! differs between two samples.
//!
//! A file is read twice. The [`survey`] finds what may come after the records that need it, such as names and the
//! clock. The [`replay`] then makes slices and samples.

mod call_stack;
mod header;
mod input;
mod methods;
mod own_times;
mod records;
mod replay;
mod summary;
mod survey;
#[cfg(test)]
mod tests;
mod times;

use input::Stop;
use replay::Replay;
use survey::Survey;
use tracehost_sdk::{
    Decoder, Recognizer, Result,
    rows::{self, Samples},
};

pub(crate) struct FromArt;
tracehost_sdk::plugin!(FromArt: decoder, recognizer);

impl Recognizer for FromArt {
    fn recognize(head: &[u8]) -> bool {
        summary::starts(head) || header::starts(head)
    }
}

impl Decoder for FromArt {
    fn decode() -> Result {
        Samples::of_each_artifact(read)
    }
}

fn read(artifact: usize, samples: &mut Samples) -> Result {
    let (survey, outcome) = Survey::of(artifact);
    if let Some(header) = survey.header {
        let mut replay = Replay::new(&survey, header, samples);
        // Damage stops it where it stopped the survey.
        if let Err(Stop::Failed(error)) = records::read(artifact, survey.layout, &mut replay) {
            return Err(error);
        }
        replay.finish()?;
    }
    survey.summary.report();
    match outcome {
        Ok(()) => {}
        Err(Stop::Cut) => rows::warn("it is cut short, as when an app is killed before its trace is stopped"),
        Err(Stop::Damaged { offset, cause }) => return Err(format!("it is damaged at byte {offset}: {cause}").into()),
        Err(Stop::Failed(error)) => return Err(error),
    }
    Ok(())
}

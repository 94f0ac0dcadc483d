//! `from-callgrind`: the text that callgrind and cachegrind write, and Xdebug, pyprof2calltree and pprof after them.
//!
//! It has the own cost of each source line, and the cost of each call from one function to another. No stack follows
//! from those, so each sample has one frame, and the calls are left out.

mod costs;
mod events;
mod line;
mod names;
mod reader;
#[cfg(test)]
mod tests;
mod writer;

use line::Line;
use reader::{LastLine, Reader};
use tracehost_sdk::{Decoder, Recognizer, Result, decoding, rows::Samples};

pub(crate) struct FromCallgrind;
tracehost_sdk::plugin!(FromCallgrind: decoder, recognizer);

/// A file is not taken for this format if more than one of so many lines is not understood.
const LINES_PER_UNKNOWN: usize = 20;

impl Recognizer for FromCallgrind {
    fn recognize(head: &[u8]) -> bool {
        let lines: Vec<Option<Line>> = decoding::first_lines(head).into_iter().map(Line::parse).collect();
        let mut header = lines.iter().flatten().take_while(|line| matches!(line, Line::Header { .. } | Line::Blank));
        let has_events = header.any(|line| matches!(line, Line::Header { key: b"events", .. }));
        let unknown = lines.iter().filter(|line| line.is_none()).count();
        has_events && unknown * LINES_PER_UNKNOWN <= lines.len()
    }
}

impl Decoder for FromCallgrind {
    fn decode() -> Result {
        Samples::of_each_artifact(read)
    }
}

fn read(artifact: usize, samples: &mut Samples) -> Result {
    let mut reader = Reader::new(samples);
    let outcome = decoding::for_each_line(artifact, |line| reader.read_line(line));
    if let Ok(has_line_end) = outcome {
        reader.report_cut(if has_line_end { LastLine::Ended } else { LastLine::Open });
    }
    reader.finish()?;
    outcome.map(drop)
}

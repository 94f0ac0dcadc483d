//! Finding long runs of samples on all cores, so that the first pass can step over them. On two cores that saves
//! 13% of the `dwarf` benchmark.
//!
//! A record's start is known only from the record before, so a thread that begins in the middle of the file must
//! guess. A run is right if its first record is, and the first pass uses only those whose start it arrives at itself.

use super::{
    attr::Attrs,
    records::{CHUNK_BYTES, Frame, Window, kind},
    sample::RawSample,
};
use crate::{Result, bytes::Bytes, in_order};
use foldhash::HashMap;
use std::ops::Range;
use tracehost_model::FileRange;

const SEGMENT_BYTES: u64 = 16 << 20;
/// A shorter run is not worth keeping.
const MIN_RUN_BYTES: u64 = 64 << 10;
/// After this many records that are no sample, a segment is left to the first pass.
const MAX_OTHER_RECORDS: usize = 4096;
/// The most that a sample takes.
const LARGEST_SAMPLE: usize = 64 << 10;
const RECORD_ALIGNMENT: usize = 8;

/// Records that the first pass would find nothing in but samples.
#[derive(Debug, PartialEq)]
pub(super) struct SampleRun {
    pub place: Range<u64>,
    pub last_sample: Range<u64>,
}

/// The frame of a record that perf itself could have written.
#[inline]
fn plain_frame(bytes: Bytes) -> Option<Frame> {
    Frame::parse(bytes)
        .filter(|frame| frame.is_plausible() && frame.kind < kind::SIMPLEPERF_START && frame.payload == 0)
}

/// Where a sample seems to start. The unfilled part of a copied stack holds what was in the kernel's ring before, with
/// whole rows of older samples. So the guess is the latest one that another record follows.
fn guess_start(bytes: Bytes, attrs: &Attrs) -> Option<usize> {
    let time_at = |at: usize| {
        let mut rest = bytes.at(at)?;
        let frame = plain_frame(rest).filter(|frame| frame.kind == kind::SAMPLE)?;
        let body = rest.part(frame.size)?.at(8)?;
        plain_frame(rest)?;
        Some(attrs.list.get(attrs.of_sample(body)).and_then(|attr| RawSample::parse(attr, body)).map(|raw| raw.time))
    };
    let starts = (0..LARGEST_SAMPLE).step_by(RECORD_ALIGNMENT);
    let (_, start) = starts.filter_map(|at| Some((time_at(at)?, at))).max()?;
    Some(start)
}

fn runs_in(segment: Range<u64>, window: &mut Window, attrs: &Attrs, big_endian: bool) -> Result<Vec<SampleRun>> {
    let mut runs = Vec::<SampleRun>::new();
    let head = Bytes::new(window.get(segment.start, 3 * LARGEST_SAMPLE)?, big_endian);
    let Some(start) = guess_start(head, attrs) else { return Ok(runs) };
    let mut at = segment.start + start as u64;
    let mut others = 0;
    while at < segment.end
        && others < MAX_OTHER_RECORDS
        && let Some(frame) = plain_frame(Bytes::new(window.get(at, 16)?, big_endian))
        && frame.size <= window.file.length - at
    {
        let record = at..at + frame.size;
        at = record.end;
        let open = runs.last_mut().filter(|run| run.place.end == record.start);
        let open = open.filter(|run| record.start - run.place.start < CHUNK_BYTES);
        match (frame.kind, open) {
            (kind::SAMPLE, Some(run)) => *run = SampleRun { place: run.place.start..at, last_sample: record },
            (kind::SAMPLE, None) => runs.push(SampleRun { place: record.clone(), last_sample: record }),
            (kind::FINISHED_ROUND, Some(run)) => run.place.end = at,
            _ => others += 1,
        }
        if frame.kind == kind::SAMPLE {
            window.expect_records_of(frame.size);
        }
    }
    runs.retain(|run| run.place.end - run.place.start >= MIN_RUN_BYTES);
    Ok(runs)
}

/// The runs in some records, by their starts.
pub(super) fn find_runs(data: &FileRange, attrs: &Attrs, big_endian: bool) -> Result<HashMap<u64, SampleRun>> {
    let mut all = HashMap::default();
    if data.length <= SEGMENT_BYTES {
        return Ok(all);
    }
    let segment = |index: usize| index as u64 * SEGMENT_BYTES..data.length.min((index as u64 + 1) * SEGMENT_BYTES);
    in_order(
        data.length.div_ceil(SEGMENT_BYTES) as usize,
        || Window::new(data.for_thread()),
        |window, index| runs_in(segment(index), window, attrs, big_endian),
        |runs| {
            all.extend(runs.into_iter().map(|run| (run.place.start, run)));
            Ok(())
        },
    )?;
    Ok(all)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;

    fn record(kind: u32, size: u16) -> Vec<u8> {
        let mut bytes = [&kind.to_le_bytes()[..], &[0, 0], &size.to_le_bytes()].concat();
        bytes.resize(size.into(), 0xee);
        bytes
    }

    #[test]
    fn a_search_from_inside_a_sample_finds_the_next_and_no_run_holds_another_record() {
        let samples = record(kind::SAMPLE, 8000).repeat(20);
        let parts = [&samples[..], &record(kind::FINISHED_ROUND, 8), &samples, &record(kind::MMAP2, 80), &samples];
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&parts.concat()).unwrap();
        let mut window = Window::new(FileRange::whole(file).unwrap());
        let expected = [
            SampleRun { place: 64_000..320_008, last_sample: 312_008..320_008 },
            SampleRun { place: 320_088..480_088, last_sample: 472_088..480_088 },
        ];
        assert_eq!(runs_in(16..480_088, &mut window, &Attrs::default(), false).unwrap(), expected);
    }
}

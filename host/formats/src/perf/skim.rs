//! Finding long runs of samples on all cores, so that the first pass can step over them. On two cores that halves it.
//!
//! A record's start is known only from the record before, so a thread that begins in the middle of the file must
//! guess. A run is right if its first record is, and the first pass uses only those whose start it arrives at itself.

use super::records::{CHUNK_BYTES, Frame, Window, kind};
use crate::{Result, bytes::Bytes, in_order};
use foldhash::HashMap;
use std::ops::Range;
use tracehost_model::FileRange;

const SEGMENT_BYTES: u64 = 16 << 20;
/// A shorter run is not worth keeping.
const MIN_RUN_BYTES: u64 = 64 << 10;
/// After this many words and records that are no sample, a segment is left to the first pass.
const MAX_MISSES: usize = 16 << 10;
const RECORD_ALIGNMENT: u64 = 8;

/// Records that the first pass would find nothing in but samples.
#[derive(Debug, PartialEq)]
pub(super) struct SampleRun {
    pub place: Range<u64>,
    pub last_sample: Range<u64>,
}

/// The frame of a record that could start at `at`, and that perf itself could have written.
#[inline]
fn frame_at(at: u64, window: &mut Window, big_endian: bool) -> Result<Option<Frame>> {
    let frame = Frame::parse(Bytes::new(window.get(at, 16)?, big_endian));
    let frame = frame.filter(|frame| frame.is_plausible() && frame.kind < kind::SIMPLEPERF_START);
    Ok(frame.filter(|frame| frame.payload == 0 && frame.size <= window.file.length - at))
}

/// Whether a sample seems to start at `at`, and another record after it.
fn seems_a_start(at: u64, window: &mut Window, big_endian: bool) -> Result<bool> {
    match frame_at(at, window, big_endian)? {
        Some(frame) if frame.kind == kind::SAMPLE => Ok(frame_at(at + frame.size, window, big_endian)?.is_some()),
        _ => Ok(false),
    }
}

fn runs_in(segment: Range<u64>, window: &mut Window, big_endian: bool) -> Result<Vec<SampleRun>> {
    let mut runs = Vec::<SampleRun>::new();
    let mut misses = 0;
    let mut is_in_step = false;
    let mut at = segment.start;
    window.expect_records_of(0);
    while at < segment.end && misses < MAX_MISSES {
        is_in_step = is_in_step || seems_a_start(at, window, big_endian)?;
        let Some(frame) = frame_at(at, window, big_endian)?.filter(|_| is_in_step) else {
            window.expect_records_of(0);
            is_in_step = false;
            misses += 1;
            at += RECORD_ALIGNMENT;
            continue;
        };
        let record = at..at + frame.size;
        at = record.end;
        let open = runs.last_mut().filter(|run| run.place.end == record.start);
        let open = open.filter(|run| record.start - run.place.start < CHUNK_BYTES);
        match (frame.kind, open) {
            (kind::SAMPLE, Some(run)) => *run = SampleRun { place: run.place.start..at, last_sample: record },
            (kind::SAMPLE, None) => runs.push(SampleRun { place: record.clone(), last_sample: record }),
            (kind::FINISHED_ROUND, Some(run)) => run.place.end = at,
            _ => misses += 1,
        }
        if frame.kind == kind::SAMPLE {
            window.expect_records_of(frame.size);
        }
    }
    runs.retain(|run| run.place.end - run.place.start >= MIN_RUN_BYTES);
    Ok(runs)
}

/// The runs in some records, by their starts.
pub(super) fn find_runs(data: &FileRange, big_endian: bool) -> Result<HashMap<u64, SampleRun>> {
    let mut all = HashMap::default();
    if data.length <= SEGMENT_BYTES {
        return Ok(all);
    }
    let segment = |index: usize| index as u64 * SEGMENT_BYTES..data.length.min((index as u64 + 1) * SEGMENT_BYTES);
    in_order(
        data.length.div_ceil(SEGMENT_BYTES) as usize,
        || Window::new(data.for_thread()),
        |window, index| runs_in(segment(index), window, big_endian),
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
        // A copied stack may have what looks like a header.
        bytes.extend([3, 0, 0, 0, 0, 0, 0, 0x20].repeat(usize::from(size) / 8 - 1));
        bytes
    }

    #[test]
    fn a_search_from_inside_a_sample_finds_the_next_and_no_run_holds_another_record() {
        let samples = record(kind::SAMPLE, 8000).repeat(10);
        let parts = [&samples[..], &record(kind::FINISHED_ROUND, 8), &samples, &record(kind::MMAP2, 80), &samples];
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&parts.concat()).unwrap();
        let mut window = Window::new(FileRange::whole(file).unwrap());
        let expected = [
            SampleRun { place: 8000..160_008, last_sample: 152_008..160_008 },
            SampleRun { place: 160_088..240_088, last_sample: 232_088..240_088 },
        ];
        assert_eq!(runs_in(16..240_088, &mut window, false).unwrap(), expected);
    }
}

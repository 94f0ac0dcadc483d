//! The file of `--interval`. Each line is the start of a stretch in nanoseconds, perhaps the pid of its run, and then
//! what was counted in it.

use crate::counts;
use std::collections::BTreeMap;
use tracehost_sdk::{
    Result, capture,
    decoding::for_each_line,
    rows::{self, Timeline},
    runs::Measure,
};

pub const ARTIFACT: &str = "stat.txt";

pub fn declare(clock: &str) -> Result {
    Ok(capture::declare(ARTIFACT, "stat-intervals", Some(clock))?)
}

struct Stretch {
    start: i64,
    pid: Option<i32>,
    measures: Vec<Measure>,
}

fn parse(line: &str) -> Option<Stretch> {
    let mut words = line.split_whitespace().peekable();
    let start = words.next()?.parse().ok()?;
    let pid = words.next_if(|word| !word.contains('=')).map(str::parse).transpose().ok()?;
    Some(Stretch { start, pid, measures: words.map(counts::parse).collect::<Option<_>>()? })
}

pub fn decode() -> Result {
    let mut tracks = BTreeMap::new();
    let mut timeline = Timeline::default();
    for_each_line(0, |line| {
        let Some(Stretch { start, pid, measures }) = parse(&String::from_utf8_lossy(line)) else { return Ok(false) };
        for measure in measures.iter().filter(|measure| measure.coverage > 0.0) {
            let add = || match pid {
                Some(pid) => rows::add_process_track(pid, &measure.name, "counter", &measure.unit),
                None => rows::add_track(&measure.name, "counter", &measure.unit),
            };
            timeline.counter(*tracks.entry((pid, measure.name.clone())).or_insert_with(add), start, measure.value)?;
        }
        Ok(true)
    })?;
    timeline.finish()
}

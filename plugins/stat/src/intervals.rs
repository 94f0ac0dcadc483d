//! The file of `--interval`. Each line is the start of a stretch in nanoseconds, and then what was counted in it.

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

fn parse(line: &str) -> Option<(i64, Vec<Measure>)> {
    let mut words = line.split_whitespace();
    Some((words.next()?.parse().ok()?, words.map(counts::parse).collect::<Option<_>>()?))
}

pub fn decode() -> Result {
    let mut tracks = BTreeMap::new();
    let mut timeline = Timeline::default();
    for_each_line(0, |line| {
        let Some((time, measures)) = parse(&String::from_utf8_lossy(line)) else { return Ok(false) };
        for measure in measures.iter().filter(|measure| measure.coverage > 0.0) {
            let add = || rows::add_track(&measure.name, "counter", &measure.unit);
            timeline.counter(*tracks.entry(measure.name.clone()).or_insert_with(add), time, measure.value)?;
        }
        Ok(true)
    })?;
    timeline.finish()
}

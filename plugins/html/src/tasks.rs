//! The page's threads, and its clock.

use foldhash::HashMap;
use serde_json::{Value, json};
use std::ops::Range;
use tracehost_sdk::{
    Result,
    view::{Source, Thread, View},
};

pub struct Tasks {
    /// Each thread once, under its last name.
    threads: Vec<Thread>,
    /// By row of the profile's threads.
    of_row: Vec<u32>,
    /// By input: the time that the page shows as 0.
    origins: Vec<u64>,
    /// How long the longest input is.
    pub length: u64,
}

/// Inputs that overlap were recorded together, and share an origin. Others are each shown from their own start.
fn origins(ranges: &[Range<u64>]) -> Vec<u64> {
    let overlapping = |own: &Range<u64>| {
        ranges.iter().filter(|other| (other.start..=other.end).contains(&own.start)).map(|other| other.start).min()
    };
    ranges.iter().map(|own| overlapping(own).unwrap_or(own.start)).collect()
}

impl Tasks {
    pub fn read(view: &View) -> Result<Self> {
        let mut threads = Vec::new();
        let mut of_row = Vec::new();
        let mut known = HashMap::default();
        for thread in view.threads()? {
            let index = *known.entry(thread.identity).or_insert(threads.len());
            if index == threads.len() {
                threads.push(thread);
            } else {
                threads[index] = thread;
            }
            of_row.push(index as u32);
        }
        let time = |source: &Source, key| source.get(key).and_then(|time| time.parse().ok()).unwrap_or(0);
        let ranges: Vec<_> =
            view.sources().iter().map(|source| time(source, "start-ns")..time(source, "end-ns")).collect();
        let origins = origins(&ranges);
        let length =
            ranges.iter().zip(&origins).map(|(range, origin)| range.end.saturating_sub(*origin)).max().unwrap_or(0);
        Ok(Self { threads, of_row, origins, length })
    }

    /// The page's thread for a row of the profile's, if that is one.
    #[inline]
    pub fn of_row(&self, row: usize) -> Option<u32> {
        self.of_row.get(row).copied()
    }

    #[inline]
    pub fn get(&self, thread: u32) -> &Thread {
        &self.threads[thread as usize]
    }

    /// A time of an input, on the page's clock.
    #[inline]
    pub fn time(&self, input: u32, time: u64) -> u64 {
        time.saturating_sub(self.origins[input as usize])
    }

    pub fn json(&self) -> Value {
        let describe = |Thread { source, pid, tid, name, process_name, is_idle, .. }: &Thread| json!({"name": name, "pid": pid, "tid": tid, "process": process_name, "input": source, "idle": is_idle});
        self.threads.iter().map(describe).collect()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_inputs_that_overlap_share_an_origin() {
        assert_eq!(super::origins(&[15..30, 10..20, 100..110]), [10, 10, 100]);
    }
}

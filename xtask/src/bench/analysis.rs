//! What users do with recordings: merging many, and the page.

use super::{export, measure::Bench, perf_data::PerfData, recordings::Recording};
use anyhow::Result;
use std::{fmt::Write, fs};

pub const BUILD_ROUNDS: &str = "cc -O2 -g -o rounds \"$ROOT\"/xtask/src/bench/workloads/rounds.c";
const BROWSER: &str = "python3 \"$ROOT/tests/tools/page\" chromium";

/// A trace of ten threads, each with frames of ten nested slices.
fn slices(count: u64) -> Result<String> {
    let mut trace = String::from("# tracer: nop\n");
    for mark in 0..2 * count {
        let tid = 100 + mark / 20 % 10;
        let step = mark % 20;
        let text = if step < 10 { format!("B|100|step {}", mark * 7 % 500) } else { "E|100".into() };
        let seconds = 1 + mark * 5 / 1_000_000;
        let microseconds = mark * 5 % 1_000_000;
        writeln!(trace, "app-{tid} (100) [000] ...1 {seconds}.{microseconds:06}: tracing_mark_write: {text}")?;
    }
    Ok(trace)
}

impl Bench {
    /// Each capture is a recording of its own, with its own copies of the binaries.
    pub fn merge(&self) -> Result<()> {
        self.output(BUILD_ROUNDS)?;
        self.output(
            "mkdir -p fleet; for n in $(seq 400); do
               [ -d fleet/$n ] || tracehost run perf -q -o fleet/$n -- ./rounds 10
             done",
        )?;
        for (count, times) in [(400, 1), (2000, 5)] {
            let inputs = format!("$(for _ in $(seq {times}); do printf -- '-i %s ' fleet/*; done)");
            let line = format!("ulimit -n 1024; tracehost run folded -q {inputs} -o out; grep -q 'main;multiply' out");
            self.compare(&format!("Merge {count} captures"), &line, &[])?;
        }
        Ok(())
    }

    pub fn page(&self) -> Result<()> {
        let tidy = |json: String| json.trim().replace(['{', '}', '"'], "");
        let input = self.recording(Recording::Stacks)?;
        self.output(&format!("tracehost run html -q --force -i {input} -o page.html"))?;
        let times = self.output(&format!("{BROWSER} times.stack_times page.html layout"))?;
        self.note("page.html", &format!("milliseconds in Chromium: {}", tidy(times)))?;

        fs::write(self.folder.join("slices.txt"), slices(10_000_000)?)?;
        self.output("tracehost run html -q --force -i slices.txt -o slices.html; rm slices.txt")?;
        let times = self.output(&format!("{BROWSER} times.slice_times slices.html"))?;
        self.note("slices.html", &format!("ten million slices, milliseconds: {}", tidy(times)))
    }

    /// Flame graphs of short-lived threads, with and without a root for each.
    pub fn threads(&self) -> Result<()> {
        for count in [100_000, 1_000_000] {
            let mut perf = PerfData::default();
            for tid in 1..=count {
                perf.thread(1, tid, b"short").samples(&[u64::from(tid % 1000), 2, 3], 3);
            }
            fs::write(self.folder.join("threads.data"), perf.bytes())?;
            let peer = ("with one root", export("flamegraph", "threads.data"));
            let line = export("flamegraph --root thread", "threads.data");
            self.compare(&format!("`flamegraph --root thread`, {count} threads"), &line, &[peer])?;
        }
        Ok(fs::remove_file(self.folder.join("threads.data"))?)
    }
}

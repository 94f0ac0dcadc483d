//! What `heap` costs and how right it is, beside heaptrack.

use super::measure::Bench;
use anyhow::{Context, Result};
use serde_json::Value;
use std::{collections::BTreeMap, time::Instant};

/// Default runs are compared with plain ones to a few percent, which takes many pairs.
const ROUNDS: usize = 15;
const SOURCES: &str = "$ROOT/xtask/src/bench/workloads";
const VARIABLES: &str = "export PYTHONMALLOC=malloc PYTHONHASHSEED=0";
const LEAST_SHARE: f64 = 0.1;
const LEAST_ALLOCATIONS: f64 = 10_000.0;

fn python(rounds: u32) -> String {
    format!("/usr/bin/python3 {SOURCES}/allocating.py {rounds}")
}

/// Seconds.
#[derive(Clone, Copy)]
struct Times {
    /// From the program's start to its end.
    program: f64,
    /// With the profiler's own start and finish.
    whole: f64,
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// By function: an event's weight in it and in all that it calls. The empty name has the event's own.
type Totals = BTreeMap<String, f64>;

impl Bench {
    fn timed(&self, script: &str) -> Result<f64> {
        let start = Instant::now();
        self.output(&format!("{VARIABLES}; {script}"))?;
        Ok(start.elapsed().as_secs_f64())
    }

    fn recorded(&self, collector: &str, capture: &str, command: &str) -> Result<Times> {
        let whole =
            self.timed(&format!("tracehost run {collector} -q --fail-with-command --force -o {capture} -- {command}"))?;
        let description: Value = serde_json::from_str(&self.output(&format!("cat {capture}/capture.json"))?)?;
        Ok(Times { program: description["runs"][0]["wall_ns"].as_f64().context("it has no run")? / 1e9, whole })
    }

    /// A line of heaptrack's summary, such as `total runtime: 1.50s.`.
    fn heaptrack_says(&self, label: &str) -> Result<f64> {
        let summary = self.output("cat peer.txt")?;
        let rest = summary.lines().find_map(|line| line.strip_prefix(label)).context("heaptrack has no summary")?;
        Ok(rest.trim().split(['s', ' ']).next().unwrap_or_default().parse()?)
    }

    fn with_heaptrack(&self, command: &str) -> Result<Times> {
        let whole = self.timed(&format!("rm -f peer.*; heaptrack -o peer {command}"))?;
        self.output(
            "heaptrack_print --disable-builtin-suppressions -p 0 -a 0 -T 0 --flamegraph-cost-type leaked -F leaks \
               peer.* >summary
             mv summary peer.txt",
        )?;
        Ok(Times { program: self.heaptrack_says("total runtime:")?, whole })
    }

    fn totals(&self, capture: &str, event: &str) -> Result<Totals> {
        let line =
            format!("tracehost run report -q --format json --order total --sort symbol --event {event} -i {capture}");
        let report: Value = serde_json::from_str(&self.output(&line)?)?;
        let section = &report["events"][0];
        let rows = section["rows"].as_array().into_iter().flatten();
        let named = rows.filter_map(|row| Some((row["symbol"].as_str()?.into(), row["total_period"].as_f64()?)));
        Ok(named.chain([(String::new(), section["period"].as_f64().unwrap_or(0.0))]).collect())
    }

    /// How many functions are held to the exact totals, and the worst error among them in any capture, in percent.
    fn worst_error(&self, event: &str, captures: &[String]) -> Result<(usize, f64)> {
        let counts = self.totals("exact", "allocations")?;
        let mut exact = self.totals("exact", event)?;
        let least = exact[""] * LEAST_SHARE;
        exact.retain(|function, bytes| {
            *bytes >= least && counts.get(function).is_some_and(|count| *count >= LEAST_ALLOCATIONS)
        });
        let mut worst = 0.0;
        for capture in captures {
            let sampled = self.totals(capture, event)?;
            let errors = exact.iter().map(|(function, bytes)| sampled.get(function).unwrap_or(&0.0) / bytes - 1.0);
            worst = errors.fold(worst, |worst: f64, error| worst.max(100.0 * error.abs()));
        }
        Ok((exact.len(), worst))
    }

    fn heap_of(&self, name: &str, command: &str) -> Result<()> {
        let captures = Vec::from_iter((0..ROUNDS).map(|round| format!("sampled{round}")));
        let mut alone = Vec::new();
        let mut ratios = Vec::new();
        for capture in &captures {
            let plain = self.recorded("stat", "out", command)?.program;
            ratios.push(self.recorded("heap", capture, command)?.program / plain);
            alone.push(plain);
        }
        let alone = median(alone);
        println!("| {name}, alone {alone:.2} s: by default | {:+.1}% | | | | | |", 100.0 * (median(ratios) - 1.0));

        let ours = self.recorded("heap --exact", "exact", command)?;
        let peer = self.with_heaptrack(command)?;
        let describe = |times: Times| format!("{:.1} times, {:.2} s in all", times.program / alone, times.whole);
        println!(
            "| `--exact` | {} | | heaptrack | {} | | {:.2} |",
            describe(ours),
            describe(peer),
            peer.whole / ours.whole
        );

        let peers_count = self.heaptrack_says("calls to allocation functions:")?;
        println!("| Allocations | {} | | heaptrack | {peers_count} | | |", self.totals("exact", "allocations")?[""]);
        let peers_leaks = self.output("awk '{ sum += $NF } END { printf \"%d\", sum }' leaks")?;
        println!("| Leaked bytes | {} | | heaptrack | {peers_leaks} | | |", self.totals("exact", "leaked")?[""]);
        for event in ["allocated", "peak", "leaked"] {
            let (functions, worst) = self.worst_error(event, &captures)?;
            println!(
                "| Worst error of `{event}`, in {functions} functions and {ROUNDS} runs | {worst:.1}% | | | | | |"
            );
        }
        Ok(())
    }

    pub(super) fn heap(&self) -> Result<()> {
        self.output(&format!("c++ -O2 -g -pthread -o allocating {SOURCES}/allocating.cpp"))?;
        self.heap_of("CPython", &python(10))?;
        // heaptrack follows no child, and clang compiles in one process. On GCC's cc1plus, heaptrack 1.4 aborts.
        self.heap_of("A C++ compile", &format!("clang++ -O1 -c {SOURCES}/allocating.cpp -o object"))?;
        self.heap_of("16 threads", "./allocating 600000")?;
        for flags in ["", "--exact"] {
            for (capture, rounds) in [("short", 4), ("long", 40)] {
                self.recorded(&format!("heap {flags}"), capture, &python(rounds))?;
            }
            let report = |capture| format!("tracehost run report -q -i {capture} -o out");
            self.compare(
                &format!("`report` of `heap {flags}`, ten times CPython's run"),
                &report("long"),
                &[("once", report("short"))],
            )?;
        }
        Ok(())
    }
}

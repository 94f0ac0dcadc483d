//! `diff` as a regression gate, on captures whose costs are planted.

use crate::support::{perf_data::*, *};
use serde_json::json;

/// How much the runs of one program differ, in percent.
const STEADY: [usize; 6] = [100, 102, 99, 101, 98, 100];
const NOISY: [usize; 6] = [100, 150, 60, 140, 70, 80];

/// A capture of repeated runs. `costs` are the samples of `big`, `medium` and `small` in a usual run.
fn capture(sandbox: &Sandbox, name: &str, costs: [usize; 3], runs: [usize; 6], status: &str) {
    let mut perf = PerfData::default();
    for (pid, percent) in (10..).zip(runs) {
        perf.thread(pid, pid, b"app").map(0x1000, 0x100, 0, "//anon");
        for (address, cost) in [0x1000, 0x1010, 0x1020].into_iter().zip(costs) {
            perf.samples(&[address], cost * percent / 100);
        }
        sandbox.write(&format!("perf-{pid}.map"), "1000 10 big\n1010 10 medium\n1020 10 small\n");
    }
    let description = json!({
        "version": 1, "complete": true,
        "artifacts": [{"name": "perf.data", "plugin": "perf", "format": "perf"}],
        "notes": {"command-status": status, "command-runs": "10 11 12 13 14 15 16"},
    });
    sandbox.write(&format!("{name}/perf.data"), perf.bytes());
    sandbox.write(&format!("{name}/capture.json"), description.to_string());
}

fn gate(after: [usize; 3], runs: [usize; 6], status: &str, more: &str) -> Ran {
    let sandbox = Sandbox::new();
    capture(&sandbox, "before", [700, 250, 50], runs, "0");
    capture(&sandbox, "after", after, runs, status);
    sandbox.run(&format!("run diff -i before -i after --symfs . --fail-slower 10% --function-slower 50% {more}"))
}

#[test]
fn a_program_that_got_uniformly_slower_fails_and_one_that_got_faster_passes() {
    gate([910, 325, 65], STEADY, "0", "").ends(1, "(+30.0%)").ends(1, "big went from");
    gate([210, 250, 50], STEADY, "0", "").ok().prints("-70.");
    gate([700, 250, 50], STEADY, "0", "").ok().prints("from 6 and 6 runs");
}

#[test]
fn a_small_function_that_doubled_fails_by_name() {
    assert!(!gate([700, 250, 100], STEADY, "0", "").ends(1, "small went from").err.contains("a run went"));
}

#[test]
fn a_benchmark_that_crashed_fails() {
    gate([7, 2, 0], STEADY, "139", "").ends(1, "the command of after ended with status 139");
}

#[test]
fn growth_within_the_spread_of_the_runs_is_noise() {
    gate([840, 300, 60], NOISY, "0", "").ok().prints("noise");
    gate([840, 300, 60], STEADY, "0", "").ends(1, "a run went from");
}

#[test]
fn every_format_shows_the_cost_of_a_run() {
    let slower = |format: &str| gate([1400, 250, 50], STEADY, "0", &format!("--format {format}")).ends(1, "big");
    let report: serde_json::Value = serde_json::from_str(&slower("json").out).unwrap();
    assert_eq!([&report["before"]["runs"], &report["slower"]], [&json!(6), &json!(true)]);
    assert_eq!([&report["rows"][0]["before"]["cost"], &report["rows"][0]["after"]["cost"]], [700_000.0, 1_400_000.0]);
    slower("markdown").prints("**Failed:**").prints("| `big` |").prints("| 700000 | 1400000 | +100.0% |");
    slower("svg").prints("big (1400000, ").prints("was 700000");
}

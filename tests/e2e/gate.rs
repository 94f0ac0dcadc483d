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
fn growth_within_the_spread_of_the_runs_is_inconclusive() {
    gate([840, 300, 60], NOISY, "0", "").ends(3, "runs of each would settle it").prints("noise");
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

/// A capture whose runs were measured, each with these milliseconds of wall time and of CPU time.
fn measured(sandbox: &Sandbox, name: &str, runs: &[[u64; 2]], load: f64) {
    let run = |[wall, cpu]: &[u64; 2]| json!({"wall_ns": wall * 1_000_000, "user_ns": 0, "system_ns": cpu * 1_000_000, "max_rss_bytes": 1, "exit_status": 0});
    let notes = json!({"command-status": "0", "machine-load": load.to_string()});
    let description =
        json!({"version": 1, "complete": true, "notes": notes, "runs": Vec::from_iter(runs.iter().map(run))});
    sandbox.write(&format!("{name}/capture.json"), description.to_string());
}

#[test]
fn either_of_wall_time_and_cpu_time_fails_the_gate_unless_a_metric_is_chosen() {
    let sandbox = Sandbox::new();
    for (name, [wall, cpu]) in [("before", [400, 200]), ("sleeps", [900, 200]), ("works", [400, 300])] {
        measured(&sandbox, name, &[0, 2, 1, 3, 1].map(|noise| [wall + noise, cpu + noise]), 0.0);
    }
    let gate = |more: &str| sandbox.run(&format!("run diff --fail-slower 3% -i before -i {more}"));
    assert!(!gate("sleeps").ends(1, "(+124.6%) in wall time").err.contains("CPU"));
    assert!(!gate("works").ends(1, "in CPU time").err.contains("wall"));
    gate("sleeps --metric cpu,rss").ok().prints("99% confidence interval").prints("could have seen");
    gate("works --metric system").ends(1, "in system time");
    gate("works --metric cycles").ends(1, "before has no `cycles` to compare; there is wall, cpu");
    let report: serde_json::Value = serde_json::from_str(&gate("works --format json").out).unwrap();
    assert_eq!([&report["verdict"], &report["metrics"][0]["verdict"]], ["failed", "passed"]);
    let [low, high] = [0, 1].map(|end| report["metrics"][1]["interval_percent"][end].as_f64().unwrap());
    assert!(40.0 < low && low < 49.0 && 50.0 < high && high < 60.0, "{report}");
}

#[test]
fn a_command_does_not_fail_against_itself_because_the_machine_got_busier() {
    let sandbox = Sandbox::new();
    measured(&sandbox, "idle", &[[200, 200], [201, 201], [202, 202], [200, 200]], 0.0);
    measured(&sandbox, "busy", &[[410, 230], [420, 232], [400, 229], [415, 231]], 1.0);
    let gate = |more: &str| sandbox.run(&format!("run diff --fail-slower 3% {more}"));
    gate("-i idle -i busy").ends(3, "the machine was busier during the second recording; --baseline would settle it");
    gate("-i idle -i busy --format markdown").prints("**Inconclusive:**");
    gate("-i busy -i idle").ends(3, "the machine was busier during the first recording; --baseline would settle it");
}

#[test]
fn memory_and_switches_are_not_taken_as_exact_in_a_single_run() {
    let sandbox = Sandbox::new();
    for (name, rss, switches) in [("before", 2_200_000, 6), ("same", 2_350_000, 11), ("more", 9_000_000, 9000)] {
        let measures = json!([{"name": "context-switches", "unit": "count", "value": switches}]);
        let run = json!({"max_rss_bytes": rss, "exit_status": 0, "measures": measures});
        let description = json!({"version": 1, "complete": true, "notes": {"command-status": "0"}, "runs": [run]});
        sandbox.write(&format!("{name}/capture.json"), description.to_string());
    }
    for metric in ["rss", "context-switches"] {
        let gate =
            |after: &str| sandbox.run(&format!("run diff --fail-slower 3% --metric {metric} -i before -i {after}"));
        gate("same").ends(3, "would settle it");
        gate("more").ends(1, "a run went from");
    }
}

#[test]
fn an_exact_amount_has_no_sampling_noise() {
    let sandbox = Sandbox::new();
    for (name, bytes, job) in
        [("before", 1_000_000, 110_000), ("after", 100_000_000, 410_000), ("near", 1_050_000, 115_000)]
    {
        sandbox.write(&format!("{name}.folded"), format!("main;keep {bytes}\n"));
        let slice = |name: &str, start: u64, length: u64| json!({"ph": "X", "pid": 1, "tid": 1, "name": name, "ts": start, "dur": length});
        sandbox.write(&format!("{name}.json"), json!([slice("all", 0, 900_000), slice("job 7", 10, job)]).to_string());
        sandbox.run(&format!("run from-folded --unit bytes + pprof -i {name}.folded -o {name}.pprof")).ok();
    }
    let gate = |more: &str| sandbox.run(&format!("run diff --fail-slower 3% {more}"));
    assert!(!gate("-i before.pprof -i after.pprof").ends(1, "from 1.00 MB to 100.00 MB").out.contains("  noise"));
    gate("-i before.pprof -i near.pprof").ends(1, "(+5.0%)");
    gate("-i before.json -i after.json --metric 'slice:job *'").ends(1, "from 0.110 s to 0.410 s");
    gate("-i before.json -i after.json --metric slice:all").ok();
    gate("-i before.json -i after.json --metric slice:absent").ends(1, "slice:all");
}

#[test]
fn a_gate_fails_even_if_nobody_reads_its_output() {
    let sandbox = Sandbox::new();
    sandbox.write("a.folded", "main 1000\n").write("b.folded", "main 9000\n");
    sandbox
        .sh("mkfifo pipe; exec 3<>pipe 4>pipe 3<&-; ! tracehost run diff -i a.folded -i b.folded --fail-slower 3% >&4");
}

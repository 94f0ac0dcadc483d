//! Real runs, measured and compared, as root and as an ordinary user.

use crate::{
    BUILD_WORK,
    support::{
        totals::{counter, items},
        user::User,
        *,
    },
};

const USERS: [User; 2] = [User::Root, User::Ordinary];
const BUILD_KERNEL: &str = "cc -O1 -g -o kernel $ROOT/tests/programs/kernel.c";

fn run_as(sandbox: &Sandbox, user: User, script: &str) -> Ran {
    sandbox.start_as(user, script).finish()
}

#[test]
fn counts_and_memory_agree_with_perf_stat_and_gnu_time() {
    let sandbox = Sandbox::new();
    let program = "dd if=/dev/zero of=/dev/null bs=40M count=3 status=none";
    let peer = |script: String| sandbox.sh(&script).out.trim().parse::<f64>().unwrap();
    let faults = peer(format!("perf stat -x, -e page-faults {program} 2>&1 | cut -d, -f1"));
    let kilobytes = peer(format!("command time -f %M {program} 2>&1"));
    for user in USERS {
        let report = run_as(&sandbox, user, &format!("tracehost run stat + report --format json -- {program}")).json();
        let run = &report["runs"][0];
        let cpu = (number(&run["user_ns"]) + number(&run["system_ns"])) as f64;
        assert!((counter(run, "page-faults") / faults - 1.0).abs() < 0.05, "{faults} {run}");
        assert!((number(&run["max_rss_bytes"]) as f64 / 1024.0 / kilobytes - 1.0).abs() < 0.02, "{kilobytes} {run}");
        assert!(counter(run, "task-clock") > cpu / 2.0 && counter(run, "task-clock") <= number(&run["wall_ns"]) as f64);
        assert_eq!(counter(run, "written-bytes"), f64::from(120 << 20));
    }
}

#[test]
fn a_running_process_is_counted_until_it_ends_and_its_intervals_add_up() {
    let sandbox = Sandbox::new();
    sandbox.sh(BUILD_WORK);
    let script = "(until [ -e c/capture.json ]; do sleep 0.05; done; sleep 1; exec ./work 500 0) &
                  tracehost run stat -p $! --interval 50ms -o c + chrome-json; tracehost run report --format json -i c";
    let report = sandbox.sh(script).json();
    let total = counter(&report, "task-clock");
    assert!(total > 4e8 && report["runs"] == serde_json::json!([]), "{report}");
    let events = sandbox.json("trace-events.json");
    let of_clock = items(&events["traceEvents"]).filter(|event| event["ph"] == "C" && event["name"] == "task-clock");
    let values = Vec::from_iter(
        of_clock.flat_map(|event| event["args"].as_object().unwrap().values()).map(|value| value.as_f64().unwrap()),
    );
    assert!(values.len() > 10 && values.iter().sum::<f64>() == total, "{values:?} {total}");
}

#[test]
fn the_gate_tells_more_work_from_the_same_and_samples_say_where() {
    let sandbox = Sandbox::new();
    sandbox.sh(BUILD_WORK);
    let gate = |after: &str| {
        let flags = "--baseline './work 60 20' --fail-slower 10% --metric cpu --no-inlines";
        sandbox.run(&format!("run perf -o c --force + diff {flags} -- ./work {after}"))
    };
    gate("60 20").ok().prints("interleaved");
    gate("60 60").ends(1, "a run went from").ends(1, "hot went from");

    let hot = |flags: &str| {
        let folded = sandbox.run(&format!("run folded -i c {flags}")).ok();
        assert_eq!(folded.err.contains("the runs of the baseline are left out"), flags.is_empty());
        100 * weight(&folded.out, ";hot") / weight(&folded.out, "")
    };
    assert!((42..58).contains(&hot("")) && (17..33).contains(&hot("--side baseline")));
}

#[test]
fn work_in_the_kernel_fails_the_gate_and_is_not_given_to_a_function_that_an_ordinary_user_can_sample() {
    let sandbox = Sandbox::new();
    sandbox.sh(BUILD_KERNEL);
    let run = |line: &str| run_as(&sandbox, User::Ordinary, &format!("tracehost run {line}"));
    run("perf + diff --baseline './kernel 20 10' --fail-slower 10% -- ./kernel 20 160").ends(1, "in CPU time");
    assert!(!run("perf + report -- ./kernel 20 600").ok().err.contains("--off-cpu"));

    let report = run("perf --off-cpu + report --format json -- ./kernel 100 400").json();
    assert_eq!(report["events"][1]["name"], "cpu-clock:u", "this needs kernel.perf_event_paranoid=2");
    let milliseconds = |name: &str| {
        let rows = items(&report["events"][0]["rows"]).filter(|row| row["symbol"] == name);
        rows.map(|row| number(&row["period"]) / 1_000_000).sum::<u64>()
    };
    assert!((80..130).contains(&milliseconds("compute")) && milliseconds("[kernel, not sampled]") > 370, "{report}");
}

#[test]
fn a_filter_does_not_blind_the_gate_to_sleep_or_to_the_kernel() {
    let sandbox = Sandbox::new();
    sandbox.sh(BUILD_KERNEL);
    let gate = |filter: &str, before: &str, after: &str| {
        let flags = format!("--repeat 5 --fail-slower 100% {filter} --baseline \"sh -c '{before}'\"");
        run_as(&sandbox, User::Ordinary, &format!("tracehost run perf + diff {flags} -- sh -c '{after}'"))
    };
    for filter in ["--no-idle", "--ignore absent", "--event cpu-clock"] {
        gate(filter, "./kernel 20 0; sleep 0", "./kernel 20 0; sleep 0.5").ends(1, "in wall time");
    }
    gate("--focus compute", "./kernel 50 10", "./kernel 50 400").ends(3, "does not sample").ends(3, "the filters keep");
}

#[test]
fn the_work_of_a_process_that_nobody_waits_for_is_the_runs() {
    let sandbox = Sandbox::new();
    sandbox.sh(BUILD_WORK);
    let orphan = "./work 200 0; dd if=/dev/zero of=/dev/null bs=40M count=1 status=none";
    sandbox.write(
        "detach",
        format!("pid=$( ({orphan}) >/dev/null & echo $!); while [ -d /proc/$pid ]; do sleep 0.05; done"),
    );
    for user in USERS {
        let report = run_as(&sandbox, user, "tracehost run stat + report --format json --repeat 2 -- sh detach").json();
        for run in items(&report["runs"]) {
            let cpu = number(&run["user_ns"]) + number(&run["system_ns"]);
            assert!(cpu >= 200_000_000 && number(&run["max_rss_bytes"]) > 40 << 20, "{run}");
            assert!((0.0..100.0).contains(&(counter(run, "written-bytes") - f64::from(40 << 20))), "{run}");
        }
    }
}

#[test]
fn the_intervals_of_a_side_add_up_to_its_counts() {
    let sandbox = Sandbox::new();
    let copy = |blocks: u32| format!("dd if=/dev/zero of=/dev/null bs=1M count={blocks} status=none");
    let runs = format!("--repeat 2 --baseline '{}' -- {}", copy(500), copy(2000));
    sandbox.run(&format!("run stat -e written-bytes --interval 20ms -o c {runs}")).ok();
    for (side, blocks) in [("command", 4000.0), ("baseline", 1000.0)] {
        sandbox.run(&format!("run chrome-json -i c --side {side} -o {side}.json")).ok();
        let events = sandbox.json(&format!("{side}.json"));
        let points = items(&events["traceEvents"]).filter(|event| event["ph"] == "C");
        let values = points.flat_map(|event| event["args"].as_object().unwrap().values());
        assert_eq!(values.map(|value| value.as_f64().unwrap()).sum::<f64>(), blocks * f64::from(1 << 20));
    }
}

#[test]
fn nothing_but_the_runs_is_in_a_recording_of_them() {
    let sandbox = Sandbox::new();
    sandbox.sh(BUILD_WORK);
    for user in USERS {
        let runs = "--repeat 3 --warmup 2 --prepare './work 50 0'";
        let line = format!("tracehost run perf --off-cpu {runs} + report --sort pid,comm --format json -- ./work 0 50");
        let report = run_as(&sandbox, user, &line).json();
        let wall = &report["events"][0];
        assert_eq!(Vec::from_iter(items(&wall["rows"]).map(|row| &row["comm"])), ["work"; 3], "{report}");
        assert_eq!(items(&report["trace"]["threads"]).count(), 3, "{report}");
        assert!(number(&wall["period"]) <= number(&report["wall_ns"]), "{report}");
    }
}

#[test]
fn a_trend_of_real_captures_names_the_function_behind_its_step() {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!(
        "{BUILD_WORK}; for n in $(seq -w 11); do tracehost run perf -o c$n -- ./work 100 $((10#$n > 6 ? 60 : 20)); done"
    ));
    let inputs = String::from_iter((1..=11).map(|number| format!(" -i c{number:02}")));
    let line = format!("run perf -o c12 + trend --metric cpu --no-inlines --format json {inputs} -- ./work 100 60");
    let trend = sandbox.run(&line).json();
    assert_eq!(Vec::from_iter(items(&trend["steps"]).map(|step| &step["input"])), ["c07"], "{trend}");
    assert_eq!([&trend["steps"][0]["functions"][0]["symbol"], &trend["inputs"][11]], ["hot", "c12"]);
}

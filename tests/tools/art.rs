//! ART's method traces, as tests/programs/method_trace.py writes them.

use crate::support::{totals::*, *};
use serde_json::{Value, json};

const WRITER: &str = "python3 $ROOT/tests/programs/method_trace.py";

/// Writes a trace, and gives what it holds.
fn write_trace(sandbox: &Sandbox, words: &str) -> Value {
    sandbox.sh(&format!("{WRITER} {words}")).json()
}

/// Each stack's weight in an event.
fn stacks(sandbox: &Sandbox, event: &str, file: &str) -> Value {
    let folded = sandbox.run(&format!("run folded --event {event} -i {file}")).ok().out;
    let lines = folded.lines().map(|line| line.rsplit_once(' ').unwrap());
    lines.map(|(stack, weight)| (stack, weight.parse::<u64>().unwrap())).collect()
}

/// One number of each row of a report's slices, by name.
fn slices(report: &Value, key: &str) -> Value {
    items(&report["trace"]["slices"]).map(|row| (row["name"].as_str().unwrap(), row[key].clone())).collect()
}

#[test]
fn every_layout_and_clock_gives_the_calls_and_own_times_of_the_run() {
    let sandbox = Sandbox::new();
    for layout in ["narrow", "regular", "streaming", "numbered", "method-first", "time-first"] {
        for (clock, events) in [("dual", &["cpu", "wall"][..]), ("wall", &["wall"]), ("thread-cpu", &["cpu"])] {
            let is_written = match layout {
                "narrow" => clock != "dual",
                "numbered" | "method-first" => clock != "thread-cpu",
                _ => true,
            };
            if !is_written {
                continue;
            }
            let truth = write_trace(&sandbox, &format!("--layout {layout} --clock {clock} in"));
            let report = sandbox.report("-i in");
            assert_eq!(report["findings"], json!([]), "{layout} {clock}");
            assert!(items(&report["events"]).map(|event| &event["name"]).eq(events), "{layout} {clock}");
            assert!(items(&report["events"]).all(|event| event["exact"] == true), "{layout} {clock}");
            for event in events {
                assert_eq!(stacks(&sandbox, event, "in"), truth[event], "{layout} {clock}");
            }
            if events.contains(&"wall") {
                assert_eq!(slices(&report, "count"), truth["calls"], "{layout} {clock}");
                assert_eq!(slices(&report, "total_ns"), truth["total"], "{layout} {clock}");
            }
        }
    }
}

#[test]
fn regular_and_streaming_traces_have_the_trace_processors_slices() {
    let sandbox = Sandbox::new();
    // The trace processor adds the signature to a name.
    let query = "select substr(name, 1, instr(name, ':') - 1), count(*), sum(dur), max(dur) from slice group by 1";
    for layout in ["regular", "streaming"] {
        write_trace(&sandbox, &format!("--layout {layout} in.trace"));
        let theirs = sandbox.sh(&format!("python3 $ROOT/tests/tools/browser.py perfetto in.trace \"{query}\"")).json();
        let report = sandbox.report("-i in.trace");
        let row = |row: &Value| json!([row["name"], row["count"], row["total_ns"], row["longest_ns"]]);
        let mut ours: Vec<Value> = items(&report["trace"]["slices"]).map(row).collect();
        ours.sort_by_key(Value::to_string);
        assert_eq!(ours.len(), 5);
        assert_eq!(json!(ours), theirs[0], "{layout}");
    }
}

#[test]
fn a_sampled_trace_is_not_taken_for_exact_and_each_kind_reaches_every_exporter() {
    let sandbox = Sandbox::new();
    let truth = write_trace(&sandbox, "--sampled --calls 300 sampled");
    assert!(items(&sandbox.report("-i sampled")["events"]).all(|event| event["exact"] == false));
    assert_eq!(stacks(&sandbox, "wall", "sampled"), truth["wall"]);
    write_trace(&sandbox, "instrumented");
    write_trace(&sandbox, "--clock thread-cpu timeless");
    for file in ["sampled", "instrumented", "timeless"] {
        assert!(assert_all_agree(&sandbox, &format!("-i {file}")) > 100);
    }
}

#[test]
fn dense_traces_of_deep_stacks_stay_within_a_plugins_limits_and_keep_their_totals() {
    let sandbox = Sandbox::new();
    for words in ["--calls 60000 --depth 300", "--calls 30000 --depth 300 --sampled", "--calls 30000 --depth 20000"] {
        sandbox.sh(&format!("{WRITER} --layout time-first --quiet {words} in"));
        let report = sandbox.report("-i in");
        let own_time: u64 = items(&report["trace"]["slices"]).map(|row| number(&row["self_ns"])).sum();
        assert_eq!(report["events"][1]["period"], own_time, "{words}");
    }
}

#[test]
fn a_trace_goes_through_html_annotate_and_diff_to_the_method_that_got_slower() {
    let sandbox = Sandbox::new();
    sandbox.sh("mkdir -p app/src/main/java; cp -r $ROOT/tests/programs/shop app/src/main/java");
    write_trace(&sandbox, "before");
    write_trace(&sandbox, "--tax 4 after");
    sandbox.run("run html --source app -o page.html -i after").ok();
    assert!(sandbox.read("page.html").contains("total * 17 + i % 5"));
    let annotated = sandbox.run("run annotate -i after").ends(0, "no line information in this recording");
    annotated.prints("total * 17 + i % 5").prints("calls  shop.Checkout.price");
    let table = sandbox.run("run diff -i before -i after").ok().out;
    assert!(table.lines().find(|line| line.contains("shop.")).unwrap().ends_with("shop.Checkout.tax"), "{table}");
}

#[test]
fn a_mapping_gives_a_traces_methods_their_own_names() {
    let sandbox = Sandbox::new();
    let truth = write_trace(&sandbox, "in");
    sandbox.write("mapping.txt", "store.Till -> shop.Checkout:\n    void levy() -> tax\n");
    let folded = sandbox.run("run proguard --mapping mapping.txt + folded -i in").ok().out;
    let expected = number(&truth["cpu"]["main;shop.Checkout.main;shop.Checkout.tax"]);
    assert_eq!(weight(&folded, "main;store.Till.main;store.Till.levy "), expected);

    sandbox.write("second.txt", "bank.Desk -> store.Till:\n");
    let twice = "run proguard --mapping mapping.txt + proguard --mapping second.txt";
    let report = sandbox.run(&format!("{twice} + report --format json -i in")).json();
    let calls = slices(&report, "count");
    assert_eq!(calls["bank.Desk.levy"], number(&truth["calls"]["shop.Checkout.tax"]));
    assert!(!calls.to_string().contains("shop.Checkout"), "{calls}");
    let within = sandbox.run(&format!("{twice} + folded --slice bank.Desk.levy -i in")).ok().out;
    assert_eq!(weight(&within, "main;bank.Desk.main;bank.Desk.levy "), expected);
}

#[test]
fn a_damaged_trace_gives_rows_or_an_error() {
    let sandbox = Sandbox::new();
    for (seed, layout) in (1..).zip(["regular", "streaming", "time-first"]) {
        write_trace(&sandbox, &format!("--layout {layout} whole"));
        damage(&sandbox, &sandbox.bytes("whole"), "in", "run report -i in", seed, 30);
    }
}

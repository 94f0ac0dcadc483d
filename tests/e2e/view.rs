//! Labels, signed weights, negative times and slices reach every exporter through one view.

use crate::{
    perfetto::{int, message, text},
    support::{perf_data::PerfData, trace_text::*, *},
};
use serde_json::{Value, json};

/// The strings of [`pprof`], by index.
const STRINGS: [&str; 13] =
    ["", "alloc", "bytes", "main", "grow", "shrink", "route", "/login", "/home", "size", "kB", "pprof::base", "true"];

fn string(word: &str) -> u64 {
    STRINGS.iter().position(|known| *known == word).unwrap() as u64
}

/// `grow` weighs 30 under `route=/login` and 10 under `route=/home` with `size=4 kB`. `shrink` weighs -20.
fn pprof() -> Vec<u8> {
    let route = |value| message(3, &[int(1, string("route")), int(2, string(value))]);
    let size = message(3, &[int(1, string("size")), int(3, 4), int(4, string("kB"))]);
    let sample = |function, weight: i64, labels: &[Vec<u8>]| {
        message(2, &[int(1, string(function)), int(1, string("main")), int(2, weight as u64), labels.concat()])
    };
    let mut parts = vec![
        message(1, &[int(1, string("alloc")), int(2, string("bytes"))]),
        sample("grow", 30, &[route("/login")]),
        sample("grow", 10, &[route("/home"), size]),
        sample("shrink", -20, &[]),
    ];
    for id in ["main", "grow", "shrink"].map(string) {
        parts.push(message(4, &[int(1, id), message(4, &[int(1, id)])]));
        parts.push(message(5, &[int(1, id), int(2, id)]));
    }
    parts.extend(STRINGS.map(|word| text(6, word)));
    parts.concat()
}

fn sorted_lines(text: &str) -> Vec<&str> {
    let mut lines: Vec<&str> = text.lines().collect();
    lines.sort_unstable();
    lines
}

/// These keys of each row of a report's first event.
fn rows(report: &Value, keys: &[&str]) -> Value {
    let rows = report["events"][0]["rows"].as_array().unwrap().iter();
    rows.map(|row| Value::from_iter(keys.iter().map(|key| row[key].clone()))).collect()
}

#[test]
fn labels_filter_and_group_samples_and_survive_pprof() {
    let sandbox = Sandbox::new();
    sandbox.write("p", pprof()).run("run pprof -o again -i p").ok();
    for input in ["p", "again"] {
        for (filter, expected) in [
            ("--label route=/login", "main;grow 30\n"),
            ("--label route=/*", "main;grow 40\n"),
            ("--label route=/login --label route=/home --label size=4", "main;grow 10\n"),
        ] {
            let folded = sandbox.run(&format!("run folded --event alloc {filter} -i {input}")).ok();
            assert_eq!(folded.out, expected, "{filter} of {input}");
        }
        let report = sandbox.report(&format!("--event alloc --sort label:route -i {input}"));
        assert_eq!(rows(&report, &["label:route", "period"]), json!([["/login", 30], [null, -20], ["/home", 10]]));
    }
    sandbox.run("run report --label route=/absent -i p").ends(0, "/login");
    sandbox.run("run report --sort label:rout -i p").ends(0, "label:rout matches nothing; the labels are: route, size");
    sandbox.run("run report --label route -i p").ends(2, "KEY=VALUE");
}

#[test]
fn negative_and_fractional_weights_are_kept_and_shares_are_of_their_sizes() {
    let sandbox = Sandbox::new();
    sandbox.write("p", pprof()).write("f", "main;half 0.5\nmain;less -1.5\nmain;more 2\n");
    assert_eq!(sorted_lines(&sandbox.run("run folded -i p").ok().out), ["main;grow 40", "main;shrink -20"]);
    assert_eq!(sorted_lines(&sandbox.run("run folded -i f").ok().out), sorted_lines(&sandbox.read("f")));
    sandbox.run("run report -i f").ok().prints("50.00%").prints("-37.50%").prints("12.50%");
    sandbox.run("run flamegraph -o - -i p").ok().prints("shrink (-20 bytes, -33.33%)");
    sandbox.run("run $ROOT/tests/frozen/top.wasm -i f").ends(0, "rounded");
}

#[test]
fn a_negative_cost_grows_by_its_size_and_a_change_of_sign_is_no_noise() {
    let sandbox = Sandbox::new();
    sandbox.write("a", "main;f -1000\nmain;g -6000\n").write("b", "main;f -1000\nmain;g -3000\n");
    let report = sandbox.run("run diff --format json --fail-slower 500% -i a -i b").json();
    assert_eq!([&report["rows"][0]["cost_change_percent"], &report["rows"][1]["cost_change_percent"]], [50.0, 0.0]);
    sandbox.write("c", "main;f 500\nmain;g -300\n").write("d", "main;f 500\nmain;g 300\n");
    sandbox.run("run diff --fail-above 5 -i c -i d").ends(1, "g grew from -37.50% to 37.50%");
    sandbox.run("run diff --format svg -o - -i c -i d").ends(1, "negative weights");
}

#[test]
fn fractional_weights_come_back_from_pprof_or_their_loss_is_told() {
    let sandbox = Sandbox::new();
    for (folded, expected) in [
        ("main;a 0.25\nmain;b 1.5\n", ["main;a 0.25", "main;b 1.5"]),
        ("main;a 20000000000000\nmain;b 2.25\n", ["main;a 20000000000000", "main;b 2"]),
    ] {
        sandbox.write("f", folded).run("run pprof -o p --force -i f").ok();
        assert_eq!(sorted_lines(&sandbox.run("run folded -i p").ok().out), expected);
    }
    sandbox.write("f", "main;a 0.0000004\n").run("run pprof -o p --force -i f").ends(0, "is off by 100%");
}

#[test]
fn a_report_shows_small_weights_and_callers_whose_weights_cancel() {
    let sandbox = Sandbox::new();
    sandbox.write("f", "main;a 0.00001\nmain;b 0.00003\n").run("run report -i f").ok().prints("0.00003");
    sandbox.write("f", "x;c 5\ny;c -5\nz 1\n").run("run report --tree bottom-up -i f").ok().prints("-45.45%");
}

#[test]
fn a_flow_leaves_the_slice_that_it_left_and_not_one_inside_it() {
    let trace = json!([
        {"ph": "X", "pid": 1, "tid": 1, "name": "outer", "ts": 10, "dur": 20},
        {"ph": "X", "pid": 1, "tid": 1, "name": "inner", "ts": 10, "dur": 2},
        {"ph": "s", "pid": 1, "tid": 1, "name": "task", "cat": "c", "id": 4, "ts": 20},
        {"ph": "X", "pid": 1, "tid": 2, "name": "run", "ts": 40, "dur": 10},
        {"ph": "f", "pid": 1, "tid": 2, "name": "task", "cat": "c", "id": 4, "ts": 45, "bp": "e"},
    ]);
    let exported = Sandbox::new().write("t", trace.to_string()).run("run chrome-json -o - -i t").json();
    let start = exported["traceEvents"].as_array().unwrap().iter().find(|event| event["ph"] == "s").unwrap();
    assert_eq!(start["ts"], 12.001);
}

#[test]
fn a_sample_at_time_0_keeps_its_time_among_others() {
    let sample = |time: i64| json!({"pid": 1, "tid": 1, "name": "cpu", "ts": time, "sf": 1, "weight": 1});
    let samples = [-100, 0, 100].map(sample);
    let trace = json!({"traceEvents": [], "stackFrames": {"1": {"name": "main"}}, "samples": samples});
    let exported = Sandbox::new().write("t", trace.to_string()).run("run chrome-json -o - -i t").json();
    let times = exported["samples"].as_array().unwrap().iter().map(|sample| sample["ts"].as_f64().unwrap());
    assert_eq!(Vec::from_iter(times), [-100.0, 0.0, 100.0]);
}

#[test]
fn a_perfetto_trace_moves_in_time_with_an_input_that_starts_before_0() {
    let slice = |name, tid, start| json!([{"ph": "X", "pid": 1, "tid": tid, "name": name, "ts": start, "dur": 1}]);
    let sandbox = Sandbox::new();
    sandbox.write("late", slice("late", 1, 10).to_string()).write("early", slice("early", 2, -5).to_string());
    sandbox.run("run perfetto -o late.pftrace -i late").ok();
    sandbox.run("run perfetto -o both -i late.pftrace -i early").ok();
    let exported = sandbox.run("run chrome-json -o - -i both").json();
    let events = exported["traceEvents"].as_array().unwrap();
    let start = |name: &str| events.iter().find(|event| event["name"] == name).unwrap()["ts"].as_f64().unwrap();
    assert_eq!(start("late") - start("early"), 15.0);
}

#[test]
fn a_programs_own_ids_of_0_are_not_the_idle_task() {
    let trace = json!([
        {"ph": "X", "pid": 1, "tid": 0, "name": "work", "ts": 1, "dur": 30},
        {"ph": "M", "pid": 1, "tid": 0, "name": "thread_name", "args": {"name": "worker"}},
        {"ph": "X", "pid": 0, "tid": 7, "name": "kernel", "ts": 1, "dur": 50},
        {"ph": "M", "pid": 0, "name": "process_name", "args": {"name": "GPU 0"}},
    ]);
    let sandbox = Sandbox::new();
    sandbox.write("t", trace.to_string()).run("run chrome-json -o - -i t").ok().prints("GPU 0");
    sandbox.run("run perfetto -o through -i t").ok();
    for input in ["t", "through"] {
        sandbox.run(&format!("run folded --no-idle -i {input}")).ok().prints("worker;work 30000");
    }
}

/// A compiler's trace that starts before 0: `compile` holds two `parse`, and `emit`, which holds `encode`.
fn compiler_trace() -> String {
    let slice =
        |name, start: i64, length| json!({"ph": "X", "pid": 1, "tid": 1, "name": name, "ts": start, "dur": length});
    let events = [
        slice("parse", -90, 20),
        slice("parse", -60, 10),
        slice("encode", 10, 5),
        slice("emit", 0, 40),
        slice("compile", -100, 200),
        json!({"ph": "M", "pid": 1, "tid": 1, "name": "thread_name", "args": {"name": "cc"}}),
    ];
    json!({"traceEvents": events}).to_string()
}

#[test]
fn a_trace_of_slices_has_a_flame_graph_and_self_times() {
    let sandbox = Sandbox::new();
    let folded = sandbox.write("t", compiler_trace()).run("run folded -i t").ok().out;
    assert_eq!(
        sorted_lines(&folded),
        ["cc;compile 130000", "cc;compile;emit 35000", "cc;compile;emit;encode 5000", "cc;compile;parse 30000"]
    );
    sandbox.run("run flamegraph -o - -i t").ok().prints("emit (40.0 us, 20.00%)");
    assert_eq!(weight(&sandbox.run("run folded --time @-0.00008..0.00001 -i t").ok().out, "cc"), 90_000);
    sandbox.run("run report -i t").ok().prints("t: 5 slices,");
    let slices = sandbox.report("-i t")["trace"]["slices"].clone();
    let times = slices.as_array().unwrap().iter().map(|row| json!([row["name"], row["total_ns"], row["self_ns"]]));
    assert_eq!(
        Value::from_iter(times),
        json!([
            ["compile", 200_000, 130_000],
            ["emit", 40_000, 35_000],
            ["parse", 30_000, 30_000],
            ["encode", 5000, 5000]
        ])
    );
}

#[test]
fn negative_times_typed_arguments_and_flows_are_exported_as_they_came() {
    let arguments = json!({"count": -3, "ratio": 0.25, "is_cached": true, "file": "12"});
    let trace = json!([
        {"ph": "X", "pid": 1, "tid": 1, "name": "post", "ts": -50, "dur": 10, "args": arguments},
        {"ph": "s", "pid": 1, "tid": 1, "name": "task", "cat": "c", "id": 4, "ts": -45},
        {"ph": "X", "pid": 1, "tid": 2, "name": "run", "ts": 20, "dur": 10},
        {"ph": "f", "pid": 1, "tid": 2, "name": "task", "cat": "c", "id": 4, "ts": 25, "bp": "e"},
    ]);
    let sandbox = Sandbox::new();
    sandbox.write("t", trace.to_string()).run("run perfetto -o through -i t").ok();
    for input in ["t", "through"] {
        let exported = sandbox.run(&format!("run chrome-json -o - -i {input}")).json();
        let events = exported["traceEvents"].as_array().unwrap();
        let find = |key: &str, value: &str| events.iter().find(|event| event[key] == value).unwrap();
        assert_eq!(find("name", "post")["args"], arguments, "{input}");
        assert_eq!([&find("ph", "s")["tid"], &find("ph", "f")["tid"]], [1, 2], "{input}");
        let start = |name| find("name", name)["ts"].as_f64().unwrap();
        assert_eq!(start("run") - start("post"), 70.0, "{input}");
        assert!(input != "t" || start("post") == -50.0);
    }
}

#[test]
fn a_range_that_is_neither_in_the_length_nor_in_the_times_keeps_nothing_and_says_so() {
    let sandbox = Sandbox::new();
    let recording = PerfData { time: 81_000_000_000, ..PerfData::default() };
    sandbox.write("p", { recording }.thread(1, 1, b"app").samples(&[1], 1900).bytes());
    for range in ["5s..", "5s..6s", "90s..", "@1..2"] {
        let report = sandbox.run(&format!("run report --format json --time {range} -i p")).ends(0, "--time").json();
        assert_eq!(report["samples"], 0, "{range}");
        assert!(report["findings"].to_string().contains("unmatched-filter"), "{report}");
    }
    assert_eq!(sandbox.report("--time ..5s -i p")["samples"], 1900);
}

#[test]
fn wall_time_is_headed_by_its_length_and_not_by_a_count_of_samples() {
    let app = Task("app", 7, 7);
    let trace = TraceText::default().run(0, app, 0, 10, 'S').run(0, app, 40, 50, 'S').text();
    let printed = Sandbox::new().write("t", trace).run("run report --event wall -i t").ok();
    assert!(!printed.prints("50.00 ms of wall").out.contains("0 samples"));
}

#[test]
fn shares_of_a_difference_are_of_its_base() {
    let label = message(3, &[int(1, string("pprof::base")), int(2, string("true"))]);
    let base = message(2, &[int(1, string("grow")), int(1, string("main")), int(2, -25i64 as u64), label]);
    let sandbox = Sandbox::new();
    sandbox.write("p", [pprof(), base].concat()).run("run report -i p").ok().prints("60.00%").prints("-80.00%");
    sandbox.run("run flamegraph -o - -i p").ok().prints("grow (15 bytes, 60.00%)");
}

/// A trace of one unnamed thread, in which `main` holds `wait` of this many microseconds and 100 of its own.
fn waiting_for(length: u64) -> String {
    let slice = |name, length| json!({"ph": "X", "pid": 1, "tid": 0, "name": name, "ts": 0, "dur": length});
    json!([slice("main", length + 100), slice("wait", length)]).to_string()
}

#[test]
fn slices_are_exact_so_no_gate_takes_their_growth_for_sampling_noise() {
    let sandbox = Sandbox::new();
    sandbox.write("short", waiting_for(100)).write("long", waiting_for(1000));
    assert_eq!(sorted_lines(&sandbox.run("run folded -i short").ok().out), ["main 100000", "main;wait 100000"]);
    for gate in ["--function-slower 50%", "--fail-above 20%", "--fail-slower 10%"] {
        let failed = sandbox.run(&format!("run diff {gate} -i short -i long")).ends(1, "wait ");
        assert!(!failed.out.contains("sampl") && !failed.err.contains("--repeat"), "{failed:?}");
        sandbox.run(&format!("run diff {gate} -i long -i long")).ok();
    }
}

#[test]
fn options_about_stacks_apply_to_the_slices_of_a_trace_and_a_parent_counts_only_what_passes() {
    let sandbox = Sandbox::new();
    let focused = sandbox.write("t", compiler_trace()).run("run report --format json --focus emit -i t");
    let focused = focused.ends(0, "leave out 80.0% of the time").json();
    assert_eq!(rows(&focused, &["symbol", "period"]), json!([["emit", 35_000], ["encode", 5000]]));
    let compile = &sandbox.report("--slice parse -i t")["trace"]["slices"];
    let compile = compile.as_array().unwrap().iter().find(|row| row["name"] == "compile").unwrap();
    assert_eq!([&compile["total_ns"], &compile["self_ns"]], [30_000, 0]);
}

//! Perfetto's traces, other profilers' stacks, and simpleperf's waits.

use crate::{
    input,
    support::{totals::items, *},
    text,
};
use serde_json::{Value, json};

const PIXEL: &str = "perfetto/api32_startup_warm.perfetto-trace";

fn trace_processors(file: &str) -> Value {
    serde_json::from_str::<Value>(&text("perfetto/answers.json")).unwrap()[file].take()
}

/// The number of slices that pass, and their nanoseconds.
fn slice_totals(report: &Value, passes: impl Fn(&Value) -> bool) -> [u64; 2] {
    ["count", "total_ns"]
        .map(|key| items(&report["trace"]["slices"]).filter(|row| passes(row)).map(|row| number(&row[key])).sum())
}

#[test]
fn every_file_of_stacks_has_its_count_in_every_exporter() {
    let sandbox = Sandbox::new();
    for row in answers("stack-samples.tsv") {
        assert_eq!(totals::assert_all_agree(&sandbox, &input(&row[0])).to_string(), row[1], "{}", row[0]);
    }
    for file in ["multiprocess", "out-of-order", "unfinished"].map(|name| format!("stacks/{name}.json")) {
        let expected = ["slices", "total_ns"].map(|key| number(&trace_processors(&file)[key]));
        assert_eq!(slice_totals(&sandbox.report(&input(&file)), |_| true), expected, "{file}");
    }
}

#[test]
fn a_v8_profile_and_a_speedscope_file_have_their_samples() {
    let sandbox = Sandbox::new();
    assert_eq!(totals::assert_all_agree(&sandbox, &input("managed/example.cpuprofile")), 29);
    let file = input("managed/two-sampled.speedscope.json");
    totals::assert_all_agree(&sandbox, &file);
    for thread in ["one", "two"] {
        let folded = sandbox.run(&format!("run folded --comm {thread} {file}")).ok().out;
        assert_eq!(["", ";c ", ";d "].map(|part| weight(&folded, part) as f64 / 1e9), [14.0, 5.0, 4.0], "{thread}");
    }
}

#[test]
fn a_pixels_trace_has_the_trace_processors_events_runs_and_slices() {
    let sandbox = Sandbox::new();
    let expected = trace_processors(PIXEL);
    let report = sandbox.report(&format!("+ parquet -o tables {}", input(PIXEL)));
    assert_eq!(report["trace_events"], expected["ftrace_events"]);
    for (name, count) in expected["events"].as_object().unwrap() {
        assert_eq!(items(&report["trace"]["events"]).find(|kind| kind["name"] == *name).unwrap()["count"], *count);
    }
    for slice in items(&expected["slices"]) {
        let found = slice_totals(&report, |row| row["name"] == slice["name"]);
        assert_eq!(found, ["count", "total_ns"].map(|key| number(&slice[key])), "{slice}");
    }
    for (name, count) in [("binder transaction", 434), ("binder reply", 434), ("binder transaction async", 498)] {
        let [found, _] = slice_totals(&report, |row| row["name"] == name);
        assert_eq!(found, count, "{name}");
    }
    assert_eq!(totals::parquet_rows(&sandbox, "tables/flows.parquet").len(), 938);
    let query = "import duckdb, json
print(json.dumps(dict((tid, [runs, time]) for tid, runs, time in duckdb.sql('''
  with runs as (select *, start_ns + duration_ns as end_ns from 'tables/slices.parquet' where kind = 'sched')
  select tid, count(*), sum(duration_ns) from runs where end_ns < (select max(end_ns) from runs) and tid != 0 group by tid
''').fetchall())))";
    sandbox.write("query.py", query);
    let finished = sandbox.sh("python3 query.py").json();
    let runs: u64 = finished.as_object().unwrap().values().map(|row| number(&row[0])).sum();
    assert_eq!(runs, number(&expected["finished_runs_of_threads_other_than_idle"]));
    for thread in items(&expected["threads"]) {
        assert_eq!(finished[thread["tid"].to_string()], json!([thread["runs"], thread["cpu_ns"]]), "{thread}");
    }
}

#[test]
fn a_pixels_start_up_and_frames_are_the_trace_processors() {
    let expected = trace_processors(PIXEL);
    let metrics = Sandbox::new().run(&format!("run android-metrics --format json {}", input(PIXEL))).json();
    let pick = |rows: &Value, keys: &[&str]| -> Vec<Vec<Value>> {
        items(rows).map(|row| keys.iter().map(|key| row.pointer(key).unwrap().clone()).collect()).collect()
    };
    let keys = "/package /type /start_ns /duration_ns /main_thread/tid /main_thread/running_ns \
                /main_thread/runnable_ns /main_thread/sleeping_ns";
    let keys: Vec<&str> = keys.split_whitespace().collect();
    assert_eq!(pick(&metrics["startups"], &keys), pick(&expected["startups"], &keys));
    let keys = ["/process", "/frames", "/janky"];
    assert_eq!(pick(&metrics["frames"], &keys), pick(&expected["frames"], &keys));
    let displays = ["initial_display_ns", "full_display_ns"].map(|key| number(&metrics["startups"][0][key]));
    assert_eq!(displays.map(|time| (time + 50_000) / 100_000), [1546, 6596]);
    assert!(items(&metrics["findings"]).all(|finding| finding["severity"] == "detail"), "{}", metrics["findings"]);
    assert_eq!(metrics["startups"][0]["critical_path"]["duration_ns"], expected["startups"][0]["duration_ns"]);
}

#[test]
fn the_groups_of_simpleperfs_waits_add_up_to_its_own_totals() {
    let file = input("simpleperf/perf_with_trace_offcpu_v2.data");
    let waits = Sandbox::new().run(&format!("run waits --limit 0 --format json {file}")).json();
    let totals = ["count", "total_ns"].map(|key| items(&waits["groups"]).map(|group| number(&group[key])).sum::<u64>());
    assert_eq!(totals, [91, 344_124_304]);
}

#[test]
fn a_perfetto_export_reads_back_with_the_same_totals() {
    let sandbox = Sandbox::new();
    let totals = |report: &Value| {
        let sum =
            |list: &Value, key: &str| list.as_array().into_iter().flatten().map(|row| number(&row[key])).sum::<u64>();
        let events = &report["events"];
        let trace = &report["trace"];
        [
            sum(events, "samples"),
            sum(events, "period"),
            sum(&trace["threads"], "cpu_ns"),
            sum(&trace["slices"], "total_ns"),
        ]
    };
    let files = ["samples.tsv", "trace-events.tsv"].into_iter().flat_map(answers).filter(|row| row[1] != "0");
    for file in files.map(|row| row[0].clone()).chain([PIXEL.into()]) {
        let ran =
            sandbox.run(&format!("run report --format json --sort dso + perfetto -o out --force {}", input(&file)));
        let has_no_cpus = ran.err.contains("runs are left out: Perfetto needs their CPU");
        let [samples, period, cpu, slices] = totals(&ran.json());
        let expected = [samples, period, if has_no_cpus { 0 } else { cpu }, slices];
        assert_eq!(totals(&sandbox.report("--sort dso -i out")), expected, "{file}");
    }
    let original = std::fs::read(corpus().join(PIXEL)).unwrap();
    let cleaned = sandbox.bytes("out");
    let before = totals::fields(&original, 1);
    let after = totals::fields(&cleaned, 1);
    let is_process_tree = |packet: &[u8]| !totals::fields(packet, 2).is_empty();
    assert_eq!(before.len(), after.len());
    assert!(before.iter().zip(after).all(|(before, after)| *before == after || is_process_tree(before)));
    sandbox.run(&format!("run perfetto --with-arguments -o whole {}", input(PIXEL))).ok();
    assert!(sandbox.bytes("whole") == original);
}

#[test]
fn simpleperfs_waits_are_weighed_by_their_length() {
    let recording = input("simpleperf/perf_with_trace_offcpu_v2.data");
    let folded = Sandbox::new().run(&format!("run folded --event off-cpu {recording}")).ok().out;
    let weights = ["", ";syscall ", ";__epoll_pwait "].map(|part| weight(&folded, part));
    assert_eq!(weights, [344_124_304, 157_957_826, 136_581_577]);
}

#[test]
fn r8s_mapping_gives_back_the_methods() {
    let mapping = corpus().join("simpleperf/proguard_mapping.txt");
    let recording = input("simpleperf/perf_need_proguard_mapping.data");
    let ran = Sandbox::new().run(&format!("run proguard --mapping '{}' + folded {recording}", mapping.display())).ok();
    ran.prints("ImageGridFragment.onItemClick").prints("FragmentActivity.startActivityForResult");
}

#[test]
fn any_prefix_or_flipped_bytes_give_a_result_or_an_error() {
    let files = answers("stack-samples.tsv").into_iter().map(|row| row[0].clone());
    let mut tried = 0;
    let mut with_rows = 0;
    for (seed, file) in (2000..).zip(files.chain([PIXEL, "stacks/multiprocess.json"].map(String::from))) {
        let line = "run report + perfetto + android-metrics + waits --force -i in";
        with_rows += damage(&Sandbox::new(), &std::fs::read(corpus().join(file)).unwrap(), "in", line, seed, 9);
        tried += 9;
    }
    assert!(3 * with_rows >= tried, "only {with_rows} of {tried} damaged files give rows");
}

#[test]
fn the_pixels_trace_passes_a_gate_only_whole_and_is_exported_without_arguments() {
    let sandbox = Sandbox::new();
    let trace = std::fs::read(corpus().join(PIXEL)).unwrap();
    let gate = "run android-metrics --fail-startup-above 10s --fail-jank-above 100% -i t";
    sandbox.write("t", &trace).run(gate).ok();
    assert!(secrets::export_with_all(&sandbox, "-i t") >= 8);
    assert_eq!(secrets::holding(&sandbox, "t", b"second_stage"), ["t"]);
    assert_eq!(secrets::holding(&sandbox, "outputs", b"second_stage"), [""; 0]);
    sandbox.write("t", &trace[..trace.len() - 1000]).run(gate).ends(1, "t is not complete");
}

#[test]
fn an_android_studio_trace_with_a_hole_of_zeros_passes_no_gate() {
    let mut bytes = std::fs::read(corpus().join("stacks/android-studio.trace")).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle..middle + 1024].fill(0);
    Sandbox::new().write("t", bytes).run("run diff -i t -i t --fail-slower 10%").ends(1, "cut short or damaged");
}

#[test]
fn no_cut_recording_passes_a_gate() {
    let sandbox = Sandbox::new();
    let mut random = Random(24);
    // Where a stream is cut between two records, or text between two lines, nothing shows it.
    let recordings = answers("samples.tsv").into_iter().filter(|row| row[1] != "0" && !row[0].contains("piped"));
    let others =
        answers("stack-samples.tsv").into_iter().filter(|row| !row[0].contains("folded") && !row[0].contains("script"));
    for file in recordings.chain(others).map(|row| row[0].clone()) {
        let bytes = std::fs::read(corpus().join(&file)).unwrap();
        sandbox.write("cut", &bytes[..bytes.len() / 10 + random.below(bytes.len() * 8 / 10)]);
        let ran = sandbox.run("run diff -i cut -i cut --fail-slower 10%");
        assert!(
            ran.status == Some(1)
                && ["not complete", "cannot read", "no samples"].iter().any(|words| ran.err.contains(words)),
            "{file}: {ran:?}"
        );
    }
}

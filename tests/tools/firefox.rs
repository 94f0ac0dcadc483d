//! Firefox profiles, ours and samply's, against Mozilla's profiler-cli, which is the viewer's own code.

use crate::{
    EXAMPLE,
    support::{totals::*, *},
};
use serde_json::Value;
use std::collections::BTreeMap;

/// What `profiler-cli thread QUESTION` answers for each thread of a profile. It asks no symbol server.
fn ask_of_each_thread(sandbox: &Sandbox, file: &str, question: &str) -> Vec<Value> {
    let answers = sandbox.sh(&format!(
        "export PROFILER_CLI_NO_SYMBOLICATE=1 PROFILER_CLI_SESSION_DIR=$HERE/sessions
         trap 'profiler-cli stop --all >&2' EXIT
         profiler-cli load {file} >&2
         for thread in $(profiler-cli thread list --json | jq -r '.threads[].threadHandle'); do
           profiler-cli thread {question} --thread $thread --json
         done | jq --slurp ."
    ));
    items(&answers.json()).cloned().collect()
}

/// Each function's own samples, in the viewer.
fn own_samples_in_viewer(sandbox: &Sandbox, file: &str) -> BTreeMap<String, u64> {
    let mut sums = BTreeMap::new();
    for thread in ask_of_each_thread(sandbox, file, "functions --include-idle --limit 0") {
        for function in items(&thread["functions"]).filter(|function| function["selfSamples"] != 0) {
            *sums.entry(function["name"].as_str().unwrap().into()).or_default() += number(&function["selfSamples"]);
        }
    }
    sums
}

fn own_samples(sandbox: &Sandbox, input: &str) -> BTreeMap<String, u64> {
    let mut sums = BTreeMap::new();
    for line in sandbox.run(&format!("run folded --weight samples {input}")).ok().out.lines() {
        let (stack, count) = line.rsplit_once(' ').unwrap();
        *sums.entry(stack.rsplit(';').next().unwrap().into()).or_default() += count.parse::<u64>().unwrap();
    }
    sums
}

#[test]
fn the_viewer_loads_our_profile_with_each_functions_samples() {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("run firefox -o out.json.gz {EXAMPLE}")).ok();
    let expected = own_samples(&sandbox, EXAMPLE);
    assert!(expected["tokenize"] > 100);
    assert_eq!(own_samples_in_viewer(&sandbox, "out.json.gz"), expected);
    assert_eq!(own_samples(&sandbox, "-i out.json.gz"), expected);
}

#[test]
fn the_viewer_has_our_slices_as_markers() {
    let sandbox = Sandbox::new();
    let slice = |time, length| format!(r#"{{"ph":"X","name":"draw","pid":1,"tid":1,"ts":{time},"dur":{length}}}"#);
    sandbox.write("t", [slice(1000, 2000), slice(5000, 4000)].join("\n")).run("run firefox -o out.json.gz -i t").ok();
    let markers = &ask_of_each_thread(&sandbox, "out.json.gz", "markers")[0]["byType"][0];
    assert_eq!((number(&markers["count"]), markers["durationStats"]["max"].as_f64()), (2, Some(4.0)));
    assert_eq!(markers["topMarkers"][0]["label"], "Slice draw");
}

#[test]
fn samplys_addresses_get_the_names_that_the_recording_itself_gives() {
    // In the second, an address is neither an offset in the file nor one of its own.
    for flags in ["-pie", "-no-pie -Wl,--section-start=.text=0x700000"] {
        let sandbox = Sandbox::new();
        sandbox.sh(&format!(
            "cc -O2 -g -fno-omit-frame-pointer {flags} -o work $ROOT/tests/programs/work.c
             perf record -q -N -g -e cpu-clock:u -o p ./work 300 0
             samply import --save-only -o out.json.gz p"
        ));
        let expected = own_samples(&sandbox, "-i p");
        let read = own_samples(&sandbox, "-i out.json.gz");
        assert!(expected["churn"] > 100, "{expected:?}");
        assert_eq!(read["churn"], expected["churn"], "{flags}");
        let in_viewer: u64 = own_samples_in_viewer(&sandbox, "out.json.gz").values().sum();
        assert_eq!(assert_all_agree(&sandbox, "-i out.json.gz"), in_viewer);
        sandbox.run("run annotate steady --source $ROOT/tests/programs -i out.json.gz").ok().prints("work.c");
    }
}

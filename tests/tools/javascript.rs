//! Node's own profiles, against what their JSON says.

use crate::support::{totals::*, *};
use serde_json::Value;
use std::collections::BTreeMap;

/// Works for as many rounds as its argument says, holds some memory, and then waits.
const PROGRAM: &str = "
const held = [];
function hash(rounds) {
  let sum = 1;
  for (let round = 0; round < rounds; round++) {
    sum = (sum * 31 + Math.sqrt(round)) % 1000003;
  }
  return sum;
}
function hold() {
  for (let row = 0; row < 2000; row++) held.push(new Array(500).fill(row));
}
[1, 2].forEach(() => hash(Number(process.argv[2])));
hold();
globalThis.held = held;
setTimeout(() => {}, 200);
";

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("my app.js", PROGRAM);
    sandbox
}

/// What a report's rows have under `key`, by function, over all events. Nameless functions are one.
fn by_function(report: &Value, key: &str) -> BTreeMap<String, u64> {
    let mut sums = BTreeMap::new();
    for row in items(&report["events"]).flat_map(|event| items(&event["rows"])).filter(|row| row[key] != 0) {
        let name = row["symbol"].as_str().unwrap();
        *sums.entry(if name.starts_with("(anonymous)") { "" } else { name }.into()).or_default() += number(&row[key]);
    }
    sums
}

fn function_name(node: &Value) -> String {
    node["callFrame"]["functionName"].as_str().unwrap().into()
}

#[test]
fn a_cpu_profile_has_each_functions_samples_and_each_lines_ticks() {
    let sandbox = sandbox();
    sandbox.sh("node --no-turbo-inlining --cpu-prof --cpu-prof-name=p 'my app.js' 20000000");
    let profile = sandbox.json("p");
    let nodes: BTreeMap<u64, &Value> = items(&profile["nodes"]).map(|node| (number(&node["id"]), node)).collect();
    let mut expected = BTreeMap::<String, u64>::new();
    for id in items(&profile["samples"]) {
        *expected.entry(function_name(nodes[&number(id)])).or_default() += 1;
    }
    assert!(expected["hash"] > 50 && expected["(idle)"] > 50, "{expected:?}");
    assert_eq!(by_function(&sandbox.report("--limit 0 -i p"), "samples"), expected);
    assert_eq!(assert_all_agree(&sandbox, "-i p"), expected.values().sum::<u64>());

    let mut ticks = BTreeMap::<u64, u64>::new();
    for node in nodes.values().filter(|node| function_name(node) == "hash") {
        for line in node["positionTicks"].as_array().into_iter().flatten() {
            *ticks.entry(number(&line["line"])).or_default() += number(&line["ticks"]);
        }
    }
    let annotated = sandbox.run("run annotate --format json -i p").json();
    let function = &annotated["functions"][0];
    assert_eq!(function["symbol"], "hash");
    let lines: BTreeMap<u64, &Value> =
        items(&function["files"][0]["lines"]).map(|line| (number(&line["line"]), line)).collect();
    // V8 does not give each of a node's samples a tick, nor each tick a sample.
    let unmatched = ticks.values().sum::<u64>().abs_diff(expected["hash"]);
    for (line, count) in ticks {
        assert!(
            number(&lines[&line]["samples"]).abs_diff(count) <= unmatched + 1,
            "line {line}: {count} in {function}"
        );
    }
    assert!(lines[&6]["text"].as_str().unwrap().contains("Math.sqrt"));
    sandbox.run("run html --source . -o page -i p").ok();
    assert!(sandbox.read("page").contains("Math.sqrt(round)"));
}

#[test]
fn more_work_shows_in_a_diff_though_the_program_mostly_waits() {
    let sandbox = sandbox();
    sandbox.write(
        "my app.js",
        PROGRAM.replace("setTimeout(() => {}, 200)", "setTimeout(() => {}, 4000 - performance.now())"),
    );
    sandbox.sh("for rounds in 5000000 40000000; do
                  node --no-turbo-inlining --cpu-prof --cpu-prof-name=$rounds 'my app.js' $rounds
                done");
    sandbox.run("run diff --fail-slower 30% -i 5000000 -i 40000000").ends(1, "hash");
}

#[test]
fn an_edit_that_moves_a_callback_is_no_regression_and_is_told_to_a_reader_of_the_older_profile() {
    let sandbox = Sandbox::new();
    let program = "[1].forEach(() => {\n  for (const start = Date.now(); Date.now() < start + 400; );\n});\n";
    sandbox.write("app.js", program).sh("node --cpu-prof --cpu-prof-name=before app.js; touch -d '1 hour ago' before");
    sandbox.write("app.js", format!("// A comment.\n{program}")).sh("node --cpu-prof --cpu-prof-name=after app.js");
    let table = sandbox.run("run diff --function-slower 300% -i before -i after").ok().out;
    assert_eq!(table.matches("(anonymous) app.js").count(), 1, "{table}");
    sandbox.run("run annotate -i before").ends(0, "so its lines may have moved");
    assert!(!sandbox.run("run annotate -i after").ok().err.contains("may have moved"));
}

fn add_own_sizes(node: &Value, sizes: &mut BTreeMap<String, u64>) {
    if node["selfSize"] != 0 {
        *sizes.entry(function_name(node)).or_default() += number(&node["selfSize"]);
    }
    for child in items(&node["children"]) {
        add_own_sizes(child, sizes);
    }
}

#[test]
fn a_heap_profile_has_each_functions_bytes() {
    let sandbox = sandbox();
    sandbox.sh("node --heap-prof --heap-prof-name=p --heap-prof-interval=4096 'my app.js' 1");
    let mut expected = BTreeMap::new();
    add_own_sizes(&sandbox.json("p")["head"], &mut expected);
    assert!(expected["hold"] > 4_000_000, "{expected:?}");
    assert_eq!(by_function(&sandbox.report("--limit 0 -i p"), "period"), expected);
    assert_all_agree(&sandbox, "-i p");
}

#[test]
fn a_trace_with_two_profiles_of_a_thread_has_the_samples_of_the_fuller() {
    let sandbox = sandbox();
    sandbox.sh("node --cpu-prof --trace-event-categories node,disabled-by-default-v8.cpu_profiler \
                --trace-event-file-pattern t 'my app.js' 20000000");
    let trace = sandbox.json("t");
    let mut by_profile = BTreeMap::<String, usize>::new();
    for event in items(&trace["traceEvents"]) {
        if let Some(samples) = event["args"]["data"]["cpuProfile"]["samples"].as_array() {
            *by_profile.entry(event["id"].to_string()).or_default() += samples.len();
        }
    }
    // The trace has started a profiler of its own, beside that of `--cpu-prof`.
    assert!(by_profile.len() == 2 && by_profile.values().all(|samples| *samples > 100), "{by_profile:?}");
    assert_eq!(sandbox.report("-i t")["samples"], *by_profile.values().max().unwrap());
}

//! What tracehost reads in random traces, beside what Perfetto's trace processor does.

use crate::support::*;
use std::collections::BTreeMap;

/// Each twelve seeds have every version of Android with both encodings of scheduling, wrapped and not.
const SEEDS: u32 = 24;

/// Asserts that a script found no row on one side only. Gives the number of rows of each table, over all traces.
#[track_caller]
fn agreed_rows(sandbox: &Sandbox, script: &str) -> BTreeMap<String, u64> {
    let results = sandbox.sh(&format!("python3 -B $ROOT/tests/tools/{script} *.pftrace")).json();
    let mut rows = BTreeMap::<String, u64>::new();
    for (trace, tables) in results.as_object().unwrap() {
        for (table, result) in tables.as_object().unwrap() {
            let is_empty = |key: &str| result[key].as_array().unwrap().is_empty();
            assert!(is_empty("missing") && is_empty("extra"), "{table} of {trace}: {result}");
            *rows.entry(table.clone()).or_default() += number(&result["rows"]);
        }
    }
    rows
}

#[test]
fn random_traces_have_the_trace_processors_threads_slices_counters_start_ups_and_frames() {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!("python3 $ROOT/tests/tools/random_trace.py $(seq {SEEDS})"));
    let rows = agreed_rows(&sandbox, "agreement.py");
    assert!(rows.len() == 9 && rows.values().all(|count| *count >= SEEDS.into()), "{rows:?}");
}

#[test]
fn random_heap_profiles_of_each_android_have_the_trace_processors_bytes_counts_and_times() {
    let sandbox = Sandbox::new();
    sandbox.sh("python3 $ROOT/tests/tools/heap_trace.py random 1 2 3");
    let rows = agreed_rows(&sandbox, "heap_agreement.py");
    assert!(rows.len() == 5 && rows.values().all(|count| *count >= 50), "{rows:?}");
}

//! What tracehost reads in random traces, beside what Perfetto's trace processor does.

use crate::support::*;
use std::collections::BTreeMap;

/// Each twelve seeds have every version of Android with both encodings of scheduling, wrapped and not.
const SEEDS: u32 = 24;

#[test]
fn random_traces_have_the_trace_processors_threads_slices_counters_start_ups_and_frames() {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!("python3 $ROOT/tests/tools/random_trace.py $(seq {SEEDS})"));
    let results = sandbox.sh("python3 -B $ROOT/tests/tools/agreement.py *.pftrace").json();
    let mut rows = BTreeMap::<&String, u64>::new();
    for (trace, tables) in results.as_object().unwrap() {
        for (table, result) in tables.as_object().unwrap() {
            let is_empty = |key: &str| result[key].as_array().unwrap().is_empty();
            assert!(is_empty("missing") && is_empty("extra"), "{table} of {trace}: {result}");
            *rows.entry(table).or_default() += number(&result["rows"]);
        }
    }
    assert!(rows.len() == 9 && rows.values().all(|count| *count >= SEEDS.into()), "{rows:?}");
}

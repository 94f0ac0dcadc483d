//! Many captures at once.

use crate::{BUILD_WORK, support::*};

#[test]
fn more_captures_merge_than_files_may_be_open() {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!(
        "{BUILD_WORK}; tracehost run perf -o c -- ./work 20 0; for n in $(seq 200); do cp -rl c c$n; done"
    ));
    let merged = sandbox.sh("ulimit -n 100; tracehost run folded --weight samples $(printf -- '-i c%s ' $(seq 200))");
    let one = sandbox.run("run folded --weight samples -i c").ok().out;
    assert_eq!(weight(&merged.out, "main;middle;steady"), 200 * weight(&one, "main;middle;steady"));
    assert!(weight(&one, "steady") > 0 && !merged.err.contains("no symbols for /"), "{merged:?}");
}

#[test]
fn spark_answers_the_query_in_the_docs_over_a_hundred_captures() {
    let sandbox = Sandbox::new();
    sandbox.sh(r#"mkdir fleet; cp -r $ROOT/examples/capture c; for n in $(seq 100); do
        sed -E "s/\"id\": \"\w+\"/\"id\": \"$n\"/" $ROOT/examples/capture/capture.json >c/capture.json
        tracehost run parquet -q -i c -o fleet/$n
    done"#);
    sandbox.write("query.sql", documented_queries().last().unwrap());
    let hottest = &sandbox.report("--sort symbol -i c")["events"][0]["rows"][0];
    let answer = sandbox.sh("python3 $ROOT/tests/tools/spark.py fleet query.sql").json();
    assert_eq!([&answer[0][2], &answer[0][3]], [&hottest["symbol"], &(100 * number(&hottest["period"])).into()]);
}

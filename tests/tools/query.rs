//! `query` beside Perfetto's trace processor and DuckDB.

use crate::support::{totals::items, *};
use serde_json::{Value, json};

const DURING: &str = "(select ts, ts + dur as till, utid from slice join thread_track on track_id = thread_track.id
    where slice.name = 'activityStart') as during";
const SHARED: &str = "sum(min(it.ts + it.dur, till) - max(it.ts, during.ts)) as total";
const MEETS: &str = "it.dur > 0 and it.ts < till and it.ts + it.dur > during.ts";

fn pixel() -> String {
    corpus().join("perfetto/api32_startup_warm.perfetto-trace").display().to_string()
}

/// The manual's first five, in the trace processor's tables.
fn in_perfettos_terms() -> [String; 5] {
    [
        "select slice.name, count(*), sum(dur) as total, percentile(dur, 99) from slice
         join thread_track on track_id = thread_track.id where dur >= 0 group by 1 order by total desc limit 10"
            .into(),
        "select child.name, count(*), sum(child.dur) as total,
           sum(child.dur - (select ifnull(sum(dur), 0) from slice where parent_id = child.id))
         from slice as parent join slice as child on child.parent_id = parent.id where parent.name = 'activityStart'
         group by 1 order by total desc limit 10"
            .into(),
        format!(
            "select case trim(state, '+') when 'Running' then 'running' when 'S' then 'sleeping' when 'R' then 'runnable' end, {SHARED}
             from {DURING} join thread_state as it using (utid) where {MEETS} group by 1 order by total desc"
        ),
        format!(
            "select pid, process.name, {SHARED} from {DURING}, sched as it join thread on thread.utid = it.utid
             join process using (upid) where {MEETS} and pid > 0 group by upid order by total desc limit 10"
        ),
        "select extract_arg(arg_set_id, 'pid') as woken, count(*) as wakeups from ftrace_event
         where name = 'sched_waking' group by woken order by wakeups desc, woken limit 10"
            .into(),
    ]
}

/// With each number rounded, since one engine has 2 where another has 2.0.
fn rounded(rows: &Value) -> Vec<Vec<Value>> {
    let round = |value: &Value| value.as_f64().map_or(value.clone(), |number| json!(number.round()));
    items(rows).map(|row| items(row).map(round).collect()).collect()
}

fn parameters(sql: &str) -> &'static str {
    let known = [(":slice", "--param slice=activityStart"), (":function", "--param function=paint")];
    known.into_iter().find(|(name, _)| sql.contains(name)).map_or("", |(_, words)| words)
}

#[test]
fn the_manuals_first_five_queries_have_the_trace_processors_answers() {
    let sandbox = Sandbox::new();
    let mut browser = sandbox.program("python3");
    browser.arg(root().join("tests/tools/browser.py")).args(["perfetto", &pixel()]).args(in_perfettos_terms());
    let theirs = Running::start(&mut browser).finish().json();
    for (sql, theirs) in documented_queries().iter().zip(items(&theirs)) {
        let ours = json!(sandbox.rows(sql, &format!("-i '{}' {}", pixel(), parameters(sql))));
        assert!(items(&ours).count() >= 3, "{sql}");
        assert_eq!(rounded(&ours), rounded(theirs), "{sql}");
    }
}

/// The tenth needs system calls, so the device tests run it.
#[test]
fn the_manuals_queries_of_stacks_agree_with_report() {
    let sandbox = Sandbox::new();
    let queries = documented_queries();
    assert_eq!(queries.len(), 11);
    let ask = |sql: &str| sandbox.rows(sql, &format!("-i $ROOT/examples/capture {}", parameters(sql)));
    let folded = sandbox.run("run folded --weight period -i $ROOT/examples/capture").ok().out;
    assert_eq!(ask(&queries[7]).iter().map(|row| number(&row[0])).sum::<u64>(), weight(&folded, ";paint"));
    let hottest = &sandbox.report("--sort symbol -i $ROOT/examples/capture")["events"][0]["rows"][0];
    let line = &ask(&queries[8])[0];
    assert_eq!([&line[0], &line[3]], [&hottest["symbol"], &hottest["period"]]);
    assert_eq!(ask(&queries[10])[0][2..], [hottest["symbol"].clone(), hottest["period"].clone()]);
}

/// Each has an order that leaves no ties, and goes another way through the virtual tables.
const PORTABLE: [&str; 13] = [
    "SELECT name, count(*) FROM events GROUP BY name ORDER BY name",
    "SELECT cpu, comm, count(*), max(time_ns) FROM events GROUP BY cpu, comm ORDER BY cpu NULLS FIRST, comm NULLS FIRST",
    "SELECT count(*), min(time_ns) FROM events WHERE cpu IN (1, 3) AND time_ns > 95387500000000 AND name <> 'print'",
    "SELECT DISTINCT state FROM thread_states ORDER BY state",
    "SELECT tid, count(*) FROM slices WHERE duration_ns >= 1000000.5 AND depth = 1 GROUP BY tid ORDER BY tid NULLS FIRST",
    "SELECT count(*), count(pid) FROM counters WHERE tid IS NULL AND value <= 0",
    "SELECT key, count(*), count(int_value), max(text_value) FROM fields GROUP BY key ORDER BY key",
    "SELECT name, key, count(*) FROM events JOIN fields USING (device, capture, event_id) GROUP BY 1, 2 ORDER BY 1, 2",
    "SELECT process_id, count(slice_id) FROM threads LEFT JOIN slices USING (thread_id, process_id) GROUP BY 1 ORDER BY 1 NULLS FIRST",
    "SELECT count(*) FROM slices AS one WHERE NOT EXISTS (SELECT 1 FROM slices WHERE parent_id = one.slice_id)",
    "SELECT key, count(*) FROM arguments WHERE slice_id IN (SELECT to_slice_id FROM flows) GROUP BY key ORDER BY key",
    "SELECT waker.comm, sum(duration_ns) FROM waits JOIN threads AS waker ON waker.thread_id = waker_thread_id GROUP BY 1 ORDER BY 1",
    "SELECT package, type, duration_ns, (SELECT count(*) FROM ui_frames) FROM startups ORDER BY start_ns",
];

#[test]
fn a_query_has_the_answer_that_duckdb_gives_on_the_parquet_tables() {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("run parquet -i '{}'", pixel())).ok();
    let documented = documented_queries();
    let without_ties = |sql: &str| {
        sql.replace("DESC LIMIT 10", "DESC, 1, 2, 3 LIMIT 10").replace("process_id, cpu", "pid, process_id, cpu")
    };
    let queries: Vec<String> =
        PORTABLE.map(String::from).into_iter().chain(documented[5..7].iter().map(|sql| without_ties(sql))).collect();
    let script = "import duckdb, json, pathlib, sys
for file in pathlib.Path('tables').iterdir():
    duckdb.read_parquet(str(file)).create_view(file.stem)
print(json.dumps([duckdb.sql(query).fetchall() for query in sys.argv[1:]]))";
    let theirs = Running::start(sandbox.program("python3").args(["-c", script]).args(&queries)).finish().json();
    for (sql, theirs) in queries.iter().zip(items(&theirs)) {
        let ours = json!(sandbox.rows(sql, &format!("-i '{}'", pixel())));
        assert!(items(&ours).count() > 0, "{sql}");
        assert_eq!(rounded(&ours), rounded(theirs), "{sql}");
    }
}

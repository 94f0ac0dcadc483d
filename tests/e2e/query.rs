//! `query`, and `--longer-than`.

use crate::support::{trace_text::*, *};
use serde_json::{Value, json};

const APP: Task = Task("app", 10, 10);
const WORKER: Task = Task("=cmd|worker", 10, 11);

/// Three requests of 2, 4 and 30 ms. The last sleeps for 20 ms within `load`.
fn sandbox() -> Sandbox {
    let mut trace = TraceText::default();
    trace.run(0, APP, 0, 15, 'S').wake(33, 1, WORKER, APP).run(0, APP, 35, 50, 'S').run(1, WORKER, 30, 34, 'S');
    trace.slice(0, APP, "request", 1, 3).slice(0, APP, "request", 4, 8).slice(0, APP, "request", 10, 40);
    trace.slice(0, APP, "load", 12, 36);
    let sandbox = Sandbox::new();
    sandbox.write("t.txt", trace.text());
    sandbox
}

#[track_caller]
fn rows(sandbox: &Sandbox, sql: &str) -> Value {
    json!(sandbox.rows(sql, "-i t.txt"))
}

#[test]
fn the_tables_and_the_helpers_answer_as_the_manual_says() {
    let sandbox = sandbox();
    let requests = "FROM slices WHERE name = 'request'";
    for (sql, expected) in [
        (format!("SELECT count(*), median(duration_ns) / 1e6, percentile(duration_ns, 75) / 1e6 {requests}"), json!([[3, 4.0, 17.0]])),
        (format!("SELECT self_ns / 1000000 {requests} ORDER BY start_ns"), json!([[2], [4], [6]])),
        ("SELECT a.name, b.depth FROM slices a JOIN slices b ON b.parent_id = a.slice_id".into(), json!([["request", 1]])),
        ("SELECT field(event_id, 'pid'), tid FROM events WHERE name = 'sched_waking'".into(), json!([[10, 11]])),
        ("SELECT count(*) FROM threads JOIN processes USING (process_id) WHERE processes.pid = 10".into(), json!([[2]])),
        ("SELECT name, count(*) FROM slices WHERE kind = 'thread' GROUP BY 1 ORDER BY 2 DESC".into(), json!([["request", 3], ["load", 1]])),
        ("SELECT depth, cpu FROM slices GROUP BY 1, 2 ORDER BY 1, 2 DESC".into(), json!([[0, 1], [0, 0], [0, null], [1, null]])),
        ("SELECT DISTINCT name FROM slices WHERE name REGEXP '^l.a'".into(), json!([["load"]])),
        (
            format!(
                "SELECT b, sum(duration_ns) / 1000000 FROM overlap((SELECT intervals(start_ns, duration_ns, name, tid) {requests}),
                 (SELECT intervals(start_ns, duration_ns, state, tid) FROM thread_states)) GROUP BY b ORDER BY b"
            ),
            json!([["runnable", 2], ["running", 16], ["sleeping", 18]]),
        ),
        (format!("CREATE VIEW slow AS SELECT * {requests} AND duration_ns > 5e6; SELECT count(*) FROM slow"), json!([[1]])),
    ] {
        assert_eq!(rows(&sandbox, &sql), expected, "{sql}");
    }
}

/// Grouped counts come from the first reading of a trace, and rows from a second.
#[test]
fn grouped_counts_are_those_of_the_rows_where_threads_are_renamed_and_tids_used_again() {
    let mut trace = TraceText::default();
    for (round, name) in (0..).zip(["sh", "make", "sh", "cc"]) {
        let start = round * 10;
        let task = Task(name, 20, 20);
        trace.run(0, APP, start, start + 2, 'S').slice(1, WORKER, "job", start, start + 5);
        trace.switch(start + 3, 0, IDLE, 'R', task).wake(start + 4, 0, task, APP).wake(start + 6, 0, task, APP);
        // Only its switch out shows the name that it has taken.
        trace.switch(start + 6, 0, Task("renamed", 20, 20), if name == "make" { 'X' } else { 'S' }, IDLE);
    }
    let sandbox = Sandbox::new();
    sandbox.write("t.txt", trace.text());
    for filters in ["", "--comm renamed", "--tid 20", "--time 5ms..25ms", "--slice job", "-i t.txt"] {
        for columns in ["name", "comm", "thread_id, pid, comm, cpu, name"] {
            let counts = |condition: &str| {
                let sql = format!("SELECT {columns}, count(*) FROM events WHERE {condition} GROUP BY {columns}");
                sandbox.rows(&sql, &format!("{filters} -i t.txt"))
            };
            assert!(!counts("true").is_empty());
            assert_eq!(counts("true"), counts("event_id >= 0"), "{columns} with {filters:?}");
            assert_eq!(counts("cpu = 0"), counts("cpu = 0 AND event_id >= 0"), "{columns} with {filters:?}");
        }
    }
}

#[test]
fn the_manual_has_every_table_and_column_and_the_schema_needs_no_input() {
    let schema = Sandbox::new().run("run query --schema --format json").json();
    let manual = std::fs::read_to_string(root().join("docs/query.md")).unwrap();
    let (notes, _) = manual.split_once("| Table |").unwrap();
    assert!(totals::items(&schema).count() > 150);
    for column in totals::items(&schema) {
        let [table, name] = ["table", "column"].map(|key| format!("`{}`", column[key].as_str().unwrap()));
        let table = table.replace("`waits`", "`thread_states`");
        let row = manual.lines().find(|line| line.starts_with(&format!("| {table} |"))).expect(&table);
        assert!(row.contains(&name) || notes.contains(&name), "{name} of {table}");
    }
}

#[test]
fn each_format_keeps_a_recordings_text_as_text() {
    let sandbox = sandbox();
    let print = |format: &str| {
        let sql = "SELECT comm, -1 AS n, NULL AS none FROM threads WHERE tid = 11";
        sandbox.run(&format!("run query '{sql}' --format {format} -i t.txt")).ok().out
    };
    assert_eq!(print("csv").lines().collect::<Vec<_>>(), ["comm,n,none", "'=cmd|worker,-1,"]);
    assert_eq!(
        serde_json::from_str::<Value>(&print("json")).unwrap(),
        json!([{"comm": WORKER.0, "n": -1, "none": null}])
    );
    assert!(print("markdown").contains("| `=cmd¦worker` |"));
    let escape = sandbox.run("run query 'SELECT char(27, 91, 50, 74)' -i t.txt").ok().out;
    assert!(!escape.contains('\x1b'), "{escape:?}");
}

#[test]
fn a_file_with_parameters_is_a_gate() {
    let sandbox = sandbox();
    sandbox.write(
        "slow.sql",
        "\u{feff}-- Slow ones\r\nSELECT name FROM slices\r\nWHERE name = :name AND duration_ns > :limit;\r\n",
    );
    let gate = |words: &str| sandbox.run(&format!("run query --file slow.sql --fail-if-rows -i t.txt {words}"));
    gate("--param name=request --param limit=31ms").ok();
    gate("--param name=request --param limit=29ms").ends(1, "the query gave 1 row").prints("request");
    gate(r#"--param "name=x' OR ''='" --param limit=0"#).ok();
    gate("--param name=request --param limit=31ms --comm absent").ends(1, "matches nothing");
    assert!(gate("--param name=request").err.contains("limit"));
}

#[test]
fn a_query_changes_nothing_and_reaches_no_file() {
    let sandbox = sandbox();
    let before = sandbox.list(".");
    for sql in [
        "DELETE FROM slices",
        "CREATE TABLE copy AS SELECT * FROM slices",
        "ATTACH 'other.db' AS other",
        "VACUUM INTO 'other.db'",
        "PRAGMA temp_store_directory = '.'",
        "SELECT load_extension('libc.so.6')",
        "SELECT readfile('t.txt')",
        &format!("SELECT {}1{}", "(".repeat(50_000), ")".repeat(50_000)),
        "SELECT zeroblob(1e9)",
    ] {
        let ran = Running::start(sandbox.command("run query -i t.txt").arg(sql)).finish();
        assert!(matches!(ran.status, Some(1 | 2)) && ran.err.starts_with("error: "), "{sql:.80}: {:.300}", ran.err);
    }
    assert_eq!(sandbox.list("."), before);
}

const ENDLESS: &str = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)";

#[test]
fn an_endless_query_stops_at_a_signal_and_at_the_limit_of_memory() {
    let sandbox = sandbox();
    let running = sandbox.start(&format!("run query 'SELECT 4711; {ENDLESS} SELECT count(*) FROM n' -v -i t.txt"));
    assert_ne!(running.until("query").signal("INT").finish().status, Some(0));
    let hoarding = format!("{ENDLESS} SELECT intervals(i, 1, i || zeroblob(1e6)) FROM n");
    sandbox.run(&format!("run query '{hoarding}' -i t.txt")).ends(1, "memory");
}

#[test]
fn longer_than_keeps_only_what_happened_in_the_slow_slices() {
    let sandbox = sandbox();
    let folded =
        |least: &str| sandbox.run(&format!("run folded --event slices --slice request --longer-than {least} -i t.txt"));
    assert_eq!(weight(&folded("3ms").ok().out, "request"), 34 * MS);
    assert_eq!(weight(&folded("4ms").ok().out, "request"), 30 * MS);
    assert!(folded("1s").err.contains("--longer-than 1s matches nothing: the longest request lasts 30.000ms"));
    sandbox.run("run report --longer-than 1ms -i t.txt").ends(2, "--longer-than needs --slice");
}

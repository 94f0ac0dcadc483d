//! Raw system-call events as slices.

use crate::support::{calls::row, trace_text::*, *};
use serde_json::json;

const APP: Task = Task("app", 10, 10);

/// Each call is its number, its start, its end and its result.
fn trace(calls: &[(i32, u64, u64, i64)]) -> String {
    let mut trace = TraceText::default();
    for &(number, start, end, result) in calls {
        trace.event(start, 0, APP, &format!("sys_enter: NR {number} (3, 7ffd5ad81000, 2000, 0, 0, 0)"));
        trace.event(end, 0, APP, &format!("sys_exit: NR {number} = {result}"));
    }
    trace.text()
}

#[test]
fn report_has_straces_table_with_percentiles() {
    let sandbox = Sandbox::new();
    let on_x86 = [(257, 1, 2, 3), (0, 3, 5, 100), (0, 6, 10, 50), (0, 11, 21, -11), (3, 22, 23, 0), (202, 24, 25, 0)];
    let open_at_the_end = "             app-10 (   10) [000] d..2 100.030000: sys_enter: NR 0 (3, 0, 1, 0, 0, 0)\n";
    sandbox.write("t.txt", trace(&on_x86) + open_at_the_end);
    let report = sandbox.report("-i t.txt");
    let read = row(&report, "syscalls", "read");
    let figures = ["count", "errors", "unfinished", "total_ns", "p50_ns", "p99_ns"].map(|key| number(&read[key]));
    assert_eq!(figures, [3, 1, 1, 16 * MS, 4 * MS, 10 * MS]);
    assert_eq!(row(&report, "files", "[unknown]")["read_bytes"], 150);
    let failed =
        "SELECT name, argument(slice_id, 'fd'), argument(slice_id, 'error') FROM slices WHERE duration_ns = 10e6";
    assert_eq!(json!(sandbox.rows(failed, "-i t.txt")), json!([["read", 3, "EAGAIN"]]));
    sandbox.run("run report -i t.txt").prints("System calls");
}

#[test]
fn a_trace_that_names_no_machine_is_named_by_what_its_numbers_fit() {
    let sandbox = Sandbox::new();
    sandbox
        .write("t.txt", trace(&[(56, 1, 2, 3), (63, 3, 5, 100), (98, 6, 7, 0), (57, 8, 9, 0), (222, 10, 11, 1 << 40)]));
    let names = sandbox.rows("SELECT name FROM slices ORDER BY start_ns", "-i t.txt");
    assert_eq!(names.concat(), ["openat", "read", "futex", "close", "mmap"]);
}

#[test]
fn tracing_calls_takes_no_other_recorder() {
    Sandbox::new().run("run perf --syscalls --tool perf -- true").ends(2, "--syscalls needs tracehost's own recorder");
}

/// The test device recorded tests/programs/files.c with `--syscalls --calls save`.
#[test]
fn a_stored_recording_has_its_calls_inside_each_other_and_their_files() {
    let sandbox = Sandbox::new();
    let input = "-i $ROOT/tests/recordings/files.data";
    assert_eq!(row(&sandbox.report(input), "files", "/run/files/first one")["written_bytes"], 5000);
    let inside =
        "SELECT inner.name, count(*) FROM slices AS inner JOIN slices AS outer ON outer.slice_id = inner.parent_id
        WHERE outer.name = 'save' GROUP BY 1";
    assert_eq!(json!(sandbox.rows(inside, input)), json!([["write", 6]]));
}

/// And tests/programs/calls.c with `--usdt '*'`, and `--calls` for some of its functions.
#[test]
fn a_stored_recording_has_its_unwound_and_its_unfinished_calls() {
    let report = Sandbox::new().report("-i $ROOT/tests/recordings/calls.data");
    let figures = |name| ["count", "unwound", "unfinished"].map(|key| number(&row(&report, "calls", name)[key]));
    assert_eq!(["timed_jump", "timed_to_the_end", "shop:order"].map(figures), [[6, 6, 0], [0, 0, 1], [5, 0, 0]]);
}

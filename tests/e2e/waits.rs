use crate::support::{perf_data::*, trace_text::*, *};
use serde_json::{Value, json};

const UI: Task = Task("ui", 10, 10);
const SAVER: Task = Task("saver", 10, 11);
const HOG: Task = Task("rt-audio", 20, 20);
const SERVER: Task = Task("binder:30_1", 30, 31);

/// `ui` waits 60 ms for `saver`, which waits 50 ms of that for the disk. Later `rt-audio` takes its CPU for 20 ms.
fn trace() -> TraceText {
    let mut trace = TraceText::default();
    trace.run(0, UI, 0, 10, 'S').slice(0, UI, "draw", 5, 75);
    trace.run(1, SAVER, 0, 15, 'D').slice(1, SAVER, "flush", 12, 69);
    trace.wake(65, 1, IDLE, SAVER).event(65, 1, IDLE, "sched_blocked_reason: pid=11 iowait=1 caller=sync_page+0x1/0x9");
    trace.run(1, SAVER, 65, 71, 'S').wake(70, 1, SAVER, UI);
    trace.switch(72, 0, IDLE, 'R', UI).switch(80, 0, UI, 'R', HOG).switch(100, 0, HOG, 'S', IDLE);
    trace.run(1, UI, 100, 110, 'S');
    trace
}

fn waits(trace: &mut TraceText, words: &str) -> Value {
    Sandbox::new().write("t", trace.text()).run(&format!("run waits --format json -i t {words}")).json()
}

/// Each cause's thread, state and milliseconds.
fn causes(report: &Value) -> Value {
    let causes = report["critical_path"]["causes"].as_array().unwrap().iter();
    causes.map(|cause| json!([cause["comm"], cause["state"], number(&cause["duration_ns"]) / MS])).collect()
}

#[test]
fn each_threads_time_is_split_by_state() {
    let report = waits(&mut trace(), "");
    let times = |name: &str| {
        let row = report["threads"].as_array().unwrap().iter().find(|row| row["comm"] == name).unwrap();
        ["running_ns", "runnable_ns", "sleeping_ns", "disk_ns"].map(|key| number(&row[key]) / MS)
    };
    assert_eq!([times("ui"), times("saver")], [[28, 22, 60, 0], [21, 0, 39, 50]]);
    assert_eq!(
        report["threads"][0]["blocked_reasons"],
        json!([{"function": "sync_page", "waits": 1, "duration_ns": 50 * MS}])
    );
    assert_eq!(report["unfinished_waits"], 2);
}

#[test]
fn a_wait_has_its_waker_and_what_that_did_even_if_a_filter_hides_the_waker() {
    let report = waits(&mut trace(), "--comm ui");
    let wait = &report["longest_waits"][0];
    assert_eq!(json!([wait["start_ns"], wait["duration_ns"], wait["slices"]]), json!([at(10), 60 * MS, ["draw"]]));
    let waker = &wait["waker"];
    assert_eq!(json!([waker["comm"], waker["disk_ns"], waker["slices"]]), json!(["saver", 50 * MS, ["flush"]]));
    assert_eq!(report["threads"].as_array().unwrap().len(), 1);
}

#[test]
fn a_preempted_thread_blames_the_cpu_that_it_lost_and_not_the_one_that_it_moved_to() {
    let delay = &waits(&mut trace(), "")["longest_delays"][0];
    assert_eq!(json!([delay["comm"], delay["cpu"], delay["duration_ns"]]), json!(["ui", 0, 20 * MS]));
    assert_eq!(json!([delay["held_cpu"][0]["comm"], delay["held_cpu"][0]["priority"]]), json!(["rt-audio", 49]));
    Sandbox::new()
        .write("t", trace().text())
        .run("run waits -i t")
        .ok()
        .prints("CPU 0 ran rt-audio (20) (20.00 ms, real-time)");
}

#[test]
fn the_critical_path_of_a_slice_or_a_time_adds_up_to_it() {
    let report = waits(&mut trace(), "--critical-path --slice draw");
    let expected =
        json!([["saver", "disk", 50], ["saver", "running", 10], ["ui", "running", 8], ["ui", "runnable", 2]]);
    assert_eq!((causes(&report), number(&report["critical_path"]["duration_ns"])), (expected, 70 * MS));
    let report = waits(&mut trace(), "--critical-path --tid 10 --time 12ms..21ms");
    assert_eq!(causes(&report), json!([["saver", "disk", 6], ["saver", "running", 3]]));
    let sandbox = Sandbox::new();
    sandbox.write("t", trace().text()).run("run waits --critical-path -i t").ends(2, "pick one with --tid");
}

#[test]
fn the_critical_path_crosses_a_binder_call_with_no_wake_up_recorded() {
    let call = |to: u32, reply: u32| {
        format!(
            "binder_transaction: transaction=1 dest_node=2 dest_proc=3 dest_thread={to} reply={reply} flags=0x10 code=0x1"
        )
    };
    let mut trace = TraceText::default();
    trace.run(0, UI, 0, 10, 'S').event(9, 0, UI, &call(0, 0));
    trace.run(1, SERVER, 10, 40, 'S').event(39, 1, SERVER, &call(10, 1));
    trace.run(0, UI, 40, 45, 'S');
    let report = waits(&mut trace, "--critical-path --comm ui");
    assert_eq!(causes(&report), json!([["binder:30_1", "running", 30], ["ui", "running", 15]]));
    assert_eq!(report["critical_path"]["causes"][0]["chain"][0]["by_binder"], true);
}

#[test]
fn an_input_with_no_scheduling_is_told_how_to_get_it() {
    let sandbox = Sandbox::new();
    sandbox.write("t", TraceText::default().slice(0, UI, "draw", 0, 1).text());
    sandbox.run("run waits -i t").ends(1, "has no scheduling; record it with");
}

#[test]
fn wall_time_of_a_new_thread_lasts_from_its_fork_to_its_exit() {
    const EXIT: u32 = 4;
    const SWITCH_IN: u32 = 14;
    let mut perf = PerfData { time: 100, ..PerfData::default() };
    perf.thread(1, 1, b"app").samples(&[0x1000], 1);
    perf.time = 1000;
    perf.fork(1, 2);
    perf.time = 1700;
    perf.record(SWITCH_IN, 0, &[]);
    perf.time = 2000;
    perf.record(EXIT, 0, &words(&[pair(2, 1), pair(2, 1), 2000]));
    let folded = Sandbox::new().write("p", perf.bytes()).run("run folded --event wall -i p").ok().out;
    assert_eq!([weight(&folded, "[runnable]"), weight(&folded, "[running]")], [700, 300], "{folded}");
}

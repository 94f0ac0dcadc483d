use crate::support::{trace_text::*, *};
use serde_json::{Value, json};

const SYSTEM: Task = Task("system_server", 500, 500);
/// The kernel keeps the last 15 bytes of an app's name.
const APP: Task = Task("xample.launched", 900, 900);
const PACKAGE: &str = "com.example.launched";

/// A cold start from 10 ms to 110 ms, in the words of one version of Android.
fn cold_start(android: u32) -> TraceText {
    let mut trace = TraceText::default();
    trace.run(0, SYSTEM, 0, 200, 'S').run(1, APP, 20, 50, 'S').wake(90, 0, SYSTEM, APP).run(1, APP, 95, 190, 'S');
    trace.slice(1, APP, "bindApplication", 21, 97).slice(1, APP, "activityStart", 98, 99);
    let launching = format!("launching: {PACKAGE}");
    if android >= 13 {
        trace.async_slice(0, SYSTEM, "launchingActivity#4", 10, 110).async_slice(
            0,
            SYSTEM,
            "launchingActivity#5",
            120,
            130,
        );
        trace.event(111, 0, SYSTEM, &format!("tracing_mark_write: I|500|launchingActivity#4:completed:{PACKAGE}"));
    } else if android >= 10 {
        trace.slice(0, SYSTEM, "MetricsLogger:launchObserverNotifyIntentStarted", 10, 11);
        trace.async_slice(0, SYSTEM, &launching, 15, 110);
        trace.slice(0, SYSTEM, "MetricsLogger:launchObserverNotifyActivityLaunchFinished", 111, 112);
    } else {
        trace.async_slice(0, SYSTEM, &launching, 10, 110);
    }
    trace
}

#[test]
fn a_start_up_is_found_in_each_version_of_android() {
    for android in [9, 11, 14] {
        let sandbox = Sandbox::new();
        let metrics =
            sandbox.write("t", cold_start(android).text()).run("run android-metrics --format json -i t").json();
        let [startup] = &metrics["startups"].as_array().unwrap()[..] else { panic!("{android}: {metrics}") };
        let found = ["package", "type", "start_ns", "duration_ns"].map(|key| startup[key].clone());
        assert_eq!(json!(found), json!([PACKAGE, "cold", at(10), 100 * MS]), "{android}");
        let times = ["running_ns", "runnable_ns", "sleeping_ns"].map(|key| number(&startup["main_thread"][key]) / MS);
        assert_eq!(times, [45, 5, 40]);
        assert_eq!(startup["longest_slices"][0]["name"], "bindApplication");
        assert_eq!(startup["longest_waits"][0]["waker"]["comm"], "system_server");
        assert_eq!(metrics["unfinished_startups"], u64::from(android >= 13));
    }
}

#[test]
fn without_a_frame_timeline_frames_go_by_the_choreographer_and_that_is_said() {
    let sandbox = Sandbox::new();
    let mut trace = cold_start(14);
    for (start, length) in [(100, 4), (110, 8), (130, 30), (170, 2)] {
        trace.slice(1, APP, &format!("Choreographer#doFrame {start}"), start, start + length);
    }
    sandbox.write("t", trace.slice(1, APP, "Choreographer#doFrame - resynced to 7 in 1ms", 131, 159).text());
    let metrics = sandbox.run("run android-metrics --format json -i t").ends(0, "no frame timeline").json();
    let found = ["frames", "janky", "p50_ns", "p90_ns"].map(|key| number(&metrics["frames"][0][key]));
    assert_eq!((found, number(&metrics["worst_frames"][0]["start_ns"])), ([4, 1, 4 * MS, 30 * MS], at(130)));
    sandbox.run("run android-metrics -i t --fail-jank-above 25%").ok().prints("by Choreographer#doFrame");
    sandbox.run("run android-metrics -i t --fail-jank-above 25% --time 0.105s..0.135s").ends(1, "1 of 2 frames");
    sandbox.run("run android-metrics -i t --fail-jank-above 25% --frame-budget 7ms").ends(1, "2 of 4 frames");
}

#[test]
fn a_gate_fails_above_its_limit_and_when_there_is_nothing_to_check() {
    let sandbox = Sandbox::new();
    let run = |words: &str| sandbox.run(&format!("run android-metrics -i t {words}"));
    sandbox.write("t", cold_start(14).text());
    run("--fail-startup-above 100ms").ok();
    run("--fail-startup-above 99ms").ends(1, "com.example.launched took 100.0 ms to start").prints("bindApplication");
    run("--fail-startup-above 1s --package com.other").ends(1, "there is no start-up");
    run("--fail-jank-above 5%").ends(1, "there are no frames");
    run("--fail-startup-above 500").ends(2, "such as 500ms");
}

/// A launch of Android 14 from `start` on. Its first frame is drawn 4 ms before it ends.
fn launch(trace: &mut TraceText, status: &str, start: u64, length: u64) {
    const RENDERER: Task = Task("RenderThread", 900, 901);
    let end = start + length;
    trace.async_slice(0, SYSTEM, &format!("launchingActivity#{start}"), start, end);
    trace.slice(0, SYSTEM, "MetricsLogger:launchObserverNotifyIntentStarted", start + 1, start + 2);
    trace.async_slice(0, SYSTEM, &format!("launching: {PACKAGE}"), start + 5, end);
    trace.slice(1, APP, "Choreographer#doFrame 1", end - 9, end - 6).slice(
        2,
        RENDERER,
        "DrawFrames 1",
        end - 7,
        end - 4,
    );
    trace.event(end, 0, SYSTEM, &format!("tracing_mark_write: I|500|launchingActivity#{start}:{status}:{PACKAGE}"));
    if status == "completed-cold" {
        trace.slice(1, APP, "reportFullyDrawn() for Main", end + 50, end + 51);
        trace.slice(1, APP, "Choreographer#doFrame 2", end + 60, end + 62);
        trace.slice(2, RENDERER, "DrawFrames 2", end + 61, end + 66);
    }
}

#[test]
fn several_start_ups_have_their_times_to_display_and_a_median_and_each_has_a_gate() {
    let mut trace = TraceText::default();
    for (status, start, length) in [
        ("completed-relaunch", 0, 700),
        ("completed-cold", 1000, 100),
        ("completed-same-process", 2000, 30),
        ("completed-cold", 3000, 400),
        ("completed-cold", 4000, 200),
    ] {
        launch(&mut trace, status, start, length);
    }
    let sandbox = Sandbox::new();
    let run = |words: &str| sandbox.run(&format!("run android-metrics -i t {words}"));
    sandbox.write("t", trace.text());
    let metrics = run("--format json").json();
    let times = |one: &Value| {
        ["duration_ns", "initial_display_ns", "full_display_ns"].map(|key| one[key].as_u64().map(|time| time / MS))
    };
    let found: Vec<_> = metrics["startups"].as_array().unwrap().iter().map(times).collect();
    assert_eq!(json!(found), json!([[700, 695, null], [100, 95, 165], [400, 395, 465], [200, 195, 265]]));
    assert_eq!(metrics["unfinished_startups"], 0);
    let [_, cold, all] = &metrics["startup_summary"].as_array().unwrap()[..] else { panic!("{metrics}") };
    let spread = json!({"count": 3, "median_ns": 265 * MS, "min_ns": 165 * MS, "max_ns": 465 * MS});
    assert_eq!(json!([cold["type"], cold["full_display"]]), json!(["cold", spread]));
    assert_eq!(json!([all["type"], all["duration"]["median_ns"]]), json!(["all", 300 * MS]));

    run("--fail-initial-display-above 695ms").ok().prints("median").prints("465.0 ms to full display");
    run("--fail-initial-display-above 694ms").ends(1, "took 695.0 ms to initial display");
    run("--fail-full-display-above 1s").ends(1, "has no time to full display from 100.000000s");
    run("--fail-full-display-above 465ms --time 0.9s..5s").ok();
    run("--fail-full-display-above 464ms --time 0.9s..5s").ends(1, "took 465.0 ms to full display");

    let cut = run("--format json --time 0.5s..3.1s").json();
    let found: Vec<_> = cut["startups"].as_array().unwrap().iter().map(times).collect();
    assert_eq!(json!(found), json!([[100, 95, 165], [400, 395, 465]]));
}

#[test]
fn the_apps_own_process_decides_a_start_ups_type_and_a_filter_for_it_keeps_the_start_up() {
    const PUSH: Task = Task("com.example.launched:push", 950, 950);
    let mut trace = TraceText::default();
    launch(&mut trace, "completed", 0, 100);
    trace.slice(3, PUSH, "bindApplication", 10, 20);
    trace.slice(1, APP, "activityStart", 30, 40).slice(1, APP, "activityResume", 50, 60);
    let sandbox = Sandbox::new();
    for filter in ["", "--pid 900"] {
        let metrics = sandbox.write("t", trace.text()).run(&format!("run android-metrics --format json -i t {filter}"));
        let startup = &metrics.json()["startups"][0];
        assert_eq!(json!([startup["type"], startup["duration_ns"]]), json!(["warm", 100 * MS]), "{filter}");
    }
}

#[test]
fn only_an_old_androids_resume_with_no_start_before_it_is_a_hot_start() {
    for (frame, phases, count) in [
        ("Choreographer#doFrame", &["activityResume"][..], 1),
        ("Choreographer#doFrame", &["activityStart", "activityResume"], 0),
        ("Choreographer#doFrame 7", &["activityResume"], 0),
    ] {
        let mut trace = TraceText::default();
        for (phase, time) in phases.iter().zip([10, 20]) {
            trace.slice(1, APP, phase, time, time + 5);
        }
        trace.slice(1, APP, frame, 30, 35).slice(2, Task("RenderThread", 900, 901), "DrawFrame", 32, 40);
        let metrics = Sandbox::new().write("t", trace.text()).run("run android-metrics --format json -i t").json();
        assert_eq!(metrics["startups"].as_array().unwrap().len(), count, "{frame} {phases:?}");
    }
}

#[test]
fn a_fast_start_up_passes_no_gate_for_a_launch_or_a_trace_that_could_not_be_measured() {
    let sandbox = Sandbox::new();
    let with_marker = |marker: &str| {
        let mut trace = TraceText::default();
        launch(&mut trace, "completed-hot", 0, 100);
        trace.event(200, 0, SYSTEM, &format!("tracing_mark_write: {marker}")).slice(1, APP, "later", 990, 1000).text()
    };
    for (marker, status, words) in [
        ("I|500|launchingActivity#9:canceled:org.slow", 0, ""),
        ("S|500|launchingActivity#9|0", 1, "an app took over 800.0 ms to start"),
        ("I|500|launchingActivity#9:completed-cold:org.slow", 1, "only a part of a start-up of org.slow"),
    ] {
        sandbox
            .write("t", with_marker(marker))
            .run("run android-metrics -i t --fail-startup-above 500ms")
            .ends(status, words);
        sandbox.run(&format!("run android-metrics -i t --fail-startup-above 500ms --package {PACKAGE}")).ok();
    }
    sandbox.write("t", with_marker("I|500|x")).write("idle", TraceText::default().slice(1, APP, "x", 1, 2).text());
    sandbox.run("run android-metrics -i t -i idle --fail-startup-above 1s").ends(1, "idle has no start-up");
    sandbox.run("run android-metrics -i t -i idle --fail-jank-above 5%").ends(1, "idle has no frames");
}

#[test]
fn a_whole_systrace_page_passes_a_gate_and_names_its_apps_in_full() {
    let block = |data: &str| format!("<script class=\"trace-data\" type=\"application/text\">\n{data}  </script>\n");
    let blocks = [
        block(&format!("PROCESS DUMP\nUSER PID S NAME COMM\nu0_a1 900 S {PACKAGE} xample.launched\n")),
        block(&TraceText::default().slice(1, APP, "Choreographer#doFrame", 1, 2).text()),
        block(r#"{"traceEvents": []}"#),
    ];
    let sandbox = Sandbox::new();
    sandbox.write("t", format!("<!DOCTYPE html>\n{}</html>\n", blocks.concat()));
    sandbox.run("run android-metrics -i t --fail-jank-above 5%").ok().prints(PACKAGE);
}

#[test]
fn a_frame_may_have_text_after_its_number_and_one_whose_end_was_lost_is_not_janky() {
    let mut trace = TraceText::default();
    trace.event(0, 1, APP, "tracing_mark_write: B|900|Choreographer#doFrame 1 90 Hz");
    trace.slice(1, APP, "Choreographer#doFrame 2 90 Hz", 500, 503);
    let sandbox = Sandbox::new();
    let metrics = sandbox.write("t", trace.text()).run("run android-metrics --format json -i t").json();
    assert_eq!(["frames", "janky", "p99_ns"].map(|key| number(&metrics["frames"][0][key])), [2, 0, 3 * MS]);
    sandbox.run("run report -i t --slice Choreographer#doFrame").ok().prints("doFrame 2 90 Hz");
}

#[test]
fn parquet_has_the_start_ups_the_frames_and_the_waits() {
    let sandbox = Sandbox::new();
    let mut trace = cold_start(14);
    trace.slice(1, APP, "Choreographer#doFrame 1", 100, 104).slice(1, APP, "Choreographer#doFrame 2", 130, 160);
    sandbox.write("t", trace.text()).run("run parquet -i t").ok();
    let table = |name: &str, columns: &[&str]| {
        let rows = totals::parquet_rows(&sandbox, &format!("tables/{name}.parquet"));
        json!(rows.iter().map(|row| columns.iter().map(|column| &row[column]).collect()).collect::<Vec<Vec<_>>>())
    };
    assert_eq!(table("startups", &["package", "type", "duration_ns"]), json!([[PACKAGE, "cold", 100 * MS]]));
    let frames = json!([[900, 4 * MS, null], [900, 30 * MS, "over the frame budget"]]);
    assert_eq!(table("ui_frames", &["pid", "duration_ns", "jank"]), frames);
    let waits = table("waits", &["tid", "state", "duration_ns", "waker_tid"]);
    assert!(waits.as_array().unwrap().contains(&json!([900, "sleeping", 40 * MS, 500])), "{waits}");
}

//! Frames, by SurfaceFlinger's frame timeline.

use crate::{
    perfetto::{int, message, packet, text},
    support::{
        trace_text::{MS, Task, TraceText},
        *,
    },
};
use serde_json::{Value, json};

const ON_TIME: u64 = 1;
const DISPLAY_HAL: u64 = 8;
const APP_DEADLINE_MISSED: u64 = 64;
const BUFFER_STUFFING: u64 = 128;
const DROPPED: u64 = 1024;
const APP_RESYNCED_JITTER: u64 = 4096;
const WINDOW: &str = "TX - org.maps/org.maps.Main#3";

#[derive(Default)]
struct Timeline {
    trace: Vec<u8>,
    cookies: u64,
}

impl Timeline {
    /// Frame `token` of process 70 on one layer. It starts at 100 ms for each token.
    fn add(&mut self, token: u64, layer: &str, milliseconds: u64, jank: u64) -> &mut Self {
        self.cookies += 1;
        let cookie = int(1, self.cookies);
        let start = message(4, &[cookie.clone(), int(2, token), int(3, 1), int(4, 70), text(5, layer), int(9, jank)]);
        let time = token * 100 * MS;
        self.trace.extend(packet(&[int(8, time), message(76, &[start])]));
        self.trace.extend(packet(&[int(8, time + milliseconds * MS), message(76, &[message(5, &[cookie])])]));
        self
    }

    fn run(&self, words: &str) -> Ran {
        Sandbox::new().write("t", &self.trace).run(&format!("run android-metrics -i t {words}"))
    }

    fn metrics(&self) -> Value {
        self.run("--format json").json()
    }
}

fn counts(metrics: &Value) -> [u64; 5] {
    ["frames", "janky", "app_late", "surfaceflinger_late", "dropped"].map(|key| number(&metrics["frames"][0][key]))
}

#[test]
fn a_frame_is_janky_if_it_was_missed_and_says_who_was_late() {
    let mut timeline = Timeline::default();
    timeline.add(1, WINDOW, 5, ON_TIME).add(2, WINDOW, 6, BUFFER_STUFFING).add(3, WINDOW, 30, APP_RESYNCED_JITTER);
    timeline.add(4, WINDOW, 20, DISPLAY_HAL + BUFFER_STUFFING).add(5, WINDOW, 90, DROPPED);
    let metrics = timeline.metrics();
    assert_eq!(counts(&metrics), [5, 3, 1, 1, 1]);
    assert_eq!(metrics["frames"][0]["jank_types"]["Buffer Stuffing"], 2);
    assert_eq!(metrics["frames"][0]["p99_ns"], 30 * MS, "a dropped frame's length says nothing");
    let worst = metrics["worst_frames"].as_array().unwrap().iter().map(|frame| json!([frame["jank"], frame["late"]]));
    let expected = json!([
        ["App Resynced Jitter", "app"],
        ["Display HAL, Buffer Stuffing", "SurfaceFlinger"],
        ["Dropped Frame", null]
    ]);
    assert_eq!(Value::from_iter(worst), expected);
    timeline.run("--fail-jank-above 60%").ok().prints("late: SurfaceFlinger");
    timeline.run("--fail-jank-above 59%").ends(1, "3 of 5 frames");
}

#[test]
fn a_frame_counts_once_on_however_many_layers() {
    let mut timeline = Timeline::default();
    timeline.add(1, WINDOW, 25, ON_TIME).add(1, "TX - Toast#4", 20, APP_DEADLINE_MISSED).add(
        1,
        "Video",
        9,
        DISPLAY_HAL,
    );
    let metrics = timeline.add(2, WINDOW, 4, ON_TIME).add(2, "TX - Toast#4", 3, ON_TIME).metrics();
    assert_eq!(counts(&metrics), [2, 1, 1, 1, 0]);
    let [worst] = &metrics["worst_frames"].as_array().unwrap()[..] else { panic!("{metrics}") };
    let found = json!([worst["name"], worst["duration_ns"], worst["late"]]);
    assert_eq!(found, json!(["Janky frame 1", 25 * MS, "app and SurfaceFlinger"]));
}

#[test]
fn an_export_has_the_same_frames_and_an_input_with_no_timeline_keeps_its_own() {
    let sandbox = Sandbox::new();
    sandbox.write("t", &Timeline::default().add(1, WINDOW, 5, ON_TIME).add(2, WINDOW, 30, DISPLAY_HAL).trace);
    sandbox.run("run chrome-json -o j + perfetto -o p -i t --pid 70").ok();
    for export in ["j", "p"] {
        assert_eq!(
            counts(&sandbox.run(&format!("run android-metrics --format json -i {export}")).json()),
            [2, 1, 0, 1, 0]
        );
    }
    sandbox.write("old", TraceText::default().slice(0, Task("slow", 9, 9), "Choreographer#doFrame", 1, 99).text());
    sandbox.run("run android-metrics -i t -i old --fail-jank-above 50%").ends(1, "1 of 1 frames of slow");
}

#[test]
fn an_unknown_jank_type_is_reported() {
    let ran = Timeline::default().add(1, WINDOW, 5, 1 << 20).run("--format json");
    let metrics = ran.ends(0, "a jank type that is not known").json();
    assert_eq!(metrics["frames"][0]["jank_types"], json!({"Unknown bit 0x100000": 1}));
}

#[test]
fn a_process_that_no_tree_lists_is_named_by_its_layer() {
    let mut timeline = Timeline::default();
    timeline.add(1, "TX - Toast#4", 5, ON_TIME).add(2, WINDOW, 40, APP_DEADLINE_MISSED);
    timeline.run("--package org.maps --fail-jank-above 1%").ends(1, "1 of 2 frames of org.maps");
    let tree = |name| packet(&[message(2, &[message(1, &[int(1, 70), int(2, 30), text(3, name)])])]);
    let main_thread = packet(&[message(2, &[message(2, &[int(1, 70), text(2, "org.maps"), int(3, 70)])])]);
    timeline.trace.extend([tree("zygote64"), main_thread].concat());
    assert_eq!(timeline.metrics()["frames"][0]["process"], "org.maps");
    timeline.trace.extend(tree("org.launcher"));
    assert_eq!(timeline.metrics()["frames"][0]["process"], "org.launcher");
}

#[test]
fn a_frame_that_ends_at_no_real_time_has_no_length() {
    let mut timeline = Timeline::default();
    timeline.add(1, WINDOW, 5, ON_TIME).add(2, WINDOW, i64::MAX as u64 / MS - 300, ON_TIME);
    let metrics = timeline.metrics();
    assert_eq!(json!([metrics["frames"][0]["frames"], metrics["frames"][0]["p99_ns"]]), json!([2, 5 * MS]));
}

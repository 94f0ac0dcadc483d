//! Traces from ring buffers, whose start is lost.

use crate::{
    perfetto::{int, message, packet, text},
    support::{trace_text::*, *},
};
use serde_json::{Value, json};

const APP: Task = Task("app", 70, 70);

/// Each slice's name and total length.
fn slices(sandbox: &Sandbox, input: &str) -> Value {
    let report = sandbox.report(&format!("-i {input}"));
    report["trace"]["slices"].as_array().unwrap().iter().map(|row| json!([row["name"], row["total_ns"]])).collect()
}

/// `lost` begins on CPU 0, and has ended on CPU 1 before that CPU's data begins.
fn wrapped_text(mark: &str) -> String {
    let early = TraceText::default().event(1, 0, APP, "tracing_mark_write: B|70|lost").text();
    let whole = TraceText::default().slice(1, APP, "kept", 900, 903).text();
    format!("{early}{mark}\n{whole}")
}

#[test]
fn text_has_no_slices_from_before_every_cpu_has_data_and_keeps_that_mark_in_an_export() {
    for mark in [
        "##### CPU 1 buffer started ####",
        "##### CPU 1 buffer\u{a0}started ####",
        "CPU:1 [12 EVENTS DROPPED]",
        "CPU:1 [LOST 12 EVENTS]",
    ] {
        let sandbox = Sandbox::new();
        let ran = sandbox.write("t", wrapped_text(mark)).run("run dctv -i t -o exported");
        ran.ends(0, "events from before every CPU has data: 1");
        for input in ["t", "exported"] {
            assert_eq!(slices(&sandbox, input), json!([["kept", 3 * MS]]), "{mark}");
            assert_eq!(sandbox.report(&format!("-i {input}"))["trace_events"], 3);
        }
    }
}

#[test]
fn a_loss_in_the_middle_of_a_cpus_events_is_no_start_of_a_ring() {
    let sandbox = Sandbox::new();
    sandbox.write("t", wrapped_text("CPU:0 [LOST 1 EVENTS]").replace("[001]", "[000]"));
    assert_eq!(slices(&sandbox, "t"), json!([["lost", 902 * MS], ["kept", 3 * MS]]));
}

fn bundle(cpu: u64, header: Vec<u8>, markers: &[(u64, &str)]) -> Vec<u8> {
    let event = |(time, marker): &(u64, &str)| message(2, &[int(1, *time), int(2, 70), message(3, &[text(2, marker)])]);
    packet(&[message(1, &[int(1, cpu), header, markers.iter().flat_map(event).collect()])])
}

#[test]
fn a_perfetto_trace_has_no_slices_from_before_its_last_overwritten_bundle_ended() {
    const LAST_READ_EVENT: u64 = 9;
    const PREVIOUS_BUNDLE_END: u64 = 10;
    for field in [LAST_READ_EVENT, PREVIOUS_BUNDLE_END] {
        let trace = [
            bundle(0, int(field, 50), &[(100, "B|70|lost")]),
            bundle(1, int(field, 400), &[(500, "B|70|kept")]),
            bundle(1, int(field, 500), &[(530, "E|70")]),
        ];
        assert_eq!(slices(Sandbox::new().write("t", trace.concat()), "t"), json!([["kept", 30]]));
    }
}

#[test]
fn kernel_events_from_before_the_session_are_left_out_unless_it_asked_for_them() {
    let started = packet(&[int(8, 400), message(69, &[int(2, 1)])]);
    let trace = [started, bundle(0, Vec::new(), &[(100, "B|70|old"), (500, "B|70|new"), (530, "E|70")])].concat();
    assert_eq!(slices(Sandbox::new().write("t", &trace), "t"), json!([["new", 30]]));
    let preserving = [trace, packet(&[message(34, &[int(1, 1), int(8, 1)])])].concat();
    assert_eq!(slices(Sandbox::new().write("t", preserving), "t"), json!([["old", 430], ["new", 30]]));
}

#[test]
fn a_traced_perf_sample_weighs_its_own_part_of_the_count_in_any_order_and_in_a_ring() {
    let cycles = message(59, &[message(12, &[message(1, &[int(2, 100), int(4, 10)])])]);
    let sample =
        |tid, count| packet(&[int(8, count), message(66, &[int(1, 0), int(2, tid), int(3, tid), int(6, count)])]);
    let out_of_scope = |count| packet(&[int(8, count), message(66, &[int(1, 0), int(6, count), int(18, 4)])]);
    let trace = [packet(&[int(13, 1), cycles]), out_of_scope(9000), sample(7, 5000), sample(8, 9100), sample(7, 5300)];
    let weights = |trace: &[u8]| {
        let report = Sandbox::new().write("t", trace).report("--sort tid -i t");
        Value::from_iter(report["events"][0]["rows"].as_array().unwrap().iter().map(|row| row["period"].clone()))
    };
    assert_eq!(weights(&trace.concat()), json!([5300, 100]));
    let overwritten = packet(&[message(35, &[message(1, &[int(2, 1000), int(3, 500)])])]);
    assert_eq!(weights(&[trace.concat(), overwritten].concat()), json!([600, 100]));
}

//! Perfetto traces, made by hand from the schema's numbers.

use crate::support::{totals::fields, *};
use serde_json::{Value, json};
use std::io::Write;

fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
    bytes
}

pub fn int(field: u64, value: u64) -> Vec<u8> {
    [varint(field << 3), varint(value)].concat()
}

pub fn text(field: u64, bytes: impl AsRef<[u8]>) -> Vec<u8> {
    [varint(field << 3 | 2), varint(bytes.as_ref().len() as u64), bytes.as_ref().into()].concat()
}

pub fn message(field: u64, parts: &[Vec<u8>]) -> Vec<u8> {
    text(field, parts.concat())
}

/// A `TracePacket` of sequence 5.
pub fn packet(parts: &[Vec<u8>]) -> Vec<u8> {
    message(1, &[parts.concat(), int(10, 5)])
}

/// A slice of thread 8 from 2 us to 5 us, with an interned name, on the monotonic clock, which is 1 us behind.
fn packets() -> Vec<Vec<u8>> {
    let clock = |id, time| message(1, &[int(1, id), int(2, time)]);
    let defaults = message(59, &[int(58, 3), message(11, &[int(11, 900)])]);
    let names = message(12, &[message(2, &[int(1, 1), text(2, "load")])]);
    let thread = message(4, &[int(1, 7), int(2, 8), text(5, "worker")]);
    vec![
        packet(&[message(6, &[clock(6, 1500), clock(3, 500), int(2, 6)])]),
        packet(&[int(13, 1), defaults, names]),
        packet(&[message(60, &[int(1, 900), thread])]),
        packet(&[int(8, 1000), int(13, 2), message(11, &[int(9, 1), int(10, 1)])]),
        packet(&[int(8, 4000), int(13, 2), message(11, &[int(9, 2)])]),
        // A heap graph, which tracehost does not read.
        packet(&[message(56, &[int(1, 7)])]),
    ]
}

fn slices(sandbox: &Sandbox, input: &str) -> Value {
    let trace = sandbox.run(&format!("run chrome-json -o - {input}")).json();
    let events = trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == "X");
    events.map(|event| json!([event["name"], event["tid"], event["ts"].as_f64(), event["dur"].as_f64()])).collect()
}

fn compressed(packets: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), Default::default());
    encoder.write_all(packets).unwrap();
    message(1, &[text(50, encoder.finish().unwrap())])
}

#[test]
fn track_events_get_their_interned_names_and_the_traces_clock_compressed_or_not() {
    let sandbox = Sandbox::new();
    let plain = packets().concat();
    for trace in [compressed(&plain), plain] {
        assert_eq!(slices(sandbox.write("t", trace), "-i t"), json!([["load", 8, 2.0, 3.0]]));
        sandbox.run("run report -v -i t").ends(0, "left out: ");
    }
}

#[test]
fn a_log_line_is_moved_from_calendar_time_and_survives_an_export() {
    let clock = |id, time| message(1, &[int(1, id), int(2, time)]);
    let line = message(1, &[int(2, 7), int(3, 8), int(5, 93_000), text(6, "Tag"), int(7, 5), text(8, "low on memory")]);
    let logs = [packet(&[message(6, &[clock(6, 1500), clock(1, 91_500)])]), packet(&[message(39, &[line])])];
    let sandbox = Sandbox::new();
    sandbox.write("t", [packets().concat(), logs.concat()].concat()).run("run perfetto -i t --pid 7 -o again").ok();
    for input in ["t", "again"] {
        let ran = sandbox.run(&format!("run chrome-json -o - -i {input}")).ok();
        ran.prints(r#""name":"Tag","pid":7,"tid":8,"ts":3.000,"args":{"level":"W","message":"low on memory"}"#);
    }
}

#[test]
fn a_cut_trace_gives_what_it_has() {
    let sandbox = Sandbox::new();
    let whole = packets().concat();
    sandbox.write("t", &whole[..whole.len() - 2]).run("run report -i t").ends(0, "warning: t:").prints("load");
}

#[test]
fn exporting_a_trace_keeps_every_packet_and_adds_what_other_inputs_have() {
    let sandbox = Sandbox::new();
    let original = packets().concat();
    sandbox.write("t", &original).write("stacks", "a;b 3\n").run("run perfetto -i t -i stacks -o out").ok();
    let added = sandbox.bytes("out").strip_prefix(&original[..]).unwrap().to_vec();
    assert!(fields(&added, 1).iter().all(|packet| fields(packet, 11).is_empty() && fields(packet, 10) != [&[5]]));
    assert_eq!(slices(&sandbox, "-i out"), json!([["load", 8, 2.0, 3.0]]));
    assert_eq!(sandbox.report("-i out")["samples"], 3);
    sandbox.run("run perfetto -i t --tid 8 -o part").ends(0, "filters cannot apply to a trace's original packets");
    assert_eq!(slices(&sandbox, "-i part"), json!([["load", 8, 2.0, 3.0]]));
}

#[test]
fn no_exporter_writes_a_processs_arguments_unless_asked() {
    let process =
        |pid, words: &[&str]| message(1, &[int(1, pid), words.iter().flat_map(|word| text(3, word)).collect()]);
    let descriptor = |pid| [int(1, pid), text(2, "/bin/lab"), text(2, "hunter2"), text(6, "lab -k hunter2")];
    let with_secrets = [
        message(2, &[process(7, &["/bin/app", "--password=hunter2"]), process(9, &["/opt/chrome --key=hunter2"])]),
        message(122, &[process(10, &["/bin/daemon --key hunter2"])]),
        message(43, &descriptor(11)),
        message(60, &[int(1, 901), message(3, &descriptor(12))]),
        message(5, &[message(2, &[text(1, "command_line"), text(2, "chrome --key=hunter2")])]),
    ];
    let titled = [
        packet(&[message(60, &[int(1, 902), message(4, &[int(1, 9), int(2, 9)])])]),
        packet(&[int(8, 2000), message(11, &[int(9, 3), int(11, 902), text(23, "tick")])]),
    ];
    let plain = [packets().concat(), with_secrets.map(|field| packet(&[field])).concat(), titled.concat()].concat();
    let sandbox = Sandbox::new();
    for trace in [compressed(&plain), plain.clone()] {
        assert!(secrets::export_with_all(sandbox.write("t", &trace), "-i t") >= 6);
        assert_eq!(secrets::holding(&sandbox, "outputs", b"hunter2"), [""; 0]);
        assert!(secrets::holding(&sandbox, "outputs", b"/opt/chrome").contains(&"outputs/chrome-json".into()));
        let copy = sandbox.bytes("outputs/perfetto");
        assert!(copy.starts_with(&packets().concat()) && fields(&copy, 1).len() >= fields(&plain, 1).len());
        assert_eq!(slices(&sandbox, "-i outputs/perfetto"), slices(&sandbox, "-i t"));
        sandbox.run("run perfetto --with-arguments -i t -o whole --force").ok();
        assert!(sandbox.bytes("whole").starts_with(&trace));
    }
}

#[test]
fn a_gate_weighs_what_the_traces_own_buffers_lost_and_not_what_the_service_lost_in_all() {
    let sandbox = Sandbox::new();
    sandbox.write("stacks", "a;b 30\n").run("run perfetto -i stacks -o t").ok();
    let buffer = |field, count| message(1, &[int(2, 1000), int(field, count)]);
    sandbox.write("whole", [sandbox.bytes("t"), packet(&[message(35, &[int(8, 500), int(10, 500)])])].concat());
    assert_eq!(sandbox.report("-i whole")["findings"], json!([]));
    for (stats, status) in [(buffer(3, 5), 0), (buffer(3, 50), 1), (buffer(18, 50), 1), (buffer(19, 1), 1)] {
        sandbox.write("lossy", [sandbox.bytes("t"), packet(&[message(35, &[stats])])].concat());
        sandbox.run("run diff -i t -i lossy --fail-slower 10% -v").ends(status, "lossy: ");
    }
}

#[test]
fn cut_and_flipped_traces_give_a_result_or_an_error() {
    let line = "run report + perfetto + chrome-json + android-metrics --force -i in";
    damage(&Sandbox::new(), &packets().concat(), "in", line, 20, 45);
}

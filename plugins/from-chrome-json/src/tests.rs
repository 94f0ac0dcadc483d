use super::*;
use tracehost_sdk::harness::{Decoded, Harness, Seen};

/// Decodes an array of events that has no end. Those without a `tid` are of thread 1 of process 1.
fn decode(events: &[&str]) -> Seen {
    let whole = |fields: &&str| {
        let ids = if fields.contains("tid") { "" } else { r#""tid":1,"# };
        format!(r#"{{"pid":1,{ids}{fields}}},"#)
    };
    let text = format!("[{}", String::from_iter(events.iter().map(whole)));
    Harness::default().artifact("x", text).decode::<FromChromeJson>()
}

/// With times in microseconds.
fn slices(seen: &Seen) -> Vec<(&str, i64, i64)> {
    seen.paired_slices.iter().map(|slice| (&*slice.name, slice.start / 1000, slice.end / 1000)).collect()
}

fn flows(seen: &Seen) -> Vec<String> {
    let name = |slice: usize| &seen.paired_slices[slice].name;
    seen.flows.iter().map(|flow| format!("{}>{}", name(flow.from), name(flow.to))).collect()
}

#[test]
fn events_are_paired_by_time_which_may_be_negative() {
    let seen = decode(&[
        r#""ph":"E","ts":9"#,
        r#""ph":"B","name":"in","ts":"-2.0""#,
        r#""ph":"E","ts":0"#,
        r#""ph":"B","name":"out","ts":-7"#,
        r#""ph":"O","ts":1"#,
    ]);
    assert_eq!(slices(&seen), [("out", -7, 9), ("in", -2, 0)]);
    assert_eq!(seen.messages, ["dropped: 1 object events"]);
}

#[test]
fn an_asynchronous_end_closes_only_a_slice_of_its_category_id_and_name() {
    let seen = decode(&[
        r#""ph":"b","cat":"net","id":4,"name":"fetch","ts":1"#,
        r#""ph":"b","cat":"gpu","id":4,"name":"fetch","ts":2"#,
        r#""ph":"e","cat":"net","id":4,"name":"resolve","ts":3"#,
        r#""ph":"e","cat":"net","id":4,"name":"fetch","ts":6,"tid":2"#,
        r#""ph":"e","cat":"gpu","id":4,"ts":8"#,
    ]);
    assert_eq!(slices(&seen), [("fetch", 1, 6), ("fetch", 2, 8)]);
}

#[test]
fn arguments_are_typed_and_flat_and_include_those_of_the_end() {
    let seen = decode(&[
        r#""ph":"B","name":"f","ts":1,"args":{"a":{"b":[-1,"2"]},"c":0.5,"none":null}"#,
        r#""ph":"E","ts":2,"args":{"ok":true}"#,
    ]);
    let arguments = seen.paired_slices[0].arguments.iter();
    let shown: Vec<_> = arguments.map(|argument| format!("{}={}", argument.key, argument.value)).collect();
    assert_eq!(shown, ["a.b[0]=-1", "a.b[1]=\"2\"", "c=0.5", "ok=true"]);
}

#[test]
fn a_flow_joins_enclosing_slices_and_ends_in_the_next_unless_it_says_otherwise() {
    let seen = decode(&[
        r#""ph":"f","id":1,"ts":31,"tid":2"#,
        r#""ph":"s","id":1,"ts":12"#,
        r#""ph":"t","id":1,"ts":20,"tid":2"#,
        r#""ph":"s","id":2,"ts":18"#,
        r#""ph":"f","id":2,"ts":31,"tid":2,"bp":"e""#,
        r#""ph":"X","name":"post","ts":11,"dur":3"#,
        r#""ph":"X","name":"main","ts":10,"dur":9"#,
        r#""ph":"X","name":"relay","ts":20,"dur":5,"tid":2"#,
        r#""ph":"X","name":"poll","ts":30,"dur":5,"tid":2"#,
        r#""ph":"X","name":"run","ts":40,"dur":5,"tid":2"#,
    ]);
    assert_eq!(flows(&seen), ["main>poll", "post>relay", "relay>run"]);
}

#[test]
fn slices_with_one_bind_id_are_joined() {
    let seen = decode(&[
        r#""ph":"X","name":"c","ts":5,"dur":1,"bind_id":"0x7","flow_in":true"#,
        r#""ph":"B","name":"b","ts":3,"tid":2,"bind_id":"0x7","flow_in":true,"flow_out":true"#,
        r#""ph":"X","name":"a","ts":1,"dur":1,"bind_id":"0x7","flow_out":true"#,
    ]);
    assert_eq!(flows(&seen), ["a>b", "b>c"]);
}

#[test]
fn many_processes_may_each_have_a_thread_of_one_tid() {
    let events = (2..40).map(|pid| {
        let name = format!(r#"{{"ph":"M","name":"thread_name","pid":{pid},"tid":2,"args":{{"name":"t{pid}"}}}}"#);
        format!(r#"{{"ph":"X","name":"t{pid}","pid":{pid},"tid":2,"ts":1,"dur":1}},{name},"#)
    });
    let seen = Harness::default().artifact("x", format!("[{}", String::from_iter(events))).decode::<FromChromeJson>();
    assert_eq!(seen.paired_slices.iter().filter(|slice| slice.track == slice.name).count(), 38);
}

#[test]
fn a_sample_has_its_stack_its_weight_and_a_name_that_comes_later() {
    let text = r#"{"samples":[{"sf":2,"ts":1,"pid":1,"tid":2,"weight":5}],
            "stackFrames":{"1":{"name":"main"},"2":{"name":"f","parent":"1"}},
            "traceEvents":[{"ph":"M","name":"thread_name","pid":1,"tid":2,"args":{"name":"worker"}}]}"#;
    assert_eq!(Harness::default().artifact("x", text).decode::<FromChromeJson>().folded(), ["worker;main;f 5"]);
}

fn decode_text(text: impl Into<Vec<u8>>) -> Seen {
    Harness::default().artifact("x", text.into()).decode::<FromChromeJson>()
}

fn names(seen: &Seen) -> String {
    seen.paired_slices.iter().map(|slice| &*slice.name).collect()
}

/// The slices `a`, `b` and `c`, with this between each two.
fn three(between: &str) -> String {
    let event = |(time, name)| format!(r#"{{"args":{{"n":{{"m":1}}}},"ph":"X","name":"{name}","ts":{time},"dur":1}}"#);
    [(0, 'a'), (2, 'b'), (4, 'c')].map(event).join(between)
}

#[test]
fn events_may_be_in_any_outer_form() {
    let metadata = "x".repeat(600 << 10);
    for text in [
        three("\n"),
        three(",\r\n") + ",",
        format!("\u{feff}[{},{{}}]", three(",")),
        format!("[{}]", three("]\n[")),
        format!("[{},", three(",\n[")),
        format!(r#"{{"name":"run","about":"{metadata}","traceEvents":[{}],"pid":NaN}}"#, three(",")),
        format!(r#"{{"traceEvents":[{}]}}"#, three(r#"]}{"traceEvents":["#)),
    ] {
        let seen = decode_text(&*text);
        assert_eq!((names(&seen), seen.messages), ("abc".into(), Vec::new()), "{text:.200}");
    }
}

#[test]
fn numbers_that_are_not_finite_and_stray_bytes_in_strings_lose_nothing() {
    let seen = decode_text(
        b"[{\"ph\":\"X\",\"name\":\"a\x01\xff\",\"ts\":1,\"dur\":1,\"args\":{\"loss\":NaN,\"least\":-Infinity}},
               {\"ph\":\"X\",\"name\":\"C:\\b\\x\",\"ts\":3,\"dur\":1}]",
    );
    assert_eq!(names(&seen), "a\u{1}\u{fffd}C:\u{8}\\x");
    let values = seen.paired_slices[0].arguments.iter().map(|argument| argument.value.to_string());
    assert_eq!(Vec::from_iter(values), ["\"NaN\"", "\"-Infinity\""]);
    assert_eq!(seen.messages, [""; 0]);
}

#[test]
fn any_one_byte_that_is_added_or_lost_costs_no_other_event() {
    for text in [format!(r#"{{"traceEvents":[{}]}}"#, three(",")), format!("[{}]", three(",\n")), three("\n")] {
        let start = text.find(r#""dur":1}"#).unwrap() + 8;
        let end = text.rfind(r#"{"args""#).unwrap();
        for (at, byte) in (start..end).flat_map(|at| b"\0\"{}[]:\\\xff-".map(|byte| (at, byte))) {
            let mut bytes = text.clone().into_bytes();
            match byte {
                b'-' => drop(bytes.remove(at)),
                _ => bytes.insert(at, byte),
            }
            let seen = decode_text(bytes.clone());
            let kept = |name: &str| seen.paired_slices.iter().filter(|slice| slice.name == name).count();
            let shown = String::from_utf8_lossy(&bytes);
            assert!(kept("a") == 1 && kept("c") == 1, "{shown} {:?}", seen.messages);
            assert!(seen.paired_slices.len() == 3 || !seen.messages.is_empty(), "{shown}");
        }
    }
}

#[test]
fn a_time_since_1970_keeps_its_nanoseconds() {
    let seen = decode(&[r#""ph":"X","name":"a","ts":1700000000000000.123,"dur":0.004"#]);
    assert_eq!(seen.paired_slices[0].end, 1_700_000_000_000_000_127);
}

#[test]
fn json_whose_entries_are_mostly_no_events_is_refused() {
    let seen = decode_text(r#"[{"ph":7.1,"ts":1},{"level":"info"},{"ph":"X","ts":3,"dur":1}]"#);
    assert!(seen.result.is_err_and(|error| error.to_string().contains("2 of its 3 entries")));
}

const NODES: &str = r#""nodes":[{"id":1,"callFrame":{"functionName":"(root)"}},
        {"id":2,"parent":1,"callFrame":{"functionName":"busy","url":"a.js","lineNumber":0}}]"#;

#[test]
fn a_v8_profile_in_one_event_has_its_samples() {
    let profile = format!(r#"{{"startTime":0,"endTime":9,{NODES},"samples":[2,2],"timeDeltas":[1,2]}}"#);
    let seen =
        decode(&[&format!(r#""args":{{"data":{{"cpuProfile":{profile}}}}},"ph":"I","name":"CpuProfile","ts":9"#)]);
    assert_eq!(seen.folded(), [";busy 2000"; 2]);
    assert_eq!(seen.stacks[0].tid, 1);
}

#[test]
fn chunks_belong_to_the_thread_of_their_profile_in_whatever_order_they_come() {
    let chunk = |id, time, data: &str| {
        format!(r#""ph":"P","name":"ProfileChunk","id":"{id}","tid":9,"ts":{time},"args":{{"data":{{{data}}}}}"#)
    };
    let start = |id| format!(r#""ph":"P","name":"Profile","id":"{id}","ts":10,"args":{{"data":{{"startTime":10}}}}"#);
    let first = format!(r#""cpuProfile":{{{NODES},"samples":[2]}},"timeDeltas":[1],"lines":[5]"#);
    let seen = decode(&[
        &chunk("0x1", 30, r#""cpuProfile":{"samples":[2]},"timeDeltas":[4],"lines":[7]"#),
        &chunk("0x1", 20, &first),
        &start("0x1"),
        &start("0x2"),
        &chunk("0x2", 20, &first),
    ]);
    let describe = |sample: &Decoded| (sample.tid, sample.time, seen.frames[sample.stack[0]].line);
    assert_eq!(Vec::from_iter(seen.stacks.iter().map(describe)), [(1, 11_000, 5), (1, 15_000, 7)]);
    assert_eq!(seen.messages, ["dropped: 1 samples of a thread that another V8 profile has at that time"]);
}

#[test]
fn more_samples_than_are_held_find_frames_that_come_after_them() {
    let samples = r#"{"sf":1,"ts":1},"#.repeat(70_000);
    let seen = decode_text(format!(r#"{{"samples":[{samples}],"stackFrames":{{"1":{{"name":"main"}}}}}}"#));
    assert_eq!(seen.folded(), [";main 1"; 70_000]);
    assert_eq!(seen.messages, [""; 0]);
}

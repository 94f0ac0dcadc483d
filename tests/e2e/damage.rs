//! No gate passes on an input that is not whole, and a reader that fails fails the run.

use crate::support::{perf_data::*, trace_text::*, *};
use serde_json::json;
use std::io::Write;

const GATES: [&str; 3] = ["--fail-slower 10%", "--function-slower 50%", "--fail-above 20%"];
const DECODER: &str = "[decoder]\nformat = 'rogue'\nmagic = 'samples'";

fn recording(samples: usize, lost: u64) -> Vec<u8> {
    let mut perf = PerfData::default();
    perf.thread(7, 7, b"app").map(0x1000, 0x100, 0, "//anon").samples(&[0x1000], samples);
    if lost > 0 {
        perf.record(2, 0, &words(&[1, lost]));
    }
    perf.bytes()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn capture(sandbox: &Sandbox, name: &str, files: &[(&str, &str, &[u8])]) {
    let listed = |(file, format, _): &(&str, &str, &[u8])| json!({"name": file, "plugin": "maker", "format": format});
    let description = json!({"version": 1, "complete": true, "artifacts": Vec::from_iter(files.iter().map(listed))});
    sandbox.write(&format!("{name}/capture.json"), description.to_string());
    for (file, _, bytes) in files {
        sandbox.write(&format!("{name}/{file}"), bytes);
    }
}

#[track_caller]
fn assert_no_gate_passes(sandbox: &Sandbox, whole: &str, other: &str, reason: &str) {
    for gate in GATES {
        for inputs in [format!("-i {whole} -i {other}"), format!("-i {other} -i {whole}")] {
            let line = format!("run rogue.wasm + diff {inputs} {gate} --format markdown");
            let ran = sandbox.run(&line).ends(1, reason).prints("**Failed:**");
            assert!(ran.out.contains(&format!("{other} is not complete")), "{ran:?}");
        }
    }
}

#[test]
fn a_decoder_that_stops_midway_gives_its_rows_so_far_and_fails_the_run() {
    let sandbox = Sandbox::new();
    let quarter = "work\n".repeat(100);
    sandbox.rogue(DECODER).write("before", format!("samples\n{quarter}"));
    for (act, reason) in [("panic", "last words"), ("fail", "gave up")] {
        let text = format!("samples\n{quarter}!{act}\n{}", quarter.repeat(3));
        sandbox.write("raw", &text);
        capture(&sandbox, "alone", &[("x", "rogue", text.as_bytes())]);
        capture(&sandbox, "joined", &[("x", "rogue", text.as_bytes()), ("t", "ftrace", b"# tracer: nop\n")]);
        for input in ["raw", "alone", "joined"] {
            let line = format!("run rogue.wasm + folded -o out --force -i {input}");
            sandbox.run(&line).ends(1, &format!("error: {input} was read only in part")).ends(1, reason);
            assert_eq!(weight(&sandbox.read("out"), "work"), 100);
            assert_no_gate_passes(&sandbox, "before", input, reason);
        }
    }
}

#[test]
fn a_file_of_a_capture_that_cannot_be_read_fails_the_run_and_one_with_no_decoder_fails_gates() {
    let sandbox = Sandbox::new();
    let samples = recording(100, 0);
    sandbox.rogue(DECODER).write("whole", &samples);
    capture(&sandbox, "broken", &[("perf.data", "perf", &samples), ("trace.dat", "ftrace", b"\0\0\0\0")]);
    sandbox.run("run report -i broken").ends(1, "read only in part: trace.dat").prints("100 samples");
    capture(&sandbox, "foreign", &[("perf.data", "perf", &samples), ("gpu", "acme", b"?")]);
    sandbox.run("run report -i foreign").ends(0, "no plugin here decodes `acme`");
    assert_no_gate_passes(&sandbox, "whole", "foreign", "no plugin here decodes");
}

#[test]
fn a_fourfold_regression_that_was_cut_to_a_quarter_passes_no_gate_in_any_format() {
    let sandbox = Sandbox::new();
    sandbox.rogue(DECODER);
    let script = "app 7 [000] 5.000100: 1000 cycles:\n\t    1100 work+0x20 (/opt/app)\n\n";
    let formats = |times: usize| {
        sandbox.write("p", recording(400 * times, 0));
        sandbox.run("run perfetto -o t + chrome-json -o j -i p --force").ok();
        let folded: String = (0..400 * times).map(|line| format!("main;work_{:04} 5\n", line % 400)).collect();
        let text = script.repeat(400 * times);
        [sandbox.bytes("p"), gzip(&sandbox.bytes("p")), sandbox.bytes("t"), folded.into(), text.into()]
    };
    for (before, after) in formats(1).into_iter().zip(formats(4)) {
        sandbox.write("before", &before).write("after", &after);
        sandbox.run("run diff -i before -i before --fail-slower 10%").ok();
        sandbox.run("run diff -i before -i after --fail-slower 10%").ends(1, "a run went from");
        sandbox.write("after", &after[..before.len() - 9]);
        sandbox.run("run report -i after").ends(0, "warning: after:");
        assert_no_gate_passes(&sandbox, "before", "after", "after is not complete");
    }
    sandbox.write("before", "samples\nwork\n").write("after", "samples\nwork\n!warn\n");
    assert_no_gate_passes(&sandbox, "before", "after", "it is cut short");
}

#[test]
fn a_recording_with_a_hole_of_zeros_passes_no_gate() {
    let sandbox = Sandbox::new();
    sandbox.rogue(DECODER);
    let with_hole = |mut bytes: Vec<u8>| {
        let end = bytes.len() - 4096;
        bytes[end - 8192..end].fill(0);
        bytes
    };
    let sample = "app 7 [000] 5.000100: 1000 cycles:\n\t    1100 work+0x20 (/opt/app)\n\n";
    for text in [sample.repeat(2000), "main;work 5\n".repeat(9000)] {
        sandbox.write("before", &text).write("after", with_hole(text.into()));
        assert_no_gate_passes(&sandbox, "before", "after", "a part of its text is zeros");
    }
    sandbox.write("before", sample).write("after", sample.to_owned() + sample.lines().next().unwrap() + "\n");
    assert_no_gate_passes(&sandbox, "before", "after", "cut short in its last sample");

    sandbox.run("run dctv -o text -i $ROOT/examples/capture/trace.dat").ok();
    for trace in [sandbox.bytes("text"), std::fs::read(root().join("examples/capture/trace.dat")).unwrap()] {
        sandbox
            .write("t", with_hole(trace))
            .run("run android-metrics --fail-jank-above 1% -i t")
            .ends(1, "t is not complete");
    }
}

#[test]
fn a_loss_fails_a_gate_once_it_could_hide_the_change() {
    let sandbox = Sandbox::new();
    sandbox.rogue(DECODER).write("whole", recording(1000, 0));
    sandbox.write("much", recording(1000, 3000)).write("little", recording(1000, 5));
    assert_no_gate_passes(&sandbox, "whole", "much", "75.00% of its samples or events were lost");
    sandbox.run("run diff -i whole -i much").ok();
    sandbox.run("run diff -i whole -i little --fail-slower 10%").ok();
    sandbox.run("run diff -i whole -i little --fail-slower 2%").ends(1, "lost 0.50%");

    // A large trace beside the samples does not make their loss look small.
    let mut trace = TraceText::default();
    for time in 0..20_000 {
        trace.event(time, 0, IDLE, "irq_handler_exit: irq=1 ret=handled");
    }
    capture(
        &sandbox,
        "both",
        &[("perf.data", "perf", &recording(1000, 100)), ("t", "ftrace", trace.text().as_bytes())],
    );
    assert_no_gate_passes(&sandbox, "whole", "both", "9.09% of its samples");
}

#[test]
fn a_recording_that_changed_in_its_capture_passes_no_gate_and_fails_pack() {
    let sandbox = Sandbox::new();
    sandbox.rogue(DECODER);
    for copy in ["whole", "changed"] {
        for file in [
            "capture.json",
            "perf.data",
            "trace.dat",
            "ftrace/cpuinfo",
            "ftrace/threads-end.txt",
            "ftrace/threads-start.txt",
        ] {
            sandbox
                .write(&format!("{copy}/{file}"), std::fs::read(root().join("examples/capture").join(file)).unwrap());
        }
    }
    sandbox.run("run diff -i whole -i changed --fail-slower 10%").ok();
    let mut bytes = sandbox.bytes("changed/perf.data");
    *bytes.last_mut().unwrap() ^= 1;
    sandbox.write("changed/perf.data", bytes);
    assert_no_gate_passes(&sandbox, "whole", "changed", "perf.data is damaged or was changed");
    sandbox.run("pack changed").ends(1, "perf.data is damaged or was changed");
    assert!(sandbox.path("changed.tar.zst").exists());
}

#[test]
fn the_android_gates_pass_only_on_a_whole_trace() {
    let sandbox = Sandbox::new();
    let app = Task("com.example", 900, 900);
    let mut trace = TraceText::default();
    trace.async_slice(0, Task("system_server", 500, 500), "launching: com.example", 1, 20);
    for frame in 1..=100 {
        trace.slice(1, app, &format!("Choreographer#doFrame {frame}"), 20 * frame, 20 * frame + 4);
    }
    let whole = trace.text();
    let header =
        |kept: u32, written: u32| format!("# entries-in-buffer/entries-written: {kept}/{written}   #P:2\n{whole}");
    let open =
        "   system_server-500 (  500) [000] d..2 100.500000: tracing_mark_write: S|500|launching: com.example|1\n";
    let page = |end: &str| format!("<!DOCTYPE html>\n<script class=\"trace-data\">\n{whole}{end}");
    for (text, reason) in [
        (whole.clone(), None),
        (header(202, 202), None),
        (header(30624, 30624), None),
        (page("</script>\n"), None),
        (header(202, 900), Some("were lost")),
        (header(800, 800), Some("its header counts 800 events, and it has 202")),
        (whole.clone() + "     com.example-9", Some("its last line is no whole event")),
        (whole.clone() + "CPU:1 [LOST EVENTS]\n", Some("does not say how many")),
        (page(""), Some("the page ends inside its data")),
    ] {
        sandbox.write("t", text);
        for gate in ["--fail-jank-above 10%", "--fail-startup-above 1s"] {
            let ran = sandbox.run(&format!("run android-metrics -i t {gate}")).prints("com.example");
            ran.ends(i32::from(reason.is_some()), reason.unwrap_or_default());
        }
    }
    sandbox.write("t", whole + open);
    sandbox.run("run android-metrics -i t --fail-startup-above 1s").ends(1, "com.example took over 1.5");
}

#[test]
fn no_name_starts_a_line_of_a_message() {
    let sandbox = Sandbox::new();
    let name = "f\nerror: forged\r\n::stop-commands::x";
    sandbox.write("before", "main;old 500\n");
    let samples = vec![json!({"sf": 1, "ts": 1, "tid": 1}); 500];
    let thread = json!({"ph": "M", "name": "thread_name", "tid": 1, "args": {"name": name}});
    sandbox.write(
        "after",
        json!({"traceEvents": [thread], "stackFrames": {"1": {"name": name}}, "samples": samples}).to_string(),
    );
    for line in ["diff -i before -i after --fail-above 1%", "annotate absent -i after", "folded --comm absent -i after"]
    {
        let ran = sandbox.run(&format!("run {line}"));
        let is_forged = |line: &str| line.starts_with("error: forged") || line.starts_with("::");
        assert!(ran.err.contains("f\\nerror") && !ran.err.lines().any(is_forged), "{ran:?}");
    }
}
